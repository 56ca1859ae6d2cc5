// The float product with its operands rounded to 16 bits, for kernels/matmul.cc.

#ifndef RONDO_KERNELS_MIXED_H_
#define RONDO_KERNELS_MIXED_H_

#include <cstdint>

#include "kernels/matmul.h"

namespace rondo::kernels {

inline constexpr int kMixedKernel = 1;  // In kPackedKernels.
inline constexpr int kMostMixedDepth = 4096;

// The widest panel of a single row, and that of a tile. AVX2 needs a register for the products.
inline constexpr int kMixedRowVectors = 6;
constexpr int MixedTileVectors(int registers) { return registers > 16 ? 3 : 2; }

// With a smaller b, rounding a takes as long as it saves.
constexpr bool GainsFromMixing(int columns, int depth) {
  return columns >= 32 && depth >= 32 && depth <= kMostMixedDepth &&
         std::int64_t{columns} * depth >= 4096;
}

// The 32-bit elements of a packed column: pairs of neighbours along the depth, and any scale.
constexpr int MixedColumnSize(Operands operands, int depth) {
  return (depth + 1) / 2 + (operands == Operands::kInt16 ? 1 : 0);
}

void PackMixed(const Packing& packing, int columns, int depth, const Matrix<float>& b,
               float* packed);
void MatMulMixed(const Product<float>& product);

}  // namespace rondo::kernels

#endif  // RONDO_KERNELS_MIXED_H_
