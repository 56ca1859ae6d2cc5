// Checks the gradients that training would use for a model. Link rondo::host.

#ifndef RONDO_GRADCHECK_H_
#define RONDO_GRADCHECK_H_

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "rondo/model.h"

#pragma GCC visibility push(default)

namespace rondo {

struct GradcheckOptions {
  // Elements of each parameter to check singly. Random directions cover the rest together.
  int samples = 8;
  std::uint64_t seed = 0;
  std::string trainable = "all";  // What to check, as in TrainerOptions.
  std::string state;              // As there too. The gradients then go back through three calls.
  // Called often. To end the work, it returns an error from then on, which is passed on.
  std::function<Status()> poll;
};

// An error is the largest difference in the gradient, over the scale of that gradient.
struct CheckedGradient {
  std::string name;          // Of the parameter.
  double largest = 0;        // The largest magnitude in the gradient.
  double float64_error = 0;  // Against finite differences.
  double float32_error = 0;  // Of the kernels that train, against float64.
  bool ok = false;           // Both are within the report's tolerances.
};

struct GradcheckReport {
  std::vector<CheckedGradient> gradients;
  int failed = 0;
  double float64_tolerance = 0;
  double float32_tolerance = 0;
  int unreached = 0;  // The gradients that were 0 at all the inputs tried, which proves nothing.
};

// Differentiates a random projection of the outputs at random inputs, and again at others while
// a branch hides parameters. A wrong gradient is a finding of the report, and no error.
Result<GradcheckReport> Gradcheck(const Model& model, const GradcheckOptions& options = {});

}  // namespace rondo

#pragma GCC visibility pop

#endif  // RONDO_GRADCHECK_H_
