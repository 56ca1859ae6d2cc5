// Takes out of a scan's loop what does not have to be in it.

#ifndef RONDO_PASSES_RUNNING_HOIST_H_
#define RONDO_PASSES_RUNNING_HOIST_H_

#include "engine/graph.h"

namespace rondo {

// In a specialised graph. What is the same in every row moves ahead of the scan.
//
// With `whole_sequences`, what does not depend on the carried values, and what they do not depend
// on, become scans without state before and after it. Those take all rows at once, in wide matrix
// products, and so hold their tensors for all rows.
void HoistFromScans(Graph& graph, bool whole_sequences);

}  // namespace rondo

#endif  // RONDO_PASSES_RUNNING_HOIST_H_
