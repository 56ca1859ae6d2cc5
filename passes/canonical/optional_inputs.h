// An optional input is a variable that never changes (engine/graph.h). These settle it one way or
// the other.

#ifndef RONDO_PASSES_CANONICAL_OPTIONAL_INPUTS_H_
#define RONDO_PASSES_CANONICAL_OPTIONAL_INPUTS_H_

#include "engine/graph.h"

namespace rondo {

// Makes ordinary inputs of the first `count` of them.
void RequireOptionalInputs(Graph& graph, int count);

// Makes constants of them all.
void UseDefaults(Graph& graph);

}  // namespace rondo

#endif  // RONDO_PASSES_CANONICAL_OPTIONAL_INPUTS_H_
