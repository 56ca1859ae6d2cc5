// Shapes. All tensors are dense and row-major.

#ifndef RONDO_SHAPE_H_
#define RONDO_SHAPE_H_

#include <array>
#include <cassert>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <string>

#include "rondo/dtype.h"

#pragma GCC visibility push(default)

namespace rondo {

const char* NameOf(DType type);  // As NumPy spells it: "float32".

// Up to kMaxRank dimensions, held inline. Rank 0 is a scalar.
class Shape {
 public:
  static constexpr int kMaxRank = 8;

  Shape() = default;
  Shape(std::initializer_list<int> dims) {
    for (const int dim : dims) push_back(dim);
  }

  int rank() const { return rank_; }
  int operator[](int axis) const { return dims_[axis]; }
  int& operator[](int axis) { return dims_[axis]; }
  int back() const { return dims_[rank_ - 1]; }
  const int* begin() const { return dims_.data(); }
  const int* end() const { return dims_.data() + rank_; }
  void push_back(int dim) {
    assert(rank_ < kMaxRank);
    dims_[rank_++] = dim;
  }

  // The number of elements.
  std::size_t size() const;
  std::string ToString() const;  // "[1,60,3]"

  bool operator==(const Shape& other) const = default;

 private:
  std::array<int, kMaxRank> dims_ = {};
  int rank_ = 0;
};

}  // namespace rondo

#pragma GCC visibility pop

#endif  // RONDO_SHAPE_H_
