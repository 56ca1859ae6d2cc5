// What Runner::Prepare and Runner::PrepareStream share.

#ifndef RONDO_SDK_RUNNER_ACCESS_H_
#define RONDO_SDK_RUNNER_ACCESS_H_

#include "engine/graph.h"
#include "rondo/runner.h"

namespace rondo {

// Both take the model's graph as specialised for the options, or the error from that.
struct RunnerAccess {
  static Result<Runner> Prepare(const Model& model, Result<Graph> graph,
                                const RunnerOptions& options);
  static Result<std::size_t> ArenaBytes(const Model& model, Result<Graph> graph,
                                        const RunnerOptions& options);
};

}  // namespace rondo

#endif  // RONDO_SDK_RUNNER_ACCESS_H_
