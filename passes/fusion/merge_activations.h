#ifndef RONDO_PASSES_FUSION_MERGE_ACTIVATIONS_H_
#define RONDO_PASSES_FUSION_MERGE_ACTIVATIONS_H_

#include "engine/graph.h"

namespace rondo {

// Merges each function of one 8-bit code into the dense layer, convolution or pooling that produces
// its input (ops/merged_activation.h), unless that input has another reader or is an output, or the
// producer has a function already. Results stay the same, bit for bit. Types must be inferred.
void MergeActivations(Graph& graph);

}  // namespace rondo

#endif  // RONDO_PASSES_FUSION_MERGE_ACTIVATIONS_H_
