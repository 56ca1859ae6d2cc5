#include "ops/quantized/fixed_point.h"

#include <cmath>

namespace rondo::quantized {
namespace {

template <class T>
constexpr int kBits = std::numeric_limits<T>::digits;
template <class T>
constexpr T kOne = std::numeric_limits<T>::max();

template <class T>
consteval T Fixed(double value, int integer_bits = 0) {
  const double scaled = value * static_cast<double>(std::int64_t{1} << (kBits<T> - integer_bits));
  return static_cast<T>(scaled + (value < 0 ? -0.5 : 0.5));
}

// The functions below are inlined and have no branches, so that the gates' loops vectorise.

// All ones if the value is negative, and otherwise 0.
template <class T>
T SignMask(std::int32_t value) {
  return static_cast<T>(static_cast<T>(value) >> kBits<T>);
}

template <class T>
T Choose(T mask, T a, T b) {
  return static_cast<T>(b ^ ((a ^ b) & mask));
}

// For x in [-1/4, 0): the Taylor series around -1/8, to the fourth power.
template <class T>
[[gnu::always_inline]] inline T ExpNearZero(T x) {
  constexpr T kAtCentre = Fixed<T>(0.8824969025845955);
  const auto d = static_cast<T>(x + Fixed<T>(0.125));
  const T d2 = FractionProduct(d, d);
  const auto high =
      static_cast<T>(RoundingShift(FractionProduct(d2, d2), 2) + FractionProduct(d2, d));
  const T rest = RoundingShift(static_cast<T>(FractionProduct(high, Fixed<T>(1.0 / 3)) + d2), 1);
  return Saturate<T>(Wide<T>{kAtCentre} + FractionProduct(kAtCentre, static_cast<T>(d + rest)));
}

// x is a rest in [-1/4, 0) less a whole number of quarters, each bit of which is one factor.
template <class T>
[[gnu::always_inline]] inline T Exp(T x, int integer_bits) {
  constexpr T kFactors[] = {Fixed<T>(0.7788007830714049),   Fixed<T>(0.6065306597126334),
                            Fixed<T>(0.36787944117144233),  Fixed<T>(0.1353352832366127),
                            Fixed<T>(0.01831563888873418),  Fixed<T>(3.3546262790251185e-4),
                            Fixed<T>(1.1253517471925912e-7)};
  constexpr int kFactorCount = std::size(kFactors);
  const int quarter_bits = kBits<T> - integer_bits - 2;
  const auto quarter = static_cast<T>(T{1} << quarter_bits);
  const auto rest = static_cast<T>((x & (quarter - 1)) - quarter);
  const auto quarters = static_cast<T>(static_cast<T>(rest - x) >> quarter_bits);
  T y = ExpNearZero(static_cast<T>(rest << integer_bits));
  for (int bit = 0; bit < kFactorCount; ++bit)
    y = Choose(SignMask<T>(quarters << (kBits<T> - bit)), FractionProduct(y, kFactors[bit]), y);
  y = Choose(SignMask<T>(quarters - (1 << kFactorCount)), y, T{0});
  return Choose(SignMask<T>(x), y, kOne<T>);
}

// 2 / (1 + fraction) with two integer bits, by Newton's method from the best linear guess.
template <class T>
[[gnu::always_inline]] inline T TwoOverOnePlus(T fraction) {
  const auto half = static_cast<T>((Wide<T>{fraction} + kOne<T> + 1) >> 1);
  auto y = static_cast<T>(Fixed<T>(48.0 / 17, 2) + FractionProduct(half, Fixed<T>(-32.0 / 17, 2)));
  for (int i = 0; i < 3; ++i) {
    const auto residual = static_cast<T>(Fixed<T>(1, 2) - FractionProduct(half, y));
    y = static_cast<T>(y + 4 * FractionProduct(y, residual));
  }
  return y;
}

std::int16_t MinusAbs(std::int16_t x) { return std::min(x, static_cast<std::int16_t>(-x)); }

std::int16_t BySign(std::int16_t x, std::int16_t negative, std::int16_t zero,
                    std::int16_t positive) {
  return Choose(SignMask<std::int16_t>(MinusAbs(x)),
                Choose(SignMask<std::int16_t>(x), negative, positive), zero);
}

}  // namespace

Multiplier Multiplier::Of(double factor) {
  constexpr std::int32_t kLargest = std::numeric_limits<std::int32_t>::max();
  if (!(factor < 0x1p30 - 0.25)) return {kLargest, 30};
  int exponent = 0;
  const std::int64_t fraction = std::llround(std::frexp(factor, &exponent) * 0x1p31);
  const int carry = fraction > kLargest ? 1 : 0;
  if (exponent + carry < -31) return {};
  return {static_cast<std::int32_t>(fraction >> carry), exponent + carry};
}

std::int32_t Multiplier::TimesWide(std::int64_t value) const {
  constexpr std::int64_t kLimit = std::int64_t{1} << 47;
  const std::int64_t product = std::clamp(value, -kLimit, kLimit) *
                               Saturate<std::int16_t>(RoundingShift<std::int64_t>(fraction, 16));
  const int shift = 15 - exponent;
  if (shift > 0)
    return Saturate<std::int32_t>((product + (std::int64_t{1} << (shift - 1))) >> shift);
  return Saturate<std::int32_t>(std::int64_t{Saturate<std::int32_t>(product)} << -shift);
}

std::int32_t ExpOfNegative(std::int32_t x, int integer_bits) { return Exp(x, integer_bits); }

std::int32_t ReciprocalOfOnePlus(std::int32_t fraction) {
  return Saturate<std::int32_t>(std::int64_t{2} * TwoOverOnePlus(fraction));
}

void ApplyLogistic(std::span<std::int16_t> x, int integer_bits) {
  for (std::int16_t& value : x) {
    const auto y = Saturate<std::int16_t>(2 * TwoOverOnePlus(Exp(MinusAbs(value), integer_bits)));
    value = BySign(value, static_cast<std::int16_t>(kOne<std::int16_t> - y),
                   Fixed<std::int16_t>(0.5), y);
  }
}

// tanh |x| = 2 / (1 + exp(-2 |x|)) - 1
void ApplyTanh(std::span<std::int16_t> x, int integer_bits) {
  for (std::int16_t& value : x) {
    const std::int16_t ratio = TwoOverOnePlus(Exp(MinusAbs(value), integer_bits + 1));
    const auto y = Saturate<std::int16_t>(4 * (ratio - Fixed<std::int16_t>(1, 2)));
    value = BySign(value, static_cast<std::int16_t>(-y), 0, y);
  }
}

}  // namespace rondo::quantized
