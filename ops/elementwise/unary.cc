// Functions of one element. A function F supplies:
//
//   Value(x)         the result
//   activation()     in place of Value, the vector kernel that computes it
//   Values(x, y, n)  or else any other kernel
//   Slope(v)         the derivative, where v is x or the result, as kSlopeReads says
//   Integer(x)       optionally, the result for int32 and int64

#include <algorithm>
#include <cmath>
#include <numbers>

#include "kernels/activation.h"
#include "kernels/vector.h"
#include "ops/attributes.h"
#include "ops/common/element.h"
#if RONDO_COMPILER
#include "ops/common/loop_nest.h"
#endif  // RONDO_COMPILER
#include "ops/common/validate.h"
#include "ops/define_op.h"
#include "ops/family.h"

namespace rondo {
namespace {

using Int = std::int64_t;

enum class Reads : std::uint8_t { kNothing, kInput, kOutput };

template <Reads kReads, Tiny kTinyError = Tiny::kMagnifies>
struct FunctionOfOne {
  static constexpr Reads kSlopeReads = kReads;
  static constexpr Family kFamily = Family::kFunction;
  static constexpr Tiny kTiny = kTinyError;
};

template <class T>
T Sigmoid(T x) {
  return 1 / (1 + std::exp(-x));
}

struct Flat : FunctionOfOne<Reads::kNothing> {
  static int Slope(auto /*unused*/) { return 0; }
};

struct Ceil : Flat {
  static auto Value(auto x) { return std::ceil(x); }
};

struct Floor : Flat {
  static auto Value(auto x) { return std::floor(x); }
};

// Ties go to the even neighbour.
struct Round : Flat {
  static constexpr Tiny kTiny = Tiny::kPasses;
  static auto Value(auto x) { return std::nearbyint(x); }
};

struct Sign : Flat {
  static auto Value(auto x) { return x > 0 ? 1 : x < 0 ? -1 : x; }
  static Int Integer(Int x) { return Value(x); }
};

struct Neg : FunctionOfOne<Reads::kNothing, Tiny::kPasses> {
  static auto Value(auto x) { return -x; }
  static Int Integer(Int x) { return WrappingSubtract(0, x); }
  static int Slope(auto /*unused*/) { return -1; }
};

struct Abs : FunctionOfOne<Reads::kInput, Tiny::kPasses> {
  static auto Value(auto x) { return std::abs(x); }
  static Int Integer(Int x) { return x < 0 ? Neg::Integer(x) : x; }
  static auto Slope(auto x) { return Sign::Value(x); }
};

struct Square : FunctionOfOne<Reads::kInput, Tiny::kPasses> {
  template <class T>
  static void Values(const T* x, T* y, int count) {
    kernels::Multiply(x, x, y, count);
  }
  static Int Integer(Int x) { return WrappingMultiply(x, x); }
  static auto Slope(auto x) { return 2 * x; }
};

// At 0 it has no gradient, so that a norm or a magnitude trains through silence.
struct Sqrt : FunctionOfOne<Reads::kOutput> {
  static auto Value(auto x) { return std::sqrt(x); }
  static auto Slope(auto y) { return y == 0 ? y : 1 / (2 * y); }
};

struct Rsqrt : FunctionOfOne<Reads::kOutput> {
  static auto Value(auto x) { return 1 / std::sqrt(x); }
  static auto Slope(auto y) { return -y * y * y / 2; }
};

struct Exp : FunctionOfOne<Reads::kOutput, Tiny::kVanishes> {
  template <class T>
  static void Values(const T* x, T* y, int count) {
    kernels::Exp(x, y, count);
  }
  static auto Slope(auto y) { return y; }
};

struct Log : FunctionOfOne<Reads::kInput> {
  static auto Value(auto x) { return std::log(x); }
  static auto Slope(auto x) { return 1 / x; }
};

struct Sin : FunctionOfOne<Reads::kInput, Tiny::kPasses> {
  static auto Value(auto x) { return std::sin(x); }
  static auto Slope(auto x) { return std::cos(x); }
};

struct Cos : FunctionOfOne<Reads::kInput, Tiny::kVanishes> {
  static auto Value(auto x) { return std::cos(x); }
  static auto Slope(auto x) { return -std::sin(x); }
};

struct Erf : FunctionOfOne<Reads::kInput, Tiny::kPasses> {
  static auto Value(auto x) { return std::erf(x); }
  template <class T>
  static T Slope(T x) {
    return 2 * std::numbers::inv_sqrtpi_v<T> * std::exp(-x * x);
  }
};

struct Tanh : FunctionOfOne<Reads::kOutput, Tiny::kPasses> {
  static Activation activation() { return {ActivationKind::kTanh}; }
  static auto Slope(auto y) { return 1 - y * y; }
};

struct Logistic : FunctionOfOne<Reads::kOutput, Tiny::kVanishes> {
  static Activation activation() { return {ActivationKind::kSigmoid}; }
  static auto Slope(auto y) { return y * (1 - y); }
};

struct Softplus : FunctionOfOne<Reads::kInput, Tiny::kVanishes> {
  static Activation activation() { return {ActivationKind::kSoftplus}; }
  static auto Slope(auto x) { return Sigmoid(x); }
};

struct Elu : FunctionOfOne<Reads::kOutput, Tiny::kPasses> {
  static Activation activation() { return {ActivationKind::kElu, 1}; }
  static auto Slope(auto y) { return y > 0 ? 1 : y + 1; }
};

struct Relu : FunctionOfOne<Reads::kOutput, Tiny::kPasses> {
  static constexpr Family kFamily = Family::kClamp;
  static Activation activation() { return {ActivationKind::kRelu}; }
  static int Slope(auto y) { return y > 0 ? 1 : 0; }
};

template <int kLow, int kHigh>
struct Clamp : FunctionOfOne<Reads::kOutput, Tiny::kPasses> {
  static constexpr Family kFamily = Family::kClamp;
  static Activation activation() { return {ActivationKind::kClamp, kLow, kHigh}; }
  static int Slope(auto y) { return y > kLow && y < kHigh ? 1 : 0; }
};

using Relu0To1 = Clamp<0, 1>;
using Relu6 = Clamp<0, 6>;
using ReluN1To1 = Clamp<-1, 1>;

struct HardSwish : FunctionOfOne<Reads::kInput, Tiny::kPasses> {
  static auto Value(auto x) { return x <= -3 ? 0 : x >= 3 ? x : x * (x + 3) / 6; }
  static auto Slope(auto x) { return x <= -3 ? 0 : x >= 3 ? 1 : (2 * x + 3) / 6; }
};

struct LeakyRelu : FunctionOfOne<Reads::kInput, Tiny::kPasses> {
  Activation activation() const { return {ActivationKind::kLeakyRelu, attributes.alpha}; }
  float Slope(auto x) const { return x > 0 ? 1 : attributes.alpha; }

  LeakyReluAttributes attributes;
};

// x P(x), where P is the normal distribution function or (1 + tanh(u(x))) / 2.
struct Gelu : FunctionOfOne<Reads::kInput, Tiny::kPasses> {
  template <class T>
  static constexpr T kGain = std::numbers::sqrt2_v<T>* std::numbers::inv_sqrtpi_v<T>;
  template <class T>
  static constexpr T kCubic = static_cast<T>(0.044715);

  template <class T>
  T Distribution(T x) const {
    if (!attributes.approximate) return std::erfc(-x / std::numbers::sqrt2_v<T>) / 2;
    return Sigmoid(2 * kGain<T> * x * (1 + kCubic<T> * x * x));
  }
  auto Value(auto x) const { return x * Distribution(x); }
  template <class T>
  T Slope(T x) const {
    const T p = Distribution(x);
    if (!attributes.approximate) return p + x * kGain<T> / 2 * std::exp(-x * x / 2);
    return p + x * p * (1 - p) * 2 * kGain<T> * (1 + 3 * kCubic<T> * x * x);
  }

  GeluAttributes attributes;
};

#if RONDO_COMPILER
Status InferUnary(InferContext& context, TypeSet types) {
  RONDO_TRY(context.ExpectInputs(1));
  RONDO_TRY(ExpectTypeIn(context, 0, types));
  return context.SetOutput(0, context.input(0).type, context.input(0).shape);
}
#endif  // RONDO_COMPILER

template <class T, class F>
struct Unary {
  static constexpr bool kTakesIntegers = requires { &F::Integer; };

  struct Params {
    int size;
    DType type;
    F function;
  };

#if RONDO_COMPILER
  static constexpr OpTraits Traits(OpCode /*op*/) {
    return {.family = F::kFamily, .tiny = F::kTiny};
  }

  static Status Infer(InferContext& context) {
    return InferUnary(context, kTakesIntegers ? kNumberTypes : kRealTypes);
  }

  static Status Prepare(PrepareContext& context, Params& params) {
    params.size = static_cast<int>(context.input(0).shape.size());
    params.type = context.input(0).type;
    if constexpr (requires { &F::attributes; }) {
      params.function.attributes = context.attributes<decltype(F::attributes)>();
    }
    if constexpr (kTakesIntegers) {
      if (IsIndex(params.type)) context.UseForward<&IntegerForward>();
    }
    if (F::kSlopeReads == Reads::kInput) context.KeepInput(0);
    if (F::kSlopeReads == Reads::kOutput) context.KeepOutput(0);
    TryTakeAllCalls(context);
    return {};
  }
#endif  // RONDO_COMPILER

  static void Forward(Frame& frame) {
    const Params params = frame.params<Params>();
    const T* x = frame.input<T>(0);
    T* y = frame.output<T>(0);
    const int count = params.size * frame.calls();
    if constexpr (requires { &F::activation; }) {
      kernels::Activate(params.function.activation(), x, y, count);
    } else if constexpr (requires { F::Values(x, y, count); }) {
      F::Values(x, y, count);
    } else {
      for (int i = 0; i < count; ++i) y[i] = params.function.Value(x[i]);
    }
  }

  static void IntegerForward(Frame& frame) {
    const auto& params = frame.params<Params>();
    const int count = params.size * frame.calls();
    for (int i = 0; i < count; ++i) {
      const Int x = LoadInteger(frame.input<void>(0), params.type, i);
      StoreInteger(frame.output<void>(0), params.type, i, F::Integer(x));
    }
  }

  static void Backward(Frame& frame) {
    const Params params = frame.params<Params>();
    const T* dy = frame.output_gradient<T>(0);
    T* dx = frame.input_gradient<T>(0);
    const T* read = F::kSlopeReads == Reads::kInput    ? frame.input<T>(0)
                    : F::kSlopeReads == Reads::kOutput ? frame.output<T>(0)
                                                       : dy;
    const int count = params.size * frame.calls();
    for (int i = 0; i < count; ++i) {
      dx[i] += dy[i] * static_cast<T>(params.function.Slope(read[i]));
    }
  }
};

}  // namespace

RONDO_DEFINE_OP(Abs, Unary, Abs);
RONDO_DEFINE_OP(Ceil, Unary, Ceil);
RONDO_DEFINE_OP(Cos, Unary, Cos);
RONDO_DEFINE_OP(Elu, Unary, Elu);
RONDO_DEFINE_OP(Erf, Unary, Erf);
RONDO_DEFINE_OP(Exp, Unary, Exp);
RONDO_DEFINE_OP(Floor, Unary, Floor);
RONDO_DEFINE_OP(Gelu, Unary, Gelu);
RONDO_DEFINE_OP(HardSwish, Unary, HardSwish);
RONDO_DEFINE_OP(LeakyRelu, Unary, LeakyRelu);
RONDO_DEFINE_OP(Log, Unary, Log);
RONDO_DEFINE_OP(Logistic, Unary, Logistic);
RONDO_DEFINE_OP(Neg, Unary, Neg);
RONDO_DEFINE_OP(Relu, Unary, Relu);
RONDO_DEFINE_OP(Relu0To1, Unary, Relu0To1);
RONDO_DEFINE_OP(Relu6, Unary, Relu6);
RONDO_DEFINE_OP(ReluN1To1, Unary, ReluN1To1);
RONDO_DEFINE_OP(Round, Unary, Round);
RONDO_DEFINE_OP(Rsqrt, Unary, Rsqrt);
RONDO_DEFINE_OP(Sign, Unary, Sign);
RONDO_DEFINE_OP(Sin, Unary, Sin);
RONDO_DEFINE_OP(Softplus, Unary, Softplus);
RONDO_DEFINE_OP(Sqrt, Unary, Sqrt);
RONDO_DEFINE_OP(Square, Unary, Square);
RONDO_DEFINE_OP(Tanh, Unary, Tanh);

}  // namespace rondo
