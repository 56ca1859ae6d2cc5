#include "sdk/training/memory_plan.h"

#include <algorithm>

#include "autograd/backward.h"
#include "base/built_ops.h"
#include "base/limits.h"
#include "engine/arena.h"
#include "ops/registry.h"
#include "optim/step.h"
#include "passes/axes/axis.h"
#include "passes/running/denormals.h"
#include "passes/running/hoist.h"
#include "passes/running/work_limits.h"
#include "sdk/host_core.h"
#include "sdk/training/options.h"

namespace rondo {
namespace {

// Matrix products gain little from more rows than this many calls give, and the activations that
// the backward phase reads should still be in the cache. Small models may take more.
constexpr int kEfficientCalls = 8;
constexpr std::size_t kCacheBytes = 256 << 10;

// Adapters are there to save memory. Unless a budget offers more, they make no copy of the weights,
// and take no more samples at once than stay in the cache.
bool IsFrugal(const TrainerOptions& options) {
  return IsBuilt("LOW_RANK") && options.rank > 0 && options.memory_budget == 0 &&
         options.arena.empty();
}

// What all the plans that are tried have in common.
struct Task {
  const TrainingGraph& training;
  const TrainerOptions& options;
  const Footprint* footprint;
};

void AddOptimizer(Schedule& schedule, const void* context) {
  const auto& [training, options, footprint] = *static_cast<const Task*>(context);
  constexpr optim::Decay kDecays[] = {optim::Decay::kConstant, optim::Decay::kLinear,
                                      optim::Decay::kCosine, optim::Decay::kExponential};
  const RateSchedule& rates = options.schedule;
  optim::StepParams params = {OptimizerConfig(options),
                              {options.rate(), kDecays[static_cast<int>(rates.decay)],
                               rates.warmup_steps, rates.total_steps, rates.final_fraction},
                              options.clip_norm,
                              options.sum_over_batch};
  for (const Parameter& parameter : training.graph.parameters)
    params.weight_count += static_cast<int>(training.graph.tensors[parameter.tensor].shape.size());
  schedule.AddStep(
      Phase::kOptimize,
      {.routine = RoutineOf<optim::TakeStep, optim::StepParams>("optim/step.cc"),
       .params = schedule.AddParamsOf(params),
       .operands = {{kWeightsBase}, {kGradientsBase}, {kOptimizerBase}, {kProgressBase}},
       .buffer_count = 4});
}

void LayOut(const TrainingGraph& training, const TrainerOptions& options, MemoryPlan& plan) {
  const Program& program = plan.program;
  ArenaLayout& layout = plan.layout;
  TrainingPlan& summary = plan.summary;
  const auto take = [&](std::size_t count, std::size_t size, std::size_t& category) {
    const std::size_t bytes = SaturatingRoundUp(SaturatingMultiply(count, size), kArenaAlignment);
    category = SaturatingAdd(category, bytes);
    return std::exchange(summary.arena_bytes, SaturatingAdd(summary.arena_bytes, bytes));
  };
  const std::size_t weight_bytes = SaturatingMultiply(program.weight_count, sizeof(float));
  layout.weights = take(1, weight_bytes, summary.weight_bytes);
  layout.best_weights = take(options.keep_best ? 1 : 0, weight_bytes, summary.weight_bytes);
  layout.optimizer =
      take(optim::StateCount(OptimizerConfig(options)), weight_bytes, summary.optimizer_bytes);
  layout.shared = take(1, program.shared_bytes(), summary.packed_bytes);
  layout.reserved = take(1, training.reserved_bytes, summary.activation_bytes);
  for (const Variable& variable : training.graph.variables) {
    const std::size_t bytes =
        SaturatingMultiply(variable.initial.byte_size(), CallsPerBatch(training, options));
    layout.state_bytes =
        SaturatingAdd(layout.state_bytes, SaturatingRoundUp(bytes, sizeof(std::int64_t)));
  }
  layout.states = take(1, layout.state_bytes, summary.activation_bytes);
  layout.evaluation_states = take(1, layout.state_bytes, summary.activation_bytes);

  const int samples = summary.samples_at_once = program.max_calls * training.samples_per_call;
  layout.workers.resize(WorkerCount(options));
  for (ArenaLayout::Worker& worker : layout.workers) {
    worker.gradients = take(1, weight_bytes, summary.gradient_bytes);
    worker.local = take(1, program.local_bytes, summary.activation_bytes);
    worker.lengths =
        take(training.max_length > 0 ? samples : 0, sizeof(std::int32_t), summary.activation_bytes);
    if (samples == 1 && layout.workers.size() == 1) continue;
    for (const auto* infos : {&training.inputs, &training.targets}) {
      for (const TensorInfo& info : *infos)
        worker.staging.push_back(
            take(samples, info.shape.size() * SizeOf(info.type), summary.activation_bytes));
    }
  }
}

Result<MemoryPlan> PlanWith(const Task& task, const Graph& graph, CompileOptions choice) {
  const auto& [training, options, footprint] = task;
  choice.target = HostCoreAt(options.precision);
  if (RONDO_EMITS && footprint != nullptr) {
    choice.target = footprint->core();
    choice.in_flash = true;
  }
  choice.flushable = FindFlushable(graph);
  choice.counted_work = CountedWork(graph, Float32Ops());
  MemoryPlan plan;
  RONDO_ASSIGN(plan.program,
               CompileWithBackward(graph, Float32Ops(), Float32Backward,
                                   {.compile = choice,
                                    .output_count = static_cast<int>(training.outputs.size()),
                                    .forward_output_count = training.has_logits() ? 1 : 0,
                                    .add_optimizer = AddOptimizer,
                                    .context = &task}));
  plan.summary.stretch = choice.policy.stretch;
  LayOut(training, options, plan);
  if (RONDO_EMITS && footprint != nullptr)
    plan.summary.arena_bytes = footprint->BytesFor(plan.program);
  return plan;
}

// The fewest calls at once that take `calls` in as few rounds as `most` would.
int Balanced(int calls, int most) { return (calls - 1) / ((calls - 1) / most + 1) + 1; }

int LongestRecurrence(const Graph& graph) {
  int steps = 0;
  for (const Block& block : graph.blocks) {
    for (const Node& node : block.nodes) {
      if (IsRecurrent(node.op)) steps = std::max(steps, StepsOf(graph, node));
      if (node.op == OpCode::kScan) steps = std::max(steps, RowCount(graph, node));
    }
  }
  return steps;
}

// Relative time, roughly as measured on small GRUs. Only the order that it gives matters.
float CostOf(const CompileOptions& choice, int steps) {
  const auto stretch = static_cast<float>(choice.policy.stretch);
  const float few_rows = 1 + 0.7F / static_cast<float>(choice.max_calls);
  const float unpacked = choice.policy.pack_weights ? 1 : 1.4F;
  const float recomputed =
      stretch == 0 ? 1 : 1 + 0.35F * (1 - stretch / static_cast<float>(steps)) + 1 / stretch;
  return few_rows * unpacked * recomputed;
}

// Tries the trades of time for memory, skipping those that would be slower than one that fits.
Result<MemoryPlan> Search(const Task& task, const Graph& graph, int most_calls,
                          std::size_t budget) {
  const int steps = LongestRecurrence(graph);
  std::optional<CompileOptions> best;
  std::size_t smallest = SIZE_MAX;
  for (int calls = most_calls; calls >= 1; calls = calls > 1 ? (calls + 1) / 2 : 0) {
    for (const bool pack : {true, false}) {
      if (pack && IsFrugal(task.options)) continue;
      for (int stretch = std::max(steps, 1); stretch >= 1; stretch = stretch * 3 / 4) {
        const CompileOptions choice{calls, {pack, stretch < steps ? stretch : 0}};
        if (best && CostOf(choice, steps) >= CostOf(*best, steps)) break;
        RONDO_ASSIGN(const MemoryPlan plan, PlanWith(task, graph, choice));
        smallest = std::min(smallest, plan.summary.arena_bytes);
        if (plan.summary.arena_bytes <= budget) best = choice;
      }
    }
  }
  if (best) return PlanWith(task, graph, *best);
  RONDO_TRY(CheckArenaSize(smallest));
  return OutOfMemory("a budget of %lu bytes is too small: the smallest that would do is %lu bytes",
                     static_cast<unsigned long>(budget), static_cast<unsigned long>(smallest));
}

Result<int> EfficientCalls(const Task& task, const Graph& graph) {
  if (task.footprint != nullptr) return 1;  // Firmware reads each call where the caller has it.
  const int share =
      (CallsPerBatch(task.training, task.options) - 1) / WorkerCount(task.options) + 1;
  RONDO_ASSIGN(const MemoryPlan single, PlanWith(task, graph, {}));
  const std::size_t cached = kCacheBytes / std::max(single.program.local_bytes, kArenaAlignment);
  if (IsFrugal(task.options)) return Balanced(share, std::max(static_cast<int>(cached), 1));
  return Balanced(share, std::max(static_cast<int>(cached) / kEfficientCalls, 1) * kEfficientCalls);
}

Status CheckPlan(const TrainingGraph& training, const Program& program,
                 const TrainerOptions& options) {
  if (options.stream && options.batch_size % training.samples_per_call != 0) {
    return InvalidArgument("a batch of %d streams is no multiple of the model's batch of %d",
                           options.batch_size, training.samples_per_call);
  }
  for (std::size_t i = 0; i < training.graph.variables.size(); ++i) {
    const Variable& variable = training.graph.variables[i];
    if (program.outputs[training.first_state_output() + i].bytes != variable.initial.byte_size()) {
      return Unsupported("a call changes the size of variable '%s'", variable.name.c_str());
    }
  }
  bool any_reached = false;
  for (std::size_t i = 0; i < training.outputs.size(); ++i) {
    const bool reached = program.outputs[i].gradient.base != kNullBase;
    if (training.outputs[i].loss == Loss::kCustom && !reached) {
      return InvalidArgument("output %d has a custom loss, but no trainable parameter affects it",
                             training.outputs[i].model_output);
    }
    any_reached |= reached;
  }
  if (!any_reached && !training.graph.parameters.empty()) {
    return InvalidArgument("no trainable parameter, such as '%s', affects the loss of output '%s'",
                           training.graph.parameters[0].name.c_str(),
                           training.outputs[0].name.c_str());
  }
  return {};
}

Result<MemoryPlan> Choose(const Task& task) {
  const auto& [training, options, footprint] = task;
  std::size_t budget = kMaxArenaBytes;
  if (options.memory_budget > 0) budget = std::min(budget, options.memory_budget);
  if (options.arena.data() != nullptr) {
    const std::size_t padding = PaddingBefore(options.arena.data());
    budget = std::min(budget, options.arena.size() - std::min(padding, options.arena.size()));
  }

  if (!kHasScans || training.graph.blocks.size() == 1) {
    RONDO_ASSIGN(const int calls, EfficientCalls(task, training.graph));
    return Search(task, training.graph, calls, budget);
  }
  // Scans are fastest with what they can do on whole sequences, which is the first thing to give
  // up.
  Graph graph = training.graph;
  HoistFromScans(graph, /*whole_sequences=*/true);
  RONDO_ASSIGN(int calls, EfficientCalls(task, graph));
  Result<MemoryPlan> fastest = PlanWith(task, graph, {calls});
  if (!fastest.ok() || fastest->summary.arena_bytes <= budget) return fastest;
  graph = training.graph;
  HoistFromScans(graph, /*whole_sequences=*/false);
  RONDO_ASSIGN(calls, EfficientCalls(task, graph));
  return Search(task, graph, calls, budget);
}

}  // namespace

Result<MemoryPlan> PlanMemory(const TrainingGraph& training, const TrainerOptions& options,
                              const Footprint* footprint) {
  RONDO_TRY(CheckInstructionSet());
  RONDO_ASSIGN(MemoryPlan plan, Choose({training, options, footprint}));
  RONDO_TRY(CheckPlan(training, plan.program, options));
  return plan;
}

}  // namespace rondo
