// The ops that make tensors from shapes, or give a tensor another shape.

#include <algorithm>
#include <cmath>

#include "loaders/onnx/node_reader.h"

namespace rondo::onnx {
namespace {

using enum OpCode;

Ids Constant(Builder& b, NodeReader& node) {
  if (node.Has("value_float"))
    return {b.FileConstant(MakeConstant<float>({}, {node.Float("value_float", 0)}))};
  if (node.Has("value_int")) return {b.ToScalar(b.Longs({node.Int("value_int")}))};
  if (node.Has("value_ints")) return {b.Longs(node.Ints("value_ints"))};
  if (node.Has("value_floats")) {
    const std::vector<float> values = node.Floats("value_floats");
    return {b.FileConstant(MakeConstant({static_cast<int>(values.size())}, values))};
  }
  if (!node.Has("value")) node.RefuseUnreadAttributes();
  return {b.FileConstant(node.TensorValue("value"))};
}

Ids ConstantOfShape(Builder& b, NodeReader& node) {
  const TensorId value = node.Has("value") ? b.Constant(node.TensorValue("value")) : b.Scalar(0);
  return {b.Op(kFill, {node.Input(0), b.ToScalar(value)})};
}

Ids ShapeOf(Builder& b, NodeReader& node) {
  const std::int64_t rank = b.Rank(node.Input(0));
  const auto bound = [&](const char* name, std::int64_t fallback) {
    const std::int64_t axis = std::clamp(node.Int(name, fallback), -rank, rank);
    return static_cast<int>(axis < 0 ? axis + rank : axis);
  };
  return {b.Dims(node.Input(0), bound("start", 0), bound("end", rank))};
}

TensorId ProductOf(Builder& b, TensorId dims, bool keep_dims) {
  return b.Op(kReduceProd, {dims, b.Ints({0})}, ReduceAttributes{keep_dims});
}

Ids Size(Builder& b, NodeReader& node) {
  const TensorId x = node.Input(0);
  if (b.Rank(x) == 1 && b.HasFixedShape(x)) return {b.Dim(x, 0)};
  return {ProductOf(b, b.Dims(x), false)};
}

// RANGE counts its elements by a float32 division, as TFLite does, so that [0, 0.3) has three steps
// of 0.1. ONNX has four, which an exact remainder shows.
Ids Range(Builder& b, NodeReader& node) {
  const TensorId start = node.Input(0), delta = node.Input(2);
  if (!IsReal(b.Type(start)) || std::abs(b.ConstantFloat(delta).value_or(0)) == 1)
    return {b.Op(kRange, node.Inputs())};
  b.Op(kRange, node.Inputs());  // Dead, but refuses invalid operands.
  const TensorId span = b.Op(kSub, {node.Input(1), start});
  const TensorId rest = b.Op(kFloorMod, {span, delta});
  const TensorId steps = b.Op(kRound, {b.Op(kDiv, {b.Op(kSub, {span, rest}), delta})});
  const TensorId count = b.Op(kAdd, {steps, b.Op(kAbs, {b.Op(kSign, {rest})})});
  const TensorId index = b.Op(kRange, {b.Scalar(0), b.ToScalar(count), b.Scalar(1)});
  return {b.Op(kAdd, {b.Op(kMul, {index, delta}), start})};
}

Ids Expand(Builder& b, NodeReader& node) { return {b.Op(kBroadcastTo, node.Inputs())}; }

Ids Tile(Builder& b, NodeReader& node) { return {b.Op(kTile, node.Inputs())}; }

// Unless allowzero is set, a 0 in the shape keeps the size of that axis.
Ids Reshape(Builder& b, NodeReader& node) {
  const TensorId x = node.Input(0);
  TensorId dims = node.Input(1);
  if (!node.Flag("allowzero") && b.Type(dims) == DType::kInt64 && b.Example(dims).is_constant()) {
    const Int64s example = IntsOf(b.Example(dims));
    const int count = static_cast<int>(example.size());
    std::vector<int> picks = IdentityMap(count);  // From the shape, followed by x's.
    for (int axis = 0; axis < count; ++axis) {
      if (example[axis] == 0) picks[axis] += count;
    }
    if (picks != IdentityMap(count)) {
      dims = b.Op(kGather, {b.Concat({dims, b.Dims(x)}), b.Ints(picks)});
    }
  }
  return {b.Op(kReshape, {x, dims})};
}

Ids Flatten(Builder& b, NodeReader& node) {
  const TensorId x = node.Input(0);
  const int rank = b.Rank(x);
  const std::int64_t stated = node.Int("axis", 1);
  const int axis = stated == rank ? rank : Require(ResolveAxis(stated, rank));
  if (rank == 2 && axis == 1) return {x};
  TensorId rows = axis == 0 ? b.Longs({1}) : b.Dims(x, 0, axis);
  if (axis > 1) rows = ProductOf(b, rows, true);
  return {b.Op(kReshape, {x, b.Concat({rows, b.Longs({-1})})})};
}

Ids Squeeze(Builder& b, NodeReader& node) {
  const TensorId x = node.Input(0);
  const TensorId axes = node.InputOrInts(1, "axes");
  if (axes == kNone || b.ExampleShape(axes).size() == 0) return {b.Op(kSqueeze, {x})};
  return {b.Rearrange(x, SqueezeMap(b.Rank(x), node.Axes(axes, b.Rank(x))))};
}

Ids Unsqueeze(Builder& b, NodeReader& node) {
  const TensorId x = node.Input(0);
  const TensorId axes = node.InputOrInts(1, "axes");
  const int rank = b.Rank(x) + static_cast<int>(b.ExampleShape(axes).size());
  if (rank > Shape::kMaxRank) {
    Refuse(Unsupported("a rank of %d is above the limit of %d", rank, Shape::kMaxRank));
  }
  return {b.Rearrange(x, UnsqueezeMap(b.Rank(x), node.Axes(axes, rank)))};
}

Ids Transpose(Builder& b, NodeReader& node) {
  const TensorId x = node.Input(0);
  AxisMap map = IdentityMap(b.Rank(x));
  std::reverse(map.begin(), map.end());
  if (node.Has("perm")) map = node.Axes(b.Longs(node.Ints("perm")), b.Rank(x));
  if (std::ssize(map) != b.Rank(x)) {
    Refuse(InvalidFile("perm has %zu entries for a rank of %d", map.size(), b.Rank(x)));
  }
  return {b.Rearrange(x, map)};
}

Ids Concat(Builder& b, NodeReader& node) {
  return {b.Concat(node.Inputs(), node.Axis(b.Rank(node.Input(0)), std::nullopt))};
}

Ids Split(Builder& b, NodeReader& node) {
  const TensorId x = node.Input(0);
  const int axis = node.Axis(b.Rank(x), 0);
  const int count = node.output_count();
  if (count == 0) Refuse(InvalidFile("has no outputs"));
  const bool may_be_uneven = node.Has("num_outputs");
  node.ExpectInt("num_outputs", count);
  const TensorId sizes = node.InputOrInts(1, "split");
  if (sizes != kNone) return b.Ops(kSplit, {x, sizes}, count, AxisAttributes{axis});
  if (!may_be_uneven || (b.HasFixedValue(b.Dim(x, axis)) && b.ExampleShape(x)[axis] % count == 0)) {
    return b.Ops(kSplit, {x}, count, AxisAttributes{axis});
  }
  // Parts of the rounded-up size, and a last one with the rest.
  const TensorId padded = b.Op(kAdd, {b.Dims(x, axis, axis + 1), b.Longs({count - 1})});
  Ids parts(count - 1, b.Op(kDiv, {padded, b.Longs({count})}));
  parts.push_back(b.Longs({-1}));
  return b.Ops(kSplit, {x, b.Concat(parts)}, count, AxisAttributes{axis});
}

// Whether the place in a block comes before the channel, along the channels' axis.
bool IsDepthFirst(Builder& b, NodeReader& node) {
  const std::string mode = node.String("mode", "DCR");
  if (b.Rank(node.Input(0)) != 4 || node.Int("blocksize") < 1 || (mode != "DCR" && mode != "CRD")) {
    Refuse(InvalidFile("needs a rank of 4, a positive blocksize, and the mode DCR or CRD"));
  }
  return mode == "DCR";
}

// x [N,C,H s,W s] -> [N,C s^2,H,W]
Ids SpaceToDepth(Builder& b, NodeReader& node) {
  const TensorId x = node.Input(0);
  const bool depth_first = IsDepthFirst(b, node);
  const TensorId size = b.Longs({node.Int("blocksize")});
  const TensorId height = b.Op(kDiv, {b.Dims(x, 2, 3), size});
  const TensorId width = b.Op(kDiv, {b.Dims(x, 3, 4), size});
  const TensorId blocks =
      b.Op(kReshape, {x, b.Concat({b.Dims(x, 0, 2), height, size, width, size})});
  const TensorId moved =
      b.Rearrange(blocks, depth_first ? AxisMap{0, 3, 5, 1, 2, 4} : AxisMap{0, 1, 3, 5, 2, 4});
  return {b.Op(kReshape, {moved, b.Concat({b.Dims(x, 0, 1), b.Longs({-1}), height, width})})};
}

// x [N,C,H,W] -> [N,C/s^2,H s,W s]
Ids DepthToSpace(Builder& b, NodeReader& node) {
  const TensorId x = node.Input(0);
  const std::int64_t size = node.Int("blocksize");
  const bool depth_first = IsDepthFirst(b, node);
  const TensorId channels = b.Longs(depth_first ? Int64s{size, size, -1} : Int64s{-1, size, size});
  const TensorId blocks =
      b.Op(kReshape, {x, b.Concat({b.Dims(x, 0, 1), channels, b.Dims(x, 2, 4)})});
  const TensorId moved =
      b.Rearrange(blocks, depth_first ? AxisMap{0, 3, 4, 1, 5, 2} : AxisMap{0, 1, 4, 2, 5, 3});
  const TensorId plane = b.Op(kMul, {b.Dims(x, 2, 4), b.Longs({size})});
  return {b.Op(kReshape, {moved, b.Concat({b.Dims(moved, 0, 2), plane})})};
}

constexpr Translation kShapeTranslations[] = {
    {"Concat", kAnyCount, &Concat},
    {"Constant", 0, &Constant},
    {"ConstantOfShape", 1, &ConstantOfShape},
    {"DepthToSpace", 1, &DepthToSpace},
    {"Expand", 2, &Expand},
    {"Flatten", 1, &Flatten},
    {"Range", 3, &Range},
    {"Reshape", 2, &Reshape},
    {"Shape", 1, &ShapeOf},
    {"Size", 1, &Size},
    {"SpaceToDepth", 1, &SpaceToDepth},
    {"Split", 2, &Split},
    {"Squeeze", 2, &Squeeze},
    {"Tile", 2, &Tile},
    {"Transpose", 1, &Transpose},
    {"Unsqueeze", 2, &Unsqueeze},
};

}  // namespace

std::span<const Translation> ShapeTranslations() { return kShapeTranslations; }

}  // namespace rondo::onnx
