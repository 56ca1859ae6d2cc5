// TOPK_V2: the k largest elements along the last axis, in falling order, and their int32 indices.
// Equal elements keep their order, and NaN is above all numbers.

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <numeric>

#include "ops/common/validate.h"
#include "ops/define_op.h"

namespace rondo {
namespace {

#if RONDO_COMPILER
Result<int> CountOf(const NodeView& node) {
  RONDO_ASSIGN(const std::vector<std::int64_t> k, CountedInts(node, 1, 1));
  const Shape& x = node.input(0).shape;
  if (k[0] < 0 || k[0] > x.back())
    return InvalidFile("k is not from 0 to the last size of %s", x.ToString().c_str());
  return static_cast<int>(k[0]);
}
#endif  // RONDO_COMPILER

template <class T>
struct TopK {
  struct Params {
    int rows;
    int columns;
    int k;
    int order;   // A buffer of one index per column.
    int chosen;  // For the backward step, a buffer of [rows,k] indices. Otherwise -1.
    DType type;
  };

  template <class Element>
  static void ForwardAs(Frame& frame) {
    const auto& params = frame.params<Params>();
    std::int32_t* order = frame.buffer<std::int32_t>(params.order);
    Element* values = frame.output<Element>(0);
    for (int row = 0; row < params.rows; ++row) {
      const Element* x = frame.input<Element>(0) + row * params.columns;
      const auto exceeds = [x](int a, int b) {
        return x[a] > x[b] || (std::isnan(x[a]) && !std::isnan(x[b]));
      };
      std::iota(order, order + params.columns, 0);
      std::partial_sort(order, order + params.k, order + params.columns,
                        [&](int a, int b) { return a < b ? !exceeds(b, a) : exceeds(a, b); });
      for (int i = 0; values != nullptr && i < params.k; ++i)
        values[row * params.k + i] = x[order[i]];
      for (std::int32_t* indices :
           {frame.output<std::int32_t>(1), frame.buffer<std::int32_t>(params.chosen)}) {
        if (indices != nullptr) std::copy_n(order, params.k, indices + row * params.k);
      }
    }
  }

  static void Forward(Frame& frame) {
    const DType type = frame.params<Params>().type;
    if (type == DType::kInt32) return ForwardAs<std::int32_t>(frame);
    if (type == DType::kInt64) return ForwardAs<std::int64_t>(frame);
    ForwardAs<T>(frame);
  }

  static void Backward(Frame& frame) {
    const auto& params = frame.params<Params>();
    const std::int32_t* chosen = frame.buffer<std::int32_t>(params.chosen);
    const T* dy = frame.output_gradient<T>(0);
    T* dx = frame.input_gradient<T>(0);
    for (int i = 0; dy != nullptr && i < params.rows * params.k; ++i)
      dx[i / params.k * params.columns + chosen[i]] += dy[i];
  }

#if RONDO_COMPILER
  static Result<AxisMap> MapAxis(const NodeView& node, const AxisQuery& query) {
    return AxisMap::KeptIf(query.axis < node.input(0).shape.rank() - 1, query.axis);
  }

  static Status Infer(InferContext& context) {
    RONDO_TRY(context.ExpectInputs(2));
    RONDO_TRY(ExpectTypeIn(context, 0, kNumberTypes));
    RONDO_TRY(ExpectRank(context, 0, 1));
    Shape shape = context.input(0).shape;
    RONDO_ASSIGN(shape[shape.rank() - 1], CountOf(context));
    RONDO_TRY(context.SetOutput(0, context.input(0).type, shape));
    return context.SetOutput(1, DType::kInt32, shape);
  }

  static Status Prepare(PrepareContext& context, Params& params) {
    const Shape& x = context.input(0).shape;
    RONDO_ASSIGN(const int k, CountOf(context));
    params = {Product(x, 0, x.rank() - 1),
              x.back(),
              k,
              context.AddBuffer(BufferKind::kScratch, sizeof(std::int32_t) * x.back()),
              -1,
              context.input(0).type};
    if (context.has_backward()) {
      params.chosen =
          context.AddBuffer(BufferKind::kSavedPerCall, sizeof(std::int32_t) * params.rows * k);
    }
    return {};
  }
#endif  // RONDO_COMPILER
};

}  // namespace

RONDO_DEFINE_OP(TopK, TopK);

}  // namespace rondo
