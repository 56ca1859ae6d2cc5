// Training a graph that computes on codes.

#ifndef RONDO_PASSES_TRAINING_INTEGER_TRAINING_H_
#define RONDO_PASSES_TRAINING_INTEGER_TRAINING_H_

#include <span>

#include "engine/graph.h"
#include "rondo/status.h"

namespace rondo {

// Makes each node that these parameters affect compute in float32, on dequantised inputs. Its
// result is clamped to the range of its codes, so that training sees the saturation that the saved
// model will have. Other nodes stay as they are, except that merged activations become nodes again.
Status ComputeInFloat(Graph& graph, std::span<const Parameter> trainable);

// After parameters have got other scales than they had in `before`, passes these on to the tensors
// that they are moved into. A parameter whose readers need its old scale gets that back.
Status SpreadScales(Graph& graph, std::span<const Tensor> before);

// Then gives each integer layer's bias the scale of its products again, as the kernels assume.
Status RescaleBiases(Graph& graph, std::span<const Tensor> before);

}  // namespace rondo

#endif  // RONDO_PASSES_TRAINING_INTEGER_TRAINING_H_
