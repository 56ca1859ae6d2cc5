// Rewrites for a graph that is to take another number of steps.

#ifndef RONDO_PASSES_AXES_RESIZE_H_
#define RONDO_PASSES_AXES_RESIZE_H_

#include <vector>

#include "ops/graph/editor.h"
#include "passes/axes/axis.h"

namespace rondo {

// Emits a node again, for when the axis that holds the traced positions has another length in `x`,
// the node's input 0. A view takes all positions of `x`, or the last if that is all it kept. The
// new nodes take over its outputs. If `x` does not have the axis, nothing is emitted.
void EmitResized(Emitter& emitter, const AxisTrace& trace, const Node& node, TensorId x,
                 int length);

// Has a scan leave its carried values as they are in the rows where `mask` is false. That is a bool
// [rows], or [rows,samples] with `sample_axes`, which has an axis for each carried value.
void MaskScan(Editor& editor, const Node& scan, TensorId mask, const std::vector<int>& sample_axes);

}  // namespace rondo

#endif  // RONDO_PASSES_AXES_RESIZE_H_
