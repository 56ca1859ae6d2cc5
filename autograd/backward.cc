#include "autograd/backward.h"

#include <algorithm>

namespace rondo {
namespace {

bool AnyOf(const std::vector<TensorId>& ids, const std::vector<bool>& flags) {
  return std::any_of(ids.begin(), ids.end(), [&](TensorId id) { return id != kNone && flags[id]; });
}

// The tensors that lie on a path from a parameter to an output. Paths end at integers and
// booleans, whose gradient is truly zero, but not at quantised values, which stand for reals: a
// path through those is to be refused rather than cut.
std::vector<bool> FindGradientPaths(const Graph& graph, const BackwardOptions& options) {
  const auto mark = [&](const std::vector<TensorId>& ids, std::vector<bool>& flags) {
    for (const TensorId id : ids) {
      if (id != kNone &&
          (!IsIndex(graph.tensors[id].type) && graph.tensors[id].type != DType::kBool))
        flags[id] = true;
    }
  };
  const Block& main = graph.main();
  std::vector<bool> reached(graph.tensors.size());
  for (const Parameter& parameter : graph.parameters) reached[parameter.tensor] = true;
  for (const TensorId id : main.inputs)
    reached[id] = options.input_gradients && IsReal(graph.tensors[id].type);
  for (const Node& node : main.nodes) {
    if (AnyOf(node.inputs, reached)) mark(node.outputs, reached);
  }

  std::vector<bool> wanted(graph.tensors.size());
  mark({main.outputs.begin(), main.outputs.begin() + options.output_count}, wanted);
  for (auto node = main.nodes.rbegin(); node != main.nodes.rend(); ++node) {
    if (AnyOf(node->outputs, wanted)) mark(node->inputs, wanted);
  }
  for (std::size_t id = 0; id < wanted.size(); ++id) wanted[id] = wanted[id] && reached[id];
  return wanted;
}

Status CheckDifferentiable(const Graph& graph, OpSet ops, BackwardLookup backward,
                           const std::vector<bool>& on_path) {
  for (const Node& node : graph.main().nodes) {
    if (!AnyOf(node.outputs, on_path)) continue;
    const bool real = std::all_of(node.outputs.begin(), node.outputs.end(), [&](TensorId id) {
      return id == kNone || !on_path[id] || IsReal(graph.tensors[id].type);
    });
    if (real && backward(node.op) != nullptr) continue;
    return Unsupported("%s has no gradient%s; train only the layers after it",
                       DescribeNode(graph.tensors, node, ops).c_str(),
                       node.blocks.empty() ? "" : ", because its course depends on the data");
  }
  return {};
}

// Hands out the places of gradients. A view's gradient is the same view of its owner's.
class Gradients {
 public:
  Gradients(const Graph& graph, Compiler& compiler, const std::vector<bool>& on_path)
      : graph_(graph), compiler_(compiler), on_path_(on_path), places_(graph.tensors.size()) {}

  // Absent if the tensor needs none. A new buffer is zeroed by a step of `phase`.
  Place Of(TensorId id, Phase phase) {
    if (id == kNone || !on_path_[id]) return {};
    const Place value = compiler_.PlaceOf(id);
    if (value.base == kWeightsBase) return {.base = kGradientsBase, .offset = value.offset};
    const TensorId owner = compiler_.OwnerOf(id);
    if (places_[owner].is_absent()) {
      const std::size_t bytes = graph_.tensors[owner].byte_size();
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

}  // namespace

Result<Program> CompileWithBackward(const Graph& graph, OpSet ops, BackwardLookup backward,
                                    const BackwardOptions& options) {
  const std::vector<bool> on_path = FindGradientPaths(graph, options);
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

  for (auto prepared = compiler.prepared().rbegin(); prepared != compiler.prepared().rend();
       ++prepared) {
    schedule.AddStep(Phase::kBackward,
                     BackwardStep(*prepared, backward(prepared->node->op), gradients));
  }

  std::vector<Place> input_gradients;
  for (const TensorId id : main.inputs)
    input_gradients.push_back(gradients.Of(id, Phase::kBackward));
  for (const Place& place : input_gradients) schedule.KeepAlive(place);
  for (std::size_t i = options.output_count; i < main.outputs.size(); ++i)
    schedule.KeepAlive(compiler.PlaceOf(main.outputs[i]));
  return std::move(compiler).Finish(input_gradients, output_gradients);
}

}  // namespace rondo
