#include "optim/optimizer.h"

#include <cassert>
#include <cmath>

#include "kernels/update.h"
#include "optim/schedule.h"

namespace rondo::optim {
namespace {

bool IsAdam(const Config& config) {
  return config.method == Method::kAdam || config.method == Method::kAdamW;
}
bool HasMeans(const Config& config) { return IsAdam(config) || config.momentum != 0; }
bool HasSquares(const Config& config) { return config.method != Method::kSgd; }

// 1 - beta^step. Squaring the distance from 1 keeps its digits, and needs no pow() in firmware.
float BiasCorrection(float beta, std::int64_t step) {
  if (StepsAsFloat(step) * (1 - beta) > 20) return 1;  // beta^step < exp(-20)
  float correction = 0;
  for (float gap = 1 - beta; step > 0; step /= 2, gap *= 2 - gap) {
    if (step % 2 != 0) correction += gap * (1 - correction);
  }
  return correction;
}

}  // namespace

int StateCount(const Config& config) {
  return (HasMeans(config) ? 1 : 0) + (HasSquares(config) ? 1 : 0);
}

void Update(const Config& config, std::int64_t step, float learning_rate, float gradient_scale,
            std::span<float> weights, std::span<float> gradients, std::span<float> state) {
  assert(step >= 1 && gradients.size() == weights.size());
  assert(state.size() == weights.size() * StateCount(config));
  kernels::UpdateRule rule = {
      .gradient_scale = gradient_scale, .epsilon = config.epsilon, .rate = learning_rate};
  if (config.method == Method::kAdamW) {
    rule.shrink = 1 - learning_rate * config.weight_decay;
  } else {
    rule.decay = config.weight_decay;
  }
  if (IsAdam(config)) {
    rule.square_keep = config.beta2;
    rule.root_scale = 1 / std::sqrt(BiasCorrection(config.beta2, step));
    rule.mean_keep = config.beta1;
    rule.mean_gain = 1 - config.beta1;
    rule.rate /= BiasCorrection(config.beta1, step);
  } else {
    rule.square_keep = config.alpha;
    rule.divide_first = true;
    rule.mean_keep = config.momentum;
  }
  rule.square_gain = 1 - rule.square_keep;

  float* means = HasMeans(config) ? state.data() : nullptr;
  float* squares = HasSquares(config) ? state.last(weights.size()).data() : nullptr;
  kernels::UpdateWeights(rule, weights.data(), gradients.data(), means, squares,
                         static_cast<int>(weights.size()));
}

}  // namespace rondo::optim
