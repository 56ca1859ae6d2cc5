// Follows one axis of the inputs, time or the batch, through a specialised graph, to prove that
// nothing mixes its positions and to give it another size.

#ifndef RONDO_PASSES_AXIS_H_
#define RONDO_PASSES_AXIS_H_

#include <vector>

#include "ops/emitter.h"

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

struct AxisTrace {
  int size = 0;
  std::vector<int> input_axes;
  std::vector<Course> courses;  // By tensor.
  // Nodes of the main block, by index.
  std::vector<int> stepping;  // Recurrent ops whose time it is.
  std::vector<int> batching;  // Recurrent ops whose batch it is.
  // Names the first op that mixes positions in any other way.
  Status obstacle;

  // The axis of a kAlong tensor that holds it, perhaps merged with others; otherwise -1.
  int AxisIn(const Graph& graph, TensorId id) const;
};

// `input_axes` has an axis or -1 for each of the first inputs. Those axes have one size, above 1.
AxisTrace FollowAxis(const Graph& graph, std::vector<int> input_axes);

// The sizes of a recurrent node's time and batch axes.
int StepsOf(const Graph& graph, const Node& node);
int BatchOf(const Graph& graph, const Node& node);

// The first axis of an input that some recurrent op steps along, or that is its batch; or -1.
int FindTimeAxis(const Graph& graph, int input);
int FindBatchAxis(const Graph& graph, int input);

// Emits a node of a trace without an obstacle again, for when the axis has another size in `x`, the
// node's input 0. Its outputs keep their ids.
void EmitResized(Emitter& emitter, const AxisTrace& trace, const Node& node, TensorId x, int size);

}  // namespace rondo

#endif  // RONDO_PASSES_AXIS_H_
