// Ops that move elements by a rule on coordinates, where a few strided copies cannot say it.

#ifndef RONDO_OPS_MOVEMENT_REMAP_H_
#define RONDO_OPS_MOVEMENT_REMAP_H_

#include <array>
#include <cstddef>

#include "engine/op.h"

namespace rondo {

// The trailing axes that input 0 and the output have in common move as one chunk. The shapes here
// leave them out.
struct Remap {
  // The index of the input's chunk that goes to this place of the output, or -1 for zeros.
  int (*source)(const Remap& remap, const Shape& place) = nullptr;
  Shape input;
  Shape output;
  Shape before;  // For the rule: padding or cropping, and a block size, per axis.
  Shape block;
  int chunk = 0;
  int element_size = 0;
  std::array<std::byte, 8> zero = {};
};

// Sets all but the rule's own fields, for a rule over the first `axes` axes.
void PrepareRemap(const PrepareContext& context, int axes, Remap& remap);

void RunRemap(const Remap& remap, Frame& frame);
template <class T>
void RunRemapBackward(const Remap& remap, Frame& frame);

}  // namespace rondo

#endif  // RONDO_OPS_MOVEMENT_REMAP_H_
