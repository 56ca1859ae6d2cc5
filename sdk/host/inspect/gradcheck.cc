#include "rondo/gradcheck.h"

#include "autograd/check/gradient_check.h"
#include "engine/specialize.h"
#include "ops/registry.h"
#include "passes/state/calls.h"
#include "passes/state/variables.h"
#include "sdk/host/random_inputs.h"
#include "sdk/model_access.h"
#include "sdk/training/trainable.h"

namespace rondo {
namespace {

// The third call is the first whose state comes from one that was itself computed.
Result<Graph> SpecializeThreeCalls(Graph canonical, const std::string& state,
                                   SpecializeOptions options) {
  RONDO_TRY(MakeStateVariables(canonical, state).status());
  RONDO_TRY(WidenVariables(canonical));
  RONDO_ASSIGN(Graph graph, SpecializeCarrying(std::move(canonical), std::move(options)));
  std::vector<Shape> shapes;
  for (int i = 0; i < graph.output_count(); ++i)
    shapes.push_back(graph.tensors[graph.main().outputs[i]].shape);
  RONDO_TRY(
      ScanOverCalls(graph, {.calls = 3, .held = std::vector<bool>(graph.input_count())}, shapes));
  return graph;
}

}  // namespace

Result<GradcheckReport> Gradcheck(const Model& model, const GradcheckOptions& options) {
  // More than one, so that the batched kernels are the ones checked.
  constexpr int kCalls = 2;
  if (options.samples < 0) return InvalidArgument("`samples` must not be negative");
  RONDO_ASSIGN(const Trainable trainable, SelectTrainable(model, options.trainable));
  const std::vector<Parameter>& parameters = trainable.constants.parameters;
  if (parameters.empty()) return InvalidArgument("`trainable` selects nothing to check");
  const SpecializeOptions specialize{.trainable = parameters, .unroll_loops = true};
  RONDO_ASSIGN(const Graph graph,
               options.state.empty()
                   ? Specialize(trainable.graph, Float32Ops(), specialize)
                   : SpecializeThreeCalls(trainable.graph, options.state, specialize));
  std::vector<TensorInfo> inputs;
  for (const TensorId id : graph.main().inputs) inputs.push_back(InfoOf("", graph.tensors[id]));

  GradientCheckOptions check{.calls = kCalls, .samples = options.samples, .seed = options.seed};
  Random random(options.seed);
  for (const Array& input : RandomArrays(inputs, kCalls, FindIntegerLimit(model), random))
    check.inputs.push_back(input.data);
  RONDO_ASSIGN(
      const std::vector<GradientReport> results,
      CheckGradients(graph, {Float32Ops(), Float32Backward, Float64Ops(), Float64Backward}, check));

  GradcheckReport report{.float64_tolerance = kFloat64Tolerance,
                         .float32_tolerance = kFloat32Tolerance};
  for (const GradientReport& result : results) {
    report.gradients.push_back(
        {result.name, result.largest, result.float64_error, result.float32_error, result.ok()});
    report.failed += result.ok() ? 0 : 1;
  }
  return report;
}

}  // namespace rondo
