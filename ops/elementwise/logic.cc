// Comparisons, logical ops and SELECT, all with broadcasting.

#include <cstring>

#include "ops/elementwise/binary.h"

namespace rondo {
namespace {

// A comparison is the set of outcomes for which it holds.
enum Outcome : unsigned { kBelow = 1, kEqual = 2, kAbove = 4, kUnordered = 8 };

template <unsigned kOutcomes, TypeSet kInputTypes = kNumberTypes>
struct Comparison {
  static constexpr TypeSet kTypes = kInputTypes;

  static bool Real(auto a, auto b) {
    return (kOutcomes & (a < b ? kBelow : a > b ? kAbove : a == b ? kEqual : kUnordered)) != 0;
  }
  static IntegerResult Integer(std::int64_t a, std::int64_t b) { return Real(a, b) ? 1 : 0; }
};

using Equal = Comparison<kEqual, kNumberTypes | kBoolType>;
using NotEqual = Comparison<kBelow | kAbove | kUnordered, kNumberTypes | kBoolType>;

struct And {
  static constexpr TypeSet kTypes = kBoolType;
  static IntegerResult Integer(std::int64_t a, std::int64_t b) { return a & b; }
};

struct Or {
  static constexpr TypeSet kTypes = kBoolType;
  static IntegerResult Integer(std::int64_t a, std::int64_t b) { return a | b; }
};

template <class T>
struct Not {
  using Params = int;  // Elements per call.

#if RONDO_COMPILER
  static Status Infer(InferContext& context) {
    RONDO_TRY(context.ExpectInputs(1));
    RONDO_TRY(context.ExpectType(0, DType::kBool));
    return context.SetOutput(0, DType::kBool, context.input(0).shape);
  }

  static Status Prepare(PrepareContext& context, Params& size) {
    size = static_cast<int>(context.input(0).shape.size());
    context.TakeAllCalls();
    return {};
  }
#endif  // RONDO_COMPILER

  static void Forward(Frame& frame) {
    const auto* x = frame.input<std::uint8_t>(0);
    auto* y = frame.output<std::uint8_t>(0);
    const std::size_t count = static_cast<std::size_t>(frame.params<Params>()) * frame.calls();
    for (std::size_t i = 0; i < count; ++i) y[i] = x[i] == 0 ? 1 : 0;
  }
};

template <int kSize>
struct SelectElements {
  static void Forward(Frame& frame) {
    const auto* condition = frame.input<std::uint8_t>(0);
    const std::byte* a = frame.input<std::byte>(1);
    const std::byte* b = frame.input<std::byte>(2);
    std::byte* y = frame.output<std::byte>(0);
    Walk walk(frame.params<LoopNest>(), frame.calls());
    const std::ptrdiff_t count = walk.size();
    do {
      for (std::ptrdiff_t i = 0; i < count; ++i) {
        const bool first = condition[walk.at(1, i)] != 0;
        std::memcpy(y + walk.at(0, i) * kSize,
                    first ? a + walk.at(2, i) * kSize : b + walk.at(3, i) * kSize, kSize);
      }
    } while (walk.Next());
  }
};

template <class T>
struct Select {
  using Params = LoopNest;

#if RONDO_COMPILER
  static constexpr OpTraits Traits(OpCode /*op*/) {
    return {.keeps_scale = true, .tiny = Tiny::kPasses};
  }

  static Status Infer(InferContext& context) {
    RONDO_TRY(context.ExpectInputs(3));
    RONDO_TRY(context.ExpectType(0, DType::kBool));
    RONDO_TRY(ExpectSameEncoding(context, 2, 1));
    RONDO_ASSIGN(const Shape values, Broadcast(context.input(1).shape, context.input(2).shape));
    RONDO_ASSIGN(const Shape shape, Broadcast(context.input(0).shape, values));
    return context.SetOutput(0, context.input(1).type, shape);
  }

  static Status Prepare(PrepareContext& context, LoopNest& nest) {
    nest = BroadcastNest(context);
    context.KeepInput(0);
    const std::size_t size = SizeOf(context.output(0).type);
    if (size == 1) context.UseForward<&SelectElements<1>::Forward>();
    if (size == 2) context.UseForward<&SelectElements<2>::Forward>();
    if (size == 4) context.UseForward<&SelectElements<4>::Forward>();
    if (size == 8) context.UseForward<&SelectElements<8>::Forward>();
    return {};
  }
#endif  // RONDO_COMPILER

  static void Forward(Frame& frame) { SelectElements<sizeof(T)>::Forward(frame); }

  static void Backward(Frame& frame) {
    const auto* condition = frame.input<std::uint8_t>(0);
    const T* dy = frame.output_gradient<T>(0);
    Walk walk(frame.params<LoopNest>(), frame.calls());
    do {
      for (std::ptrdiff_t i = 0; i < walk.size(); ++i) {
        const int chosen = condition[walk.at(1, i)] != 0 ? 1 : 2;
        if (T* dx = frame.input_gradient<T>(chosen))
          dx[walk.at(chosen + 1, i)] += dy[walk.at(0, i)];
      }
    } while (walk.Next());
  }
};

}  // namespace

RONDO_DEFINE_OP(Equal, Binary, Equal);
RONDO_DEFINE_OP(Greater, Binary, Comparison<kAbove>);
RONDO_DEFINE_OP(GreaterEqual, Binary, Comparison<kAbove | kEqual>);
RONDO_DEFINE_OP(Less, Binary, Comparison<kBelow>);
RONDO_DEFINE_OP(LessEqual, Binary, Comparison<kBelow | kEqual>);
RONDO_DEFINE_OP(NotEqual, Binary, NotEqual);
RONDO_DEFINE_OP(LogicalAnd, Binary, And);
RONDO_DEFINE_OP(LogicalOr, Binary, Or);
RONDO_DEFINE_OP(LogicalNot, Not);
RONDO_DEFINE_OP(Select, Select);

}  // namespace rondo
