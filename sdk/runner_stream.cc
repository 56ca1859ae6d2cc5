// Apart from runner.cc so that a program which never streams links none of the axis tracing.

#include "base/error.h"
#include "passes/canonical/narrow_weights.h"
#include "passes/state/variables.h"
#include "passes/stream/stream.h"
#include "sdk/guarded.h"
#include "sdk/model_access.h"
#include "sdk/runner_access.h"
#include "sdk/state.h"

namespace rondo {

Result<Graph> RunnerAccess::SpecializeStreamCall(const Model& model, const RunnerOptions& options,
                                                 const std::vector<Parameter>& trained) {
  const Graph& graph = ModelAccess::GraphOf(model);
  if (std::ssize(options.input_shapes) != graph.input_count())
    RONDO_TRY(CheckInputShapes(graph, options.input_shapes));
  const std::optional<Graph> narrow = WithNarrowWeights(graph);
  if (!options.state.empty() && CheckInputShapes(graph, options.input_shapes).ok())
    return SpecializeCarrying(narrow ? *narrow : graph, {options.input_shapes, trained});
  return SpecializeStream(narrow ? *narrow : graph, {options.input_shapes, trained});
}

Result<Runner> Runner::PrepareStream(const Model& model, const RunnerOptions& options) {
  return Guarded(model, [&]() -> Result<Runner> {
    RONDO_ASSIGN(const Model carrying, WithStateVariables(model, options.state));
    return RunnerAccess::Prepare(carrying, RunnerAccess::SpecializeStreamCall(carrying, options),
                                 options);
  });
}

Result<std::size_t> Runner::StreamArenaBytes(const Model& model, const RunnerOptions& options) {
  return Guarded(model, [&]() -> Result<std::size_t> {
    RONDO_ASSIGN(const Model carrying, WithStateVariables(model, options.state));
    return RunnerAccess::ArenaBytes(carrying, RunnerAccess::SpecializeStreamCall(carrying, options),
                                    options);
  });
}

}  // namespace rondo
