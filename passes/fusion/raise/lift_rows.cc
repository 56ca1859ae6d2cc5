// What an unrolled loop does with each step's output, done once for the sequence.

#include <algorithm>
#include <map>

#include "ops/traits.h"
#include "passes/fusion/passes.h"
#include "passes/fusion/raise/pattern.h"
#include "passes/fusion/raise/raise.h"
#include "passes/fusion/rearrange.h"
#include "passes/predicates.h"

namespace rondo::fusion {
namespace {

// Lifting recurses through the ops of a step.
constexpr int kMaxLiftedDepth = 64;

// The index that an update writes on the last axis that it indexes, if it writes all of the others.
std::optional<int> FindUpdatedRow(const Editor& editor, const Node& update, int axis) {
  const Shape& shape = editor.fact(update.inputs[0]).shape;
  const Tensor& indices = editor.fact(update.inputs[1]);
  if (!editor.is_known(update.inputs[1]) || indices.shape.back() != axis + 1) return std::nullopt;
  const std::vector<std::int64_t> entries = IntsOf(indices);
  const int count = Product(shape, 0, axis);
  if (count == 0 || std::ssize(entries) != std::int64_t{count} * (axis + 1)) return std::nullopt;
  const std::int64_t row = entries[axis];
  for (int i = 0; i < count; ++i) {
    const auto entry = std::span(entries).subspan(i * (axis + 1), axis + 1);
    if (entry[axis] != row) return std::nullopt;
    for (int rest = i, outer = axis - 1; outer >= 0; rest /= shape[outer--]) {
      if (entry[outer] != rest % shape[outer]) return std::nullopt;
    }
  }
  if (row < 0 || row >= shape[axis]) return std::nullopt;
  return static_cast<int>(row);
}

void StackUpdates(Editor& editor, const Node& last) {
  const Layout layout = editor.layout(last.outputs[0]);
  const int axis = editor.fact(last.inputs[1]).shape.back() - 1;
  if (layout.dynamic_axes != 0 || axis < 0 || layout.shape[axis] < 2) return;
  std::vector<TensorId> rows(layout.shape[axis], kNone);
  const Node* update = &last;
  for (std::size_t i = 0; i < rows.size(); ++i) {
    const auto row = update == nullptr ? std::nullopt : FindUpdatedRow(editor, *update, axis);
    if (!row || rows[*row] != kNone || editor.fact(update->inputs[2]).quantization != nullptr)
      return;
    rows[*row] = update->inputs[2];
    update = editor.writer(update->inputs[0], last.op);
  }
  Layout of_row;
  for (int i = 0; i < layout.shape.rank(); ++i) {
    if (i != axis) of_row.push_back(layout.shape[i], false);
  }
  editor.EmitAt(last);
  for (TensorId& id : rows) id = Reshape(editor, id, of_row);
  if (std::ranges::count(rows, kNone) > 0) return;
  editor.Replace(last.outputs[0], editor.Op(OpCode::kPack, rows, AxisAttributes{axis}));
}

// Works back from the rows of one stack. All tensors on the way have the rank of those rows.
class RowLifter {
 public:
  RowLifter(Editor& editor, int axis) : editor_(editor), axis_(axis) {}

  // The stack of `rows`, or kNone unless it is computed from the sequence of a recurrent layer.
  TensorId Run(const std::vector<TensorId>& rows) && {
    const TensorId stack = FindSequence(rows) == kNone ? Lift(rows, 0) : kNone;
    return reads_layer_ ? stack : kNone;
  }

 private:
  // The one tensor that the rows are cut from, or kNone.
  TensorId FindSequence(const std::vector<TensorId>& rows) const {
    TensorId sequence = kNone;
    for (TensorId id : rows) {
      for (int hops = 0; hops < kMaxLiftedDepth; ++hops) {
        const Node* node = editor_.writer(id);
        if (node == nullptr || !OnlyMoves(node->op) || IsJoin(node->op)) break;
        id = node->inputs[0];
      }
      if (sequence != kNone && id != sequence) return kNone;
      sequence = id;
    }
    return sequence;
  }

  // Whether the op means the same on a stack, whose new axis is never the last.
  bool TakesStacks(const Node& node) const {
    const Shape& shape = editor_.fact(node.inputs[0]).shape;
    if (node.op == OpCode::kDense) return shape.back() == editor_.fact(node.inputs[1]).shape.back();
    if (node.op == OpCode::kLayerNorm) {
      const int axis = node.attributes.as<NormAttributes>().axis;
      return axis == -1 || axis == shape.rank() - 1;
    }
    return IsOneOf(node.op, {OpCode::kSoftmax, OpCode::kLogSoftmax}) ||
           KindOf(node.op) == OpKind::kElementwise;
  }

  TensorId Lift(const std::vector<TensorId>& rows, int depth) {
    const auto [entry, is_new] = stacks_.try_emplace(rows, kNone);
    if (!is_new || depth > kMaxLiftedDepth) return entry->second;
    const auto fits = [&](TensorId id) {
      return !editor_.is_known(id) && editor_.fact(id).quantization == nullptr &&
             HaveSameForm(editor_, id, rows[0]);
    };
    if (!std::ranges::all_of(rows, fits)) return kNone;
    const TensorId sequence = FindSequence(rows);
    if (sequence == kNone) return entry->second = LiftWriters(rows, depth);
    const Node* layer = editor_.writer(sequence);
    reads_layer_ |= layer != nullptr && (IsRecurrent(layer->op) || layer->op == OpCode::kScan);
    return entry->second = editor_.Op(OpCode::kPack, rows, AxisAttributes{axis_});
  }

  TensorId LiftWriters(const std::vector<TensorId>& rows, int depth) {
    for (const TensorId id : rows) {
      if (editor_.writer(id) == nullptr || !AreWrittenAlike(editor_, rows[0], id)) return kNone;
    }
    Node node = *editor_.writer(rows[0]);
    if (node.outputs.size() != 1 || !TakesStacks(node)) return kNone;
    const bool elementwise = KindOf(node.op) == OpKind::kElementwise;
    for (std::size_t i = 0; i < node.inputs.size(); ++i) {
      const TensorId first = node.inputs[i];
      std::vector<TensorId> operands;
      for (const TensorId id : rows) operands.push_back(editor_.writer(id)->inputs[i]);
      if (std::ranges::count(operands, kNone) == std::ssize(operands)) continue;
      if (std::ranges::count(operands, kNone) > 0) return kNone;
      const int rank = editor_.fact(first).shape.rank();
      // Weights that are equal but stored apart train apart.
      const auto is_shared = [&](TensorId id) {
        return id == first ||
               (editor_.fact(id).shape.size() == 1 && HaveSameValue(editor_, id, first));
      };
      if (std::ranges::all_of(operands, is_shared)) {
        if (elementwise ? rank > 1 : i == 0) return kNone;
        continue;
      }
      if ((!elementwise && i > 0) || rank != editor_.fact(rows[0]).shape.rank()) return kNone;
      node.inputs[i] = Lift(operands, depth + 1);
      if (node.inputs[i] == kNone) return kNone;
    }
    if (node.inputs == editor_.writer(rows[0])->inputs) return kNone;
    if (node.op == OpCode::kDense) node.attributes = DenseAttributes{};
    if (node.op == OpCode::kLayerNorm) {
      auto norm = node.attributes.as<NormAttributes>();
      norm.axis = -1;
      node.attributes = norm;
    }
    return editor_.Op(node.op, node.inputs, node.attributes);
  }

  Editor& editor_;
  int axis_;
  bool reads_layer_ = false;
  std::map<std::vector<TensorId>, TensorId> stacks_;
};

}  // namespace

void StackRowUpdates(Editor& editor) {
  for (const Node& node : editor.nodes(0)) {
    if (node.op != OpCode::kScatterNd) continue;
    const auto goes_on = [&](const Node* reader) { return reader->op == node.op; };
    if (std::ranges::none_of(editor.readers(node.outputs[0]), goes_on)) StackUpdates(editor, node);
  }
}

void LiftRows(Editor& editor) {
  for (const Node& node : editor.nodes(0)) {
    if (!IsJoin(node.op) || node.inputs.size() < 2) continue;
    const int rank = editor.fact(node.outputs[0]).shape.rank();
    const int axis = *ResolveAxis(node.attributes.as<AxisAttributes>().axis, rank);
    const std::vector<TensorId> rows = RowsOf(editor, node, axis);
    if (axis == rank - 1 || rows.empty()) continue;
    const TensorId stack = RowLifter(editor.EmitAt(node), axis).Run(rows);
    if (stack != kNone) editor.Replace(node.outputs[0], stack);
  }
}

}  // namespace rondo::fusion
