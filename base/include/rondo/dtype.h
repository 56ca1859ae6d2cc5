// The types of a tensor's elements.

#ifndef RONDO_DTYPE_H_
#define RONDO_DTYPE_H_

#include <cstddef>
#include <cstdint>

#pragma GCC visibility push(default)

namespace rondo {

enum class DType : std::uint8_t {
  kFloat32 = 0,
  kFloat64 = 1,
  kFloat16 = 2,
  kBFloat16 = 3,
  kInt8 = 4,
  kUInt8 = 5,
  kInt16 = 6,
  kInt32 = 7,
  kInt64 = 8,
  kBool = 9,  // One byte; any value but 0 is true.
};

constexpr std::size_t SizeOf(DType type) {
  switch (type) {
    case DType::kFloat64:
    case DType::kInt64:
      return 8;
    case DType::kFloat32:
    case DType::kInt32:
      return 4;
    case DType::kFloat16:
    case DType::kBFloat16:
    case DType::kInt16:
      return 2;
    default:
      return 1;
  }
}

}  // namespace rondo

#pragma GCC visibility pop

#endif  // RONDO_DTYPE_H_
