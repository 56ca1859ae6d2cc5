// Fixed-point arithmetic. Each rounding is where TFLite's reference kernels have it, because one
// code of difference before an activation can be several after it.

#ifndef RONDO_OPS_QUANTIZED_FIXED_POINT_H_
#define RONDO_OPS_QUANTIZED_FIXED_POINT_H_

#include <algorithm>
#include <cstdint>
#include <limits>
#include <span>
#include <type_traits>

namespace rondo::quantized {

// Holds the product of two T.
template <class T>
using Wide = std::conditional_t<sizeof(T) == 2, std::int32_t, std::int64_t>;

template <class T, class From>
constexpr T Saturate(From value) {
  return static_cast<T>(std::min<From>(std::max<From>(value, std::numeric_limits<T>::min()),
                                       std::numeric_limits<T>::max()));
}

// value / 2^shift, with ties away from zero. The type has room for the half that this adds.
template <class T>
constexpr T RoundingShift(T value, int shift) {
  if (shift == 0) return value;
  return (value + (T{1} << (shift - 1)) - (value < 0 ? 1 : 0)) >> shift;
}

// a b, where all but the sign bit of T are b's fraction, and not both are -1. Ties go up.
template <class T>
constexpr T FractionProduct(T a, T b) {
  constexpr int kBits = std::numeric_limits<T>::digits;
  return static_cast<T>((Wide<T>{a} * b + (Wide<T>{1} << (kBits - 1))) >> kBits);
}

// A real factor that is not negative, as fraction 2^(exponent - 31).
struct Multiplier {
  std::int32_t fraction = 0;
  int exponent = 0;  // From -31 to 30.

  static Multiplier Of(double factor);

  std::int32_t Times(std::int32_t value) const {
    if (exponent > 0) {
      return FractionProduct(Saturate<std::int32_t>(std::int64_t{value} << exponent), fraction);
    }
    return static_cast<std::int32_t>(
        RoundingShift<std::int64_t>(FractionProduct(value, fraction), -exponent));
  }
  // For the 48-bit sums of 16-bit layers, with 16 bits of the fraction.
  std::int32_t TimesWide(std::int64_t value) const;
};

// These take x with `integer_bits` before the point, and give fractions, with the largest for 1.
std::int32_t ExpOfNegative(std::int32_t x, int integer_bits);
void ApplyLogistic(std::span<std::int16_t> x, int integer_bits);
void ApplyTanh(std::span<std::int16_t> x, int integer_bits);

std::int32_t ReciprocalOfOnePlus(std::int32_t fraction);

}  // namespace rondo::quantized

#endif  // RONDO_OPS_QUANTIZED_FIXED_POINT_H_
