// Fusion folds whatever the dynamic axes do not change. This keeps it from folding a size that
// only the example has.

#ifndef RONDO_PASSES_FUSION_DYNAMIC_AXES_H_
#define RONDO_PASSES_FUSION_DYNAMIC_AXES_H_

#include "engine/graph.h"
#include "passes/fusion/forms.h"
#include "rondo/status.h"

namespace rondo {

// Fixes each guessed axis that admits no other size, and then, if `fuse`, fuses the graph. It is
// left unfused, with a note, if its ranks follow its sizes, or if the fused one would not give the
// same shapes at all the sizes that were tried. Returns whether it is fused.
Result<bool> FuseForAllSizes(Graph& graph, bool fuse, fusion::Forms& forms);

}  // namespace rondo

#endif  // RONDO_PASSES_FUSION_DYNAMIC_AXES_H_
