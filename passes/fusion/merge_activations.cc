#include "passes/fusion/merge_activations.h"

#include <utility>

#include "ops/graph/editor.h"
#include "ops/merged_activation.h"

namespace rondo {
namespace {

// Gives the layer the work and the output of the node after it, if it can take them.
bool TakeNext(Graph& graph, const Links& links, Node& layer) {
  const TensorId input = layer.output(0);
  if (links.use_count(input) != 1 || links.is_output(input)) return false;
  const Node& next = *links.readers(input)[0];
  const std::optional<UnaryFunction> function = UnaryFunctionOf({graph.tensors, next});
  const TensorId output = next.output(0);
  if (!function || output == kNone) return false;
  const Tensor& result = graph.tensors[input];
  const Quantization* after = graph.tensors[output].quantization.get();
  if (SizeOf(result.type) != 1 || result.quantization == nullptr || after == nullptr) return false;
  MergedActivation merged = MergedActivationOf({graph.tensors, layer}).value_or(MergedActivation());
  if (merged.function.op != kNoOp) return false;
  if (merged.clamp == kNoOp && IsClamp(function->op) && *after == *result.quantization) {
    merged.clamp = function->op;
  } else {
    merged.function = *function;
  }
  layer.inputs.resize(TraitsOf(layer.op).activation_input, kNone);
  layer.inputs.push_back(graph.AddTensor(MakeMergedActivation(merged, result)));
  layer.outputs[0] = output;
  return true;
}

}  // namespace

void MergeActivations(Graph& graph) {
  Editor editor(graph);
  for (const Block& block : graph.blocks) {
    for (const Node& node : block.nodes) {
      if (TraitsOf(node.op).activation_input < 0) continue;
      Node layer = node;
      while (TakeNext(graph, editor, layer)) {
      }
      if (layer.outputs != node.outputs) editor.EmitAt(node).Add(std::move(layer));
    }
  }
  if (editor.has_edits()) editor.Commit();
}

}  // namespace rondo
