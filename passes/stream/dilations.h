// TensorFlow writes a dilated convolution as a plain one between SPACE_TO_BATCH_ND and
// BATCH_TO_SPACE_ND. Between those the steps lie on two axes, where no trace can follow them.

#ifndef RONDO_PASSES_STREAM_DILATIONS_H_
#define RONDO_PASSES_STREAM_DILATIONS_H_

#include "engine/graph.h"

namespace rondo {

// Makes each of them one convolution, in a specialised graph. Returns whether there was any; the
// graph then has to be specialised again.
bool RestoreDilations(Graph& graph);

}  // namespace rondo

#endif  // RONDO_PASSES_STREAM_DILATIONS_H_
