#include "passes/axes/resize.h"

#include <algorithm>
#include <cstdint>
#include <cstdlib>

namespace rondo {
namespace {

std::vector<int> IntsIn(const Shape& shape) { return {shape.begin(), shape.end()}; }

}  // namespace

void EmitResized(Emitter& emitter, const AxisTrace& trace, const Node& node, TensorId x,
                 int length) {
  const Graph& graph = emitter.graph();
  const int axis = node.inputs.empty() ? -1 : trace.AxisIn(graph, node.inputs[0]);
  if (axis < 0) return;
  if (KindOf(node.op) != OpKind::kView) {
    Node copy = node;
    copy.inputs[0] = x;
    if (node.op == OpCode::kGather && trace.courses[node.outputs[0]].kind == Course::kLatest) {
      copy.inputs[1] =
          emitter.Constant(MakeConstant<int>(graph.tensors[node.inputs[1]].shape, {length - 1}));
    }
    emitter.Add(std::move(copy));
    return;
  }

  const Shape shape = graph.tensors[node.inputs[0]].shape;
  const int stride = StridesOf(shape)[axis];
  const int period = stride * shape[axis];  // Strides of outer axes are multiples of this.
  // Too large a size is refused when the graph is specialised again.
  const auto scaled = [&](int value) {
    return static_cast<int>(std::clamp(std::int64_t{value} * length / shape[axis],
                                       -2 * kMaxElements, 2 * kMaxElements));
  };
  std::vector<View> views = *ViewsOf(NodeView(graph.tensors, node));
  for (std::size_t output = 0; output < views.size(); ++output) {
    const TensorId id = node.outputs[output];
    if (id == kNone) continue;
    View& view = views[output];
    const int kept = trace.AxisIn(graph, id);
    if (IsReshape(view, shape)) {
      view.shape[kept] = scaled(view.shape[kept]);
      emitter.Add({OpCode::kReshape, {x, emitter.Ints(IntsIn(view.shape))}, {id}});
      continue;
    }
    for (int i = 0; i < view.shape.rank(); ++i) {
      if (std::abs(view.strides[i]) >= period) view.strides[i] = scaled(view.strides[i]);
    }
    if (kept >= 0) {
      view.shape[kept] = length;
      view.strides[kept] = stride;
    }
    view.offset = scaled(view.offset / period * period) +
                  (kept >= 0 ? 0 : scaled(period) - stride) + view.offset % stride;
    emitter.Add({OpCode::kView,
                 {x, emitter.Ints(IntsIn(view.shape)), emitter.Ints(IntsIn(view.strides)),
                  emitter.Ints({view.offset})},
                 {id}});
  }
}

void MaskScan(Editor& editor, const Node& scan, TensorId mask,
              const std::vector<int>& sample_axes) {
  Graph& graph = editor.graph();
  auto attributes = scan.attributes.as<ScanAttributes>();
  const int place = attributes.carried + attributes.scanned++;
  Node& masked = editor.Modify(scan);
  masked.attributes = attributes;
  masked.inputs.insert(masked.inputs.begin() + place, mask);

  Block& body = graph.blocks[scan.blocks[0]];
  const TensorId row = graph.AddTensor({.type = DType::kBool});
  body.inputs.insert(body.inputs.begin() + place, row);
  editor.EmitAtEnd(scan.blocks[0]);
  for (int i = 0; i < attributes.carried; ++i) {
    const Tensor carried = graph.tensors[body.inputs[i]];
    std::vector<int> dims(carried.shape.rank(), 1);
    if (!sample_axes.empty()) dims[sample_axes[i]] = -1;
    const TensorId flags = editor.Reshape(row, dims);
    body.outputs[i] = editor.Op(OpCode::kSelect, {flags, body.outputs[i], body.inputs[i]});
    graph.tensors[body.outputs[i]].quantization = carried.quantization;
  }
}

}  // namespace rondo
