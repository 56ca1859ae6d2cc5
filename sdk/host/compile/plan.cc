#include "sdk/host/compile/plan.h"

#include <algorithm>

#include "engine/arena.h"
#include "ops/linear/low_rank.h"
#include "ops/op_code.h"
#include "optim/adapt/batch.h"
#include "passes/training/adapters.h"
#include "sdk/firmware/learner.h"
#include "sdk/model_access.h"
#include "sdk/runner_access.h"
#include "sdk/state.h"
#include "sdk/training/adapt_setup.h"
#include "sdk/training/options.h"
#include "sdk/training/trainable.h"

namespace rondo::emit {
namespace {

// No kernel recurses or has an array of varying size, so their deepest chain bounds the stack. The
// tests measure it on both Cortex-M boards.
constexpr std::size_t kRunningStack = 1536;
constexpr std::size_t kTrainingStack = 2048;
constexpr std::size_t kAdaptingStack = 2048;  // On top of that.

kernels::Core CoreOf(FirmwareTarget target) {
  return {.lanes = target == FirmwareTarget::kCortexM55 ? 4 : 1};
}

// A step's addresses and a run's inputs are on the stack too.
std::size_t PointersOnStack(const Program& program) {
  int most = 0;
  for (const std::vector<Step>& steps : program.steps) {
    for (const Step& step : steps) most = std::max(most, step.operand_count);
  }
  return most + 2 * program.inputs.size() + program.outputs.size();
}

FirmwareLayout LayOutFirmware(const FirmwarePlan& plan, const Program* training,
                              const FirmwareOptions& options) {
  FirmwareLayout layout;
  std::size_t end = 0;
  const auto take = [&](std::size_t count, std::size_t size) {
    const std::size_t bytes = SaturatingMultiply(count, size);
    return std::exchange(end, SaturatingAdd(end, SaturatingRoundUp(bytes, firmware::kAlignment)));
  };
  std::size_t local_bytes = plan.run.local_bytes;
  std::size_t pointers = PointersOnStack(plan.run);
  for (const Variable& state : plan.states)
    layout.run_states.push_back(take(1, state.initial.byte_size()));
  if (training != nullptr) {
    const auto& [settings, graph, program, feeds, stretch] = *plan.training;
    const std::size_t weight_bytes = training->weight_count * sizeof(float);
    layout.progress = take(1, sizeof(firmware::Ledger));
    layout.weights = take(1, weight_bytes);
    layout.gradients = take(1, weight_bytes);
    int moments = optim::StateCount(OptimizerConfig(settings));
    if (const auto& adapting = plan.adapting) {
      moments = std::max(moments, optim::StateCount(OptimizerConfig(adapting->training.options)));
      layout.workspace =
          take(1, adapt::WorkspaceBytes(adapting->task, adapting->options.max_examples));
      local_bytes = std::max(local_bytes, adapting->training.program.local_bytes);
      pointers = std::max(pointers, PointersOnStack(adapting->training.program));
    }
    layout.optimizer = take(moments, weight_bytes);
    for (const Variable& state : graph.graph.variables) {
      layout.training_states.push_back(
          take(CallsPerBatch(graph, settings), state.initial.byte_size()));
    }
    const int staged = graph.samples_per_call > 1 ? graph.samples_per_call : 0;
    for (const TensorInfo& feed : feeds)
      layout.staging.push_back(take(staged, feed.shape.size() * SizeOf(feed.type)));
    local_bytes = std::max({local_bytes, training->local_bytes, options.page_bytes});
    pointers = std::max(pointers, PointersOnStack(*training));
    if (settings.rank > 0) pointers += kMaxAdapterRank;  // As many floats.
  }
  layout.local = take(1, local_bytes);
  layout.arena_bytes = SaturatingAdd(end, firmware::kAlignment);
  // A 64-bit core's frames are about twice as large.
  const std::size_t width = options.target == FirmwareTarget::kPortable ? 2 : 1;
  const std::size_t frames =
      (training != nullptr ? kTrainingStack : kRunningStack) + (plan.adapting ? kAdaptingStack : 0);
  layout.stack_bytes = width * RoundUp(frames + 4 * pointers, 64);
  return layout;
}

void NoteOps(const Graph& graph, std::set<std::string>& ops) {
  for (const Block& block : graph.blocks) {
    for (const Node& node : block.nodes) ops.insert(NameOf(node.op));
  }
}

// Firmware has one size for each axis. Only a batch's, and a stream's steps, go without saying.
Result<std::vector<Shape>> ShapesOfCall(const Model& whole, const Model& model,
                                        const FirmwareOptions& options) {
  std::vector<Shape> shapes;
  if (options.input_shapes.size() == whole.inputs().size()) {
    // Without those of the state.
    for (std::size_t i = 0; i < whole.inputs().size() && shapes.size() < model.inputs().size();
         ++i) {
      if (whole.inputs()[i].name == model.inputs()[shapes.size()].name)
        shapes.push_back(options.input_shapes[i]);
    }
    return shapes;
  }
  if (!options.input_shapes.empty()) return options.input_shapes;
  RONDO_ASSIGN(const Signature signature, model.signature());
  for (std::size_t i = 0; i < model.inputs().size(); ++i) {
    const TensorInfo& input = model.inputs()[i];
    const PortSignature& port = signature.inputs[i];
    shapes.push_back(input.shape);
    if (options.stream && options.state.empty() && port.time_axis >= 0)
      shapes[i][port.time_axis] = 1;
    for (int axis = 0; axis < input.shape.rank(); ++axis) {
      const bool streamed = (options.stream || !options.state.empty()) && axis == port.time_axis;
      if ((input.dynamic_axes >> axis & 1) == 0) continue;
      shapes[i][axis] = 1;
      if (axis == port.batch_axis || streamed) continue;
      if (options.training && options.state.empty() && i < options.training->sample_shapes.size()) {
        // The trainer has checked it.
        const bool after_batch = port.batch_axis >= 0 && axis > port.batch_axis;
        shapes[i][axis] = options.training->sample_shapes[i][axis - (after_batch ? 1 : 0)];
        continue;
      }
      return Unsupported(
          "axis %d of input '%s' is dynamic, but firmware has fixed shapes; give an `input_shape`",
          axis, input.name.c_str());
    }
  }
  return shapes;
}

bool SameParameters(const Graph& a, const Graph& b) {
  return std::ranges::equal(
      a.parameters, b.parameters, [&](const Parameter& x, const Parameter& y) {
        return x.name == y.name && a.tensors[x.tensor].shape == b.tensors[y.tensor].shape;
      });
}

// With `trained`, the program reads those weights from the arena.
Status PlanRunning(const Model& model, const FirmwareOptions& options,
                   const std::vector<Parameter>& trained, FirmwarePlan& plan) {
  RONDO_ASSIGN(const Model carrying, WithStateVariables(model, options.state));
  RunnerOptions running{.state = options.state};
  RONDO_ASSIGN(running.input_shapes, ShapesOfCall(model, carrying, options));
  Result<Graph> graph = options.stream || !options.state.empty()
                            ? RunnerAccess::SpecializeStreamCall(carrying, running, trained)
                            : RunnerAccess::SpecializeCall(carrying, running, trained);
  RONDO_TRY(graph.status());
  if (options.training && options.training->rank > 0)
    AddAdapters(*graph, options.training->rank, options.training->seed);
  if (plan.training && !SameParameters(*graph, plan.training->graph.graph))
    return Unsupported("a run of the model would read other weights than those that train");
  RONDO_ASSIGN(plan.run,
               RunnerAccess::Compile(carrying, *graph,
                                     {.target = CoreOf(options.target), .in_flash = true}));
  NoteOps(*graph, plan.ops);
  plan.states = graph->variables;
  const auto describe = [](std::span<const TensorInfo> infos, std::span<const ProgramPort> ports) {
    std::vector<TensorInfo> result(infos.begin(), infos.end());
    for (std::size_t i = 0; i < result.size(); ++i) result[i].shape = ports[i].shape;
    return result;
  };
  plan.inputs = describe(carrying.inputs(), plan.run.inputs);
  plan.outputs = describe(carrying.outputs(), plan.run.outputs);
  return {};
}

// The file's optional inputs are arguments too, unless they are carried as state or the shapes
// leave them out.
Status PlanInference(const Model& model, const FirmwareOptions& options, FirmwarePlan& plan) {
  const auto optional = static_cast<int>(model.optional_inputs().size());
  if (optional == 0 || options.stream || !options.state.empty() ||
      (!options.input_shapes.empty() && options.input_shapes.size() == model.inputs().size()))
    return PlanRunning(model, options, {}, plan);
  RONDO_ASSIGN(const Model fed, model.WithOptionalInputs(optional));
  RONDO_TRY(PlanRunning(fed, options, {}, plan));
  const Graph& graph = ModelAccess::GraphOf(model);
  std::size_t input = model.inputs().size();
  for (int i = 0; i < std::ssize(graph.variables); ++i) {
    if (!graph.IsOptionalInput(i)) continue;
    const Tensor& value = graph.variables[i].initial;
    if (value.shape == plan.inputs[input].shape) plan.defaults[input] = value;
    ++input;
  }
  return {};
}

// What training affects computes in float. An output that the file has as codes stays codes.
void RoundOutputsAs(const Graph& shipped, Graph& graph) {
  for (int i = 0; i < shipped.output_count(); ++i) {
    const Tensor& codes = shipped.tensors[shipped.main().outputs[i]];
    const TensorId real = graph.main().outputs[i];
    if (graph.tensors[real].type == codes.type) continue;
    graph.main().outputs[i] = graph.AddTensor(codes);
    graph.main().nodes.push_back(
        {OpCode::kQuantize, {real}, {graph.main().outputs[i]}, TypeAttributes{codes.type}});
  }
}

class FirmwareFootprint final : public Footprint {
 public:
  FirmwareFootprint(const FirmwarePlan& plan, const FirmwareOptions& options)
      : plan_(plan), options_(options) {}

  kernels::Core core() const override { return CoreOf(options_.target); }
  std::size_t BytesFor(const Program& program) const override {
    const FirmwareLayout layout = LayOutFirmware(plan_, &program, options_);
    return SaturatingAdd(layout.arena_bytes, layout.stack_bytes);
  }

 private:
  const FirmwarePlan& plan_;
  const FirmwareOptions& options_;
};

Status CheckForFirmware(const TrainerOptions& options) {
  RONDO_TRY(CheckOptions(options));
  if (options.workers != nullptr || options.keep_best)
    return Unsupported("firmware trains without `workers` and `keep_best`");
  if (options.loss == Loss::kCustom ||
      std::ranges::count(options.further_losses, Loss::kCustom) > 0)
    return Unsupported("a custom loss cannot be compiled; give it as a loss graph");
  if (options.schedule.decay != Decay::kConstant && options.schedule.total_steps == 0)
    return InvalidArgument("a rate that decays needs the schedule's `total_steps`");
  return {};
}

std::vector<TensorInfo> FeedsOf(const TrainingGraph& graph) {
  std::vector<TensorInfo> feeds = graph.inputs;
  if (graph.max_length > 0) feeds.push_back({"lengths", DType::kInt32});
  feeds.insert(feeds.end(), graph.targets.begin(), graph.targets.end());
  return feeds;
}

// `model` has any new classes already.
Status DescribeAdapting(const Model& model, const FirmwareOptions& options, FirmwarePlan& plan) {
  const FirmwareOptions::Adaptation& asked = *options.adaptation;
  if (asked.max_examples < 1 || asked.max_examples > kMostAdaptExamples) {
    return InvalidArgument("`max_examples` is %zu, expected 1 to %zu", asked.max_examples,
                           kMostAdaptExamples);
  }
  AdaptOptions given{.seed = options.training->seed,
                     .new_classes = asked.new_classes,
                     .trainer = plan.training->options};
  given.trainer.stream = false;  // A run may be one, but each example is a window of its own.
  RONDO_ASSIGN(AdaptSetup setup, SetUpAdaptation(model, given));
  RONDO_ASSIGN(TrainingGraph graph, BuildTrainingGraph(model, setup.options));
  NoteOps(graph.graph, plan.ops);
  std::vector<TensorInfo> feeds = FeedsOf(graph);
  plan.adapting = {
      {std::move(setup.options), std::move(graph), {}, std::move(feeds)}, setup.task, asked};
  return {};
}

Status PlanProgram(FirmwarePlan::Training& training, const Footprint& footprint) {
  RONDO_ASSIGN(MemoryPlan memory, PlanMemory(training.graph, training.options, &footprint));
  training.program = std::move(memory.program);
  training.stretch = memory.summary.stretch;
  return {};
}

Status PlanTraining(const Model& model, const FirmwareOptions& options, FirmwarePlan& plan) {
  TrainerOptions given = *options.training;
  given.memory_budget = options.memory_budget;
  given.arena = {};
  RONDO_TRY(CheckForFirmware(given));
  RONDO_ASSIGN(TrainingGraph built, BuildTrainingGraph(model, given));
  plan.training = FirmwarePlan::Training{std::move(given), std::move(built)};
  auto& [settings, graph, program, feeds, stretch] = *plan.training;
  if (graph.graph.parameters.empty()) return InvalidArgument("no parameter is trainable");
  NoteOps(graph.graph, plan.ops);
  feeds = FeedsOf(graph);
  if (options.adaptation) RONDO_TRY(DescribeAdapting(model, options, plan));

  RONDO_ASSIGN(Trainable selected,
               SelectTrainable(model, settings.trainable, settings.add_biases, settings.freeze));
  RoundOutputsAs(ModelAccess::GraphOf(model), selected.graph);
  RONDO_TRY(PlanRunning(ModelAccess::Wrap(std::move(selected.graph), nullptr), options,
                        selected.constants.parameters, plan));

  const FirmwareFootprint footprint(plan, options);
  const Status adapting =
      plan.adapting ? PlanProgram(plan.adapting->training, footprint) : Status();
  const Status training = PlanProgram(*plan.training, footprint);
  // Two refusals of the budget differ only in the size that would do, and the larger does for both.
  const auto size_of = [](const Status& status) {
    const std::string_view message = status.ok() ? "" : status.message();
    return std::pair(message.size(), message);
  };
  return size_of(adapting) > size_of(training) ? adapting : training;
}

}  // namespace

Result<FirmwarePlan> PlanFirmware(const Model& model, const FirmwareOptions& options) {
  FirmwarePlan plan;
  RONDO_TRY(options.training ? PlanTraining(model, options, plan)
                             : PlanInference(model, options, plan));
  plan.layout = LayOutFirmware(plan, plan.training ? &plan.training->program : nullptr, options);
  RONDO_TRY(CheckArenaSize(plan.layout.arena_bytes));
  const std::size_t bytes = plan.layout.arena_bytes + plan.layout.stack_bytes;
  if (options.memory_budget > 0 && bytes > options.memory_budget) {
    return OutOfMemory(
        "a budget of %zu bytes is too small: the smallest that would do is %zu bytes",
        options.memory_budget, bytes);
  }
  return plan;
}

}  // namespace rondo::emit
