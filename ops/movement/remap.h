// Ops that move elements by a rule on coordinates, where a few strided copies cannot say it.

#ifndef RONDO_OPS_MOVEMENT_REMAP_H_
#define RONDO_OPS_MOVEMENT_REMAP_H_

#include <cstdint>

#include "engine/op.h"
#include "ops/common/dims.h"

namespace rondo {

// The trailing axes that input 0 and the output have in common move as one chunk. The shapes here
// leave them out.
struct Remap {
  Dims input;
  Dims output;
  Dims before;  // For the rule: padding or cropping, and a block size, per axis.
  Dims block;
  int variant = 0;  // Also the rule's.
  int chunk = 0;
  int element_size = 0;
  std::int64_t zero = 0;
};

// The index of the input's chunk that goes to this place of the output, or -1 for zeros.
using RemapRule = int (*)(const Remap& remap, const Dims& place);

#if RONDO_COMPILER
// Sets all but the rule's own fields, for a rule over the first `axes` axes.
void PrepareRemap(const PrepareContext& context, int axes, Remap& remap);
#endif  // RONDO_COMPILER

void RunRemap(const Remap& remap, RemapRule source, Frame& frame);
template <class T>
void RunRemapBackward(const Remap& remap, RemapRule source, Frame& frame);

}  // namespace rondo

#endif  // RONDO_OPS_MOVEMENT_REMAP_H_
