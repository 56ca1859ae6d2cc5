#include "passes/inference/arranger.h"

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

Arranger::Arranger(Graph& graph) : Editor(graph), feeds_transpose_(graph.tensors.size()) {
  for (auto node = graph.main().nodes.rbegin(); node != graph.main().nodes.rend(); ++node) {
    const auto computed = [&](TensorId id) { return id != kNone && !tensor(id).is_constant(); };
    if (!IsPlain(*node) || std::count_if(node->inputs.begin(), node->inputs.end(), computed) != 1)
      continue;
    const std::optional<View> view = RearrangementOf(ViewOf(*node));
    const bool passes_on =
        view || node->op == OpCode::kPad || KindOf(node->op) == OpKind::kElementwise;
    const TensorId input = *std::find_if(node->inputs.begin(), node->inputs.end(), computed);
    feeds_transpose_[input] =
        use_count(input) == 1 &&
        ((view && !view->is_contiguous()) || (passes_on && FeedsTranspose(node->outputs[0])));
  }
}

bool Arranger::IsPlain(const Node& node) const {
  const auto plain = [&](TensorId id) {
    return id == kNone || (tensor(id).shape.size() > 0 && tensor(id).quantization == nullptr);
  };
  return node.outputs.size() == 1 && node.outputs[0] != kNone && plain(node.outputs[0]) &&
         std::all_of(node.inputs.begin(), node.inputs.end(), plain);
}

std::optional<Node> Arranger::PlainWriter(TensorId id) const {
  if (writer(id) == nullptr || !IsPlain(*writer(id))) return std::nullopt;
  return *writer(id);
}

Arrangement Arranger::ArrangementOf(TensorId id) const {
  Arrangement arranged = id < std::ssize(arrangements_) ? arrangements_[id] : Arrangement();
  if (arranged.base == kNone) arranged = {id, WholeOf(shape(id))};
  arranged.shared |= use_count(id) > 1;
  return arranged;
}

Arrangement Arranger::ArrangementOf(TensorId id, const View& view) const {
  const Arrangement inner = ArrangementOf(id);
  Arrangement arranged = {inner.base, view, inner.shared};
  for (int axis = 0; axis < view.shape.rank(); ++axis) {
    if (view.shape[axis] == 1) continue;
    const auto stride = StrideInBase(inner.view, view.shape[axis], view.strides[axis]);
    if (!stride) return {id, view, use_count(id) > 1};
    arranged.view.strides[axis] = *stride;
  }
  return arranged;
}

Result<TensorId> Arranger::Compute(OpCode op, std::vector<TensorId> inputs,
                                   const Attributes& attributes) {
  const OpDef* def = Float32Ops()[op].def;
  if (def == nullptr) return Unsupported("this build leaves %s out", NameOf(op));
  const TensorId output = graph().AddTensor({.name = name()});
  Node node = {op, std::move(inputs), {output}, attributes};
  InferContext context(graph().tensors, node);
  RONDO_TRY(def->infer(context));
  if (std::all_of(node.inputs.begin(), node.inputs.end(),
                  [&](TensorId id) { return id == kNone || tensor(id).is_constant(); })) {
    RONDO_TRY(Fold(graph().tensors, node, *def).status());
  } else {
    Track(node);
    Add(std::move(node));
  }
  return output;
}

TensorId Arranger::Floats(const Shape& shape, const std::vector<float>& values) {
  Tensor constant = MakeConstant(shape, values);
  constant.storage = Storage::kFolded;
  return Constant(std::move(constant));
}

Result<TensorId> Arranger::InShape(TensorId x, const Shape& to) {
  if (shape(x) == to) return x;
  return Compute(OpCode::kReshape, {x, Dims(to)});
}

Result<TensorId> Arranger::Materialize(const Arrangement& arranged) {
  const Shape order = StorageOrder(arranged.view);
  RONDO_ASSIGN(const TensorId stored, InShape(arranged.base, Permuted(arranged.view.shape, order)));
  if (arranged.view.is_contiguous()) return stored;
  return Compute(OpCode::kTranspose, {stored, Dims(Inverse(order))});
}

void Arranger::Track(const Node& node) {
  arrangements_.resize(graph().tensors.size());
  if (!IsPlain(node)) return;
  if (const auto view = RearrangementOf(ViewOf(node)))
    arrangements_[node.outputs[0]] = ArrangementOf(node.inputs[0], *view);
}

bool Arranger::Yield(const Node& node, TensorId value) {
  assert(shape(value).size() == shape(node.outputs[0]).size());
  Node reshape = {OpCode::kReshape, {value, Dims(shape(node.outputs[0]))}, node.outputs};
  Track(reshape);
  Add(std::move(reshape));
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
