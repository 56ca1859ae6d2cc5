// Finds the logits behind an output that holds probabilities, for a loss that is exact and cannot
// overflow.

#ifndef RONDO_PASSES_TRAINING_LOGITS_H_
#define RONDO_PASSES_TRAINING_LOGITS_H_

#include <optional>

#include "engine/op.h"

namespace rondo {

// SOFTMAX or LOGISTIC if the tensor is the result of such nodes, only moved about or joined.
std::optional<OpCode> FinalActivation(const Graph& graph, TensorId id);

// A tensor of a specialised graph that is laid out like `id` and holds the values before its final
// activation, or `id` itself if it has none. It appends nodes and leaves the old ones in place.
Result<TensorId> LogitsOf(Graph& graph, TensorId id);

}  // namespace rondo

#endif  // RONDO_PASSES_TRAINING_LOGITS_H_
