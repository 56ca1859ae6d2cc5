#include "ops/common/element.h"

#include <algorithm>
#include <bit>
#include <climits>

#include "base/float16.h"

namespace rondo {

std::int64_t LoadInteger(const void* data, DType type, std::ptrdiff_t index) {
  switch (type) {
    case DType::kInt32:
      return static_cast<const std::int32_t*>(data)[index];
    case DType::kInt64:
      return static_cast<const std::int64_t*>(data)[index];
    case DType::kInt16:
      return static_cast<const std::int16_t*>(data)[index];
    case DType::kInt8:
      return static_cast<const std::int8_t*>(data)[index];
    case DType::kUInt8:
      return static_cast<const std::uint8_t*>(data)[index];
    default:
      return static_cast<const std::uint8_t*>(data)[index] != 0 ? 1 : 0;
  }
}

void StoreInteger(void* data, DType type, std::ptrdiff_t index, std::int64_t value) {
  switch (type) {
    case DType::kInt32:
      static_cast<std::int32_t*>(data)[index] = static_cast<std::int32_t>(value);
      break;
    case DType::kInt64:
      static_cast<std::int64_t*>(data)[index] = value;
      break;
    case DType::kInt16:
      static_cast<std::int16_t*>(data)[index] = static_cast<std::int16_t>(value);
      break;
    case DType::kBool:
      static_cast<std::uint8_t*>(data)[index] = value != 0 ? 1 : 0;
      break;
    default:
      static_cast<std::uint8_t*>(data)[index] = static_cast<std::uint8_t>(value);
  }
}

float WidenHalf(std::uint16_t bits, DType type) {
  if (type == DType::kBFloat16) return std::bit_cast<float>(std::uint32_t{bits} << 16);
  return WidenFloat16(bits);
}

std::uint16_t NarrowToHalf(float value, DType type) {
  const auto bits = std::bit_cast<std::uint32_t>(value);
  const std::uint32_t sign = (bits >> 16) & 0x8000;
  const std::uint32_t magnitude = bits & 0x7fffffff;
  const auto rounded = [sign](std::uint32_t wide, int dropped) {
    const std::uint32_t below_half = (1U << (dropped - 1)) - 1;
    return static_cast<std::uint16_t>(sign |
                                      (wide + below_half + (wide >> dropped & 1)) >> dropped);
  };
  if (magnitude > 0x7f800000) return static_cast<std::uint16_t>(sign | 0x7fff);  // NaN in both.
  if (type == DType::kBFloat16) return rounded(magnitude, 16);
  const int exponent = static_cast<int>(magnitude >> 23) - 127;
  if (exponent > 15) return static_cast<std::uint16_t>(sign | 0x7c00);
  if (exponent >= -14) return rounded(magnitude - ((127U - 15) << 23), 13);
  // A subnormal counts units of 2^-24.
  return rounded((magnitude & 0x7fffff) | 0x800000, std::min(-1 - exponent, 25));
}

IntegerLimits LimitsOf(DType type) {
  if (type == DType::kUInt8) return {0, UINT8_MAX};
  const std::int64_t highest = INT64_MAX >> (64 - 8 * SizeOf(type));
  return {-highest - 1, highest};
}

int SaturateToInt(std::int64_t value) {
  return static_cast<int>(std::clamp<std::int64_t>(value, INT_MIN, INT_MAX));
}

}  // namespace rondo
