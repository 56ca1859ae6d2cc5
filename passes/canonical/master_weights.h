// Parameters that the file stores in a narrower type than the float32 in which they train.

#ifndef RONDO_PASSES_CANONICAL_MASTER_WEIGHTS_H_
#define RONDO_PASSES_CANONICAL_MASTER_WEIGHTS_H_

#include <span>

#include "engine/graph.h"
#include "rondo/status.h"

namespace rondo {

// A constant's values as float32. It shares the data of one that is float32 already.
Result<Tensor> Widened(const Tensor& constant);

// A quantised constant's values, with the scales of `like`.
Result<Tensor> Requantized(const Tensor& constant, const Tensor& like);

// Makes these parameters of a canonical graph float32, and with them the integer nodes that they
// affect. What it computes changes by rounding alone.
Status WidenParameters(Graph& graph, std::span<const Parameter> parameters);

// Sets a constant's values, rounded to its type. Quantised ones get scales that fit the new values.
Status StoreValues(Tensor& constant, std::span<const float> values);

// The same for these parameters of a canonical graph, whose values lie back to back. The scales
// that follow from theirs are restated. `keep_update` takes a few weights to their next value
// instead of the nearest, where rounding would otherwise undo their change.
Status StoreParameters(Graph& graph, std::span<const Parameter> parameters,
                       std::span<const float> values, bool keep_update = false);

}  // namespace rondo

#endif  // RONDO_PASSES_CANONICAL_MASTER_WEIGHTS_H_
