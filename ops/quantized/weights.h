// The weights of an op on codes, and the multipliers of their channels.

#ifndef RONDO_OPS_QUANTIZED_WEIGHTS_H_
#define RONDO_OPS_QUANTIZED_WEIGHTS_H_

#include "kernels/integer/product.h"
#include "ops/quantized/integer_op.h"

namespace rondo::quantized {

#if RONDO_COMPILER
// Whether the weights have 8 bits, one zero point, and one scale in all or per index of `axis`.
bool AreWeightCodes(const Tensor& weights, int axis);
// Whether kernels::MultiplyCodes takes such weights.
bool AreSymmetric(const Tensor& weights);
// Whether any `depth` products of their steps with int8 weights add up within 32 bits.
bool SumsFit(const Codes& codes, int depth);

// How many of `total` rows an op takes at once, if each needs this much scratch memory.
int RowsAtOnce(const PrepareContext& context, std::int64_t total, std::int64_t bytes);
#endif  // RONDO_COMPILER

struct Multipliers {
#if RONDO_COMPILER
  // One for all channels, or one for each. It pads them, as some kernels need.
  static Multipliers Of(PrepareContext& context, std::span<const Multiplier> list,
                        bool pad = false);
#endif  // RONDO_COMPILER

  kernels::Scaling In(const Frame& frame) const {
    if (table.size == 0) return ScalingBy(shared);
    const std::int32_t* fractions = frame.table(table).data();
    return {shared, grows, fractions, fractions + table.size / 2};
  }

  Multiplier shared;
  bool grows = false;
  Table<std::int32_t> table;  // The fractions, then the exponents.
};

// Matrices of symmetric int8 weights that follow one another in an input.
struct Matrices {
#if RONDO_COMPILER
  // They start at row `first`. They are packed if that is allowed and pays.
  static Matrices Of(PrepareContext& context, int input, kernels::CodeMatrix matrix, int first = 0,
                     int count = 1);
  void Pack(Frame& frame) const;
  // Scratch memory for products of this many rows.
  int AddOperands(PrepareContext& context, int rows) const;
#endif  // RONDO_COMPILER

  const void* In(const Frame& frame, std::ptrdiff_t index = 0) const {
    if (packed >= 0) return frame.buffer<std::byte>(packed) + index * packed_lines * 64;
    return Stored(frame, index);
  }
  const std::int8_t* Stored(const Frame& frame, std::ptrdiff_t index) const {
    return frame.input<std::int8_t>(input) +
           (first + index * matrix.sections * matrix.outputs) * matrix.depth;
  }

  kernels::CodeMatrix matrix;
  int input = 0;
  int first = 0;
  int count = 0;
  int packed = -1;
  int packed_lines = 0;  // Of 64 bytes, for each.
};

}  // namespace rondo::quantized

#endif  // RONDO_OPS_QUANTIZED_WEIGHTS_H_
