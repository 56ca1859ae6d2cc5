// The ops that rescale each row along the last axis: SOFTMAX, LOG_SOFTMAX and L2_NORMALIZATION.

#include <algorithm>
#include <cmath>

#include "kernels/activation.h"
#include "kernels/vector.h"
#if RONDO_COMPILER
#include "ops/common/loop_nest.h"
#endif  // RONDO_COMPILER
#include "ops/common/validate.h"
#include "ops/define_op.h"

namespace rondo {
namespace {

using kernels::Dot;

template <class T>
struct RowOp {
  struct Params {
    int rows;
    int columns;
    T beta;
  };

#if RONDO_COMPILER
  static constexpr OpTraits Traits(OpCode op) {
    return {.tiny = op == OpCode::kL2Normalize ? Tiny::kPasses : Tiny::kVanishes};
  }

  static Result<AxisMap> MapAxis(const NodeView& node, const AxisQuery& query) {
    return AxisMap::KeptIf(query.axis < node.input(0).shape.rank() - 1, query.axis);
  }

  static Status Infer(InferContext& context) {
    RONDO_TRY(context.ExpectInputs(1));
    RONDO_TRY(context.ExpectType(0, DType::kFloat32));
    RONDO_TRY(ExpectRank(context, 0, 1));
    return context.SetOutput(0, DType::kFloat32, context.input(0).shape);
  }

  static Status Prepare(PrepareContext& context, Params& params) {
    const Shape& shape = context.input(0).shape;
    params.rows = Product(shape, 0, shape.rank() - 1);
    params.columns = shape.back();
    if (context.op() == OpCode::kSoftmax)
      params.beta = context.attributes<SoftmaxAttributes>().beta;
    if (context.op() == OpCode::kL2Normalize) {
      context.KeepInput(0);
    } else {
      context.KeepOutput(0);
    }
    TryTakeAllCalls(context);
    return {};
  }
#endif  // RONDO_COMPILER

  // Calls visit(offset of the row, its length).
  template <class Visit>
  static void ForEachRow(const Frame& frame, Visit visit) {
    const auto& params = frame.params<Params>();
    for (int row = 0; row < params.rows * frame.calls(); ++row) {
      visit(static_cast<std::size_t>(row) * params.columns, params.columns);
    }
  }
};

// y = exp(beta x) / sum(exp(beta x))
template <class T>
struct Softmax : RowOp<T> {
  static void Forward(Frame& frame) {
    const auto& params = frame.params<typename Softmax::Params>();
    kernels::Softmax(frame.input<T>(0), params.beta, frame.output<T>(0),
                     params.rows * frame.calls(), params.columns);
  }

  static void Backward(Frame& frame) {
    const T beta = frame.params<typename Softmax::Params>().beta;
    Softmax::ForEachRow(frame, [&](std::size_t row, int count) {
      const T* y = frame.output<T>(0) + row;
      const T* dy = frame.output_gradient<T>(0) + row;
      T* dx = frame.input_gradient<T>(0) + row;
      const T mean = Dot(y, dy, count);
      for (int i = 0; i < count; ++i) dx[i] += beta * y[i] * (dy[i] - mean);
    });
  }
};

// y = x - log(sum(exp(x)))
template <class T>
struct LogSoftmax : RowOp<T> {
  static void Forward(Frame& frame) {
    LogSoftmax::ForEachRow(frame, [&](std::size_t row, int count) {
      const T* x = frame.input<T>(0) + row;
      T* y = frame.output<T>(0) + row;
      const T top = *std::max_element(x, x + count);
      T sum = 0;
      for (int i = 0; i < count; ++i) sum += std::exp(x[i] - top);
      const T log_sum = std::log(sum);
      for (int i = 0; i < count; ++i) y[i] = x[i] - top - log_sum;
    });
  }

  static void Backward(Frame& frame) {
    LogSoftmax::ForEachRow(frame, [&](std::size_t row, int count) {
      const T* y = frame.output<T>(0) + row;
      const T* dy = frame.output_gradient<T>(0) + row;
      T* dx = frame.input_gradient<T>(0) + row;
      T sum = 0;
      for (int i = 0; i < count; ++i) sum += dy[i];
      for (int i = 0; i < count; ++i) dx[i] += dy[i] - std::exp(y[i]) * sum;
    });
  }
};

// y = x / max(|x|, kLeastNorm)
template <class T>
struct L2Normalize : RowOp<T> {
  static constexpr T kLeastNorm = static_cast<T>(1e-6);

  static void Forward(Frame& frame) {
    L2Normalize::ForEachRow(frame, [&](std::size_t row, int count) {
      const T* x = frame.input<T>(0) + row;
      T* y = frame.output<T>(0) + row;
      const T norm = std::max(std::sqrt(Dot(x, x, count)), kLeastNorm);
      for (int i = 0; i < count; ++i) y[i] = x[i] / norm;
    });
  }

  static void Backward(Frame& frame) {
    L2Normalize::ForEachRow(frame, [&](std::size_t row, int count) {
      const T* x = frame.input<T>(0) + row;
      const T* dy = frame.output_gradient<T>(0) + row;
      T* dx = frame.input_gradient<T>(0) + row;
      const T norm = std::max(std::sqrt(Dot(x, x, count)), kLeastNorm);
      const T along = norm > kLeastNorm ? Dot(x, dy, count) / (norm * norm) : 0;
      for (int i = 0; i < count; ++i) dx[i] += (dy[i] - x[i] * along) / norm;
    });
  }
};

}  // namespace

RONDO_DEFINE_OP(L2Normalize, L2Normalize);
RONDO_DEFINE_OP(LogSoftmax, LogSoftmax);
RONDO_DEFINE_OP(Softmax, Softmax);

}  // namespace rondo
