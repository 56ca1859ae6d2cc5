// Matrix products with weights that are stored as float16 or int8, for T = float or double. They
// never allocate, and never hold more than a small block of the weights in a wider type.

#ifndef RONDO_KERNELS_NARROW_MATMUL_H_
#define RONDO_KERNELS_NARROW_MATMUL_H_

#include <bit>
#include <cstddef>
#include <cstdint>

#include "base/float16.h"
#include "kernels/matmul.h"

namespace rondo::kernels {

// w [outputs,inputs]: float16, or int8 codes that a scale turns into real numbers.
struct NarrowMatrix {
  const void* data = nullptr;
  int outputs = 0;
  int inputs = 0;
  int stride = 0;                 // From row to row, in elements.
  const float* scales = nullptr;  // Null for float16.
  int scale_stride = 0;           // 1 if each row has its own scale, 0 if all share one.

  bool is_int8() const { return scales != nullptr; }
  float ScaleOf(int row) const { return is_int8() ? scales[row * scale_stride] : 1; }
  const std::int8_t* Codes(std::ptrdiff_t row) const {
    return static_cast<const std::int8_t*>(data) + row * stride;
  }
  const std::uint16_t* Halves(std::ptrdiff_t row) const {
    return static_cast<const std::uint16_t*>(data) + row * stride;
  }
  // The window of `rows` by `columns` whose corner is at (row, column).
  NarrowMatrix Part(int row, int column, int rows, int columns) const {
    if (!is_int8()) return {Halves(row) + column, rows, columns, stride};
    return {Codes(row) + column, rows, columns, stride, scales + row * scale_stride, scale_stride};
  }
};

// Writes all of w as real numbers, each times its column's scale if there are such.
template <class T>
void WidenMatrix(const NarrowMatrix& w, const float* column_scales, T* to);

// In all three products, w stands for the product's `b`, and gives its columns and its depth. The
// rows of `a` have adjacent elements.

// c = addend + a w^T, from the weights as they lie.
template <class T>
void MultiplyByTransposed(const Product<T>& product, const NarrowMatrix& w);

// c = addend + a w, likewise: the gradient of the input.
template <class T>
void MultiplyBy(const Product<T>& product, const NarrowMatrix& w);

#if RONDO_COMPILER
// The rest is for cores with caches, where the program is prepared by the process that runs it.

// The size of a copy of w that is as narrow, in the layout that is fastest. It is 0 on the portable
// target, which gains nothing from one.
std::size_t PackedBytes(const NarrowMatrix& w);
// `packed` is aligned to 64 bytes, and PackedBytes is not 0.
void PackNarrow(const NarrowMatrix& w, std::byte* packed);

// c = addend + a w^T, from what PackNarrow wrote; w's own data is not read. For int8 the sums are
// taken in integers, with each row of `a` rounded to 16 bits of its largest magnitude. A row that
// holds an infinity or a NaN gives NaN. With `units`, a row is instead rounded to multiples of its
// entry there, unless that is 0.
void MultiplyByPacked(const Product<float>& product, const NarrowMatrix& w, const std::byte* packed,
                      const float* units = nullptr);
#endif  // RONDO_COMPILER

}  // namespace rondo::kernels

#endif  // RONDO_KERNELS_NARROW_MATMUL_H_
