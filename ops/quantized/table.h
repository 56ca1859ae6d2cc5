// Functions of one 8-bit code, as tables.

#ifndef RONDO_OPS_QUANTIZED_TABLE_H_
#define RONDO_OPS_QUANTIZED_TABLE_H_

#include "ops/quantized/integer_op.h"

namespace rondo::quantized {

// The output of a node, with the activations that are merged into it. The node saturates its
// results to the range, and then calls Finish.
struct Sink {
#if RONDO_COMPILER
  // Returns the encoding of the results, before the activations.
  Codes Prepare(PrepareContext& context);
#endif  // RONDO_COMPILER

  void Finish(const Frame& frame, int count) const {
    auto* y = frame.output<std::uint8_t>(0);
    if (table.size > 0) kernels::LookUpCodes(frame.table(table).data(), y, count, y);
  }

  CodeRange range;
  Table<std::uint8_t> table;  // From the byte of a code to the byte to store.
};

}  // namespace rondo::quantized

#endif  // RONDO_OPS_QUANTIZED_TABLE_H_
