// The passes that Fuse runs. Each looks at the graph once and asks the editor for its edits.

#ifndef RONDO_PASSES_FUSION_PASSES_H_
#define RONDO_PASSES_FUSION_PASSES_H_

#include "ops/graph/editor.h"
#include "passes/fusion/forms.h"

namespace rondo::fusion {

// m a + (not m) b becomes SELECT.
void RestoreSelects(Editor& editor);
// Spelled-out instance and layer normalisations become their ops.
void FuseNorms(Editor& editor, Forms& forms);
// A WHILE that steps recurrent cells over a sequence becomes one op per cell.
void FuseLoops(Editor& editor, Forms& forms);
// Unrolled steps, and single ones, become one op per layer.
void FuseChains(Editor& editor, Forms& forms);

// Runs of views, and joins of the pieces of one tensor, shrink to the fewest nodes.
void SimplifyViews(Editor& editor);
// A stack of one layer's results for each step becomes that layer's result for the stack.
void RollUpStacks(Editor& editor);
// The rows of a PACK, or of a CONCATENATION of EXPAND_DIMS, which is how ONNX spells it.
std::vector<TensorId> RowsOf(const Editor& editor, const Node& join, int axis);
// FULLY_CONNECTED takes the place of a product with a constant, and takes in its bias and reshapes.
void FuseDenseLayers(Editor& editor);

// A recurrent op drops a zero initial state, takes a shared one as one row, and gives its last
// step as its state.
void UseStates(Editor& editor);
// A recurrent op takes in the transposition and the reversal of its input.
void AbsorbInputViews(Editor& editor);

}  // namespace rondo::fusion

#endif  // RONDO_PASSES_FUSION_PASSES_H_
