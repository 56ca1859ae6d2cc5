#include "passes/stream/plain_windows.h"

#include <algorithm>
#include <cstdint>
#include <vector>

#include "ops/common/element.h"
#include "ops/graph/editor.h"
#include "passes/axes/axis.h"
#include "passes/axes/series.h"
#include "passes/predicates.h"

namespace rondo {
namespace {

using enum OpCode;

// The writer of `id`, behind any nodes that only add or drop axes of size 1. With `applied`, also
// behind those that treat all places alike, such as a bias; they are listed there, the last first.
const Node* WriterBehind(const Editor& editor, TensorId id, std::vector<const Node*>* applied) {
  const std::vector<Tensor>& tensors = editor.graph().tensors;
  const auto is_per_channel = [&](TensorId other) { return tensors[other].shape.rank() <= 1; };
  const Node* node = editor.writer(id);
  for (; node != nullptr && !node->inputs.empty(); node = editor.writer(node->inputs[0])) {
    const bool pointwise =
        applied != nullptr && KindOf(node->op) == OpKind::kElementwise &&
        std::all_of(node->inputs.begin() + 1, node->inputs.end(), is_per_channel);
    if (!pointwise && !IsOneOf(node->op, {kReshape, kExpandDims, kSqueeze})) break;
    if (WithoutOnes(tensors[node->inputs[0]].shape) != WithoutOnes(tensors[node->outputs[0]].shape))
      break;
    if (pointwise) applied->push_back(node);
  }
  return node;
}

void RestoreDilation(Editor& editor, const Node& to_space) {
  Graph& graph = editor.graph();
  const auto shape_of = [&](TensorId id) { return graph.tensors[id].shape; };
  std::vector<const Node*> applied;
  const Node* conv = WriterBehind(editor, to_space.inputs[0], &applied);
  if (conv == nullptr || !IsOneOf(conv->op, {kConv, kDepthwiseConv})) return;
  const Node* to_batch = WriterBehind(editor, conv->inputs[0], nullptr);
  if (to_batch == nullptr || to_batch->op != kSpaceToBatch) return;
  const std::vector<std::int64_t> blocks = IntsOf(graph.tensors[to_batch->inputs[1]]);
  if (blocks != IntsOf(graph.tensors[to_space.inputs[1]])) return;

  // A sequence is an image of one row or one column.
  const Shape phases = shape_of(to_batch->outputs[0]);
  const Shape image = shape_of(conv->inputs[0]);
  if (phases.rank() < 3 || phases.rank() > 4 || std::ssize(blocks) > phases.rank() - 2) return;
  const int unit = phases.rank() == 4 ? -1 : image[1] == 1 ? 1 : 2;
  const auto as_image = [&](const Shape& shape) {
    return unit < 0 ? shape : WithAxis(shape, unit, 1);
  };
  if (shape_of(to_space.inputs[0]).rank() != phases.rank() || as_image(phases) != image ||
      as_image(shape_of(to_space.inputs[0])) != shape_of(conv->outputs[0]))
    return;

  const Window window = *WindowOfLayer(NodeView(graph.tensors, *conv));
  const std::vector<std::int64_t> pads = IntsOf(graph.tensors[to_batch->inputs[2]]);
  const std::vector<std::int64_t> crops = IntsOf(graph.tensors[to_space.inputs[2]]);
  auto attributes = conv->attributes.as<WindowAttributes>();
  attributes.padding = Padding::kExplicit;
  attributes.pad_before = {window.height.pad_before, window.width.pad_before};
  attributes.pad_after = {window.height.pad_after, window.width.pad_after};
  for (std::size_t i = 0; i < blocks.size(); ++i) {
    const std::size_t at = unit == 1 ? 1 : i;
    if (blocks[i] > 1 && (attributes.stride[at] > 1 || attributes.dilation[at] > 1 ||
                          attributes.pad_before[at] != 0 || attributes.pad_after[at] != 0))
      return;
    if (attributes.stride[at] > 1 && crops[2 * i] + crops[2 * i + 1] > 0) return;
    attributes.dilation[at] *= static_cast<int>(blocks[i]);
    attributes.pad_before[at] += static_cast<int>(pads[2 * i] - crops[2 * i]);
    attributes.pad_after[at] += static_cast<int>(pads[2 * i + 1] - crops[2 * i + 1]);
  }

  editor.EmitAt(to_space);
  const auto apply = [&](Node node, TensorId x) {
    const Tensor like = graph.tensors[node.outputs[0]];
    const TensorId y = graph.AddTensor(like);
    node.inputs[0] = x;
    node.outputs = {y};
    editor.Add(std::move(node));
    return y;
  };
  TensorId y = to_batch->inputs[0];
  if (unit > 0) y = editor.ExpandDims(y, unit);
  y = apply({conv->op, conv->inputs, conv->outputs, attributes}, y);
  for (auto node = applied.rbegin(); node != applied.rend(); ++node) y = apply(**node, y);
  const Shape result = shape_of(to_space.outputs[0]);
  editor.Add({kReshape, {y, editor.Ints({result.begin(), result.end()})}, to_space.outputs});
}

void SpellOutGather(Editor& editor, const Node& gather, int axis) {
  const Tensor x = editor.graph().tensors[gather.inputs[0]];
  const Tensor table = editor.graph().tensors[gather.inputs[1]];
  const Shape y = editor.graph().tensors[gather.outputs[0]].shape;
  if (!table.is_constant() || table.shape.size() < 2 || table.shape.rank() > 2) return;
  const std::vector<std::int64_t> indices = IntsOf(table);
  const int rows = table.shape[0];
  const int taps = static_cast<int>(indices.size()) / rows;
  const auto follows = [&](auto rule) {
    for (int i = 0; i < std::ssize(indices); ++i) {
      if (indices[i] != rule(i / taps, i % taps) || indices[i] < 0 || indices[i] >= x.shape[axis])
        return false;
    }
    return true;
  };
  editor.EmitAt(gather);

  if (const int factor = rows / x.shape[axis]; table.shape.rank() == 1) {
    if (factor < 2 || x.shape.rank() == Shape::kMaxRank ||
        !follows([&](int row, int /*tap*/) { return row / factor; }))
      return;
    std::vector<int> multiples(x.shape.rank() + 1, 1);
    multiples[axis + 1] = factor;
    const TensorId copies =
        editor.Op(kTile, {editor.ExpandDims(gather.inputs[0], axis + 1), editor.Ints(multiples)});
    editor.Add({kReshape, {copies, editor.Ints({y.begin(), y.end()})}, gather.outputs});
    return;
  }

  if (rows < 2 || indices[0] != 0) return;
  const int stride = SaturateToInt(indices[taps]);
  const std::int64_t dilation = taps > 1 ? SaturateToInt(indices[1]) : 1;
  if (stride < 1 ||
      !follows([&](std::int64_t row, int tap) { return row * stride + tap * dilation; }))
    return;
  Shape strides = StridesOf(x.shape);
  const int step = strides[axis];
  strides[axis] *= stride;
  const Shape sliced = WithoutAxis(y, axis + 1);
  std::vector<TensorId> slices;
  for (int tap = 0; tap < taps; ++tap) {
    slices.push_back(
        editor.Op(kView, {gather.inputs[0], editor.Ints({sliced.begin(), sliced.end()}),
                          editor.Ints({strides.begin(), strides.end()}),
                          editor.Ints({static_cast<int>(indices[tap]) * step})}));
  }
  editor.Add({kPack, slices, gather.outputs, AxisAttributes{axis + 1}});
}

bool CommitAny(Editor& editor) {
  const bool edited = editor.has_edits();
  if (edited) editor.Commit();
  return edited;
}

}  // namespace

bool RestoreDilations(Graph& graph) {
  Editor editor(graph);
  for (const Node& node : graph.main().nodes) {
    if (node.op == kBatchToSpace) RestoreDilation(editor, node);
  }
  return CommitAny(editor);
}

bool SpellOutGathers(Graph& graph, const std::vector<int>& time_axes) {
  const SeriesTrace time = FollowSeries(graph, time_axes);
  Editor editor(graph);
  for (const Node& node : graph.main().nodes) {
    if (node.op != kGather) continue;
    const auto gather = node.attributes.as<GatherAttributes>();
    const int axis = *ResolveAxis(gather.axis, graph.tensors[node.inputs[0]].shape.rank());
    if (gather.batch_dims == 0 && time.AxisIn(graph, node.inputs[0]) == axis)
      SpellOutGather(editor, node, axis);
  }
  return CommitAny(editor);
}

}  // namespace rondo
