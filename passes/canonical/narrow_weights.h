// Keeps frozen weights as narrow in memory as the file has them.

#ifndef RONDO_PASSES_CANONICAL_NARROW_WEIGHTS_H_
#define RONDO_PASSES_CANONICAL_NARROW_WEIGHTS_H_

#include <optional>

#include "engine/graph.h"

namespace rondo {

// In a canonical graph, a narrow constant sits behind a DEQUANTIZE, which specialising would fold
// into a float32 copy. This lets the layers that have kernels for it (ops/linear/narrow_weights.h)
// read the constant itself, and tells a hybrid convolution how to round. The result is for
// specialising, and not for saving. There is none if nothing would change. Its tensors are the
// graph's, and those that it passes over have their shapes.
std::optional<Graph> WithNarrowWeights(const Graph& graph);

}  // namespace rondo

#endif  // RONDO_PASSES_CANONICAL_NARROW_WEIGHTS_H_
