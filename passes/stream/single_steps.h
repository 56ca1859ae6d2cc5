// Finds a recurrence that is still spelled out step by step, wholly or in part. It has no state
// that a stream could carry, and would start anew in each window.

#ifndef RONDO_PASSES_STREAM_SINGLE_STEPS_H_
#define RONDO_PASSES_STREAM_SINGLE_STEPS_H_

#include "base/built_ops.h"
#include "passes/axes/series.h"
#include "rondo/status.h"

namespace rondo {

inline constexpr bool kPicksSteps = IsBuilt("GATHER") || IsBuilt("UNPACK") || IsBuilt("SPLIT") ||
                                    IsBuilt("SPLIT_V") || IsBuilt("SLICE") ||
                                    IsBuilt("STRIDED_SLICE") || IsBuilt("VIEW");

// Refuses the first node that brings together what was made from the window's first two steps, once
// they were picked one by one. Joining them again in their order is fine.
Status RefuseUnrolledSteps(const Graph& graph, const SeriesTrace& time);

}  // namespace rondo

#endif  // RONDO_PASSES_STREAM_SINGLE_STEPS_H_
