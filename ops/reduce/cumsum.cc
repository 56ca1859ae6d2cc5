// CUMSUM: running sums along one axis.

#include <cstdint>

#include "ops/attributes.h"
#include "ops/common/validate.h"
#include "ops/define_op.h"
#include "rondo/dtype.h"

namespace rondo {
namespace {

// x is [outer, length, inner], and the sums run along the middle axis.
struct CumSumParams {
  int outer;
  int length;
  int inner;
  DType type;
  CumSumAttributes attributes;
};

// Calls use(index, sum) with the running sum of x for each element.
template <class T, class Use>
void ForEachRunningSum(const CumSumParams& params, bool reverse, const T* x, Use use) {
  const std::ptrdiff_t inner = params.inner, step = reverse ? -inner : inner;
  for (std::ptrdiff_t line = 0; line < params.outer * inner; ++line) {
    std::ptrdiff_t index = line / inner * params.length * inner + line % inner;
    if (reverse) index += (params.length - 1) * inner;
    T sum = 0;
    for (int i = 0; i < params.length; ++i, index += step) {
      const T next = sum + x[index];
      use(index, params.attributes.exclusive ? sum : next);
      sum = next;
    }
  }
}

template <class T>
struct CumSum {
  using Params = CumSumParams;

#if RONDO_COMPILER
  static Result<int> AxisOf(const NodeView& node) {
    RONDO_ASSIGN(const std::vector<std::int64_t> axis, CountedInts(node, 1, 1));
    return ResolveAxis(axis[0], node.input(0).shape.rank());
  }

  static constexpr OpTraits Traits(OpCode /*op*/) { return {.tiny = Tiny::kPasses}; }

  static Result<AxisMap> MapAxis(const NodeView& node, const AxisQuery& query) {
    RONDO_ASSIGN(const int summed, AxisOf(node));
    if (query.axis != summed) return AxisMap{AxisMap::kKept, query.axis};
    const int size = node.input(0).shape[summed];
    return AxisMap::Through(
        WindowAxis{.pixels = size, .stops = size, .taps = size, .pad_before = size - 1}, summed);
  }

  static Status Infer(InferContext& context) {
    RONDO_TRY(context.ExpectInputs(2));
    RONDO_TRY(ExpectTypeIn(context, 0, kNumberTypes));
    RONDO_TRY(AxisOf(context).status());
    return context.SetOutput(0, context.input(0).type, context.input(0).shape);
  }

  static Status Prepare(PrepareContext& context, Params& params) {
    const Shape& shape = context.input(0).shape;
    RONDO_ASSIGN(const int axis, AxisOf(context));
    params = {Product(shape, 0, axis), shape[axis], Product(shape, axis + 1, shape.rank()),
              context.input(0).type, context.attributes<CumSumAttributes>()};
    return {};
  }
#endif  // RONDO_COMPILER

  template <class Element>
  static void ForwardAs(Frame& frame) {
    const auto& params = frame.params<Params>();
    auto* y = frame.output<Element>(0);
    ForEachRunningSum(params, params.attributes.reverse, frame.input<Element>(0),
                      [=](std::ptrdiff_t index, Element sum) { y[index] = sum; });
  }

  // Integers are summed as unsigned ones, so that they wrap around.
  static void Forward(Frame& frame) {
    const DType type = frame.params<Params>().type;
    if (type == DType::kInt32) return ForwardAs<std::uint32_t>(frame);
    if (type == DType::kInt64) return ForwardAs<std::uint64_t>(frame);
    ForwardAs<T>(frame);
  }

  // dx is the running sum of dy in the other direction.
  static void Backward(Frame& frame) {
    const auto& params = frame.params<Params>();
    T* dx = frame.input_gradient<T>(0);
    ForEachRunningSum(params, !params.attributes.reverse, frame.output_gradient<T>(0),
                      [=](std::ptrdiff_t index, T sum) { dx[index] += sum; });
  }
};

}  // namespace

RONDO_DEFINE_OP(CumSum, CumSum);

}  // namespace rondo
