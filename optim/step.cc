#include "optim/step.h"

#include <cmath>

#include "optim/clipping.h"

namespace rondo::optim {

void TakeStep(Frame& frame) {
  const auto& params = frame.params<StepParams>();
  const auto floats = [&](int buffer, int copies) {
    return std::span(frame.buffer<float>(buffer),
                     static_cast<std::size_t>(params.weight_count) * copies);
  };
  Progress& progress = *frame.buffer<Progress>(3);
  Schedule schedule = params.schedule;
  if (schedule.total_steps == 0) schedule.total_steps = progress.length;
  const float rate = RateAt(schedule, progress.position);

  const float scale = params.sums ? 1 : 1 / static_cast<float>(progress.samples);
  const float norm = GlobalNorm(floats(1, 1)) * scale;
  const float clip = ClipScale(norm, params.clip_norm);
  // The optimizers square the gradient and multiply it by the rate, and neither may overflow.
  if (const float clipped = norm * clip;
      !std::isfinite(clipped * clipped) || !std::isfinite(clipped * rate))
    return frame.Fail(Fault::kNotFinite);
  Update(params.config, ++progress.step, rate, scale * clip, floats(0, 1), floats(1, 1),
         floats(2, StateCount(params.config)));
  progress.rate = rate;
}

}  // namespace rondo::optim
