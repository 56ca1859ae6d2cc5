// rondo gradcheck

#include <algorithm>
#include <cstdio>

#include "autograd/gradient_check.h"
#include "cli/arrays.h"
#include "cli/command.h"
#include "cli/flags.h"
#include "engine/specialize.h"
#include "ops/registry.h"
#include "passes/canonical/master_weights.h"
#include "sdk/model_access.h"

DEFINE_int32(
    samples, 8,
    "Elements of each parameter to check singly; random directions cover the rest (default 8)");

namespace rondo::cli {
namespace {

// More than one, so that the batched kernels are the ones checked.
constexpr int kCheckedCalls = 2;

Status Gradcheck(const Arguments& arguments) {
  if (FLAGS_samples < 0) return InvalidArgument("--samples must not be negative");
  RONDO_ASSIGN(const Model model, LoadModelWithFlags(arguments[0]));
  Graph graph = ModelAccess::GraphOf(model);
  if (graph.parameters.empty()) return Unsupported("the model has no parameters to check");
  RONDO_TRY(WidenParameters(graph, graph.parameters));
  RONDO_ASSIGN(graph, Specialize(graph, Float32Ops(),
                                 {.trainable = graph.parameters, .unroll_loops = true}));

  GradientCheckOptions options{
      .calls = kCheckedCalls, .samples = FLAGS_samples, .seed = FLAGS_seed};
  Random random(FLAGS_seed);
  for (const Array& input :
       RandomArrays(model.inputs(), kCheckedCalls, FindIntegerLimit(model), random))
    options.inputs.push_back(input.data);
  RONDO_ASSIGN(const std::vector<GradientReport> reports,
               CheckGradients(graph, {Float32Ops(), Float32Backward, Float64Ops(), Float64Backward},
                              options));

  int width = 9;
  for (const GradientReport& report : reports)
    width = std::max(width, static_cast<int>(report.name.size()));
  std::printf("%-*s  %9s  %13s  %13s\n", width, "parameter", "largest", "float64 error",
              "float32 error");
  int failed = 0;
  for (const GradientReport& report : reports) {
    std::printf("%-*s  %9.2e  %13.1e  %13.1e  %s\n", width, report.name.c_str(), report.largest,
                report.float64_error, report.float32_error, report.ok() ? "ok" : "FAILED");
    failed += report.ok() ? 0 : 1;
  }
  if (failed > 0)
    return InvalidFile("%d of %zu gradients are wrong or not finite", failed, reports.size());
  std::printf(
      "\nAll %zu gradients agree: float64 with finite differences within %g, float32 with float64 "
      "within %g.\n",
      reports.size(), kFloat64Tolerance, kFloat32Tolerance);
  return {};
}

}  // namespace

Command GradcheckCommand() {
  return {"gradcheck",
          "Check each parameter's gradient against finite differences in float64",
          "MODEL",
          1,
          WithModelFlags({"samples", "seed"}),
          Gradcheck};
}

}  // namespace rondo::cli
