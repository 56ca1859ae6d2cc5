// A graph of one call, made the body of a scan over the calls of a sample.

#ifndef RONDO_PASSES_STATE_CALLS_H_
#define RONDO_PASSES_STATE_CALLS_H_

#include <span>
#include <vector>

#include "engine/graph.h"
#include "rondo/status.h"

namespace rondo {

struct CallSequence {
  int calls = 0;
  int samples = 1;         // The batch of one call.
  std::vector<bool> held;  // By input: one value serves all of a sample's calls.
  std::vector<bool> last;  // By output, or empty: only that of a sample's last call is wanted.
  // Adds an input after the graph's own: int32 [samples], each from 1 to `calls`. A sample ends
  // after so many calls, and its later outputs mean nothing.
  bool has_lengths = false;
  // The variables stay, and go on from one run to the next. Otherwise each run starts afresh.
  bool continues = false;
};

// `graph` is specialised with its variables carried, and its other ports hold their samples back
// to back. They become [samples, calls, ...], except for held inputs and last outputs.
//
// `output_shapes` has each output's shape for one sample, and gains the calls too.
Status ScanOverCalls(Graph& graph, const CallSequence& sequence, std::span<Shape> output_shapes);

// Makes float32 of the variables of a canonical graph that hold real numbers in a narrower type,
// which no gradient could pass.
Status WidenVariables(Graph& graph);

}  // namespace rondo

#endif  // RONDO_PASSES_STATE_CALLS_H_
