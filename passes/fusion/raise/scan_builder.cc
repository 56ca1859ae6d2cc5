#include "passes/fusion/raise/scan_builder.h"

#include <utility>

#include "passes/predicates.h"

namespace rondo::fusion {

ScanBuilder::ScanBuilder(Editor& editor)
    : editor_(editor), in_body_(editor.graph(), block_.nodes), copier_(in_body_) {
  in_body_.set_name(editor.name());
}

void ScanBuilder::Declare(Operands& operands, TensorId inner, TensorId outer) {
  operands.inner.push_back(copier_.BindNew(inner));
  operands.outer.push_back(outer);
}

TensorId ScanBuilder::Carry(TensorId outer) {
  carried_.outer.push_back(outer);
  return carried_.inner.emplace_back(editor_.graph().AddTensor({.name = editor_.name()}));
}

TensorId ScanBuilder::Scan(TensorId outer) {
  scanned_.outer.push_back(outer);
  return scanned_.inner.emplace_back(editor_.graph().AddTensor({.name = editor_.name()}));
}

std::vector<TensorId> ScanBuilder::Finish(std::vector<TensorId> outputs) {
  Graph& graph = editor_.graph();
  Node scan{.op = OpCode::kScan,
            .attributes = ScanAttributes{static_cast<int>(carried_.inner.size()),
                                         static_cast<int>(scanned_.inner.size())}};
  for (const Operands* operands : {&carried_, &scanned_, &invariant_}) {
    block_.inputs.insert(block_.inputs.end(), operands->inner.begin(), operands->inner.end());
    scan.inputs.insert(scan.inputs.end(), operands->outer.begin(), operands->outer.end());
  }
  for (std::size_t i = 0; i < outputs.size(); ++i)
    scan.outputs.push_back(graph.AddTensor({.name = editor_.name()}));
  block_.outputs = std::move(outputs);
  scan.blocks = {AddBlock(graph, std::move(block_))};
  editor_.Add(scan);
  return scan.outputs;
}

TensorId BeforeReshapes(const Editor& editor, TensorId id) {
  using enum OpCode;
  constexpr int kMaxReshapes = 16;
  for (int hops = 0; hops < kMaxReshapes; ++hops) {
    const Node* node = editor.writer(id);
    if (node == nullptr) break;
    const bool reshapes = IsOneOf(node->op, {kReshape, kSqueeze, kExpandDims});
    if (!reshapes && !IsOneOf(node->op, {kCast, kBroadcastTo})) break;
    const TensorId input = node->inputs[0];
    if (editor.fact(input).type != editor.fact(id).type ||
        (!reshapes && editor.layout(input) != editor.layout(id))) {
      break;
    }
    id = input;
  }
  return id;
}

}  // namespace rondo::fusion
