// Rewrites a window's graph for calls that carry the steps which they still need as variables.

#ifndef RONDO_PASSES_STREAM_HISTORY_H_
#define RONDO_PASSES_STREAM_HISTORY_H_

#include <vector>

#include "passes/stream/pace.h"

namespace rondo {

// Each tensor then holds the positions that its pace says. A history takes the place of the padding
// before the steps, and starts out as that padding. The graph has to be specialised again.
Status CarryHistories(Graph& graph, const AxisTrace& trace, const std::vector<Pace>& paces);

}  // namespace rondo

#endif  // RONDO_PASSES_STREAM_HISTORY_H_
