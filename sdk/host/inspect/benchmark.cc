#include "rondo/benchmark.h"

#include <algorithm>
#include <chrono>

#include "base/error.h"
#include "kernels/dispatch.h"
#include "rondo/trainer.h"
#include "sdk/host/random_inputs.h"
#include "sdk/model_access.h"
#include "sdk/state.h"
#include "sdk/training/calls_runner.h"

namespace rondo {
namespace {

// Times groups of calls that are long enough for the clock's own cost to vanish.
template <class Call>
Result<BenchmarkReport> TimeCalls(const BenchmarkOptions& settings, std::size_t arena_bytes,
                                  Call call) {
  constexpr double kGroupUs = 100;
  using Clock = std::chrono::steady_clock;
  const auto since = [](Clock::time_point start) {
    return std::chrono::duration<double, std::micro>(Clock::now() - start).count();
  };
  RONDO_TRY(call());
  std::vector<double> times;
  std::size_t group = 1;
  for (const auto start = Clock::now(); times.empty() || since(start) < settings.seconds * 1e6;) {
    if (settings.poll) RONDO_TRY(settings.poll());
    const auto group_start = Clock::now();
    for (std::size_t i = 0; i < group; ++i) RONDO_TRY(call());
    const double elapsed = since(group_start);
    if (elapsed < kGroupUs) {
      group *= 2;
      times.clear();
    } else {
      times.push_back(elapsed / static_cast<double>(group));
    }
  }
  std::sort(times.begin(), times.end());
  return BenchmarkReport{times[0], times[times.size() / 2], times.size() * group, arena_bytes,
                         kernels::InstructionSet()};
}

Result<std::vector<Shape>> OneStepShapes(const Model& model) {
  RONDO_ASSIGN(const Signature signature, model.signature());
  std::vector<Shape> shapes;
  for (std::size_t i = 0; i < signature.inputs.size(); ++i) {
    shapes.push_back(model.inputs()[i].shape);
    if (const int axis = signature.inputs[i].time_axis; axis >= 0) shapes[i][axis] = 1;
  }
  return shapes;
}

Result<Runner> RunnerToTime(const Model& model, const BenchmarkOptions& settings) {
  RunnerOptions options{
      .batch_size = settings.batch_size, .state = settings.state, .precision = settings.precision};
  if (settings.mode == BenchmarkMode::kStep) {
    if (settings.state.empty()) {
      RONDO_ASSIGN(options.input_shapes, OneStepShapes(model));
    }
    return Runner::PrepareStream(model, options);
  }
  if (settings.state.empty()) return Runner::Prepare(model, options);
  RONDO_ASSIGN(const Model carrying, WithStateVariables(model, settings.state));
  return PrepareOverCalls(carrying, {}, settings.calls, settings.batch_size, settings.precision);
}

Result<BenchmarkReport> TimeRunner(const Model& model, const BenchmarkOptions& settings) {
  if (settings.memory_budget != 0 || settings.workers != nullptr)
    return InvalidArgument("threads and a memory budget are for timing training");
  const int calls = settings.batch_size;
  RONDO_ASSIGN(Runner runner, RunnerToTime(model, settings));
  Random random(0);
  const std::vector<Array> arrays =
      RandomArrays(runner.inputs(), calls, FindIntegerLimit(model), random);
  const std::vector<ConstBuffer> inputs = BuffersOf(arrays);
  std::vector<std::vector<std::byte>> storage;
  std::vector<Buffer> outputs;
  for (const TensorInfo& info : runner.outputs()) {
    const std::size_t size = info.shape.size() * calls;
    outputs.emplace_back(info.type, storage.emplace_back(size * SizeOf(info.type)).data(), size);
  }
  return TimeCalls(settings, runner.arena_bytes(), [&] { return runner.Run(inputs, outputs); });
}

Result<BenchmarkReport> TimeTrainer(const Model& model, const BenchmarkOptions& settings) {
  const int samples = settings.batch_size;
  RONDO_ASSIGN(Trainer trainer,
               Trainer::Prepare(model, {.batch_size = samples,
                                        .state = settings.state,
                                        .calls = settings.state.empty() ? 0 : settings.calls,
                                        .memory_budget = settings.memory_budget,
                                        .workers = settings.workers,
                                        .precision = settings.precision}));
  // Several batches in turn, so that the model cannot learn one by heart and lose its gradients.
  constexpr std::size_t kMostSamples = 256;
  const std::size_t batches = std::max<std::size_t>(
      kMostSamples / samples / std::max<std::size_t>(trainer.inputs()[0].shape.size() >> 10, 1), 1);
  const int size = static_cast<int>(batches) * samples;
  Random random(0);
  const std::vector<Array> x =
      RandomArrays(trainer.inputs(), size, FindIntegerLimit(model), random);
  std::vector<Array> y =
      RandomArrays(trainer.targets(), size, std::max(trainer.class_count(), 1), random);
  if (trainer.loss() == Loss::kBinaryCrossEntropy) {
    std::vector<float> labels(y[0].size());
    for (float& label : labels) label = static_cast<float>(random.Below(2));
    y[0].data = Bytes::Copy(std::as_bytes(std::span(labels)));
  }
  const std::vector<ConstBuffer> inputs = BuffersOf(x);
  const std::vector<ConstBuffer> targets = BuffersOf(y);
  const DataSet data(size, inputs, targets);
  std::size_t next = 0;
  return TimeCalls(settings, trainer.plan().arena_bytes, [&] {
    return trainer.Step(data.Slice(next++ % batches * samples, samples)).status();
  });
}

}  // namespace

Result<BenchmarkReport> Benchmark(const Model& model, const BenchmarkOptions& options) {
  if (!(options.seconds >= 0 && options.seconds <= 3600))
    return InvalidArgument("`seconds` must be from 0 to 3600");
  return options.mode == BenchmarkMode::kTrain ? TimeTrainer(model, options)
                                               : TimeRunner(model, options);
}

}  // namespace rondo
