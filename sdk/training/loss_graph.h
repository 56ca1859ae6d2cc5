// What a loss graph takes.

#ifndef RONDO_SDK_TRAINING_LOSS_GRAPH_H_
#define RONDO_SDK_TRAINING_LOSS_GRAPH_H_

#include <optional>

#include "rondo/trainer_options.h"

namespace rondo {

// The shape of the target that goes with a sample's output, if the graph takes such an output.
std::optional<Shape> TargetShapeFor(const LossGraph& graph, const Shape& output);

}  // namespace rondo

#endif  // RONDO_SDK_TRAINING_LOSS_GRAPH_H_
