// The states of recurrent ops and scans, which a stream carries as variables.

#ifndef RONDO_PASSES_STREAM_STATES_H_
#define RONDO_PASSES_STREAM_STATES_H_

#include <vector>

#include "engine/graph.h"
#include "rondo/signature.h"
#include "rondo/status.h"

namespace rondo {

// Makes a variable of each state that starts from a constant, for these nodes of the main block of
// a specialised graph. Any other state has to come from the caller or from a variable.
Status CarryStates(Graph& graph, const Signature& signature, const std::vector<int>& streamed);

}  // namespace rondo

#endif  // RONDO_PASSES_STREAM_STATES_H_
