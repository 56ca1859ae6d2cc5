// The caller's arrays, with their type and length, so that every call can check them.

#ifndef RONDO_BUFFER_H_
#define RONDO_BUFFER_H_

#include <cstddef>
#include <cstdint>
#include <iterator>
#include <type_traits>

#include "rondo/shape.h"

#pragma GCC visibility push(default)

namespace rondo {
namespace internal {

constexpr DType TypeAt(const float*) { return DType::kFloat32; }
constexpr DType TypeAt(const std::int8_t*) { return DType::kInt8; }
constexpr DType TypeAt(const std::uint8_t*) { return DType::kUInt8; }
constexpr DType TypeAt(const std::int16_t*) { return DType::kInt16; }
constexpr DType TypeAt(const int*) { return DType::kInt32; }
constexpr DType TypeAt(const long*) { return sizeof(long) == 4 ? DType::kInt32 : DType::kInt64; }
constexpr DType TypeAt(const long long*) { return DType::kInt64; }
constexpr DType TypeAt(const bool*) { return DType::kBool; }

}  // namespace internal

// Converts from a vector, an array or a span, which must outlive it. `Void` is void or const void.
template <class Void>
struct BasicBuffer {
  BasicBuffer() = default;
  BasicBuffer(DType element_type, Void* elements, std::size_t count)
      : type(element_type), data(elements), size(count) {}
  template <class Range>
  requires requires(Range& range) { internal::TypeAt(std::data(range)); }
  BasicBuffer(Range&& range)
      : type(internal::TypeAt(std::data(range))), data(std::data(range)), size(std::size(range)) {}

  DType type = DType::kFloat32;
  Void* data = nullptr;
  std::size_t size = 0;  // In elements.
};

using Buffer = BasicBuffer<void>;
using ConstBuffer = BasicBuffer<const void>;

}  // namespace rondo

#pragma GCC visibility pop

#endif  // RONDO_BUFFER_H_
