// Where denormal numbers can be taken for zero, which many cores need to keep their speed.

#ifndef RONDO_PASSES_RUNNING_DENORMALS_H_
#define RONDO_PASSES_RUNNING_DENORMALS_H_

#include <vector>

#include "engine/graph.h"

namespace rondo {

// For CompileOptions::flushable, of a specialised graph.
//
// Flushing changes a value by less than 2^-126. That shows only if the value reaches an op that
// magnifies it, as log(x + 1e-40) does, so the nodes on the way to such an op keep their denormals.
// A recurrent op never does: its activations are far coarser.
std::vector<bool> FindFlushable(const Graph& graph);

}  // namespace rondo

#endif  // RONDO_PASSES_RUNNING_DENORMALS_H_
