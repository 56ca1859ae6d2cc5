// How a checkpoint knows its model.

#ifndef RONDO_SDK_TRAINING_MODEL_IDENTITY_H_
#define RONDO_SDK_TRAINING_MODEL_IDENTITY_H_

#include <cstdint>
#include <span>

#include "engine/graph.h"
#include "rondo/model.h"

namespace rondo {

// A checksum of Model::Impl::files, which no change to Rondo alters. It is 0 for a model that was
// made or changed in memory.
std::uint64_t FileIdOf(std::span<const Bytes> files);

// A checksum of every op, attribute and constant that the outputs depend on, and of how they are
// joined. Names, the order of the nodes and reshapes do not count, so a model and its saved copy
// have the same. It changes when the passes do. `zeros` is scratch, one per tensor and block.
std::uint64_t GraphIdOf(const Graph& graph, std::span<std::uint64_t> zeros);

// The first of the two if the model has it, or else the second.
std::uint64_t IdOfModel(const Model& model);

}  // namespace rondo

#endif  // RONDO_SDK_TRAINING_MODEL_IDENTITY_H_
