// Emitting the fewest views that bring elements into a wanted layout, at all sizes of its dynamic
// axes. Each function returns kNone if it cannot, or if it is given kNone.

#ifndef RONDO_PASSES_FUSION_REARRANGE_H_
#define RONDO_PASSES_FUSION_REARRANGE_H_

#include "passes/fusion/tracer.h"

namespace rondo::fusion {

// The same elements in the same order.
TensorId Reshape(Editor& editor, TensorId x, const Layout& layout);

// `elements` must be all of their tensor's, with its axes regrouped, permuted or reversed.
TensorId Rearrange(Editor& editor, const Elements& elements, const Layout& layout);

// Any elements: rearranged from the earliest tensor that allows it, or else gathered.
TensorId Materialize(Editor& editor, Tracer& tracer, const Elements& elements,
                     const Layout& layout);

// Exchanges the first two axes.
TensorId SwapAxes(Editor& editor, TensorId x);
TensorId ReverseAxis(Editor& editor, TensorId x, int axis);

}  // namespace rondo::fusion

#endif  // RONDO_PASSES_FUSION_REARRANGE_H_
