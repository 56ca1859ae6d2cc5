// Checks a graph's gradients in two links: the float64 backward against finite differences, and
// the float32 backward, on the tuned kernels, against the float64 one.

#ifndef RONDO_AUTOGRAD_CHECK_GRADIENT_CHECK_H_
#define RONDO_AUTOGRAD_CHECK_GRADIENT_CHECK_H_

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "engine/op.h"

namespace rondo {

struct GradientCheckOps {
  OpSet float32;
  BackwardLookup float32_backward;
  OpSet float64;
  BackwardLookup float64_backward;
};

struct GradientCheckOptions {
  // Each input's elements, for all calls back to back.
  std::vector<Bytes> inputs;
  int calls = 1;
  MemoryPolicy policy;
  bool check_inputs = false;  // The real inputs too, beside the parameters.
  // Elements per tensor to take differences at. Two random directions cover the rest together.
  int samples = 16;
  std::uint64_t seed = 0;
  std::function<Status()> poll;  // Called before each run. Its error ends the check.
};

// An error is the largest difference in a tensor's gradient, over the scale of that gradient.
inline constexpr double kFloat64Tolerance = 1e-5;
inline constexpr double kFloat32Tolerance = 2e-3;

struct GradientReport {
  std::string name;
  double largest = 0;  // The largest magnitude in the gradient.
  double float64_error = 0;
  double float32_error = 0;

  bool ok() const {
    return float64_error <= kFloat64Tolerance && float32_error <= kFloat32Tolerance;
  }
};

// The function checked is a seeded random projection of all real outputs of `graph`, which is
// specialised, with its loops unrolled. There is one report per parameter, then per checked input.
Result<std::vector<GradientReport>> CheckGradients(const Graph& graph, const GradientCheckOps& ops,
                                                   const GradientCheckOptions& options);

}  // namespace rondo

#endif  // RONDO_AUTOGRAD_CHECK_GRADIENT_CHECK_H_
