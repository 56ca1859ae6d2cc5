#include "ops/linear/narrow_weights.h"

#include <algorithm>
#include <cmath>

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
NarrowWeights::NarrowWeights(PrepareContext& context, int index, int first, int count,
                             bool may_pack)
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
  }
  const std::size_t bytes =
      may_pack && context.policy().pack_weights ? kernels::PackedBytes(matrix_) : 0;
  if (bytes > 0) packed_ = context.AddBuffer(BufferKind::kPacked, bytes);
}
#endif

}  // namespace rondo
