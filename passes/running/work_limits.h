// How much work a model may ask for. A file pays for it with its weights, and a caller with the
// size of the data, so that a few bytes cannot keep a machine busy.

#ifndef RONDO_PASSES_RUNNING_WORK_LIMITS_H_
#define RONDO_PASSES_RUNNING_WORK_LIMITS_H_

#include "engine/op.h"

namespace rondo {

// Refuses a loaded graph whose inputs, or the work that each call is sure to take, are past the
// limits at its example shapes.
Status CheckDeclaredWork(const Graph& graph, OpSet ops);

// For CompileOptions::counted_work, of a specialised graph.
Work CountedWork(const Graph& graph, OpSet ops);

}  // namespace rondo

#endif  // RONDO_PASSES_RUNNING_WORK_LIMITS_H_
