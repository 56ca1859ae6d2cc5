// FAKE_QUANT and DYNAMIC_FAKE_QUANT: what is left of x after it is quantised and dequantised again,
// as ONNX does that. Ties go to the even code.
//
// Rounding has no gradient, so a node that a gradient passes through only clamps.

#include "ops/elementwise/fake_quant.h"

#include <algorithm>
#include <cmath>

#include "ops/common/loop_nest.h"
#include "ops/define_op.h"

namespace rondo {
namespace {

// The value of a code.
float ValueOnGrid(const GridAttributes& grid, int code) {
  return static_cast<float>(code - grid.zero_point) * grid.scale;
}

// In float32 whatever T is, so that the gradient checker's two widths choose the same codes.
template <class T>
void RoundToGrid(const GridAttributes& grid, const T* x, T* y, int count) {
  const float low = ValueOnGrid(grid, grid.lowest);
  const float high = ValueOnGrid(grid, grid.highest);
  for (int i = 0; i < count; ++i)
    y[i] =
        std::clamp(std::nearbyint(static_cast<float>(x[i]) / grid.scale) * grid.scale, low, high);
}

template <class T>
struct FakeQuant {
  struct Params {
    int size;
    GridAttributes grid;
    bool rounds;
  };

  static void Forward(Frame& frame) {
    const auto& [size, grid, rounds] = frame.params<Params>();
    const T* x = frame.input<T>(0);
    T* y = frame.output<T>(0);
    if (rounds) return RoundToGrid(grid, x, y, size * frame.calls());
    const T low = ValueOnGrid(grid, grid.lowest);
    const T high = ValueOnGrid(grid, grid.highest);
    for (int i = 0; i < size * frame.calls(); ++i) y[i] = std::clamp(x[i], low, high);
  }

  // A saturated element has no gradient: quantisers leave out a ReLU that the range makes idle.
  static void Backward(Frame& frame) {
    const auto& [size, grid, rounds] = frame.params<Params>();
    const T* x = frame.input<T>(0);
    const T* dy = frame.output_gradient<T>(0);
    T* dx = frame.input_gradient<T>(0);
    const T low = ValueOnGrid(grid, grid.lowest);
    const T high = ValueOnGrid(grid, grid.highest);
    for (int i = 0; i < size * frame.calls(); ++i) {
      if (x[i] >= low && x[i] <= high) dx[i] += dy[i];
    }
  }

#if RONDO_COMPILER
  static Status Infer(InferContext& context) {
    constexpr int kMostCode = 1 << 16;
    RONDO_TRY(context.ExpectInputs(1));
    RONDO_TRY(context.ExpectType(0, DType::kFloat32));
    const auto [scale, zero_point, lowest, highest] = context.attributes<GridAttributes>();
    if (!(scale > 0) || std::isinf(scale))
      return InvalidFile("has a scale that is not a positive number");
    if (lowest < -kMostCode || zero_point < lowest || highest < zero_point || highest > kMostCode)
      return InvalidFile("has the zero point %d in codes from %d to %d", zero_point, lowest,
                         highest);
    return context.SetOutput(0, DType::kFloat32, context.input(0).shape);
  }

  static Status Prepare(PrepareContext& context, Params& params) {
    params = {static_cast<int>(context.input(0).shape.size()), context.attributes<GridAttributes>(),
              !context.has_backward()};
    context.KeepInput(0);
    TryTakeAllCalls(context);
    return {};
  }
#endif  // RONDO_COMPILER
};

// The grid has 256 codes, which span 0 and all elements of one call.
template <class T>
struct DynamicFakeQuant {
  struct Params {
    int size;
    bool rounds;
  };

  static void Forward(Frame& frame) {
    const auto [size, rounds] = frame.params<Params>();
    const T* x = frame.input<T>(0);
    T* y = frame.output<T>(0);
    float low = 0;
    float high = 0;
    for (int i = 0; rounds && i < size; ++i) {
      low = std::min(low, static_cast<float>(x[i]));
      high = std::max(high, static_cast<float>(x[i]));
    }
    GridAttributes grid = {.scale = (high - low) / 255};
    if (!std::isnormal(grid.scale)) {
      std::copy_n(x, size, y);
      return;
    }
    grid.zero_point = static_cast<int>(std::nearbyint(-low / grid.scale));
    RoundToGrid(grid, x, y, size);
  }

  static void Backward(Frame& frame) {
    const T* dy = frame.output_gradient<T>(0);
    T* dx = frame.input_gradient<T>(0);
    for (int i = 0; i < frame.params<Params>().size; ++i) dx[i] += dy[i];
  }

#if RONDO_COMPILER
  // Positions share only the size of the rounding error. A stream thus rounds each piece on a grid
  // of its own, as any runtime would that was given the pieces.
  static Result<AxisMap> MapAxis(const NodeView& /*node*/, const AxisQuery& query) {
    return AxisMap{AxisMap::kKept, query.axis};
  }

  static Status Infer(InferContext& context) {
    RONDO_TRY(context.ExpectInputs(1));
    RONDO_TRY(context.ExpectType(0, DType::kFloat32));
    return context.SetOutput(0, DType::kFloat32, context.input(0).shape);
  }

  static Status Prepare(PrepareContext& context, Params& params) {
    params = {static_cast<int>(context.input(0).shape.size()), !context.has_backward()};
    return {};
  }
#endif  // RONDO_COMPILER
};

}  // namespace

RONDO_DEFINE_OP(DynamicFakeQuant, DynamicFakeQuant);
RONDO_DEFINE_OP(FakeQuant, FakeQuant);

}  // namespace rondo
