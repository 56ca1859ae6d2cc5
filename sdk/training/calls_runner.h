// Runs samples that are many calls of a model with state.

#ifndef RONDO_SDK_TRAINING_CALLS_RUNNER_H_
#define RONDO_SDK_TRAINING_CALLS_RUNNER_H_

#include <vector>

#include "rondo/runner.h"

namespace rondo {

// For a model from WithStateVariables: a runner whose one call is all the calls of a sample, from a
// fresh state. Its outputs are [samples, calls, ...]. `sample_shapes` and `calls` are as in
// TrainerOptions.
Result<Runner> PrepareOverCalls(const Model& model, std::vector<Shape> sample_shapes, int calls,
                                int batch_size, Precision precision);

}  // namespace rondo

#endif  // RONDO_SDK_TRAINING_CALLS_RUNNER_H_
