#include "sdk/training/splice.h"

#include "ops/emitter.h"

namespace rondo {

TensorId Splice(Graph& graph, const Graph& part, const std::vector<TensorId>& arguments) {
  const auto first_tensor = static_cast<TensorId>(graph.tensors.size());
  const int block_shift = static_cast<int>(graph.blocks.size()) - 1;
  graph.tensors.insert(graph.tensors.end(), part.tensors.begin(), part.tensors.end());
  std::vector<Block> blocks = part.blocks;
  const auto shift = [&](std::vector<TensorId>& ids) {
    for (TensorId& id : ids) id += id == kNone ? 0 : first_tensor;
  };
  for (Block& block : blocks) {
    shift(block.inputs);
    shift(block.outputs);
    for (Node& node : block.nodes) {
      shift(node.inputs);
      shift(node.outputs);
      for (int& index : node.blocks) index += block_shift;
    }
  }
  graph.blocks.insert(graph.blocks.end(), blocks.begin() + 1, blocks.end());
  Emitter emit(graph, graph.main().nodes);
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    const TensorId input = blocks[0].inputs[i];
    const Shape shape = graph.tensors[input].shape;
    emit.Add({OpCode::kReshape, {arguments[i], emit.Ints({shape.begin(), shape.end()})}, {input}});
  }
  for (Node& node : blocks[0].nodes) emit.Add(std::move(node));
  for (std::size_t i = 0; i < part.variables.size(); ++i) {
    graph.main().inputs.push_back(blocks[0].inputs[part.input_count() + i]);
    graph.main().outputs.push_back(blocks[0].outputs[part.output_count() + i]);
    graph.variables.push_back(part.variables[i]);
  }
  return blocks[0].outputs[0];
}

}  // namespace rondo
