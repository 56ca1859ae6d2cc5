// The float product for microcontrollers, and for any machine without Highway. It reads its
// operands where they lie, takes little code and stack, and computes a row at a time.
//
// A core brings two kinds of tile. In both, depth > 0 and `from` may be `to`:
//
//   DotTiles(a, b, b_stride, depth, from, from_step, to, columns)
//     to[j] = from[j] + sum of a[k] b[j b_stride + k], for a multiple of four columns. With a
//     `from_step` of 0 in place of 1, every tile starts from the same elements.
//   StripTile<16 or 4>(a, a_step, b, b_stride, depth, from, to)
//     to[j] = from[j] + sum of a[k a_step] b[k b_stride + j]

#ifndef RONDO_KERNELS_COMPACT_MATMUL_H_
#define RONDO_KERNELS_COMPACT_MATMUL_H_

#include <algorithm>

#include "kernels/compact/tiles_fpu.h"
#include "kernels/compact/tiles_helium.h"
#include "kernels/compact/tiles_plain.h"
#include "kernels/matmul.h"

namespace rondo::kernels::compact {

inline constexpr int kStrip = 16;
inline constexpr float kNoAddend[kStrip] = {};

// The columns from `first` on, with any strides.
[[gnu::noinline]] inline void MultiplyOneByOne(const Product<float>& p, int first) {
  for (int row = 0; row < p.rows; ++row) {
    const float* addend = p.addend.From(row).data;
    for (int column = first; column < p.columns; ++column) {
      float sum = addend != nullptr ? addend[column] : 0;
      for (int k = 0; k < p.depth; ++k) sum += *p.a.At(row, k) * *p.b.At(k, column);
      p.c[row][column] = sum;
    }
  }
}

// Each kind of tile has a function to itself, which keeps its addresses in registers.
template <auto kTiles>
[[gnu::noinline]] void MultiplyRowByDots(const Product<float>& p, const float* a,
                                         const float* addend, float* c) {
  kTiles(a, p.b.data, p.b.column_stride, p.depth, addend != nullptr ? addend : kNoAddend,
         addend != nullptr ? 1 : 0, c, p.columns & -4);
}

// For a and b that both run along the depth, as activations and weights do.
template <auto kTiles>
[[gnu::noinline]] void MultiplyRowsByDots(const Product<float>& p) {
  for (int row = 0; row < p.rows; ++row)
    MultiplyRowByDots<kTiles>(p, p.a.At(row, 0), p.addend.From(row).data, p.c[row]);
}

template <auto kTiles>
void MultiplyByDots(const Product<float>& p) {
  if (p.rows != 1) return MultiplyRowsByDots<kTiles>(p);
  MultiplyRowByDots<kTiles>(p, p.a.data, p.addend.data, p.c.data);
}

// Columns [first, last) in strips. A strip of b serves all rows before the next is read.
template <int kWidth>
void MultiplyStrips(const Product<float>& p, int first, int last) {
  const int depth = p.depth;
  const std::ptrdiff_t a_step = p.a.column_stride, b_stride = p.b.row_stride;
  for (int column = first; column < last; column += kWidth) {
    const Rows<const float> addend =
        p.addend.data != nullptr ? p.addend.From(0, column) : Rows<const float>{kNoAddend, 0};
    const Rows<const float> a = {p.a.data, p.a.row_stride};
    const Rows<float> c = {p.c.data + column, p.c.stride};
    const float* b = p.b.data + column;
    for (int row = 0, rows = p.rows; row < rows; ++row)
      StripTile<kWidth>(a[row], a_step, b, b_stride, depth, addend[row], c[row]);
  }
}

// For a b with adjacent columns.
[[gnu::noinline]] inline void MultiplyByStrips(const Product<float>& p) {
  MultiplyStrips<kStrip>(p, 0, p.columns & -kStrip);
  MultiplyStrips<4>(p, p.columns & -kStrip, p.columns & -4);
}

// For an a with adjacent rows, as in the gradient of weights with few inputs: each column of the
// result is a row of b^T a^T.
[[gnu::noinline]] inline void MultiplyTransposed(const Product<float>& p) {
  float sums[4 * kStrip];
  for (int first = 0; first < p.rows; first += 4 * kStrip) {
    const int count = std::min(4 * kStrip, p.rows - first);
    Product<float> part = {1,     count, p.depth, p.b.Transposed(), p.a.From(first, 0).Transposed(),
                           {sums}};
    for (int column = 0; column < p.columns; ++column) {
      part.a.data = p.b.At(0, column);
      MultiplyByStrips(part);
      if (count % 4 != 0) MultiplyOneByOne(part, count & -4);
      const Rows<float> c = p.c.From(first, column);
      const Rows<const float> addend =
          p.addend.data != nullptr ? p.addend.From(first, column) : Rows<const float>{kNoAddend, 0};
      for (int i = 0; i < count; ++i) *c[i] = *addend[i] + sums[i];
    }
  }
}

inline void Multiply(const Product<float>& p) {
  if (p.depth == 0) return MultiplyOneByOne(p, 0);
  if (p.a.column_stride == 1 && p.b.row_stride == 1) {
#if RONDO_HELIUM
    p.depth < kLongDot ? MultiplyByDots<ShortDotTiles>(p) : MultiplyByDots<DotTiles>(p);
#else
    MultiplyByDots<DotTiles>(p);
#endif
  } else if (p.a.row_stride == 1 && p.rows >= kStrip &&
             (p.columns < kStrip || p.b.column_stride != 1)) {
    return MultiplyTransposed(p);
  } else if (p.b.column_stride == 1) {
    MultiplyByStrips(p);
  } else {
    return MultiplyOneByOne(p, 0);
  }
  if (p.columns % 4 != 0) MultiplyOneByOne(p, p.columns & -4);
}

}  // namespace rondo::kernels::compact

#endif  // RONDO_KERNELS_COMPACT_MATMUL_H_
