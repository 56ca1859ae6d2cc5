#include "ops/quantized/table.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#if RONDO_COMPILER
#include "ops/common/loop_nest.h"
#include "ops/merged_activation.h"
#endif  // RONDO_COMPILER

namespace rondo::quantized {
namespace {

#if RONDO_COMPILER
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

// Indexed by a code's byte.
using Entries = std::array<std::uint8_t, 256>;

// Each entry is clamp(round(f(from.scale (code - from.zero)) / to.scale + to.zero)), with ties away
// from zero. Where f is not defined, it is the code of 0.
Entries EntriesOf(const UnaryFunction& f, const Codes& from, const Codes& to) {
  Entries table;
  for (int code = from.lowest(); code <= from.highest(); ++code) {
    const double y = Evaluate(f, static_cast<double>(from.scale) * (code - from.zero));
    const double rounded = std::isnan(y) ? to.zero : std::round(y / to.scale + to.zero);
    const int entry = static_cast<int>(std::clamp<double>(rounded, to.lowest(), to.highest()));
    table[static_cast<std::uint8_t>(code)] = static_cast<std::uint8_t>(entry);
  }
  return table;
}
#endif  // RONDO_COMPILER

struct Lookup {
  Table<std::uint8_t> table;
  int size;

#if RONDO_COMPILER
  static bool Suits(const NodeView& node) { return SizeOf(node.input(0).type) == 1; }

  Status Prepare(PrepareContext& context) {
    table = context.AddConstants<std::uint8_t>(
        EntriesOf(UnaryFunctionOf(context).value_or(UnaryFunction()), Codes::Of(context.input(0)),
                  Codes::Of(context.output(0))));
    size = static_cast<int>(context.input(0).shape.size());
    TryTakeAllCalls(context);
    return {};
  }
#endif  // RONDO_COMPILER

  static void Forward(Frame& frame) {
    const auto& [table, size] = frame.params<Lookup>();
    kernels::LookUpCodes(frame.table(table).data(), frame.input<std::uint8_t>(0),
                         size * frame.calls(), frame.output<std::uint8_t>(0));
  }
};

}  // namespace

#if RONDO_COMPILER
Codes Sink::Prepare(PrepareContext& context) {
  const Codes stored = Codes::Of(context.output(0));
  const std::optional<MergedActivation> merged = MergedActivationOf(context);
  range = stored.range();
  if (!merged) return stored;
  const Codes result =
      Codes::Of(stored.type, *context.input(TraitsOf(context.op()).activation_input).quantization);
  range = result.range();
  Entries entries = EntriesOf(UnaryFunction{merged->clamp}, result, result);
  const Entries function = EntriesOf(merged->function, result, stored);
  for (std::uint8_t& entry : entries) entry = function[entry];

  // A table that only clamps is a narrower range.
  const auto entry_for = [&](int code) -> int {
    const std::uint8_t entry = entries[static_cast<std::uint8_t>(code)];
    return stored.type == DType::kInt8 ? static_cast<std::int8_t>(entry) : entry;
  };
  const int low = entry_for(result.lowest());
  const int high = entry_for(result.highest());
  bool clamps = low <= high;
  for (int code = result.lowest(); clamps && code <= result.highest(); ++code)
    clamps = entry_for(code) == std::clamp(code, low, high);
  if (clamps) {
    range = {result.format(), low - result.zero, high - result.zero};
  } else {
    table = context.AddConstants<std::uint8_t>(entries);
  }
  return result;
}

RONDO_DEFINE_INTEGER_OP(Lookup);
#endif  // RONDO_COMPILER

}  // namespace rondo::quantized
