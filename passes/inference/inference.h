// Rewrites that only make a run faster. They fold constants together, but never what is trainable,
// so the gradients stay what they were.

#ifndef RONDO_PASSES_INFERENCE_INFERENCE_H_
#define RONDO_PASSES_INFERENCE_INFERENCE_H_

#include "engine/graph.h"
#include "rondo/status.h"

namespace rondo {

// In the main block of a specialised graph:
//
// - moves transposes past the ops that do not mind the order of axes, until they cancel;
// - folds scales and shifts per channel, such as a batch norm's, into the layer before them;
// - merges zero padding into the convolution after it, and picks the cheapest kind of convolution;
// - turns gathers and scatters at constant, regular indices into slices and updates.
//
// Results change by rounding alone. Nodes on quantised tensors stay as they are.
Status OptimizeForInference(Graph& specialised);

}  // namespace rondo

#endif  // RONDO_PASSES_INFERENCE_INFERENCE_H_
