// Fixed-point arithmetic. Each rounding is where TFLite's reference kernels have it, because one
// code of difference before an activation can be several after it.

#ifndef RONDO_KERNELS_INTEGER_FIXED_POINT_H_
#define RONDO_KERNELS_INTEGER_FIXED_POINT_H_

#include <algorithm>
#include <cstdint>
#include <limits>

namespace rondo::kernels {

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

// a b, where all but the sign bit are b's fraction, and not both are -1. Ties go up.
constexpr std::int16_t FractionProduct(std::int16_t a, std::int16_t b) {
  return static_cast<std::int16_t>((std::int32_t{a} * b + (1 << 14)) >> 15);
}
constexpr std::int32_t FractionProduct(std::int32_t a, std::int32_t b) {
  return static_cast<std::int32_t>((std::int64_t{a} * b + (1 << 30)) >> 31);
}

// A real factor that is not negative, as fraction 2^(exponent - 31). The default is 1.
struct Multiplier {
  std::int32_t fraction = 1 << 30;
  std::int32_t exponent = 1;  // From -31 to 30.

#if RONDO_COMPILER
  static Multiplier Of(double factor);
#endif  // RONDO_COMPILER

  // It rounds twice. A result beyond 2^29 may fall short, which no code can tell.
  std::int32_t Times(std::int32_t value) const {
    if (exponent >= 0) {
      const std::int32_t highest = INT32_MAX >> exponent;
      return FractionProduct(std::clamp<std::int32_t>(value, ~highest, highest) << exponent,
                             fraction);
    }
    const std::int32_t product = FractionProduct(value, fraction);
    const std::int32_t halves = (product + (product >> 31)) >> (-exponent - 1);
    return (halves >> 1) + (halves & 1);
  }
  // For the 48-bit sums of 16-bit layers, with short_fraction() for the fraction.
  std::int32_t TimesWide(std::int64_t value) const;
  std::int16_t short_fraction() const {
    return Saturate<std::int16_t>(RoundingShift<std::int64_t>(fraction, 16));
  }
};

// A multiplier for each of some channels.
struct Scaling {
  Scaling From(int channel) const {
    if (fractions == nullptr) return *this;
    return {shared, grows, fractions + channel, exponents + channel};
  }
  Multiplier At(int channel) const {
    return fractions != nullptr ? Multiplier{fractions[channel], exponents[channel]} : shared;
  }

  Multiplier shared;  // For all, unless there are `fractions` and `exponents`.
  bool grows = true;  // False promises that no exponent is positive.
  const std::int32_t* fractions = nullptr;
  const std::int32_t* exponents = nullptr;
};

inline Scaling ScalingBy(const Multiplier& multiplier) {
  return {multiplier, multiplier.exponent > 0};
}

}  // namespace rondo::kernels

#endif  // RONDO_KERNELS_INTEGER_FIXED_POINT_H_
