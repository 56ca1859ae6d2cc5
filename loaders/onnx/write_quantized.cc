#include "loaders/onnx/write_quantized.h"

#include "loaders/onnx/cell.h"
#include "ops/common/element.h"
#include "ops/elementwise/fake_quant.h"

namespace rondo::onnx {
namespace {

using enum OpCode;

// `name` in the place of x's own, with the change of layout that x awaits.
Value InLayoutOf(Value x, const Value& name) {
  x.name = name.name;
  return x;
}

bool HasByteCodes(const Value& weights, bool per_row) {
  if (!weights.constant || weights.constant->quantization == nullptr) return false;
  const Quantization& grid = *weights.constant->quantization;
  return SizeOf(weights.constant->type) == 1 &&
         (grid.scales.size() == 1 || (per_row && grid.axis == 0 && !weights.map));
}

Value CodesOf(Value weights) {
  weights.name += "codes";
  weights.constant->quantization = nullptr;
  return weights;
}

Value ScaledProduct(NodeWriter& w, const char* op_type, const Value& x, const Value& codes,
                    const Tensor& weights, std::vector<Attribute> attributes) {
  const ActivationCodes input = *w.FindCodes(x);
  const auto [scales, zero_points] = NodeWriter::GridOf(weights);
  const Value sums =
      w.Op(op_type, {InLayoutOf(x, input.codes), codes, input.zero_point, zero_points},
           std::move(attributes));
  return w.Op("Mul", {w.Cast(sums, DType::kFloat32), w.Op("Mul", {input.scale, scales})});
}

}  // namespace

Values WriteRounding(NodeWriter& w, const Node& node) {
  if (node.op != kFakeQuant && node.op != kDynamicFakeQuant) return {};
  // Rounding is the same in any layout.
  Value x = w.Get(node.inputs[0]);
  if (x.constant) x = {w.Name(x)};
  const Value source = {x.name};
  if (node.op == kDynamicFakeQuant) {
    const Values parts = w.Ops("DynamicQuantizeLinear", {source}, {true, true, true});
    const Value y = w.Op("DequantizeLinear", parts);
    w.SetCodes(y, {source, parts[0], parts[1], parts[2]});
    return {InLayoutOf(x, y)};
  }
  const auto grid = node.attributes.as<GridAttributes>();
  for (const DType type : {DType::kUInt8, DType::kInt8, DType::kInt16}) {
    if (LimitsOf(type).lowest != grid.lowest || LimitsOf(type).highest != grid.highest) continue;
    const Tensor like = {.type = type,
                         .quantization = std::make_shared<Quantization>(
                             Quantization{{grid.scale}, {grid.zero_point}})};
    const auto [scale, zero_point] = NodeWriter::GridOf(like);
    const Value codes = w.Op("QuantizeLinear", {source, scale, zero_point});
    return {InLayoutOf(x, w.Op("DequantizeLinear", {codes, scale, zero_point}))};
  }
  return {};
}

Value IntegerMatMul(NodeWriter& w, const Value& x, const Value& weights) {
  if (w.FindCodes(x) == nullptr || !HasByteCodes(weights, true)) return {};
  return ScaledProduct(w, "MatMulInteger", x, w.Rearrange(CodesOf(weights), 2, {1, 0}),
                       *weights.constant, {});
}

Value IntegerConv(NodeWriter& w, const Value& x, const Value& filter,
                  std::vector<Attribute> attributes) {
  if (w.FindCodes(x) == nullptr || !HasByteCodes(filter, false)) return {};
  return ScaledProduct(w, "ConvInteger", x, CodesOf(filter), *filter.constant,
                       std::move(attributes));
}

Value GatherCodes(NodeWriter& w, const Value& table, const Value& indices, int axis) {
  const std::vector<Attribute> along = {IntAttribute("axis", axis)};
  if (!HasByteCodes(table, false) || table.constant->type != DType::kUInt8)
    return w.Op("Gather", {table, indices}, along);
  const Value codes = w.Op("Gather", {CodesOf(table), indices}, along);
  const auto [scale, zero_point] = NodeWriter::GridOf(*table.constant);
  const Value y = w.Op("DequantizeLinear", {codes, scale, zero_point});
  w.SetCodes(y, {y, codes, scale, zero_point});
  return y;
}

bool IsIntegerLstm(NodeWriter& w, const Node& node, const Value& x) {
  const Value recurrent = w.Get(node.inputs[RecurrentInput::kRecurrentWeights]);
  return node.op == kLstm && w.FindCodes(x) != nullptr &&
         HasByteCodes(w.Get(node.inputs[RecurrentInput::kInputWeights]), true) &&
         HasByteCodes(recurrent, true) &&
         recurrent.constant->quantization->input_rounding != InputRounding::kExact;
}

// W and R are [1,inputs,4 H], and then each has scales and zero points of [1] or [1,4 H].
Values IntegerLstmInputs(NodeWriter& w, const Node& node, Values inputs) {
  const Value matrices[] = {w.Get(node.inputs[RecurrentInput::kInputWeights]),
                            w.Get(node.inputs[RecurrentInput::kRecurrentWeights])};
  inputs[0] = InLayoutOf(inputs[0], w.FindCodes(inputs[0])->source);
  const AxisMap order = Invert({kLstmGates.begin(), kLstmGates.end()});
  const int units = w.tensor(node.inputs[RecurrentInput::kRecurrentWeights]).shape[1];
  for (int i = 0; i < 2; ++i) {
    inputs[i + 1] =
        w.Rearrange(w.TakeRows(CodesOf(matrices[i]), order, units), 2, {kNewAxis, 1, 0});
    const auto [scales, zero_points] = NodeWriter::GridOf(*matrices[i].constant);
    for (const Value& part : {scales, zero_points}) {
      inputs.push_back(part.constant->shape.rank() == 0
                           ? w.Rearrange(part, 0, {kNewAxis})
                           : w.Rearrange(w.TakeRows(part, order, units), 1, {kNewAxis, 0}));
    }
  }
  return inputs;
}

}  // namespace rondo::onnx
