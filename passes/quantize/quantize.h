// Makes a float model smaller. These passes take and leave canonical graphs, whose shapes and
// parameters are then to be found anew.

#ifndef RONDO_PASSES_QUANTIZE_QUANTIZE_H_
#define RONDO_PASSES_QUANTIZE_QUANTIZE_H_

#include "engine/graph.h"
#include "rondo/status.h"

namespace rondo {

// Stores the weights of recurrent, dense and convolution layers as `type`, float16 or int8, each
// behind a DEQUANTIZE. Biases, embeddings and weights that are as narrow already stay as they are.
// Returns how many tensors it changed.
Result<int> QuantizeWeights(Graph& graph, DType type);

// A constant as int8 codes in [-127, 127] without zero points. It gets one scale per index of
// `axis`, or one in all if that is negative.
Result<Tensor> ToInt8(const Tensor& weights, int axis);

// The axis of a layer's weights that counts its outputs.
int OutputAxisOf(const Node& layer, int input, int rank);

}  // namespace rondo

#endif  // RONDO_PASSES_QUANTIZE_QUANTIZE_H_
