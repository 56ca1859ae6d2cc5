// Works out a model's signature (rondo/signature.h). Nothing else decides which axis is the batch
// or time, or which ports are state.

#ifndef RONDO_PASSES_SIGNATURE_SIGNATURE_H_
#define RONDO_PASSES_SIGNATURE_SIGNATURE_H_

#include "engine/graph.h"
#include "rondo/signature.h"
#include "rondo/status.h"

namespace rondo {

// Of a canonical graph: the one that loading left in it, or else one that is inferred now, around
// whatever its metadata declares. Firmware that carries no state saves flash by not pairing ports.
Result<Signature> SignatureOf(const Graph& graph, bool pair_states = true);

}  // namespace rondo

#endif  // RONDO_PASSES_SIGNATURE_SIGNATURE_H_
