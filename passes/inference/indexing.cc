// Exporters spell slices as gathers, and assignments to slices as scatters with an index for every
// element. Where the indices are constant, a few strided copies do the same.

#include <algorithm>

#include "ops/movement/copy.h"
#include "passes/inference/arranger.h"

namespace rondo::inference {
namespace {

using enum OpCode;

// A slice is a step of its own, so it must stand for this many indices to pay.
constexpr int kLeastIndicesPerSlice = 8;
constexpr int kMostSlices = 16;

// The node's constant indices, counted from the start. Entry i is for axis first + i % axes.
// Empty if they are computed or out of range, which the op is left to report.
std::vector<int> ConstantIndices(const Arranger& editor, const Node& node, int first, int axes) {
  if (!editor.tensor(node.inputs[1]).is_constant()) return {};
  const Shape x = editor.shape(node.inputs[0]);
  std::vector<int> indices;
  for (const std::int64_t index : IntsOf(editor.tensor(node.inputs[1]))) {
    const int size = x[first + static_cast<int>(indices.size()) % axes];
    if (index < -size || index >= size) return {};
    indices.push_back(static_cast<int>(index < 0 ? index + size : index));
  }
  return indices;
}

struct Run {
  int first;
  int step;
  int count;
};

// Rising arithmetic progressions, each as long as it can be.
std::vector<Run> RunsOf(const std::vector<int>& indices) {
  std::vector<Run> runs;
  for (const int index : indices) {
    if (!runs.empty()) {
      Run& run = runs.back();
      if (run.count == 1 && index > run.first) run.step = index - run.first;
      if (index == run.first + run.count * run.step) {
        ++run.count;
        continue;
      }
    }
    runs.push_back({index, 1, 1});
  }
  return runs;
}

}  // namespace

Result<bool> GatherBySlices(Arranger& editor, const Node& node) {
  if (node.op != kGather) return false;
  const auto attributes = node.attributes.as<GatherAttributes>();
  if (attributes.batch_dims != 0) return false;
  const Shape x = editor.shape(node.inputs[0]);
  RONDO_ASSIGN(const int axis, ResolveAxis(attributes.axis, x.rank()));
  const std::vector<int> indices = ConstantIndices(editor, node, axis, 1);
  const std::vector<Run> runs = RunsOf(indices);
  // Slices that have to be joined are copied twice, which only beats gathering single elements.
  const bool joins_pay = Product(x, axis + 1, x.rank()) == 1 && runs.size() <= kMostSlices &&
                         runs.size() * kLeastIndicesPerSlice <= indices.size();
  if (runs.empty() || (runs.size() > 1 && !joins_pay)) return false;

  std::vector<TensorId> slices;
  for (const Run& run : runs) {
    Shape begin = ZerosOfRank(x.rank());
    Shape end = x;
    Shape steps = x;
    for (int i = 0; i < x.rank(); ++i) steps[i] = i == axis ? run.step : 1;
    begin[axis] = run.first;
    end[axis] = run.first + (run.count - 1) * run.step + 1;
    RONDO_ASSIGN(slices.emplace_back(),
                 editor.Compute(kStridedSlice, {node.inputs[0], editor.Dims(begin),
                                                editor.Dims(end), editor.Dims(steps)}));
  }
  if (slices.size() == 1) return editor.Yield(node, slices[0]);
  RONDO_ASSIGN(const TensorId joined, editor.Compute(kConcat, slices, AxisAttributes{axis}));
  return editor.Yield(node, joined);
}

Result<bool> ScatterByUpdate(Arranger& editor, const Node& node) {
  if (node.op != kScatterNd) return false;
  const int axes = editor.shape(node.inputs[1]).back();
  const std::vector<int> indices = ConstantIndices(editor, node, 0, axes);
  if (indices.empty()) return false;

  // The indices must count through the box between their first and their last entry.
  Shape window = editor.shape(node.inputs[0]);
  Shape begin = ZerosOfRank(window.rank());
  for (int axis = 0; axis < axes; ++axis) {
    begin[axis] = indices[axis];
    window[axis] = std::max(indices[indices.size() - axes + axis] - begin[axis] + 1, 0);
  }
  if (window.size() != editor.shape(node.inputs[2]).size()) return false;
  Shape place = begin;
  for (auto entry = indices.begin(); entry != indices.end(); entry += axes) {
    if (!std::equal(entry, entry + axes, place.begin())) return false;
    for (int axis = axes - 1; axis >= 0 && ++place[axis] == begin[axis] + window[axis]; --axis) {
      place[axis] = begin[axis];
    }
  }
  RONDO_ASSIGN(const TensorId update, editor.InShape(node.inputs[2], window));
  RONDO_ASSIGN(const TensorId result,
               editor.Compute(kUpdateSlice, {node.inputs[0], update, editor.Dims(begin)}));
  return editor.Yield(node, result);
}

}  // namespace rondo::inference
