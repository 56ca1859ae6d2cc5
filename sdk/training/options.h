// From the public options to those of optim/.

#ifndef RONDO_SDK_TRAINING_OPTIONS_H_
#define RONDO_SDK_TRAINING_OPTIONS_H_

#include "optim/optimizer.h"
#include "rondo/trainer_options.h"

namespace rondo {

// Checks what can be checked without the model.
Status CheckOptions(const TrainerOptions& options);

optim::Config OptimizerConfig(const TrainerOptions& options);

inline int WorkerCount(const TrainerOptions& options) {
  return options.workers != nullptr ? options.workers->count() : 1;
}

}  // namespace rondo

#endif  // RONDO_SDK_TRAINING_OPTIONS_H_
