// CAST, between any two types. A real becomes an integer by rounding towards zero, saturating at
// the integer's limits, with 0 for NaN. An integer that is too wide keeps its low bits.

#include "ops/common/element.h"
#include "ops/common/validate.h"
#include "ops/define_op.h"

namespace rondo {
namespace {

#if RONDO_COMPILER
// float64 exists only as the real type of the gradient checker.
constexpr TypeSet kTypes = (2 * kBoolType - 1) & ~TypeBit(DType::kFloat64);
#endif  // RONDO_COMPILER

template <class T>
struct Cast {
  struct Params {
    int size;
    DType from;
    DType to;
  };

#if RONDO_COMPILER
  static Status Infer(InferContext& context) {
    const DType type = context.attributes<TypeAttributes>().type;
    RONDO_TRY(context.ExpectInputs(1));
    RONDO_TRY(ExpectTypeIn(context, 0, kTypes));
    RONDO_TRY(ExpectOutputTypeIn(type, kTypes));
    return context.SetOutput(0, type, context.input(0).shape);
  }

  static Status Prepare(PrepareContext& context, Params& params) {
    params = {static_cast<int>(context.input(0).shape.size()), context.input(0).type,
              context.output(0).type};
    if (params.from != params.to || !context.AliasInput(0, 0)) context.TakeAllCalls();
    return {};
  }
#endif  // RONDO_COMPILER

  static void Forward(Frame& frame) {
    const auto [size, from, to] = frame.params<Params>();
    const void* x = frame.input<void>(0);
    void* y = frame.output<void>(0);
    const std::ptrdiff_t count = std::ptrdiff_t{size} * frame.calls();
    if (IsFloating(from) || IsFloating(to)) {
      for (std::ptrdiff_t i = 0; i < count; ++i) StoreReal(y, to, i, LoadReal<T>(x, from, i));
    } else {
      for (std::ptrdiff_t i = 0; i < count; ++i) StoreInteger(y, to, i, LoadInteger(x, from, i));
    }
  }

  static void Backward(Frame& frame) {
    const T* dy = frame.output_gradient<T>(0);
    T* dx = frame.input_gradient<T>(0);
    if (dx == nullptr || dy == nullptr) return;
    const std::ptrdiff_t count = std::ptrdiff_t{frame.params<Params>().size} * frame.calls();
    for (std::ptrdiff_t i = 0; i < count; ++i) dx[i] += dy[i];
  }
};

}  // namespace

RONDO_DEFINE_OP(Cast, Cast);

}  // namespace rondo
