#include "ops/movement/view.h"

#include <algorithm>
#include <bit>

#include "base/built_ops.h"
#include "ops/common/element.h"
#include "ops/common/validate.h"
#include "ops/define_op.h"
#include "ops/movement/copy.h"

namespace rondo {
namespace {

#if RONDO_COMPILER
using Ints = std::vector<std::int64_t>;

Status AppendAxis(View& view, int size, int stride) {
  RONDO_TRY(CheckRank(view.shape.rank() + 1));
  view.shape.push_back(size);
  view.strides.push_back(stride);
  return {};
}

Result<View> BroadcastView(const NodeView& node, const Shape& x) {
  RONDO_ASSIGN(const Ints dims, node.ConstantInts(1));
  RONDO_ASSIGN(const Shape wanted, MakeShape(dims));
  RONDO_ASSIGN(const Shape shape, Broadcast(x, wanted));
  return View{shape, BroadcastStrides(x, shape.rank())};
}

Result<View> ExpandedView(const NodeView& node, const Shape& x) {
  RONDO_ASSIGN(const int axis, ResolveAxis(node.attributes<AxisAttributes>().axis, x.rank() + 1));
  RONDO_TRY(CheckRank(x.rank() + 1));
  return WholeOf(WithAxis(x, axis, 1));
}

// The product of the dimensions that are not zero.
int Volume(const Shape& shape) {
  int volume = 1;
  for (const int dim : shape) volume *= std::max(dim, 1);
  return volume;
}

Result<View> ReshapedView(const NodeView& node, const Shape& x) {
  RONDO_ASSIGN(Ints dims, node.ConstantInts(1));
  const auto open = std::find(dims.begin(), dims.end(), -1);
  if (open != dims.end()) *open = 1;
  RONDO_ASSIGN(Shape shape, MakeShape(dims));
  if (open != dims.end()) {
    // Beside a zero, the open dimension is settled by the other ones, as in TensorFlow.
    const int elements = shape.size() == 0 ? Volume(x) : static_cast<int>(x.size());
    shape[static_cast<int>(open - dims.begin())] = elements / Volume(shape);
  }
  if (shape.size() == x.size()) return WholeOf(shape);
  if (open != dims.end()) shape[static_cast<int>(open - dims.begin())] = -1;
  return InvalidFile("cannot reshape %s to %s", x.ToString().c_str(), shape.ToString().c_str());
}

Result<View> ReversedView(const NodeView& node, const Shape& x) {
  RONDO_ASSIGN(const unsigned axes, AxesOf(node, 1));
  View view = WholeOf(x);
  for (int axis = 0; axis < x.rank(); ++axis) {
    if ((axes >> axis & 1) == 0) continue;
    view.offset += (x[axis] - 1) * view.strides[axis];
    view.strides[axis] = -view.strides[axis];
  }
  return view;
}

Result<View> SlicedView(const NodeView& node, const Shape& x) {
  RONDO_ASSIGN(const Ints begins, CountedInts(node, 1, x.rank()));
  RONDO_ASSIGN(const Ints sizes, CountedInts(node, 2, x.rank()));
  Shape begin;
  Shape size;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const int first = SaturateToInt(begins[axis]);
    const int count = SaturateToInt(sizes[axis]);
    if (first < 0 || first > x[axis] || count < -1 || count > x[axis] - first) {
      return InvalidFile("a slice of %d from %d is outside axis %d of %s", count, first, axis,
                         x.ToString().c_str());
    }
    begin.push_back(first);
    size.push_back(count == -1 ? x[axis] - first : count);
  }
  return WindowOf(x, begin, size);
}

Result<View> SqueezedView(const NodeView& node, const Shape& x) {
  unsigned axes = 0;
  if (node.has_input(1)) {
    RONDO_ASSIGN(axes, AxesOf(node, 1));
  }
  Shape shape;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const bool dropped = node.has_input(1) ? (axes >> axis & 1) != 0 : x[axis] == 1;
    if (dropped && x[axis] != 1) {
      return InvalidFile("cannot squeeze axis %d of %s", axis, x.ToString().c_str());
    }
    if (!dropped) shape.push_back(x[axis]);
  }
  return WholeOf(shape);
}

// Python's begin:end:step on an axis.
Status AppendRange(View& view, int size, int stride, std::int64_t begin, std::int64_t end,
                   int step) {
  const int lowest = step > 0 ? 0 : -1;
  const auto bound = [&](std::int64_t index) {
    return std::clamp(SaturateToInt(index < 0 ? index + size : index), lowest, lowest + size);
  };
  const int first = bound(begin);
  const int span = step > 0 ? bound(end) - first : first - bound(end);
  const int count = span > 0 ? (span - 1) / std::abs(step) + 1 : 0;
  if (count > 0) view.offset += first * stride;
  return AppendAxis(view, count, count > 1 ? step * stride : 0);
}

Result<View> StridedView(const NodeView& node, const Shape& x) {
  RONDO_ASSIGN(const Ints begins, node.ConstantInts(1));
  const int count = static_cast<int>(begins.size());
  RONDO_ASSIGN(const Ints ends, CountedInts(node, 2, count));
  RONDO_ASSIGN(const Ints steps, CountedInts(node, 3, count));
  const auto masks = node.attributes<StridedSliceAttributes>();
  const unsigned entries = count < 32 ? (1U << count) - 1 : ~0U;
  const unsigned ellipsis = masks.ellipsis_mask & entries;
  if (std::popcount(ellipsis) > 1) return InvalidFile("has more than one ellipsis");
  const int indexed = count - std::popcount((ellipsis | masks.new_axis_mask) & entries);
  if (count > 32 || indexed > x.rank()) {
    return InvalidFile("indexes %d axes of %s", indexed, x.ToString().c_str());
  }

  const Shape strides = StridesOf(x);
  View view;
  int axis = 0;
  // Without an ellipsis, one is implied at the end.
  for (int entry = 0; entry < count + (ellipsis == 0 ? 1 : 0); ++entry) {
    const auto has = [entry](unsigned mask) { return (mask >> entry & 1) != 0; };
    if (entry == count || has(ellipsis)) {
      for (int i = indexed; i < x.rank(); ++i, ++axis) {
        RONDO_TRY(AppendAxis(view, x[axis], strides[axis]));
      }
      continue;
    }
    if (has(masks.new_axis_mask)) {
      RONDO_TRY(AppendAxis(view, 1, 0));
      continue;
    }
    const int step = static_cast<int>(std::clamp(steps[entry], -kMaxElements, kMaxElements));
    if (step == 0) return InvalidFile("has a stride of 0");
    if (has(masks.shrink_axis_mask)) {
      const std::int64_t index = has(masks.begin_mask) ? 0 : begins[entry];
      if (index < -x[axis] || index >= x[axis]) {
        return InvalidFile("index %d is outside axis %d of %s", SaturateToInt(index), axis,
                           x.ToString().c_str());
      }
      view.offset += static_cast<int>(index < 0 ? index + x[axis] : index) * strides[axis];
    } else {
      const std::int64_t far = step > 0 ? INT64_MAX : -INT64_MAX;
      RONDO_TRY(AppendRange(view, x[axis], strides[axis],
                            has(masks.begin_mask) ? -far : begins[entry],
                            has(masks.end_mask) ? far : ends[entry], step));
    }
    ++axis;
  }
  return view;
}

Result<View> TransposedView(const NodeView& node, const Shape& x) {
  RONDO_ASSIGN(const Ints permutation, CountedInts(node, 1, x.rank()));
  const Shape strides = StridesOf(x);
  View view;
  unsigned seen = 0;
  for (const std::int64_t entry : permutation) {
    RONDO_ASSIGN(const int axis, ResolveAxis(entry, x.rank()));
    if ((seen >> axis & 1) != 0) return InvalidFile("the permutation names axis %d twice", axis);
    seen |= 1U << axis;
    RONDO_TRY(AppendAxis(view, x[axis], strides[axis]));
  }
  return view;
}

Result<View> StatedView(const NodeView& node, const Shape& x) {
  RONDO_ASSIGN(const Ints dims, node.ConstantInts(1));
  RONDO_ASSIGN(const Shape shape, MakeShape(dims));
  RONDO_ASSIGN(const Ints strides, CountedInts(node, 2, shape.rank()));
  RONDO_ASSIGN(const Ints offset, CountedInts(node, 3, 1));
  View view{shape, shape, SaturateToInt(offset[0])};
  std::int64_t lowest = view.offset;
  std::int64_t highest = view.offset;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    view.strides[axis] = SaturateToInt(strides[axis]);
    (strides[axis] < 0 ? lowest : highest) += std::int64_t{view.strides[axis]} * (shape[axis] - 1);
  }
  if (shape.size() > 0 && (lowest < 0 || highest >= static_cast<std::int64_t>(x.size()))) {
    return InvalidFile("the window is outside %s", x.ToString().c_str());
  }
  return view;
}

Result<Ints> SplitSizes(const NodeView& node, int total) {
  const int count = node.output_count();
  if (!node.has_input(1)) {
    if (count == 0 || total % count != 0) {
      return InvalidFile("cannot split an axis of %d into %d equal parts", total, count);
    }
    return Ints(count, total / count);
  }
  RONDO_ASSIGN(Ints sizes, CountedInts(node, 1, count));
  const auto open = std::find(sizes.begin(), sizes.end(), -1);
  if (open != sizes.end()) *open = 0;
  std::int64_t rest = total;
  for (const std::int64_t size : sizes) rest = size < 0 || size > rest ? -1 : rest - size;
  if (rest < 0 || (rest > 0 && open == sizes.end())) {
    return InvalidFile("the sizes do not add up to the axis's %d", total);
  }
  if (open != sizes.end()) *open = rest;
  return sizes;
}

// SPLIT and UNPACK.
Result<std::vector<View>> PartViews(const NodeView& node, const Shape& x) {
  RONDO_ASSIGN(const int axis, ResolveAxis(node.attributes<AxisAttributes>().axis, x.rank()));
  const bool unpack = node.op() == OpCode::kUnpack;
  if (unpack && node.output_count() != x[axis]) {
    return InvalidFile("has %d outputs for an axis of %d", node.output_count(), x[axis]);
  }
  RONDO_ASSIGN(const Ints sizes, SplitSizes(node, x[axis]));
  std::vector<View> views;
  View part = WholeOf(x);
  for (const std::int64_t size : sizes) {
    part.shape[axis] = static_cast<int>(size);
    View view = part;
    if (unpack) view = {WithoutAxis(x, axis), WithoutAxis(part.strides, axis), part.offset};
    if (view.shape.size() == 0) view.offset = 0;
    views.push_back(view);
    part.offset += part.shape[axis] * part.strides[axis];
  }
  return views;
}

struct ViewRule {
  OpCode op;
  std::int8_t required_inputs;
  std::int8_t optional_inputs;
  // Null for several outputs, and for an op that this build leaves out.
  Result<View> (*view)(const NodeView& node, const Shape& x);
};

constexpr ViewRule kRules[] = {
    {OpCode::kBroadcastTo, 2, 0, IsBuilt("BROADCAST_TO") ? &BroadcastView : nullptr},
    {OpCode::kExpandDims, 1, 0, IsBuilt("EXPAND_DIMS") ? &ExpandedView : nullptr},
    {OpCode::kReshape, 2, 0, IsBuilt("RESHAPE") ? &ReshapedView : nullptr},
    {OpCode::kReverse, 2, 0, IsBuilt("REVERSE") ? &ReversedView : nullptr},
    {OpCode::kSlice, 3, 0, IsBuilt("SLICE") ? &SlicedView : nullptr},
    {OpCode::kSplit, 1, 1, nullptr},
    {OpCode::kSqueeze, 1, 1, IsBuilt("SQUEEZE") ? &SqueezedView : nullptr},
    {OpCode::kStridedSlice, 4, 0, IsBuilt("STRIDED_SLICE") ? &StridedView : nullptr},
    {OpCode::kTranspose, 2, 0, IsBuilt("TRANSPOSE") ? &TransposedView : nullptr},
    {OpCode::kUnpack, 1, 0, nullptr},
    {OpCode::kView, 4, 0, IsBuilt("VIEW") ? &StatedView : nullptr},
};

#endif  // RONDO_COMPILER

constexpr bool kHasParts = IsBuilt("SPLIT") || IsBuilt("UNPACK");
// The other views only give their input a new shape, and never copy.
constexpr bool kMayCopy = kHasParts || IsBuilt("BROADCAST_TO") || IsBuilt("REVERSE") ||
                          IsBuilt("SLICE") || IsBuilt("STRIDED_SLICE") || IsBuilt("TRANSPOSE") ||
                          IsBuilt("VIEW");

template <class T>
struct ViewOp : CopyingOp<T> {
#if RONDO_COMPILER
  static Status Infer(InferContext& context) {
    RONDO_ASSIGN(const std::vector<View> views, ViewsOf(context));
    for (int i = 0; i < std::ssize(views); ++i) {
      RONDO_TRY(context.SetOutput(i, context.input(0).type, views[i].shape));
    }
    return {};
  }

  static Status Prepare(PrepareContext& context, CopyPlan& plan) {
    if constexpr (!kMayCopy) {
      context.AliasInput(0, 0);
      return {};
    }
    RONDO_ASSIGN(const std::vector<View> views, ViewsOf(context));
    CopyPlanner planner(context);
    for (int i = 0; i < std::ssize(views); ++i) {
      const View& view = views[i];
      if (!context.has_output(i)) continue;
      const std::size_t byte_offset = view.offset * SizeOf(context.input(0).type);
      if (view.is_contiguous() && context.AliasInput(i, byte_offset)) continue;
      planner.Add(i, WholeOf(view.shape), 0, view);
    }
    plan = planner.Finish();
    return {};
  }
#endif  // RONDO_COMPILER

  static void Forward(Frame& frame) {
    if constexpr (kMayCopy) CopyingOp<T>::Forward(frame);
  }

  static void Backward(Frame& frame) {
    if constexpr (kMayCopy) CopyingOp<T>::Backward(frame);
  }
};

}  // namespace

#if RONDO_COMPILER
bool View::is_contiguous() const {
  if (shape.size() == 0) return true;
  const Shape dense = StridesOf(shape);
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (shape[axis] > 1 && strides[axis] != dense[axis]) return false;
  }
  return true;
}

Result<std::vector<View>> ViewsOf(const NodeView& node) {
  const ViewRule* rule = kRules;
  assert(KindOf(node.op()) == OpKind::kView);
  while (rule->op != node.op()) ++rule;
  RONDO_TRY(node.ExpectInputs(rule->required_inputs, rule->optional_inputs));
  const Shape& x = node.input(0).shape;
  if (kHasParts && (node.op() == OpCode::kSplit || node.op() == OpCode::kUnpack))
    return PartViews(node, x);
  if (rule->view == nullptr) return Unsupported("this build leaves the op out (RONDO_OPS)");
  if (node.output_count() != 1)
    return InvalidFile("has %d outputs, expected 1", node.output_count());
  RONDO_ASSIGN(View view, rule->view(node, x));
  if (view.shape.size() == 0) view.offset = 0;
  return std::vector<View>{view};
}
#endif  // RONDO_COMPILER

RONDO_DEFINE_OP(BroadcastTo, ViewOp);
RONDO_DEFINE_OP(ExpandDims, ViewOp);
RONDO_DEFINE_OP(Reshape, ViewOp);
RONDO_DEFINE_OP(Reverse, ViewOp);
RONDO_DEFINE_OP(Slice, ViewOp);
RONDO_DEFINE_OP(Split, ViewOp);
RONDO_DEFINE_OP(Squeeze, ViewOp);
RONDO_DEFINE_OP(StridedSlice, ViewOp);
RONDO_DEFINE_OP(Transpose, ViewOp);
RONDO_DEFINE_OP(Unpack, ViewOp);
RONDO_DEFINE_OP(View, ViewOp);

}  // namespace rondo
