// From nodes without state to builtin operators, wherever one means exactly the same.

#include <algorithm>
#include <limits>

#include "loaders/circle/write/model.h"
#include "ops/common/element.h"

namespace rondo::circle {
namespace {

constexpr std::array<int, 2> kZeros = {0, 0};
constexpr std::array<int, 2> kOnes = {1, 1};

bool HasNegative(const Tensor& tensor) {
  if (!tensor.is_constant()) return false;
  const std::vector<std::int64_t> values = IntsOf(tensor);
  return std::any_of(values.begin(), values.end(), [](std::int64_t value) { return value < 0; });
}

std::vector<int> Narrowed(const Tensor& tensor) {
  std::vector<int> values;
  for (const std::int64_t value : IntsOf(tensor)) {
    values.push_back(static_cast<int>(std::clamp<std::int64_t>(value, -INT32_MAX, INT32_MAX)));
  }
  return values;
}

bool AreAdjacent(const Tensor& axes, int rank) {
  if (!axes.is_constant()) return true;
  std::vector<int> values = Narrowed(axes);
  for (int& axis : values) axis += axis < 0 ? rank : 0;
  const auto [first, last] = std::minmax_element(values.begin(), values.end());
  return values.empty() || *last - *first < std::ssize(values);
}

}  // namespace

bool SubgraphWriter::ToBuiltin(const Node& node, FileOperator& op) {
  const Builtin* builtin = FindBuiltin(node.op);
  if (builtin == nullptr || IsRecurrent(node.op)) return false;
  op.code = builtin->code;
  if (!node.blocks.empty()) {
    for (std::size_t i = 0; i < op.outputs.size(); ++i) {
      const TensorId like = shared_.graph.blocks[node.blocks[1]].outputs[i];
      if (op.outputs[i] != kNone) continue;
      op.outputs[i] = AddLike(like, tensor(like).shape, tensor(like).dynamic_axes);
    }
    return true;
  }
  op.options.count = static_cast<int>(op.outputs.size());
  // LiteRT has no kernel for some forms that the format can hold.
  const bool tflite = for_tflite();
  switch (node.op) {
    case OpCode::kQuantize:
      if (!tflite || !IsHalf(tensor(node.outputs[0]).type)) return true;
      op.code = Code::kCast;
      if (tensor(node.inputs[0]).quantization) return false;
      [[fallthrough]];
    case OpCode::kCast:
    case OpCode::kShape:
      op.options.input_type = FileTypeOf(tensor(node.inputs[0]).type);
      op.options.output_type = FileTypeOf(node.attributes.as<TypeAttributes>().type);
      return true;
    case OpCode::kArgMax:
    case OpCode::kArgMin:
      op.options.output_type = FileTypeOf(node.attributes.as<ArgAttributes>().type);
      op.inputs.push_back(Int(node.attributes.as<ArgAttributes>().axis));
      return true;
    case OpCode::kExpandDims:
      op.inputs.push_back(Int(node.attributes.as<AxisAttributes>().axis));
      return true;
    case OpCode::kPack:
      op.options.count = static_cast<int>(op.inputs.size());
      return true;
    case OpCode::kSplit:
    case OpCode::kUnpack:
      ToSplit(node, op);
      return true;
    case OpCode::kTopK: {
      // Builtins have no absent outputs.
      const Tensor read = tensor(std::max(node.output(0), node.output(1)));
      op.outputs.resize(2, kNone);
      if (op.outputs[0] == kNone)
        op.outputs[0] = AddLike(node.inputs[0], read.shape, read.dynamic_axes);
      if (op.outputs[1] == kNone) {
        op.outputs[1] = Add({.name = read.name,
                             .type = DType::kInt32,
                             .dynamic_axes = read.dynamic_axes,
                             .shape = read.shape});
      }
      NarrowIndices(op);
      return true;
    }
    case OpCode::kSqueeze:
      if (op.inputs.size() == 1) return true;
      if (!tensor(op.inputs[1]).is_constant()) return false;
      op.squeezed_axes = Narrowed(tensor(op.inputs[1]));
      op.inputs.pop_back();
      return !op.squeezed_axes.empty();
    case OpCode::kStridedSlice:
      // A cast would wrap a bound that means "to the end".
      for (std::size_t i = 1; i < op.inputs.size(); ++i) {
        const Tensor& bound = tensor(op.inputs[i]);
        if (!bound.is_constant() && bound.type == DType::kInt64) return false;
      }
      NarrowIndices(op);
      if (tflite) IndexEveryAxis(op);
      return true;
    case OpCode::kSpaceToBatch:
      NarrowIndices(op);
      if (tflite) PadBeforeSpaceToBatch(op);
      return true;
    case OpCode::kReverse:
      if (tflite && !AreAdjacent(tensor(op.inputs[1]), tensor(op.inputs[0]).shape.rank()))
        return false;
      NarrowIndices(op);
      return true;
    case OpCode::kGatherNd:
      if (tflite && MayBeNegative(op.inputs[1])) WrapIndices(op, 0);
      return true;
    case OpCode::kAbs:
    case OpCode::kDiv:
    case OpCode::kPow:
    case OpCode::kSign:
      return !tflite || tensor(op.inputs[0]).type != DType::kInt64;
    case OpCode::kReshape:
      NarrowIndices(op);
      if (const Shape& shape = tensor(op.inputs[1]).shape; shape.rank() != 1) {
        // Only a vector counts as the shape.
        const int count = static_cast<int>(shape.size());
        const TensorId vector = AddLike(op.inputs[1], {count});
        Emit({Code::kReshape, {op.inputs[1], Ints({count})}, {vector}});
        op.inputs[1] = vector;
      }
      return true;
    case OpCode::kBroadcastTo:
      return ToBroadcast(op);
    case OpCode::kDense:
      op.inputs.resize(3, kNone);
      if (tensor(op.inputs[0]).shape.rank() == 2) op.options.attributes = DenseAttributes{false};
      return true;
    case OpCode::kDft:
      return tflite && ToRfft(node, op);
    case OpCode::kComplexAbs:
      if (tflite) ToComplexAbs(node, op);
      return tflite;
    case OpCode::kGather:
      return ToGather(node, op);
    case OpCode::kPad:
      return ToPad(node, op);
    case OpCode::kInstanceNorm:
      return ToInstanceNorm(node);
    case OpCode::kConv:
    case OpCode::kDepthwiseConv:
    case OpCode::kTransposeConv:
    case OpCode::kAveragePool:
    case OpCode::kMaxPool:
      return ToWindow(node, op);
    default:
      if (HasMark(op.code, kInt32Indices)) NarrowIndices(op);
      return true;
  }
}

// Many builtins take their axes and shapes as int32 only.
void SubgraphWriter::NarrowIndices(FileOperator& op) {
  for (std::size_t i = 1; i < op.inputs.size(); ++i) {
    const Tensor wide = tensor(op.inputs[i]);
    if (wide.type != DType::kInt64) continue;
    if (wide.is_constant()) {
      op.inputs[i] = Add(MakeConstant(wide.shape, Narrowed(wide)));
      continue;
    }
    const TensorId narrow = Add({.name = wide.name, .type = DType::kInt32, .shape = wide.shape});
    Emit({Code::kCast,
          {op.inputs[i]},
          {narrow},
          {.input_type = FileTypeOf(DType::kInt64), .output_type = FileTypeOf(DType::kInt32)}});
    op.inputs[i] = narrow;
  }
}

// Builtins have no absent outputs, so the unread parts get tensors too.
void SubgraphWriter::ToSplit(const Node& node, FileOperator& op) {
  const Tensor x = tensor(node.inputs[0]);
  const int stated_axis = node.attributes.as<AxisAttributes>().axis;
  const int axis = std::max(0, stated_axis < 0 ? stated_axis + x.shape.rank() : stated_axis);
  const int count = op.options.count;
  const bool has_sizes = op.inputs.size() > 1;
  std::vector<int> sizes(count, x.shape[axis] / count);
  if (has_sizes && tensor(op.inputs[1]).is_constant()) sizes = Narrowed(tensor(op.inputs[1]));
  int rest = x.shape[axis];
  for (const int size : sizes) rest -= std::max(size, 0);
  for (int i = 0; i < count; ++i) {
    if (op.outputs[i] != kNone) continue;
    Shape shape = x.shape;
    shape[axis] = i < std::ssize(sizes) && sizes[i] >= 0 ? sizes[i] : rest;
    int dynamic_axes = x.dynamic_axes;
    if (node.op == OpCode::kUnpack) {
      const int before = (1 << axis) - 1;
      shape = WithoutAxis(shape, axis);
      dynamic_axes = (dynamic_axes & before) | ((dynamic_axes >> 1) & ~before);
    }
    op.outputs[i] = AddLike(node.inputs[0], shape, dynamic_axes);
  }
  if (node.op == OpCode::kUnpack) return;
  if (has_sizes) {
    NarrowIndices(op);
    op.code = Code::kSplitV;
  }
  op.inputs.insert(has_sizes ? op.inputs.end() : op.inputs.begin(), Int(stated_axis));
}

// The builtin wants the output's whole shape, whereas ours also stretches the shape to fit x.
bool SubgraphWriter::ToBroadcast(FileOperator& op) {
  const Tensor& x = tensor(op.inputs[0]);
  const Tensor& y = tensor(op.outputs[0]);
  const bool constant = tensor(op.inputs[1]).is_constant();
  const bool copies = x.shape == y.shape && x.dynamic_axes == y.dynamic_axes;
  if (!constant || (!copies && y.dynamic_axes != 0)) {
    if (!for_tflite()) return !constant;
    if (constant || shared_.graph.file.format != FileFormat::kTflite) StretchShape(op);
    return true;
  }
  if (copies) op.code = Code::kReshape;
  op.inputs[1] = ShapeOf(copies ? op.inputs[0] : op.outputs[0]);
  return true;
}

// A TFLite model computes no negative indices, but a Circle one may have been ONNX.
bool SubgraphWriter::MayBeNegative(TensorId indices) const {
  if (tensor(indices).is_constant()) return HasNegative(tensor(indices));
  return shared_.graph.file.format != FileFormat::kTflite && !shared_.counters.contains(indices);
}

// The builtin refuses negative indices.
bool SubgraphWriter::ToGather(const Node& node, FileOperator& op) {
  const Tensor& table = tensor(op.inputs[0]);
  const Tensor& indices = tensor(op.inputs[1]);
  if (!MayBeNegative(op.inputs[1])) return true;
  const Result<int> axis =
      ResolveAxis(node.attributes.as<GatherAttributes>().axis, table.shape.rank());
  if (!axis.ok()) return !indices.is_constant();
  if (!indices.is_constant() || table.is_dynamic(*axis)) {
    if (!for_tflite()) return !indices.is_constant();
    WrapIndices(op, *axis);
    return true;
  }
  std::vector<int> values = Narrowed(indices);
  for (int& value : values) value += value < 0 ? table.shape[*axis] : 0;
  op.inputs[1] = Add(MakeConstant(indices.shape, values));
  return true;
}

bool SubgraphWriter::ToPad(const Node& node, FileOperator& op) {
  const PadMode mode = node.attributes.as<PadAttributes>().mode;
  if (mode == PadMode::kEdge || HasNegative(tensor(op.inputs[1]))) return false;
  // TFLite Micro reads the amounts as int32 whatever they are.
  if (const Tensor& amounts = tensor(op.inputs[1]);
      for_tflite() && amounts.is_constant() && amounts.type == DType::kInt64) {
    op.inputs[1] = Add(MakeConstant(amounts.shape, Narrowed(amounts)));
  }
  if (mode != PadMode::kConstant) {
    op.code = Code::kMirrorPad;
    op.inputs.resize(2);
  } else if (op.inputs.size() > 2) {
    op.code = Code::kPadV2;
  }
  return true;
}

// The builtin has channels last at rank 4 and first at rank 3.
bool SubgraphWriter::ToInstanceNorm(const Node& node) const {
  const auto norm = node.attributes.as<NormAttributes>();
  const int rank = tensor(node.inputs[0]).shape.rank();
  const int axis = norm.axis < 0 ? norm.axis + rank : norm.axis;
  const auto is_vector = [&](int input) {
    return node.input(input) != kNone && tensor(node.inputs[input]).shape.rank() == 1;
  };
  return shared_.model.format == FileFormat::kCircle && !norm.epsilon_outside_root &&
         is_vector(1) && is_vector(2) && ((rank == 4 && axis == 3) || (rank == 3 && axis == 1));
}

bool SubgraphWriter::ToWindow(const Node& node, FileOperator& op) {
  auto window = node.attributes.as<WindowAttributes>();
  const Tensor x = tensor(node.inputs[0]);
  if (window.padding == Padding::kExplicit && window.pad_before == kZeros &&
      window.pad_after == kZeros && node.op != OpCode::kTransposeConv) {
    window.padding = Padding::kValid;
  }
  const bool standard = window.padding == Padding::kValid || window.padding == Padding::kSame;
  if (node.op == OpCode::kAveragePool || node.op == OpCode::kMaxPool) {
    op.options.attributes = window;
    return standard && window.dilation == kOnes && !window.ceil_mode &&
           (!window.count_padding || window.padding == Padding::kValid);
  }
  if (node.op == OpCode::kTransposeConv) {
    if (!standard || window.dilation != kOnes || node.input(3) == kNone ||
        tensor(node.inputs[1]).shape[3] != x.shape[3] ||
        tensor(node.inputs[3]).type != DType::kInt32) {
      return false;
    }
    op.inputs = {node.inputs[3], node.inputs[1], node.inputs[0]};
    if (node.inputs[2] != kNone) op.inputs.push_back(node.inputs[2]);
    return true;
  }

  if (!standard) {
    const auto [top, left] = window.pad_before;
    const auto [bottom, right] = window.pad_after;
    if (window.padding != Padding::kExplicit || std::min({top, left, bottom, right}) < 0) {
      return false;
    }
    Shape padded = x.shape;
    padded[1] += top + bottom;
    padded[2] += left + right;
    op.inputs[0] = AddLike(node.inputs[0], padded, x.dynamic_axes);
    const TensorId pads = Add(MakeConstant<int>({4, 2}, {0, 0, top, bottom, left, right, 0, 0}));
    Emit({Code::kPad, {node.inputs[0], pads}, {op.inputs[0]}});
    window.padding = Padding::kValid;
  }
  op.options.attributes = window;
  op.options.count = tensor(node.outputs[0]).shape[3] / std::max(x.shape[3], 1);
  op.inputs.resize(3, kNone);
  // LiteRT insists on a bias. In Circle one would be a parameter that the model did not have.
  if (op.inputs[2] == kNone && for_tflite()) {
    // Float convolutions that share a filter share it too.
    TensorId& zeros = shared_.zero_biases[node.inputs[1]];
    if (zeros == kNone || x.quantization) zeros = ZeroBias(node);
    op.inputs[2] = zeros;
  }
  return true;
}

TensorId SubgraphWriter::ZeroBias(const Node& node) {
  const Tensor& x = tensor(node.inputs[0]);
  const Tensor& filter = tensor(node.inputs[1]);
  const int channels = tensor(node.outputs[0]).shape[3];
  if (!x.quantization || !filter.quantization) {
    return Add(MakeConstant({channels}, std::vector<float>(channels)));
  }
  Quantization codes{filter.quantization->scales,
                     std::vector<int>(filter.quantization->scales.size())};
  for (float& scale : codes.scales) {
    using Limits = std::numeric_limits<float>;
    scale = std::clamp(scale * x.quantization->scales[0], Limits::min(), Limits::max());
  }
  Tensor bias = MakeConstant({channels}, std::vector<int>(channels));
  bias.quantization = std::make_shared<const Quantization>(std::move(codes));
  return Add(std::move(bias));
}

}  // namespace rondo::circle
