// Windows over time that exporters spell in ways which no trace can follow:
//
// - a dilated convolution, as a plain one between SPACE_TO_BATCH_ND and BATCH_TO_SPACE_ND;
// - overlapping frames, as a GATHER of the steps i stride + j dilation;
// - upsampling, as a GATHER of the steps i / factor.

#ifndef RONDO_PASSES_STREAM_PLAIN_WINDOWS_H_
#define RONDO_PASSES_STREAM_PLAIN_WINDOWS_H_

#include <vector>

#include "engine/graph.h"

namespace rondo {

// Both rewrite a specialised graph, and return whether it has to be specialised again.

bool RestoreDilations(Graph& graph);
// With slices and tiles. `time_axes` has an axis or -1 for each input.
bool SpellOutGathers(Graph& graph, const std::vector<int>& time_axes);

}  // namespace rondo

#endif  // RONDO_PASSES_STREAM_PLAIN_WINDOWS_H_
