// Single elements of a type that is known only at run time. One kernel built on these serves all
// the integer types, which matter for indices and shapes and not for speed.

#ifndef RONDO_OPS_COMMON_ELEMENT_H_
#define RONDO_OPS_COMMON_ELEMENT_H_

#include <cmath>
#include <cstddef>
#include <cstdint>

#include "base/shape_math.h"

namespace rondo {

// A bit per DType.
using TypeSet = unsigned;
constexpr TypeSet TypeBit(DType type) { return 1U << static_cast<int>(type); }
inline constexpr TypeSet kRealTypes = TypeBit(DType::kFloat32);
inline constexpr TypeSet kIndexTypes = TypeBit(DType::kInt32) | TypeBit(DType::kInt64);
inline constexpr TypeSet kNumberTypes = kRealTypes | kIndexTypes;
inline constexpr TypeSet kBoolType = TypeBit(DType::kBool);

constexpr bool IsHalf(DType type) { return type == DType::kFloat16 || type == DType::kBFloat16; }
constexpr bool IsFloating(DType type) { return IsReal(type) || IsHalf(type); }

// For the integer types and bool. Storing keeps the low bits, or for bool whether any is set.
std::int64_t LoadInteger(const void* data, DType type, std::ptrdiff_t index);
void StoreInteger(void* data, DType type, std::ptrdiff_t index, std::int64_t value);

// For float16 and bfloat16. Narrowing rounds to the nearest, and ties to even.
float WidenHalf(std::uint16_t bits, DType type);
std::uint16_t NarrowToHalf(float value, DType type);

struct IntegerLimits {
  std::int64_t lowest;
  std::int64_t highest;
};
IntegerLimits LimitsOf(DType type);

// For any type, where T is the program's real type. Storing into an integer rounds towards zero and
// saturates, and NaN gives 0.
template <class T>
T LoadReal(const void* data, DType type, std::ptrdiff_t index) {
  if (IsHalf(type)) return WidenHalf(static_cast<const std::uint16_t*>(data)[index], type);
  if (IsReal(type)) return static_cast<const T*>(data)[index];
  return static_cast<T>(LoadInteger(data, type, index));
}

template <class T>
std::int64_t Truncate(T value, DType type) {
  if (type == DType::kBool) return value != 0 ? 1 : 0;
  if (std::isnan(value)) return 0;
  const auto [lowest, highest] = LimitsOf(type);
  if (value <= static_cast<T>(lowest)) return lowest;
  if (value >= static_cast<T>(highest)) return highest;
  return static_cast<std::int64_t>(value);
}

template <class T>
void StoreReal(void* data, DType type, std::ptrdiff_t index, T value) {
  if (IsHalf(type)) {
    static_cast<std::uint16_t*>(data)[index] = NarrowToHalf(static_cast<float>(value), type);
  } else if (IsReal(type)) {
    static_cast<T*>(data)[index] = value;
  } else {
    StoreInteger(data, type, index, Truncate(value, type));
  }
}

// Two's complement arithmetic, where C++ leaves overflow undefined.
constexpr std::int64_t WrappingAdd(std::uint64_t a, std::uint64_t b) {
  return static_cast<std::int64_t>(a + b);
}
constexpr std::int64_t WrappingSubtract(std::uint64_t a, std::uint64_t b) {
  return static_cast<std::int64_t>(a - b);
}
constexpr std::int64_t WrappingMultiply(std::uint64_t a, std::uint64_t b) {
  return static_cast<std::int64_t>(a * b);
}

// The nearest int, for messages and for values whose size is checked afterwards.
int SaturateToInt(std::int64_t value);

}  // namespace rondo

#endif  // RONDO_OPS_COMMON_ELEMENT_H_
