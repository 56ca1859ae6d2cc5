// Which parameters TrainerOptions::trainable names.

#ifndef RONDO_SDK_TRAINING_TRAINABLE_H_
#define RONDO_SDK_TRAINING_TRAINABLE_H_

#include <string_view>
#include <vector>

#include "engine/graph.h"
#include "rondo/status.h"

namespace rondo {

// In the model's order. Only "none" may select nothing.
Result<std::vector<Parameter>> SelectTrainable(const std::vector<Parameter>& parameters,
                                               std::string_view selection);

}  // namespace rondo

#endif  // RONDO_SDK_TRAINING_TRAINABLE_H_
