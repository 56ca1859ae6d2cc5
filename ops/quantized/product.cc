// The loops are in the form that compilers turn into widening multiply-adds of 16-bit lanes.

#include "ops/quantized/product.h"

#include <algorithm>

#include "ops/quantized/codes.h"

namespace rondo::quantized {
namespace {

// Several rows share each load of x.
template <int kRows, class Weight>
void MultiplyBlock(const std::int16_t* x, const Weight* weights, std::int16_t zero,
                   std::ptrdiff_t depth, std::int64_t* sums) {
  std::fill_n(sums, kRows, 0);
  for (std::ptrdiff_t first = 0; first < depth; first += kSafeTerms) {
    const std::ptrdiff_t end = std::min<std::ptrdiff_t>(depth, first + kSafeTerms);
    std::int32_t partial[kRows] = {};
    for (std::ptrdiff_t i = first; i < end; ++i) {
      for (int row = 0; row < kRows; ++row)
        partial[row] += x[i] * static_cast<std::int16_t>(weights[row * depth + i] - zero);
    }
    for (int row = 0; row < kRows; ++row) sums[row] += partial[row];
  }
}

template <class Visit>
void WithType(bool is_signed, const std::byte* weights, Visit visit) {
  if (is_signed) return visit(reinterpret_cast<const std::int8_t*>(weights));
  visit(reinterpret_cast<const std::uint8_t*>(weights));
}

}  // namespace

bool WeightCodes::Suit(const Tensor& weights, int axis) {
  if (!HoldsCodes(weights) || SizeOf(weights.type) != 1) return false;
  const std::vector<int>& zeros = weights.quantization->zero_points;
  return HasOneScale(weights) ||
         (weights.quantization->axis == axis &&
          std::count(zeros.begin(), zeros.end(), zeros[0]) == std::ssize(zeros));
}

WeightCodes WeightCodes::Of(const Tensor& weights) {
  return {weights.type == DType::kInt8,
          static_cast<std::int16_t>(weights.quantization->zero_points[0])};
}

void WeightCodes::MultiplyRows(const std::int16_t* x, const std::byte* weights, int depth,
                               int count, std::int64_t* sums) const {
  constexpr int kBlock = 4;
  WithType(is_signed, weights, [&](const auto* w) {
    std::ptrdiff_t row = 0;
    for (; row + kBlock <= count; row += kBlock)
      MultiplyBlock<kBlock>(x, w + row * depth, zero, depth, sums + row);
    for (; row < count; ++row) MultiplyBlock<1>(x, w + row * depth, zero, depth, sums + row);
  });
}

void WeightCodes::MultiplyAdd(const std::int16_t* x, const std::byte* weights, int count,
                              std::int32_t* __restrict sums) const {
  WithType(is_signed, weights, [=, offset = zero](const auto* w) {
    for (int i = 0; i < count; ++i) sums[i] += x[i] * static_cast<std::int16_t>(w[i] - offset);
  });
}

}  // namespace rondo::quantized
