#include "optim/schedule.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace rondo::optim {

float RateAt(const Schedule& schedule, std::int64_t step) {
  const float rate = schedule.learning_rate;
  if (step < schedule.warmup_steps) {
    return rate * (static_cast<float>(step + 1) / static_cast<float>(schedule.warmup_steps));
  }
  const std::int64_t span = schedule.total_steps - schedule.warmup_steps;
  if (span <= 0) return rate;
  const float progress =
      std::min(1.0F, static_cast<float>(step - schedule.warmup_steps) / static_cast<float>(span));
  const float last = schedule.final_fraction;
  switch (schedule.decay) {
    case Decay::kConstant:
      break;
    case Decay::kLinear:
      return rate * (last + (1 - last) * (1 - progress));
    case Decay::kCosine:
      return rate * (last + (1 - last) * (1 + std::cos(std::numbers::pi_v<float> * progress)) / 2);
    case Decay::kExponential:
      return rate * std::pow(last > 0 ? last : 0.01F, progress);
  }
  return rate;
}

}  // namespace rondo::optim
