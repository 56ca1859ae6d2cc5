#include "engine/graph.h"

#include <algorithm>

namespace rondo {

bool Graph::HasState() const {
  for (int i = 0; i < std::ssize(variables); ++i) {
    if (!IsOptionalInput(i)) return true;
  }
  return false;
}

TensorId Graph::AddTensor(Tensor tensor) {
  tensors.push_back(std::move(tensor));
  return static_cast<TensorId>(tensors.size()) - 1;
}

void RemoveDeadNodes(Graph& graph) {
  std::vector<bool> read(graph.tensors.size());
  const auto is_read = [&](TensorId id) { return id != kNone && read[id]; };
  for (Block& block : graph.blocks) {
    for (const TensorId id : block.outputs) read[id] = true;
    std::vector<Node> kept;
    for (auto node = block.nodes.rbegin(); node != block.nodes.rend(); ++node) {
      if (std::none_of(node->outputs.begin(), node->outputs.end(), is_read)) continue;
      for (TensorId& id : node->outputs) {
        if (node->blocks.empty() && !is_read(id)) id = kNone;
      }
      for (const TensorId id : node->inputs) {
        if (id != kNone) read[id] = true;
      }
      kept.push_back(std::move(*node));
    }
    std::reverse(kept.begin(), kept.end());
    block.nodes = std::move(kept);
  }
}

}  // namespace rondo
