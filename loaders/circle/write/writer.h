// Writing Circle and TFLite files. The same graph always gives the same bytes.

#ifndef RONDO_LOADERS_CIRCLE_WRITE_WRITER_H_
#define RONDO_LOADERS_CIRCLE_WRITE_WRITER_H_

#include <cstddef>
#include <vector>

#include "engine/graph.h"
#include "ops/graph/links.h"
#include "rondo/status.h"

namespace rondo {

// Saves a canonical graph on which InferShapes has run. What Circle's own operators cannot say
// exactly becomes a versioned CUSTOM operator (docs/formats.md).
Result<std::vector<std::byte>> WriteCircle(const Graph& graph);

// Likewise, with standard operators only. What TFLite lacks is refused by name, so lower the graph
// first (passes/lower/lower.h).
Result<std::vector<std::byte>> WriteTflite(const Graph& graph);

// Whether both formats have a builtin operator for this recurrent node, so that it needs no
// lowering. Those operators keep their state between calls, so the node's must be in variables.
bool IsBuiltinCell(const Graph& graph, const Links& links, const Node& node);

}  // namespace rondo

#endif  // RONDO_LOADERS_CIRCLE_WRITE_WRITER_H_
