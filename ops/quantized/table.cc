#include "ops/quantized/table.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "ops/quantized/integer_op.h"

namespace rondo::quantized {
namespace {

double Gelu(double x, bool approximate) {
  using std::numbers::inv_sqrtpi, std::numbers::sqrt2;
  const double odd = approximate ? std::tanh(sqrt2 * inv_sqrtpi * (x + 0.044715 * x * x * x))
                                 : std::erf(x / sqrt2);
  return x * (1 + odd) / 2;
}

// In double and by the C library, so that a table does not depend on the vector kernels.
double Evaluate(const UnaryFunction& f, double x) {
  using enum OpCode;
  // clang-format off
  switch (f.op) {
    case kAbs:       return std::abs(x);
    case kCeil:      return std::ceil(x);
    case kCos:       return std::cos(x);
    case kElu:       return x > 0 ? x : std::expm1(x);
    case kErf:       return std::erf(x);
    case kExp:       return std::exp(x);
    case kFloor:     return std::floor(x);
    case kGelu:      return Gelu(x, f.parameter != 0);
    case kHardSwish: return x * std::clamp(x + 3, 0.0, 6.0) / 6;
    case kLeakyRelu: return x > 0 ? x : f.parameter * x;
    case kLog:       return std::log(x);
    case kLogistic:  return 1 / (1 + std::exp(-x));
    case kNeg:       return -x;
    case kRelu:      return std::max(x, 0.0);
    case kRelu0To1:  return std::clamp(x, 0.0, 1.0);
    case kRelu6:     return std::clamp(x, 0.0, 6.0);
    case kReluN1To1: return std::clamp(x, -1.0, 1.0);
    case kRound:     return std::nearbyint(x);
    case kRsqrt:     return 1 / std::sqrt(x);
    case kSign:      return x > 0 ? 1 : x < 0 ? -1 : 0;
    case kSin:       return std::sin(x);
    case kSoftplus:  return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x)));
    case kSqrt:      return std::sqrt(x);
    case kSquare:    return x * x;
    case kTanh:      return std::tanh(x);
    default:         return x;
  }
  // clang-format on
}

struct Lookup {
  Table table;
  std::size_t size;

  static bool Suits(const NodeView& node) { return SizeOf(node.input(0).type) == 1; }

  Status Prepare(PrepareContext& context) {
    table = MakeTable(UnaryFunctionOf(context).value_or(UnaryFunction()),
                      Codes::Of(context.input(0)), Codes::Of(context.output(0)));
    size = context.input(0).shape.size();
    context.TakeAllCalls();
    return {};
  }

  void Forward(Frame& frame) const {
    const auto* x = frame.input<std::uint8_t>(0);
    std::transform(x, x + size * frame.calls(), frame.output<std::uint8_t>(0),
                   [this](std::uint8_t code) { return table[code]; });
  }
};

}  // namespace

Table MakeTable(const UnaryFunction& f, const Codes& from, const Codes& to) {
  Table table;
  for (int code = from.lowest(); code <= from.highest(); ++code) {
    const double y = Evaluate(f, static_cast<double>(from.scale) * (code - from.zero));
    const double rounded = std::isnan(y) ? to.zero : std::round(y / to.scale + to.zero);
    const int entry = static_cast<int>(std::clamp<double>(rounded, to.lowest(), to.highest()));
    table[static_cast<std::uint8_t>(code)] = static_cast<std::uint8_t>(entry);
  }
  return table;
}

Table MakeTable(const MergedActivation& activation, const Codes& from, const Codes& to) {
  Table table = MakeTable(UnaryFunction{activation.clamp}, from, from);
  const Table function = MakeTable(activation.function, from, to);
  for (std::uint8_t& entry : table) entry = function[entry];
  return table;
}

constinit const IntegerOp kLookupOp = MakeIntegerOp<Lookup>();

}  // namespace rondo::quantized
