// How quantised tensors hold their elements. Kernels compute on *steps*: codes less their zero
// point.

#ifndef RONDO_KERNELS_INTEGER_FORMAT_H_
#define RONDO_KERNELS_INTEGER_FORMAT_H_

#include <cstddef>
#include <cstdint>

namespace rondo::kernels {

// No vector has more 32-bit lanes. Where a kernel says that an array is *padded*, it may touch as
// many elements as that past the end, or up to the next multiple of it.
inline constexpr int kMostLanes = 16;

// `multiple` is a power of two.
constexpr int Padded(int count, int multiple = kMostLanes) {
  return (count + multiple - 1) & -multiple;
}

enum class CodeType : std::uint8_t { kInt8, kUInt8, kInt16 };

struct CodeFormat {
  bool is_wide() const { return type == CodeType::kInt16; }
  std::int32_t lowest() const {
    return is_wide() ? INT16_MIN : type == CodeType::kInt8 ? INT8_MIN : 0;
  }
  std::int32_t highest() const { return lowest() + (is_wide() ? UINT16_MAX : UINT8_MAX); }

  std::ptrdiff_t BytesOf(std::ptrdiff_t count) const { return is_wide() ? 2 * count : count; }
  const std::byte* At(const void* codes, std::ptrdiff_t index) const {
    return static_cast<const std::byte*>(codes) + BytesOf(index);
  }
  std::byte* At(void* codes, std::ptrdiff_t index) const {
    return static_cast<std::byte*>(codes) + BytesOf(index);
  }

  CodeType type = CodeType::kInt8;
  std::int32_t zero = 0;
};

// Results saturate at the steps `low` and `high`, which the format can hold.
struct CodeRange {
  static CodeRange Whole(const CodeFormat& format) {
    return {format, format.lowest() - format.zero, format.highest() - format.zero};
  }

  CodeFormat format;
  std::int32_t low = 0;
  std::int32_t high = 0;
};

}  // namespace rondo::kernels

#endif  // RONDO_KERNELS_INTEGER_FORMAT_H_
