// The ops that pick, place or mask elements by their indices.

#include <algorithm>

#include "loaders/onnx/node_reader.h"

namespace rondo::onnx {
namespace {

using enum OpCode;

// From an int64 vector with an entry per listed axis, one with an entry for each of `rank` axes.
TensorId Spread(Builder& b, TensorId values, const std::vector<int>& axes, int rank,
                std::int64_t filler) {
  const int count = static_cast<int>(axes.size());
  if (b.ExampleShape(values) != Shape{count}) {
    Refuse(InvalidFile("has the shape %s where it lists %d axes",
                       b.ExampleShape(values).ToString().c_str(), count));
  }
  values = b.Cast(values, DType::kInt64);
  if (axes == IdentityMap(rank)) return values;
  const Ids entries = b.Ops(kSplit, {values}, std::max(count, 1));
  Ids parts(rank, b.Longs({filler}));
  for (int i = 0; i < count; ++i) parts[axes[i]] = count == 1 ? values : entries[i];
  return b.Concat(parts);
}

// Constant bounds become int32, which every format can hold.
TensorId NarrowBounds(Builder& b, TensorId bounds) {
  const std::optional<Int64s> values = b.ConstantInts(bounds);
  if (!values) return bounds;
  std::vector<int> narrow;
  for (const std::int64_t value : *values) {
    narrow.push_back(static_cast<int>(std::clamp<std::int64_t>(value, -INT32_MAX, INT32_MAX)));
  }
  return b.Ints(narrow);
}

Ids Slice(Builder& b, NodeReader& node) {
  const TensorId x = node.Input(0);
  const int rank = b.Rank(x);
  const TensorId starts = node.InputOrInts(1, "starts");
  const TensorId ends = node.InputOrInts(2, "ends");
  const TensorId listed = node.InputOrInts(3, "axes");
  const int count = static_cast<int>(b.ExampleShape(starts).size());
  if (count > rank) Refuse(InvalidFile("slices %d axes of a rank of %d", count, rank));
  const std::vector<int> axes = listed == kNone ? IdentityMap(count) : node.Axes(listed, rank);
  if (axes.empty() && count == 0) return {x};
  const TensorId steps = node.OptionalInput(4) == kNone ? b.Longs(Int64s(count, 1)) : node.Input(4);

  const std::optional<Int64s> first = b.ConstantInts(starts);
  const std::optional<Int64s> last = b.ConstantInts(ends);
  const auto bounds = [&](TensorId id, std::int64_t filler) {
    return NarrowBounds(b, Spread(b, id, axes, rank, filler));
  };
  Ids inputs = {x, bounds(starts, 0), bounds(ends, 0), bounds(steps, 1)};
  if (const std::optional<Int64s> strides = b.ConstantInts(steps); strides && first && last) {
    Int64s stops = *last;
    bool may_start_before = false;
    for (int i = 0; i < count; ++i) {
      if ((*strides)[i] > 0) continue;
      // Backwards, onnxruntime reads the largest integer as "all the way".
      if (stops[i] == INT32_MAX || stops[i] == INT64_MAX) stops[i] = -INT64_MAX;
      may_start_before |= (*first)[i] < -1;
    }
    if (stops != *last) inputs[2] = bounds(b.Longs(stops), 0);
    // A start before the axis is its first element, where STRIDED_SLICE would take none.
    if (may_start_before)
      inputs[1] = b.Op(kMaximum, {inputs[1], b.Cast(b.Op(kNeg, {b.Dims(x)}), DType::kInt32)});
  }
  const auto beyond = [](std::int64_t index) { return index <= -kMaxElements; };
  if (first && last && b.ConstantInts(steps) == Int64s(count, -1) && first == Int64s(count, -1) &&
      std::all_of(last->begin(), last->end(), beyond)) {
    return {b.Op(kReverse, {x, b.Ints(axes)})};
  }
  int whole = (1 << rank) - 1;
  for (const int axis : axes) whole &= ~(1 << axis);
  return {b.Op(kStridedSlice, inputs, StridedSliceAttributes{whole, whole})};
}

// `sides` is [2,rank]. A negative amount crops, and the padding goes round what is left.
TensorId Wrapped(Builder& b, TensorId x, TensorId sides) {
  if (b.ExampleShape(sides) != Shape{2, b.Rank(x)})
    Refuse(InvalidFile("needs two amounts for each axis"));
  const TensorId zero = b.Long(0);
  for (int axis = 0; axis < b.Rank(x); ++axis) {
    const TensorId both = b.Op(kGather, {sides, b.Long(axis)}, GatherAttributes{1});
    if (b.HasFixedValue(both) && IntsOf(b.Example(both)) == Int64s{0, 0}) continue;
    const Ids amounts = b.Ops(kUnpack, {both}, 2);
    const Ids crops = b.Ops(kUnpack, {b.Op(kMinimum, {both, zero})}, 2);
    const auto resized = [&](const Ids& by) {
      return b.Op(kAdd, {b.Dim(x, axis), b.Op(kAdd, by)});
    };
    const TensorId places =
        b.Op(kSub, {b.Iota(resized(amounts)), b.Op(kMaximum, {amounts[0], zero})});
    const TensorId sources = b.Op(kSub, {b.Op(kFloorMod, {places, resized(crops)}), crops[0]});
    x = b.Op(kGather, {x, sources}, GatherAttributes{axis});
  }
  return x;
}

Ids Pad(Builder& b, NodeReader& node) {
  const TensorId x = node.Input(0);
  const int rank = b.Rank(x);
  const std::string mode = node.String("mode", "constant");
  if (mode != "constant" && mode != "reflect" && mode != "edge" && mode != "wrap") {
    Refuse(Unsupported("the mode '%s' is not supported", mode.c_str()));
  }
  // All the leading amounts come first, then all the trailing ones.
  const TensorId pads = node.InputOrInts(1, "pads");
  TensorId sides = b.Op(kReshape, {pads, b.Ints({2, -1})});
  if (node.OptionalInput(3) != kNone) {
    const std::vector<int> axes = node.Axes(node.Input(3), rank);
    Ids rows = b.Ops(kUnpack, {sides}, 2);
    for (TensorId& row : rows) row = Spread(b, row, axes, rank, 0);
    sides = b.Op(kPack, rows);
  }
  if (mode == "wrap") return {Wrapped(b, x, sides)};
  Ids inputs = {x, b.Rearrange(sides, {1, 0})};
  const TensorId value =
      node.Has("value") ? b.Scalar(node.Float("value", 0)) : node.OptionalInput(2);
  if (mode == "constant" && value != kNone && !b.IsZeros(value))
    inputs.push_back(b.ToScalar(value));
  const PadMode kind = mode == "constant" ? PadMode::kConstant
                       : mode == "edge"   ? PadMode::kEdge
                                          : PadMode::kReflect;
  return {b.Op(kPad, inputs, PadAttributes{kind})};
}

// An odd difference puts the extra element at the end.
Ids CenterCropPad(Builder& b, NodeReader& node) {
  const TensorId x = node.Input(0);
  const int rank = b.Rank(x);
  const TensorId axes =
      b.Ints(node.Has("axes") ? node.Axes(b.Longs(node.Ints("axes")), rank) : IdentityMap(rank));
  const TensorId growth =
      b.Op(kSub, {b.Cast(node.Input(1), DType::kInt64), b.Op(kGather, {b.Dims(x), axes})});
  const TensorId before = b.Op(kDiv, {growth, b.Long(2)});
  return {node.Call("Pad", {x, b.Concat({before, b.Op(kSub, {growth, before})}), kNone, axes})};
}

Ids Gather(Builder& b, NodeReader& node) {
  return {b.Op(kGather, node.Inputs(), GatherAttributes{node.Axis(b.Rank(node.Input(0)), 0)})};
}

// y[..., j, ...] = x[..., indices[..., j, ...], ...]
TensorId GatherAlong(Builder& b, TensorId x, TensorId indices, int axis) {
  const int last = b.Rank(x) - 1;
  const AxisMap to_last = MoveAxis(last + 1, axis, last);
  const TensorId y = b.Op(kGather, {b.Rearrange(x, to_last), b.Rearrange(indices, to_last)},
                          GatherAttributes{.axis = last, .batch_dims = last});
  return b.Rearrange(y, MoveAxis(last + 1, last, axis));
}

Ids GatherElements(Builder& b, NodeReader& node) {
  TensorId x = node.Input(0);
  const TensorId indices = node.Input(1);
  const int rank = b.Rank(x);
  const int axis = node.Axis(rank, 0);
  if (b.Rank(indices) != rank) Refuse(InvalidFile("its data and its indices differ in rank"));
  // Along the other axes, the indices may cover less than x.
  if (!b.HasFixedShape(x) || !b.HasFixedShape(indices) ||
      WithoutAxis(b.ExampleShape(x), axis) != WithoutAxis(b.ExampleShape(indices), axis)) {
    x = b.Op(kStridedSlice,
             {x, b.Longs(Int64s(rank, 0)), b.Dims(indices), b.Longs(Int64s(rank, 1))},
             StridedSliceAttributes{.end_mask = 1 << axis});
  }
  return {GatherAlong(b, x, indices, axis)};
}

Ids GatherNd(Builder& b, NodeReader& node) {
  const std::int64_t batch_dims = node.Int("batch_dims", 0);
  if (batch_dims == 0) return {b.Op(kGatherNd, node.Inputs())};
  const TensorId indices = node.Input(1);
  const int rank = b.Rank(indices);
  if (batch_dims < 0 || batch_dims >= rank || b.ExampleShape(indices).back() != 1) {
    Refuse(Unsupported("batch_dims is supported with indices into one axis only"));
  }
  const int axis = static_cast<int>(batch_dims);
  return {
      b.Op(kGather, {node.Input(0), b.Squeeze(indices, rank - 1)}, GatherAttributes{axis, axis})};
}

// The mean counts the element that was there too.
TensorId Scattered(Builder& b, NodeReader& node, TensorId indices) {
  const TensorId x = node.Input(0);
  const TensorId updates = node.Input(2);
  const std::string reduction = node.String("reduction", "none");
  if (reduction == "none") return b.Op(kScatterNd, {x, indices, updates});
  if (reduction != "add" && reduction != "mean")
    Refuse(Unsupported("the reduction '%s' is not supported", reduction.c_str()));
  if (!IsReal(b.Type(x)))
    Refuse(Unsupported("the reduction '%s' is supported on floats only", reduction.c_str()));
  const TensorId sums = b.Op(kScatterAdd, {x, indices, updates});
  if (reduction == "add") return sums;
  const auto ones = [&](TensorId like) { return b.Op(kFill, {b.Dims(like), b.Scalar(1)}); };
  return b.Op(kDiv, {sums, b.Op(kScatterAdd, {ones(x), indices, ones(updates)})});
}

Ids ScatterNd(Builder& b, NodeReader& node) { return {Scattered(b, node, node.Input(1))}; }

// y[..., indices[..., j, ...], ...] = updates[..., j, ...]
Ids ScatterElements(Builder& b, NodeReader& node) {
  const TensorId indices = b.Cast(node.Input(1), DType::kInt64);
  const int rank = b.Rank(node.Input(0));
  const int indexed = node.Axis(rank, 0);
  if (b.Rank(indices) != rank) Refuse(InvalidFile("its data and its indices differ in rank"));
  Ids coordinates(rank, indices);
  for (int axis = 0; axis < rank; ++axis) {
    if (axis == indexed) continue;
    const TensorId own = b.Rearrange(b.Iota(b.Dim(indices, axis)), AlongAxis(rank, axis));
    coordinates[axis] = b.Op(kBroadcastTo, {own, b.Dims(indices)});
  }
  return {Scattered(b, node, b.Op(kPack, coordinates, AxisAttributes{rank}))};
}

Ids TopK(Builder& b, NodeReader& node) {
  node.Disregard("sorted");  // Any order will do where none is asked for.
  const int last = b.Rank(node.Input(0)) - 1;
  const int axis = node.Axis(last + 1, -1);
  const TensorId k = node.Has("k") ? b.Long(node.Int("k")) : b.ToScalar(node.Input(1));
  const bool largest = node.Flag("largest", true);
  // Turns the order round. -1 - x cannot overflow.
  const auto ranked = [&](TensorId x) {
    if (largest) return x;
    return IsReal(b.Type(x)) ? b.Op(kNeg, {x}) : b.Op(kSub, {b.Scalar(-1, b.Type(x)), x});
  };
  const Ids top =
      b.Ops(kTopK, {ranked(b.Rearrange(node.Input(0), MoveAxis(last + 1, axis, last))), k}, 2);
  const AxisMap back = MoveAxis(last + 1, last, axis);
  return {b.Rearrange(ranked(top[0]), back), b.Rearrange(b.Cast(top[1], DType::kInt64), back)};
}

// Reverses the first lengths[i] steps of each sample.
Ids ReverseSequence(Builder& b, NodeReader& node) {
  const TensorId x = node.Input(0);
  const int rank = b.Rank(x);
  const std::int64_t time_axis = node.Int("time_axis", 0);
  if (rank < 2 || time_axis < 0 || time_axis > 1 || node.Int("batch_axis", 1) != 1 - time_axis) {
    Refuse(InvalidFile("its time and batch axes must be the first two"));
  }
  const AxisMap batch_first = MoveAxis(rank, 1 - static_cast<int>(time_axis), 0);
  const TensorId steps = b.Iota(b.Dim(x, static_cast<int>(time_axis)));
  const TensorId last = b.Op(kSub, {b.Unsqueeze(node.Input(1), 1), b.Long(1)});
  const TensorId indices =
      b.Op(kSelect, {b.Op(kLessEqual, {steps, last}), b.Op(kSub, {last, steps}), steps});
  const TensorId y = b.Op(kGather, {b.Rearrange(x, batch_first), indices}, GatherAttributes{1, 1});
  return {b.Rearrange(y, batch_first)};
}

Ids OneHot(Builder& b, NodeReader& node) {
  TensorId indices = b.Cast(node.Input(0), DType::kInt64);
  const TensorId depth = b.Cast(b.ToScalar(node.Input(1)), DType::kInt64);
  const int rank = b.Rank(indices) + 1;
  const int axis = node.Axis(rank, -1);
  indices =
      b.Op(kSelect, {b.Op(kLess, {indices, b.Long(0)}), b.Op(kAdd, {indices, depth}), indices});
  const AxisMap along = AlongAxis(rank, axis);
  const TensorId hot =
      b.Op(kEqual, {b.Unsqueeze(indices, axis), b.Rearrange(b.Iota(depth), along)});
  const Ids off_on = b.Ops(kUnpack, {node.Input(2)}, 2);
  return {b.Op(kSelect, {hot, off_on[1], off_on[0]})};
}

// int64 [rows,columns], holding column - row.
TensorId Diagonals(Builder& b, TensorId rows, TensorId columns) {
  return b.Op(kSub, {b.Iota(columns), b.Unsqueeze(b.Iota(rows), 1)});
}

Ids Trilu(Builder& b, NodeReader& node) {
  const TensorId x = node.Input(0);
  const TensorId diagonal = node.OptionalInput(1) == kNone ? b.Long(0) : b.ToScalar(node.Input(1));
  const TensorId kept = b.Op(node.Flag("upper", true) ? kGreaterEqual : kLessEqual,
                             {Diagonals(b, b.Dim(x, -2), b.Dim(x, -1)), diagonal});
  return {b.Op(kSelect, {kept, x, b.Scalar(0, b.Type(x))})};
}

Ids EyeLike(Builder& b, NodeReader& node) {
  const TensorId x = node.Input(0);
  if (b.Rank(x) != 2) Refuse(InvalidFile("its input must be a matrix"));
  const TensorId ones =
      b.Op(kEqual, {Diagonals(b, b.Dim(x, 0), b.Dim(x, 1)), b.Long(node.Int("k", 0))});
  if (!node.Has("dtype")) return {b.Cast(ones, b.Type(x))};
  return {node.Call("Cast", {ones}, {IntAttribute("to", node.Int("dtype"))})};
}

constexpr Translation kIndexingTranslations[] = {
    {"CenterCropPad", 2, &CenterCropPad},
    {"EyeLike", 1, &EyeLike},
    {"Gather", 2, &Gather},
    {"GatherElements", 2, &GatherElements},
    {"GatherND", 2, &GatherNd},
    {"OneHot", 3, &OneHot},
    {"Pad", 4, &Pad},
    {"ReverseSequence", 2, &ReverseSequence},
    {"Scatter", 3, &ScatterElements},
    {"ScatterElements", 3, &ScatterElements},
    {"ScatterND", 3, &ScatterNd},
    {"Slice", 5, &Slice},
    {"TopK", 2, &TopK},
    {"Trilu", 2, &Trilu},
};

}  // namespace

std::span<const Translation> IndexingTranslations() { return kIndexingTranslations; }

}  // namespace rondo::onnx
