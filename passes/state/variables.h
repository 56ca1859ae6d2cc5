// A model that hands its state to the caller, seen as one that keeps it.

#ifndef RONDO_PASSES_STATE_VARIABLES_H_
#define RONDO_PASSES_STATE_VARIABLES_H_

#include <span>

#include "engine/specialize.h"
#include "passes/state/pairs.h"

namespace rondo {

// Makes a variable of each pair of ports, which starts from the input's default or from zeros. The
// canonical graph keeps the other ports, with their part of the signature. If every output is
// paired, they all stay outputs too.
//
// The result is for running: its file no longer is the user's. It has no pairs left.
Status MakeStateVariables(Graph& graph, std::span<const PortPair> pairs);

// Like Specialize, for such a graph, with the variables carried and sized for the inputs' batch.
// A call is exactly the file's: unlike in SpecializeStream, nothing else carries over.
Result<Graph> SpecializeCarrying(Graph graph, SpecializeOptions options);

}  // namespace rondo

#endif  // RONDO_PASSES_STATE_VARIABLES_H_
