// Reads the option `state`: which output continues which input in the next call.

#ifndef RONDO_PASSES_STATE_PAIRS_H_
#define RONDO_PASSES_STATE_PAIRS_H_

#include <string_view>
#include <vector>

#include "engine/graph.h"
#include "rondo/status.h"

namespace rondo {

// Places among the main block's inputs and outputs. An input past the model's own is optional.
struct PortPair {
  int input = 0;
  int output = 0;

  bool operator==(const PortPair& other) const = default;
};

// For a canonical graph. `state` is "auto" for the signature's pairs, which must be beyond doubt,
// or "IN:OUT,..." with names or positions. They come in the order of the inputs.
Result<std::vector<PortPair>> ReadStatePairs(const Graph& graph, std::string_view state);

// Refuses an output that cannot be the next value of an input. Axes of size 1 may differ.
Status CheckContinues(const std::string& input_name, const Tensor& input,
                      const std::string& output_name, const Tensor& output);

}  // namespace rondo

#endif  // RONDO_PASSES_STATE_PAIRS_H_
