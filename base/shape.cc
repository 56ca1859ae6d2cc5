#include "rondo/shape.h"

#include "base/error.h"

namespace rondo {
namespace {

struct TypeInfo {
  const char* name;
  std::uint8_t size;
};

// In the order of DType.
constexpr TypeInfo kTypes[] = {{"float32", 4}, {"float64", 8}, {"float16", 2}, {"bfloat16", 2},
                               {"int8", 1},    {"uint8", 1},   {"int16", 2},   {"int32", 4},
                               {"int64", 8},   {"bool", 1}};

}  // namespace

std::size_t SizeOf(DType type) { return kTypes[static_cast<int>(type)].size; }

const char* NameOf(DType type) { return kTypes[static_cast<int>(type)].name; }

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
