// Quantised tensors, as the compiler sees them.

#ifndef RONDO_OPS_QUANTIZED_CODES_H_
#define RONDO_OPS_QUANTIZED_CODES_H_

#include "engine/op.h"
#include "kernels/integer/format.h"

namespace rondo::quantized {

#if RONDO_COMPILER
constexpr bool IsCodeType(DType type) {
  return type == DType::kInt8 || type == DType::kUInt8 || type == DType::kInt16;
}
inline bool HoldsCodes(const Tensor& tensor) {
  return IsCodeType(tensor.type) && tensor.quantization != nullptr;
}
inline bool HasOneScale(const Tensor& tensor) {
  return tensor.quantization != nullptr && tensor.quantization->scales.size() == 1;
}

// The encoding of a tensor with one scale, or of its first channel.
struct Codes {
  DType type = DType::kInt8;
  float scale = 1;
  int zero = 0;

  static Codes Of(DType type, const Quantization& quantization) {
    return {type, quantization.scales[0], quantization.zero_points[0]};
  }
  static Codes Of(const Tensor& tensor) { return Of(tensor.type, *tensor.quantization); }

  bool is_wide() const { return type == DType::kInt16; }
  kernels::CodeFormat format() const {
    using enum kernels::CodeType;
    return {is_wide() ? kInt16 : type == DType::kInt8 ? kInt8 : kUInt8, zero};
  }
  kernels::CodeRange range() const { return kernels::CodeRange::Whole(format()); }
  int lowest() const { return format().lowest(); }
  int highest() const { return format().highest(); }

  bool operator==(const Codes& other) const = default;
};
#endif  // RONDO_COMPILER

}  // namespace rondo::quantized

#endif  // RONDO_OPS_QUANTIZED_CODES_H_
