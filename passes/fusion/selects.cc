// tf2onnx spells a float SELECT with arithmetic, which would hide a mask from the cells' matcher.

#include "passes/fusion/passes.h"

namespace rondo::fusion {
namespace {

struct Gated {
  TensorId condition = kNone;
  TensorId value = kNone;
};

// MUL(CAST(condition), value)
Gated ReadGated(const Editor& editor, TensorId id) {
  const Node* product = editor.writer(id, OpCode::kMul);
  for (int side = 0; side < 2 && product != nullptr; ++side) {
    const Node* cast = editor.writer(product->inputs[side], OpCode::kCast);
    if (cast != nullptr && editor.fact(cast->inputs[0]).type == DType::kBool)
      return {cast->inputs[0], product->inputs[1 - side]};
  }
  return {};
}

}  // namespace

void RestoreSelects(Editor& editor) {
  for (const int block : editor.blocks()) {
    for (const Node& node : editor.nodes(block)) {
      if (node.op != OpCode::kAdd || editor.fact(node.outputs[0]).type != DType::kFloat32) continue;
      for (int side = 0; side < 2; ++side) {
        const Gated taken = ReadGated(editor, node.inputs[side]);
        const Gated other = ReadGated(editor, node.inputs[1 - side]);
        const Node* negation = editor.writer(other.condition, OpCode::kLogicalNot);
        if (negation == nullptr || negation->inputs[0] != taken.condition) continue;
        editor.Replace(
            node.outputs[0],
            editor.EmitAt(node).Op(OpCode::kSelect, {taken.condition, taken.value, other.value}));
      }
    }
  }
}

}  // namespace rondo::fusion
