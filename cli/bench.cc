// rondo bench

#include <algorithm>
#include <chrono>
#include <cstdio>

#include "cli/arrays.h"
#include "cli/command.h"
#include "cli/flags.h"
#include "cli/json.h"
#include "cli/text.h"
#include "engine/specialize.h"
#include "kernels/dispatch.h"
#include "ops/registry.h"
#include "passes/axes/axis.h"
#include "rondo/trainer.h"
#include "sdk/model_access.h"

DEFINE_string(mode, "infer",
              "infer for whole calls, step for one step of a stream, or train for forward, "
              "backward and Adam");
DEFINE_double(seconds, 1, "How long to measure (default 1)");

namespace rondo::cli {
namespace {

struct Timing {
  double min_us = 0;
  double median_us = 0;
  std::size_t calls = 0;
  std::size_t arena_bytes = 0;
};

// Times groups of calls that are long enough for the clock's own cost to vanish.
template <class Call>
Result<Timing> Measure(std::size_t arena_bytes, Call call) {
  constexpr double kGroupUs = 100;
  using Clock = std::chrono::steady_clock;
  const auto since = [](Clock::time_point start) {
    return std::chrono::duration<double, std::micro>(Clock::now() - start).count();
  };
  RONDO_TRY(call());
  std::vector<double> times;
  std::size_t group = 1;
  for (const auto start = Clock::now(); times.empty() || since(start) < FLAGS_seconds * 1e6;) {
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
  return Timing{times[0], times[times.size() / 2], times.size() * group, arena_bytes};
}

Result<std::vector<Shape>> OneStepShapes(const Model& model) {
  RONDO_ASSIGN(const Graph graph, Specialize(ModelAccess::GraphOf(model), Float32Ops()));
  std::vector<Shape> shapes;
  for (int i = 0; i < graph.input_count(); ++i) {
    shapes.push_back(model.inputs()[i].shape);
    if (const int axis = FindTimeAxis(graph, i); axis >= 0) shapes[i][axis] = 1;
  }
  return shapes;
}

Result<Timing> TimeRunner(const Model& model, int calls, bool stream) {
  if (IsSet("memory_budget") ||
      gflags::GetCommandLineFlagInfoOrDie("threads").current_value != "1") {
    return InvalidArgument("--threads and --memory_budget go with --mode=train");
  }
  RunnerOptions options{.batch_size = calls};
  if (stream) {
    RONDO_ASSIGN(options.input_shapes, OneStepShapes(model));
  }
  RONDO_ASSIGN(Runner runner,
               stream ? Runner::PrepareStream(model, options) : Runner::Prepare(model, options));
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
  return Measure(runner.arena_bytes(), [&] { return runner.Run(inputs, outputs); });
}

Result<Timing> TimeTrainer(const Model& model, int samples) {
  RONDO_ASSIGN(const TrainerOptions flags, TrainerOptionsFromFlags(model));
  RONDO_ASSIGN(const std::unique_ptr<Workers> workers, WorkersFromFlags());
  RONDO_ASSIGN(Trainer trainer, Trainer::Prepare(model, {.batch_size = samples,
                                                         .memory_budget = flags.memory_budget,
                                                         .workers = workers.get()}));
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
  return Measure(trainer.plan().arena_bytes, [&] {
    return trainer.Step(data.Slice(next++ % batches * samples, samples)).status();
  });
}

Status Bench(const Arguments& arguments) {
  static constexpr const char* kModes[] = {"infer", "step", "train"};
  RONDO_TRY(Choose("mode", FLAGS_mode, kModes).status());
  const int batch = IsSet("batch_size") ? FLAGS_batch_size : 1;
  if (!(FLAGS_seconds >= 0 && FLAGS_seconds <= 3600))
    return InvalidArgument("--seconds must be from 0 to 3600");
  RONDO_ASSIGN(const Model model, LoadModelWithFlags(arguments[0]));
  RONDO_ASSIGN(const Timing timing, FLAGS_mode == "train"
                                        ? TimeTrainer(model, batch)
                                        : TimeRunner(model, batch, FLAGS_mode == "step"));
  if (FLAGS_json) {
    std::puts(Json::Object()
                  .Set("mode", FLAGS_mode)
                  .Set("batch_size", batch)
                  .Set("min_us", timing.min_us)
                  .Set("median_us", timing.median_us)
                  .Set("calls", timing.calls)
                  .Set("arena_bytes", timing.arena_bytes)
                  .Set("isa", kernels::InstructionSet())
                  .Dump()
                  .c_str());
  } else {
    std::printf("%s at batch %d: median %.3f us, least %.3f us, over %zu calls on %s in %s\n",
                FLAGS_mode.c_str(), batch, timing.median_us, timing.min_us, timing.calls,
                kernels::InstructionSet(), HumanBytes(timing.arena_bytes).c_str());
  }
  return {};
}

}  // namespace

Command BenchCommand() {
  return {"bench",
          "Time one call of the SDK on random data",
          "MODEL --mode=infer|step|train [--batch_size=N] [--json]",
          1,
          WithModelFlags({"mode", "batch_size", "threads", "memory_budget", "seconds", "json"}),
          Bench};
}

}  // namespace rondo::cli
