// Resize and Upsample, nearest and linear, as gathers along one axis after the other. Also
// the positions of AffineGrid.

#include <cmath>
#include <map>

#include "loaders/onnx/node_reader.h"

namespace rondo::onnx {
namespace {

using enum OpCode;

// All three are float scalars.
struct Stretch {
  TensorId before;
  TensorId after;
  TensorId scale;
};

// Where each index of the result lies in the input.
TensorId Positions(Builder& b, const std::string& mode, const Stretch& stretch, TensorId index) {
  const TensorId one = b.Scalar(1);
  const TensorId half = b.Scalar(0.5);
  if (mode == "asymmetric") return b.Op(kDiv, {index, stretch.scale});
  if (mode == "align_corners") {
    const TensorId gaps = b.Op(kMaximum, {b.Op(kSub, {stretch.after, one}), one});
    return b.Op(kDiv, {b.Op(kMul, {index, b.Op(kSub, {stretch.before, one})}), gaps});
  }
  const TensorId centre = b.Op(kDiv, {b.Op(kAdd, {index, half}), stretch.scale});
  if (mode == "tf_half_pixel_for_nn") return centre;
  const TensorId position = b.Op(kSub, {centre, half});
  if (mode == "half_pixel") return position;
  if (mode != "pytorch_half_pixel") {
    Refuse(Unsupported("the coordinate transformation '%s' is not supported", mode.c_str()));
  }
  return b.Op(kSelect, {b.Op(kGreater, {stretch.after, one}), position, b.Scalar(0)});
}

TensorId Nearest(Builder& b, const std::string& rounding, TensorId position) {
  if (rounding == "floor") return b.Op(kFloor, {position});
  if (rounding == "ceil") return b.Op(kCeil, {position});
  if (rounding == "round_prefer_ceil") return b.Op(kFloor, {b.Op(kAdd, {position, b.Scalar(0.5)})});
  if (rounding != "round_prefer_floor")
    Refuse(InvalidFile("nearest_mode is '%s'", rounding.c_str()));
  return b.Op(kCeil, {b.Op(kSub, {position, b.Scalar(0.5)})});
}

Ids Resize(Builder& b, NodeReader& node) {
  const bool old = node.op_type() == "Upsample" || node.opset() < 11;
  const std::string mode = node.String("mode", "nearest");
  const std::string transformation =
      node.String("coordinate_transformation_mode", old ? "asymmetric" : "half_pixel");
  const std::string rounding = node.String("nearest_mode", old ? "floor" : "round_prefer_floor");
  if ((mode != "nearest" && mode != "linear") ||
      node.String("keep_aspect_ratio_policy", "stretch") != "stretch") {
    Refuse(Unsupported("only the modes nearest and linear and the policy stretch are supported"));
  }
  node.ExpectInt("antialias", 0);
  // These, like the region of interest, go with modes that are refused.
  for (const char* name : {"cubic_coeff_a", "exclude_outside", "extrapolation_value"})
    node.Disregard(name);

  TensorId x = node.Input(0);
  const int rank = b.Rank(x);
  const std::vector<int> axes =
      node.Has("axes") ? node.Axes(b.Longs(node.Ints("axes")), rank) : IdentityMap(rank);
  const bool sized = node.OptionalInput(3) != kNone;
  TensorId targets = sized ? node.Input(3) : node.OptionalInput(old ? 1 : 2);
  if (node.Has("scales")) {
    const std::vector<float> scales = node.Floats("scales");
    targets = b.Constant(MakeConstant({static_cast<int>(scales.size())}, scales));
  }
  const int count = static_cast<int>(axes.size());
  if (b.ExampleShape(targets) != Shape{count}) {
    Refuse(InvalidFile("its scales or sizes have the shape %s, expected [%d]",
                       b.ExampleShape(targets).ToString().c_str(), count));
  }
  const Ids entries = b.Ops(kUnpack, {b.Cast(targets, DType::kFloat32)}, count);

  std::map<int, Stretch> stretches;
  TensorId same_shape = b.Scalar(1, DType::kBool);
  bool always_resizes = false;
  for (std::size_t i = 0; i < axes.size(); ++i) {
    const float scale = sized ? NAN : b.ConstantFloat(entries[i]).value_or(NAN);  // If not fixed.
    if (scale == 1) continue;
    Stretch stretch = {b.Cast(b.Dim(x, axes[i]), DType::kFloat32), entries[i], entries[i]};
    if (sized) {
      stretch.scale = b.Op(kDiv, {stretch.after, stretch.before});
      if (b.HasFixedValue(stretch.scale) && b.Example(stretch.scale).values<float>()[0] == 1)
        continue;
    } else {
      stretch.after = b.Op(kFloor, {b.Op(kMul, {stretch.before, stretch.scale})});
    }
    same_shape = b.Op(kLogicalAnd, {same_shape, b.Op(kEqual, {stretch.after, stretch.before})});
    always_resizes |= scale < 1 || scale >= 2;
    stretches[axes[i]] = stretch;
  }
  // Runtimes copy if no size changes, whatever the scales say.
  if (b.HasFixedValue(same_shape)) {
    if (b.Example(same_shape).values<std::uint8_t>()[0] != 0) return {x};
    always_resizes = true;
  }

  for (const auto& entry : stretches) {
    const int axis = entry.first;
    const Stretch& stretch = entry.second;
    const TensorId index = b.Op(kRange, {b.Scalar(0), stretch.after, b.Scalar(1)});
    TensorId position = Positions(b, transformation, stretch, index);
    if (sized ? !b.HasFixedValue(stretch.scale) : !always_resizes) {
      const TensorId stays = sized ? b.Op(kEqual, {stretch.after, stretch.before}) : same_shape;
      position = b.Op(kSelect, {stays, index, position});
    }
    position =
        b.Op(kMaximum,
             {b.Op(kMinimum, {position, b.Op(kSub, {stretch.before, b.Scalar(1)})}), b.Scalar(0)});
    const auto take = [&](TensorId places) {
      return b.Op(kGather, {x, b.Cast(places, DType::kInt64)}, GatherAttributes{axis});
    };
    if (mode == "nearest") {
      TensorId nearest = Nearest(b, rounding, position);
      if (old) {  // It rounded up where it shrank.
        const TensorId shrinks = b.Op(kLess, {stretch.scale, b.Scalar(1)});
        nearest = b.Op(kSelect, {shrinks, b.Op(kCeil, {position}), nearest});
      }
      x = take(nearest);
      continue;
    }
    const TensorId below = b.Op(kFloor, {position});
    const TensorId low = take(below);
    const TensorId rise = b.Op(kSub, {take(b.Op(kCeil, {position})), low});
    const TensorId share = b.Rearrange(b.Op(kSub, {position, below}), AlongAxis(rank, axis));
    x = b.Op(kAdd, {low, b.Op(kMul, {rise, share})});
  }
  return {x};
}

// theta [N,d,d + 1] maps the positions (x, y, ..., 1) of an image [N,C,...,H,W], each in [-1, 1].
Ids AffineGrid(Builder& b, NodeReader& node) {
  const TensorId theta = node.Input(0);
  const int count = static_cast<int>(b.ExampleShape(node.Input(1)).size()) - 2;
  if (count < 2 || count > 3 || b.Rank(theta) != 3)
    Refuse(InvalidFile("needs an image of 2 or 3 axes"));
  const bool to_corners = node.Flag("align_corners");
  const Ids sizes = b.Ops(kUnpack, {b.Cast(node.Input(1), DType::kFloat32)}, count + 2);
  AxisMap spread(count + 2, kNewAxis);
  spread.front() = 0;
  spread.back() = 1;
  const Ids columns = b.Ops(kUnpack, {theta}, count + 1, AxisAttributes{2});
  const TensorId one = b.Scalar(1);
  TensorId y = b.Rearrange(columns[count], spread);
  for (int axis = 0; axis < count; ++axis) {
    const TensorId size = sizes[2 + axis];
    const TensorId twice = b.Op(kMul, {b.Op(kRange, {b.Scalar(0), size, one}), b.Scalar(2)});
    const TensorId share = to_corners
                               ? b.Op(kDiv, {twice, b.Op(kMaximum, {b.Op(kSub, {size, one}), one})})
                               : b.Op(kDiv, {b.Op(kAdd, {twice, one}), size});
    const TensorId positions = b.Rearrange(b.Op(kSub, {share, one}), AlongAxis(count + 1, axis));
    y = b.Op(kAdd, {y, b.Op(kMul, {positions, b.Rearrange(columns[count - 1 - axis], spread)})});
  }
  return {y};
}

constexpr Translation kResizeTranslations[] = {
    {"AffineGrid", 2, &AffineGrid},
    {"Resize", 4, &Resize},
    {"Upsample", 2, &Resize},
};

}  // namespace

std::span<const Translation> ResizeTranslations() { return kResizeTranslations; }

}  // namespace rondo::onnx
