// Dynamic axes are handled by trial rather than by algebra: the graph is specialised at other sizes
// than the example's, and whatever differs depends on those axes.
//
// Two sizes are not enough, since a stride, a clamp or a rounding may give both the same result.
// Such functions are monotonic or periodic, so each axis is also tried at the least and the largest
// size that the graph admits, and at the one after the example's.

#ifndef RONDO_ENGINE_TRIALS_H_
#define RONDO_ENGINE_TRIALS_H_

#include <vector>

#include "engine/specialize.h"

namespace rondo {

// A trial has no use for the masks and the zeros that a graph makes from its sizes.
inline constexpr std::size_t kTrialAllowance = 4096;

// Each tensor as it is when the main block's inputs have these shapes, or the example's if there
// are none: its type, its shape, and `data` if it folds.
Result<std::vector<Tensor>> TensorsAt(const Graph& graph, OpSet ops, std::vector<Shape> shapes,
                                      std::size_t fold_allowance = kFoldAllowance);

struct Trials {
  // These three are indexed like Graph::tensors.
  std::vector<Tensor> example;    // As from TensorsAt, with the dynamic axes.
  std::vector<bool> varies;       // In shape or in `data`.
  std::vector<bool> rank_varies;  // As after a squeeze of a dynamic axis.
  // Input shapes with the dynamic axes above 1 and unequal, as far as the graph admits that.
  std::vector<Shape> distinct;
  // The shapes of the main block's inputs and outputs in each trial that the graph passed, from the
  // example on.
  struct Admitted {
    std::vector<Shape> inputs;
    std::vector<Shape> outputs;
  };
  std::vector<Admitted> admitted;
};

enum class Arms : std::uint8_t { kTaken, kAll };

// Fails if the graph is invalid at the example's sizes.
Result<Trials> RunTrials(const Graph& graph, OpSet ops, Arms arms = Arms::kTaken);

}  // namespace rondo

#endif  // RONDO_ENGINE_TRIALS_H_
