// From the graph that an exporter wrote to the layers that its author meant.

#ifndef RONDO_PASSES_FUSION_FUSE_H_
#define RONDO_PASSES_FUSION_FUSE_H_

#include "engine/graph.h"
#include "passes/fusion/forms.h"
#include "rondo/status.h"

namespace rondo {

// Replaces loops and unrolled steps by recurrent ops or SCANs, and spelled-out dense layers and
// normalisations by theirs, keeping the file's parametrisation. For each loop or near miss that it
// leaves alone, Graph::notes says why. Fails only if the graph is invalid.
//
// The graph must be normalised. Afterwards it needs Compact and InferShapes.
Status Fuse(Graph& graph, fusion::Forms& forms);
Status Fuse(Graph& graph);

}  // namespace rondo

#endif  // RONDO_PASSES_FUSION_FUSE_H_
