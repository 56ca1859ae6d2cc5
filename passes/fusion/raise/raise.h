// Whatever recurrence is no GRU, RNN or LSTM becomes a SCAN. Fuse runs these passes after its
// matcher has had its turn. They ask nothing of what a step computes.

#ifndef RONDO_PASSES_FUSION_RAISE_RAISE_H_
#define RONDO_PASSES_FUSION_RAISE_RAISE_H_

#include "ops/graph/editor.h"
#include "passes/fusion/forms.h"

namespace rondo::fusion {

// A slice of one row by a loop's counter becomes a GATHER. This one runs ahead of the matcher.
void GatherSlices(Editor& editor, Forms& forms);
// A WHILE with a fixed number of trips, or one for each index of a dynamic axis. Of nested loops it
// takes the innermost, so it is run until it changes nothing.
void RaiseLoops(Editor& editor, Forms& forms);
// Steps that an exporter has unrolled. It leaves the rows stacked and unstacked, for SimplifyViews.
void RaiseChains(Editor& editor, Forms& forms);
// Updates that write each row of a tensor once, as `y[:, t] = h` does, become a PACK.
void StackRowUpdates(Editor& editor);
// A stack of what the same ops make of each row of a recurrent layer's sequence, and of other
// sequences, becomes those ops on the sequences.
void LiftRows(Editor& editor);
// A SCAN drops what nobody reads, takes in the reversal of its rows, and gives the last row of a
// state as that state.
void TidyScans(Editor& editor);

}  // namespace rondo::fusion

#endif  // RONDO_PASSES_FUSION_RAISE_RAISE_H_
