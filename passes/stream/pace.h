// Which positions of an endless window each tensor of a stream holds in a call.

#ifndef RONDO_PASSES_STREAM_PACE_H_
#define RONDO_PASSES_STREAM_PACE_H_

#include <algorithm>
#include <string>
#include <vector>

#include "ops/registry.h"
#include "passes/axes/axis.h"

namespace rondo {

// After k calls, the first k steps + lead positions of a tensor are known. Padding before the steps
// adds to the lead, and a window uses it up. So call k, from 0, holds the positions from
// k steps - delay() on. Those below 0 mean nothing.
struct Pace {
  int steps = 0;  // 0 if the tensor has no positions.
  int lead = 0;
  // How many of the model's last positions come from padding after the steps, and so would differ
  // in a longer window. Negative if the model has cut off positions that are known.
  int tail = 0;
  int cause = -1;  // The latest node that changed the lead or the tail.

  int delay() const { return std::max(-lead, 0); }
  int held() const { return steps + std::max(lead, 0); }
  // Whether the calls hold all positions, side by side.
  bool is_even() const { return lead == 0 && tail == 0; }
};

// By tensor, for a trace of kind kStream. `steps` are those of a call, or 0 for whole windows.
// Refuses the first node at which the calls could not give what one long window gives.
Result<std::vector<Pace>> FindPaces(const Graph& graph, const AxisTrace& trace, int steps);

// The pace at which a node can take all its inputs, in the positions of the first that has any.
Pace JointPace(const std::vector<Pace>& paces, const Node& node);

// The input that a window slides over.
int SlidInput(const std::vector<Pace>& paces, const Node& node);

inline int ExtentOf(const WindowAxis& window, int stops) {
  return (stops - 1) * window.stride + (window.taps - 1) * window.dilation + 1;
}

inline Status CannotStream(const Graph& graph, const Node& node, const std::string& reason) {
  return Unsupported("cannot stream: %s %s",
                     DescribeNode(graph.tensors, node, Float32Ops()).c_str(), reason.c_str());
}

}  // namespace rondo

#endif  // RONDO_PASSES_STREAM_PACE_H_
