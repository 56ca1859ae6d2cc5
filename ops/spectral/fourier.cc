// DFT and STFT. A last axis of 2 holds complex numbers and one of 1 reals, as in ONNX.
//
//   DFT:   x [...,n,1 or 2], length?               -> [...,bins,2], or [...,length,1]
//   STFT:  x [B,n,1 or 2], step, window?, length?  -> [B,frames,bins,2]
//
// A DFT is an STFT of one frame, which is cut or filled with zeros to its length.

#include <algorithm>
#include <cstdint>

#include "ops/attributes.h"
#include "ops/common/element.h"
#include "ops/common/validate.h"
#include "ops/define_op.h"
#include "ops/spectral/fft.h"

namespace rondo {
namespace {

constexpr int kStftWindow = 2;

struct FourierParams {
  FftPlan plan;
  DftAttributes form;
  std::int32_t signals;
  std::int32_t positions;  // Of a signal.
  std::int32_t frames;
  std::int32_t step;
  std::int32_t taken;  // The positions that a frame reads.
  std::int32_t bins;   // The positions of its result.
  std::int32_t x_parts;
  std::int32_t y_parts;
  std::int32_t table;  // Buffers.
  std::int32_t work;
  std::int32_t backward_work;
};

#if RONDO_COMPILER
constexpr int kLongestTransform = 1 << 24;

// `fallback` if the input is absent.
Result<int> PositiveCount(const NodeView& node, int index, std::int64_t fallback,
                          const char* name) {
  std::int64_t count = fallback;
  if (node.has_input(index)) {
    RONDO_ASSIGN(const std::vector<std::int64_t> given, CountedInts(node, index, 1));
    count = given[0];
  }
  if (count < 1 || count > kLongestTransform) {
    return InvalidFile("its %s is %d; expected 1 to %d", name, SaturateToInt(count),
                       kLongestTransform);
  }
  return static_cast<int>(count);
}

// All but the buffers.
Result<FourierParams> FourierGeometry(const NodeView& node) {
  const bool slides = node.op() == OpCode::kStft;
  RONDO_TRY(slides ? node.ExpectInputs(2, 2) : node.ExpectInputs(1, 1));
  RONDO_TRY(slides ? ExpectRank(node, 0, 3, 3) : ExpectRank(node, 0, 2));
  const Shape& x = node.input(0).shape;
  const auto form = node.attributes<DftAttributes>();
  const bool to_real = form.onesided && form.inverse;
  const int positions = x[x.rank() - 2], parts = x.back();
  if (form.onesided ? parts != (to_real ? 2 : 1) : parts != 1 && parts != 2) {
    return InvalidFile("its input is %s; expected a last axis of %s", x.ToString().c_str(),
                       to_real         ? "2"
                       : form.onesided ? "1"
                                       : "1 or 2");
  }
  if (slides && form.inverse) return InvalidFile("it has no inverse");

  const bool windowed = node.has_input(kStftWindow);
  std::int64_t usual = to_real ? 2 * (std::int64_t{positions} - 1) : positions;
  if (windowed) usual = static_cast<std::int64_t>(node.input(kStftWindow).shape.size());
  RONDO_ASSIGN(const int length, PositiveCount(node, slides ? 3 : 1, usual, "length"));
  RONDO_TRY(node.ExpectShape(kStftWindow, {length}));
  FourierParams params = {.plan = FftPlan::For(length, form.onesided),
                          .form = form,
                          .signals = Product(x, 0, x.rank() - 2),
                          .positions = positions,
                          .frames = 1,
                          .taken = std::min(positions, to_real ? length / 2 + 1 : length),
                          .bins = form.onesided && !to_real ? length / 2 + 1 : length,
                          .x_parts = parts,
                          .y_parts = to_real ? 1 : 2};
  if (!slides) return params;
  if (positions < length)
    return InvalidFile("its signal has %d samples, and a frame %d", positions, length);
  RONDO_ASSIGN(params.step, PositiveCount(node, 1, 0, "step"));
  params.frames = (positions - length) / params.step + 1;
  return params;
}
#endif  // RONDO_COMPILER

template <class T>
struct Fourier {
  using Params = FourierParams;
  using Z = Complex<T>;

#if RONDO_COMPILER
  static constexpr OpTraits Traits(OpCode /*op*/) { return {.tiny = Tiny::kPasses}; }

  static Result<AxisMap> MapAxis(const NodeView& node, const AxisQuery& query) {
    const int summed = node.input(0).shape.rank() - 2;
    if (query.input != 0) return AxisMap{};
    if (node.op() == OpCode::kDft || query.axis != summed)
      return AxisMap::KeptIf(query.axis < summed, query.axis);
    RONDO_ASSIGN(const Params params, FourierGeometry(node));
    return AxisMap::Through(WindowAxis{.pixels = params.positions,
                                       .stops = params.frames,
                                       .taps = params.taken,
                                       .stride = params.step},
                            summed);
  }

  static Status Infer(InferContext& context) {
    RONDO_ASSIGN(const Params params, FourierGeometry(context));
    RONDO_TRY(context.ExpectType(0, DType::kFloat32));
    RONDO_TRY(context.ExpectType(kStftWindow, DType::kFloat32));
    Shape y = context.input(0).shape;
    y[y.rank() - 2] = params.bins;
    y[y.rank() - 1] = params.y_parts;
    if (context.op() == OpCode::kStft) y = {params.signals, params.frames, params.bins, 2};
    return context.SetOutput(0, DType::kFloat32, y);
  }

  static Work WorkOf(const NodeView& node) {
    const Params params = *FourierGeometry(node);
    Work products = 0;
    for (int rest = params.plan.size; rest > 1; rest /= FftRadix(rest))
      products += Work{4} * FftRadix(rest) * params.plan.size * (params.plan.convolves() ? 2 : 1);
    return WorkWithProducts(node, products * params.signals * params.frames);
  }

  static Status Prepare(PrepareContext& context, Params& params) {
    RONDO_ASSIGN(params, FourierGeometry(context));
    const std::size_t work_bytes = sizeof(Z) * params.plan.work_size();
    params.table = context.AddBuffer(BufferKind::kPacked, sizeof(Z) * params.plan.table_size());
    params.work = context.AddBuffer(BufferKind::kScratch, work_bytes);
    if (!context.has_backward()) return {};
    params.backward_work = context.AddBuffer(BufferKind::kBackwardScratch, work_bytes);
    if (context.has_input(kStftWindow)) context.KeepInput(kStftWindow);
    if (context.needs_gradient(kStftWindow)) context.KeepInput(0);
    return {};
  }
#endif  // RONDO_COMPILER

  static void Pack(Frame& frame) {
    const auto& params = frame.params<Params>();
    Fft<T>::FillTable(params.plan, frame.buffer<Z>(params.table));
  }

  // Calls use(where the frame starts in x, where in y).
  template <class Use>
  static void ForEachFrame(const Params& params, Use use) {
    for (int signal = 0; signal < params.signals; ++signal) {
      for (int i = 0; i < params.frames; ++i) {
        use((signal * params.positions + i * params.step) * params.x_parts,
            (signal * params.frames + i) * params.bins * params.y_parts);
      }
    }
  }

  static Z At(const T* values, int parts, int index) {
    return parts == 1 ? Z{values[index], 0} : Z{values[2 * index], values[2 * index + 1]};
  }
  static T ScaleOf(const Params& params) {
    return params.form.inverse ? T{1} / static_cast<T>(params.plan.length) : 1;
  }

  // A one-sided transform goes from reals to bins, or with `inverse` back.
  template <class Load, class Store>
  static void Apply(const Fft<T>& fft, bool onesided, bool inverse, Load load, Store store) {
    if (!onesided) return fft.Transform(inverse, load, store);
    if (!inverse) return fft.ToHalfSpectrum([&](int n) { return load(n).re; }, store);
    fft.FromHalfSpectrum(load, [&](int n, T value) { store(n, Z{value, 0}); });
  }

  static void Forward(Frame& frame) {
    const Params params = frame.params<Params>();
    const Fft<T> fft(params.plan, frame.buffer<Z>(params.table), frame.buffer<Z>(params.work));
    const T* window = frame.input<T>(kStftWindow);
    const T scale = ScaleOf(params);
    ForEachFrame(params, [&](int from, int to) {
      const T* x = frame.input<T>(0) + from;
      T* y = frame.output<T>(0) + to;
      const auto load = [&](int n) {
        if (n >= params.taken) return Z{0, 0};
        return At(x, params.x_parts, n) * (window == nullptr ? scale : window[n]);
      };
      const auto store = [&](int k, Z value) {
        y[params.y_parts * k] = value.re;
        if (params.y_parts == 2) y[2 * k + 1] = value.im;
      };
      Apply(fft, params.form.onesided, params.form.inverse, load, store);
    });
  }

  // The adjoint of a transform is the one in the other direction. A one-sided inverse counts twice
  // each bin that has a mirror image, which a one-sided forward transform does not.
  static void Backward(Frame& frame) {
    const Params params = frame.params<Params>();
    const Fft<T> fft(params.plan, frame.buffer<Z>(params.table),
                     frame.buffer<Z>(params.backward_work));
    const bool onesided = params.form.onesided, inverse = params.form.inverse;
    const auto mirrored = [&](int k) { return onesided && k > 0 && 2 * k < params.plan.length; };
    const T* window = frame.input<T>(kStftWindow);
    T* dx = frame.input_gradient<T>(0);
    T* d_window = frame.input_gradient<T>(kStftWindow);
    const T scale = ScaleOf(params);
    ForEachFrame(params, [&](int from, int to) {
      const T* dy = frame.output_gradient<T>(0) + to;
      const auto load = [&](int k) {
        return At(dy, params.y_parts, k) * (!inverse && mirrored(k) ? T{0.5} : scale);
      };
      const auto store = [&](int n, Z value) {
        if (n >= params.taken) return;
        if (d_window != nullptr)
          d_window[n] += (value * At(frame.input<T>(0) + from, params.x_parts, n).conjugate()).re;
        if (dx == nullptr) return;
        const T weight = window != nullptr ? window[n] : inverse && mirrored(n) ? T{2} : T{1};
        dx[from + params.x_parts * n] += weight * value.re;
        if (params.x_parts == 2) dx[from + 2 * n + 1] += weight * value.im;
      };
      Apply(fft, onesided, !inverse, load, store);
    });
  }
};

}  // namespace

RONDO_DEFINE_OP(Dft, Fourier);
RONDO_DEFINE_OP(Stft, Fourier);

}  // namespace rondo
