// Backward is more steps in the same schedule: saved activations and gradients are ordinary
// buffers, and only what some wanted gradient needs is computed or kept.

#ifndef RONDO_AUTOGRAD_BACKWARD_H_
#define RONDO_AUTOGRAD_BACKWARD_H_

#include "engine/compiler.h"

namespace rondo {

struct BackwardOptions {
  CompileOptions compile;
  // How many of the outputs, from the first, are given a gradient, if they are real. The later
  // ones can still be read after the backward phase.
  int output_count = 0;
  // Whether the real inputs get gradients, as the graph's parameters always do.
  bool input_gradients = false;
  // How many of those later outputs, from the first, are read only between the phases.
  int forward_output_count = 0;
  // Adds the steps of Phase::kOptimize, if there are any.
  void (*add_optimizer)(Schedule& schedule, const void* context) = nullptr;
  const void* context = nullptr;
};

// Compiles a specialised graph with its backward phase. An op that stands between a parameter and
// an output and has no gradient is refused by name.
Result<Program> CompileWithBackward(const Graph& graph, OpSet ops, BackwardLookup backward,
                                    const BackwardOptions& options);

}  // namespace rondo

#endif  // RONDO_AUTOGRAD_BACKWARD_H_
