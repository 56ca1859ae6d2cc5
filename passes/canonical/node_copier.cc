#include "passes/canonical/node_copier.h"

#include <utility>

namespace rondo {

TensorId NodeCopier::BindNew(TensorId original) {
  Graph& graph = emit_.graph();
  Tensor like = graph.tensors[original];
  like.storage = Storage::kComputed;
  like.data = {};
  like.provenance = nullptr;
  return copies_[original] = graph.AddTensor(std::move(like));
}

TensorId NodeCopier::CopyOf(TensorId original) const {
  const auto found = copies_.find(original);
  return found == copies_.end() ? original : found->second;
}

void NodeCopier::Copy(Node node) {
  Graph& graph = emit_.graph();
  for (int& index : node.blocks) {
    Block block;
    Emitter in_block(graph, block.nodes);
    NodeCopier inner(in_block);
    for (const TensorId id : graph.blocks[index].inputs) block.inputs.push_back(inner.BindNew(id));
    block.outputs = inner.Inline(index, block.inputs);
    index = AddBlock(graph, std::move(block));
  }
  for (TensorId& id : node.inputs) id = CopyOf(id);
  for (TensorId& id : node.outputs) {
    if (id != kNone) id = BindNew(id);
  }
  emit_.Add(std::move(node));
}

std::vector<TensorId> NodeCopier::Inline(int block, const std::vector<TensorId>& arguments) {
  const Block source = emit_.graph().blocks[block];
  for (std::size_t i = 0; i < arguments.size(); ++i) Bind(source.inputs[i], arguments[i]);
  for (const Node& node : source.nodes) Copy(node);
  std::vector<TensorId> outputs = source.outputs;
  for (TensorId& id : outputs) id = CopyOf(id);
  return outputs;
}

int AddBlock(Graph& graph, Block block) {
  graph.blocks.push_back(std::move(block));
  return static_cast<int>(graph.blocks.size()) - 1;
}

}  // namespace rondo
