#include "ops/quantized/weights.h"

#if RONDO_COMPILER
#include <algorithm>

#include "kernels/integer/packing.h"

namespace rondo::quantized {

bool AreWeightCodes(const Tensor& weights, int axis) {
  if (!HoldsCodes(weights) || SizeOf(weights.type) != 1) return false;
  const std::vector<int>& zeros = weights.quantization->zero_points;
  return HasOneScale(weights) ||
         (weights.quantization->axis == axis &&
          std::count(zeros.begin(), zeros.end(), zeros[0]) == std::ssize(zeros));
}

bool AreSymmetric(const Tensor& weights) {
  return weights.type == DType::kInt8 && weights.quantization->zero_points[0] == 0;
}

bool SumsFit(const Codes& codes, int depth) {
  const int largest_step = codes.is_wide() ? -INT16_MIN : UINT8_MAX;
  return depth <= INT32_MAX / (largest_step * -INT8_MIN);
}

int RowsAtOnce(const PrepareContext& context, std::int64_t total, std::int64_t bytes) {
  if (!context.target().has_caches) return 1;
  constexpr std::int64_t kTileRows = 12;    // Every tile's rows divide this.
  constexpr std::int64_t kRoom = 16 << 10;  // It stays in the first-level cache.
  const std::int64_t tiles = kRoom / std::max<std::int64_t>(bytes, 1) / kTileRows;
  return static_cast<int>(
      std::clamp<std::int64_t>(total, 1, std::max<std::int64_t>(tiles, 1) * kTileRows));
}

Multipliers Multipliers::Of(PrepareContext& context, std::span<const Multiplier> list, bool pad) {
  Multipliers result;
  if (list.empty()) return result;
  result.shared = list[0];
  if (list.size() == 1) return result;
  const std::size_t half = list.size() + (pad ? kernels::kMostLanes : 0);
  std::vector<std::int32_t> words(2 * half);
  for (std::size_t i = 0; i < list.size(); ++i) {
    words[i] = list[i].fraction;
    words[half + i] = list[i].exponent;
    result.grows |= list[i].exponent > 0;
  }
  result.table = context.AddConstants<std::int32_t>(words);
  return result;
}

Matrices Matrices::Of(PrepareContext& context, int input, kernels::CodeMatrix matrix, int first,
                      int count) {
  Matrices result = {matrix, input, first, count};
  if (!context.packs_weights() || context.per_call(input)) return result;
  result.matrix.lanes = context.target().lanes;
  const std::size_t bytes = kernels::PackedBytes(result.matrix);
  result.packed_lines = static_cast<int>(bytes / 64);
  result.packed = context.AddBuffer(BufferKind::kPacked, SaturatingMultiply(bytes, count));
  return result;
}

void Matrices::Pack(Frame& frame) const {
  for (std::ptrdiff_t i = 0; packed >= 0 && i < count; ++i) {
    kernels::PackCodes(matrix, Stored(frame, i),
                       frame.buffer<std::byte>(packed) + i * packed_lines * 64);
  }
}

int Matrices::AddOperands(PrepareContext& context, int rows) const {
  return context.AddBuffer(BufferKind::kScratch,
                           SaturatingMultiply(rows * sizeof(std::int16_t), matrix.operand_words()));
}

}  // namespace rondo::quantized
#endif  // RONDO_COMPILER
