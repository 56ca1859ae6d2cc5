// Reading and writing quantised tensors. Kernels compute on *steps*: codes less their zero point.
// They take a stretch of elements at a time, so that one kernel serves int8, uint8 and int16.

#ifndef RONDO_OPS_QUANTIZED_CODES_H_
#define RONDO_OPS_QUANTIZED_CODES_H_

#include <cstddef>
#include <cstdint>

#include "engine/op.h"

namespace rondo::quantized {

// The elements that a kernel holds on its stack.
inline constexpr int kStretch = 64;

inline int StretchAt(std::ptrdiff_t first, std::ptrdiff_t total) {
  return total - first < kStretch ? static_cast<int>(total - first) : kStretch;
}

constexpr bool IsCodeType(DType type) {
  return type == DType::kInt8 || type == DType::kUInt8 || type == DType::kInt16;
}
inline bool HoldsCodes(const Tensor& tensor) {
  return IsCodeType(tensor.type) && tensor.quantization != nullptr;
}
inline bool HasOneScale(const Tensor& tensor) {
  return tensor.quantization != nullptr && tensor.quantization->scales.size() == 1;
}

// The encoding of a tensor with one scale.
struct Codes {
  DType type = DType::kInt8;
  float scale = 1;
  int zero = 0;

  static Codes Of(DType type, const Quantization& quantization) {
    return {type, quantization.scales[0], quantization.zero_points[0]};
  }
  static Codes Of(const Tensor& tensor) { return Of(tensor.type, *tensor.quantization); }

  bool is_wide() const { return type == DType::kInt16; }
  int lowest() const { return is_wide() ? INT16_MIN : type == DType::kInt8 ? INT8_MIN : 0; }
  int highest() const { return lowest() + (is_wide() ? UINT16_MAX : UINT8_MAX); }

  // The steps of the elements first, first + stride and so on. Step is int32_t, or int16_t.
  template <class Step>
  void Load(const void* data, std::ptrdiff_t first, int count, Step* steps,
            std::ptrdiff_t stride = 1) const;

  bool operator==(const Codes& other) const = default;
};

// Where a kernel's results go: saturated to codes, and then through a table if there is one.
struct Sink {
  Codes codes;
  const std::uint8_t* table = nullptr;  // From the byte of a code to the byte to store.

  // An output of the node, with the activations that are merged into it.
  static Sink Of(PrepareContext& context, int output = 0);

  void Store(const std::int32_t* steps, int count, void* data, std::ptrdiff_t first) const;
};

}  // namespace rondo::quantized

#endif  // RONDO_OPS_QUANTIZED_CODES_H_
