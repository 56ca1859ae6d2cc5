// Copying between layouts, for T = float or double. It moves bits and computes nothing.

#ifndef RONDO_KERNELS_LAYOUT_H_
#define RONDO_KERNELS_LAYOUT_H_

#include "kernels/matmul.h"

namespace rondo::kernels {

// to [rows,columns] = from, which it does not overlap. Fastest where either stride of `from` is 1,
// so for slices and transposes, or where its column stride is 0.
template <class T>
void CopyMatrix(int rows, int columns, const Matrix<T>& from, Rows<T> to);

}  // namespace rondo::kernels

#endif  // RONDO_KERNELS_LAYOUT_H_
