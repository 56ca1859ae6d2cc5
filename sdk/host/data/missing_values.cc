#include "sdk/host/data/missing_values.h"

#include <algorithm>
#include <vector>

#include "ops/common/element.h"
#include "ops/op_code.h"
#include "sdk/model_access.h"

namespace rondo {
namespace {

// `holds` tells which tensors have the input's elements, moved or changed one by one.
bool ReachesTest(const Graph& graph, const Block& block, std::vector<bool>& holds) {
  for (const Node& node : block.nodes) {
    const auto is_held = [&](TensorId id) { return id != kNone && holds[id]; };
    if (std::none_of(node.inputs.begin(), node.inputs.end(), is_held)) continue;
    if (node.op == OpCode::kSelect || node.op == OpCode::kEqual || node.op == OpCode::kNotEqual)
      return true;
    // The last operands of a loop or a branch are the inputs of its blocks.
    for (const int index : node.blocks) {
      const Block& inner = graph.blocks[index];
      for (std::size_t i = 1; i <= std::min(inner.inputs.size(), node.inputs.size()); ++i)
        holds[inner.inputs[inner.inputs.size() - i]] = is_held(node.inputs[node.inputs.size() - i]);
      if (ReachesTest(graph, inner, holds)) return true;
    }
    if (KindOf(node.op) != OpKind::kElementwise && !OnlyMoves(KindOf(node.op))) continue;
    for (const TensorId id : node.outputs) {
      if (id != kNone) holds[id] = true;
    }
  }
  return false;
}

}  // namespace

bool MayFillIn(const Model& model, std::size_t input) {
  const Graph& graph = ModelAccess::GraphOf(model);
  std::vector<bool> holds(graph.tensors.size());
  holds[graph.main().inputs[input]] = true;
  return IsFloating(model.inputs()[input].type) && ReachesTest(graph, graph.main(), holds);
}

}  // namespace rondo
