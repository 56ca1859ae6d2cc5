// What the lowering passes share: replacing nodes one by one, and deriving constants.

#ifndef RONDO_PASSES_LOWER_NODES_H_
#define RONDO_PASSES_LOWER_NODES_H_

#include <functional>
#include <vector>

#include "ops/graph/editor.h"

namespace rondo {

// Emits a node's replacement and returns a tensor for each output, or nothing to keep the node.
using NodeLowering = std::function<Result<std::vector<TensorId>>(const Node&, Editor&)>;

// Lowers each valid node of each block, then compacts the graph and infers its shapes.
Status LowerNodes(Graph& graph, const NodeLowering& lower);

// The constant that a tensor is, or is the DEQUANTIZE of. Otherwise kNone.
TensorId StoredConstant(const Editor& editor, TensorId id);

// The rows from `first` on of a tensor, as many as fill `shape`, in that shape and as float32. Of a
// stored constant this makes a constant as narrow, with the same name, and a parameter if that is
// one. kNone gives kNone. `emit` is the editor, or builds a new block.
TensorId TakeRows(const Editor& editor, Emitter& emit, TensorId id, int first, const Shape& shape);

}  // namespace rondo

#endif  // RONDO_PASSES_LOWER_NODES_H_
