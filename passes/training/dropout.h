// Dropout between the layers of a model that was exported without it.

#ifndef RONDO_PASSES_TRAINING_DROPOUT_H_
#define RONDO_PASSES_TRAINING_DROPOUT_H_

#include "engine/graph.h"

namespace rondo {

// In a specialised graph, puts a DROPOUT before each dense, convolution or recurrent layer whose
// input comes from another such layer. In a scan, all rows have one mask. Returns their key, a new
// tensor that is to be an input, or kNone if there is no such layer.
TensorId AddDropout(Graph& graph, float rate);

}  // namespace rondo

#endif  // RONDO_PASSES_TRAINING_DROPOUT_H_
