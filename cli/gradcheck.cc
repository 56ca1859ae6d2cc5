// rondo gradcheck

#include "rondo/gradcheck.h"

#include <algorithm>
#include <cstdio>

#include "cli/command.h"
#include "cli/flags.h"
#include "cli/text.h"

DECLARE_string(trainable);
DEFINE_int32(
    samples, 8,
    "Elements of each parameter to check singly; random directions cover the rest (default 8)");

namespace rondo::cli {
namespace {

Status PrintGradients(const Arguments& arguments) {
  RONDO_ASSIGN(const Model model, LoadModelWithFlags(arguments[0]));
  GradcheckOptions options{FLAGS_samples, FLAGS_seed};
  options.state = FLAGS_state;
  if (IsSet("trainable")) options.trainable = FLAGS_trainable;
  RONDO_ASSIGN(const GradcheckReport report, Gradcheck(model, options));
  int width = 9;
  for (const CheckedGradient& gradient : report.gradients)
    width = std::max(width, static_cast<int>(Printable(gradient.name).size()));
  std::printf("%-*s  %9s  %13s  %13s\n", width, "parameter", "largest", "float64 error",
              "float32 error");
  for (const CheckedGradient& gradient : report.gradients) {
    std::printf("%-*s  %9.2e  %13.1e  %13.1e  %s\n", width, Printable(gradient.name).c_str(),
                gradient.largest, gradient.float64_error, gradient.float32_error,
                !gradient.ok            ? "FAILED"
                : gradient.largest == 0 ? "not reached"
                                        : "ok");
  }
  if (report.failed > 0) {
    return {StatusCode::kInvalidFile, Format("%d of %zu gradients are wrong or not finite",
                                             report.failed, report.gradients.size())};
  }
  const std::size_t reached = report.gradients.size() - report.unreached;
  std::printf(
      "\n%s%zu gradients agree: float64 with finite differences within %g, float32 with float64 "
      "within %g.\n",
      report.unreached == 0 ? "All " : "", reached, report.float64_tolerance,
      report.float32_tolerance);
  if (report.unreached > 0) {
    std::printf(
        "The other %d are unchecked: they were 0 at all the inputs tried. A branch may need "
        "another "
        "--input_shape or --seed.\n",
        report.unreached);
  }
  return {};
}

}  // namespace

Command GradcheckCommand() {
  return {"gradcheck",
          "Check each parameter's gradient against finite differences in float64",
          "MODEL",
          1,
          WithModelFlags({"samples", "seed", "trainable", "state"}),
          PrintGradients};
}

}  // namespace rondo::cli
