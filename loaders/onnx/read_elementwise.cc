// Element-wise ops: arithmetic, activations, logic and conversions.

#include <cmath>
#include <limits>

#include "loaders/onnx/node_reader.h"
#include "loaders/onnx/tensor_data.h"
#include "ops/common/element.h"

namespace rondo::onnx {
namespace {

using enum OpCode;

// The same op on the same operands.
template <OpCode op>
Ids Direct(Builder& b, NodeReader& node) {
  return {b.Op(op, node.Inputs())};
}

template <OpCode op>
Ids Variadic(Builder& b, NodeReader& node) {
  TensorId y = node.Input(0);
  for (int i = 1; i < node.input_count(); ++i) y = b.Op(op, {y, node.Input(i)});
  return {y};
}

TensorId Scaled(Builder& b, TensorId x, float factor) {
  return factor == 1 ? x : b.Op(kMul, {x, b.Scalar(factor)});
}

Ids Mean(Builder& b, NodeReader& node) {
  return {b.Op(kDiv, {Variadic<kAdd>(b, node)[0], b.Scalar(node.input_count())})};
}

Ids Pow(Builder& b, NodeReader& node) {
  const TensorId x = node.Input(0);
  const TensorId exponent = b.Cast(node.Input(1), DType::kFloat32);
  if (b.ConstantFloat(exponent) == 2 && b.Rank(exponent) <= b.Rank(x)) {
    return {IsReal(b.Type(x)) ? b.Op(kSquare, {x}) : b.Op(kMul, {x, x})};
  }
  const bool integral = !IsReal(b.Type(x)) && !IsReal(b.Type(node.Input(1)));
  if (integral) return {b.Op(kPow, {x, b.Cast(node.Input(1), b.Type(x))})};
  return {b.Cast(b.Op(kPow, {b.Cast(x, DType::kFloat32), exponent}), b.Type(x))};
}

// With fmod, the remainder has the sign of the dividend, and otherwise that of the divisor.
Ids Mod(Builder& b, NodeReader& node) {
  const TensorId x = node.Input(0);
  if (!node.Flag("fmod")) return {b.Op(kFloorMod, {x, node.Input(1)})};
  const TensorId size = b.Op(kFloorMod, {b.Op(kAbs, {x}), b.Op(kAbs, {node.Input(1)})});
  return {b.Op(kMul, {b.Op(kSign, {x}), size})};
}

Ids Reciprocal(Builder& b, NodeReader& node) { return {b.Op(kDiv, {b.Scalar(1), node.Input(0)})}; }

Ids Tan(Builder& b, NodeReader& node) {
  return {b.Op(kDiv, {b.Op(kSin, {node.Input(0)}), b.Op(kCos, {node.Input(0)})})};
}

Ids Clip(Builder& b, NodeReader& node) {
  const auto bound = [&](int index, const char* name) {
    return node.Has(name) ? b.Scalar(node.Float(name, 0)) : node.OptionalInput(index);
  };
  TensorId x = node.Input(0);
  const TensorId low = bound(1, "min");
  const TensorId high = bound(2, "max");
  const std::optional<float> floor = b.ConstantFloat(low);
  const std::optional<float> ceiling = b.ConstantFloat(high);
  if (floor == 0 && ceiling == 1) return {b.Op(kRelu0To1, {x})};
  if (floor == 0 && ceiling == 6) return {b.Op(kRelu6, {x})};
  if (floor == -1 && ceiling == 1) return {b.Op(kReluN1To1, {x})};
  if (low != kNone) x = b.Op(kMaximum, {x, b.ToScalar(low)});
  if (high != kNone) x = b.Op(kMinimum, {x, b.ToScalar(high)});
  return {x};
}

Ids LeakyRelu(Builder& b, NodeReader& node) {
  return {b.Op(kLeakyRelu, {node.Input(0)}, LeakyReluAttributes{node.Float("alpha", 0.01F)})};
}

TensorId EluWith(Builder& b, TensorId x, float alpha) {
  const TensorId y = b.Op(kElu, {x});
  return alpha == 1 ? y : b.Op(kLeakyRelu, {y}, LeakyReluAttributes{alpha});
}

Ids Elu(Builder& b, NodeReader& node) {
  return {EluWith(b, node.Input(0), node.Float("alpha", 1))};
}

Ids Selu(Builder& b, NodeReader& node) {
  const TensorId y = EluWith(b, node.Input(0), node.Float("alpha", 1.6732632F));
  return {Scaled(b, y, node.Float("gamma", 1.050701F))};
}

Ids Celu(Builder& b, NodeReader& node) {
  const float alpha = node.Float("alpha", 1);
  if (!(alpha > 0)) Refuse(Unsupported("alpha must be positive"));
  return {Scaled(b, b.Op(kElu, {Scaled(b, node.Input(0), 1 / alpha)}), alpha)};
}

Ids HardSigmoid(Builder& b, NodeReader& node) {
  const TensorId scaled = Scaled(b, node.Input(0), node.Float("alpha", 0.2F));
  return {b.Op(kRelu0To1, {b.Op(kAdd, {scaled, b.Scalar(node.Float("beta", 0.5F))})})};
}

Ids Softsign(Builder& b, NodeReader& node) {
  const TensorId x = node.Input(0);
  return {b.Op(kDiv, {x, b.Op(kAdd, {b.Op(kAbs, {x}), b.Scalar(1)})})};
}

Ids ThresholdedRelu(Builder& b, NodeReader& node) {
  const TensorId x = node.Input(0);
  return {b.Op(kSelect, {b.Op(kGreater, {x, b.Scalar(node.Float("alpha", 1))}), x, b.Scalar(0)})};
}

Ids Mish(Builder& b, NodeReader& node) {
  const TensorId x = node.Input(0);
  return {b.Op(kMul, {x, b.Op(kTanh, {b.Op(kSoftplus, {x})})})};
}

Ids Swish(Builder& b, NodeReader& node) {
  const TensorId x = node.Input(0);
  return {b.Op(kMul, {x, b.Op(kLogistic, {Scaled(b, x, node.Float("alpha", 1))})})};
}

Ids Gelu(Builder& b, NodeReader& node) {
  const std::string form = node.String("approximate", "none");
  if (form != "none" && form != "tanh") Refuse(InvalidFile("approximate is '%s'", form.c_str()));
  return {b.Op(kGelu, {node.Input(0)}, GeluAttributes{form == "tanh"})};
}

Ids IsNaN(Builder& b, NodeReader& node) {
  return {b.Op(kNotEqual, {node.Input(0), node.Input(0)})};
}

Ids IsInf(Builder& b, NodeReader& node) {
  // Nothing equals NaN.
  const auto equals = [&](const char* attribute, double infinity) {
    const double value = node.Flag(attribute, true) ? infinity : std::nan("");
    return b.Op(kEqual, {node.Input(0), b.Scalar(value)});
  };
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  return {b.Op(kLogicalOr,
               {equals("detect_negative", -kInfinity), equals("detect_positive", kInfinity)})};
}

Ids Identity(Builder&, NodeReader& node) { return {node.Input(0)}; }

Ids Dropout(Builder& b, NodeReader& node) {
  node.Disregard("ratio");
  node.Disregard("seed");
  const TensorId training = node.OptionalInput(2);
  if (training != kNone && !b.IsZeros(training)) {
    Refuse(Unsupported("training_mode is not supported; export the model for inference"));
  }
  const TensorId x = node.Input(0);
  if (!node.HasOutput(1)) return {x};
  const DType mask_type = node.opset() < 10 ? DType::kFloat32 : DType::kBool;
  return {x, b.Op(kFill, {b.Dims(x), b.Scalar(1, mask_type)})};
}

// Every float is computed as float32. precision.h makes up for that.
TensorId CastTo(Builder& b, NodeReader& node, DType type) {
  // These two concern the 8-bit floats alone.
  node.Disregard("saturate");
  node.Disregard("round_mode");
  return b.Cast(node.Input(0), IsReal(type) || IsHalf(type) ? DType::kFloat32 : type);
}

Ids Cast(Builder& b, NodeReader& node) { return {CastTo(b, node, DecodeType(node.Int("to")))}; }

Ids CastLike(Builder& b, NodeReader& node) { return {CastTo(b, node, b.Type(node.Input(1)))}; }

// The scale and the zero point as floats that broadcast against x. The zero point may be kNone.
std::pair<TensorId, TensorId> Grid(Builder& b, NodeReader& node) {
  node.ExpectInt("block_size", 0);
  const int rank = b.Rank(node.Input(0));
  const std::int64_t axis = node.Int("axis", 1);
  const auto align = [&](TensorId id) {
    if (id == kNone || b.IsZeros(id)) return kNone;
    id = b.Cast(id, DType::kFloat32);
    if (b.ExampleShape(id).size() == 1) return b.ToScalar(id);
    return b.Rearrange(id, AlongAxis(rank, Require(ResolveAxis(axis, rank))));
  };
  const TensorId scale = align(node.Input(1));
  if (scale == kNone) Refuse(InvalidFile("its scale is 0"));
  return {scale, align(node.OptionalInput(2))};
}

// Spelled out, because ONNX rounds a tie to even and QUANTIZE rounds it away from zero.
Ids QuantizeLinear(Builder& b, NodeReader& node) {
  node.Disregard("saturate");
  node.ExpectInt("precision", 0);
  const std::int64_t stated = node.Int("output_dtype", 0);
  DType type = stated == 0 ? DType::kUInt8 : DecodeType(stated);
  if (node.OptionalInput(2) != kNone) type = b.Type(node.Input(2));
  const auto [scale, zero_point] = Grid(b, node);
  TensorId codes = b.Op(kRound, {b.Op(kDiv, {b.Cast(node.Input(0), DType::kFloat32), scale})});
  if (zero_point != kNone) codes = b.Op(kAdd, {codes, zero_point});
  if (type != DType::kUInt8 && type != DType::kInt8 && type != DType::kInt16) {
    Refuse(InvalidFile("cannot quantise to %s", NameOf(type)));
  }
  const int count = 1 << (8 * SizeOf(type));
  const int lowest = type == DType::kUInt8 ? 0 : -count / 2;
  codes = b.Op(kMinimum, {b.Op(kMaximum, {codes, b.Scalar(lowest)}), b.Scalar(lowest + count - 1)});
  return {b.Cast(codes, type)};
}

Ids DequantizeLinear(Builder& b, NodeReader& node) {
  node.Disregard("output_dtype");
  const TensorId x = node.Input(0);
  const auto [scale, zero_point] = Grid(b, node);
  const auto values_of = [&](TensorId id) {
    const std::span<const float> values = b.Example(id).values<float>();
    return std::vector<float>(values.begin(), values.end());
  };
  if (b.IsStored(x) && b.HasFixedValue(scale) &&
      (zero_point == kNone || b.HasFixedValue(zero_point))) {
    Quantization quantization{.scales = values_of(scale)};
    quantization.zero_points.resize(zero_point == kNone ? quantization.scales.size() : 0);
    if (zero_point != kNone) {
      const Int64s zero_points = IntsOf(b.Example(b.Cast(zero_point, DType::kInt32)));
      quantization.zero_points.assign(zero_points.begin(), zero_points.end());
    }
    if (quantization.scales.size() > 1) quantization.axis = b.Rank(x) - b.Rank(scale);
    Tensor codes = b.Example(x);
    codes.quantization = std::make_shared<Quantization>(std::move(quantization));
    return {b.Constant(std::move(codes))};
  }
  TensorId y = b.Cast(x, DType::kFloat32);
  if (zero_point != kNone) y = b.Op(kSub, {y, zero_point});
  return {b.Op(kMul, {y, scale})};
}

constexpr Translation kElementwiseTranslations[] = {
    {"Abs", 1, &Direct<kAbs>},
    {"Add", 2, &Direct<kAdd>},
    {"And", 2, &Direct<kLogicalAnd>},
    {"Cast", 1, &Cast},
    {"CastLike", 2, &CastLike},
    {"Ceil", 1, &Direct<kCeil>},
    {"Celu", 1, &Celu},
    {"Clip", 3, &Clip},
    {"Cos", 1, &Direct<kCos>},
    {"DequantizeLinear", 3, &DequantizeLinear},
    {"Div", 2, &Direct<kDiv>},
    {"Dropout", 3, &Dropout},
    {"Elu", 1, &Elu},
    {"Equal", 2, &Direct<kEqual>},
    {"Erf", 1, &Direct<kErf>},
    {"Exp", 1, &Direct<kExp>},
    {"Floor", 1, &Direct<kFloor>},
    {"Gelu", 1, &Gelu},
    {"Greater", 2, &Direct<kGreater>},
    {"GreaterOrEqual", 2, &Direct<kGreaterEqual>},
    {"HardSigmoid", 1, &HardSigmoid},
    {"HardSwish", 1, &Direct<kHardSwish>},
    {"Identity", 1, &Identity},
    {"IsInf", 1, &IsInf},
    {"IsNaN", 1, &IsNaN},
    {"LeakyRelu", 1, &LeakyRelu},
    {"Less", 2, &Direct<kLess>},
    {"LessOrEqual", 2, &Direct<kLessEqual>},
    {"Log", 1, &Direct<kLog>},
    {"Max", kAnyCount, &Variadic<kMaximum>},
    {"Mean", kAnyCount, &Mean},
    {"Min", kAnyCount, &Variadic<kMinimum>},
    {"Mish", 1, &Mish},
    {"Mod", 2, &Mod},
    {"Mul", 2, &Direct<kMul>},
    {"Neg", 1, &Direct<kNeg>},
    {"Not", 1, &Direct<kLogicalNot>},
    {"Or", 2, &Direct<kLogicalOr>},
    {"PRelu", 2, &Direct<kPrelu>},
    {"Pow", 2, &Pow},
    {"QuantizeLinear", 3, &QuantizeLinear},
    {"Reciprocal", 1, &Reciprocal},
    {"Relu", 1, &Direct<kRelu>},
    {"Round", 1, &Direct<kRound>},
    {"Selu", 1, &Selu},
    {"Sigmoid", 1, &Direct<kLogistic>},
    {"Sign", 1, &Direct<kSign>},
    {"Sin", 1, &Direct<kSin>},
    {"Softplus", 1, &Direct<kSoftplus>},
    {"Softsign", 1, &Softsign},
    {"Sqrt", 1, &Direct<kSqrt>},
    {"Sub", 2, &Direct<kSub>},
    {"Sum", kAnyCount, &Variadic<kAdd>},
    {"Swish", 1, &Swish},
    {"Tan", 1, &Tan},
    {"Tanh", 1, &Direct<kTanh>},
    {"ThresholdedRelu", 1, &ThresholdedRelu},
    {"Where", 3, &Direct<kSelect>},
    {"Xor", 2, &Direct<kNotEqual>},
};

}  // namespace

std::span<const Translation> ElementwiseTranslations() { return kElementwiseTranslations; }

}  // namespace rondo::onnx
