// Follows an axis of the inputs wherever it goes on as an axis: also through windows, padding and
// slices, which change its size. passes/axes/axis.h proves that positions stay apart; this tells
// what an axis is, and whether one window of a stream would need its neighbours.

#ifndef RONDO_PASSES_AXES_SERIES_H_
#define RONDO_PASSES_AXES_SERIES_H_

#include <vector>

#include "engine/graph.h"

namespace rondo {

// Element i of a tensor is at position (i / stride) % size of the series.
struct Series {
  int size = 0;  // 0 if the tensor has no such axis.
  int stride = 0;
  bool reversed = false;
  // The first node on the way here that would give something else if the series went on beyond its
  // ends, such as a convolution; or -1. A summary of the whole series, such as its mean, has none.
  int broken_by = -1;
};

struct SeriesTrace {
  std::vector<Series> of;  // By tensor.
  // Nodes of the main block, by index.
  std::vector<int> stepping;  // Recurrent ops and scans whose time it is.
  std::vector<int> batching;  // Those whose batch it is.
  bool windowed = false;      // Whether a window slides along it.

  // The axis that holds the series, perhaps merged with others; otherwise -1.
  int AxisIn(const Graph& graph, TensorId id) const;
  // Whether one of the stepping ops takes the series from its end.
  bool RunsBackwards(const Node& node) const;
};

// In a specialised graph. `input_axes` has an axis or -1 for each of the first inputs. The
// nodes that write a tensor marked in `continued` break nothing: a stream gives them their history.
SeriesTrace FollowSeries(const Graph& graph, const std::vector<int>& input_axes,
                         const std::vector<bool>& continued = {});

}  // namespace rondo

#endif  // RONDO_PASSES_AXES_SERIES_H_
