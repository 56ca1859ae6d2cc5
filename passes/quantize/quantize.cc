#include "passes/quantize/quantize.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>

#include "ops/common/element.h"
#include "ops/graph/editor.h"
#include "passes/canonical/master_weights.h"
#include "passes/canonical/roles.h"

namespace rondo {
namespace {

constexpr float kLargestCode = 127;
constexpr float kLargestFloat16 = 65504;
constexpr int kWholeTensor = -1;
constexpr int kNoWeights = -2;

Result<Tensor> ToFloat16(const Tensor& weights) {
  RONDO_ASSIGN(const Tensor wide, Widened(weights));
  const std::span<const float> values = wide.values<float>();
  if (!std::all_of(values.begin(), values.end(),
                   [](float value) { return std::abs(value) <= kLargestFloat16; })) {
    return InvalidArgument("it holds a value beyond the range of float16");
  }
  Tensor narrow = weights;
  narrow.type = DType::kFloat16;
  narrow.quantization = nullptr;
  RONDO_TRY(StoreValues(narrow, values));
  return narrow;
}

// For each tensor that is a layer's weights or leads to them, the axis that gets a scale per index.
std::vector<int> FindScaleAxes(const Graph& graph) {
  std::vector<int> axes(graph.tensors.size(), kNoWeights);
  const auto mark = [&](TensorId id, int axis) {
    axes[id] = axes[id] == kNoWeights || axes[id] == axis ? axis : kWholeTensor;
  };
  const std::vector<NodeRoles> entries = FindRoles(graph);
  for (auto entry = entries.rbegin(); entry != entries.rend(); ++entry) {
    const Node& node = graph.blocks[entry->block].nodes[entry->position];
    for (int i = 0; i < std::ssize(node.inputs); ++i) {
      const Role role = entry->roles[i];
      if ((role == Role::kWeights || role == Role::kRecurrentWeights) &&
          node.op != OpCode::kGather) {
        mark(node.inputs[i], OutputAxisOf(node, i, graph.tensors[node.inputs[i]].shape.rank()));
      }
    }
    for (const TensorId id : node.outputs) {
      if (id == kNone || axes[id] == kNoWeights) continue;
      const bool widens = KindOf(node.op) == OpKind::kElementwise;
      for (int i = 0; i < entry->passed_inputs; ++i)
        mark(node.inputs[i], widens ? axes[id] : kWholeTensor);
    }
  }
  return axes;
}

// Each block that reads one of the constants gets a DEQUANTIZE for it, before the first reader.
void WidenForReaders(Editor& editor, const std::vector<bool>& narrowed) {
  Graph& graph = editor.graph();
  for (const Block& block : graph.blocks) {
    std::map<TensorId, TensorId> wide;
    for (const Node& node : block.nodes) {
      for (TensorId& id : editor.Modify(node).inputs) {
        if (id == kNone || !narrowed[id] || node.op == OpCode::kDequantize) continue;
        const auto [entry, is_new] = wide.try_emplace(id);
        if (is_new) {
          entry->second = graph.AddTensor({.shape = graph.tensors[id].shape});
          editor.EmitAt(node).Add({OpCode::kDequantize, {id}, {entry->second}});
        }
        id = entry->second;
      }
    }
  }
  editor.Commit();
}

// Whether every reader of a narrow constant widens it at once, and so takes it in any type.
bool IsOnlyWidened(const Links& links, TensorId id) {
  return std::all_of(links.readers(id).begin(), links.readers(id).end(),
                     [](const Node* node) { return node->op == OpCode::kDequantize; });
}

}  // namespace

int OutputAxisOf(const Node& layer, int input, int rank) {
  if (TraitsOf(layer.op).channels_last) return rank - 1;
  if (layer.op != OpCode::kMatMul) return 0;
  const auto product = layer.attributes.as<MatMulAttributes>();
  const bool last = input == 0 ? product.transpose_a : !product.transpose_b;
  return rank - (last ? 1 : 2);
}

Result<Tensor> ToInt8(const Tensor& weights, int axis) {
  RONDO_ASSIGN(const Tensor wide, Widened(weights));
  const std::span<const float> values = wide.values<float>();
  const std::size_t channels = axis < 0 ? 1 : weights.shape[axis];
  const int inner = axis < 0 ? 1 : StridesOf(weights.shape)[axis];
  Quantization grid{std::vector<float>(channels), std::vector<int>(channels), std::max(axis, 0)};
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (!std::isfinite(values[i])) return InvalidArgument("it holds a value that is not finite");
    float& scale = grid.scales[i / inner % channels];
    scale = std::max(scale, std::abs(values[i]) / kLargestCode);
  }
  // A channel of zeros has no scale of its own. It takes one like its neighbours', which will also
  // suit what training puts there.
  const float largest = *std::max_element(grid.scales.begin(), grid.scales.end());
  constexpr float kLeast = std::numeric_limits<float>::min();
  for (float& scale : grid.scales) {
    if (scale < kLeast) scale = largest < kLeast ? 1 / kLargestCode : largest;
  }
  Tensor narrow = weights;
  narrow.type = DType::kInt8;
  narrow.quantization = std::make_shared<const Quantization>(std::move(grid));
  RONDO_TRY(StoreValues(narrow, values));
  return narrow;
}

Result<int> QuantizeWeights(Graph& graph, DType type) {
  const std::vector<int> axes = FindScaleAxes(graph);
  Editor editor(graph);
  std::vector<bool> narrowed(graph.tensors.size());
  for (const Parameter& parameter : graph.parameters) {
    Tensor& weights = graph.tensors[parameter.tensor];
    if (axes[parameter.tensor] == kNoWeights || weights.shape.size() == 0 ||
        !IsFloating(weights.type) || SizeOf(weights.type) <= SizeOf(type) ||
        (IsHalf(weights.type) && !IsOnlyWidened(editor, parameter.tensor))) {
      continue;
    }
    Result<Tensor> narrow =
        type == DType::kInt8 ? ToInt8(weights, axes[parameter.tensor]) : ToFloat16(weights);
    RONDO_TRY(WithContext(narrow.status(), "cannot quantise '%s'", parameter.name.c_str()));
    weights = *std::move(narrow);
    narrowed[parameter.tensor] = true;
  }
  WidenForReaders(editor, narrowed);
  return static_cast<int>(std::count(narrowed.begin(), narrowed.end(), true));
}

}  // namespace rondo
