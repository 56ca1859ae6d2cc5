// Which node writes each tensor of a graph, and which read it.

#ifndef RONDO_OPS_GRAPH_LINKS_H_
#define RONDO_OPS_GRAPH_LINKS_H_

#include <vector>

#include "ops/op_code.h"

namespace rondo {

// Covers all blocks, and lasts while their lists of nodes stay as they are. Any id may be asked
// about: kNone, and a tensor that was made later, have no links.
class Links {
 public:
  explicit Links(const Graph& graph);

  // Null for a constant and for an input of a block.
  const Node* writer(TensorId id) const;
  // The writer if it is `op`, else null.
  const Node* writer(TensorId id, OpCode op) const;
  // In execution order, and once for each input that is the tensor.
  const std::vector<const Node*>& readers(TensorId id) const { return uses(id).readers; }
  // Whether a block returns it.
  bool is_output(TensorId id) const { return uses(id).returns > 0; }
  // Its readers, and the times that it is returned.
  int use_count(TensorId id) const;
  // The one node that reads the elements, if nothing else does. SHAPE does not count.
  const Node* sole_reader(TensorId id) const;

 protected:
  // An index into `linked_`, or kNone.
  int writer_index(TensorId id) const;
  // Makes linked_[index] the writer of its outputs.
  void LinkOutputs(int index);

  std::vector<const Node*> linked_;  // Block by block.
  std::vector<int> writers_;         // By tensor.

 private:
  struct Uses {
    std::vector<const Node*> readers;
    int returns = 0;
  };

  const Uses& uses(TensorId id) const;

  std::vector<Uses> uses_;  // By tensor, and then an empty one for all other ids.
};

// By block, how many nodes run it. The main block counts as run once.
std::vector<int> CountBlockUses(const Graph& graph);

}  // namespace rondo

#endif  // RONDO_OPS_GRAPH_LINKS_H_
