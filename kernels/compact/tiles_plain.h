// The tiles of kernels/compact/matmul.h in plain C++. Their sums lie side by side, so that a
// compiler can keep them in whatever vectors the machine has.

#ifndef RONDO_KERNELS_COMPACT_TILES_PLAIN_H_
#define RONDO_KERNELS_COMPACT_TILES_PLAIN_H_

#include <cstddef>

#include "kernels/compact/cores.h"

#if !RONDO_CORTEX_FPU
namespace rondo::kernels::compact {

inline void DotTiles(const float* a, const float* b, std::ptrdiff_t b_stride, int depth,
                     const float* from, int from_step, float* to, int columns) {
  for (int column = 0; column < columns; column += 4) {
    const float* rows = b + column * b_stride;
    float sums[4][4] = {};
    int k = 0;
    for (; k + 4 <= depth; k += 4) {
#pragma GCC unroll 4
      for (int j = 0; j < 4; ++j) {
#pragma GCC unroll 4
        for (int lane = 0; lane < 4; ++lane)
          sums[j][lane] += a[k + lane] * rows[j * b_stride + k + lane];
      }
    }
#pragma GCC unroll 4
    for (int j = 0; j < 4; ++j) {
      float sum = (sums[j][0] + sums[j][2]) + (sums[j][1] + sums[j][3]);
      for (int rest = k; rest < depth; ++rest) sum += a[rest] * rows[j * b_stride + rest];
      to[column + j] = from[column * from_step + j] + sum;
    }
  }
}

template <int kWidth>
inline void StripTile(const float* a, std::ptrdiff_t a_step, const float* b,
                      std::ptrdiff_t b_stride, int depth, const float* from, float* to) {
  float sums[kWidth];
#pragma GCC unroll 16
  for (int j = 0; j < kWidth; ++j) sums[j] = from[j];
  for (int k = 0; k < depth; ++k) {
#pragma GCC unroll 16
    for (int j = 0; j < kWidth; ++j) sums[j] += a[k * a_step] * b[k * b_stride + j];
  }
#pragma GCC unroll 16
  for (int j = 0; j < kWidth; ++j) to[j] = sums[j];
}

}  // namespace rondo::kernels::compact
#endif  // !RONDO_CORTEX_FPU

#endif  // RONDO_KERNELS_COMPACT_TILES_PLAIN_H_
