// LOW_RANK: y + (x down^T) up^T, which adds an adapter to the dense layer that made y from x.

#include <algorithm>

#include "kernels/vector.h"
#include "ops/define_op.h"
#include "ops/linear/low_rank.h"
#include "ops/linear/low_rank_operands.h"

namespace rondo {
namespace {

template <class T>
struct LowRank {
  enum : int { kX, kY, kDown, kUp };

  struct Params {
    int rows;  // Of one call.
    int in;
    int out;
    int rank;
  };

#if RONDO_COMPILER
  static Status Infer(InferContext& context) {
    RONDO_TRY(context.ExpectInputs(4));
    for (const int index : {kX, kY}) RONDO_TRY(context.ExpectType(index, DType::kFloat32));
    const Shape& down = context.input(kDown).shape;
    const Shape& y = context.input(kY).shape;
    if (down.rank() != 2 || down.size() == 0 || y.rank() == 0 || y.back() == 0 ||
        context.input(kX).shape.size() != SaturatingMultiply(y.size() / y.back(), down[1]))
      return InvalidFile("its operands do not fit one dense layer");
    RONDO_TRY(ExpectAdapter(context, kDown, y.back(), down[1]));
    return context.SetOutput(0, DType::kFloat32, y);
  }

  static Status Prepare(PrepareContext& context, Params& params) {
    const Shape& y = context.input(kY).shape;
    const Shape& down = context.input(kDown).shape;
    params = {static_cast<int>(y.size()) / y.back(), down[1], y.back(), down[0]};
    if (context.per_call(kX) && context.per_call(kY) && !context.per_call(kDown) &&
        !context.per_call(kUp))
      context.TakeAllCalls();
    for (const int index : {kX, kDown, kUp}) context.KeepInput(index);
    return {};
  }
#endif  // RONDO_COMPILER

  static void Forward(Frame& frame) {
    const auto [rows, in, out, rank] = frame.params<Params>();
    std::copy_n(frame.input<T>(kY), rows * frame.calls() * out, frame.output<T>(0));
    LowRankProducts<T>(frame, kDown, rank, in, 0, out)
        .Forward(rows * frame.calls(), {frame.input<T>(kX), in}, {frame.output<T>(0), out});
  }

  static void Backward(Frame& frame) {
    const auto [rows, in, out, rank] = frame.params<Params>();
    const int all_rows = rows * frame.calls();
    const LowRankProducts<T> adapter(frame, kDown, rank, in, 0, out);
    const T* const gradient = frame.output_gradient<T>(0);
    adapter.AddGradients(all_rows, {frame.input<T>(kX), in}, {gradient, out});
    if (T* dx = frame.input_gradient<T>(kX)) adapter.Backward(all_rows, {gradient, out}, {dx, in});
    if (T* dy = frame.input_gradient<T>(kY)) kernels::Add(gradient, dy, dy, all_rows * out);
  }
};

}  // namespace

RONDO_DEFINE_OP(LowRank, LowRank);

}  // namespace rondo
