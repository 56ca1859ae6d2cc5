#include "ops/linear/narrow_weights.h"

#include <algorithm>
#include <cmath>

#include "ops/op_code.h"
#include "ops/quantized/input_rounding.h"

namespace rondo {

bool IsNarrowWeights(const Tensor& tensor) {
  if (!tensor.is_constant() || tensor.shape.rank() < 2 || tensor.shape.size() == 0) return false;
  if (tensor.type == DType::kFloat16) return true;
  if (tensor.type != DType::kInt8 || tensor.quantization == nullptr) return false;
  const auto& [scales, zero_points, axis, input_rounding] = *tensor.quantization;
  return (scales.size() == 1 || (axis == 0 && std::ssize(scales) == tensor.shape[0])) &&
         std::count(zero_points.begin(), zero_points.end(), 0) == std::ssize(scales) &&
         std::all_of(scales.begin(), scales.end(), [](float x) { return std::isfinite(x); });
}

#if RONDO_QUANTIZED
constexpr int kRoundedRows = 4;  // As many as the packed kernel takes at once.

NarrowWeights::NarrowWeights(PrepareContext& context, int index, int first, int count,
                             bool in_float)
    : input_(index) {
  const Tensor& weights = context.input(index);
  const int inputs = static_cast<int>(weights.shape.size()) / weights.shape[0];
  matrix_ = {.outputs = count, .inputs = inputs, .stride = inputs};
  byte_offset_ = SizeOf(weights.type) * first * inputs;
  if (weights.type == DType::kInt8) {
    const std::span<const float> scales = weights.quantization->scales;
    matrix_.scale_stride = scales.size() > 1 ? 1 : 0;
    matrix_.scales =
        context.AddTable(scales.size() > 1 ? scales.subspan(first, count) : scales).data();
    // A convolution rounds a whole image at once, which its rows are gathered from.
    if (in_float && context.op() != OpCode::kConv) rounding_ = weights.quantization->input_rounding;
  }
  if (rounding_ != InputRounding::kExact) {
    // A backward step may take forward steps again.
    rounded_ = context.AddBuffer(context.has_backward() ? BufferKind::kSaved : BufferKind::kScratch,
                                 SaturatingMultiply(sizeof(float) * kRoundedRows, inputs));
  }
  const std::size_t bytes =
      in_float && context.policy().pack_weights ? kernels::PackedBytes(matrix_) : 0;
  if (bytes > 0) packed_ = context.AddBuffer(BufferKind::kPacked, bytes);
}

void NarrowWeights::ApplyRounded(const Frame& frame, const kernels::Product<float>& product) const {
  const kernels::Rows<float> rounded = {frame.buffer<float>(rounded_), matrix_.inputs};
  for (int first = 0; first < product.rows; first += kRoundedRows) {
    kernels::Product<float> part = product;
    part.rows = std::min(kRoundedRows, product.rows - first);
    part.a = {rounded.data, rounded.stride};
    part.c = product.c.From(first);
    part.addend = product.addend.From(first);
    float units[kRoundedRows];
    for (int i = 0; i < part.rows; ++i) {
      const std::span<const float> row(product.a.At(first + i, 0), matrix_.inputs);
      units[i] = quantized::RoundInput(rounding_, row, rounded[i]);
    }
    if (packed_ >= 0) {
      kernels::MultiplyByPacked(part, matrix_, frame.buffer<std::byte>(packed_), units);
    } else {
      kernels::MultiplyByTransposed(part, MatrixIn(frame));
    }
  }
}
#endif

}  // namespace rondo
