#include "passes/fusion/merge_activations.h"

#include <utility>

#include "engine/analysis.h"
#include "ops/merged_activation.h"

namespace rondo {
namespace {

bool TryMerge(Graph& graph, Node& layer, const UnaryFunction& function, TensorId output) {
  const int slot = MergedActivationInput(layer.op);
  const Tensor& result = graph.tensors[layer.outputs[0]];
  const Quantization* after = graph.tensors[output].quantization.get();
  if (slot < 0 || SizeOf(result.type) != 1 || result.quantization == nullptr || after == nullptr)
    return false;
  MergedActivation merged = MergedActivationOf({graph.tensors, layer}).value_or(MergedActivation());
  if (merged.function.op != kNoOp) return false;
  if (merged.clamp == kNoOp && IsClamp(function.op) && *after == *result.quantization) {
    merged.clamp = function.op;
  } else {
    merged.function = function;
  }
  layer.inputs.resize(slot, kNone);
  layer.inputs.push_back(graph.AddTensor(MakeMergedActivation(merged, result)));
  layer.outputs[0] = output;
  return true;
}

}  // namespace

void MergeActivations(Graph& graph) {
  const std::vector<int> readers = CountReaders(graph);
  for (Block& block : graph.blocks) {
    std::vector<int> writers(readers.size(), kNone);  // Of each node's first output.
    for (Node& node : std::exchange(block.nodes, {})) {
      const std::optional<UnaryFunction> function = UnaryFunctionOf({graph.tensors, node});
      const TensorId output = node.output(0);
      const TensorId input = node.input(0);
      int position = function && output != kNone && input != kNone && readers[input] == 1
                         ? writers[input]
                         : kNone;
      if (position == kNone || !TryMerge(graph, block.nodes[position], *function, output)) {
        position = static_cast<int>(block.nodes.size());
        block.nodes.push_back(std::move(node));
      }
      if (output != kNone) writers[output] = position;
    }
  }
}

}  // namespace rondo
