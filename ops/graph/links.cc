#include "ops/graph/links.h"

namespace rondo {

Links::Links(const Graph& graph)
    : writers_(graph.tensors.size(), kNone), uses_(graph.tensors.size() + 1) {
  for (const Block& block : graph.blocks) {
    for (const TensorId id : block.outputs) ++uses_[id].returns;
    for (const Node& node : block.nodes) {
      for (const TensorId id : node.inputs) {
        if (id != kNone) uses_[id].readers.push_back(&node);
      }
      linked_.push_back(&node);
      LinkOutputs(static_cast<int>(linked_.size()) - 1);
    }
  }
}

const Links::Uses& Links::uses(TensorId id) const {
  return id != kNone && id < std::ssize(uses_) ? uses_[id] : uses_.back();
}

int Links::writer_index(TensorId id) const {
  return id != kNone && id < std::ssize(writers_) ? writers_[id] : kNone;
}

void Links::LinkOutputs(int index) {
  for (const TensorId id : linked_[index]->outputs) {
    if (id != kNone) writers_[id] = index;
  }
}

const Node* Links::writer(TensorId id) const {
  const int index = writer_index(id);
  return index == kNone ? nullptr : linked_[index];
}

const Node* Links::writer(TensorId id, OpCode op) const {
  const Node* node = writer(id);
  return node != nullptr && node->op == op ? node : nullptr;
}

int Links::use_count(TensorId id) const {
  return static_cast<int>(readers(id).size()) + uses(id).returns;
}

const Node* Links::sole_reader(TensorId id) const {
  if (is_output(id)) return nullptr;
  const Node* found = nullptr;
  for (const Node* reader : readers(id)) {
    if (reader->op == OpCode::kShape) continue;
    if (found != nullptr) return nullptr;
    found = reader;
  }
  return found;
}

std::vector<int> CountBlockUses(const Graph& graph) {
  std::vector<int> uses(graph.blocks.size());
  uses[0] = 1;
  for (const Block& block : graph.blocks) {
    for (const Node& node : block.nodes) {
      for (const int inner : node.blocks) ++uses[inner];
    }
  }
  return uses;
}

}  // namespace rondo
