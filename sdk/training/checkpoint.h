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

// Notes that the run has come to an end, so that a new one may replace its checkpoint. The run can
// then also go on from the `model_file` that it wrote, if any: one that saves over its own model
// has no other. Version 1 has no room for this, and stays as it is.
Status MarkRunFinished(std::span<std::byte> bytes, std::span<const std::byte> model_file);

// For a checkpoint whose data has been recognised by an earlier kind of id.
Status SetDataId(std::span<std::byte> bytes, std::uint64_t data_id);

}  // namespace rondo

#endif  // RONDO_SDK_TRAINING_CHECKPOINT_H_
