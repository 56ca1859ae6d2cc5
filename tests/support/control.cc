#include "tests/support/control.h"

namespace rondo::testing {
namespace {

int AddBlock(Graph& graph, std::size_t input_count, const Body& body) {
  Block block;
  for (std::size_t i = 0; i < input_count; ++i) block.inputs.push_back(graph.AddTensor());
  Emitter emitter(graph, block.nodes);
  block.outputs = body(emitter, block.inputs);
  graph.blocks.push_back(std::move(block));
  return static_cast<int>(graph.blocks.size()) - 1;
}

}  // namespace

Ids Control(Emitter& g, OpCode op, const Ids& inputs, std::size_t output_count, const Body& first,
            const Body& second) {
  const std::size_t arguments = inputs.size() - (op == OpCode::kIf ? 1 : 0);
  Node node{op,
            inputs,
            {},
            {},
            {AddBlock(g.graph(), arguments, first), AddBlock(g.graph(), arguments, second)}};
  for (std::size_t i = 0; i < output_count; ++i)
    node.outputs.push_back(g.graph().AddTensor({.name = "control"}));
  g.Add(node);
  return node.outputs;
}

Ids Scan(Emitter& g, const Ids& inputs, const ScanAttributes& attributes, const Body& body) {
  Node node{OpCode::kScan, inputs, {}, attributes, {AddBlock(g.graph(), inputs.size(), body)}};
  while (node.outputs.size() < g.graph().blocks[node.blocks[0]].outputs.size())
    node.outputs.push_back(g.graph().AddTensor({.name = "scan"}));
  g.Add(node);
  return node.outputs;
}

}  // namespace rondo::testing
