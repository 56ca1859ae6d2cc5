// Any chain of transposes, squeezes and unsqueezes, as one step.
//
// ONNX puts channels first and gives recurrent operands a direction axis; our ops do neither. The
// reader and the writer both compose the adapters that this takes, so that those that meet cancel,
// and a model does not grow by being saved and loaded.

#ifndef RONDO_LOADERS_ONNX_AXIS_MAP_H_
#define RONDO_LOADERS_ONNX_AXIS_MAP_H_

#include <vector>

namespace rondo::onnx {

inline constexpr int kNewAxis = -1;

// For each axis of the result, the source's axis, or kNewAxis for a new one of size 1. The source's
// axes that are not listed have size 1.
using AxisMap = std::vector<int>;

AxisMap IdentityMap(int rank);
// Axis `from` of a tensor of this rank becomes axis `to`; the others keep their order.
AxisMap MoveAxis(int rank, int from, int to);
// `axes` are distinct. They count the source's axes here, and the result's in the next.
AxisMap SqueezeMap(int rank, const std::vector<int>& axes);
AxisMap UnsqueezeMap(int rank, std::vector<int> axes);
// Leading axes of size 1, up to the rank `wider`.
AxisMap BroadcastMap(int rank, int wider);
// Makes a vector broadcast along one axis of a tensor of this rank.
AxisMap AlongAxis(int rank, int axis);
// For a map that drops no axis.
AxisMap Invert(const AxisMap& map);
// The one map that does `first` and then `second`.
AxisMap Compose(const AxisMap& first, const AxisMap& second);

// A map as three ops, in this order. One with nothing to do is empty.
struct AxisSteps {
  std::vector<int> squeeze;
  std::vector<int> transpose;
  std::vector<int> unsqueeze;
};
AxisSteps Decompose(const AxisMap& map, int source_rank);

}  // namespace rondo::onnx

#endif  // RONDO_LOADERS_ONNX_AXIS_MAP_H_
