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

// A gated linear unit: the activation of the first input, times the second.
template <Ids (*gate)(Builder&, NodeReader&)>
Ids GatedUnit(Builder& b, NodeReader& node) {
  return {b.Op(kMul, {gate(b, node)[0], node.Input(1)})};
}

Ids Shrink(Builder& b, NodeReader& node) {
  const TensorId x = b.Cast(node.Input(0), DType::kFloat32);
  const float bound = node.Float("lambd", 0.5F);
  const TensorId bias = b.Scalar(node.Float("bias", 0));
  const TensorId above =
      b.Op(kSelect, {b.Op(kGreater, {x, b.Scalar(bound)}), b.Op(kSub, {x, bias}), b.Scalar(0)});
  const TensorId y =
      b.Op(kSelect, {b.Op(kLess, {x, b.Scalar(-bound)}), b.Op(kAdd, {x, bias}), above});
  return {b.Cast(y, b.Type(node.Input(0)))};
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
    {"Div", 2, &Direct<kDiv>},
    {"Dropout", 3, &Dropout},
    {"Elu", 1, &Elu},
    {"Equal", 2, &Direct<kEqual>},
    {"Erf", 1, &Direct<kErf>},
    {"Exp", 1, &Direct<kExp>},
    {"Floor", 1, &Direct<kFloor>},
    {"GeGLU", 2, &GatedUnit<Gelu>},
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
    {"Reciprocal", 1, &Reciprocal},
    {"Relu", 1, &Direct<kRelu>},
    {"Round", 1, &Direct<kRound>},
    {"Selu", 1, &Selu},
    {"Shrink", 1, &Shrink},
    {"Sigmoid", 1, &Direct<kLogistic>},
    {"Sign", 1, &Direct<kSign>},
    {"Sin", 1, &Direct<kSin>},
    {"Softplus", 1, &Direct<kSoftplus>},
    {"Softsign", 1, &Softsign},
    {"Sqrt", 1, &Direct<kSqrt>},
    {"Sub", 2, &Direct<kSub>},
    {"Sum", kAnyCount, &Variadic<kAdd>},
    {"SwiGLU", 2, &GatedUnit<Swish>},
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
