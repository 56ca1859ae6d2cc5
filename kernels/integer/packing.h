// int8 weights, packed for cores with caches.
//
// A *quad* is four adjacent weights of one output, and fills a 32-bit lane. A *panel* is up to four
// vectors' worth of outputs: for each quad along the depth, those vectors one after another. Before
// the panels stand the sums of each output's weights, which make up for offsets in the codes. What
// pads the depth or a section is zero.

#ifndef RONDO_KERNELS_INTEGER_PACKING_H_
#define RONDO_KERNELS_INTEGER_PACKING_H_

#include "kernels/integer/product.h"

namespace rondo::kernels {

inline constexpr int kCodePanelVectors = 4;

struct CodePanels {
  explicit CodePanels(const CodeMatrix& matrix)
      : outputs(matrix.sums_stride()), quads((matrix.depth + 3) / 4) {}

  // In bytes, of the panel that starts with this output.
  std::size_t StartOf(int output) const {
    return 4 * (Padded(outputs) + static_cast<std::size_t>(output) * quads);
  }

  int outputs;  // With the padding.
  int quads;
};

// A multiple of 64, to which the packed weights are aligned too.
std::size_t PackedBytes(const CodeMatrix& matrix);
void PackCodes(const CodeMatrix& matrix, const std::int8_t* weights, std::byte* packed);

// The vector widths at which the core multiplies bytes and sums them by fours: VNNI, or NEON's dot
// products. The layout is the same without them.
struct ByteProducts {
  bool at_128 = false;
  bool at_256 = false;
  bool at_512 = false;
};
const ByteProducts& ByteProductsOfCore();
// For tests and benchmarks: false does without them.
void AllowByteProducts(bool allowed);

}  // namespace rondo::kernels

#endif  // RONDO_KERNELS_INTEGER_PACKING_H_
