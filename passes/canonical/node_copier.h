// Copying nodes from one block into another.

#ifndef RONDO_PASSES_CANONICAL_NODE_COPIER_H_
#define RONDO_PASSES_CANONICAL_NODE_COPIER_H_

#include <unordered_map>
#include <vector>

#include "ops/emitter.h"

namespace rondo {

// The copies write new tensors with the old names and shapes, and read the same constants. Copying
// adds tensors and blocks, so references into either do not last. Those to nodes do.
class NodeCopier {
 public:
  explicit NodeCopier(Emitter& emit) : emit_(emit) {}

  // The copies read `copy` in place of `original`.
  void Bind(TensorId original, TensorId copy) { copies_[original] = copy; }
  // Binds it to a new tensor like it, and returns that.
  TensorId BindNew(TensorId original);
  bool IsBound(TensorId original) const { return copies_.contains(original); }
  // The tensor itself unless it is bound.
  TensorId CopyOf(TensorId original) const;

  // With its blocks, if it has any.
  void Copy(Node node);
  // Copies all the nodes of a block, and returns its outputs.
  std::vector<TensorId> Inline(int block, const std::vector<TensorId>& arguments);

 private:
  Emitter& emit_;
  std::unordered_map<TensorId, TensorId> copies_;
};

// Returns its index.
int AddBlock(Graph& graph, Block block);

}  // namespace rondo

#endif  // RONDO_PASSES_CANONICAL_NODE_COPIER_H_
