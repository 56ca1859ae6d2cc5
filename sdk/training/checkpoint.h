// What the command needs to know of checkpoints, beyond saving and restoring them.

#ifndef RONDO_SDK_TRAINING_CHECKPOINT_H_
#define RONDO_SDK_TRAINING_CHECKPOINT_H_

#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include "rondo/trainer.h"

namespace rondo {

// Also true of one that is damaged further on.
bool StartsLikeCheckpoint(std::span<const std::byte> bytes);

// The same checkpoint, noting that its run has saved its result, so that a new run may replace it.
// It resumes as before. There is none for a checkpoint that is damaged.
std::optional<std::vector<std::byte>> AsOfFinishedRun(std::span<const std::byte> bytes);
bool IsOfFinishedRun(std::span<const std::byte> bytes);

// A run that saves over its own model leaves a checkpoint whose model is gone. If the new trainer
// has the very weights that the run would have saved there, this gives the same checkpoint for the
// trainer's model.
std::optional<std::vector<std::byte>> AdoptCheckpoint(const Trainer& trainer,
                                                      const TrainerOptions& options,
                                                      std::span<const std::byte> bytes);

}  // namespace rondo

#endif  // RONDO_SDK_TRAINING_CHECKPOINT_H_
