// Arithmetic on two matrices, either of which may repeat a row or a column, for T = float or
// double.

#ifndef RONDO_KERNELS_BROADCAST_H_
#define RONDO_KERNELS_BROADCAST_H_

#include <cstdint>

#include "kernels/matmul.h"

namespace rondo::kernels {

enum class Combination : std::uint8_t {
  kAdd,
  kSubtract,
  kMultiply,
  kDivide,
  kMaximum,  // NaN wins in these two.
  kMinimum,
  kPrelu,  // a > 0 ? a : a b
};

// y [rows,columns] = a `how` b. Column strides are 0 or 1, and y is dense. It may be a dense input.
template <class T>
void Combine(Combination how, int rows, int columns, const Matrix<T>& a, const Matrix<T>& b, T* y);

}  // namespace rondo::kernels

#endif  // RONDO_KERNELS_BROADCAST_H_
