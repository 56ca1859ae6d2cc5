// Operator versions. A runtime refuses a version that it does not have, so the lowest true one lets
// the most runtimes take the file, and keeps the others from misreading it.

#include <algorithm>

#include "loaders/circle/write/model.h"

namespace rondo::circle {
namespace {

// The version that brought each of these, or 0 where the first has it.
struct History {
  Code code;
  std::uint8_t int8, int16, boolean, int64, high_rank;
};

constexpr History kHistories[] = {
    {Code::kAbs, 2, 3},
    {Code::kAdd, 2, 3, 0, 4},
    {Code::kArgMax, 2, 0, 3},
    {Code::kArgMin, 2, 0, 3},
    {Code::kAveragePool, 2, 3},
    {Code::kBatchMatMul, 2, 3},
    {Code::kBatchToSpace, 2, 4},
    {Code::kBroadcastTo, 3, 3},
    {Code::kConcatenation, 2, 3},
    {Code::kConv, 3, 4},
    {Code::kDepthwiseConv, 3, 5},
    {Code::kDequantize, 2, 3},
    {Code::kDiv, 0, 0, 0, 0, 2},
    {Code::kEqual, 2, 4},
    {Code::kExp, 2, 2},
    {Code::kFill, 3, 3, 2},
    {Code::kFullyConnected, 4, 7},
    {Code::kGather, 2, 4, 3},
    {Code::kGelu, 2},
    {Code::kGreater, 2},
    {Code::kGreaterEqual, 2, 3},
    {Code::kL2Normalization, 2},
    {Code::kLeakyRelu, 0, 2},
    {Code::kLess, 2, 3},
    {Code::kLessEqual, 2},
    {Code::kLog, 2, 2},
    {Code::kLogSoftmax, 2},
    {Code::kLogistic, 2, 3},
    {Code::kMaxPool, 2, 3},
    {Code::kMaximum, 2, 4, 0, 0, 3},
    {Code::kMean, 2, 3},
    {Code::kMinimum, 2, 4, 0, 0, 3},
    {Code::kMirrorPad, 2, 3},
    {Code::kMul, 2, 4, 0, 5},
    {Code::kNotEqual, 2},
    {Code::kPack, 2, 3},
    {Code::kPad, 2, 3, 0, 0, 4},
    {Code::kPadV2, 2, 3, 0, 0, 4},
    {Code::kReduceMax, 2, 3},
    {Code::kReduceMin, 2, 3},
    {Code::kRelu, 2, 3},
    {Code::kRelu6, 2, 3},
    {Code::kReverseV2, 3, 0, 2},
    {Code::kRsqrt, 2, 3},
    {Code::kSequenceLstm, 0, 5},
    {Code::kSlice, 2, 4, 0, 0, 5},
    {Code::kSoftmax, 2, 3},
    {Code::kSpaceToBatch, 2, 4},
    {Code::kSplit, 2, 4},
    {Code::kSplitV, 2},
    {Code::kSquaredDifference, 2},
    {Code::kStridedSlice, 2, 5, 3, 0, 4},
    {Code::kSub, 2, 3, 0, 4, 3},
    {Code::kSum, 2, 2},
    {Code::kTanh, 2, 3},
    {Code::kTranspose, 2, 5, 3, 0, 4},
    {Code::kTransposeConv, 2},
    {Code::kUnpack, 2, 4, 3},
};

int VersionForData(Code code, const Tensor& data, int rank) {
  const auto* history = std::find_if(std::begin(kHistories), std::end(kHistories),
                                     [code](const History& entry) { return entry.code == code; });
  if (history == std::end(kHistories)) return 1;
  return std::max({data.type == DType::kInt8 ? history->int8 : 1,
                   data.type == DType::kInt16 ? history->int16 : 1,
                   data.type == DType::kBool ? history->boolean : 1,
                   data.type == DType::kInt64 ? history->int64 : 1,
                   rank > 4 ? history->high_rank : 1});
}

// For int8 weights in an operator that computes in float.
int VersionForHybrid(const FileOperator& op, const Tensor& weights) {
  const bool by_channel = weights.quantization->scales.size() > 1;
  const bool asymmetric = op.options.asymmetric_inputs;
  switch (op.code) {
    case Code::kFullyConnected:
      return by_channel ? 12 : asymmetric ? 9 : 3;
    case Code::kConv:
      return by_channel ? 5 : 2;
    case Code::kDepthwiseConv:
      return by_channel ? 6 : 4;
    case Code::kBatchMatMul:
      return asymmetric ? 4 : 1;
    case Code::kEmbeddingLookup:
      return by_channel ? 4 : 1;
    case Code::kSequenceLstm:
    case Code::kSequenceRnn:
      return asymmetric ? 3 : 2;
    default:
      return 1;
  }
}

int VersionForCast(DType type) {
  if (type == DType::kBFloat16) return 7;
  return type == DType::kFloat16 ? 5 : type == DType::kInt8 ? 3 : 1;
}

int VersionForOptions(const FileOperator& op, const Tensor& data,
                      const std::vector<Tensor>& tensors) {
  const Attributes& attributes = op.options.attributes;
  switch (op.code) {
    case Code::kBroadcastTo:  // Its version 1 was withdrawn.
      return 2;
    case Code::kCast:
      return std::max(VersionForCast(data.type), VersionForCast(tensors[op.outputs[0]].type));
    case Code::kConv:
      return tensors[op.inputs[1]].shape[3] != data.shape[3] ? 6 : 1;
    case Code::kDepthwiseConv:
      return attributes.as<WindowAttributes>().dilation != std::array{1, 1} ? 2 : 1;
    case Code::kTransposeConv:
      return op.inputs.size() > 3 ? 3 : 1;
    case Code::kFullyConnected:
      return attributes.as<DenseAttributes>().keep_dims ? 5 : 1;
    case Code::kDequantize:
      if (data.quantization && data.quantization->scales.size() > 1) return 5;
      return data.type == DType::kFloat16 ? 3 : 1;
    case Code::kQuantize:
      return tensors[op.outputs[0]].type == DType::kInt16 ? 2 : 1;
    case Code::kFloorDiv:
      return data.type == DType::kFloat32 ? 2 : 1;
    case Code::kGather:
      return attributes.as<GatherAttributes>().batch_dims != 0 ? 5 : 1;
    case Code::kSplit:
      return data.type == DType::kInt32 ? 3 : 1;
    case Code::kTranspose:
      return data.shape.rank() > 5 ? 6 : 1;
    case Code::kBatchToSpace:
    case Code::kSpaceToBatch:
      return data.shape.rank() != 4 ? 3 : 1;
    case Code::kDynamicUpdateSlice:
      return tensors[op.inputs[2]].type == DType::kInt64 ? 2 : 1;
    case Code::kStridedSlice: {
      const auto slice = attributes.as<StridedSliceAttributes>();
      return slice.ellipsis_mask != 0 || slice.new_axis_mask != 0 ? 6 : 1;
    }
    default:
      return 1;
  }
}

}  // namespace

int VersionOf(const FileOperator& op, const std::vector<Tensor>& tensors) {
  if (op.code == Code::kCustom) return CustomVersionFor(op.custom_op, op.options.attributes);
  if (op.inputs.empty()) return 1;
  const bool data_is_second =
      op.code == Code::kSplit || op.code == Code::kFill || op.code == Code::kTransposeConv;
  const Tensor& data = tensors[op.inputs[data_is_second ? 1 : 0]];
  const int rank =
      std::max(data.shape.rank(), op.outputs.empty() ? 0 : tensors[op.outputs[0]].shape.rank());
  // An LSTM may lack the weights of its first gate.
  const std::size_t second = op.code == Code::kSequenceLstm ? 2 : 1;
  const Tensor* weights = second < op.inputs.size() && op.inputs[second] != kNone
                              ? &tensors[op.inputs[second]]
                              : nullptr;
  const bool hybrid = weights != nullptr && weights->quantization && !op.outputs.empty() &&
                      tensors[op.outputs[0]].type == DType::kFloat32;
  return std::max({VersionForData(op.code, data, rank), VersionForOptions(op, data, tensors),
                   hybrid ? VersionForHybrid(op, *weights) : 1});
}

}  // namespace rondo::circle
