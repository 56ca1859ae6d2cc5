// The ops of kind kView, described in one way for their kernel and for the passes.

#ifndef RONDO_OPS_MOVEMENT_VIEW_H_
#define RONDO_OPS_MOVEMENT_VIEW_H_

#if RONDO_COMPILER
#include <vector>

#include "ops/op_code.h"

namespace rondo {

// Element (i0, i1, ...) of an output is element offset + i0 strides[0] + i1 strides[1] + ... of
// the flattened input. A stride may be zero or negative, and means nothing on an axis of size 1.
struct View {
  Shape shape;
  Shape strides;
  int offset = 0;

  // Whether the output is one run of the input's elements, in their order.
  bool is_contiguous() const;
};

// Whether the op changes nothing but the shape.
constexpr bool OnlyReshapes(OpCode op) {
  return op == OpCode::kReshape || op == OpCode::kExpandDims || op == OpCode::kSqueeze;
}

// One view per output of a node of kind kView, absent outputs included. Validates the node.
Result<std::vector<View>> ViewsOf(const NodeView& node);

}  // namespace rondo
#endif  // RONDO_COMPILER

#endif  // RONDO_OPS_MOVEMENT_VIEW_H_
