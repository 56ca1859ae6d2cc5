// Uses of an operator that the format can hold, but that LiteRT rejects or TFLite Micro silently
// miscomputes, in terms that both get right.

#include <algorithm>

#include "loaders/circle/write/model.h"

namespace rondo::circle {

TensorId SubgraphWriter::Indices(DType type, const Shape& shape, const std::vector<int>& values) {
  if (type == DType::kInt32) return Add(MakeConstant(shape, values));
  return Add(MakeConstant(shape, std::vector<std::int64_t>(values.begin(), values.end())));
}

TensorId SubgraphWriter::DimsOf(TensorId id, DType type) {
  const Shape shape = tensor(id).shape;
  if (tensor(id).dynamic_axes == 0)
    return Indices(type, {shape.rank()}, {shape.begin(), shape.end()});
  const TensorId dims = Add({.type = type, .shape = {shape.rank()}});
  Emit({Code::kShape, {id}, {dims}, {.output_type = FileTypeOf(type)}});
  return dims;
}

// indices + size (indices < 0), for GATHER along `axis` and for GATHER_ND.
void SubgraphWriter::WrapIndices(FileOperator& op, int axis) {
  const TensorId indices = op.inputs[1];
  const Tensor table = tensor(op.inputs[0]);
  const DType type = tensor(indices).type;
  const bool one_axis = op.code == Code::kGather;
  const int count = one_axis ? 1 : tensor(indices).shape.back();
  const Shape shape = one_axis ? Shape() : Shape{count};
  TensorId sizes = kNone;
  if ((table.dynamic_axes >> axis & ((1 << count) - 1)) == 0) {
    sizes = Indices(type, shape, {table.shape.begin() + axis, table.shape.begin() + axis + count});
  } else {
    sizes = Add({.type = type, .shape = shape});
    const TensorId dims = DimsOf(op.inputs[0], type);
    Emit({Code::kStridedSlice,
          {dims, Ints({axis}), Ints({axis + count}), Ints({1})},
          {sizes},
          {StridedSliceAttributes{.shrink_axis_mask = one_axis ? 1 : 0}}});
  }
  const TensorId negative = Compute(Code::kLess, {indices, Indices(type, {}, {0})}, indices);
  tensor(negative).type = DType::kBool;
  const TensorId turns =
      Compute(Code::kCast, {negative}, indices,
              {.input_type = FileTypeOf(DType::kBool), .output_type = FileTypeOf(type)});
  const TensorId shifts = Compute(Code::kMul, {turns, sizes}, indices);
  op.inputs[1] = Compute(Code::kAdd, {indices, shifts}, indices);
}

// BROADCAST_TO's shape takes the size of x wherever it has a 1 or lacks the axis.
void SubgraphWriter::StretchShape(FileOperator& op) {
  if (tensor(op.inputs[0]).shape.rank() == 0) return;
  const DType type = tensor(op.inputs[1]).type;
  const int rank = tensor(op.outputs[0]).shape.rank();
  const TensorId like = Add({.type = type, .shape = {rank}});
  const auto at_full_rank = [&](TensorId dims) {
    const int lacking = rank - static_cast<int>(tensor(dims).shape.size());
    if (lacking <= 0) return dims;
    const TensorId ones = Indices(type, {lacking}, std::vector<int>(lacking, 1));
    return lacking == rank ? ones : Compute(Code::kConcatenation, {ones, dims}, like);
  };
  const TensorId stated = at_full_rank(op.inputs[1]);
  const TensorId own = at_full_rank(DimsOf(op.inputs[0], type));
  const TensorId is_one = Compute(Code::kEqual, {stated, Indices(type, {}, {1})}, like);
  tensor(is_one).type = DType::kBool;
  op.inputs[1] = Compute(Code::kSelectV2, {is_one, own, stated}, like);
}

// TFLite Micro's STRIDED_SLICE reads one entry per axis of x, however many there are, and knows no
// ellipsis or new axis. It refuses computed bounds.
void SubgraphWriter::IndexEveryAxis(FileOperator& op) {
  std::vector<std::int64_t> stated[3];  // Begin, end and strides.
  for (int i = 0; i < 3; ++i) {
    if (!tensor(op.inputs[i + 1]).is_constant()) return;
    stated[i] = IntsOf(tensor(op.inputs[i + 1]));
  }
  const auto masks = op.options.attributes.as<StridedSliceAttributes>();
  const int count = static_cast<int>(stated[0].size());
  const auto has = [count](unsigned mask, int entry) {
    return entry < count && (mask >> entry & 1) != 0;
  };
  int unindexed = tensor(op.inputs[0]).shape.rank();
  for (int entry = 0; entry < count; ++entry)
    unindexed -= has(masks.ellipsis_mask | masks.new_axis_mask, entry) ? 0 : 1;
  if (unindexed < 0) return;

  StridedSliceAttributes plain;
  std::vector<int> bounds[3];
  const auto take_whole_axis = [&] {
    plain.begin_mask |= 1 << bounds[0].size();
    plain.end_mask |= 1 << bounds[0].size();
    for (int i = 0; i < 3; ++i) bounds[i].push_back(i == 2 ? 1 : 0);
  };
  for (int entry = 0; entry <= count; ++entry) {
    const int axis = static_cast<int>(bounds[0].size());
    if (entry == count || has(masks.ellipsis_mask, entry)) {
      for (; unindexed > 0; --unindexed) take_whole_axis();
    } else if (has(masks.new_axis_mask, entry)) {
      const Tensor x = tensor(op.inputs[0]);
      if (x.shape.rank() == Shape::kMaxRank) return;  // Far more than either runtime takes.
      Shape shape = x.shape;
      shape.push_back(1);
      for (int i = axis; i < shape.rank(); ++i) shape[i] = i == axis ? 1 : x.shape[i - 1];
      const int before = (1 << axis) - 1;
      const TensorId wider =
          AddLike(op.inputs[0], shape, (x.dynamic_axes & before) | (x.dynamic_axes & ~before) << 1);
      Emit({Code::kExpandDims, {op.inputs[0], Int(axis)}, {wider}});
      op.inputs[0] = wider;
      take_whole_axis();
    } else {
      plain.begin_mask |= has(masks.begin_mask, entry) ? 1 << axis : 0;
      plain.end_mask |= has(masks.end_mask, entry) ? 1 << axis : 0;
      if (has(masks.shrink_axis_mask, entry)) {
        plain.shrink_axis_mask |= 1 << axis;
        stated[2][entry] = 1;  // With a negative stride, LiteRT leaves the output unwritten.
      }
      for (int i = 0; i < 3; ++i) bounds[i].push_back(static_cast<int>(stated[i][entry]));
    }
  }
  for (int i = 0; i < 3; ++i) op.inputs[i + 1] = Ints(bounds[i]);
  op.options.attributes = plain;
}

// TFLite Micro's SPACE_TO_BATCH_ND pads with whatever its arena held, and not with the zero point.
void SubgraphWriter::PadBeforeSpaceToBatch(FileOperator& op) {
  const Tensor x = tensor(op.inputs[0]);
  const Tensor amounts = tensor(op.inputs[2]);
  const int count = static_cast<int>(tensor(op.inputs[1]).shape.size());
  const int rank = x.shape.rank();
  if (!tensor(op.inputs[1]).is_constant() || count >= rank) return;
  TensorId all = kNone;  // [rank,2]
  if (amounts.is_constant()) {
    std::vector<int> values(std::size_t{2} * rank);
    std::copy_n(amounts.values<int>().begin(), 2 * count, values.begin() + 2);
    if (std::count(values.begin(), values.end(), 0) == std::ssize(values)) return;
    all = Add(MakeConstant({rank, 2}, values));
  } else {
    all = AddLike(op.inputs[2], {rank, 2});
    const TensorId rows = Indices(DType::kInt32, {2, 2}, {1, rank - 1 - count, 0, 0});
    Emit({Code::kPad, {op.inputs[2], rows}, {all}});
  }
  Shape shape = x.shape;
  for (int i = 0; i < count; ++i)
    shape[i + 1] = tensor(op.outputs[0]).shape[i + 1] * tensor(op.inputs[1]).values<int>()[i];
  const TensorId padded = AddLike(op.inputs[0], shape, x.dynamic_axes);
  Emit({Code::kPad, {op.inputs[0], all}, {padded}});
  op.inputs[0] = padded;
  op.inputs[2] = Indices(DType::kInt32, {count, 2}, std::vector<int>(std::size_t{2} * count));
}

bool SubgraphWriter::NeedsFloat(const FileOperator& op) const {
  if (op.inputs.empty() || op.outputs.empty() || op.outputs[0] == kNone) return false;
  const Tensor& x = tensor(op.inputs[0]);
  if (x.quantization == nullptr || SizeOf(x.type) > 2) return false;
  const bool wide = x.type == DType::kInt16;
  const auto has = [this](TensorId id, const Quantization& codes) {
    return tensor(id).quantization && *tensor(id).quantization == codes;
  };
  const TensorId y = op.outputs[0];
  switch (op.code) {
    // TFLite Micro assumes the output's scale of these instead of reading it.
    case Code::kTanh:
      return x.type != DType::kUInt8 && !has(y, {{wide ? 0x1p-15F : 0x1p-7F}, {0}});
    case Code::kLogistic:
      return x.type != DType::kUInt8 && !has(y, {{wide ? 0x1p-15F : 0x1p-8F}, {wide ? 0 : -128}});
    case Code::kRelu6:
      return x.type != DType::kUInt8 && !has(y, *x.quantization);
    // These pick among the codes, whatever they stand for.
    case Code::kReduceMax:
    case Code::kReduceMin:
      return !has(y, *x.quantization);
    case Code::kMaximum:
    case Code::kMinimum:
      return !has(y, *x.quantization) || !has(op.inputs[1], *x.quantization);
    case Code::kGreater:
    case Code::kGreaterEqual:
    case Code::kLess:
    case Code::kLessEqual:
    case Code::kEqual:
    case Code::kNotEqual:
      return wide && !has(op.inputs[1], *x.quantization);
    // LiteRT has no 16-bit kernel for these, or one that ignores the scales.
    case Code::kElu:
    case Code::kHardSwish:
    case Code::kPrelu:
    case Code::kReluN1To1:
    case Code::kSquaredDifference:
      return wide;
    default:
      return HasMark(op.code, kNoIntegerKernel);
  }
}

void SubgraphWriter::ComputeInFloat(FileOperator& op) {
  const auto real_like = [this](TensorId id) {
    const Tensor codes = tensor(id);
    return Add({.name = codes.name, .dynamic_axes = codes.dynamic_axes, .shape = codes.shape});
  };
  for (TensorId& id : op.inputs) {
    if (tensor(id).quantization) id = Compute(Code::kDequantize, {id}, real_like(id));
  }
  if (tensor(op.outputs[0]).quantization == nullptr) return;
  const TensorId real = Compute(op.code, op.inputs, real_like(op.outputs[0]), op.options);
  op = {Code::kQuantize, {real}, op.outputs};
}

}  // namespace rondo::circle
