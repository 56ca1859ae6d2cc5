// Turns a float graph into one that computes on integers, given the values that it meets.

#ifndef RONDO_PASSES_QUANTIZE_INTEGER_H_
#define RONDO_PASSES_QUANTIZE_INTEGER_H_

#include <algorithm>
#include <cmath>
#include <limits>
#include <span>
#include <vector>

#include "engine/graph.h"
#include "rondo/status.h"

namespace rondo {

struct ValueRange {
  // Whether it has met values, and only finite ones.
  bool is_known() const { return low <= high && std::isfinite(high - low); }
  void Include(float value) {
    if (std::isnan(value)) value = std::numeric_limits<float>::infinity();
    low = std::min(low, value);
    high = std::max(high, value);
  }

  float low = std::numeric_limits<float>::infinity();
  float high = -std::numeric_limits<float>::infinity();
};

// Replaces a canonical graph's outputs by the least and the greatest element of each computed float
// tensor of its main block. Returns the tensor that each new output tells of.
std::vector<TensorId> ObserveRanges(Graph& graph);

// In the main block, makes GRUs, dense layers and convolutions integer, and after them whatever
// has an integer kernel. The other nodes stay in float, as do inputs, outputs and variables, with
// QUANTIZE and DEQUANTIZE between. `ranges` is indexed by tensor. Returns the number of layers that
// became integer. Shapes and parameters are then to be found anew.
Result<int> QuantizeToIntegers(Graph& graph, std::span<const ValueRange> ranges);

}  // namespace rondo

#endif  // RONDO_PASSES_QUANTIZE_INTEGER_H_
