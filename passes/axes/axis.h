// Follows one axis of the inputs, time or the batch, through a specialised graph, to prove that
// nothing mixes its positions and to give it another size.

#ifndef RONDO_PASSES_AXES_AXIS_H_
#define RONDO_PASSES_AXES_AXIS_H_

#include <vector>

#include "ops/emitter.h"
#include "ops/movement/view.h"

namespace rondo {

// How a tensor relates to the axis.
struct Course {
  enum Kind : std::uint8_t {
    kApart,   // It does not depend on those inputs.
    kAlong,   // Its element i belongs to position (i / stride) % size.
    kLatest,  // It comes from the last position, or from a final state.
    kLost,    // It comes from an obstacle.
  };
  Kind kind = kApart;
  int stride = 0;
};

enum class AxisKind : std::uint8_t {
  // A recurrent op may step along it, and its last position may be taken. What does not depend on
  // it must be the same at all positions, so that it can be given another size.
  kTime,
  kBatch,  // Its positions must only stay apart.
};

struct AxisTrace {
  AxisKind kind = AxisKind::kTime;
  int size = 0;
  std::vector<Course> courses;  // By tensor.
  // Nodes of the main block, by index.
  std::vector<int> stepping;  // Recurrent ops whose time it is.
  int first_obstacle = -1;    // The first that mixes positions in any other way.
  Status obstacle;            // Names that one.

  // The axis of a kAlong tensor that holds it, perhaps merged with others; otherwise -1.
  int AxisIn(const Graph& graph, TensorId id) const;
};

// The axis of `shape` within which `size` positions at `stride` lie, or -1.
int AxisHolding(const Shape& shape, int stride, int size);

// The axis of a view of `x` that moves along its `axis`, or -1.
int MovingAlong(const View& view, const Shape& x, int axis);
bool IsReshape(const View& view, const Shape& x);

// `input_axes` has an axis or -1 for each of the first inputs. Those axes have one size, above 1.
AxisTrace FollowAxis(const Graph& graph, const std::vector<int>& input_axes, AxisKind kind);

// The time axis of a recurrent node's x, and the sizes of that and of its batch axis.
int TimeAxisOf(const Node& node);
int StepsOf(const Graph& graph, const Node& node);
int BatchOf(const Graph& graph, const Node& node);

// Emits a node of a trace of time without an obstacle again, for when the axis has another size in
// `x`, the node's input 0. The new nodes take over its outputs. If `x` does not have the axis,
// nothing is emitted.
void EmitResized(Emitter& emitter, const AxisTrace& trace, const Node& node, TensorId x, int size);

}  // namespace rondo

#endif  // RONDO_PASSES_AXES_AXIS_H_
