// Apart from model.cc so that a program which never saves links no writer.

#include "base/error.h"
#include "loaders/circle/write/writer.h"
#include "passes/canonical/fixed_axes.h"
#include "passes/lower/lower.h"
#include "sdk/model_access.h"

namespace rondo {

Result<std::vector<std::byte>> Model::Save() const {
#if RONDO_CONVERSION
  Graph graph = impl_->graph;
  if (graph.file.assumes_ranks) FixAxes(graph);
  RONDO_TRY(LowerScans(graph, Lowering::kLoop));
  return WriteCircle(graph);
#else
  return Unsupported("this build cannot save models (RONDO_CONVERSION); save a checkpoint");
#endif
}

}  // namespace rondo
