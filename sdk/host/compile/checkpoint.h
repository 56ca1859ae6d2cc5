// The checkpoints that a compiled model writes: ordinary ones, with a few more records.

#ifndef RONDO_SDK_HOST_COMPILE_CHECKPOINT_H_
#define RONDO_SDK_HOST_COMPILE_CHECKPOINT_H_

#include <vector>

#include "sdk/firmware/checkpoints.h"
#include "sdk/host/compile/plan.h"

namespace rondo::emit {

struct CheckpointPattern {
  std::vector<firmware::Piece> pieces;
  std::vector<std::byte> text;
  std::size_t bytes = 0;  // Of a whole checkpoint.
  std::size_t slot_bytes = 0;
};

// For a plan with training.
Result<CheckpointPattern> PatternOfCheckpoints(const Model& model, const FirmwarePlan& plan,
                                               std::size_t page_bytes);

// The model with the weights in a copy of one of its firmware's slots.
Result<Model> ApplySlot(const Model& model, std::span<const std::byte> slot);

}  // namespace rondo::emit

#endif  // RONDO_SDK_HOST_COMPILE_CHECKPOINT_H_
