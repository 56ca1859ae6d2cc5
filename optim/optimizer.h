// Optimizers over spans of floats, with the formulas and default constants of torch.optim.

#ifndef RONDO_OPTIM_OPTIMIZER_H_
#define RONDO_OPTIM_OPTIMIZER_H_

#include <cstdint>
#include <span>

namespace rondo::optim {

enum class Method : std::uint8_t { kSgd, kAdam, kAdamW, kRmsProp };

struct Config {
  Method method = Method::kSgd;
  float momentum = 0;      // SGD and RMSprop.
  float weight_decay = 0;  // AdamW shrinks the weights; the others add it to the gradient.
  float beta1 = 0.9F;      // Adam and AdamW.
  float beta2 = 0.999F;
  float alpha = 0.99F;  // RMSprop's smoothing.
  float epsilon = 1e-8F;
};

// The floats of state that each weight needs.
int StateCount(const Config& config);

// Takes step number `step`, counted from 1, along gradient_scale * gradients, and zeroes
// `gradients` for the next one. `state` is StateCount(config) arrays as long as `weights`, back to
// back, and starts as zeros.
void Update(const Config& config, std::int64_t step, float learning_rate, float gradient_scale,
            std::span<float> weights, std::span<float> gradients, std::span<float> state);

}  // namespace rondo::optim

#endif  // RONDO_OPTIM_OPTIMIZER_H_
