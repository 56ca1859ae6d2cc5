// Products of steps with 8-bit weights: what dense layers, convolutions and the LSTM share.

#ifndef RONDO_OPS_QUANTIZED_PRODUCT_H_
#define RONDO_OPS_QUANTIZED_PRODUCT_H_

#include <cstddef>
#include <cstdint>

#include "engine/op.h"

namespace rondo::quantized {

struct WeightCodes {
  bool is_signed = true;
  std::int16_t zero = 0;

  // Whether the weights have 8 bits, one zero point, and one scale in all or per index of `axis`.
  static bool Suit(const Tensor& weights, int axis);
  static WeightCodes Of(const Tensor& weights);

  // sums[r] = x . (row r of the weights), for `count` rows of `depth` that start at `weights`.
  void MultiplyRows(const std::int16_t* x, const std::byte* weights, int depth, int count,
                    std::int64_t* sums) const;
  // sums[i] += x[i] weights[i]
  void MultiplyAdd(const std::int16_t* x, const std::byte* weights, int count,
                   std::int32_t* sums) const;
};

// This many products of any step and any weight add up within 32 bits.
inline constexpr int kSafeTerms = 256;

}  // namespace rondo::quantized

#endif  // RONDO_OPS_QUANTIZED_PRODUCT_H_
