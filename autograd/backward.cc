#include "autograd/backward.h"

#include <algorithm>

#include "base/built_ops.h"
#include "ops/op_code.h"

namespace rondo {
namespace {

bool AnyOf(const std::vector<TensorId>& ids, const std::vector<bool>& flags) {
  return std::any_of(ids.begin(), ids.end(), [&](TensorId id) { return id != kNone && flags[id]; });
}

// Finds the tensors that lie on a path from a parameter to an output. Paths end at integers and
// booleans, whose gradient is truly zero, but not at quantised values, which stand for reals: a
// path through those is to be refused rather than cut. So is one through a loop, whose body may
// read parameters that are not among its inputs.
class PathFinder {
 public:
  PathFinder(const Graph& graph, OpSet ops)
      : graph_(graph), ops_(ops), reached_(graph.tensors.size()), wanted_(graph.tensors.size()) {}

  std::vector<bool> Find(const BackwardOptions& options) && {
    const Block& main = graph_.main();
    for (const Parameter& parameter : graph_.parameters) reached_[parameter.tensor] = true;
    for (const TensorId id : main.inputs)
      reached_[id] = options.input_gradients && IsReal(graph_.tensors[id].type);
    Reach(main);
    for (int i = 0; i < options.output_count; ++i) Mark(main.outputs[i], wanted_);
    Want(main);
    for (std::size_t id = 0; id < wanted_.size(); ++id) wanted_[id] = wanted_[id] && reached_[id];
    return std::move(wanted_);
  }

 private:
  void Mark(TensorId id, std::vector<bool>& flags) const {
    if (id != kNone && !IsIndex(graph_.tensors[id].type) && graph_.tensors[id].type != DType::kBool)
      flags[id] = true;
  }

  void Reach(const Block& block) {
    for (const Node& node : block.nodes) {
      bool reaches_all = ops_[node.op].kind != OpKind::kBranch && AnyOf(node.inputs, reached_);
      for (const int index : node.blocks) {
        const Block& inner = graph_.blocks[index];
        Reach(inner);
        if (ops_[node.op].kind == OpKind::kLoop) reaches_all |= AnyOf(inner.outputs, reached_);
        for (std::size_t i = 0; i < inner.outputs.size() && i < node.outputs.size(); ++i) {
          if (reached_[inner.outputs[i]]) Mark(node.outputs[i], reached_);
        }
      }
      for (const TensorId id : node.outputs) {
        if (reaches_all) Mark(id, reached_);
      }
    }
  }

  void Want(const Block& block) {
    for (auto node = block.nodes.rbegin(); node != block.nodes.rend(); ++node) {
      if (!AnyOf(node->outputs, wanted_)) continue;
      if (ops_[node->op].kind != OpKind::kBranch) {
        for (const TensorId id : node->inputs) Mark(id, wanted_);
        continue;
      }
      for (const int index : node->blocks) {
        const Block& arm = graph_.blocks[index];
        for (std::size_t i = 0; i < arm.outputs.size(); ++i) {
          if (wanted_[node->outputs[i]]) Mark(arm.outputs[i], wanted_);
        }
        Want(arm);
      }
    }
  }

  const Graph& graph_;
  OpSet ops_;
  std::vector<bool> reached_;  // From a parameter.
  std::vector<bool> wanted_;   // By an output.
};

// Whether the tensor is a real that a cast has narrowed for the moment. Its gradient is a real of
// either width, which the casts pass straight through.
bool IsRounded(const Graph& graph, TensorId id) {
  const std::vector<TensorId>& outputs = graph.main().outputs;
  const DType type = graph.tensors[id].type;
  return (type == DType::kFloat16 || type == DType::kBFloat16) &&
         std::count(outputs.begin(), outputs.end(), id) == 0;
}

Status CheckDifferentiable(const Graph& graph, OpSet ops, BackwardLookup backward,
                           const std::vector<bool>& on_path) {
  for (const Block& block : graph.blocks) {
    for (const Node& node : block.nodes) {
      if (!AnyOf(node.outputs, on_path)) continue;
      const bool real = std::all_of(node.outputs.begin(), node.outputs.end(), [&](TensorId id) {
        return id == kNone || !on_path[id] || IsReal(graph.tensors[id].type) ||
               (node.op == OpCode::kCast && IsRounded(graph, id));
      });
      const OpKind kind = ops[node.op].kind;
      if (real && (kind == OpKind::kBranch || backward(node.op) != nullptr)) continue;
      return Unsupported("%s has no gradient%s; train only the layers after it",
                         DescribeNode(graph.tensors, node, ops).c_str(),
                         kind == OpKind::kLoop ? ", because its trips depend on the data" : "");
    }
  }
  return {};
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
      const std::size_t bytes =
          IsReal(tensor.type) ? tensor.byte_size() : tensor.shape.size() * sizeof(double);
      places_[owner] = compiler_.schedule().AddLocal(bytes, compiler_.per_call(owner));
      compiler_.schedule().AddZero(phase, places_[owner], bytes);
    }
    Place place = places_[owner];
    place.offset = value.offset;
    return place;
  }

 private:
  const Graph& graph_;
  Compiler& compiler_;
  const std::vector<bool>& on_path_;
  std::vector<Place> places_;
};

StepSpec BackwardStep(const Compiler::Prepared& prepared, Kernel kernel, Gradients& gradients) {
  const StepSpec& forward = prepared.forward;
  StepSpec step = forward;
  step.kernel = kernel;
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
void AccumulateKernel(Frame& frame) {
  const T* from = frame.input<T>(0);
  T* to = frame.output<T>(0);
  for (std::size_t i = 0; i < frame.params<std::size_t>(); ++i) to[i] += from[i];
}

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
      if (kHasBranches && !node->blocks.empty() && gradients_.AnyWanted(node->outputs))
        AddBranch(*node);
      if (next_ == compiler_.prepared().rend() || next_->node != &*node) continue;
      compiler_.schedule().AddStep(Phase::kBackward,
                                   BackwardStep(*next_++, backward_(node->op), gradients_));
    }
  }

 private:
  // The gradient takes the arm that the forward run took.
  void AddBranch(const Node& node) {
    Schedule& schedule = compiler_.schedule();
    // What outlives an arm must be zeroed whichever arm runs.
    for (const auto* ids : {&node.inputs, &node.outputs}) {
      for (const TensorId id : *ids) gradients_.Of(id, Phase::kBackward);
    }
    const int to_second = schedule.AddJump(Phase::kBackward, compiler_.PlaceOf(node.inputs[0]));
    const int to_first = schedule.AddJump(Phase::kBackward, {});
    schedule.SetTarget(to_second, schedule.position(Phase::kBackward));
    AddArm(node, graph_.blocks[node.blocks[1]]);
    const int to_end = schedule.AddJump(Phase::kBackward, {});
    schedule.SetTarget(to_first, schedule.position(Phase::kBackward));
    AddArm(node, graph_.blocks[node.blocks[0]]);
    schedule.SetTarget(to_end, schedule.position(Phase::kBackward));
  }

  void AddArm(const Node& node, const Block& arm) {
    Schedule& schedule = compiler_.schedule();
    for (std::size_t i = 0; i < arm.outputs.size(); ++i) {
      const Place from = gradients_.Of(node.outputs[i], Phase::kBackward);
      if (from.is_absent()) continue;
      const Place to = gradients_.Of(arm.outputs[i], Phase::kBackward);
      if (to.is_absent()) continue;
      const Tensor& tensor = graph_.tensors[arm.outputs[i]];
      schedule.AddStep(Phase::kBackward, {tensor.type == DType::kFloat64 ? AccumulateKernel<double>
                                                                         : AccumulateKernel<float>,
                                          schedule.AddParamsOf(tensor.shape.size()),
                                          {from, to},
                                          1,
                                          1});
    }
    AddBlock(arm);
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
  const std::vector<bool> on_path = PathFinder(graph, ops).Find(options);
  RONDO_TRY(CheckDifferentiable(graph, ops, backward, on_path));
  Compiler compiler(graph, ops, options.compile, on_path);
  RONDO_TRY(compiler.AddForward());
  Schedule& schedule = compiler.schedule();
  const Block& main = graph.main();

  // The loss comes between the phases. It reads the outputs and adds to their gradients.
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
  for (std::size_t i = options.output_count; i < main.outputs.size(); ++i)
    schedule.KeepAlive(compiler.PlaceOf(main.outputs[i]));
  return std::move(compiler).Finish(input_gradients, output_gradients);
}

}  // namespace rondo
