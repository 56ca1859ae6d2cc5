// Dropping what a graph no longer uses.

#ifndef RONDO_PASSES_CANONICAL_COMPACT_H_
#define RONDO_PASSES_CANONICAL_COMPACT_H_

#include "engine/graph.h"

namespace rondo {

// Removes dead nodes, blocks and tensors, and the parameters among those. The rest keep their
// order, but their ids change.
void Compact(Graph& graph);

}  // namespace rondo

#endif  // RONDO_PASSES_CANONICAL_COMPACT_H_
