// Matrix products, for T = float or double. They never allocate.

#ifndef RONDO_KERNELS_MATMUL_H_
#define RONDO_KERNELS_MATMUL_H_

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "kernels/core.h"

namespace rondo::kernels {

// Rows of adjacent elements. A stride counts elements, and may be zero or negative.
template <class T>
struct Rows {
  T* data = nullptr;
  std::ptrdiff_t stride = 0;

  T* operator[](std::ptrdiff_t row) const { return data + row * stride; }
  // The window whose corner is at (row, column). An absent matrix stays absent.
  Rows From(std::ptrdiff_t row, std::ptrdiff_t column = 0) const {
    return {data != nullptr ? (*this)[row] + column : nullptr, stride};
  }
  operator Rows<const T>() const { return {data, stride}; }
};

// A read-only matrix with element (i, j) at data[i * row_stride + j * column_stride].
template <class T>
struct Matrix {
  const T* data = nullptr;
  std::ptrdiff_t row_stride = 0;
  std::ptrdiff_t column_stride = 1;

  const T* At(std::ptrdiff_t row, std::ptrdiff_t column) const {
    return data + row * row_stride + column * column_stride;
  }
  Matrix From(std::ptrdiff_t row, std::ptrdiff_t column) const {
    return {At(row, column), row_stride, column_stride};
  }
  Matrix Transposed() const { return {data, column_stride, row_stride}; }
};

// How Pack lays out a right-hand side. The default stands for a matrix that is not packed.
struct Packing {
  // Which of kPackedKernels takes this layout, chosen once so that a small product goes straight to
  // its work.
  int kernel = 0;
  int panel_vectors = 0;
  std::uint32_t size = 0;  // In elements.
  Operands operands = Operands::kFloat32;

  explicit operator bool() const { return RONDO_COMPILER && kForLargeCores && size > 0; }
};

// c [rows,columns] = addend + a [rows,depth] b [depth,columns]
//
//   // y = x w^T + bias, for w [out,in]
//   MatMul<float>({.rows = n, .columns = out, .depth = in,
//                  .a = {x, in}, .b = {w, 1, in}, .c = {y, out}, .addend = {bias, 0}});
//   // dw += dy^T x
//   MatMul<float>({.rows = out, .columns = in, .depth = n,
//                  .a = {dy, 1, out}, .b = {x, in}, .c = {dw, in}, .addend = {dw, in}});
template <class T>
struct Product {
  int rows = 0;
  int columns = 0;
  int depth = 0;
  Matrix<T> a;
  Matrix<T> b;  // With a packing, only `data` counts: it is what Pack wrote.
  Rows<T> c;    // Overlaps neither a nor b.
  // Absent to overwrite c, one row with stride 0 for a bias, or c itself to accumulate.
  Rows<const T> addend;
  Packing packing;
  // Reads a packed b from its end. A caller that applies one matrix again and again alternates
  // this, to start on the part that is still in the cache. The result is the same to the bit.
  bool from_end = false;
};

#if RONDO_COMPILER
using PackedProduct = void (*)(const Product<float>& product);
extern const PackedProduct kPackedKernels[];
#endif  // RONDO_COMPILER

void MatMulUnpacked(const Product<float>& product);
void MatMulUnpacked(const Product<double>& product);

template <class T>
void MatMul(const Product<T>& product) {
#if RONDO_COMPILER
  if constexpr (std::is_same_v<T, float>) {
    if (product.packing) return kPackedKernels[product.packing.kernel](product);
  }
#endif  // RONDO_COMPILER
  MatMulUnpacked(product);
}

#if RONDO_COMPILER
// The layout of b [depth,columns] that is fastest for products of about `rows` rows. Any number of
// rows works with it. It is the empty packing where a copy would gain nothing: for double, on the
// portable target, and for very few columns. A large b gets the core's operands, whatever the rows.
template <class T>
Packing ChoosePacking(int /*rows*/, int /*columns*/, int /*depth*/, const Core& /*core*/) {
  return {};
}
template <>
Packing ChoosePacking<float>(int rows, int columns, int depth, const Core& core);
#endif  // RONDO_COMPILER

// Writes packing.size elements, best at an address aligned to 64 bytes. `packing` is not empty.
template <class T>
void Pack(const Packing& /*packing*/, int /*columns*/, int /*depth*/, const Matrix<T>& /*b*/,
          T* /*packed*/) {}
#if RONDO_COMPILER
template <>
void Pack(const Packing& packing, int columns, int depth, const Matrix<float>& b, float* packed);
#endif  // RONDO_COMPILER

// sums [columns] += the sum of x's rows: the gradient of a bias.
template <class T>
void AddColumnSums(int rows, int columns, Rows<const T> x, T* sums) {
  static constexpr T kOne = 1;
  MatMul<T>({1, columns, rows, {&kOne, 0, 0}, {x.data, x.stride}, {sums}, {sums}});
}

}  // namespace rondo::kernels

#endif  // RONDO_KERNELS_MATMUL_H_
