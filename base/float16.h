// IEEE 754 binary16: a sign, 5 bits of exponent and 10 of fraction.

#ifndef RONDO_BASE_FLOAT16_H_
#define RONDO_BASE_FLOAT16_H_

#include <algorithm>
#include <bit>
#include <cstdint>

namespace rondo {

// It makes no denormal float on the way, which the floating-point mode might flush.
inline float WidenFloat16(std::uint16_t bits) {
  const std::uint32_t rest = bits & 0x7fffU;
  // The exponent's bias grows from 15 to 127, and all ones stay all ones.
  const std::uint32_t rebias = rest < 0x7c00 ? 127 - 15 : 255 - 31;
  const float magnitude = rest < 0x400 ? static_cast<float>(rest) * 0x1p-24F
                                       : std::bit_cast<float>((rest << 13) + (rebias << 23));
  return (bits & 0x8000) != 0 ? -magnitude : magnitude;
}

// The nearest float16 or bfloat16, with ties to even.
inline std::uint16_t RoundToHalf(float value, bool bfloat16) {
  const auto bits = std::bit_cast<std::uint32_t>(value);
  const std::uint32_t sign = (bits >> 16) & 0x8000;
  const std::uint32_t magnitude = bits & 0x7fffffff;
  const auto rounded = [sign](std::uint32_t wide, int dropped) {
    const std::uint32_t below_half = (1U << (dropped - 1)) - 1;
    return static_cast<std::uint16_t>(sign |
                                      (wide + below_half + (wide >> dropped & 1)) >> dropped);
  };
  if (magnitude > 0x7f800000) return static_cast<std::uint16_t>(sign | 0x7fff);  // NaN in both.
  if (bfloat16) return rounded(magnitude, 16);
  const int exponent = static_cast<int>(magnitude >> 23) - 127;
  if (exponent > 15) return static_cast<std::uint16_t>(sign | 0x7c00);
  if (exponent >= -14) return rounded(magnitude - ((127U - 15) << 23), 13);
  // A subnormal counts units of 2^-24.
  return rounded((magnitude & 0x7fffff) | 0x800000, std::min(-1 - exponent, 25));
}

}  // namespace rondo

#endif  // RONDO_BASE_FLOAT16_H_
