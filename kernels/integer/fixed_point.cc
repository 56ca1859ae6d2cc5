#include "kernels/integer/fixed_point.h"

#include <cmath>

namespace rondo::kernels {

#if RONDO_COMPILER
Multiplier Multiplier::Of(double factor) {
  constexpr std::int32_t kLargest = std::numeric_limits<std::int32_t>::max();
  if (!(factor < 0x1p30 - 0.25)) return {kLargest, 30};
  int exponent = 0;
  const std::int64_t fraction = std::llround(std::frexp(factor, &exponent) * 0x1p31);
  const int carry = fraction > kLargest ? 1 : 0;
  if (exponent + carry < -31) return {0, 0};
  return {static_cast<std::int32_t>(fraction >> carry), exponent + carry};
}
#endif  // RONDO_COMPILER

std::int32_t Multiplier::TimesWide(std::int64_t value) const {
  constexpr std::int64_t kLimit = std::int64_t{1} << 47;
  const std::int64_t product = std::clamp(value, -kLimit, kLimit) * short_fraction();
  const int shift = 15 - exponent;
  if (shift > 0)
    return Saturate<std::int32_t>((product + (std::int64_t{1} << (shift - 1))) >> shift);
  return Saturate<std::int32_t>(std::int64_t{Saturate<std::int32_t>(product)} << -shift);
}

}  // namespace rondo::kernels
