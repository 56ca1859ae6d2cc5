// TensorFlow writes x[:, t] as a STRIDED_SLICE from PACK(0, t, 0), and ONNX x[:, t:t+1] likewise. A
// view needs constant bounds, so such a body has no shapes until it is unrolled.

#include <algorithm>

#include "passes/fusion/raise/raise.h"
#include "passes/fusion/raise/scan_builder.h"
#include "passes/predicates.h"

namespace rondo::fusion {
namespace {

// A vector of integers that are constants, but for one at most.
struct SliceBounds {
  std::vector<std::int64_t> entries;  // With 0 for that one.
  int axis = kNone;
  TensorId computed = kNone;
};

std::optional<SliceBounds> ReadSliceBounds(const Editor& editor, TensorId id) {
  const Node* join = editor.writer(id);
  SliceBounds bounds;
  for (const TensorId part : join != nullptr && IsJoin(join->op) ? join->inputs : std::vector{id}) {
    const Tensor& fact = editor.fact(part);
    if (!IsIndex(fact.type)) return std::nullopt;
    if (editor.is_known(part)) {
      for (const std::int64_t entry : IntsOf(fact)) bounds.entries.push_back(entry);
      continue;
    }
    if (bounds.axis != kNone || fact.shape.size() != 1) return std::nullopt;
    bounds.axis = static_cast<int>(bounds.entries.size());
    bounds.computed = part;
    bounds.entries.push_back(0);
  }
  return bounds;
}

bool IsOneMore(const Editor& editor, TensorId next, TensorId index) {
  const Node* add = editor.writer(BeforeReshapes(editor, next), OpCode::kAdd);
  for (int side = 0; side < 2 && add != nullptr; ++side) {
    const TensorId one = add->inputs[1 - side];
    if (BeforeReshapes(editor, add->inputs[side]) == BeforeReshapes(editor, index) &&
        editor.is_known(one) && IsIndex(editor.fact(one).type) &&
        IntsOf(editor.fact(one)) == std::vector<std::int64_t>{1}) {
      return true;
    }
  }
  return false;
}

// A range past the end is empty where a GATHER fails, so its reader must count on one row.
bool IsSqueezed(const Editor& editor, TensorId id) {
  const Node* reader = editor.sole_reader(id);
  return reader != nullptr && reader->op == OpCode::kSqueeze && reader->input(1) != kNone;
}

void GatherSlice(Editor& editor, const Node& node, Forms& forms) {
  const auto masks = node.attributes.as<StridedSliceAttributes>();
  if (node.inputs.size() != 4 || std::ranges::count(node.inputs, kNone) > 0 ||
      masks.ellipsis_mask != 0 || masks.new_axis_mask != 0) {
    return;
  }
  const std::optional<SliceBounds> begin = ReadSliceBounds(editor, node.inputs[1]);
  const std::optional<SliceBounds> end = ReadSliceBounds(editor, node.inputs[2]);
  const std::optional<SliceBounds> strides = ReadSliceBounds(editor, node.inputs[3]);
  if (!begin || !end || !strides || begin->axis == kNone || end->axis != begin->axis) return;
  const std::size_t count = begin->entries.size();
  if (count > Shape::kMaxRank || end->entries.size() != count ||
      strides->entries != std::vector<std::int64_t>(count, 1) ||
      begin->entries != std::vector<std::int64_t>(count, 0)) {
    return;
  }
  // It takes one index of that axis, and the others whole.
  const int bit = 1 << begin->axis;
  const bool shrinks = masks.shrink_axis_mask == bit;
  const bool one_row = masks.shrink_axis_mask == 0 && IsSqueezed(editor, node.outputs[0]) &&
                       IsOneMore(editor, end->computed, begin->computed);
  if ((!shrinks && !one_row) || (masks.begin_mask & bit) != 0 ||
      (masks.end_mask & ((1 << count) - 1)) != (1 << count) - 1 - bit || !forms.AdmitLater()) {
    return;
  }
  Emitter& emit = editor.EmitAt(node);
  TensorId index = begin->computed;
  if (editor.fact(index).shape.rank() != (shrinks ? 0 : 1))
    index = emit.Reshape(index, std::vector(shrinks ? 0 : 1, 1));
  emit.Add({OpCode::kGather, {node.inputs[0], index}, node.outputs, GatherAttributes{begin->axis}});
}

}  // namespace

void GatherSlices(Editor& editor, Forms& forms) {
  for (const Node& loop : editor.nodes(0)) {
    if (loop.op != OpCode::kWhile || std::ranges::count(editor.blocks(), loop.blocks[1]) > 0)
      continue;
    for (const Node& node : editor.nodes(loop.blocks[1])) {
      if (node.op == OpCode::kStridedSlice) GatherSlice(editor, node, forms);
    }
  }
}

}  // namespace rondo::fusion
