#include <algorithm>

#include "ops/traits.h"
#include "passes/fusion/passes.h"
#include "passes/fusion/rearrange.h"

namespace rondo::fusion {
namespace {

bool Moves(const Node* node) {
  return node != nullptr && (OnlyMoves(node->op) || node->op == OpCode::kCast);
}

bool HasComputedOperand(const Editor& editor, const Node& node) {
  return node.input(1) != kNone && editor.writer(node.inputs[1]) != nullptr;
}

// An earlier node that transposes or squeezes the same tensor in the same way.
const Node* FindTwin(const Editor& editor, const Node& node) {
  if ((node.op != OpCode::kTranspose && node.op != OpCode::kSqueeze) || node.input(1) == kNone ||
      !editor.is_known(node.inputs[1]) || editor.is_stored(node.inputs[0])) {
    return nullptr;
  }
  for (const Node* other : editor.readers(node.inputs[0])) {
    if (other->op != node.op || other->inputs[0] != node.inputs[0]) continue;
    const bool same = other != &node && other->input(1) != kNone &&
                      editor.is_known(other->inputs[1]) &&
                      IntsOf(editor.fact(other->inputs[1])) == IntsOf(editor.fact(node.inputs[1]));
    return same ? other : nullptr;
  }
  return nullptr;
}

// How many nodes would go if `node` read `source` directly. A join takes its pieces with it, and a
// view takes the arithmetic behind a computed shape.
int CountRemovable(const Editor& editor, const Node* node, TensorId source) {
  constexpr int kMany = 4;
  int count = 0;
  while (node != nullptr && count < kMany) {
    if (IsJoin(node->op) && node->inputs.size() > 1) return kMany;
    count += HasComputedOperand(editor, *node) ? 2 : 1;
    const TensorId input = node->inputs[0];
    if (input == source) break;
    // A node that others read stays, but one view of the source still beats a view of a view.
    if (editor.sole_reader(input) == nullptr) return std::max(count, 2);
    node = editor.writer(input);
  }
  return count;
}

// Gives an output of the node as views of `source`, if that takes fewer nodes.
bool ReplaceByViews(Editor& editor, const Node& node, TensorId output,
                    const std::optional<Elements>& source) {
  if (!source || source->tensor == output) return false;
  editor.EmitAt(node);
  const int before = editor.emitted_count();
  const TensorId simpler = Rearrange(editor, *source, editor.layout(output));
  if (simpler == kNone ||
      editor.emitted_count() - before >= CountRemovable(editor, &node, source->tensor)) {
    return false;
  }
  editor.Replace(output, simpler);
  return true;
}

// Whether the node treats each row of its first input alone, with constants for its other inputs.
bool IsRowWise(const Editor& editor, const Node& node) {
  const Tensor& x = editor.fact(node.inputs[0]);
  const Tensor& y = editor.fact(node.outputs[0]);
  if (x.type != DType::kFloat32 || y.type != DType::kFloat32 || x.shape.rank() != y.shape.rank() ||
      x.shape.rank() == 0 || editor.is_known(node.inputs[0])) {
    return false;
  }
  for (std::size_t i = 1; i < node.inputs.size(); ++i) {
    if (node.inputs[i] != kNone && !editor.is_stored(node.inputs[i])) return false;
  }
  if (node.op == OpCode::kDense) return x.shape.back() == editor.fact(node.inputs[1]).shape.back();
  if (node.op == OpCode::kSoftmax || node.op == OpCode::kLogSoftmax) return true;
  return KindOf(node.op) == OpKind::kElementwise && x.shape == y.shape &&
         (node.inputs.size() == 1 ||
          (node.inputs.size() == 2 && editor.fact(node.inputs[1]).shape.rank() <= 1));
}

// A file may widen one constant anew for each reader.
TensorId BeforeWidening(const Editor& editor, TensorId id) {
  const Node* widen = editor.writer(id, OpCode::kDequantize);
  return widen == nullptr ? id : widen->inputs[0];
}

bool IsSameLayer(const Editor& editor, const Node& a, const Node& b) {
  if (a.op != b.op || editor.layout(a.inputs[0]) != editor.layout(b.inputs[0])) return false;
  for (int i = 1; i < 3; ++i) {
    if (BeforeWidening(editor, a.input(i)) != BeforeWidening(editor, b.input(i))) return false;
  }
  switch (a.op) {
    case OpCode::kSoftmax:
      return a.attributes.as<SoftmaxAttributes>().beta == b.attributes.as<SoftmaxAttributes>().beta;
    case OpCode::kLeakyRelu:
      return a.attributes.as<LeakyReluAttributes>().alpha ==
             b.attributes.as<LeakyReluAttributes>().alpha;
    case OpCode::kGelu:
      return a.attributes.as<GeluAttributes>().approximate ==
             b.attributes.as<GeluAttributes>().approximate;
    default:
      return true;
  }
}

// Steps back to the inputs of the rows' writers, if those are all one layer. Returns the first.
const Node* PeelLayer(const Editor& editor, std::vector<TensorId>& rows) {
  const Node* first = editor.writer(rows[0]);
  if (first == nullptr || first->inputs.empty() || first->output(0) != rows[0] ||
      !IsRowWise(editor, *first)) {
    return nullptr;
  }
  for (const TensorId id : rows) {
    const Node* node = editor.writer(id);
    if (node == nullptr || editor.sole_reader(id) == nullptr ||
        !IsSameLayer(editor, *first, *node) ||
        editor.fact(node->inputs[0]).type != DType::kFloat32) {
      return nullptr;
    }
  }
  for (TensorId& id : rows) id = editor.writer(id)->inputs[0];
  return first;
}

// The view that alone reads a stack and exchanges its first two axes, if there is one.
const Node* FindSwap(const Editor& editor, Tracer& tracer, TensorId stack) {
  const Node* reader = editor.sole_reader(stack);
  const Shape& shape = editor.fact(stack).shape;
  if (reader == nullptr || KindOf(reader->op) != OpKind::kView || reader->outputs.size() != 1 ||
      shape.rank() != 3 ||
      editor.fact(reader->outputs[0]).shape != Shape{shape[1], shape[0], shape[2]}) {
    return nullptr;
  }
  const Elements whole = tracer.Whole(reader->outputs[0]);
  const View swapped{{shape[1], shape[0], shape[2]}, {shape[2], shape[1] * shape[2], 1}};
  return tracer.Hop(whole) == Elements{stack, Locate(swapped, whole.indices)} ? reader : nullptr;
}

}  // namespace

std::vector<TensorId> RowsOf(const Editor& editor, const Node& join, int axis) {
  std::vector<TensorId> rows = join.inputs;
  if (join.op == OpCode::kPack) return rows;
  for (TensorId& id : rows) {
    const Node* expand = editor.writer(id, OpCode::kExpandDims);
    if (expand == nullptr || editor.sole_reader(id) == nullptr ||
        *ResolveAxis(expand->attributes.as<AxisAttributes>().axis, editor.fact(id).shape.rank()) !=
            axis) {
      return {};
    }
    id = expand->inputs[0];
  }
  return rows;
}

void SimplifyViews(Editor& editor) {
  Tracer tracer(editor);
  for (const Node& node : editor.nodes(0)) {
    if (!Moves(&node)) continue;
    if (const Node* twin = FindTwin(editor, node)) {
      editor.Replace(node.outputs[0], twin->outputs[0]);
      continue;
    }
    for (const TensorId output : node.outputs) {
      // Weights stay as they are stored, and shape arithmetic folds by itself.
      if (output == kNone || editor.fact(output).is_constant()) continue;
      if (!IsJoin(node.op) && !Moves(editor.writer(node.inputs[0])) &&
          !HasComputedOperand(editor, node) &&
          editor.layout(output) != editor.layout(node.inputs[0])) {
        continue;  // One view is as few as there can be.
      }
      const Elements whole = tracer.Whole(output);
      // The pieces of a join may be one tensor even if no view leads to that from an earlier one.
      if (!ReplaceByViews(editor, node, output, tracer.EarliestWhole(whole)) && IsJoin(node.op))
        ReplaceByViews(editor, node, output, tracer.Hop(whole));
    }
  }
}

void RollUpStacks(Editor& editor) {
  Tracer tracer(editor);
  for (const Node& node : editor.nodes(0)) {
    if (!IsJoin(node.op) || node.inputs.size() < 2) continue;
    TensorId stack = node.outputs[0];
    const int rank = editor.fact(stack).shape.rank();
    int axis = *ResolveAxis(node.attributes.as<AxisAttributes>().axis, rank);
    std::vector<TensorId> rows = RowsOf(editor, node, axis);
    if (axis == rank - 1 || rows.empty()) continue;
    std::vector<const Node*> layers;
    while (const Node* layer = PeelLayer(editor, rows)) layers.push_back(layer);
    const auto is_dense = [](const Node* layer) { return layer->op == OpCode::kDense; };
    if (std::none_of(layers.begin(), layers.end(), is_dense)) continue;

    if (const Node* swap = axis == 0 ? FindSwap(editor, tracer, stack) : nullptr) {
      stack = swap->outputs[0];
      axis = 1;
    }
    Emitter& emit = editor.EmitAt(*editor.writer(stack));
    TensorId x = emit.Op(OpCode::kPack, rows, AxisAttributes{axis});
    for (auto layer = layers.rbegin(); layer != layers.rend(); ++layer) {
      std::vector<TensorId> inputs = (*layer)->inputs;
      inputs[0] = x;
      x = emit.Op((*layer)->op, inputs, is_dense(*layer) ? Attributes() : (*layer)->attributes);
    }
    editor.Replace(stack, x);
  }
}

}  // namespace rondo::fusion
