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
  return RoundToHalf(value, /*bfloat16=*/type == DType::kBFloat16);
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
