#include "passes/canonical/narrow_weights.h"

#include "ops/attributes.h"
#include "ops/linear/narrow_weights.h"
#include "ops/traits.h"

namespace rondo {
namespace {

// How many inputs after the first may be narrow.
int CountWeights(const Node& node) {
  if (node.input(0) == kNone || node.input(1) == kNone) return 0;
  if (IsRecurrent(node.op)) return node.input(2) != kNone ? 2 : 0;
  return node.op == OpCode::kDense || IsConvolution(node.op) ? 1 : 0;
}

// That of a hybrid convolution's filter. `stored` has what each tensor is the DEQUANTIZE of.
InputRounding RoundingOf(const Graph& graph, const Node& node,
                         const std::vector<TensorId>& stored) {
  if (!IsConvolution(node.op) || node.input(1) == kNone || stored[node.inputs[1]] == kNone)
    return InputRounding::kExact;
  const Quantization* codes = graph.tensors[stored[node.inputs[1]]].quantization.get();
  return codes != nullptr ? codes->input_rounding : InputRounding::kExact;
}

}  // namespace

std::optional<Graph> WithNarrowWeights(const Graph& graph) {
  if (!kHasNarrowKernels) return std::nullopt;
  std::optional<Graph> result;
  std::vector<TensorId> stored(graph.tensors.size(), kNone);
  for (std::size_t block = 0; block < graph.blocks.size(); ++block) {
    const std::vector<Node>& nodes = graph.blocks[block].nodes;
    for (std::size_t position = 0; position < nodes.size(); ++position) {
      const Node& node = nodes[position];
      if (node.op == OpCode::kDequantize && node.inputs.size() == 1 && node.outputs.size() == 1 &&
          node.inputs[0] != kNone && node.outputs[0] != kNone) {
        stored[node.outputs[0]] = node.inputs[0];
      }
      if (const InputRounding rounding = RoundingOf(graph, node, stored);
          rounding != InputRounding::kExact) {
        if (!result) result = graph;
        auto window = node.attributes.as<WindowAttributes>();
        window.input_rounding = rounding;
        result->blocks[block].nodes[position].attributes = window;
      }
      for (int i = CountWeights(node); i > 0; --i) {
        if (stored[node.inputs[i]] == kNone ||
            !IsNarrowWeights(graph.tensors[stored[node.inputs[i]]],
                             node.op == OpCode::kDepthwiseConv ? 3 : 0))
          continue;
        if (!result) result = graph;
        result->tensors[node.inputs[i]].shape = graph.tensors[stored[node.inputs[i]]].shape;
        result->blocks[block].nodes[position].inputs[i] = stored[node.inputs[i]];
      }
    }
  }
  if (result) RemoveDeadNodes(*result);
  return result;
}

}  // namespace rondo
