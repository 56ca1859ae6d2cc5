#include "passes/training/logits.h"

#include <algorithm>

#include "ops/common/element.h"
#include "ops/emitter.h"
#include "ops/linear/narrow_weights.h"
#include "ops/movement/view.h"
#include "ops/traits.h"

namespace rondo {
namespace {

// Whether the node gives the same real numbers in another encoding.
bool Recodes(const Node& node) {
  return node.op == OpCode::kQuantize || node.op == OpCode::kDequantize ||
         node.op == OpCode::kFakeQuant ||
         (node.op == OpCode::kCast && IsFloating(node.attributes.as<TypeAttributes>().type));
}

// How many of a node's inputs it merely moves to its outputs.
int MovedInputs(const Node& node) {
  if (Recodes(node)) return 1;
  if (IsJoin(node.op)) return static_cast<int>(node.inputs.size());
  return KindOf(node.op) == OpKind::kView || node.op == OpCode::kGather ? 1 : 0;
}

// The nodes from the activations to the tensor, in execution order; none if any of its elements
// has another source.
std::vector<Node> Ending(const Graph& graph, TensorId id) {
  std::vector<bool> wanted(graph.tensors.size());
  wanted[id] = true;
  std::vector<Node> ending;
  std::optional<OpCode> activation;
  for (auto node = graph.main().nodes.rbegin(); node != graph.main().nodes.rend(); ++node) {
    bool needed = false;
    for (const TensorId output : node->outputs) {
      if (output == kNone || !wanted[output]) continue;
      wanted[output] = false;
      needed = true;
    }
    if (!needed) continue;
    if (MovedInputs(*node) == 0) {
      if ((node->op != OpCode::kSoftmax && node->op != OpCode::kLogistic) ||
          activation.value_or(node->op) != node->op)
        return {};
      activation = node->op;
    }
    for (int i = 0; i < MovedInputs(*node); ++i) wanted[node->inputs[i]] = true;
    ending.push_back(*node);
  }
  if (std::find(wanted.begin(), wanted.end(), true) != wanted.end()) return {};
  std::reverse(ending.begin(), ending.end());
  return ending;
}

// Whether each run of `columns` elements that the node gives is one of its softmaxes' rows.
bool KeepsRows(const Graph& graph, const Node& node, int columns) {
  const Shape& x = graph.tensors[node.inputs[0]].shape;
  const bool ends_in_rows = x.rank() > 0 && x.back() == columns;
  if (KindOf(node.op) == OpKind::kView) {
    const std::vector<View> views = *ViewsOf(NodeView(graph.tensors, node));
    return std::all_of(views.begin(), views.end(), [&](const View& view) {
      if (view.is_contiguous()) return view.offset % std::max(columns, 1) == 0;
      return ends_in_rows && view.shape.back() == columns && view.strides.back() == 1;
    });
  }
  if (node.op != OpCode::kPack) return ends_in_rows || Recodes(node);
  const int axis = node.attributes.as<AxisAttributes>().axis;
  return ends_in_rows && axis != -1 && axis != x.rank();
}

// log p, or for a sigmoid log p - log(1 - p). A code may stand for 0 or 1, whose loss would be
// infinite, so probabilities are kept as far from those as Keras keeps them.
TensorId LogitsOfCodes(Graph& graph, TensorId id, bool has_classes) {
  constexpr float kLeastProbability = 1e-7F;
  Emitter emit(graph, graph.main().nodes);
  const Tensor real = {.name = graph.tensors[id].name, .shape = graph.tensors[id].shape};
  const auto apply = [&](OpCode op, std::vector<TensorId> inputs) {
    const TensorId output = graph.AddTensor(real);
    emit.Add({op, std::move(inputs), {output}});
    return output;
  };
  const auto log = [&](TensorId p) {
    return apply(OpCode::kLog, {apply(OpCode::kMaximum, {p, emit.Float(kLeastProbability)})});
  };
  if (graph.tensors[id].type != DType::kFloat32) id = apply(OpCode::kDequantize, {id});
  const TensorId logits = log(id);
  if (has_classes) return logits;
  return apply(OpCode::kSub, {logits, log(apply(OpCode::kSub, {emit.Float(1), id}))});
}

}  // namespace

std::optional<OpCode> FinalActivation(const Graph& graph, TensorId id) {
  const std::vector<Node> ending = Ending(graph, id);
  return ending.empty() ? std::nullopt : std::optional(ending[0].op);
}

Result<TensorId> LogitsOf(Graph& graph, TensorId id) {
  std::vector<Node> ending = Ending(graph, id);
  if (ending.empty()) return id;
  std::vector<TensorId> logits(graph.tensors.size(), kNone);
  Emitter emitter(graph, graph.main().nodes);
  const auto add_real = [&](TensorId like) {
    return graph.AddTensor({.name = graph.tensors[like].name, .shape = graph.tensors[like].shape});
  };
  const bool has_classes = ending[0].op == OpCode::kSoftmax;
  // With nothing to train, the loss is that of the probabilities which the model really gives.
  const bool as_stored =
      kHasNarrowKernels && graph.parameters.empty() &&
      std::any_of(ending.begin(), ending.end(), [&](const Node& node) {
        return node.output(0) != kNone && graph.tensors[node.outputs[0]].quantization != nullptr;
      });
  for (Node& node : ending) {
    const Shape shape = graph.tensors[id].shape;
    if (has_classes && (shape.rank() == 0 || !KeepsRows(graph, node, shape.back()))) {
      return Unsupported("the classes of its softmax are not the last axis of %s",
                         shape.ToString().c_str());
    }
    if (as_stored) continue;
    if (Recodes(node)) {
      logits[node.outputs[0]] = logits[node.inputs[0]];
      continue;
    }
    if (kHasNarrowKernels && MovedInputs(node) == 0 &&
        graph.tensors[node.inputs[0]].type != DType::kFloat32) {
      const TensorId real = add_real(node.inputs[0]);
      emitter.Add({OpCode::kDequantize, {node.inputs[0]}, {real}});
      node.inputs[0] = real;
    }
    const float beta =
        node.op == OpCode::kSoftmax ? node.attributes.as<SoftmaxAttributes>().beta : 1;
    if (MovedInputs(node) == 0 && beta == 1) {
      logits[node.outputs[0]] = node.inputs[0];
      continue;
    }
    for (int i = 0; i < MovedInputs(node); ++i) node.inputs[i] = logits[node.inputs[i]];
    if (beta != 1) node = {OpCode::kMul, {node.inputs[0], emitter.Float(beta)}, node.outputs};
    for (TensorId& output : node.outputs) {
      if (output != kNone) output = logits[output] = add_real(output);
    }
    emitter.Add(std::move(node));
  }
  return as_stored ? LogitsOfCodes(graph, id, has_classes) : logits[id];
}

}  // namespace rondo
