// Which inputs of a model are its state, and which outputs continue them.

#ifndef RONDO_PASSES_SIGNATURE_STATE_H_
#define RONDO_PASSES_SIGNATURE_STATE_H_

#include "engine/graph.h"
#include "rondo/signature.h"

namespace rondo {

// Settles `is_state` and each `state_partner` that is kUndeclared. `example` is specialised.
//
// An input's partner is the output of its type and size that it reaches by the least computation,
// or for a delay, the output that it is used beside.
// A model keeps an input for its data and an output for its result, unless a recurrent op shows
// that they are state.
void PairStates(const Graph& example, const FileInfo& file, Signature& signature);

}  // namespace rondo

#endif  // RONDO_PASSES_SIGNATURE_STATE_H_
