// The inverse of fusion, for runtimes and accelerators that lack our larger ops.
//
// Each pass takes a graph on which InferShapes has run, and leaves it compact and inferred again.

#ifndef RONDO_PASSES_LOWER_LOWER_H_
#define RONDO_PASSES_LOWER_LOWER_H_

#include <cstdint>
#include <functional>

#include "engine/graph.h"
#include "rondo/status.h"

namespace rondo {

enum class Lowering : std::uint8_t {
  kLoop,      // A WHILE around one step, as Keras exports it.
  kUnrolled,  // A copy of the step for each time, all reading one copy of the weights.
  // Likewise, on 4-D tensors: 1x1 convolutions, adds, multiplies and activations over slices of the
  // input. The work on a first state of zeros is left out.
  kConv,
};

using KeepsCell = std::function<bool(const Graph&, const Node&)>;

// Replaces every GRU, RNN and LSTM node but those for which `keep` is true. Without a loop the
// number of steps must be fixed, so the input axes that it follows stop being dynamic.
// SCANs are then unrolled too.
Status LowerRecurrent(Graph& graph, Lowering lowering, const KeepsCell& keep = {});

// Replaces every SCAN, which Circle and TFLite lack. kConv unrolls it as it is.
Status LowerScans(Graph& graph, Lowering lowering);

// Leaves no STFT, and no DFT but those that TFLite's RFFT2D computes, unless its length is dynamic.
Status LowerTransforms(Graph& graph);

// Spells out the other ops that TFLite lacks or that LiteRT fails on: the normalisations, SOFTPLUS,
// ERF, the transforms, and SQUARED_DIFFERENCE above rank 4.
Status LowerToStandardOps(Graph& graph);

}  // namespace rondo

#endif  // RONDO_PASSES_LOWER_LOWER_H_
