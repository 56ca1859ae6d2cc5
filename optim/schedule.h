// Learning-rate schedules.

#ifndef RONDO_OPTIM_SCHEDULE_H_
#define RONDO_OPTIM_SCHEDULE_H_

#include <cstdint>

namespace rondo::optim {

// Of a count that is not negative. The plain conversion links soft floats into firmware.
inline float StepsAsFloat(std::int64_t steps) {
  return static_cast<float>(static_cast<std::uint32_t>(steps >> 32)) * 0x1p32F +
         static_cast<float>(static_cast<std::uint32_t>(steps));
}

enum class Decay : std::uint8_t { kConstant, kLinear, kCosine, kExponential };

// The rate climbs in equal parts to `learning_rate`, which the last warm-up step reaches. It then
// decays to final_fraction * learning_rate at step `total_steps`, and stays there.
struct Schedule {
  float learning_rate = 0;
  Decay decay = Decay::kConstant;
  std::int64_t warmup_steps = 0;
  std::int64_t total_steps = 0;  // With the warm-up. If that leaves none, nothing decays.
  float final_fraction = 0;      // An exponential decay, which cannot reach 0, takes 0 as 0.01.
};

// `step` counts from 0.
float RateAt(const Schedule& schedule, std::int64_t step);

}  // namespace rondo::optim

#endif  // RONDO_OPTIM_SCHEDULE_H_
