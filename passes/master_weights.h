// Parameters that the file stores in a narrower type than the float32 in which they train.

#ifndef RONDO_PASSES_MASTER_WEIGHTS_H_
#define RONDO_PASSES_MASTER_WEIGHTS_H_

#include <span>

#include "engine/graph.h"
#include "rondo/status.h"

namespace rondo {

// A constant's values as float32. It shares the data of one that is float32 already.
Result<Tensor> Widened(const Tensor& constant);

// Makes these parameters of a canonical graph float32, without changing what it computes.
Status WidenParameters(Graph& graph, std::span<const Parameter> parameters);

// Sets a constant's values, rounded to its type. Quantised ones get scales that fit the new values.
Status StoreValues(Tensor& constant, std::span<const float> values);

}  // namespace rondo

#endif  // RONDO_PASSES_MASTER_WEIGHTS_H_
