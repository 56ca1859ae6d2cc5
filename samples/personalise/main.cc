// Adapts a smartwatch's exercise classifier for a wearer that it has never seen.

#include <rondo/adapt.h>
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

float AccuracyOf(const rondo::Model& model, const Windows& windows) {
  rondo::Trainer evaluator = Check(rondo::Trainer::Prepare(model, {.trainable = "none"}));
  return *Check(evaluator.Evaluate(windows.view())).accuracy;
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) Fail("usage: personalise DATA_FOLDER OUTPUT.circle");
  const std::string folder = argv[1];
  const Windows adapt(folder + "/adapt");
  const Windows held_out(folder + "/held_out");

  // The file is as Keras exported it. Loading fuses its WHILE loop into one GRU.
  const rondo::Model model = Check(rondo::LoadModel(folder + "/model.tflite"));
  rondo::AdaptOptions options;  // There is nothing to tune.
  options.trainer.memory_budget = 256 << 10;

  const auto start = std::chrono::steady_clock::now();
  const rondo::Adapted personal = Check(rondo::Adapt(model, adapt.view(), options));
  const std::chrono::duration<double, std::milli> time = std::chrono::steady_clock::now() - start;
  const rondo::AdaptReport& report = personal.report;

  std::printf("A new wearer: %zu windows to learn from, and %zu later ones held out\n",
              adapt.y.size(), held_out.y.size());
  std::printf("  accuracy before  %5.1f%%  (expected %.1f%%)\n", 100 * AccuracyOf(model, held_out),
              100 * *report.accuracy_before);
  std::printf("  accuracy after   %5.1f%%  (expected %.1f%%)\n",
              100 * AccuracyOf(personal.model, held_out), 100 * *report.accuracy_after);
  std::printf("  time             %5.0f ms, with %d folds of cross-validation\n", time.count(),
              report.folds);
  std::printf("  memory           %5zu KiB\n", (report.arena_bytes + 1023) / 1024);

  Check(rondo::SaveModel(personal.model, argv[2]));
  std::printf("Saved %s\n", argv[2]);
}
