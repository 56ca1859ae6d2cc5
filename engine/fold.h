// Constant folding, by the op's own forward kernel.

#ifndef RONDO_ENGINE_FOLD_H_
#define RONDO_ENGINE_FOLD_H_

#include <span>

#include "engine/op.h"

namespace rondo {

// Runs a node whose shape rule has passed on its inputs' data, and makes its outputs constants.
// Returns the bytes that this took: an output that is a view shares its input's.
Result<std::size_t> Fold(std::span<Tensor> tensors, const Node& node, const OpDef& def);

}  // namespace rondo

#endif  // RONDO_ENGINE_FOLD_H_
