#include "loaders/onnx/axis_map.h"

#include <algorithm>
#include <numeric>

#include "loaders/onnx/refusal.h"

namespace rondo::onnx {
namespace {

void ExpectAxis(int axis, int rank) {
  if (axis < 0 || axis >= rank) Refuse(InvalidFile("an operand has too few axes"));
}

}  // namespace

AxisMap IdentityMap(int rank) {
  AxisMap map(rank);
  std::iota(map.begin(), map.end(), 0);
  return map;
}

AxisMap MoveAxis(int rank, int from, int to) {
  AxisMap map = SqueezeMap(rank, {from});
  ExpectAxis(to, rank);
  map.insert(map.begin() + to, from);
  return map;
}

AxisMap SqueezeMap(int rank, const std::vector<int>& axes) {
  AxisMap map = IdentityMap(rank);
  for (const int axis : axes) {
    ExpectAxis(axis, rank);
    std::erase(map, axis);
  }
  return map;
}

AxisMap UnsqueezeMap(int rank, std::vector<int> axes) {
  AxisMap map = IdentityMap(rank);
  std::sort(axes.begin(), axes.end());
  for (const int axis : axes) {
    ExpectAxis(axis, static_cast<int>(map.size()) + 1);
    map.insert(map.begin() + axis, kNewAxis);
  }
  return map;
}

AxisMap BroadcastMap(int rank, int wider) { return UnsqueezeMap(rank, IdentityMap(wider - rank)); }

AxisMap AlongAxis(int rank, int axis) {
  AxisMap map = {0};
  map.resize(std::max(rank - axis, 1), kNewAxis);
  return map;
}

AxisMap Invert(const AxisMap& map) {
  AxisMap inverse(map.size() - std::count(map.begin(), map.end(), kNewAxis));
  for (int axis = 0; axis < std::ssize(map); ++axis) {
    if (map[axis] != kNewAxis) inverse[map[axis]] = axis;
  }
  return inverse;
}

AxisMap Compose(const AxisMap& first, const AxisMap& second) {
  AxisMap map;
  for (const int axis : second) map.push_back(axis == kNewAxis ? kNewAxis : first[axis]);
  return map;
}

AxisSteps Decompose(const AxisMap& map, int source_rank) {
  AxisSteps steps;
  std::vector<int> squeezed_position(source_rank);
  for (int axis = 0; axis < source_rank; ++axis) {
    squeezed_position[axis] = axis - static_cast<int>(steps.squeeze.size());
    if (std::find(map.begin(), map.end(), axis) == map.end()) steps.squeeze.push_back(axis);
  }
  for (int axis = 0; axis < std::ssize(map); ++axis) {
    if (map[axis] == kNewAxis) {
      steps.unsqueeze.push_back(axis);
    } else {
      steps.transpose.push_back(squeezed_position[map[axis]]);
    }
  }
  if (std::is_sorted(steps.transpose.begin(), steps.transpose.end())) steps.transpose.clear();
  return steps;
}

}  // namespace rondo::onnx
