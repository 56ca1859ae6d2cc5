// A shape as an op's parameters hold it: plain numbers.

#ifndef RONDO_OPS_COMMON_DIMS_H_
#define RONDO_OPS_COMMON_DIMS_H_

#include <array>

#include "rondo/shape.h"

namespace rondo {

struct Dims {
  static constexpr int kMaxRank = 8;

#if RONDO_COMPILER
  static_assert(kMaxRank == Shape::kMaxRank);
  static Dims Of(const Shape& shape) {
    Dims dims;
    for (const int size : shape) dims.push_back(size);
    return dims;
  }
  Shape ToShape() const {
    Shape shape;
    for (int axis = 0; axis < count; ++axis) shape.push_back(sizes[axis]);
    return shape;
  }
#endif  // RONDO_COMPILER

  int rank() const { return count; }
  int operator[](int axis) const { return sizes[axis]; }
  int& operator[](int axis) { return sizes[axis]; }
  void push_back(int dim) { sizes[count++] = dim; }
  // The number of elements.
  int size() const {
    int elements = 1;
    for (int axis = 0; axis < count; ++axis) elements *= sizes[axis];
    return elements;
  }

  int count = 0;
  std::array<int, kMaxRank> sizes = {};
};

}  // namespace rondo

#endif  // RONDO_OPS_COMMON_DIMS_H_
