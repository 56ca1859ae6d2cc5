// Arithmetic on shapes and types, checked wherever the numbers may come from a file.

#ifndef RONDO_BASE_SHAPE_MATH_H_
#define RONDO_BASE_SHAPE_MATH_H_

#include <cstdint>
#include <span>
#include <type_traits>

#include "rondo/dtype.h"
#include "rondo/shape.h"
#include "rondo/status.h"

namespace rondo {

#if RONDO_COMPILER
// The most elements in one tensor. Any index into a tensor therefore fits an int.
inline constexpr std::int64_t kMaxElements = std::int64_t{1} << 28;

// Refuses too high a rank, a negative dimension and more than kMaxElements elements.
Result<Shape> MakeShape(std::span<const std::int64_t> dims);
Status CheckShape(const Shape& shape);

// The product of dimensions [first, last).
int Product(const Shape& shape, int first, int last);
// The row-major stride of each axis, in elements.
Shape StridesOf(const Shape& shape);
Shape WithoutAxis(const Shape& shape, int axis);
Shape WithoutOnes(const Shape& shape);
// `shape` with a new axis before `axis`. Its rank must be below the maximum.
Shape WithAxis(const Shape& shape, int axis, int dim);

// NumPy's broadcasting.
Result<Shape> Broadcast(const Shape& a, const Shape& b);
// Maps an axis in [-rank, rank) to [0, rank).
Result<int> ResolveAxis(std::int64_t axis, int rank);
#endif  // RONDO_COMPILER

constexpr std::size_t RoundUp(std::size_t value, std::size_t multiple) {
  return (value + multiple - 1) / multiple * multiple;
}

// Sums and products of sizes stick at SIZE_MAX, which every limit then refuses.
inline std::size_t SaturatingAdd(std::size_t a, std::size_t b) {
  std::size_t sum = 0;
  return __builtin_add_overflow(a, b, &sum) ? SIZE_MAX : sum;
}
inline std::size_t SaturatingMultiply(std::size_t a, std::size_t b) {
  std::size_t product = 0;
  return __builtin_mul_overflow(a, b, &product) ? SIZE_MAX : product;
}
inline std::size_t SaturatingRoundUp(std::size_t value, std::size_t multiple) {
  return SaturatingAdd(value, (multiple - value % multiple) % multiple);
}

// The types that ops compute in; float16 and bfloat16 are for storage only.
constexpr bool IsReal(DType type) { return type == DType::kFloat32 || type == DType::kFloat64; }
constexpr bool IsIndex(DType type) { return type == DType::kInt32 || type == DType::kInt64; }

template <class T>
constexpr DType DTypeOf() {
  if constexpr (std::is_same_v<T, float>) return DType::kFloat32;
  if constexpr (std::is_same_v<T, double>) return DType::kFloat64;
  if constexpr (std::is_same_v<T, bool>) return DType::kBool;
  if constexpr (std::is_same_v<T, std::uint8_t>) return DType::kUInt8;
  if constexpr (sizeof(T) == 1) return DType::kInt8;
  if constexpr (sizeof(T) == 2) return DType::kInt16;
  return sizeof(T) == 4 ? DType::kInt32 : DType::kInt64;
}

}  // namespace rondo

#endif  // RONDO_BASE_SHAPE_MATH_H_
