// The part of the editor that has facts about shapes. Firmware links none of it.

#include <algorithm>

#include "ops/graph/editor.h"

namespace rondo {

void Editor::Layout::push_back(int dim, bool dynamic) {
  if (dynamic) dynamic_axes |= 1U << shape.rank();
  shape.push_back(dim);
}

Editor::Editor(Graph& graph, Facts facts, OpSet ops) : Editor(graph) {
  known_ = std::make_shared<Known>(Known{.facts = std::move(facts), .blocks = {0}});
  known_->outer.assign(graph.tensors.size(), kNone);
  for (const Tensor& tensor : graph.tensors) known_->stored.push_back(tensor.is_constant());
  Learn(0, CountBlockUses(graph), ops);
}

void Editor::Learn(int block, const std::vector<int>& runs, OpSet ops) {
  for (const Node& node : nodes(block)) {
    bool stored = OnlyMoves(node.op) || node.op == OpCode::kDequantize || node.op == OpCode::kCast;
    for (const TensorId id : node.inputs) {
      if (id != kNone) stored &= is_stored(id) || IsIndex(fact(id).type);
    }
    for (const TensorId id : node.outputs) {
      if (id != kNone) known_->stored[id] = stored && is_known(id);
    }
    // The facts of a block that two nodes share are those of its last use only.
    if (node.op == OpCode::kScan && runs[node.blocks[0]] == 1) {
      known_->blocks.push_back(node.blocks[0]);
      const auto scan = node.attributes.as<ScanAttributes>();
      for (int i = scan.carried + scan.scanned; i < std::ssize(node.inputs); ++i)
        known_->outer[graph().blocks[node.blocks[0]].inputs[i]] = node.inputs[i];
      Learn(node.blocks[0], runs, ops);
    }
    if (node.op != OpCode::kWhile || node.blocks.size() != 2 || runs[node.blocks[0]] > 1 ||
        runs[node.blocks[1]] > 1 || !HasFixedShapes(node, ops)) {
      continue;
    }
    const Block& body = graph().blocks[node.blocks[1]];
    known_->blocks.push_back(node.blocks[1]);
    for (const int inner : node.blocks) {
      for (std::size_t i = 0; i < node.inputs.size(); ++i) {
        if (body.outputs[i] != body.inputs[i]) continue;
        const TensorId input = graph().blocks[inner].inputs[i];
        known_->outer[input] = node.inputs[i];
        known_->stored[input] = is_stored(node.inputs[i]) && is_known(input);
      }
      Learn(inner, runs, ops);
    }
  }
}

bool Editor::HasFixedShapes(const Node& loop, OpSet ops) {
  const auto alike = [&](TensorId a, TensorId b) {
    return a != kNone && fact(a).type == fact(b).type &&
           (fact(a).shape == fact(b).shape ||
            (fact(a).shape.size() == 1 && fact(b).shape.size() == 1));
  };
  const Block& condition = graph().blocks[loop.blocks[0]];
  const Block& body = graph().blocks[loop.blocks[1]];
  for (const std::vector<TensorId>* ids : {&condition.inputs, &body.inputs, &body.outputs}) {
    if (!std::equal(loop.inputs.begin(), loop.inputs.end(), ids->begin(), ids->end(), alike))
      return false;
  }
  // A shape that follows a counter fails its rule here, where the counter is unknown.
  const auto infers = [&](const Node& node) {
    if (!node.blocks.empty()) return true;
    InferContext context(known_->facts.tensors, node);
    return ops[node.op].def != nullptr && ops[node.op].def->infer(context).ok();
  };
  return condition.outputs.size() == 1 && loop.outputs.size() == loop.inputs.size() &&
         std::all_of(condition.nodes.begin(), condition.nodes.end(), infers) &&
         std::all_of(body.nodes.begin(), body.nodes.end(), infers);
}

Editor::Layout Editor::layout(TensorId id) const {
  const Tensor& tensor = id < std::ssize(facts()) ? fact(id) : graph().tensors[id];
  return {tensor.shape, tensor.dynamic_axes};
}

TensorId Editor::Describe(TensorId id, const Layout& layout) {
  graph().tensors[id].shape = layout.shape;
  graph().tensors[id].dynamic_axes = static_cast<std::uint8_t>(layout.dynamic_axes);
  return id;
}

}  // namespace rondo
