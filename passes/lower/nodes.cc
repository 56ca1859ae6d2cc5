#include "passes/lower/nodes.h"

#include <algorithm>

#include "engine/analysis.h"
#include "ops/registry.h"
#include "passes/canonical/compact.h"

namespace rondo {

Status LowerNodes(Graph& graph, const NodeLowering& lower) {
  RONDO_TRY(CheckUntakenArms(graph, Float32Ops()));
  Editor editor(graph);
  const int blocks = static_cast<int>(graph.blocks.size());  // Loops that `lower` adds are done.
  for (int block = 0; block < blocks; ++block) {
    for (const Node& node : editor.nodes(block)) {
      if (IsUnchecked(graph, node)) continue;
      editor.EmitAt(node).set_name(NameOf(node.op));
      const Result<std::vector<TensorId>> outputs = lower(node, editor);
      if (!outputs.ok()) {
        return WithContext(outputs.status(), "%s",
                           DescribeNode(graph.tensors, node, Float32Ops()).c_str());
      }
      for (int i = 0; i < std::ssize(*outputs); ++i) {
        if (node.output(i) == kNone) continue;
        editor.Replace(node.outputs[i], (*outputs)[i]);
        graph.tensors[(*outputs)[i]].name = graph.tensors[node.outputs[i]].name;
      }
    }
  }
  if (!editor.has_edits()) return {};
  editor.Commit();
  Compact(graph);
  RONDO_TRY(InferShapes(graph, Float32Ops()));
  return CheckUntakenArms(graph, Float32Ops());
}

TensorId StoredConstant(const Editor& editor, TensorId id) {
  const std::vector<Tensor>& tensors = editor.graph().tensors;
  if (tensors[id].is_constant()) return id;
  const Node* widening = editor.writer(id, OpCode::kDequantize);
  if (widening == nullptr) return kNone;
  const Tensor& source = tensors[widening->inputs[0]];
  const bool by_rows = source.quantization == nullptr || source.quantization->axis == 0;
  return source.is_constant() && by_rows ? widening->inputs[0] : kNone;
}

TensorId TakeRows(const Editor& editor, Emitter& emit, TensorId id, int first, const Shape& shape) {
  if (id == kNone) return kNone;
  Graph& graph = emit.graph();
  const Shape whole = graph.tensors[id].shape;
  const int row_size = std::max(Product(whole, 1, whole.rank()), 1);
  const int rows = static_cast<int>(shape.size()) / row_size;
  const TensorId stored = StoredConstant(editor, id);
  if (stored == kNone) {
    if (shape.size() != whole.size()) {
      std::vector<int> begin(whole.rank(), 0);
      std::vector<int> size(whole.rank(), -1);
      begin[0] = first;
      size[0] = rows;
      id = emit.Op(OpCode::kSlice, {id, emit.Ints(begin), emit.Ints(size)});
    }
    return shape.rank() == whole.rank() && shape.back() == whole.back()
               ? id
               : emit.Reshape(id, {shape.begin(), shape.end()});
  }

  id = stored;
  if (shape != whole) {
    Tensor part = graph.tensors[stored];
    part.shape = shape;
    const std::size_t skipped = SizeOf(part.type) * first * row_size;
    part.data = part.data.Slice(part.data.view().subspan(skipped, part.byte_size()), 1);
    if (const Quantization* all = part.quantization.get(); all && all->scales.size() > 1) {
      part.quantization = std::make_shared<const Quantization>(Quantization{
          {all->scales.begin() + first, all->scales.begin() + first + rows},
          {all->zero_points.begin() + first, all->zero_points.begin() + first + rows},
          static_cast<int>(std::find(shape.begin(), shape.end(), rows) - shape.begin()),
          all->input_rounding});
    }
    id = emit.Constant(std::move(part));
    const auto parameter = std::find_if(graph.parameters.begin(), graph.parameters.end(),
                                        [&](const Parameter& p) { return p.tensor == stored; });
    if (parameter != graph.parameters.end()) {
      graph.parameters.push_back({parameter->name, id, parameter->layer});
    }
  }
  return graph.tensors[id].type == DType::kFloat32 ? id : emit.Op(OpCode::kDequantize, {id});
}

}  // namespace rondo
