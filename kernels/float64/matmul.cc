// The double product, which serves the gradient checker and is the float one's reference.

#include "kernels/matmul.h"

#include <Eigen/Core>

namespace rondo::kernels {

void MatMulUnpacked(const Product<double>& p) {
  using Array = Eigen::Map<Eigen::ArrayXd>;
  using ConstArray = Eigen::Map<const Eigen::ArrayXd>;
  for (int row = 0; row < p.rows; ++row) {
    Array c(p.c[row], p.columns);
    if (p.addend.data != nullptr) {
      c = ConstArray(p.addend[row], p.columns);
    } else {
      c.setZero();
    }
    if (p.depth == 0) continue;
    if (p.a.column_stride == 1 && p.b.row_stride == 1) {
      const ConstArray a(p.a.At(row, 0), p.depth);
      for (int j = 0; j < p.columns; ++j) c[j] += (a * ConstArray(p.b.At(0, j), p.depth)).sum();
      continue;
    }
    for (int k = 0; k < p.depth; ++k) {
      for (int j = 0; j < p.columns; ++j) c[j] += *p.a.At(row, k) * *p.b.At(k, j);
    }
  }
}

}  // namespace rondo::kernels
