#include "ops/linear/narrow_weights.h"

#include <algorithm>
#include <cmath>

#if RONDO_QUANTIZED
#include "ops/quantized/input_rounding.h"
#endif
#if RONDO_COMPILER
#include "ops/traits.h"
#endif  // RONDO_COMPILER

namespace rondo {

#if RONDO_COMPILER
bool IsNarrowWeights(const Tensor& tensor, int output_axis) {
  if (!tensor.is_constant() || tensor.shape.rank() < std::max(2, output_axis + 1) ||
      tensor.shape.size() == 0)
    return false;
  if (tensor.type == DType::kFloat16) return true;
  if (tensor.type != DType::kInt8 || tensor.quantization == nullptr) return false;
  const auto& [scales, zero_points, axis, input_rounding] = *tensor.quantization;
  return (scales.size() == 1 ||
          (axis == output_axis && std::ssize(scales) == tensor.shape[axis])) &&
         std::count(zero_points.begin(), zero_points.end(), 0) == std::ssize(scales) &&
         std::all_of(scales.begin(), scales.end(), [](float x) { return std::isfinite(x); });
}
#endif  // RONDO_COMPILER

#if RONDO_QUANTIZED
constexpr int kRoundedRows = 4;  // As many as the packed kernel takes at once.

#if RONDO_COMPILER
NarrowWeights NarrowWeights::Of(PrepareContext& context, int index, int first, int count,
                                Part parts, bool in_float) {
  const Tensor& weights = context.input(index);
  const int inputs = static_cast<int>(weights.shape.size()) / weights.shape[0] / parts.column;
  NarrowWeights result = {index, first, parts, count / parts.row, inputs};
  if (weights.type == DType::kInt8) {
    const std::span<const float> scales = weights.quantization->scales;
    result.scales = context.AddConstants(scales.size() > 1 ? scales.subspan(first, count) : scales);
    // A convolution rounds a whole image at once, which its rows are gathered from.
    if (in_float && !IsConvolution(context.op()))
      result.rounding = weights.quantization->input_rounding;
  }
  if (result.rounding != InputRounding::kExact) {
    // A backward step may take forward steps again.
    result.rounded =
        context.AddBuffer(context.has_backward() ? BufferKind::kSaved : BufferKind::kScratch,
                          SaturatingMultiply(sizeof(float) * kRoundedRows, inputs));
  }
  if (!in_float || !context.packs_weights()) return result;
  const float* scales = result.scales.size > 0 ? weights.quantization->scales.data() : nullptr;
  const std::size_t bytes =
      RoundUp(kernels::PackedBytes({nullptr, result.outputs, inputs, inputs, scales}), 64);
  if (bytes == 0) return result;
  result.packed_lines = static_cast<int>(bytes / 64);
  result.packed =
      context.AddBuffer(BufferKind::kPacked, SaturatingMultiply(bytes, parts.row * parts.column));
  return result;
}

void NarrowWeights::Pack(Frame& frame) const {
  for (int i = 0; packed >= 0 && i < parts.row * parts.column; ++i) {
    const Part part = {i / parts.column, i % parts.column};
    kernels::PackNarrow(PartIn(frame, part), PackedPart(frame, part));
  }
}

WidenedWeights WidenedWeights::Of(PrepareContext& context, int index, bool outputs_last,
                                  std::size_t real_size) {
  const Tensor& weights = context.input(index);
  const int size = static_cast<int>(weights.shape.size());
  const int rows = outputs_last ? size / weights.shape.back() : weights.shape[0];
  WidenedWeights result = {index, rows, size / rows, outputs_last};
  if (weights.type == DType::kInt8)
    result.scales = context.AddConstants<float>(weights.quantization->scales);
  result.buffer = context.AddBuffer(
      context.has_backward() ? BufferKind::kSaved : BufferKind::kScratch, size * real_size);
  return result;
}
#endif  // RONDO_COMPILER

void NarrowWeights::ApplyRounded(const Frame& frame, const kernels::Product<float>& product) const {
  const kernels::Rows<float> rows = {frame.buffer<float>(rounded), inputs};
  for (int row = 0; row < product.rows; row += kRoundedRows) {
    kernels::Product<float> some = product;
    some.rows = std::min(kRoundedRows, product.rows - row);
    some.a = {rows.data, rows.stride};
    some.c = product.c.From(row);
    some.addend = product.addend.From(row);
    float units[kRoundedRows];
    for (int i = 0; i < some.rows; ++i) {
      const std::span<const float> exact(product.a.At(row + i, 0), inputs);
      units[i] = quantized::RoundInput(rounding, exact, rows[i]);
    }
    ApplyFastest(frame, some, {0, 0}, units);
  }
}
#endif  // RONDO_QUANTIZED

}  // namespace rondo
