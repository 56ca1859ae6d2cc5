// QUANTIZE and DEQUANTIZE, between float32 and codes with one scale, and between such codes.

#include "ops/quantized/integer_op.h"
#if RONDO_COMPILER
#include "ops/common/loop_nest.h"
#endif  // RONDO_COMPILER

namespace rondo::quantized {
namespace {

#if RONDO_COMPILER
// The real ops' shape rule, which these nodes have passed, lets more through.
bool ConvertsPlainly(const Tensor& reals, const Tensor& codes) {
  if (reals.type != DType::kFloat32 || !HoldsCodes(codes) || !HasOneScale(codes)) return false;
  const Codes encoding = Codes::Of(codes);
  return encoding.zero >= encoding.lowest() && encoding.zero <= encoding.highest() &&
         encoding.scale > 0;
}

// Of one call.
int TakeElements(PrepareContext& context) {
  TryTakeAllCalls(context);
  return static_cast<int>(context.input(0).shape.size());
}
#endif  // RONDO_COMPILER

struct Quantize {
  int size;
  float scale;
  CodeRange to;

#if RONDO_COMPILER
  static bool Suits(const NodeView& node) { return ConvertsPlainly(node.input(0), node.output(0)); }

  Status Prepare(PrepareContext& context) {
    const Codes y = Codes::Of(context.output(0));
    *this = {TakeElements(context), y.scale, y.range()};
    return {};
  }
#endif  // RONDO_COMPILER

  static void Forward(Frame& frame) {
    const auto& [size, scale, to] = frame.params<Quantize>();
    kernels::QuantizeFloats(frame.input<float>(0), scale, to, size * frame.calls(),
                            frame.output<void>(0));
  }
};

struct Dequantize {
  int size;
  float scale;
  CodeFormat from;

#if RONDO_COMPILER
  static bool Suits(const NodeView& node) { return ConvertsPlainly(node.output(0), node.input(0)); }

  Status Prepare(PrepareContext& context) {
    const Codes x = Codes::Of(context.input(0));
    *this = {TakeElements(context), x.scale, x.format()};
    return {};
  }
#endif  // RONDO_COMPILER

  static void Forward(Frame& frame) {
    const auto& [size, scale, from] = frame.params<Dequantize>();
    kernels::DequantizeCodes(frame.input<void>(0), from, scale, size * frame.calls(),
                             frame.output<float>(0));
  }
};

struct Requantize {
  int size;
  CodeFormat from;
  Multiplier ratio;
  CodeRange to;

#if RONDO_COMPILER
  static bool Suits(const NodeView& /*node*/) { return true; }

  Status Prepare(PrepareContext& context) {
    const Codes x = Codes::Of(context.input(0));
    const Codes y = Codes::Of(context.output(0));
    *this = {TakeElements(context), x.format(),
             Multiplier::Of(static_cast<double>(x.scale) / y.scale), y.range()};
    return {};
  }
#endif  // RONDO_COMPILER

  static void Forward(Frame& frame) {
    const auto& [size, from, ratio, to] = frame.params<Requantize>();
    std::int32_t steps[kStretch];
    const int total = size * frame.calls();
    for (int first = 0; first < total; first += kStretch) {
      const int count = StretchAt(first, total);
      kernels::LoadSteps(from.At(frame.input<void>(0), first), from, count, steps);
      StoreSteps(steps, count, ratio, to, frame.output<void>(0), first);
    }
  }
};

}  // namespace

#if RONDO_COMPILER
RONDO_DEFINE_INTEGER_OP(Dequantize);
RONDO_DEFINE_INTEGER_OP(Quantize);
RONDO_DEFINE_INTEGER_OP(Requantize);
#endif  // RONDO_COMPILER

}  // namespace rondo::quantized
