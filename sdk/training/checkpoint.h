// What host code needs to know of checkpoints, beyond saving and restoring them.

#ifndef RONDO_SDK_TRAINING_CHECKPOINT_H_
#define RONDO_SDK_TRAINING_CHECKPOINT_H_

#include <cstddef>
#include <cstdint>
#include <span>

#include "rondo/status.h"

namespace rondo {

// Also true of one that is damaged further on.
bool StartsLikeCheckpoint(std::span<const std::byte> bytes);

struct CheckpointSummary {
  int version = 0;
  std::uint64_t data_id = 0;
  bool finished = false;  // Whether it has been through MarkRunFinished.
};

// Fails unless the bytes are a whole checkpoint.
Result<CheckpointSummary> SummarizeCheckpoint(std::span<const std::byte> bytes);

// Version 1 has no room for the next two notes, and stays as it is.
// The run can also go on from this model, its result: one that saves over its own has no other.
Status NoteSavedFile(std::span<std::byte> bytes, std::span<const std::byte> model_file);
// The run has come to an end, so a new one may replace its checkpoint.
Status MarkRunFinished(std::span<std::byte> bytes);

// For a checkpoint whose data has been recognised by an earlier kind of id.
Status SetDataId(std::span<std::byte> bytes, std::uint64_t data_id);

}  // namespace rondo

#endif  // RONDO_SDK_TRAINING_CHECKPOINT_H_
