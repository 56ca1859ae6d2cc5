// Graphs whose calls continue one another.

#ifndef RONDO_PASSES_STREAM_STREAM_H_
#define RONDO_PASSES_STREAM_STREAM_H_

#include "engine/specialize.h"

namespace rondo {

// Like Specialize, with the variables carried. There is one more for each state of a recurrent op
// or a scan that starts from a constant, and then one for each history of steps. The input shapes
// may have another number of steps than the model's.
Result<Graph> SpecializeStream(Graph graph, SpecializeOptions options);

// For a stream whose inputs are all given beforehand, so that a state among them would never be
// that of the call before.
Status RefuseStateInputs(const Graph& graph);

}  // namespace rondo

#endif  // RONDO_PASSES_STREAM_STREAM_H_
