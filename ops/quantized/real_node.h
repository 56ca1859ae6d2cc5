// A node on codes as the real op sees it.

#ifndef RONDO_OPS_QUANTIZED_REAL_NODE_H_
#define RONDO_OPS_QUANTIZED_REAL_NODE_H_

#include <vector>

#include "engine/op.h"

namespace rondo::quantized {

// Whether the input, which is present, stands for real numbers: it holds codes, or is a bias.
bool StandsForReals(const NodeView& node, int input);

// For the real op's shape rule. Its outputs are as the node has them so far.
struct RealNode {
  explicit RealNode(const NodeView& source);

  std::vector<Tensor> tensors;
  Node node;
};

// For ops and operands that have no integer kernel, such as LOG_SOFTMAX or a 16-bit TANH: the real
// op between DEQUANTIZE and QUANTIZE. Only the result is rounded, so it is at least as close to the
// real one as an integer kernel's.
std::vector<Node> SpellInReals(Graph& graph, const Node& node);

}  // namespace rondo::quantized

#endif  // RONDO_OPS_QUANTIZED_REAL_NODE_H_
