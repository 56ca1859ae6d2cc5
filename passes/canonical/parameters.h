// Which constants training may change, and what they are called.

#ifndef RONDO_PASSES_CANONICAL_PARAMETERS_H_
#define RONDO_PASSES_CANONICAL_PARAMETERS_H_

#include "engine/graph.h"
#include "rondo/status.h"

namespace rondo {

// Fills Graph::parameters with the weights and biases of recurrent, dense, convolution and
// embedding layers and the scale and shift of normalisations, in execution order. Each is the
// stored constant, which may be narrower than float32. A constant with several roles is split into
// one per role. Shapes must have been inferred, and stay valid.
Status FindParameters(Graph& graph);

// `former` is the same model with fewer of its layers fused, and both have their parameters. Has
// FindParameters give each layer that is in both its name there, now and after saving. The others
// get numbers that `former` does not use. Returns whether the parameters differ at all.
bool KeepLayerNames(Graph& graph, const Graph& former);

// How many biases AddBiases would add.
int CountAbsentBiases(const Graph& graph);

// Gives a bias of zeros to each float layer that lacks one, and finds the parameters again. A GRU
// that resets after its product gets two, and any other layer one.
Status AddBiases(Graph& graph);

}  // namespace rondo

#endif  // RONDO_PASSES_CANONICAL_PARAMETERS_H_
