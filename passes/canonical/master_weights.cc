#include "passes/canonical/master_weights.h"

#include <algorithm>
#include <cmath>

#include "engine/fold.h"
#include "ops/attributes.h"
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
                       std::span<const float> values) {
  const std::vector<Tensor> before = graph.tensors;
  for (const Parameter& parameter : parameters) {
    Tensor& tensor = graph.tensors[parameter.tensor];
    RONDO_TRY(StoreValues(tensor, values.first(tensor.shape.size())));
    values = values.subspan(tensor.shape.size());
  }
  RONDO_TRY(SpreadScales(graph, before));
  if constexpr (RONDO_QUANTIZED) RONDO_TRY(RescaleBiases(graph, before));
  return {};
}

}  // namespace rondo
