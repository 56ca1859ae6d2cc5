// Gets rid of transposes. A model that keeps its channels first has one on either side of every
// convolution; the ops between work just as well on the tensor as it is stored.

#include <algorithm>

#include "ops/traits.h"
#include "passes/inference/arranger.h"

namespace rondo::inference {
namespace {

using enum OpCode;

// A tensor, with leading axes of 1 as in broadcasting, and its axes put in this order.
Arrangement Reordered(const Arranger& editor, TensorId id, const Shape& order) {
  Shape shape = editor.shape(id);
  while (shape.rank() < order.rank()) shape = WithAxis(shape, 0, 1);
  return editor.ArrangementOf(id, {Permuted(shape, order), Permuted(StridesOf(shape), order)});
}

// Where the node's window starts, if it is a view that just cuts its input's axes short.
std::optional<Shape> WindowStart(const NodeView& node) {
  const Result<std::vector<View>> views = ViewsOf(node);
  const Shape& x = node.input(0).shape;
  if (!views.ok() || views->front().shape.rank() != x.rank()) return std::nullopt;
  const View& view = views->front();
  const Shape dense = StridesOf(x);
  Shape begin;
  for (int axis = 0; axis < x.rank(); ++axis) {
    begin.push_back(view.offset / dense[axis] % x[axis]);
    if (view.shape[axis] > 1 && view.strides[axis] != dense[axis]) return std::nullopt;
    if (begin[axis] + view.shape[axis] > x[axis]) return std::nullopt;
  }
  // A contiguous window is free where it is.
  if (view.is_contiguous()) return std::nullopt;
  return begin;
}

// How many of the node's inputs, from the first, hold data. None unless it can work in any order.
int DataInputs(const NodeView& node) {
  const OpKind kind = KindOf(node.op());
  if (kind == OpKind::kElementwise || node.op() == kConcat) return node.input_count();
  if (kind == OpKind::kView) return WindowStart(node) ? 1 : 0;
  return node.op() == kPad || IsReduction(node.op()) ? 1 : 0;
}

// The node, with whatever names axes restated for inputs whose axes are in this order.
Node Restated(Arranger& editor, Node node, const Shape& order) {
  const Shape place = Inverse(order);
  const auto moved = [&](std::int64_t axis) {
    return place[static_cast<int>(axis < 0 ? axis + order.rank() : axis)];
  };
  if (node.op == kConcat) {
    node.attributes = AxisAttributes{moved(node.attributes.as<AxisAttributes>().axis)};
  } else if (node.op == kPad) {
    const std::vector<std::int64_t> pads = IntsOf(editor.tensor(node.inputs[1]));
    std::vector<int> reordered;
    for (const int axis : order)
      reordered.insert(reordered.end(), &pads[2 * axis], &pads[2 * axis] + 2);
    node.inputs[1] = editor.Ints(reordered);
  } else if (IsReduction(node.op)) {
    std::vector<int> axes;
    for (const std::int64_t axis : IntsOf(editor.tensor(node.inputs[1])))
      axes.push_back(moved(axis));
    node.inputs[1] = editor.Ints(axes);
    node.attributes = ReduceAttributes{.keep_dims = true};
  } else if (KindOf(node.op) == OpKind::kView) {
    const TensorId begin = editor.Dims(Permuted(*WindowStart(editor.ViewOf(node)), order));
    const TensorId size = editor.Dims(Permuted(editor.shape(node.outputs[0]), order));
    node = {kSlice, {node.inputs[0], begin, size}};
  }
  return node;
}

}  // namespace

Result<bool> MergeTransposes(Arranger& editor, const Node& node) {
  const std::optional<View> view = RearrangementOf(editor.ViewOf(node));
  if (!view || view->is_contiguous()) return false;
  const Arrangement arranged = editor.ArrangementOf(node.inputs[0], *view);
  if (arranged.base == node.inputs[0]) return false;
  RONDO_ASSIGN(const TensorId merged, editor.Materialize(arranged));
  editor.Yield(node, merged);
  if (arranged.shared) editor.MarkShared(node.outputs[0]);
  return true;
}

// Moves a transpose from an input to the output. That pays if nothing else needs the old one, or if
// the new one will merge with another. The other inputs must come in that order for free.
Result<bool> SinkTranspose(Arranger& editor, const Node& node) {
  const int count = DataInputs(editor.ViewOf(node));
  const bool broadcasts = KindOf(node.op) == OpKind::kElementwise;
  const bool merges = editor.FeedsTranspose(node.outputs[0]);
  const auto data_end = node.inputs.begin() + count;
  const auto transposed = std::find_if(node.inputs.begin(), data_end, [&](TensorId id) {
    const Arrangement arranged = editor.ArrangementOf(id);
    return (!arranged.shared || merges) && !arranged.view.is_contiguous() &&
           (!broadcasts || arranged.view.shape == editor.shape(node.outputs[0]));
  });
  if (transposed == data_end) return false;
  const Shape order = StorageOrder(editor.ArrangementOf(*transposed).view);
  std::vector<Arrangement> inputs;
  for (int i = 0; i < count; ++i) {
    inputs.push_back(Reordered(editor, node.inputs[i], order));
    if (!inputs[i].view.is_contiguous() && !editor.tensor(node.inputs[i]).is_constant())
      return false;
  }
  Node sunk = Restated(editor, node, order);
  for (int i = 0; i < count; ++i) {
    RONDO_ASSIGN(sunk.inputs[i], editor.Materialize(inputs[i]));
  }
  RONDO_ASSIGN(const TensorId stored, editor.Compute(sunk.op, sunk.inputs, sunk.attributes));
  RONDO_ASSIGN(const TensorId result,
               editor.Compute(kTranspose, {stored, editor.Dims(Inverse(order))}));
  return editor.Yield(node, result);
}

}  // namespace rondo::inference
