// The ops of shape arithmetic, which nearly always fold: SHAPE, FILL and RANGE.

#include <algorithm>
#include <cmath>

#include "ops/common/element.h"
#include "ops/common/validate.h"
#include "ops/define_op.h"
#include "ops/movement/copy.h"

namespace rondo {
namespace {

template <class T>
struct ShapeOf {
  struct Params {
    Dims shape;
    DType type;
  };

#if RONDO_COMPILER
  static Status Infer(InferContext& context) {
    RONDO_TRY(context.ExpectInputs(1));
    const DType type = context.attributes<TypeAttributes>().type;
    RONDO_TRY(ExpectOutputTypeIn(type, kIndexTypes));
    return context.SetOutput(0, type, {context.input(0).shape.rank()});
  }

  static Status Prepare(PrepareContext& context, Params& params) {
    params = {Dims::Of(context.input(0).shape), context.output(0).type};
    return {};
  }
#endif  // RONDO_COMPILER

  static void Forward(Frame& frame) {
    const auto& params = frame.params<Params>();
    for (int axis = 0; axis < params.shape.rank(); ++axis) {
      StoreInteger(frame.output<void>(0), params.type, axis, params.shape[axis]);
    }
  }
};

template <class T>
struct Fill : CopyingOp<T> {
#if RONDO_COMPILER
  static constexpr OpTraits Traits(OpCode /*op*/) { return {.tiny = Tiny::kPasses}; }

  static Status Infer(InferContext& context) {
    RONDO_TRY(context.ExpectInputs(2));
    RONDO_TRY(ExpectElements(context, 1, 1));
    RONDO_ASSIGN(const std::vector<std::int64_t> dims, context.ConstantInts(0));
    RONDO_ASSIGN(const Shape shape, MakeShape(dims));
    return context.SetOutput(0, context.input(1).type, shape);
  }

  static Status Prepare(PrepareContext& context, CopyPlan& plan) {
    const Shape& shape = context.output(0).shape;
    CopyPlanner planner(context);
    planner.Add(0, WholeOf(shape), 1, RepeatedOver(shape));
    plan = planner.Finish();
    return {};
  }
#endif  // RONDO_COMPILER
};

#if RONDO_COMPILER
// The number of elements, or more than kMaxElements. `delta` is not zero.
int RangeSize(std::int64_t start, std::int64_t limit, std::int64_t delta) {
  if (delta > 0 ? limit <= start : limit >= start) return 0;
  const std::uint64_t span =
      delta > 0 ? WrappingSubtract(limit, start) : WrappingSubtract(start, limit);
  const std::uint64_t step = delta > 0 ? delta : WrappingSubtract(0, delta);
  return static_cast<int>(std::min<std::uint64_t>((span - 1) / step, kMaxElements)) + 1;
}
#endif  // RONDO_COMPILER

template <class T>
struct Range {
  struct Params {
    int size;
    DType type;
  };

#if RONDO_COMPILER
  static Status Infer(InferContext& context) {
    RONDO_TRY(context.ExpectInputs(3));
    RONDO_TRY(ExpectTypeIn(context, 0, kNumberTypes));
    const DType type = context.input(0).type;
    for (int i = 0; i < 3; ++i) {
      RONDO_TRY(context.ExpectType(i, type));
      RONDO_TRY(ExpectElements(context, i, 1));
      if (!context.input(i).is_constant()) {
        return Unsupported("input %d makes the output's shape depend on the data", i);
      }
    }
    if (IsIndex(type)) {
      const auto at = [&](int i) { return LoadInteger(context.input(i).data.data(), type, 0); };
      if (at(2) == 0) return InvalidFile("has a step of 0");
      return context.SetOutput(0, type, {RangeSize(at(0), at(1), at(2))});
    }
    const auto at = [&](int i) { return context.input(i).values<float>()[0]; };
    if (at(2) == 0) return InvalidFile("has a step of 0");
    const float size = std::ceil((at(1) - at(0)) / at(2));
    if (std::isnan(size)) return InvalidFile("has bounds that are not finite");
    return context.SetOutput(0, type, {static_cast<int>(std::clamp(size, 0.0F, 0x1p30F))});
  }

  static Status Prepare(PrepareContext& context, Params& params) {
    params = {context.output(0).shape[0], context.output(0).type};
    return {};
  }
#endif  // RONDO_COMPILER

  static void Forward(Frame& frame) {
    const auto [size, type] = frame.params<Params>();
    for (int i = 0; i < size; ++i) {
      if (IsReal(type)) {
        frame.output<T>(0)[i] = *frame.input<T>(0) + static_cast<T>(i) * *frame.input<T>(2);
      } else {
        const std::int64_t start = LoadInteger(frame.input<void>(0), type, 0);
        const std::int64_t delta = LoadInteger(frame.input<void>(2), type, 0);
        StoreInteger(frame.output<void>(0), type, i,
                     WrappingAdd(start, WrappingMultiply(i, delta)));
      }
    }
  }
};

}  // namespace

RONDO_DEFINE_OP(Fill, Fill);
RONDO_DEFINE_OP(Range, Range);
RONDO_DEFINE_OP(Shape, ShapeOf);

}  // namespace rondo
