#include "passes/fusion/rearrange.h"

#include <algorithm>
#include <bit>
#include <numeric>

namespace rondo::fusion {
namespace {

bool IsUnit(const Layout& layout, int axis) {
  return layout.shape[axis] == 1 && !layout.is_dynamic(axis);
}

std::vector<int> AxesOf(const Layout& layout, bool unit) {
  std::vector<int> axes;
  for (int axis = 0; axis < layout.shape.rank(); ++axis) {
    if (IsUnit(layout, axis) == unit) axes.push_back(axis);
  }
  return axes;
}

Layout Select(const Layout& layout, const std::vector<int>& axes) {
  Layout selected;
  for (const int axis : axes) selected.push_back(layout.shape[axis], layout.is_dynamic(axis));
  return selected;
}

Layout WithoutUnits(const Layout& layout) { return Select(layout, AxesOf(layout, /*unit=*/false)); }

// The axes of size 1 whose removal turns `more` into `fewer`. Empty if there are no such axes.
std::vector<int> ExtraUnits(const Layout& more, const Layout& fewer) {
  std::vector<int> extra;
  int matched = 0;
  for (int axis = 0; axis < more.shape.rank(); ++axis) {
    if (matched < fewer.shape.rank() && Select(more, {axis}) == Select(fewer, {matched})) {
      ++matched;
    } else if (IsUnit(more, axis)) {
      extra.push_back(axis);
    } else {
      return {};
    }
  }
  return matched == fewer.shape.rank() ? extra : std::vector<int>();
}

TensorId Transpose(Editor& editor, TensorId x, const std::vector<int>& permutation) {
  if (x == kNone || std::is_sorted(permutation.begin(), permutation.end())) return x;
  return editor.Describe(editor.Transpose(x, permutation), Select(editor.layout(x), permutation));
}

// Axis i of the result is axis `sources[i]` of `from`, counting only axes that are not of size 1.
// Those of size 1 keep their order.
std::vector<int> PermutationFor(const Layout& from, const Layout& to,
                                const std::vector<int>& sources) {
  const std::vector<int> units = AxesOf(from, /*unit=*/true);
  const std::vector<int> others = AxesOf(from, /*unit=*/false);
  std::vector<int> permutation(to.shape.rank());
  std::size_t unit = 0;
  std::size_t other = 0;
  for (int axis = 0; axis < to.shape.rank(); ++axis)
    permutation[axis] = IsUnit(to, axis) ? units[unit++] : others[sources[other++]];
  return permutation;
}

}  // namespace

TensorId Reshape(Editor& editor, TensorId x, const Layout& layout) {
  if (x == kNone) return kNone;
  const Layout from = editor.layout(x);
  if (from == layout) return x;
  if (from.shape.size() != layout.shape.size() || from.shape.size() == 0 ||
      (from.dynamic_axes == 0) != (layout.dynamic_axes == 0)) {
    return kNone;
  }
  // Ops that name axes rather than sizes come first: they hold at any size.
  Emitter& emit = editor;
  if (const std::vector<int> dropped = ExtraUnits(from, layout); !dropped.empty())
    return editor.Describe(emit.Op(OpCode::kSqueeze, {x, emit.Ints(dropped)}), layout);
  const std::vector<int> added = ExtraUnits(layout, from);
  if (added.size() == 1) return editor.Describe(emit.ExpandDims(x, added[0]), layout);
  const bool same_axes = WithoutUnits(from) == WithoutUnits(layout);
  if (same_axes && from.shape.rank() == layout.shape.rank()) {
    std::vector<int> sources(WithoutUnits(from).shape.rank());
    std::iota(sources.begin(), sources.end(), 0);
    return Transpose(editor, x, PermutationFor(from, layout, sources));
  }
  if (std::popcount(layout.dynamic_axes) <= 1) {
    std::vector<int> dims(layout.shape.begin(), layout.shape.end());
    if (layout.dynamic_axes != 0) dims[std::countr_zero(layout.dynamic_axes)] = -1;
    return editor.Describe(emit.Reshape(x, dims), layout);
  }
  if (!same_axes) return kNone;
  x = Reshape(editor, x, WithoutUnits(from));
  for (const int axis : AxesOf(layout, /*unit=*/true)) x = emit.ExpandDims(x, axis);
  return editor.Describe(x, layout);
}

TensorId Rearrange(Editor& editor, const Elements& elements, const Layout& layout) {
  const Layout from = editor.layout(elements.tensor);
  if (elements.indices.empty() || from.shape.size() != elements.indices.size()) return kNone;

  // The elements as a strided window, if they are one.
  const Layout target = WithoutUnits(layout);
  const int rank = target.shape.rank();
  View window{target.shape, StridesOf(target.shape), elements.indices[0]};
  for (int axis = 0; axis < rank; ++axis) {
    if (target.shape[axis] > 1)
      window.strides[axis] = elements.indices[window.strides[axis]] - window.offset;
  }
  std::vector<int> order(rank);  // The target's axes as the source has them.
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(), [&](int a, int b) {
    return std::abs(window.strides[a]) > std::abs(window.strides[b]);
  });
  const Layout grouped = Select(target, order);
  const Shape dense = StridesOf(grouped.shape);
  std::vector<int> sources(rank);
  for (int i = 0; i < rank; ++i) {
    if (std::abs(window.strides[order[i]]) != dense[i]) return kNone;
    sources[order[i]] = i;
  }
  if (Locate(window) != elements.indices) return kNone;

  TensorId x = elements.tensor;
  if (std::is_sorted(order.begin(), order.end())) {
    x = Reshape(editor, x, layout);
  } else if (WithoutUnits(from) == grouped && from.shape.rank() == layout.shape.rank()) {
    x = Transpose(editor, x, PermutationFor(from, layout, sources));
  } else {
    x = Reshape(editor, Transpose(editor, Reshape(editor, x, grouped), sources), layout);
  }
  const std::vector<int> axes = AxesOf(layout, /*unit=*/false);
  for (int i = 0; i < rank; ++i) {
    if (window.strides[i] < 0) x = ReverseAxis(editor, x, axes[i]);
  }
  return x;
}

TensorId Materialize(Editor& editor, Tracer& tracer, const Elements& elements,
                     const Layout& layout) {
  if (const std::optional<Elements> whole = tracer.EarliestWhole(elements, Through::kOnes)) {
    if (const TensorId x = Rearrange(editor, *whole, layout); x != kNone) return x;
  }
  if (const TensorId x = Rearrange(editor, elements, layout); x != kNone) return x;
  const Elements source = tracer.Trace(elements, Through::kOnes);
  if (layout.dynamic_axes != 0 || editor.layout(source.tensor).dynamic_axes != 0) return kNone;
  Emitter& emit = editor;
  const TensorId indices = emit.Constant(MakeConstant(layout.shape, source.indices));
  return editor.Describe(emit.Op(OpCode::kGather, {emit.Reshape(source.tensor, {-1}), indices}),
                         layout);
}

TensorId SwapAxes(Editor& editor, TensorId x) {
  if (x == kNone) return kNone;
  std::vector<int> permutation(editor.layout(x).shape.rank());
  std::iota(permutation.begin(), permutation.end(), 0);
  std::swap(permutation[0], permutation[1]);
  return Transpose(editor, x, permutation);
}

TensorId ReverseAxis(Editor& editor, TensorId x, int axis) {
  if (x == kNone) return kNone;
  Emitter& emit = editor;
  const TensorId reversed = emit.Op(OpCode::kReverse, {x, emit.Ints({axis})});
  return editor.Describe(reversed, editor.layout(x));
}

}  // namespace rondo::fusion
