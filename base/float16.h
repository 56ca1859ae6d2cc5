// IEEE 754 binary16: a sign, 5 bits of exponent and 10 of fraction.

#ifndef RONDO_BASE_FLOAT16_H_
#define RONDO_BASE_FLOAT16_H_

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

}  // namespace rondo

#endif  // RONDO_BASE_FLOAT16_H_
