#include "ops/merged_activation.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "ops/graph/editor.h"

namespace rondo {
namespace {

// The constant is an int32 vector.
enum : int { kClampField, kFunctionField, kParameterField, kFieldCount };

bool IsUnaryFunction(OpCode op) { return IsClamp(op) || TraitsOf(op).family == Family::kFunction; }

Attributes AttributesOf(const UnaryFunction& function) {
  if (function.op == OpCode::kLeakyRelu) return LeakyReluAttributes{function.parameter};
  if (function.op == OpCode::kGelu) return GeluAttributes{function.parameter != 0};
  return {};
}

}  // namespace

std::optional<UnaryFunction> UnaryFunctionOf(const NodeView& node) {
  if (!IsUnaryFunction(node.op())) return std::nullopt;
  UnaryFunction function{node.op()};
  if (node.op() == OpCode::kLeakyRelu)
    function.parameter = node.attributes<LeakyReluAttributes>().alpha;
  if (node.op() == OpCode::kGelu && node.attributes<GeluAttributes>().approximate)
    function.parameter = 1;
  return function;
}

std::optional<MergedActivation> MergedActivationOf(const NodeView& node) {
  const int index = TraitsOf(node.op()).activation_input;
  if (index < 0 || node.input_count() != index + 1 || !node.has_input(index)) return std::nullopt;
  const Tensor& tensor = node.input(index);
  if (!tensor.is_constant() || tensor.type != DType::kInt32 || tensor.shape != Shape{kFieldCount} ||
      tensor.quantization == nullptr) {
    return std::nullopt;
  }
  const std::span<const int> fields = tensor.values<int>();
  const MergedActivation activation{
      static_cast<OpCode>(fields[kClampField]),
      {static_cast<OpCode>(fields[kFunctionField]), std::bit_cast<float>(fields[kParameterField])}};
  const bool valid = (activation.clamp == kNoOp || IsClamp(activation.clamp)) &&
                     (activation.function.op == kNoOp ? activation.clamp != kNoOp
                                                      : IsUnaryFunction(activation.function.op));
  return valid ? std::optional(activation) : std::nullopt;
}

Tensor MakeMergedActivation(const MergedActivation& activation, const Tensor& result) {
  Tensor tensor = MakeConstant<int>(
      {kFieldCount}, {static_cast<int>(activation.clamp), static_cast<int>(activation.function.op),
                      std::bit_cast<int>(activation.function.parameter)});
  tensor.name = result.name;
  tensor.quantization = result.quantization;
  return tensor;
}

std::vector<Node> SpellActivations(Graph& graph, const Node& layer) {
  std::vector<Node> nodes = {layer};
  const std::optional<MergedActivation> merged = MergedActivationOf({graph.tensors, layer});
  if (!merged) return nodes;
  Tensor result = graph.tensors[layer.outputs[0]];
  result.name = graph.tensors[layer.inputs.back()].name;
  result.quantization = graph.tensors[layer.inputs.back()].quantization;
  nodes[0].inputs.pop_back();
  for (const UnaryFunction& function : {UnaryFunction{merged->clamp}, merged->function}) {
    if (function.op == kNoOp) continue;
    const TensorId between = nodes.back().outputs[0] = graph.AddTensor(result);
    nodes.push_back({function.op, {between}, layer.outputs, AttributesOf(function)});
  }
  return nodes;
}

void SplitActivations(Graph& graph) {
  Editor editor(graph);
  for (const Block& block : graph.blocks) {
    for (const Node& layer : block.nodes) {
      if (!MergedActivationOf({graph.tensors, layer})) continue;
      editor.EmitAt(layer);
      for (Node& node : SpellActivations(graph, layer)) editor.Add(std::move(node));
    }
  }
  if (editor.has_edits()) editor.Commit();
}

}  // namespace rondo
