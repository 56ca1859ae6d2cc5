// Threads that share one model, and trainers that share a batch among threads, must compute what
// one thread does. `scripts/test threads` runs this under ThreadSanitizer.

#include <rondo/host.h>
#include <rondo/rondo.h>
#include <rondo/runner.h>

#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <latch>
#include <thread>
#include <vector>

namespace rondo {
namespace {

using Floats = std::vector<float>;

constexpr int kSamples = 12;

void Expect(bool holds, const char* message) {
  if (holds) return;
  std::fprintf(stderr, "failed: %s\n", message);
  std::_Exit(1);
}

void Check(const Status& status) { Expect(status.ok(), status.message()); }

template <class T>
T Check(Result<T> result) {
  Check(result.status());
  return *std::move(result);
}

Floats InputsFor(const Model& model) {
  Floats x(kSamples * model.inputs()[0].shape.size());
  for (std::size_t i = 0; i < x.size(); ++i) x[i] = std::sin(0.37F * static_cast<float>(i));
  return x;
}

Floats Run(const Model& model, bool stream) {
  Runner runner = Check(stream ? Runner::PrepareStream(model) : Runner::Prepare(model));
  Floats y(kSamples * model.outputs()[0].shape.size());
  Check(runner.Run(InputsFor(model), y));
  return y;
}

// The outputs of the trained model.
Floats Train(const Model& model, int threads) {
  const std::unique_ptr<Workers> pool = Check(MakeThreadPool(threads));
  Trainer trainer = Check(Trainer::Prepare(model, {.optimizer = Optimizer::kSgd,
                                                   .learning_rate = 0.1F,
                                                   .batch_size = kSamples / 2,
                                                   .workers = pool.get()}));
  const Floats x = InputsFor(model);
  const std::vector<std::int32_t> labels(kSamples, 1);
  Check(trainer.Fit({kSamples, x, labels}, {.epochs = 3}));
  return Run(Check(trainer.ToModel()), false);
}

Floats RunFromC(const rondo_model* model, const Floats& x, std::size_t outputs) {
  Floats y(outputs);
  const rondo_const_buffer input = {RONDO_FLOAT32, x.data(), x.size()};
  const rondo_buffer output = {RONDO_FLOAT32, y.data(), y.size()};
  rondo_error error = {};
  rondo_runner* runner = nullptr;
  Expect(rondo_runner_prepare(model, nullptr, &runner, &error) == RONDO_OK, error.message);
  Expect(rondo_runner_run(runner, &input, 1, &output, 1, &error) == RONDO_OK, error.message);
  rondo_runner_free(runner);
  return y;
}

void Test(const char* path) {
  const Model model = Check(LoadModel(path));
  rondo_model* c_model = nullptr;
  Expect(rondo_model_load_file(path, nullptr, &c_model, nullptr) == RONDO_OK, "loading from C");

  // The threads go first, so that they race for whatever is set up on first use.
  struct Results {
    Floats plain, streamed, from_c, trained;
  };
  std::vector<Results> results(4);
  std::latch start(std::ssize(results));
  std::vector<std::jthread> threads;
  threads.reserve(results.size());
  for (Results& own : results) {
    threads.emplace_back([&] {
      start.arrive_and_wait();
      own.plain = Run(model, false);
      own.streamed = Run(model, true);
      own.from_c = RunFromC(c_model, InputsFor(model), own.plain.size());
      own.trained = Train(model, 2);
    });
  }
  threads.clear();
  rondo_model_free(c_model);

  const Floats plain = Run(model, false);
  const Floats streamed = Run(model, true);
  const Floats trained = Train(model, 1);
  Expect(trained[1] > plain[1] + 0.01F, "training favours the class that it was shown");
  for (const Results& own : results) {
    Expect(own.plain == plain && own.from_c == plain, "concurrent runners agree with a lone one");
    Expect(own.streamed == streamed, "concurrent streams agree with a lone one");
    Expect(own.trained == results[0].trained, "training does not depend on timing");
    for (std::size_t i = 0; i < trained.size(); ++i)
      Expect(std::abs(own.trained[i] - trained[i]) < 1e-5F, "two threads train as one does");
  }
}

}  // namespace
}  // namespace rondo

int main(int argc, char** argv) {
  rondo::Expect(argc == 2, "usage: threads_test MODEL");
  rondo::Test(argv[1]);
}
