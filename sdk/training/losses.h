// The last transform of a training graph: from the model's outputs to their losses.

#ifndef RONDO_SDK_TRAINING_LOSSES_H_
#define RONDO_SDK_TRAINING_LOSSES_H_

#include "sdk/training/training_graph.h"

namespace rondo {

// Gives the graph an input for each target, and replaces each output that has one by its losses.
Status AddLosses(TrainingGraph& training, const TrainerOptions& options);

// A new input for the targets of a call, before the variables. `target` is that of one sample.
TensorId AddTarget(TrainingGraph& training, TensorInfo target);

// The code for it is reached through this alone, so only a program that makes one links that.
struct LossGraph::Impl {
  // Adds the target of an output whose tensor is `values`, and returns its losses [samples].
  Result<TensorId> (*add)(std::span<const LossGraph> graphs, TrainingGraph& training,
                          const LossOutput& output, TensorId values);
  Model model;
  std::uint64_t id;  // For checkpoints.
};

struct LossGraphAccess {
  static const auto& ImplOf(const LossGraph& graph) { return *graph.impl_; }
  static const auto& PointerOf(const LossGraph& graph) { return graph.impl_; }
};

}  // namespace rondo

#endif  // RONDO_SDK_TRAINING_LOSSES_H_
