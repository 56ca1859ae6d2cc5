// COMPLEX_ABS: the magnitudes [...] of complex numbers [...,2].

#include <cmath>
#include <cstdint>

#include "ops/common/validate.h"
#include "ops/define_op.h"

namespace rondo {
namespace {

template <class T>
struct ComplexAbs {
  struct Params {
    std::int32_t count;
  };

#if RONDO_COMPILER
  static Result<AxisMap> MapAxis(const NodeView& node, const AxisQuery& query) {
    return AxisMap::KeptIf(query.axis < node.input(0).shape.rank() - 1, query.axis);
  }

  static Status Infer(InferContext& context) {
    RONDO_TRY(context.ExpectInputs(1));
    RONDO_TRY(context.ExpectType(0, DType::kFloat32));
    RONDO_TRY(ExpectRank(context, 0, 1));
    const Shape& x = context.input(0).shape;
    if (x.back() != 2)
      return InvalidFile("its input is %s; expected a last axis of 2", x.ToString().c_str());
    return context.SetOutput(0, DType::kFloat32, WithoutAxis(x, x.rank() - 1));
  }

  static Status Prepare(PrepareContext& context, Params& params) {
    params.count = static_cast<int>(context.output(0).shape.size());
    context.KeepInput(0);
    return {};
  }
#endif  // RONDO_COMPILER

  // hypot is slow, and needed only where a square leaves the range of T.
  static T Magnitude(const T* z) {
    const T power = z[0] * z[0] + z[1] * z[1];
    return std::isnormal(power) ? std::sqrt(power) : std::hypot(z[0], z[1]);
  }

  static void Forward(Frame& frame) {
    const T* x = frame.input<T>(0);
    T* y = frame.output<T>(0);
    for (int i = 0; i < frame.params<Params>().count; ++i) y[i] = Magnitude(x + 2 * i);
  }

  // dx = dy x / |x|. As in PyTorch and TensorFlow it is 0 at 0, which every bin of silence is.
  static void Backward(Frame& frame) {
    const T* x = frame.input<T>(0);
    const T* dy = frame.output_gradient<T>(0);
    T* dx = frame.input_gradient<T>(0);
    for (int i = 0; i < frame.params<Params>().count; ++i) {
      const T magnitude = Magnitude(x + 2 * i);
      if (magnitude == 0) continue;
      dx[2 * i] += dy[i] * (x[2 * i] / magnitude);
      dx[2 * i + 1] += dy[i] * (x[2 * i + 1] / magnitude);
    }
  }
};

}  // namespace

RONDO_DEFINE_OP(ComplexAbs, ComplexAbs);

}  // namespace rondo
