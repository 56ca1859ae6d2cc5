// Whether an op keeps a packed copy of the right-hand side of its matrix product.

#ifndef RONDO_OPS_LINEAR_MATRIX_PACKING_H_
#define RONDO_OPS_LINEAR_MATRIX_PACKING_H_

#include <algorithm>
#include <cstdint>

#include "engine/op.h"
#include "kernels/matmul.h"
#include "ops/linear/narrow_weights.h"

namespace rondo {

struct PackedInput {
#if RONDO_COMPILER
  // For input `index`, read as [depth,columns], which one run multiplies with `rows` rows at a
  // time and `repeats` times over.
  template <class T>
  static PackedInput Plan(PrepareContext& context, int index, std::int64_t rows, int columns,
                          int depth, std::int64_t repeats = 1) {
    if (!context.packs_weights() || context.per_call(index) || !IsReal(context.input(index).type))
      return {};
    // Weights that are being trained are packed anew for each run, which a few rows do not repay.
    constexpr int kRowsToRepay = 8;
    if (context.needs_gradient(index) && rows * repeats < kRowsToRepay) return {};
    const kernels::Packing packing =
        kernels::ChoosePacking<T>(static_cast<int>(std::min<std::int64_t>(rows, kMaxElements)),
                                  columns, depth, context.target());
    if (!packing) return {};
    return {packing,
            context.AddBuffer(BufferKind::kPacked, SaturatingMultiply(packing.size, sizeof(T)))};
  }

  // The same for w^T, where the input is weights w [columns,depth] from row `first` on. Such
  // weights may be narrow.
  template <class T>
  static PackedInput PlanWeights(PrepareContext& context, int index, int first, std::int64_t rows,
                                 int columns, int depth, std::int64_t repeats = 1) {
    PackedInput input = Plan<T>(context, index, rows, columns, depth, repeats);
    input.narrow = NarrowWeights::Plan<T>(context, index, first, columns);
    return input;
  }
#endif  // RONDO_COMPILER

  // For the op's Pack.
  template <class T>
  void Fill(Frame& frame, int columns, int depth, const kernels::Matrix<T>& matrix) const {
    if (packing) kernels::Pack(packing, columns, depth, matrix, frame.buffer<T>(buffer));
    narrow.Fill(frame);
  }

  // Runs a product with w^T, in which narrow weights take the place of `b`.
  template <class T>
  void Apply(const Frame& frame, const kernels::Product<T>& product) const {
    narrow ? narrow.Apply(frame, product) : kernels::MatMul(product);
  }
  // The same with w, from its row `first` on.
  template <class T>
  void ApplyBack(const Frame& frame, int first, const kernels::Product<T>& product) const {
    narrow ? narrow.ApplyBack(frame, product, first) : kernels::MatMul(product);
  }

  kernels::Packing packing;  // Empty if there is no copy.
  int buffer = -1;
  NarrowWeights narrow;
};

}  // namespace rondo

#endif  // RONDO_OPS_LINEAR_MATRIX_PACKING_H_
