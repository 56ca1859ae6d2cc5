// What each constant is to the node that reads it: the first half of FindParameters.

#ifndef RONDO_PASSES_CANONICAL_ROLES_H_
#define RONDO_PASSES_CANONICAL_ROLES_H_

#include <vector>

#include "ops/traits.h"

namespace rondo {

// A node, and the part that it plays in a layer.
struct NodeRoles {
  int block = 0;
  int position = 0;  // In the block.
  int loop = kNone;  // The outermost loop around it, as an index into the same list.
  // The node that stands for its layer: itself, the product that a separate bias is added to, or
  // the root of the variance in a normalisation that is spelled out.
  int owner = 0;
  bool runs = false;      // False if only the shape of its result matters.
  bool has_bias = false;  // As an input or as a separate ADD.
  // How many leading inputs it merely moves or widens, if all of those are stored in the file.
  int passed_inputs = 0;
  std::vector<Role> roles;  // One per input.
};

// All nodes in execution order, with those of a loop or branch before the node itself.
std::vector<NodeRoles> FindRoles(const Graph& graph);

}  // namespace rondo

#endif  // RONDO_PASSES_CANONICAL_ROLES_H_
