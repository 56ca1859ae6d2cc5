// The activation functions that a recurrent cell can use.

#ifndef RONDO_BASE_ACTIVATION_H_
#define RONDO_BASE_ACTIVATION_H_

#include <cstdint>

namespace rondo {

// Saved files hold these numbers.
enum class ActivationKind : std::uint8_t {
  kLinear = 0,           // x
  kSigmoid = 1,          // 1 / (1 + exp(-x))
  kTanh = 2,             // tanh(x)
  kRelu = 3,             // max(x, 0)
  kHardSigmoid = 4,      // clamp(alpha x + beta, 0, 1)
  kClamp = 5,            // clamp(x, alpha, beta)
  kAffine = 6,           // alpha x + beta
  kLeakyRelu = 7,        // x > 0 ? x : alpha x
  kThresholdedRelu = 8,  // x > alpha ? x : 0
  kScaledTanh = 9,       // alpha tanh(beta x)
  kElu = 10,             // x > 0 ? x : alpha (exp(x) - 1)
  kSoftsign = 11,        // x / (1 + |x|)
  kSoftplus = 12,        // log(1 + exp(x))
};

struct Activation {
  ActivationKind kind = ActivationKind::kLinear;
  float alpha = 0;  // Zero where the kind has no use for it, so that equal functions compare equal.
  float beta = 0;

  bool operator==(const Activation& other) const = default;
};

}  // namespace rondo

#endif  // RONDO_BASE_ACTIVATION_H_
