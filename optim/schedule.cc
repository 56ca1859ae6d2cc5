#include "optim/schedule.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace rondo::optim {
namespace {

// (1 + cos(pi t)) / 2 = sin(pi (1 - t) / 2)^2 for t from 0 to 1, by the sine's series. std::cos
// would bring 3.5 KB of argument reduction into firmware.
float HalfCosine(float t) {
  const float x = std::numbers::pi_v<float> / 2 * (1 - t);
  float series = 1;
  for (int n = 13; n > 1; n -= 2) series = 1 - series * x * x / static_cast<float>(n * (n - 1));
  return t == 0 ? 1 : x * series * x * series;
}

}  // namespace

float RateAt(const Schedule& schedule, std::int64_t step) {
  const float rate = schedule.learning_rate;
  if (step < schedule.warmup_steps) {
    return rate * (StepsAsFloat(step + 1) / StepsAsFloat(schedule.warmup_steps));
  }
  const std::int64_t span = schedule.total_steps - schedule.warmup_steps;
  if (span <= 0) return rate;
  const float progress =
      std::min(1.0F, StepsAsFloat(step - schedule.warmup_steps) / StepsAsFloat(span));
  const float last = schedule.final_fraction;
  switch (schedule.decay) {
    case Decay::kConstant:
      break;
    case Decay::kLinear:
      return rate * (last + (1 - last) * (1 - progress));
    case Decay::kCosine:
      return rate * (last + (1 - last) * HalfCosine(progress));
    case Decay::kExponential:
      return rate * std::exp(progress * std::log(last > 0 ? last : 0.01F));
  }
  return rate;
}

}  // namespace rondo::optim
