// Recurrent layers that are no GRU, RNN or LSTM, as exporters write them.

#ifndef RONDO_TESTS_PASSES_ODD_CELLS_H_
#define RONDO_TESTS_PASSES_ODD_CELLS_H_

#include <vector>

#include "tests/support/test_graph.h"

namespace rondo::testing {

struct OddLayer {
  enum Cell {
    kMinGru,      // Its gates ignore the state.
    kNormGru,     // A normalisation after the recurrent product.
    kTwoStates,   // A weighted mean of the past: two sums, and an output that is neither.
    kTokenShift,  // One state is the last input.
    kCellCount,
  };
  enum Form {
    kLoop,          // GATHER by a counter, and row updates.
    kListLoop,      // Tensor lists.
    kSlicingLoop,   // x[t] as a STRIDED_SLICE.
    kUnrolled,      // GATHER by constants.
    kHoisted,       // Unrolled, with one input product for all steps.
    kFoldedZeroes,  // Unrolled, without the first step's work on zeros.
    kFormCount,
  };

  bool is_loop() const { return form < kUnrolled; }

  Cell cell = kMinGru;
  Form form = kLoop;
  bool backwards = false;  // A loop then counts down.
  bool copy_weights = false;
  int steps = 4;  // Of the example.
  int features = 3;
  int units = 2;
};

// x is [T,B,F], the state [B,H] or kNone, and the mask [T,B,1] or kNone. A masked step keeps its
// states. Returns the outputs [T,B,H], and the last of the first state.
std::vector<TensorId> SpellOddLayer(const OddLayer& layer, TestGraph& g, TensorId x,
                                    TensorId state = kNone, TensorId mask = kNone);

}  // namespace rondo::testing

#endif  // RONDO_TESTS_PASSES_ODD_CELLS_H_
