// How long a node takes, counted and not timed, so that a limit on it holds alike on any machine.

#ifndef RONDO_ENGINE_WORK_H_
#define RONDO_ENGINE_WORK_H_

#include <span>

#include "base/built_ops.h"
#include "engine/op.h"

namespace rondo {

// Firmware with a chosen few ops, and no loop among them, saves the flash.
inline constexpr bool kCountsWork = kHasLoops;

// Of getting to a kernel, of computing an element, and of only reading one.
inline constexpr Work kStepWork = 512;
inline constexpr Work kElementWork = 32;
inline constexpr Work kReadWork = 2;

inline Work ElementsOf(const Tensor& tensor) { return static_cast<Work>(tensor.shape.size()); }

// For an op's own count: the work of a node that also takes this many multiply-adds.
Work WorkWithProducts(const NodeView& node, Work multiply_adds);

// Of one call of a node whose shape rule has passed, without its blocks.
Work WorkOf(std::span<const Tensor> tensors, const Node& node, OpSet ops);

// Of one pass through each block of a node of a specialised graph: for a loop, a trip.
Work WorkOfBlocks(const Graph& graph, const Node& node, OpSet ops);

}  // namespace rondo

#endif  // RONDO_ENGINE_WORK_H_
