// The parts of a signature that the user states (LoadOptions::signature).
//
// They are kept as the metadata entry "Rondo.Signature", which every writer saves. Version 1 of it
// is "1:" and then the declarations, with the ports by position.

#ifndef RONDO_PASSES_SIGNATURE_DECLARATIONS_H_
#define RONDO_PASSES_SIGNATURE_DECLARATIONS_H_

#include <string_view>

#include "engine/graph.h"
#include "rondo/signature.h"
#include "rondo/status.h"

namespace rondo {

inline constexpr int kUndeclared = -2;

// With kUndeclared for each axis and partner that the graph's metadata leaves open.
Result<Signature> DeclaredSignature(const Graph& graph);

// Adds to the graph's declarations, or overrides them.
Status Declare(Graph& graph, std::string_view declarations);

}  // namespace rondo

#endif  // RONDO_PASSES_SIGNATURE_DECLARATIONS_H_
