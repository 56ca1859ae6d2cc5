// TensorFlow writes x[:, t] as a STRIDED_SLICE from PACK(0, t, 0). A view needs constant bounds, so
// such a body has no shapes until it is unrolled, and the match is on constants alone.

#include <algorithm>
#include <bit>

#include "passes/fusion/raise/raise.h"

namespace rondo::fusion {
namespace {

// The integers that a PACK joins, with 0 at `axis`. Empty unless all the others are constants.
std::vector<int> OtherEntries(const Editor& editor, TensorId id, int axis) {
  const Node* pack = editor.writer(id, OpCode::kPack);
  if (pack == nullptr) return {};
  std::vector<int> entries(pack->inputs.size());
  for (int i = 0; i < std::ssize(entries); ++i) {
    if (i == axis) continue;
    const Tensor& entry = editor.graph().tensors[pack->inputs[i]];
    if (!entry.is_constant() || entry.type != DType::kInt32 || entry.shape.size() != 1) return {};
    entries[i] = entry.values<int>()[0];
  }
  return entries;
}

void GatherSlice(Editor& editor, const Node& node, Forms& forms) {
  const auto masks = node.attributes.as<StridedSliceAttributes>();
  const auto shrunk = static_cast<unsigned>(masks.shrink_axis_mask);
  if (node.inputs.size() != 4 || masks.ellipsis_mask != 0 || masks.new_axis_mask != 0 ||
      !std::has_single_bit(shrunk) || ((masks.begin_mask | masks.end_mask) & shrunk) != 0) {
    return;
  }
  const int axis = std::countr_zero(shrunk);
  const std::vector<int> begin = OtherEntries(editor, node.inputs[1], axis);
  const std::vector<int> end = OtherEntries(editor, node.inputs[2], axis);
  if (axis >= std::ssize(begin) || end.size() != begin.size() || begin.size() > Shape::kMaxRank)
    return;
  // It must take the other axes whole.
  const Tensor& strides = editor.graph().tensors[node.inputs[3]];
  const unsigned others = ((1U << begin.size()) - 1) & ~shrunk;
  if (!strides.is_constant() || !IsIndex(strides.type) ||
      IntsOf(strides) != std::vector<std::int64_t>(begin.size(), 1) ||
      std::ranges::count(begin, 0) != std::ssize(begin) || (masks.end_mask & others) != others ||
      !forms.AdmitLater()) {
    return;
  }
  const TensorId index = editor.writer(node.inputs[1])->inputs[axis];
  editor.EmitAt(node).Add(
      {OpCode::kGather, {node.inputs[0], index}, node.outputs, GatherAttributes{axis}});
}

}  // namespace

void GatherSlices(Editor& editor, Forms& forms) {
  for (int block = 1; block < std::ssize(editor.graph().blocks); ++block) {
    if (std::ranges::count(editor.blocks(), block) > 0) continue;
    for (const Node& node : editor.nodes(block)) {
      if (node.op == OpCode::kStridedSlice) GatherSlice(editor, node, forms);
    }
  }
}

}  // namespace rondo::fusion
