#include "passes/canonical/master_weights.h"

#include <algorithm>
#include <cmath>

#include "engine/fold.h"
#include "ops/attributes.h"
#include "ops/common/element.h"
#include "ops/registry.h"
#include "passes/training/integer_training.h"

namespace rondo {
namespace {

// Runs CAST, QUANTIZE or DEQUANTIZE to give `x` the type and quantisation of `like`.
Result<Tensor> Converted(OpCode op, const Tensor& x, const Tensor& like) {
  const OpDef* def = Float32Ops()[op].def;
  if (def == nullptr) return Unsupported("this build leaves out %s (RONDO_OPS)", NameOf(op));
  Tensor tensors[] = {x, {.name = like.name, .quantization = like.quantization}};
  const Node node{op, {0}, {1}, TypeAttributes{like.type}};
  InferContext context(tensors, node);
  RONDO_TRY(def->infer(context));
  RONDO_TRY(Fold(tensors, node, *def).status());
  tensors[1].storage = Storage::kConstant;
  return tensors[1];
}

// Widens each scale, if need be, until its channel's values fit between the type's extreme codes.
// Neighbours that shared a scale still do, as an integer LSTM needs of the rows of a gate.
Quantization Refitted(const Tensor& constant, std::span<const float> values) {
  Quantization quantization = *constant.quantization;
  const int bits = 8 * static_cast<int>(SizeOf(constant.type));
  const bool is_unsigned = constant.type == DType::kUInt8;
  const float highest = is_unsigned ? 255 : std::ldexp(1.0F, bits - 1) - 1;
  const float lowest = is_unsigned ? 0 : -highest;
  const std::size_t channels = quantization.scales.size();
  const int inner = channels > 1 ? StridesOf(constant.shape)[quantization.axis] : 1;
  for (std::size_t i = 0; i < values.size(); ++i) {
    const std::size_t channel = i / inner % channels;
    const float room =
        (values[i] > 0 ? highest : lowest) - static_cast<float>(quantization.zero_points[channel]);
    if (room != 0)
      quantization.scales[channel] = std::max(quantization.scales[channel], values[i] / room);
  }
  const std::vector<float>& old = constant.quantization->scales;
  for (std::size_t first = 0, end = 0; first < channels; first = end) {
    float widest = 0;
    for (; end < channels && old[end] == old[first]; ++end)
      widest = std::max(widest, quantization.scales[end]);
    std::fill_n(&quantization.scales[first], end - first, widest);
  }
  return quantization;
}

// Moves an element to the next value of its type, if there is one.
void StepOnce(DType type, std::byte* data, std::ptrdiff_t index, bool upwards) {
  if (IsHalf(type)) {
    constexpr int kSign = 0x8000;
    int bits = static_cast<std::uint16_t>(LoadInteger(data, DType::kInt16, index));
    if ((bits & ~kSign) == 0) bits = upwards ? 0 : kSign;
    StoreInteger(data, DType::kInt16, index, bits + (((bits & kSign) == 0) == upwards ? 1 : -1));
    return;
  }
  const std::int64_t highest = LimitsOf(type).highest;
  const std::int64_t code = LoadInteger(data, type, index) + (upwards ? 1 : -1);
  if (code <= highest && code >= (type == DType::kUInt8 ? 0 : -highest))
    StoreInteger(data, type, index, code);
}

// Rounding to the nearest value undoes an update d = after - before that is small in every weight,
// however much it does in sum. To first order, a stored update s gains the share <s,d> / <d,d> of
// what d gained. Where that falls short, the weights that came closest to their next value take
// it, until the share is 1.
Status KeepSmallUpdate(Tensor& stored, std::span<const float> before,
                       std::span<const float> after) {
  constexpr double kEnough = 0.9;
  RONDO_ASSIGN(const Tensor rounded, Widened(stored));
  const std::span<const float> nearest = rounded.values<float>();
  const auto update = [&](int i) { return double{after[i]} - before[i]; };
  double wanted = 0;
  double kept = 0;
  std::vector<int> lagging;
  for (int i = 0; i < std::ssize(after); ++i) {
    wanted += update(i) * update(i);
    kept += update(i) * (nearest[i] - before[i]);
    if (update(i) * (after[i] - nearest[i]) > 0) lagging.push_back(i);
  }
  if (!(kept < kEnough * wanted)) return {};

  std::vector<std::byte> bytes(stored.data.view().begin(), stored.data.view().end());
  std::vector<std::byte> stepped = bytes;
  for (const int i : lagging) StepOnce(stored.type, stepped.data(), i, update(i) > 0);
  stored.data = Bytes::Own(std::move(stepped));
  RONDO_ASSIGN(const Tensor further, Widened(stored));
  const auto step = [&](int i) { return double{further.values<float>()[i]} - nearest[i]; };
  std::vector<std::pair<double, int>> order;  // By the part of its step that a weight still lacks.
  for (const int i : lagging) {
    if (std::isnormal(step(i))) order.emplace_back(1 - (after[i] - nearest[i]) / step(i), i);
  }
  std::sort(order.begin(), order.end());
  for (const auto& [lacking, i] : order) {
    const double gain = update(i) * step(i);
    if (kept + gain / 2 > wanted) break;
    kept += gain;
    StepOnce(stored.type, bytes.data(), i, update(i) > 0);
  }
  stored.data = Bytes::Own(std::move(bytes));
  return {};
}

}  // namespace

Result<Tensor> Widened(const Tensor& constant) {
  if (constant.type == DType::kFloat32) return constant;
  return Converted(constant.quantization != nullptr ? OpCode::kDequantize : OpCode::kCast, constant,
                   {.name = constant.name});
}

Result<Tensor> Requantized(const Tensor& constant, const Tensor& like) {
  return Converted(OpCode::kQuantize, constant, like);
}

Status WidenParameters(Graph& graph, std::span<const Parameter> parameters) {
  if constexpr (RONDO_QUANTIZED) RONDO_TRY(ComputeInFloat(graph, parameters));
  std::vector<bool> widened(graph.tensors.size());
  for (const Parameter& parameter : parameters) {
    Tensor& tensor = graph.tensors[parameter.tensor];
    widened[parameter.tensor] = tensor.type != DType::kFloat32;
    RONDO_ASSIGN(tensor, Widened(tensor));
  }
  // What only moves such values is now float32 too, up to the node that used to widen them.
  for (Block& block : graph.blocks) {
    for (Node& node : block.nodes) {
      if (std::none_of(node.inputs.begin(), node.inputs.end(),
                       [&](TensorId id) { return id != kNone && widened[id]; }))
        continue;
      if (node.op == OpCode::kDequantize || node.op == OpCode::kCast) {
        node = {OpCode::kCast, node.inputs, node.outputs, TypeAttributes{DType::kFloat32}};
        continue;
      }
      if (!OnlyMoves(node.op)) {
        return Unsupported("cannot train %s, which computes on quantised values",
                           DescribeNode(graph.tensors, node, Float32Ops()).c_str());
      }
      for (const TensorId id : node.outputs) {
        if (id == kNone) continue;
        widened[id] = true;
        graph.tensors[id].quantization = nullptr;
      }
    }
  }
  return {};
}

Status StoreValues(Tensor& constant, std::span<const float> values) {
  Tensor wide = MakeConstant(DType::kFloat32, constant.shape, Bytes::Copy(std::as_bytes(values)));
  if (constant.type != DType::kFloat32) {
    const bool quantised = constant.quantization != nullptr;
    if (quantised)
      constant.quantization = std::make_shared<const Quantization>(Refitted(constant, values));
    RONDO_ASSIGN(wide, Converted(quantised ? OpCode::kQuantize : OpCode::kCast, wide, constant));
  }
  constant.data = wide.data;
  return {};
}

Status StoreParameters(Graph& graph, std::span<const Parameter> parameters,
                       std::span<const float> values, bool keep_update) {
  const std::vector<Tensor> before = graph.tensors;
  for (const Parameter& parameter : parameters) {
    Tensor& tensor = graph.tensors[parameter.tensor];
    const std::span<const float> trained = values.first(tensor.shape.size());
    RONDO_TRY(StoreValues(tensor, trained));
    if (keep_update && SizeOf(tensor.type) < sizeof(float)) {
      RONDO_ASSIGN(const Tensor old, Widened(before[parameter.tensor]));
      RONDO_TRY(KeepSmallUpdate(tensor, old.values<float>(), trained));
    }
    values = values.subspan(tensor.shape.size());
  }
  RONDO_TRY(SpreadScales(graph, before));
  if constexpr (RONDO_QUANTIZED) RONDO_TRY(RescaleBiases(graph, before));
  return {};
}

}  // namespace rondo
