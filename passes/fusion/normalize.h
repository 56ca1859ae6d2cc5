// What a loaded graph needs before its shapes can be inferred, whether or not it is then fused.

#ifndef RONDO_PASSES_FUSION_NORMALIZE_H_
#define RONDO_PASSES_FUSION_NORMALIZE_H_

#include "engine/graph.h"
#include "rondo/status.h"

namespace rondo {

// Gives every value that a loop carries a fixed shape: slice-and-concatenate accumulators and
// lists become row updates of one tensor. Constants that a loop carries unchanged are read
// directly.
Status Normalize(Graph& graph);

}  // namespace rondo

#endif  // RONDO_PASSES_FUSION_NORMALIZE_H_
