#include "ops/quantized/real_node.h"

#include "ops/common/element.h"
#include "ops/merged_activation.h"
#include "ops/quantized/codes.h"

namespace rondo::quantized {
namespace {

// NodeView gives attributes only by their type.
struct NodeAccess : NodeView {
  explicit NodeAccess(const NodeView& view) : NodeView(view) {}
  const Node& node() const { return node_; }
};

Tensor RealLike(const Tensor& codes) { return {.name = codes.name, .shape = codes.shape}; }

}  // namespace

bool StandsForReals(const NodeView& node, int input) {
  const Role role = TraitsOf(node.op()).role(input);
  const bool bias = role == Role::kBias || role == Role::kRecurrentBias;
  return HoldsCodes(node.input(input)) || (bias && IsIndex(node.input(input).type));
}

RealNode::RealNode(const NodeView& source) : node(NodeAccess(source).node()) {
  if (MergedActivationOf(source)) node.inputs.pop_back();
  const auto add = [this](const Tensor& tensor, bool widen) {
    tensors.push_back(widen ? RealLike(tensor) : tensor);
    return static_cast<TensorId>(tensors.size()) - 1;
  };
  for (int i = 0; i < std::ssize(node.inputs); ++i) {
    if (source.has_input(i)) node.inputs[i] = add(source.input(i), StandsForReals(source, i));
  }
  for (int i = 0; i < std::ssize(node.outputs); ++i) {
    if (source.has_output(i)) node.outputs[i] = add(source.output(i), HoldsCodes(source.output(i)));
  }
  if (node.op == OpCode::kQuantize)
    node.attributes = TypeAttributes{DType::kFloat16};  // Has no scale.
}

std::vector<Node> SpellInReals(Graph& graph, const Node& node) {
  std::vector<Node> after = SpellActivations(graph, node);
  Node real = std::move(after.front());
  after.erase(after.begin());

  std::vector<Node> nodes;
  for (int i = 0; i < std::ssize(real.inputs); ++i) {
    const TensorId codes = real.inputs[i];
    if (codes == kNone || !StandsForReals({graph.tensors, real}, i)) continue;
    real.inputs[i] = graph.AddTensor(RealLike(graph.tensors[codes]));
    nodes.push_back({OpCode::kDequantize, {codes}, {real.inputs[i]}});
  }
  for (TensorId& id : real.outputs) {
    if (id == kNone || !HoldsCodes(graph.tensors[id])) continue;
    const TensorId codes = id;
    id = graph.AddTensor(RealLike(graph.tensors[codes]));
    after.insert(after.begin(),
                 {OpCode::kQuantize, {id}, {codes}, TypeAttributes{graph.tensors[codes].type}});
  }
  nodes.push_back(std::move(real));
  nodes.insert(nodes.end(), after.begin(), after.end());
  return nodes;
}

}  // namespace rondo::quantized
