#include "passes/inference/rewriter.h"

#include <algorithm>

#include "engine/fold.h"
#include "ops/movement/copy.h"
#include "ops/registry.h"

namespace rondo::inference {
namespace {

// The stride in the base of an axis of `size` that has `stride` in the rearranged tensor. There is
// none if the axis joins two that the rearrangement has parted.
std::optional<int> StrideInBase(const View& inner, int size, int stride) {
  const Shape dense = StridesOf(inner.shape);
  int axis = 0;
  while (dense[axis] > stride) ++axis;
  if (stride % dense[axis] != 0) return std::nullopt;
  // It may run on through the outer axes that continue this one in the base.
  int span = inner.shape[axis];
  for (int outer = axis - 1; outer >= 0; --outer) {
    if (inner.shape[outer] > 1 && inner.strides[outer] != span * inner.strides[axis]) break;
    span *= inner.shape[outer];
  }
  const int step = stride / dense[axis];
  if (span % (step * size) != 0) return std::nullopt;
  return step * inner.strides[axis];
}

}  // namespace

Rewriter::Rewriter(Graph& graph) : graph_(graph), uses_(graph.tensors.size()) {
  for (const TensorId id : graph.main().outputs) ++uses_[id].readers;
  for (const Node& node : graph.main().nodes) {
    for (const TensorId id : node.inputs) {
      if (id != kNone) ++uses_[id].readers;
    }
  }
  for (auto node = graph.main().nodes.rbegin(); node != graph.main().nodes.rend(); ++node) {
    const auto computed = [&](TensorId id) { return id != kNone && !tensor(id).is_constant(); };
    if (!IsPlain(*node) || std::count_if(node->inputs.begin(), node->inputs.end(), computed) != 1)
      continue;
    const std::optional<View> view = RearrangementOf(ViewOf(*node));
    const bool passes_on =
        view || node->op == OpCode::kPad || KindOf(node->op) == OpKind::kElementwise;
    Use& use = uses_[*std::find_if(node->inputs.begin(), node->inputs.end(), computed)];
    use.feeds_transpose = use.readers == 1 && ((view && !view->is_contiguous()) ||
                                               (passes_on && FeedsTranspose(node->outputs[0])));
  }
}

bool Rewriter::IsPlain(const Node& node) const {
  const auto plain = [&](TensorId id) {
    return id == kNone || (tensor(id).shape.size() > 0 && tensor(id).quantization == nullptr);
  };
  return node.outputs.size() == 1 && node.outputs[0] != kNone && plain(node.outputs[0]) &&
         std::all_of(node.inputs.begin(), node.inputs.end(), plain);
}

std::optional<Node> Rewriter::ProducerOf(TensorId id) const {
  if (uses_[id].producer < 0) return std::nullopt;
  return nodes_[uses_[id].producer];
}

Layout Rewriter::LayoutOf(TensorId id) const {
  Layout layout = uses_[id].layout;
  if (layout.base == kNone) layout = {id, WholeOf(shape(id))};
  layout.shared |= uses_[id].readers > 1;
  return layout;
}

Layout Rewriter::LayoutOf(TensorId id, const View& view) const {
  const Layout inner = LayoutOf(id);
  Layout layout = {inner.base, view, inner.shared};
  for (int axis = 0; axis < view.shape.rank(); ++axis) {
    if (view.shape[axis] == 1) continue;
    const auto stride = StrideInBase(inner.view, view.shape[axis], view.strides[axis]);
    if (!stride) return {id, view, uses_[id].readers > 1};
    layout.view.strides[axis] = *stride;
  }
  return layout;
}

TensorId Rewriter::Add(Tensor tensor) {
  uses_.emplace_back();
  return graph_.AddTensor(std::move(tensor));
}

Result<TensorId> Rewriter::Op(OpCode op, std::vector<TensorId> inputs,
                              const Attributes& attributes) {
  const OpDef* def = Float32Ops()[op].def;
  if (def == nullptr) return Unsupported("this build leaves %s out", NameOf(op));
  const TensorId output = Add({.name = name_});
  Node node = {op, std::move(inputs), {output}, attributes};
  InferContext context(graph_.tensors, node);
  RONDO_TRY(def->infer(context));
  if (std::all_of(node.inputs.begin(), node.inputs.end(),
                  [&](TensorId id) { return id == kNone || tensor(id).is_constant(); })) {
    RONDO_TRY(Fold(graph_.tensors, node, *def).status());
  } else {
    Keep(std::move(node));
  }
  return output;
}

TensorId Rewriter::Ints(const std::vector<int>& values) {
  return Add(MakeConstant({static_cast<int>(values.size())}, values));
}

TensorId Rewriter::Floats(const Shape& shape, const std::vector<float>& values) {
  Tensor constant = MakeConstant(shape, values);
  constant.storage = Storage::kFolded;
  return Add(std::move(constant));
}

Result<TensorId> Rewriter::Reshape(TensorId x, const Shape& to) {
  if (shape(x) == to) return x;
  return Op(OpCode::kReshape, {x, Ints(to)});
}

Result<TensorId> Rewriter::Materialize(const Layout& layout) {
  const Shape order = StorageOrder(layout.view);
  RONDO_ASSIGN(const TensorId stored, Reshape(layout.base, Permuted(layout.view.shape, order)));
  if (layout.view.is_contiguous()) return stored;
  return Op(OpCode::kTranspose, {stored, Ints(Inverse(order))});
}

void Rewriter::Keep(Node node) {
  if (IsPlain(node)) {
    Use& use = uses_[node.outputs[0]];
    use.producer = static_cast<int>(nodes_.size());
    if (const auto view = RearrangementOf(ViewOf(node)))
      use.layout = LayoutOf(node.inputs[0], *view);
  }
  nodes_.push_back(std::move(node));
}

bool Rewriter::Replace(const Node& node, TensorId value) {
  assert(shape(value).size() == shape(node.outputs[0]).size());
  Keep({OpCode::kReshape, {value, Ints(shape(node.outputs[0]))}, node.outputs});
  return true;
}

std::optional<View> RearrangementOf(const NodeView& node) {
  if (KindOf(node.op()) != OpKind::kView) return std::nullopt;
  const Result<std::vector<View>> views = ViewsOf(node);
  if (!views.ok()) return std::nullopt;
  const View& view = views->front();
  const bool whole = view.shape.size() == node.input(0).shape.size();
  if (node.op() == OpCode::kTranspose || (whole && view.is_contiguous())) return view;
  return std::nullopt;
}

Shape StorageOrder(const View& view) {
  Shape order;
  for (int axis = 0; axis < view.shape.rank(); ++axis) order.push_back(axis);
  for (int i = 0; i < order.rank(); ++i) {
    for (int j = i + 1; j < order.rank(); ++j) {
      if (view.shape[i] > 1 && view.shape[j] > 1 &&
          view.strides[order[j]] > view.strides[order[i]]) {
        std::swap(order[i], order[j]);
      }
    }
  }
  return order;
}

Shape Permuted(const Shape& values, const Shape& order) {
  Shape result;
  for (const int axis : order) result.push_back(values[axis]);
  return result;
}

Shape Inverse(const Shape& order) {
  Shape inverse = order;
  for (int i = 0; i < order.rank(); ++i) inverse[order[i]] = i;
  return inverse;
}

}  // namespace rondo::inference
