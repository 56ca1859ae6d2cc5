// Which axis of a model's input counts the samples. Files rarely say, and a dynamic axis may
// as well be the steps.

#ifndef RONDO_PASSES_AXES_BATCH_AXIS_H_
#define RONDO_PASSES_AXES_BATCH_AXIS_H_

#include "engine/graph.h"
#include "rondo/status.h"

namespace rondo {

// A canonical graph, specialised so that axes can be followed through it (passes/axes/axis.h): with
// its loops unrolled and no dynamic axis of size 1, if it admits that.
Result<Graph> SpecializeForTracing(const Graph& graph);

// Which of an input's first two axes cannot be its batch in such a graph, or -1: a recurrent op
// steps along it, or something mixes its positions and nothing those of the other.
int FindStepsAxis(const Graph& example, int input);

// The batch axis of a canonical graph's input as far as its file tells: a leading axis of 1, or the
// first dynamic axis that the file gave a size. Otherwise -1. It is never `steps_axis`.
int DeclaredBatchAxis(const Graph& graph, int input, int steps_axis);

// Whether the first input starts with a fixed axis of 1, which needs no tracing to be the batch.
bool HasBatchOfOne(const Graph& graph);

}  // namespace rondo

#endif  // RONDO_PASSES_AXES_BATCH_AXIS_H_
