// The ops that move elements, and those of shape arithmetic.

#include <algorithm>

#include "loaders/onnx/node_writer.h"
#include "loaders/onnx/write_quantized.h"

namespace rondo::onnx {
namespace {

using enum OpCode;

int RankOf(const NodeWriter& w, TensorId id) { return w.tensor(id).shape.rank(); }

int AxisOf(const Node& node, int rank) {
  return Require(ResolveAxis(node.attributes.as<AxisAttributes>().axis, rank));
}

std::vector<int> AxesOf(const NodeWriter& w, TensorId id, int rank) {
  std::vector<int> axes;
  for (const std::int64_t axis : w.ConstantInts(id))
    axes.push_back(Require(ResolveAxis(axis, rank)));
  return axes;
}

// One of the three operands of a slice, for the listed axes. Where `mask` has an axis's bit, `open`
// stands for its entry.
Value Bounds(NodeWriter& w, TensorId id, const Int64s& axes, int mask, const Int64s& open) {
  const auto is_open = [&](std::int64_t axis) { return (mask >> axis & 1) != 0; };
  const Tensor& tensor = w.tensor(id);
  const Node* join = w.Producer(id);
  Values entries;
  Int64s known;
  for (const std::int64_t axis : axes) {
    if (is_open(axis) || tensor.is_constant()) {
      known.push_back(is_open(axis) ? open[axis] : IntsOf(tensor)[axis]);
      entries.push_back(NodeWriter::Longs({known.back()}));
    } else if (axes.size() == tensor.shape.size() && mask == 0) {
      return w.GetLongs(id);
    } else if (join != nullptr && join->op == kConcat &&
               join->inputs.size() == tensor.shape.size() &&
               std::all_of(join->inputs.begin(), join->inputs.end(),
                           [&](TensorId part) { return w.tensor(part).shape == Shape{1}; })) {
      entries.push_back(w.GetLongs(join->inputs[axis]));
    } else {
      entries.push_back(w.Op("Gather", {w.GetLongs(id), NodeWriter::Longs({axis})}));
    }
  }
  if (known.size() == axes.size()) return NodeWriter::Longs(known);
  return entries.size() == 1 ? entries[0] : w.Op("Concat", entries, {IntAttribute("axis", 0)});
}

Value StridedSlice(NodeWriter& w, const Node& node) {
  const auto masks = node.attributes.as<StridedSliceAttributes>();
  if (masks.ellipsis_mask != 0 || masks.new_axis_mask != 0) return {};
  const Int64s steps = w.ConstantInts(node.inputs[3]);
  Value x = w.Get(node.inputs[0]);
  Int64s axes;
  Int64s kept_steps;
  Int64s first;
  Int64s last;
  for (int axis = 0; axis < std::ssize(steps); ++axis) {
    first.push_back(steps[axis] > 0 ? 0 : -1);
    last.push_back(steps[axis] > 0 ? INT64_MAX : -INT64_MAX);
    const bool whole = ((masks.begin_mask & masks.end_mask) >> axis & 1) != 0 && steps[axis] == 1;
    if (whole || (masks.shrink_axis_mask >> axis & 1) != 0) continue;
    axes.push_back(axis);
    kept_steps.push_back(steps[axis]);
  }
  if (!axes.empty()) {
    const bool unit = kept_steps == Int64s(axes.size(), 1);
    x = w.Op("Slice", {x, Bounds(w, node.inputs[1], axes, masks.begin_mask, first),
                       Bounds(w, node.inputs[2], axes, masks.end_mask, last),
                       NodeWriter::Longs(axes), unit ? Value() : NodeWriter::Longs(kept_steps)});
  }
  for (int axis = static_cast<int>(steps.size()) - 1; axis >= 0; --axis) {
    if ((masks.shrink_axis_mask >> axis & 1) == 0) continue;
    const Value index =
        w.Rearrange(Bounds(w, node.inputs[1], {axis}, masks.begin_mask, first), 1, {});
    x = w.Op("Gather", {x, index}, {IntAttribute("axis", axis)});
  }
  return x;
}

Value Slice(NodeWriter& w, const Node& node) {
  const Int64s begin = w.ConstantInts(node.inputs[1]);
  Int64s end = w.ConstantInts(node.inputs[2]);
  for (std::size_t i = 0; i < end.size(); ++i) end[i] = end[i] < 0 ? INT64_MAX : begin[i] + end[i];
  return w.Op("Slice", {w.Get(node.inputs[0]), NodeWriter::Longs(begin), NodeWriter::Longs(end)});
}

Value Reverse(NodeWriter& w, const Node& node) {
  const Int64s axes = w.ConstantInts(node.inputs[1]);
  const Value back = NodeWriter::Longs(Int64s(axes.size(), -1));
  return w.Op("Slice",
              {w.Get(node.inputs[0]), back, NodeWriter::Longs(Int64s(axes.size(), -INT64_MAX)),
               NodeWriter::Longs(axes), back});
}

// ONNX has no -1 for the part that takes the rest.
Value SplitSizes(NodeWriter& w, const Node& node, int axis) {
  const TensorId id = node.input(1);
  if (id == kNone) return {};
  const Node* join = w.Producer(id);
  if (join != nullptr && join->op == kConcat && w.tensor(join->inputs.back()).is_constant() &&
      IntsOf(w.tensor(join->inputs.back())) == Int64s{-1}) {
    return {};  // Rounded-up parts, which is what num_outputs says.
  }
  if (!w.tensor(id).is_constant()) return w.GetLongs(id);
  Int64s sizes = w.ConstantInts(id);
  const auto open = std::find(sizes.begin(), sizes.end(), -1);
  if (open == sizes.end()) return w.GetLongs(id);
  if (w.tensor(node.inputs[0]).is_dynamic(axis)) Refuse(Unsupported("its last part is dynamic"));
  std::int64_t rest = w.tensor(node.inputs[0]).shape[axis] - 1;
  for (const std::int64_t size : sizes) rest -= size;
  *open = rest;
  return NodeWriter::Longs(sizes);
}

// SPLIT and UNPACK.
Values Split(NodeWriter& w, const Node& node) {
  const int rank = RankOf(w, node.inputs[0]);
  const int axis = AxisOf(node, rank);
  const Value sizes = SplitSizes(w, node, axis);
  std::vector<Attribute> attributes = {IntAttribute("axis", axis)};
  if (sizes.absent() && w.opset() >= 18) {
    attributes.push_back(IntAttribute("num_outputs", std::ssize(node.outputs)));
  }
  Values parts = {w.Get(node.inputs[0])};
  if (node.outputs.size() > 1) {
    parts = w.Ops("Split", {parts[0], sizes}, std::vector(node.outputs.size(), true), attributes);
  }
  for (Value& part : parts) {
    if (node.op == kUnpack) part = w.Rearrange(part, rank, SqueezeMap(rank, {axis}));
  }
  return parts;
}

// CONCATENATION and PACK.
Value Concat(NodeWriter& w, const Node& node) {
  const int rank = RankOf(w, node.inputs[0]);
  const int axis = AxisOf(node, node.op == kPack ? rank + 1 : rank);
  Values parts;
  for (const TensorId id : node.inputs) {
    parts.push_back(node.op == kPack ? w.Rearrange(w.Get(id), rank, UnsqueezeMap(rank, {axis}))
                                     : w.Get(id));
  }
  return parts.size() == 1 ? parts[0] : w.Op("Concat", parts, {IntAttribute("axis", axis)});
}

Value Gather(NodeWriter& w, const Node& node) {
  const auto [axis, batch_dims] = node.attributes.as<GatherAttributes>();
  const Value table = w.Get(node.inputs[0]);
  if (batch_dims == 0) return GatherCodes(w, table, w.Get(node.inputs[1]), axis);
  if (axis != batch_dims) return {};
  const int rank = RankOf(w, node.inputs[1]);
  const Value indices = w.Rearrange(w.GetLongs(node.inputs[1]), rank, UnsqueezeMap(rank, {rank}));
  return w.Op("GatherND", {table, indices}, {IntAttribute("batch_dims", batch_dims)});
}

Value Pad(NodeWriter& w, const Node& node) {
  const PadMode mode = node.attributes.as<PadAttributes>().mode;
  if (mode == PadMode::kSymmetric) return {};
  const Value sides = w.Rearrange(w.GetLongs(node.inputs[1]), 2, {1, 0});
  const Node* turn = w.Producer(node.inputs[1]);
  const Node* fold =
      turn == nullptr || turn->op != kTranspose ? nullptr : w.Producer(turn->inputs[0]);
  const bool was_flat =
      fold != nullptr && fold->op == kReshape && RankOf(w, fold->inputs[0]) == 1 && !sides.map;
  const Value pads =
      was_flat ? w.GetLongs(fold->inputs[0]) : w.Reshape(sides, {2 * RankOf(w, node.inputs[0])});
  const char* name = mode == PadMode::kConstant ? "constant"
                     : mode == PadMode::kEdge   ? "edge"
                                                : "reflect";
  return w.Op("Pad", {w.Get(node.inputs[0]), pads, w.Get(node.input(2))},
              {StringAttribute("mode", name)});
}

// Whole rows only, which is what a loop's accumulator takes.
Value UpdateSlice(NodeWriter& w, const Node& node) {
  const Shape& update = w.tensor(node.inputs[1]).shape;
  if (update.rank() == 0 ||
      update != WithAxis(WithoutAxis(w.tensor(node.inputs[0]).shape, 0), 0, 1)) {
    return {};
  }
  const Value row = w.Rearrange(Bounds(w, node.inputs[2], {0}, 0, {}), 1, {kNewAxis, 0});
  return w.Op("ScatterND", {w.Get(node.inputs[0]), row, w.Get(node.inputs[1])});
}

// Absent if ONNX cannot say it.
Value Move(NodeWriter& w, const Node& node) {
  const auto input = [&](int index) { return w.Get(node.inputs[index]); };
  const auto longs = [&](int index) { return w.GetLongs(node.inputs[index]); };
  const int rank = RankOf(w, node.inputs[0]);
  switch (node.op) {
    case kBroadcastTo:
      return w.Op("Expand", {input(0), longs(1)});
    case kConcat:
    case kPack:
      return Concat(w, node);
    case kExpandDims:
      return w.Rearrange(input(0), rank, UnsqueezeMap(rank, {AxisOf(node, rank + 1)}));
    case kFill:
      if (!w.tensor(node.inputs[1]).is_constant()) return w.Op("Expand", {input(1), longs(0)});
      return w.Fill(longs(0), w.tensor(node.inputs[1]));
    case kGather:
      return Gather(w, node);
    case kGatherNd:
      return w.Op("GatherND", {input(0), longs(1)});
    case kPad:
      return Pad(w, node);
    case kRange:
      return w.Op("Range", {input(0), input(1), input(2)});
    case kReshape:
      return w.ReshapeBy(input(0), longs(1), w.tensor(node.outputs[0]).shape);
    case kReverse:
      return Reverse(w, node);
    case kScatterAdd:
      return w.Op("ScatterND", {input(0), longs(1), input(2)},
                  {StringAttribute("reduction", "add")});
    case kScatterNd:
      return w.Op("ScatterND", {input(0), longs(1), input(2)});
    case kShape: {
      const Value dims = w.Op("Shape", {input(0)});
      const DType type = node.attributes.as<TypeAttributes>().type;
      return type == DType::kInt64 ? dims : w.Cast(dims, type);
    }
    case kSlice:
      return Slice(w, node);
    case kSqueeze:
      if (node.input(1) == kNone) return w.Op("Squeeze", {input(0)});
      return w.Rearrange(input(0), rank, SqueezeMap(rank, AxesOf(w, node.inputs[1], rank)));
    case kStridedSlice:
      return StridedSlice(w, node);
    case kTile:
      return w.Op("Tile", {input(0), longs(1)});
    case kTranspose:
      return w.Rearrange(input(0), rank, AxesOf(w, node.inputs[1], rank));
    case kUpdateSlice:
      return UpdateSlice(w, node);
    default:
      return {};
  }
}

}  // namespace

Values WriteMovement(NodeWriter& w, const Node& node) {
  if (node.op == kSplit || node.op == kUnpack) return Split(w, node);
  const Value y = Move(w, node);
  return y.absent() ? Values() : Values{y};
}

}  // namespace rondo::onnx
