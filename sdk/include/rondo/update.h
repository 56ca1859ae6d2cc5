// Compact updates: what a device in a fleet receives and sends. docs/fleets.md has the format.
//
// An update is a change of all that a trainer trains, which with a rank is its adapters. It names
// the model and the very weights that it is a change of, and applies to no others. None of these
// calls allocates.

#ifndef RONDO_UPDATE_H_
#define RONDO_UPDATE_H_

#include <cstddef>
#include <span>

#include "rondo/trainer.h"

#pragma GCC visibility push(default)

namespace rondo {

struct UpdateOptions {
  DType type = DType::kFloat32;  // Or kInt8, at a quarter of the size.
  // If positive, a change of a larger Euclidean norm is scaled down to it, before any rounding.
  float clip_norm = 0;
};

// The weights that train, back to back in the order of Trainer::parameters.
std::size_t WeightCount(const Trainer& trainer);
Status ReadWeights(const Trainer& trainer, std::span<float> weights);

std::size_t UpdateBytes(const Trainer& trainer, const UpdateOptions& options = {});

// Writes the change from `base`, which ReadWeights gave earlier, to the present weights. The sink
// gets pieces of up to 256 bytes. Returns the change's norm before clipping, as does the next.
Result<float> WriteUpdate(const Trainer& trainer, std::span<const float> base, ByteSink& sink,
                          const UpdateOptions& options = {});

// Adds the change to the weights, which must be its base. One for another model or other weights,
// or one that is damaged or not finite, is refused and changes nothing. Bytes after its end are
// ignored. Without clipping, every machine comes to the same bits.
Result<float> ApplyUpdate(Trainer& trainer, std::span<const std::byte> update, float clip_norm = 0);

}  // namespace rondo

#pragma GCC visibility pop

#endif  // RONDO_UPDATE_H_
