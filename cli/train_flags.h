// The flags that set up a trainer and a fit.

#ifndef RONDO_CLI_TRAIN_FLAGS_H_
#define RONDO_CLI_TRAIN_FLAGS_H_

#include <string>
#include <vector>

#include "cli/flags.h"
#include "rondo/trainer.h"

DECLARE_int32(new_classes);
DECLARE_string(save_adapter);
DECLARE_string(teacher);

namespace rondo::cli {

std::vector<std::string> TrainingFlags();

// The model's defaults, overridden by the flags.
Result<TrainerOptions> TrainingOptionsFromFlags(const Model& model);
Result<FitOptions> FitOptionsFromFlags(const Model& model);

// As --optimizer spells it.
const char* NameOf(Optimizer optimizer);

}  // namespace rondo::cli

#endif  // RONDO_CLI_TRAIN_FLAGS_H_
