// Samples of different lengths in a graph that was written for one length.

#ifndef RONDO_PASSES_TRAINING_LENGTHS_H_
#define RONDO_PASSES_TRAINING_LENGTHS_H_

#include <vector>

#include "engine/graph.h"
#include "rondo/status.h"

namespace rondo {

struct LengthsInfo {
  int steps = 0;  // The longest that a sample may be.
  // For each output, its elements per step, or 0 if it has no steps.
  std::vector<int> step_sizes;
};

// Gives a specialised graph one more input after its own: int32 [samples], each from 1 to `steps`.
// A sample's outputs are then those of its first steps alone; an output's later steps mean nothing.
// The graph's inputs and outputs hold `samples` samples back to back.
Result<LengthsInfo> AddLengths(Graph& graph, int samples, const std::vector<int>& time_axes);

}  // namespace rondo

#endif  // RONDO_PASSES_TRAINING_LENGTHS_H_
