// From a model and AdaptOptions to the trainer that optim/adapt/ works with, and its task.

#ifndef RONDO_SDK_TRAINING_ADAPT_SETUP_H_
#define RONDO_SDK_TRAINING_ADAPT_SETUP_H_

#include "optim/adapt/task.h"
#include "rondo/adapt.h"
#include "sdk/training/training_graph.h"

namespace rondo {

struct AdaptSetup {
  Model model;
  // A classifier's trainer has a custom loss on its logits, and so no targets.
  TrainerOptions options;
  adapt::Task task;
  // Describes the examples, with their targets. Its graph is empty.
  TrainingGraph examples;
};

inline constexpr std::size_t kMostAdaptExamples = 1 << 24;

// `model` has the new classes already (WithNewClasses).
Result<AdaptSetup> SetUpAdaptation(const Model& model, const AdaptOptions& options);

}  // namespace rondo

#endif  // RONDO_SDK_TRAINING_ADAPT_SETUP_H_
