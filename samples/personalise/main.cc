// Fine-tunes a smartwatch's exercise classifier for a wearer that it has never seen.

#include <rondo/host.h>

#include <chrono>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <string>
#include <vector>

namespace {

[[noreturn]] void Fail(const std::string& message) {
  std::fprintf(stderr, "personalise: %s\n", message.c_str());
  std::exit(1);
}

void Check(const rondo::Status& status) {
  if (!status.ok()) Fail(status.message());
}

template <class T>
T Check(rondo::Result<T> result) {
  Check(result.status());
  return *std::move(result);
}

// Stands in for the watch's own storage. The elements of these .npy files follow a line of text.
template <class T>
std::vector<T> ReadValues(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  std::string header;
  if (!std::getline(file, header)) Fail("cannot read " + path);
  std::vector<T> values;
  for (T value; file.read(reinterpret_cast<char*>(&value), sizeof(T));) values.push_back(value);
  return values;
}

struct Windows {
  explicit Windows(const std::string& stem)
      : x(ReadValues<float>(stem + "_x.npy")), y(ReadValues<std::int32_t>(stem + "_y.npy")) {}

  rondo::DataSet view() const { return rondo::DataSet(y.size(), x, y); }

  std::vector<float> x;         // [windows, 40 steps, 6 channels]
  std::vector<std::int32_t> y;  // [windows], the exercise
};

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) Fail("usage: personalise DATA_FOLDER OUTPUT.circle");
  const std::string folder = argv[1];
  const Windows adapt(folder + "/adapt");
  const Windows held_out(folder + "/held_out");

  // The file is as Keras exported it. Loading fuses its WHILE loop into one GRU.
  const rondo::Model model = Check(rondo::LoadModel(folder + "/model.tflite"));
  rondo::TrainerOptions options;  // Adam at 0.001, on every layer.
  options.batch_size = 16;
  rondo::Trainer trainer = Check(rondo::Trainer::Prepare(model, options));
  const rondo::Metrics before = Check(trainer.Evaluate(held_out.view()));

  const auto start = std::chrono::steady_clock::now();
  const rondo::FitReport report = Check(trainer.Fit(adapt.view(), {.epochs = 10}));
  const std::chrono::duration<double, std::milli> time = std::chrono::steady_clock::now() - start;
  const rondo::Metrics after = Check(trainer.Evaluate(held_out.view()));

  std::printf("A new wearer: %zu windows to learn from, and %zu later ones held out\n",
              adapt.y.size(), held_out.y.size());
  std::printf("  accuracy before  %5.1f%%  (loss %.3f)\n", 100 * *before.accuracy, before.loss);
  std::printf("  accuracy after   %5.1f%%  (loss %.3f)\n", 100 * *after.accuracy, after.loss);
  std::printf("  training time    %5.0f ms for %d epochs\n", time.count(), report.progress.epoch);
  std::printf("  training memory  %5zu KiB\n", (trainer.plan().arena_bytes + 1023) / 1024);

  Check(rondo::SaveModel(Check(trainer.ToModel()), argv[2]));
  std::printf("Saved %s\n", argv[2]);
}
