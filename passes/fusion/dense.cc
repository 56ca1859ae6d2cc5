#include "ops/movement/view.h"
#include "passes/fusion/passes.h"
#include "passes/fusion/weights.h"

namespace rondo::fusion {
namespace {

bool IsProductWithMatrix(const Editor& editor, const Node& node) {
  return node.op == OpCode::kMatMul && !node.attributes.as<MatMulAttributes>().transpose_a &&
         editor.is_stored(node.inputs[1]) && editor.fact(node.inputs[1]).shape.rank() == 2 &&
         IsTraceable(editor.fact(node.inputs[1])) &&
         editor.fact(node.inputs[0]).type == DType::kFloat32;
}

// Whether every use of the stored matrix is a product like this one, so that a transposed copy
// unties nothing.
bool IsReadAlike(const Editor& editor, const Node& product) {
  const bool transposed = product.attributes.as<MatMulAttributes>().transpose_b;
  TensorId id = product.inputs[1];
  for (const Node* reader : editor.readers(id)) {
    if (!IsProductWithMatrix(editor, *reader) || reader->inputs[1] != id ||
        reader->attributes.as<MatMulAttributes>().transpose_b != transposed) {
      return false;
    }
  }
  while (const Node* writer = editor.writer(id)) {
    id = writer->inputs[0];
    if (editor.sole_reader(id) == nullptr) return false;
  }
  return true;
}

void ConvertProduct(Editor& editor, Tracer& tracer, WeightStore& store, const Node& node,
                    std::map<TensorId, TensorId>& transposes) {
  Emitter& emit = editor.EmitAt(node);
  TensorId weights = node.inputs[1];
  if (!node.attributes.as<MatMulAttributes>().transpose_b) {
    const auto [entry, is_new] = transposes.try_emplace(weights, kNone);
    if (is_new) {
      const Shape& shape = editor.fact(weights).shape;
      const View view{{shape[1], shape[0]}, {1, shape[1]}};
      const Elements rows{weights, Locate(view)};
      const bool stored_so = tracer.IsWhole(tracer.Trace(rows, Through::kWidening));
      if (stored_so || IsReadAlike(editor, node))
        entry->second = store.Assemble({rows}, view.shape);
    }
    weights = entry->second;
  }
  if (weights != kNone)
    editor.Replace(node.outputs[0], emit.Op(OpCode::kDense, {node.inputs[0], weights}));
}

void AbsorbBias(Editor& editor, Tracer& tracer, WeightStore& store, const Node& dense) {
  const TensorId product = dense.outputs[0];
  const Node* add = editor.sole_reader(product);
  if (dense.input(2) != kNone || add == nullptr || add->op != OpCode::kAdd ||
      editor.layout(add->outputs[0]) != editor.layout(product)) {
    return;
  }
  const TensorId bias = add->inputs[add->inputs[0] == product ? 1 : 0];
  const Shape& shape = editor.fact(bias).shape;
  const int units = editor.fact(product).shape.back();
  if (!editor.is_stored(bias) || shape.rank() == 0 || shape.back() != units ||
      static_cast<int>(shape.size()) != units || !IsTraceable(editor.fact(bias))) {
    return;
  }
  Emitter& emit = editor.EmitAt(*add);
  const TensorId vector = shape.rank() == 1 ? bias : store.Assemble({tracer.Whole(bias)}, {units});
  editor.Replace(
      add->outputs[0],
      emit.Op(OpCode::kDense, {dense.inputs[0], dense.inputs[1], vector}, dense.attributes));
}

// RESHAPE(FULLY_CONNECTED(RESHAPE(x))), where the result has x's leading axes again.
bool AbsorbReshapes(Editor& editor, const Node& dense) {
  const Node* after = editor.sole_reader(dense.outputs[0]);
  if (after == nullptr || !OnlyReshapes(after->op)) return false;
  const Shape& weights = editor.fact(dense.inputs[1]).shape;
  Layout wanted = editor.layout(after->outputs[0]);
  if (wanted.shape.rank() == 0 || wanted.shape.back() != weights[0]) return false;
  wanted.shape[wanted.shape.rank() - 1] = weights[1];
  for (TensorId x = dense.inputs[0];; x = editor.writer(x)->inputs[0]) {
    if (editor.layout(x) == wanted) {
      const TensorId y =
          editor.EmitAt(*after).Op(OpCode::kDense, {x, dense.inputs[1], dense.input(2)});
      editor.Replace(after->outputs[0], y);
      return true;
    }
    if (editor.writer(x) == nullptr || !OnlyReshapes(editor.writer(x)->op)) return false;
  }
}

}  // namespace

void FuseDenseLayers(Editor& editor) {
  Tracer tracer(editor);
  WeightStore store(editor, tracer);
  for (const int block : editor.blocks()) {
    std::map<TensorId, TensorId> transposes;
    for (const Node& node : editor.nodes(block)) {
      if (IsProductWithMatrix(editor, node))
        ConvertProduct(editor, tracer, store, node, transposes);
      if (node.op != OpCode::kDense || editor.fact(node.outputs[0]).type != DType::kFloat32)
        continue;
      if (!AbsorbReshapes(editor, node)) AbsorbBias(editor, tracer, store, node);
    }
  }
}

}  // namespace rondo::fusion
