#include "sdk/training/calls_runner.h"

#include <numeric>

#include "base/error.h"
#include "passes/canonical/narrow_weights.h"
#include "passes/state/variables.h"
#include "sdk/model_access.h"
#include "sdk/runner_access.h"
#include "sdk/training/sample_layout.h"

namespace rondo {

Result<Runner> PrepareOverCalls(const Model& model, std::vector<Shape> sample_shapes, int calls,
                                int batch_size, Precision precision) {
  const Graph& canonical = ModelAccess::GraphOf(model);
  RONDO_ASSIGN(const Signature signature, model.signature());
  RONDO_ASSIGN(const CallSequence sequence,
               SplitIntoCalls(canonical, signature, calls, sample_shapes));
  RONDO_ASSIGN(std::vector<Shape> shapes, CallShapes(canonical, signature, sample_shapes));
  RONDO_TRY(CheckInputShapes(canonical, shapes));
  RONDO_ASSIGN(Graph graph, SpecializeCarrying(WithNarrowWeights(canonical).value_or(canonical),
                                               {.input_shapes = std::move(shapes)}));
  if (const InferencePass optimize = ModelAccess::PassOf(model)) RONDO_TRY(optimize(graph));
  std::vector<int> outputs(graph.output_count());
  std::iota(outputs.begin(), outputs.end(), 0);
  RONDO_ASSIGN(std::vector<Shape> output_shapes, PutSamplesFirst(graph, signature, outputs));
  RONDO_TRY(ScanOverCalls(graph, sequence, output_shapes));
  return RunnerAccess::Prepare(model, std::move(graph),
                               {.batch_size = batch_size, .precision = precision});
}

}  // namespace rondo
