#include "engine/work.h"

namespace rondo {
namespace {

Work InputElements(const NodeView& node) {
  Work count = 0;
  for (int i = 0; i < node.input_count(); ++i) {
    if (node.has_input(i)) count += ElementsOf(node.input(i));
  }
  return count;
}

Work OutputElements(const NodeView& node) {
  Work count = 0;
  for (int i = 0; i < node.output_count(); ++i) {
    if (node.has_output(i)) count += ElementsOf(node.output(i));
  }
  return count;
}

}  // namespace

Work WorkWithProducts(const NodeView& node, Work multiply_adds) {
  return multiply_adds + kReadWork * InputElements(node) + kElementWork * OutputElements(node);
}

Work WorkOf(std::span<const Tensor> tensors, const Node& node, OpSet ops) {
  const OpEntry& entry = ops[node.op];
  const NodeView view(tensors, node);
  if (OutputElements(view) == 0) return kStepWork;  // It is never run.
  if (entry.def != nullptr && entry.def->work != nullptr) return kStepWork + entry.def->work(view);
  // A part is taken out of a tensor without a look at the rest.
  const bool reads_all = entry.kind == OpKind::kElementwise || entry.kind == OpKind::kCompute;
  return kStepWork + kElementWork * (OutputElements(view) + (reads_all ? InputElements(view) : 0));
}

Work WorkOfBlocks(const Graph& graph, const Node& node, OpSet ops) {
  Work work = 0;
  for (const int index : node.blocks) {
    const Block& block = graph.blocks[index];
    work += kStepWork * static_cast<Work>(block.outputs.size());
    for (const Node& inner : block.nodes)
      work += WorkOf(graph.tensors, inner, ops) + WorkOfBlocks(graph, inner, ops);
  }
  return ops[node.op].kind == OpKind::kScan ? work * RowCount(graph, node) : work;
}

}  // namespace rondo
