// AVERAGE_POOL_2D and MAX_POOL_2D. A window that holds only padding gives 0 and -infinity.

#include <algorithm>
#include <limits>

#include "kernels/broadcast.h"
#include "kernels/vector.h"
#include "ops/common/validate.h"
#include "ops/common/window.h"
#include "ops/define_op.h"

namespace rondo {
namespace {

struct PoolParams {
  Window window;
  int batch;
  int channels;
  bool count_padding;
};

// The window at one stop.
class Stop {
 public:
  Stop(const PoolParams& params, int image, int row, int column)
      : params_(params), image_(image), row_(row), column_(column) {}

  // Calls visit(offset of the pixel's channels in the input).
  template <class Visit>
  void ForEachPixel(Visit visit) const {
    const auto& [height, width] = params_.window;
    const IndexRange rows = height.TapsAt(row_);
    const IndexRange columns = width.TapsAt(column_);
    for (int i = rows.begin; i < rows.end; ++i) {
      const int line = (image_ * height.pixels + height.PixelAt(row_, i)) * width.pixels;
      for (int j = columns.begin; j < columns.end; ++j) {
        visit((line + width.PixelAt(column_, j)) * params_.channels);
      }
    }
  }

  // What each pixel weighs in the average.
  template <class T>
  T Weight() const {
    const auto count = [&](const WindowAxis& axis, int stop) {
      const int padded = axis.pixels + axis.pad_before + axis.pad_after;
      const IndexRange taps =
          params_.count_padding ? StepsWithin(stop * axis.stride, axis.dilation, axis.taps, padded)
                                : axis.TapsAt(stop);
      return static_cast<T>(std::max(taps.size(), 1));
    };
    return 1 / (count(params_.window.height, row_) * count(params_.window.width, column_));
  }

 private:
  const PoolParams& params_;
  int image_;
  int row_;
  int column_;
};

// Calls visit(stop, offset of its channels in the output).
template <class Visit>
void ForEachStop(const PoolParams& params, Visit visit) {
  int offset = 0;
  for (int image = 0; image < params.batch; ++image) {
    for (int row = 0; row < params.window.height.stops; ++row) {
      for (int column = 0; column < params.window.width.stops; ++column) {
        visit(Stop(params, image, row, column), offset);
        offset += params.channels;
      }
    }
  }
}

struct PoolRule {
  using Params = PoolParams;

#if RONDO_COMPILER
  static constexpr OpTraits Traits(OpCode /*op*/) {
    return {
        .family = Family::kPool, .keeps_scale = true, .tiny = Tiny::kPasses, .activation_input = 1};
  }

  static Result<AxisMap> MapAxis(const NodeView& node, const AxisQuery& query) {
    RONDO_ASSIGN(const Window window,
                 SlidingWindowOf(node, node.attributes<WindowAttributes>().size));
    return AxisMap::Through(window, query.axis);
  }

  static Status Infer(InferContext& context) {
    RONDO_TRY(context.ExpectInputs(1));
    RONDO_TRY(context.ExpectType(0, DType::kFloat32));
    RONDO_TRY(ExpectRank(context, 0, 4, 4));
    RONDO_ASSIGN(const Window window,
                 SlidingWindowOf(context, context.attributes<WindowAttributes>().size));
    const Shape& x = context.input(0).shape;
    return context.SetOutput(0, DType::kFloat32,
                             {x[0], window.height.stops, window.width.stops, x[3]});
  }

  static Work WorkOf(const NodeView& node) {
    const auto [height, width] = node.attributes<WindowAttributes>().size;
    const Shape& x = node.input(0).shape;
    const Work stops = ElementsOf(node.output(0)) / std::max(x[3], 1);
    const Work taps = stops * std::min(height, x[1]) * std::min(width, x[2]);
    return WorkWithProducts(node, taps * (4 * kElementWork + kReadWork * x[3]));
  }

  static Status Prepare(PrepareContext& context, Params& params) {
    const auto attributes = context.attributes<WindowAttributes>();
    RONDO_ASSIGN(const Window window, SlidingWindowOf(context, attributes.size));
    const Shape& x = context.input(0).shape;
    params = {window, x[0], x[3], attributes.count_padding};
    if (context.op() == OpCode::kMaxPool) context.KeepInput(0);
    return {};
  }
#endif  // RONDO_COMPILER
};

template <class T>
struct AveragePool : PoolRule {
  static void Forward(Frame& frame) {
    const auto& params = frame.params<Params>();
    const T* x = frame.input<T>(0);
    ForEachStop(params, [&](const Stop& stop, int to) {
      T* y = frame.output<T>(0) + to;
      std::fill_n(y, params.channels, T{0});
      stop.ForEachPixel([&](int from) { kernels::Add(y, x + from, y, params.channels); });
      kernels::Affine<T>(y, stop.Weight<T>(), 0, y, params.channels);
    });
  }

  static void Backward(Frame& frame) {
    const auto& params = frame.params<Params>();
    const T* dy = frame.output_gradient<T>(0);
    T* dx = frame.input_gradient<T>(0);
    ForEachStop(params, [&](const Stop& stop, int to) {
      const T weight = stop.Weight<T>();
      stop.ForEachPixel(
          [&](int from) { kernels::AddScaled(dy + to, weight, dx + from, params.channels); });
    });
  }
};

// NaN wins. The first of equal pixels takes the gradient.
template <class T>
struct MaxPool : PoolRule {
  static void Forward(Frame& frame) {
    const auto& params = frame.params<Params>();
    const int channels = params.channels;
    ForEachStop(params, [&](const Stop& stop, int to) {
      T* y = frame.output<T>(0) + to;
      std::fill_n(y, channels, -std::numeric_limits<T>::infinity());
      stop.ForEachPixel([&](int from) {
        kernels::Combine<T>(kernels::Combination::kMaximum, 1, channels, {y},
                            {frame.input<T>(0) + from}, y);
      });
    });
  }

  static void Backward(Frame& frame) {
    const auto& params = frame.params<Params>();
    const T* x = frame.input<T>(0);
    const T* dy = frame.output_gradient<T>(0);
    T* dx = frame.input_gradient<T>(0);
    ForEachStop(params, [&](const Stop& stop, int to) {
      for (int c = 0; c < params.channels; ++c) {
        int best = -1;
        stop.ForEachPixel([&](int from) {
          if (best < 0 || x[from + c] > x[best]) best = from + c;
        });
        if (best >= 0) dx[best] += dy[to + c];
      }
    });
  }
};

}  // namespace

RONDO_DEFINE_OP(AveragePool, AveragePool);
RONDO_DEFINE_OP(MaxPool, MaxPool);

}  // namespace rondo
