// What Runner::Prepare, Runner::PrepareStream and compiling for firmware share.

#ifndef RONDO_SDK_RUNNER_ACCESS_H_
#define RONDO_SDK_RUNNER_ACCESS_H_

#include "engine/compiler.h"
#include "rondo/runner.h"

namespace rondo {

struct RunnerAccess {
  // The graph of one call, or of one call of a stream, in which `trained` are weights that change.
  static Result<Graph> SpecializeCall(const Model& model, const RunnerOptions& options,
                                      const std::vector<Parameter>& trained = {});
  static Result<Graph> SpecializeStreamCall(const Model& model, const RunnerOptions& options,
                                            const std::vector<Parameter>& trained = {});
  // Optimises such a graph, and fills in what the options need to know of it.
  static Result<Program> Compile(const Model& model, Graph& graph, CompileOptions options);

  // These two take the model's graph as specialised for the options, or the error from that.
  static Result<Runner> Prepare(const Model& model, Result<Graph> graph,
                                const RunnerOptions& options);
  static Result<std::size_t> ArenaBytes(const Model& model, Result<Graph> graph,
                                        const RunnerOptions& options);
};

}  // namespace rondo

#endif  // RONDO_SDK_RUNNER_ACCESS_H_
