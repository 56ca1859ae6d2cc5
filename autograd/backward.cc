#include "autograd/backward.h"

#include "autograd/paths.h"
#include "base/built_ops.h"
#include "engine/runtime/accumulate.h"

namespace rondo {
namespace {

std::size_t BytesOfGradient(const Tensor& tensor) {
  return IsReal(tensor.type) ? tensor.byte_size() : tensor.shape.size() * sizeof(double);
}

// Hands out the places of gradients. A view's gradient is the same view of its owner's.
class Gradients {
 public:
  Gradients(const Graph& graph, Compiler& compiler, const std::vector<bool>& on_path)
      : graph_(graph), compiler_(compiler), on_path_(on_path), places_(graph.tensors.size()) {}

  bool AnyWanted(const std::vector<TensorId>& ids) const { return AnyOf(ids, on_path_); }

  // Absent if the tensor needs none. A new buffer is zeroed by a step of `phase`.
  Place Of(TensorId id, Phase phase) {
    if (id == kNone || !on_path_[id]) return {};
    const Place value = compiler_.PlaceOf(id);
    if (value.base == kWeightsBase) return {.base = kGradientsBase, .offset = value.offset};
    const TensorId owner = compiler_.OwnerOf(id);
    if (places_[owner].is_absent()) {
      const Tensor& tensor = graph_.tensors[owner];
      const std::size_t bytes = BytesOfGradient(tensor) * compiler_.RowsOf(owner);
      places_[owner] = compiler_.schedule().AddLocal(bytes, compiler_.per_call(owner));
      compiler_.schedule().AddZero(phase, places_[owner], bytes);
    }
    Place place = places_[owner];
    place.offset = value.offset;
    if (place.call_stride > 0) place.call_stride = BytesOfGradient(graph_.tensors[id]);
    return place;
  }

 private:
  const Graph& graph_;
  Compiler& compiler_;
  const std::vector<bool>& on_path_;
  std::vector<Place> places_;
};

StepSpec BackwardStep(const Compiler::Prepared& prepared, const Routine& routine,
                      Gradients& gradients) {
  const StepSpec& forward = prepared.forward;
  StepSpec step = forward;
  step.routine = routine;
  step.operands.assign(forward.operands.size(), {});
  const auto keep = [&](int operand) { step.operands[operand] = forward.operands[operand]; };
  for (const int index : prepared.requests.kept_inputs) {
    if (index < step.input_count) keep(index);
  }
  for (const int index : prepared.requests.kept_outputs) {
    if (index < step.output_count) keep(step.input_count + index);
  }
  for (int i = 0; i < step.buffer_count; ++i) {
    if (prepared.requests.buffers[i].kind != BufferKind::kScratch) {
      step.operands[step.input_count + step.output_count + i] = prepared.buffers[i];
    }
  }
  for (const TensorId id : prepared.node->inputs)
    step.operands.push_back(gradients.Of(id, Phase::kBackward));
  for (int i = 0; i < step.output_count; ++i) {
    const bool is_view = forward.operands[step.input_count + i].is_absent();
    step.operands.push_back(is_view ? Place{}
                                    : gradients.Of(prepared.node->outputs[i], Phase::kBackward));
  }
  return step;
}

template <class T>
constexpr Routine kAccumulate = RoutineOf<control::Transfer<control::Accumulate<T>>::Run,
                                          control::TransferParams>("engine/runtime/accumulate.h");

// Adds the backward steps of blocks, in the reverse order of their forward ones.
class BackwardScheduler {
 public:
  BackwardScheduler(const Graph& graph, Compiler& compiler, Gradients& gradients,
                    BackwardLookup backward)
      : graph_(graph),
        compiler_(compiler),
        gradients_(gradients),
        backward_(backward),
        next_(compiler.prepared().rbegin()) {}

  void AddBlock(const Block& block) {
    for (auto node = block.nodes.rbegin(); node != block.nodes.rend(); ++node) {
      if (!node->blocks.empty() && gradients_.AnyWanted(node->outputs)) {
        if (kHasBranches && node->blocks.size() == 2) AddBranch(*node);
        if (kHasScans && node->blocks.size() == 1) AddScan(*node);
      }
      if (next_ == compiler_.prepared().rend() || next_->node != &*node) continue;
      compiler_.schedule().AddStep(Phase::kBackward,
                                   BackwardStep(*next_++, backward_(node->op), gradients_));
    }
  }

 private:
  Place GradientOf(TensorId id) { return gradients_.Of(id, Phase::kBackward); }

  // What a block adds to from outside must be zeroed once, whether the block runs often or never.
  void ZeroAround(const Node& node) {
    for (const auto* ids : {&node.inputs, &node.outputs}) {
      for (const TensorId id : *ids) GradientOf(id);
    }
  }

  // Adds one gradient to another, if there are both. `like` has the shape of what moves.
  void Add(const Place& from, const Place& to, TensorId like, const Row& row = {}) {
    const Tensor& tensor = graph_.tensors[like];
    if (from.is_absent() || to.is_absent()) return;
    AddTransfer(compiler_.schedule(), Phase::kBackward, from, to, tensor.byte_size(), row,
                tensor.type == DType::kFloat64 ? kAccumulate<double> : kAccumulate<float>);
  }

  // The gradient takes the arm that the forward run took.
  void AddBranch(const Node& node) {
    constexpr Phase kPhase = Phase::kBackward;
    Schedule& schedule = compiler_.schedule();
    ZeroAround(node);
    const Schedule::Jump to_second = schedule.AddJump(kPhase, compiler_.PlaceOf(node.inputs[0]));
    const Schedule::Jump to_first = schedule.AddJump(kPhase, {});
    schedule.Land(kPhase, to_second);
    AddArm(node, graph_.blocks[node.blocks[1]]);
    const Schedule::Jump to_end = schedule.AddJump(kPhase, {});
    schedule.Land(kPhase, to_first);
    AddArm(node, graph_.blocks[node.blocks[0]]);
    schedule.Land(kPhase, to_end);
  }

  void AddArm(const Node& node, const Block& arm) {
    for (std::size_t i = 0; i < arm.outputs.size(); ++i) {
      const Place from = GradientOf(node.outputs[i]);
      if (!from.is_absent()) Add(from, GradientOf(arm.outputs[i]), arm.outputs[i]);
    }
    AddBlock(arm);
  }

  // Goes through the rows in reverse. Each is computed again from its saved carried values, and
  // hands their gradients to the row before.
  void AddScan(const Node& node) {
    const Block& body = graph_.blocks[node.blocks[0]];
    const ScanSteps* const scan = compiler_.StepsOf(node);
    // The rows and their gradients are then views of the whole tensors and of theirs.
    if (scan == nullptr) return AddBlock(body);

    Schedule& schedule = compiler_.schedule();
    const int carried = static_cast<int>(scan->carried.size());
    ZeroAround(node);
    std::vector<Place> handed(carried);
    for (int i = 0; i < carried; ++i) {
      handed[i] = GradientOf(node.outputs[i]);
      if (!handed[i].is_absent() || !gradients_.AnyWanted({body.inputs[i], body.outputs[i]}))
        continue;
      handed[i] = schedule.AddLocal(scan->carried[i].bytes, true);
      schedule.AddZero(Phase::kBackward, handed[i], scan->carried[i].bytes);
    }
    const ReverseLoop loop = scan->StartReverse(schedule);
    for (int i = 0; i < std::ssize(body.outputs); ++i) {
      const Place from = i < carried ? handed[i] : GradientOf(node.outputs[i]);
      Add(from, GradientOf(body.outputs[i]), body.outputs[i], i < carried ? Row{} : loop.row);
    }
    AddBlock(body);
    for (int i = 0; i < std::ssize(body.inputs); ++i) {
      const Place own = GradientOf(body.inputs[i]);
      if (i >= carried) {
        Add(own, GradientOf(node.inputs[i]), body.inputs[i], loop.row.AsTarget());
      } else if (!own.is_absent()) {
        AddTransfer(schedule, Phase::kBackward, own, handed[i], scan->carried[i].bytes);
      } else if (!handed[i].is_absent()) {
        schedule.AddZero(Phase::kBackward, handed[i], scan->carried[i].bytes);
      }
    }
    ScanSteps::FinishReverse(schedule, loop);
    for (int i = 0; i < carried; ++i) Add(handed[i], GradientOf(node.inputs[i]), node.inputs[i]);
  }

  const Graph& graph_;
  Compiler& compiler_;
  Gradients& gradients_;
  BackwardLookup backward_;
  std::vector<Compiler::Prepared>::const_reverse_iterator next_;
};

}  // namespace

Result<Program> CompileWithBackward(const Graph& graph, OpSet ops, BackwardLookup backward,
                                    const BackwardOptions& options) {
  const std::vector<bool> on_path = FindGradientPaths(graph, ops, options);
  RONDO_TRY(CheckDifferentiable(graph, ops, backward, on_path));
  Compiler compiler(graph, ops, options.compile, on_path);
  RONDO_TRY(compiler.AddForward());
  Schedule& schedule = compiler.schedule();
  const Block& main = graph.main();

  // Between the phases, the caller reads the outputs and adds to their gradients.
  Gradients gradients(graph, compiler, on_path);
  std::vector<Place> output_gradients(main.outputs.size());
  for (int i = 0; i < options.output_count; ++i)
    output_gradients[i] = gradients.Of(main.outputs[i], Phase::kForward);
  for (std::size_t i = 0; i < main.outputs.size(); ++i) {
    schedule.KeepAlive(compiler.PlaceOf(main.outputs[i]));
    schedule.KeepAlive(output_gradients[i]);
  }

  BackwardScheduler(graph, compiler, gradients, backward).AddBlock(main);

  std::vector<Place> input_gradients;
  for (const TensorId id : main.inputs)
    input_gradients.push_back(gradients.Of(id, Phase::kBackward));
  for (const Place& place : input_gradients) schedule.KeepAlive(place);
  for (std::size_t i = options.output_count + options.forward_output_count; i < main.outputs.size();
       ++i)
    schedule.KeepAlive(compiler.PlaceOf(main.outputs[i]));
  if (options.add_optimizer != nullptr) options.add_optimizer(compiler.schedule(), options.context);
  return std::move(compiler).Finish(input_gradients, output_gradients);
}

}  // namespace rondo
