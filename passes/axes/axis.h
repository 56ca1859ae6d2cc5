// Follows one axis of the inputs, time or the batch, through a specialised graph, to prove that
// nothing mixes its positions and to give it another size.

#ifndef RONDO_PASSES_AXES_AXIS_H_
#define RONDO_PASSES_AXES_AXIS_H_

#include <optional>
#include <string>
#include <vector>

#include "base/built_ops.h"
#include "ops/common/window.h"
#include "ops/movement/view.h"
#include "ops/op_code.h"

namespace rondo {

// A build without these ops links no code for them.
constexpr bool IsScan(OpCode op) { return kHasScans && op == OpCode::kScan; }
inline constexpr bool kKeepsHistories = IsBuilt("CONCATENATION");

// Whether the op carries a state from step to step.
constexpr bool TakesSteps(OpCode op) { return IsRecurrent(op) || IsScan(op); }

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
  int size = 0;

  bool operator==(const Course& other) const = default;
};

enum class AxisKind : std::uint8_t {
  // An op may step along it, and its last position may be taken. What does not depend on
  // it must be the same at all positions, so that it can be given another size.
  kTime,
  // Likewise, and windows, padding, slices and reshapes may change the number of its positions.
  kStream,
  kBatch,  // Its positions must only stay apart.
};

// A constant input that has an entry for each position, and can have any number of them.
struct StepTable {
  const Node* node;
  int input;
  int axis;
  bool counts;  // It is a divisor that counts the positions. Otherwise its entries are all alike.
};

struct AxisTrace {
  AxisKind kind = AxisKind::kTime;
  int size = 0;                 // In the inputs.
  std::vector<Course> courses;  // By tensor.
  // For kStream, by tensor: which positions of its node's input each of its own reads, unless that
  // is just the same one. A transposed convolution's window says the reverse.
  std::vector<std::optional<WindowAxis>> windows;
  std::vector<StepTable> tables;  // For kStream. One may be listed twice.
  // Nodes of the main block, by index.
  std::vector<int> stepping;  // Recurrent ops and scans whose time it is.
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

// Of a convolution or a pool.
Result<Window> WindowOfLayer(const NodeView& node);
// For a message: ", in windows of 3 with ..., padding them by ...", or as much of it as applies.
std::string Describe(const WindowAxis& window);

// `input_axes` has an axis or -1 for each of the first inputs. Those axes have a size above 1.
AxisTrace FollowAxis(const Graph& graph, const std::vector<int>& input_axes, AxisKind kind);

// The time axis of a recurrent node's x, and the sizes of that and of its batch axis. A scan has
// steps too.
int TimeAxisOf(const Node& node);
int StepsOf(const Graph& graph, const Node& node);
int BatchOf(const Graph& graph, const Node& node);

// Whether a recurrent op or a scan of the main block has a single step.
bool TakesOneStep(const Graph& graph);

}  // namespace rondo

#endif  // RONDO_PASSES_AXES_AXIS_H_
