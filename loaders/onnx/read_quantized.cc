// The ops on codes, the standard's and onnxruntime's. Each is its float op between dequantising and
// quantising (codes.h).

#include "loaders/onnx/codes.h"
#include "loaders/onnx/node_reader.h"
#include "loaders/onnx/tensor_data.h"

namespace rondo::onnx {
namespace {

using enum OpCode;

Grid StatedGrid(NodeReader& node) {
  return {node.Input(1), node.OptionalInput(2), node.Int("axis", 1), node.Int("block_size", 0)};
}

Ids QuantizeLinear(Builder& b, NodeReader& node) {
  node.Disregard("saturate");
  node.ExpectInt("precision", 0);
  const std::int64_t stated = node.Int("output_dtype", 0);
  const DType type = node.OptionalInput(2) != kNone ? b.Type(node.Input(2))
                     : stated == 0                  ? DType::kUInt8
                                                    : DecodeType(stated);
  return {Quantize(b, node.Input(0), StatedGrid(node), type)};
}

Ids DequantizeLinear(Builder& b, NodeReader& node) {
  node.Disregard("output_dtype");
  return {DequantizeAnew(b, node.Input(0), StatedGrid(node))};
}

// A table of 4-bit codes, which RecodeForeignTypes has made int8.
Ids GatherBlockQuantized(Builder& b, NodeReader& node) {
  node.Disregard("bits");
  if (b.Type(node.Input(0)) != DType::kInt8)
    Refuse(Unsupported("only a table of int4 or uint4 is supported"));
  const Grid grid = {node.Input(2), node.OptionalInput(3), node.Int("quantize_axis", 1),
                     node.Int("block_size", 128)};
  return {node.Call("Gather", {Dequantize(b, node.Input(0), grid), node.Input(1)},
                    {IntAttribute("axis", node.Int("gather_axis", 0))})};
}

Ids DynamicQuantizeLinear(Builder& b, NodeReader& node) {
  return QuantizeDynamically(b, node.Input(0));
}

// Inputs from `first` on are codes, their scale and their zero point.
TensorId RealOperand(Builder& b, NodeReader& node, int first, std::int64_t axis = 0) {
  return Dequantize(b, node.Input(first),
                    {node.Input(first + 1), node.OptionalInput(first + 2), axis});
}

// Inputs from `first` on are the result's scale and zero point. Without the second, its codes are
// like those of the input `like`.
Ids CodedResult(Builder& b, NodeReader& node, TensorId y, int first, int like = 0) {
  const Grid grid = {node.Input(first), node.OptionalInput(first + 1), -2};
  return {
      Quantize(b, y, grid, b.Type(grid.zero_point != kNone ? grid.zero_point : node.Input(like)))};
}

// An int32 bias counts in units of the products of codes, whose scales are inputs 1 and 4.
TensorId RealBias(Builder& b, NodeReader& node, int index, float factor = 1) {
  if (node.OptionalInput(index) == kNone) return kNone;
  const TensorId unit = b.Op(kMul, {node.Input(1), node.Input(4)});
  return Dequantize(b, node.Input(index), {b.Op(kMul, {unit, b.Scalar(factor)}), kNone, -1});
}

// Runs `layer`, which has its channels first, on an x that may have them last.
template <class Layer>
TensorId InLayout(Builder& b, TensorId x, bool channels_last, Layer layer) {
  if (!channels_last) return layer(x);
  const int rank = b.Rank(x);
  if (rank < 3) Refuse(InvalidFile("its input needs a batch, positions and channels"));
  const TensorId y = layer(b.Rearrange(x, MoveAxis(rank, rank - 1, 1)));
  return b.Rearrange(y, MoveAxis(rank, 1, rank - 1));
}

Ids QLinearConv(Builder& b, NodeReader& node) {
  const TensorId y =
      InLayout(b, RealOperand(b, node, 0), node.Flag("channels_last"), [&](TensorId x) {
        return node.As("Conv", {x, RealOperand(b, node, 3), RealBias(b, node, 8)})[0];
      });
  return CodedResult(b, node, y, 6);
}

Ids QLinearMatMul(Builder& b, NodeReader& node) {
  const Ids factors = {RealOperand(b, node, 0, -2), RealOperand(b, node, 3, -1)};
  return CodedResult(b, node, node.As("MatMul", factors)[0], 6);
}

// Without a scale for the result, that is real.
Ids QGemm(Builder& b, NodeReader& node) {
  const float alpha = node.Float("alpha", 1);
  const bool transposed = node.Flag("transB");
  const Ids operands = {RealOperand(b, node, 0), RealOperand(b, node, 3, transposed ? 0 : 1),
                        RealBias(b, node, 6, alpha)};
  const TensorId y =
      node.Call("Gemm", operands,
                {FloatAttribute("alpha", alpha), IntAttribute("transA", node.Int("transA", 0)),
                 IntAttribute("transB", transposed ? 1 : 0)});
  return node.OptionalInput(7) == kNone ? Ids{y} : CodedResult(b, node, y, 7);
}

// The name of the float op of a QLinear one.
std::string RealType(const NodeReader& node) {
  return node.op_type().substr(std::string_view("QLinear").size());
}

Ids QLinearUnary(Builder& b, NodeReader& node) {
  const TensorId y = InLayout(b, RealOperand(b, node, 0), node.Flag("channels_last"),
                              [&](TensorId x) { return node.As(RealType(node), {x})[0]; });
  return CodedResult(b, node, y, 3);
}

Ids QLinearBinary(Builder& b, NodeReader& node) {
  const Ids operands = {RealOperand(b, node, 0), RealOperand(b, node, 3)};
  return CodedResult(b, node, node.As(RealType(node), operands)[0], 6);
}

Ids QLinearSoftmax(Builder& b, NodeReader& node) {
  const TensorId x = RealOperand(b, node, 0);
  const std::vector<Attribute> axis = {IntAttribute("axis", node.Int("axis", -1))};
  return CodedResult(b, node, node.Call("Softmax", {x}, axis, node.Int("opset")), 3);
}

Ids QLinearWhere(Builder& b, NodeReader& node) {
  const Ids operands = {node.Input(0), RealOperand(b, node, 1), RealOperand(b, node, 4)};
  return CodedResult(b, node, b.Op(kSelect, operands), 7, 1);
}

Ids QLinearConcat(Builder& b, NodeReader& node) {
  Ids parts;
  for (int i = 2; i < node.input_count(); i += 3) parts.push_back(RealOperand(b, node, i));
  return CodedResult(b, node, node.As("Concat", parts)[0], 0, 2);
}

Ids NhwcMaxPool(Builder& b, NodeReader& node) {
  return {InLayout(b, node.Input(0), true, [&](TensorId x) { return node.As("MaxPool", {x})[0]; })};
}

// x, weights, their zero points, and perhaps two scales, which multiply the product as tensors do.
// Without those the result is int32.
TensorId IntegerProduct(Builder& b, NodeReader& node, const char* op_type, const Ids& operands) {
  const bool convolves = op_type == std::string_view("Conv");
  const auto product = [&](TensorId x_scale, TensorId w_scale) {
    return node.As(op_type,
                   {Dequantize(b, operands[0], {x_scale, operands[2], -2}),
                    Dequantize(b, operands[1], {w_scale, operands[3], convolves ? 0 : -1})})[0];
  };
  const TensorId x_scale = operands[4];
  const TensorId w_scale = operands[5];
  const auto is_single = [&](TensorId id) {
    return b.Rank(id) <= 1 && b.ExampleShape(id).size() == 1;
  };
  const auto is_per_column = [&](TensorId id) {
    return !convolves && b.Rank(id) == 1 && b.Rank(operands[1]) > 1 &&
           b.ExampleShape(id)[0] == b.ExampleShape(operands[1]).back();
  };
  if (x_scale != kNone && is_single(x_scale) && (is_single(w_scale) || is_per_column(w_scale)))
    return product(x_scale, w_scale);

  // The codes must not become weights, whose kernels round x.
  const auto offset = [&](int index, std::int64_t axis) {
    const TensorId codes = b.Cast(operands[index], DType::kFloat32);
    if (operands[index + 2] == kNone) return codes;
    TensorId zero_point = b.Cast(operands[index + 2], DType::kFloat32);
    if (b.Rank(zero_point) == 1 && !is_single(zero_point)) {
      const int rank = b.Rank(codes);
      zero_point = b.Rearrange(zero_point, AlongAxis(rank, Require(ResolveAxis(axis, rank))));
    }
    return b.Op(kSub, {codes, zero_point});
  };
  const TensorId y = node.As(op_type, {offset(0, -2), offset(1, convolves ? 0 : -1)})[0];
  if (x_scale == kNone) return b.Cast(y, DType::kInt32);
  return b.Op(kMul, {y, b.Op(kMul, {x_scale, w_scale})});
}

// Inputs 4 and 5 come from JoinScalesToProducts.
Ids IntegerOperands(const NodeReader& node) {
  Ids operands = {node.Input(0), node.Input(1)};
  for (int i = 2; i < 6; ++i) operands.push_back(node.OptionalInput(i));
  return operands;
}

Ids MatMulInteger(Builder& b, NodeReader& node) {
  return {IntegerProduct(b, node, "MatMul", IntegerOperands(node))};
}

Ids ConvInteger(Builder& b, NodeReader& node) {
  return {IntegerProduct(b, node, "Conv", IntegerOperands(node))};
}

Ids PlusBias(Builder& b, TensorId y, TensorId bias) {
  return {bias == kNone ? y : b.Op(kAdd, {y, bias})};
}

Ids MatMulIntegerToFloat(Builder& b, NodeReader& node) {
  const Ids operands = {node.Input(0),         node.Input(1), node.OptionalInput(4),
                        node.OptionalInput(5), node.Input(2), node.Input(3)};
  return PlusBias(b, IntegerProduct(b, node, "MatMul", operands), node.OptionalInput(6));
}

Ids DynamicQuantizeMatMul(Builder& b, NodeReader& node) {
  const Ids x = QuantizeDynamically(b, node.Input(0));
  const Ids operands = {x[0], node.Input(1), x[2], node.OptionalInput(3), x[1], node.Input(2)};
  return PlusBias(b, IntegerProduct(b, node, "MatMul", operands), node.OptionalInput(4));
}

// The weights are [N,blocks,bytes], with several codes in a byte from its low bits up. Each block
// of a row has a scale and a zero point. We have no such constants, so they become float32.
Ids MatMulNBits(Builder& b, NodeReader& node) {
  node.Disregard("accuracy_level");  // It only allows a runtime to be less exact.
  node.ExpectInt("weight_prepacked", 0);
  const std::int64_t bits = node.Int("bits", 4);
  if ((bits != 2 && bits != 4 && bits != 8) || node.OptionalInput(4) != kNone)
    Refuse(Unsupported("only codes of 2, 4 or 8 bits without g_idx are supported"));
  const TensorId by_rows = b.Longs({node.Int("N"), -1});
  const auto unpacked = [&](TensorId bytes) {
    Int64s units;
    for (std::int64_t shift = 0; shift < 8; shift += bits) units.push_back(1 << shift);
    const TensorId column = b.Unsqueeze(b.Op(kReshape, {b.Cast(bytes, DType::kInt32), by_rows}), 2);
    const TensorId shifted = b.Op(kDiv, {column, b.Cast(b.Longs(units), DType::kInt32)});
    const TensorId codes = b.Op(kFloorMod, {shifted, b.Scalar(1 << bits, DType::kInt32)});
    return b.Op(kReshape, {b.Cast(codes, DType::kFloat32), by_rows});
  };
  const TensorId codes = node.Call(
      "Slice", {unpacked(node.Input(1)), b.Longs({0}), b.Longs({node.Int("K")}), b.Longs({1})});
  TensorId zero_point = node.OptionalInput(3);
  if (zero_point == kNone) {
    zero_point = b.Scalar(1 << (bits - 1));
  } else {
    zero_point =
        IsReal(b.Type(zero_point)) ? b.Op(kReshape, {zero_point, by_rows}) : unpacked(zero_point);
  }
  const Grid grid = {b.Op(kReshape, {node.Input(2), by_rows}), zero_point, 1,
                     node.Int("block_size")};
  const TensorId weights = b.Bake(DequantizeAnew(b, codes, grid));
  const TensorId y = node.Call("MatMul", {node.Input(0), b.Rearrange(weights, {1, 0})});
  return PlusBias(b, y, node.OptionalInput(5));
}

constexpr Translation kQuantizedTranslations[] = {
    {"ConvInteger", 6, &ConvInteger},
    {"DequantizeLinear", 3, &DequantizeLinear},
    {"DynamicQuantizeLinear", 1, &DynamicQuantizeLinear},
    {"MatMulInteger", 6, &MatMulInteger},
    {"QLinearConv", 9, &QLinearConv},
    {"QLinearMatMul", 8, &QLinearMatMul},
    {"QuantizeLinear", 3, &QuantizeLinear},
    {"com.microsoft.DequantizeLinear", 3, &DequantizeLinear},
    {"com.microsoft.DynamicQuantizeMatMul", 5, &DynamicQuantizeMatMul},
    {"com.microsoft.GatherBlockQuantized", 4, &GatherBlockQuantized},
    {"com.microsoft.MatMulIntegerToFloat", 7, &MatMulIntegerToFloat},
    {"com.microsoft.MatMulNBits", 6, &MatMulNBits},
    {"com.microsoft.NhwcMaxPool", 1, &NhwcMaxPool},
    {"com.microsoft.QGemm", 9, &QGemm},
    {"com.microsoft.QLinearAdd", 8, &QLinearBinary},
    {"com.microsoft.QLinearAveragePool", 5, &QLinearUnary},
    {"com.microsoft.QLinearConcat", kAnyCount, &QLinearConcat},
    {"com.microsoft.QLinearConv", 9, &QLinearConv},
    {"com.microsoft.QLinearGlobalAveragePool", 5, &QLinearUnary},
    {"com.microsoft.QLinearLeakyRelu", 5, &QLinearUnary},
    {"com.microsoft.QLinearMul", 8, &QLinearBinary},
    {"com.microsoft.QLinearReduceMean", 5, &QLinearUnary},
    {"com.microsoft.QLinearSigmoid", 5, &QLinearUnary},
    {"com.microsoft.QLinearSoftmax", 5, &QLinearSoftmax},
    {"com.microsoft.QLinearWhere", 9, &QLinearWhere},
    {"com.microsoft.QuantizeLinear", 3, &QuantizeLinear},
};

}  // namespace

std::span<const Translation> QuantizedTranslations() { return kQuantizedTranslations; }

}  // namespace rondo::onnx
