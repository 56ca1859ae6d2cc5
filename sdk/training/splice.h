// Copies one specialised graph into another.

#ifndef RONDO_SDK_TRAINING_SPLICE_H_
#define RONDO_SDK_TRAINING_SPLICE_H_

#include <vector>

#include "engine/graph.h"

namespace rondo {

// Appends a copy of `part`, whose inputs are these tensors in its own shapes. Its variables become
// further ones of the graph. Returns its first output.
TensorId Splice(Graph& graph, const Graph& part, const std::vector<TensorId>& arguments);

}  // namespace rondo

#endif  // RONDO_SDK_TRAINING_SPLICE_H_
