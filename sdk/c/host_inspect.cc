#include <algorithm>
#include <cstdio>

#include "rondo/gradcheck.h"
#include "sdk/c/boundary.h"

namespace rondo::c {
namespace {

Result<GradcheckOptions> ReadGradcheckOptions(const rondo_gradcheck_options* options) {
  RONDO_ASSIGN(const auto given, ReadGrowing("rondo_gradcheck_options", options));
  GradcheckOptions result{.seed = given.seed};
  if (given.samples != 0) result.samples = given.samples;
  if (given.trainable != nullptr) result.trainable = given.trainable;
  if (given.state != nullptr) result.state = given.state;
  return result;
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

rondo_status rondo_gradcheck(const rondo_model* model, const rondo_gradcheck_options* options,
                             rondo_gradcheck_report* report, rondo_error* error) {
  return Call(error, [&]() -> Status {
    RONDO_REQUIRE(model);
    RONDO_REQUIRE(report);
    RONDO_ASSIGN(const GradcheckOptions settings, ReadGradcheckOptions(options));
    RONDO_ASSIGN(const GradcheckReport found, Gradcheck(model->model, settings));
    *report = {.checked = static_cast<int>(found.gradients.size()),
               .failed = found.failed,
               .unreached = found.unreached};
    for (const CheckedGradient& gradient : found.gradients) {
      report->float64_error = std::max(report->float64_error, gradient.float64_error);
      report->float32_error = std::max(report->float32_error, gradient.float32_error);
      if (!gradient.ok && report->first_failure[0] == '\0')
        std::snprintf(report->first_failure, sizeof report->first_failure, "%s",
                      gradient.name.c_str());
    }
    return {};
  });
}

}  // extern "C"
#pragma GCC visibility pop
}  // namespace rondo::c
