#include "rondo/shape.h"

#include "base/error.h"

namespace rondo {

const char* NameOf(DType type) {
  // In the order of DType.
  static constexpr const char* kNames[] = {"float32", "float64", "float16", "bfloat16", "int8",
                                           "uint8",   "int16",   "int32",   "int64",    "bool"};
  return kNames[static_cast<int>(type)];
}

std::size_t Shape::size() const {
  std::size_t elements = 1;
  for (const int dim : *this) elements *= dim;
  return elements;
}

std::string Shape::ToString() const {
  std::string text = "[";
  for (int axis = 0; axis < rank_; ++axis) text += Format(axis == 0 ? "%d" : ",%d", dims_[axis]);
  return text + "]";
}

}  // namespace rondo
