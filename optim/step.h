// The optimizer as a step of a program: the schedule, clipping, and the update itself.

#ifndef RONDO_OPTIM_STEP_H_
#define RONDO_OPTIM_STEP_H_

#include "engine/runtime/frame.h"
#include "optim/optimizer.h"
#include "optim/schedule.h"

namespace rondo::optim {

// At kProgressBase.
struct Progress {
  std::int64_t step = 0;      // The updates so far.
  std::int64_t position = 0;  // In the schedule.
  std::int64_t length = 0;    // Of the schedule, unless that has its own.
  std::uint32_t samples = 0;  // Those whose gradients have been summed; at least 1.
  float rate = 0;             // Of the latest update.
};

struct StepParams {
  Config config;
  Schedule schedule;
  float clip_norm = 0;
  bool sums = false;  // Whether it steps along the sum of the gradients, and not their mean.
  int weight_count = 0;
};

// Its buffers are the weights, their gradients, the optimizer's state and the Progress. If the
// gradient is not finite it fails, and changes nothing.
void TakeStep(Frame& frame);

}  // namespace rondo::optim

#endif  // RONDO_OPTIM_STEP_H_
