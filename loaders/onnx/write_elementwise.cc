#include "loaders/onnx/node_writer.h"

namespace rondo::onnx {
namespace {

using enum OpCode;

struct Counterpart {
  OpCode op;
  const char* op_type;
};

constexpr Counterpart kCounterparts[] = {
    {kAbs, "Abs"},
    {kAdd, "Add"},
    {kCeil, "Ceil"},
    {kCos, "Cos"},
    {kDiv, "Div"},
    {kElu, "Elu"},
    {kEqual, "Equal"},
    {kErf, "Erf"},
    {kExp, "Exp"},
    {kFloor, "Floor"},
    {kGreater, "Greater"},
    {kGreaterEqual, "GreaterOrEqual"},
    {kHardSwish, "HardSwish"},
    {kLess, "Less"},
    {kLessEqual, "LessOrEqual"},
    {kLog, "Log"},
    {kLogicalAnd, "And"},
    {kLogicalNot, "Not"},
    {kLogicalOr, "Or"},
    {kLogistic, "Sigmoid"},
    {kMaximum, "Max"},
    {kMinimum, "Min"},
    {kMul, "Mul"},
    {kNeg, "Neg"},
    {kPow, "Pow"},
    {kPrelu, "PRelu"},
    {kRelu, "Relu"},
    {kRound, "Round"},
    {kSelect, "Where"},
    {kSign, "Sign"},
    {kSin, "Sin"},
    {kSoftplus, "Softplus"},
    {kSqrt, "Sqrt"},
    {kSub, "Sub"},
    {kTanh, "Tanh"},
};

// Absent if ONNX cannot say it.
Value Apply(NodeWriter& w, const Node& node, const Values& x) {
  for (const Counterpart& counterpart : kCounterparts) {
    if (counterpart.op == node.op) return w.Op(counterpart.op_type, x);
  }
  const DType type = w.tensor(node.inputs[0]).type;
  const auto clip = [&](float low, float high) {
    return w.Op("Clip", {x[0], NodeWriter::Float(low), NodeWriter::Float(high)});
  };
  const auto square = [&](const Value& y) {
    return IsReal(type) ? w.Op("Pow", {y, NodeWriter::Float(2)}) : w.Op("Mul", {y, y});
  };
  switch (node.op) {
    case kAtan2: {
      const Tensor& run = w.tensor(node.inputs[1]);
      const bool is_atan =
          run.is_constant() && run.shape.rank() == 0 && run.values<float>()[0] == 1;
      return is_atan ? w.Op("Atan", {x[0]}) : Value();
    }
    case kCast:
      return w.Cast(x[0], node.attributes.as<TypeAttributes>().type);
    case kFloorMod: {
      if (!IsReal(type)) return w.Op("Mod", x);
      const Value rest = w.Op("Mod", x, {IntAttribute("fmod", 1)});
      const Value wraps = w.Op("Less", {w.Op("Mul", {rest, x[1]}), NodeWriter::Float(0)});
      return w.Op("Where", {wraps, w.Op("Add", {rest, x[1]}), rest});
    }
    case kGelu: {
      const bool approximate = node.attributes.as<GeluAttributes>().approximate;
      return w.Op("Gelu", x, {StringAttribute("approximate", approximate ? "tanh" : "none")});
    }
    case kLeakyRelu:
      return w.Op("LeakyRelu", x,
                  {FloatAttribute("alpha", node.attributes.as<LeakyReluAttributes>().alpha)});
    case kNotEqual:
      return type == DType::kBool ? w.Op("Xor", x) : w.Op("Not", {w.Op("Equal", x)});
    case kRelu0To1:
      return clip(0, 1);
    case kRelu6:
      return clip(0, 6);
    case kReluN1To1:
      return clip(-1, 1);
    case kRsqrt:
      return w.Op("Reciprocal", {w.Op("Sqrt", x)});
    case kSquare:
      return square(x[0]);
    case kSquaredDifference:
      return square(w.Op("Sub", x));
    default:
      return {};
  }
}

// The change of layout that an operand from a convolution still awaits, if the result can await it
// instead: it drops no axis, and the result has size 1 on those that it adds.
std::optional<AxisMap> SharedLayout(const NodeWriter& w, const Node& node, const Values& x) {
  const Tensor& y = w.tensor(node.outputs[0]);
  for (const Value& value : x) {
    if (!value.from_window || !value.map || std::ssize(*value.map) != y.shape.rank()) continue;
    bool fits = Decompose(*value.map, value.rank).squeeze.empty();
    for (int axis = 0; axis < y.shape.rank(); ++axis) {
      fits &= (*value.map)[axis] != kNewAxis || (y.shape[axis] == 1 && !y.is_dynamic(axis));
    }
    if (fits) return value.map;
  }
  return std::nullopt;
}

}  // namespace

Values WriteElementwise(NodeWriter& w, const Node& node) {
  if (KindOf(node.op) != OpKind::kElementwise) return {};
  Values x;
  for (const TensorId id : node.inputs) x.push_back(w.Get(id));
  const bool widens =
      node.op == kDequantize || (node.op == kCast && IsReal(w.tensor(node.outputs[0]).type));
  const Tensor& first = w.tensor(node.inputs[0]);
  if (widens && first.is_constant() && (first.quantization || first.type <= DType::kBFloat16))
    return x;

  // What follows a convolution is done with the channels first, where the next one wants them.
  const std::optional<AxisMap> map = SharedLayout(w, node, x);
  const int rank = w.tensor(node.outputs[0]).shape.rank();
  int source_rank = 0;
  if (map) {
    const AxisMap back = Invert(*map);
    source_rank = static_cast<int>(back.size());
    for (std::size_t i = 0; i < x.size(); ++i) {
      const int own = w.tensor(node.inputs[i]).shape.rank();
      if (own > 0) x[i] = w.Rearrange(x[i], own, Compose(BroadcastMap(own, rank), back));
    }
  }
  Value y = Apply(w, node, x);
  if (y.absent()) return {};
  y.from_window = map.has_value();
  return {map ? w.Rearrange(y, source_rank, *map) : y};
}

}  // namespace rondo::onnx
