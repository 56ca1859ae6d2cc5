#include "rondo/gradcheck.h"

#include "autograd/check/gradient_check.h"
#include "engine/specialize.h"
#include "ops/registry.h"
#include "sdk/host/random_inputs.h"
#include "sdk/training/trainable.h"

namespace rondo {

Result<GradcheckReport> Gradcheck(const Model& model, const GradcheckOptions& options) {
  // More than one, so that the batched kernels are the ones checked.
  constexpr int kCalls = 2;
  if (options.samples < 0) return InvalidArgument("`samples` must not be negative");
  RONDO_ASSIGN(const Trainable trainable, SelectTrainable(model, options.trainable));
  const std::vector<Parameter>& parameters = trainable.constants.parameters;
  if (parameters.empty()) return InvalidArgument("`trainable` selects nothing to check");
  RONDO_ASSIGN(const Graph graph, Specialize(trainable.graph, Float32Ops(),
                                             {.trainable = parameters, .unroll_loops = true}));

  GradientCheckOptions check{.calls = kCalls, .samples = options.samples, .seed = options.seed};
  Random random(options.seed);
  for (const Array& input : RandomArrays(model.inputs(), kCalls, FindIntegerLimit(model), random))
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
