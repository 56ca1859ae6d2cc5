// A tensor of a graph: its type and shape, and its elements if they are known.

#ifndef RONDO_ENGINE_TENSOR_H_
#define RONDO_ENGINE_TENSOR_H_

#include <cassert>
#include <cmath>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/bytes.h"
#include "base/hybrid.h"
#include "base/shape_math.h"

namespace rondo {

// real = scale * (code - zero point), with one pair in all or one per index of `axis`.
struct Quantization {
  std::vector<float> scales;
  std::vector<int> zero_points;  // As many as scales.
  int axis = 0;
  InputRounding input_rounding = InputRounding::kExact;  // In the layers that have these weights.

  bool operator==(const Quantization& other) const = default;
};

// What a reader may give a Quantization and put in it, so that every writer can save it.
constexpr bool MayHoldCodes(DType type) { return type >= DType::kInt8 && type <= DType::kInt64; }
inline bool IsStorableScale(float scale) { return std::isfinite(scale) && scale >= 0; }
inline bool IsStorableZeroPoint(std::int64_t zero) {
  return zero >= INT16_MIN && zero <= INT16_MAX;
}

enum class Storage : std::uint8_t {
  kComputed,   // An input of a block or an output of a node.
  kConstant,   // `data` belongs to the model.
  kFolded,     // `data` was worked out while specialising.
  kTrainable,  // `data` is only the starting value. Specialised graphs alone have these two.
};

struct Provenance;  // engine/provenance.h

struct Tensor {
  std::string name;
  DType type = DType::kFloat32;
  Storage storage = Storage::kComputed;
  // A bit per axis that takes other sizes too. `shape` then holds an example.
  std::uint8_t dynamic_axes = 0;
  // No trial reached the node that computes it, as in an arm that is never taken. That node may be
  // invalid, and the type and the shape mean nothing.
  bool unchecked = false;
  Shape shape;
  Bytes data;  // Exactly byte_size() bytes, aligned for `type`.
  std::shared_ptr<const Quantization> quantization;
  // For a constant of real numbers, which elements of the user's file it holds.
  std::shared_ptr<const Provenance> provenance;

  bool is_constant() const { return storage == Storage::kConstant || storage == Storage::kFolded; }
  bool is_dynamic(int axis) const { return ((dynamic_axes >> axis) & 1) != 0; }
  std::size_t byte_size() const { return shape.size() * SizeOf(type); }

  template <class T>
  std::span<const T> values() const {
    assert(sizeof(T) == SizeOf(type));
    return {reinterpret_cast<const T*>(data.data()), data.size() / sizeof(T)};
  }
};

// A constant that shares `data`.
Tensor MakeConstant(DType type, const Shape& shape, Bytes data);

// A constant that holds a copy of `values`.
template <class T>
Tensor MakeConstant(const Shape& shape, const std::vector<T>& values) {
  return MakeConstant(DTypeOf<T>(), shape, Bytes::Copy(std::as_bytes(std::span(values))));
}

// The elements of an int32 or int64 tensor with data.
std::vector<std::int64_t> IntsOf(const Tensor& tensor);

// "float32[1,60,3]"
std::string Describe(const Tensor& tensor);

}  // namespace rondo

#endif  // RONDO_ENGINE_TENSOR_H_
