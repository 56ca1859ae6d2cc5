// Products of codes with 8-bit weights, summed exactly.

#ifndef RONDO_KERNELS_INTEGER_PRODUCT_H_
#define RONDO_KERNELS_INTEGER_PRODUCT_H_

#include "kernels/integer/format.h"

namespace rondo::kernels {

// The form of int8 weights [sections outputs, depth] whose zero point is 0.
struct CodeMatrix {
  // Each section's sums start a vector, if the weights are packed.
  int section_stride() const { return lanes > 0 ? Padded(outputs, lanes) : outputs; }
  int sums_stride() const { return sections * section_stride(); }
  // The room that each row of a product needs in its `operands`.
  int operand_words() const { return Padded(depth); }

  int outputs = 0;
  int depth = 0;
  int sections = 1;
  int lanes = 0;  // Of the active target if the weights are packed, and 0 if they lie as stored.
};

// sums [rows, sections outputs] = steps [rows,depth] weights^T. The sums must fit 32 bits, and
// 16-bit codes have 0 as their zero point.
struct CodeProduct {
  int rows = 1;
  CodeFormat format;
  const void* codes = nullptr;
  std::ptrdiff_t codes_stride = 0;
  const void* codes_end = nullptr;  // Up to here, what follows a row may be read.
  CodeMatrix matrix;
  const void* weights = nullptr;
  std::int16_t* operands = nullptr;  // Scratch, aligned to 4 bytes.
  std::int32_t* sums = nullptr;
  // Reads packed weights from their end, which is still in the cache after a product that did not.
  bool from_end = false;
};
void MultiplyCodes(const CodeProduct& product);

// This many products of any step with any weight add up within 32 bits.
inline constexpr int kSafeTerms = 256;

// The same for one row, any depth, and weights [outputs,depth] of any 8-bit format. It is slower.
void MultiplyCodesWide(const void* codes, const CodeFormat& format, int depth, const void* weights,
                       const CodeFormat& weight_format, int outputs, std::int16_t* operands,
                       std::int64_t* sums);

}  // namespace rondo::kernels

#endif  // RONDO_KERNELS_INTEGER_PRODUCT_H_
