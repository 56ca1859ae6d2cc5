#include "passes/fusion/tracer.h"

#include <algorithm>
#include <functional>
#include <numeric>

#include "ops/traits.h"

namespace rondo::fusion {
namespace {

// These keep the time linear in the nodes however a file chains them.
constexpr int kMaxHops = 32;
constexpr int kMaxOpenJoins = 4;

bool Cuts(OpCode op) {
  return op == OpCode::kSlice || op == OpCode::kStridedSlice || op == OpCode::kSplit ||
         op == OpCode::kUnpack;
}

std::size_t DynamicVolume(const Tensor& tensor) {
  std::size_t volume = 1;
  for (int axis = 0; axis < tensor.shape.rank(); ++axis)
    volume *= tensor.is_dynamic(axis) ? tensor.shape[axis] : 1;
  return volume;
}

// Codes of another scale are other numbers.
bool HoldAlike(const Tensor& a, const Tensor& b) {
  if (a.type != b.type) return false;
  if (a.type <= DType::kBFloat16) return true;
  if (a.quantization == nullptr || b.quantization == nullptr)
    return a.quantization == b.quantization;
  return a.quantization->scales.size() == 1 && *a.quantization == *b.quantization;
}

}  // namespace

double NumberAt(const Tensor& tensor, int index) {
  switch (tensor.type) {
    case DType::kFloat32:
      return tensor.values<float>()[index];
    case DType::kInt32:
      return tensor.values<std::int32_t>()[index];
    case DType::kInt64:
      return static_cast<double>(tensor.values<std::int64_t>()[index]);
    default:
      assert(tensor.type == DType::kBool);
      return tensor.values<std::uint8_t>()[index] != 0 ? 1 : 0;
  }
}

std::vector<int> Locate(const View& view, const std::vector<int>& indices) {
  std::vector<int> located = indices;
  if (view.is_contiguous()) {
    for (int& index : located) index += view.offset;
    return located;
  }
  for (int& index : located) {
    int rest = index;
    index = view.offset;
    for (int axis = view.shape.rank() - 1; rest != 0; --axis) {
      index += rest % view.shape[axis] * view.strides[axis];
      rest /= view.shape[axis];
    }
  }
  return located;
}

std::vector<int> Locate(const View& view) {
  std::vector<int> all(view.shape.size());
  std::iota(all.begin(), all.end(), 0);
  return Locate(view, all);
}

Elements Tracer::Whole(TensorId id) const {
  if (!IsTraceable(editor_.fact(id))) return {id};
  Elements whole{id, std::vector<int>(editor_.fact(id).shape.size())};
  std::iota(whole.indices.begin(), whole.indices.end(), 0);
  return whole;
}

bool Tracer::IsWhole(const Elements& elements) const {
  if (elements.indices.size() != editor_.fact(elements.tensor).shape.size()) return false;
  for (int i = 0; i < elements.size(); ++i) {
    if (elements.indices[i] != i) return false;
  }
  return true;
}

// x[:100] may look whole at the trial size, and x[2] may look like the last row. So each dynamic
// axis is made very long, and the node must still take all of it, its first index or its last.
bool Tracer::CutsAlikeAtAllSizes(const Node& node, const std::vector<View>& views) const {
  const Tensor& x = editor_.fact(node.inputs[0]);
  std::vector<Tensor> operands;
  Node probe = node;
  for (int i = 0; i < std::ssize(node.inputs); ++i) {
    if (node.inputs[i] == kNone) continue;
    if (i > 0 && editor_.varies(node.inputs[i])) {
      // The end is worked out from the sizes, which is safe if it takes the dynamic axes whole.
      return i == 2 && x.dynamic_axes != 0 &&
             DynamicVolume(x) == DynamicVolume(editor_.fact(node.outputs[0]));
    }
    if (x.dynamic_axes == 0) continue;
    probe.inputs[i] = static_cast<TensorId>(operands.size());
    operands.push_back(editor_.fact(node.inputs[i]));
  }
  for (int axis = 0; axis < x.shape.rank(); ++axis) {
    if (!x.is_dynamic(axis)) continue;
    const int factor = static_cast<int>(kMaxElements / std::max<std::int64_t>(x.shape.size(), 1));
    operands[0].shape = x.shape;
    operands[0].shape[axis] *= factor;
    const Result<std::vector<View>> stretched = ViewsOf(NodeView(operands, probe));
    if (!stretched.ok() || x.shape.size() == 0) return false;
    const int stride = StridesOf(x.shape)[axis];
    for (std::size_t i = 0; i < views.size(); ++i) {
      const View& other = (*stretched)[i];
      if (other.shape.size() == views[i].shape.size() * factor) continue;
      const int index = views[i].offset / stride % x.shape[axis];
      const int other_index = other.offset / stride % operands[0].shape[axis];
      const bool first = index == 0 && other_index == 0;
      const bool last = index == x.shape[axis] - 1 && other_index == operands[0].shape[axis] - 1;
      if (other.shape.size() != views[i].shape.size() || !(first || last)) return false;
      // The first three rows of three are not the whole axis.
      for (int kept = 0; kept < other.shape.rank(); ++kept) {
        if (other.shape[kept] > 1 && std::abs(other.strides[kept]) == stride &&
            other.shape[kept] <= x.shape[axis]) {
          return false;
        }
      }
    }
  }
  return true;
}

const View* Tracer::ViewFor(const Node& node, TensorId output) {
  if (!views_.contains(output)) {
    const Result<std::vector<View>> views = ViewsOf(NodeView(editor_.facts(), node));
    const bool usable = views.ok() && (!Cuts(node.op) || CutsAlikeAtAllSizes(node, *views));
    for (std::size_t i = 0; i < node.outputs.size(); ++i)
      views_[node.outputs[i]] = usable ? std::optional((*views)[i]) : std::nullopt;
  }
  const std::optional<View>& view = views_[output];
  return view ? &*view : nullptr;
}

std::optional<Elements> Tracer::HopThroughGather(const Node& node, const Elements& elements) const {
  const auto attributes = node.attributes.as<GatherAttributes>();
  if (attributes.batch_dims != 0 || !editor_.is_known(node.inputs[1])) return std::nullopt;
  const Tensor& table = editor_.fact(node.inputs[0]);
  const int axis = *ResolveAxis(attributes.axis, table.shape.rank());
  const int length = table.shape[axis];
  std::vector<std::int64_t> rows = IntsOf(editor_.fact(node.inputs[1]));
  for (std::int64_t& row : rows) {
    if (table.is_dynamic(axis) && (rows.size() != 1 || (row != 0 && row != -1)))
      return std::nullopt;
    if (row < 0) row += length;
    if (row < 0 || row >= length) return std::nullopt;
  }
  const int inner = Product(table.shape, axis + 1, table.shape.rank());
  const int count = static_cast<int>(rows.size());
  Elements source{node.inputs[0], elements.indices};
  for (int& index : source.indices) {
    const int row = static_cast<int>(rows[index / inner % count]);
    index = (index / inner / count * length + row) * inner + index % inner;
  }
  return source;
}

// Elements that lie in several inputs go on together only if those lead to one tensor.
std::optional<Elements> Tracer::HopThroughJoin(const Node& node, const Elements& elements,
                                               Through through) {
  const Tensor& output = editor_.fact(elements.tensor);
  const int axis = *ResolveAxis(node.attributes.as<AxisAttributes>().axis, output.shape.rank());
  const int inner = Product(output.shape, axis + 1, output.shape.rank());
  std::vector<int> starts = {0};  // Of each input within one run of the output.
  for (const TensorId id : node.inputs) {
    if (!HoldAlike(editor_.fact(id), output)) return std::nullopt;
    starts.push_back(starts.back() +
                     (node.op == OpCode::kPack ? 1 : editor_.fact(id).shape[axis]) * inner);
  }
  std::vector<Elements> parts(node.inputs.size());
  std::vector<std::vector<int>> places(node.inputs.size());
  for (int i = 0; i < elements.size(); ++i) {
    const int within = elements.indices[i] % starts.back();
    const auto part = std::upper_bound(starts.begin(), starts.end(), within) - starts.begin() - 1;
    const int run = starts[part + 1] - starts[part];
    parts[part].indices.push_back(elements.indices[i] / starts.back() * run + within -
                                  starts[part]);
    places[part].push_back(i);
  }
  Elements all;
  std::vector<int> order;  // The place of each of those.
  for (std::size_t part = 0; part < parts.size(); ++part) {
    if (places[part].empty()) continue;
    parts[part].tensor = node.inputs[part];
    if (parts[part].size() == elements.size()) return std::move(parts[part]);
    if (open_joins_ == kMaxOpenJoins || output.is_dynamic(axis)) return std::nullopt;
    if (all.tensor == kNone) all.tensor = parts[part].tensor;
    ++open_joins_;
    const bool met = Meet(all, parts[part], through);
    --open_joins_;
    if (!met) return std::nullopt;
    all.indices.insert(all.indices.end(), parts[part].indices.begin(), parts[part].indices.end());
    order.insert(order.end(), places[part].begin(), places[part].end());
  }
  Elements source = all;
  for (int i = 0; i < all.size(); ++i) source.indices[order[i]] = all.indices[i];
  return source;
}

// Takes both back to the latest tensor that they share, and returns whether there is one.
bool Tracer::Meet(Elements& a, Elements& b, Through through) {
  for (int hops = 0; hops < kMaxHops && a.tensor != b.tensor; ++hops) {
    const bool a_is_later = std::greater()(editor_.writer(a.tensor), editor_.writer(b.tensor));
    Elements* moved = a_is_later ? &a : &b;
    std::optional<Elements> earlier = Hop(*moved, through);
    // The order of nodes says nothing once a trace has left a loop's body.
    if (!earlier && through == Through::kWidening) {
      moved = a_is_later ? &b : &a;
      earlier = Hop(*moved, through);
    }
    if (!earlier) return false;
    *moved = *std::move(earlier);
  }
  return a.tensor == b.tensor;
}

Elements Tracer::HopThroughTile(const Node& node, const Elements& elements) const {
  const Shape& input = editor_.fact(node.inputs[0]).shape;
  const Shape& output = editor_.fact(elements.tensor).shape;
  const Shape strides = StridesOf(input);
  Elements source{node.inputs[0], elements.indices};
  for (int& index : source.indices) {
    int rest = std::exchange(index, 0);
    for (int axis = output.rank() - 1; axis >= 0; --axis) {
      index += rest % output[axis] % input[axis] * strides[axis];
      rest /= output[axis];
    }
  }
  return source;
}

std::optional<Elements> Tracer::Hop(const Elements& elements, Through through) {
  const Node* node = editor_.writer(elements.tensor);
  if (elements.indices.empty()) return std::nullopt;
  if (node == nullptr) {
    const TensorId outer = editor_.outer(elements.tensor);
    if (through != Through::kWidening || outer == kNone) return std::nullopt;
    return Elements{outer, elements.indices};
  }
  const OpCode op = node->op;
  if (op == OpCode::kMul && through == Through::kOnes) {
    for (int side = 0; side < 2; ++side) {
      if (Uniform(node->inputs[1 - side]) == 1.0) return Operand(*node, side, elements);
    }
  }
  if (IsJoin(op)) return HopThroughJoin(*node, elements, through);
  if (node->input(0) == kNone) return std::nullopt;
  const Tensor& input = editor_.fact(node->inputs[0]);
  const bool widens = op == OpCode::kDequantize ||
                      (op == OpCode::kCast && input.type <= DType::kBFloat16 &&
                       SizeOf(input.type) <= SizeOf(editor_.fact(elements.tensor).type));
  if (widens && through == Through::kWidening) return Elements{node->inputs[0], elements.indices};
  if (!HoldAlike(input, editor_.fact(elements.tensor))) return std::nullopt;
  if (op == OpCode::kCast) return Elements{node->inputs[0], elements.indices};
  if (op == OpCode::kGather) return HopThroughGather(*node, elements);
  if (op == OpCode::kTile) return HopThroughTile(*node, elements);
  if (KindOf(op) != OpKind::kView) return std::nullopt;
  const View* view = ViewFor(*node, elements.tensor);
  if (view == nullptr) return std::nullopt;
  return Elements{node->inputs[0], Locate(*view, elements.indices)};
}

Elements Tracer::Trace(Elements elements, Through through) {
  for (int hops = 0; hops < kMaxHops; ++hops) {
    std::optional<Elements> earlier = Hop(elements, through);
    if (!earlier) break;
    elements = *std::move(earlier);
  }
  return elements;
}

std::optional<Elements> Tracer::EarliestWhole(Elements elements, Through through) {
  std::optional<Elements> earliest;
  for (int hops = 0; hops < kMaxHops; ++hops) {
    std::optional<Elements> earlier = Hop(elements, through);
    if (editor_.fact(elements.tensor).shape.size() == elements.indices.size())
      earliest = std::move(elements);
    if (!earlier) break;
    elements = *std::move(earlier);
  }
  return earliest;
}

Elements Tracer::Operand(const Node& node, int input, const Elements& output) const {
  const Shape& from = editor_.fact(node.inputs[input]).shape;
  const Shape& to = editor_.fact(output.tensor).shape;
  if (from.size() == to.size()) return {node.inputs[input], output.indices};
  if (from.size() == 1) return {node.inputs[input], std::vector<int>(output.indices.size())};
  View broadcast{to};
  const Shape strides = StridesOf(from);
  for (int axis = from.rank() - to.rank(); axis < from.rank(); ++axis)
    broadcast.strides.push_back(axis < 0 || from[axis] == 1 ? 0 : strides[axis]);
  return {node.inputs[input], Locate(broadcast, output.indices)};
}

std::optional<double> Tracer::Uniform(TensorId id, int depth) {
  if (const auto found = uniforms_.find(id); found != uniforms_.end()) return found->second;
  const Tensor& tensor = editor_.fact(id);
  const bool readable =
      tensor.type == DType::kFloat32 || tensor.type == DType::kBool || IsIndex(tensor.type);
  if (!readable || tensor.shape.size() == 0 || depth == kMaxHops) return std::nullopt;

  std::optional<double> value;
  const Node* node = editor_.writer(id);
  const auto input = [&](int index) { return Uniform(node->inputs[index], depth + 1); };
  if (editor_.is_known(id)) {
    value = NumberAt(tensor, 0);
    for (int i = 1; value && i < static_cast<int>(tensor.shape.size()); ++i) {
      if (NumberAt(tensor, i) != *value) value.reset();
    }
  } else if (node == nullptr) {
    if (editor_.outer(id) != kNone) value = Uniform(editor_.outer(id), depth + 1);
  } else if (node->op == OpCode::kFill) {
    value = input(1);
  } else if (KindOf(node->op) == OpKind::kView || node->op == OpCode::kTile ||
             node->op == OpCode::kGather) {
    value = input(0);
  } else if (IsJoin(node->op)) {
    value = input(0);
    for (int i = 1; value && i < std::ssize(node->inputs); ++i) {
      if (input(i) != value) value.reset();
    }
  } else if (node->op == OpCode::kCast) {
    if (input(0) == 0.0 || input(0) == 1.0) value = input(0);
  } else if (node->op == OpCode::kSum) {
    if (input(0) == 0.0) value = 0;
  } else if (node->op == OpCode::kMul) {
    // Exporters write zeros_like(x) so, and mean zeros even where x is not finite.
    const auto is_zero = [&](int i) {
      return editor_.is_known(node->inputs[i]) && input(i) == 0.0;
    };
    if (is_zero(0) || is_zero(1)) value = 0;
  }
  return uniforms_[id] = value;
}

}  // namespace rondo::fusion
