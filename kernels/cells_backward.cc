// A gradient is named after its value: dz is the loss's derivative by z. Each kernel reads a
// position of the record in full before it writes there.

#include <limits>

#include "kernels/activation.h"
#include "kernels/cells.h"

#define RONDO_KERNEL_FILE "kernels/cells_backward.cc"
#include "kernels/foreach_target.h"
// The rest is compiled once per target.
#include "kernels/blocks-inl.h"

RONDO_BEGIN_TARGET

// More would not fit in the registers, and there is little latency to hide.
constexpr int kBackwardVectors = 3;

template <class B>
struct Opened {
  B value;
  B slope;
};

// Replaces the argument in `gate.value` by the value.
template <class B>
[[gnu::noinline, gnu::cold]] void ReplayOther(const Gate& f, Opened<B>& gate) {
  using T = Scalar<B>;
  const T limit = f.clip > 0 ? f.clip : std::numeric_limits<T>::infinity();
  B low = Splat<B>(-limit), high = Splat<B>(limit);
  B clip_slope = IfInside(gate.value, low, high, Splat<B>(1));
  gate = {Bound(gate.value, low, high), Splat<B>(0)};
  T* values = reinterpret_cast<T*>(&gate.value);
  kernels::ActivateBackward(f.function, values, reinterpret_cast<const T*>(&clip_slope),
                            reinterpret_cast<T*>(&gate.slope), kLanes<B>);
  kernels::Activate(f.function, values, values, kLanes<B>);
}

// From what the forward kernel left in the record.
template <class B>
RONDO_INLINE Opened<B> Recall(const Gate& f, const B& saved) {
  if (AllCellsAreUsual() || f.form == Gate::Form::kCurve) [[likely]] {
    // Sigmoid's slope is (1 - y) y, and tanh's is (1 - y) (y + 1).
    B slope = (Splat<B>(1) - saved) * (saved - Splat<B>(f.curve().bottom));
    if (f.clip > 0) [[unlikely]]
      return {saved, IfInside(saved, Splat<B>(f.low), Splat<B>(f.high), slope)};
    return {saved, slope};
  }
  if (f.form == Gate::Form::kRamp)
    return {saved, IfInside(saved, Splat<B>(f.low), Splat<B>(f.high), Splat<B>(f.slope))};
  Opened<B> gate = {saved, saved};
  ReplayOther(f, gate);
  return {gate.value, gate.slope};
}

// The gradient of h', which comes from the next step and from the sequence.
template <class At, class T>
RONDO_INLINE auto HiddenGradient(At at, const CellBackwardStep<T>& step) {
  auto carried = at.Load(step.hidden_gradient);
  return step.sequence_gradient == nullptr ? carried : carried + at.Load(step.sequence_gradient);
}

// Goes back through h' = z h + (1 - z) n, and returns the gradient of n's argument.
template <class At, class T>
RONDO_INLINE auto BlendBackward(const Cell& cell, const CellBackwardStep<T>& step, At at,
                                const T* saved_n) {
  using B = decltype(at.Load(saved_n));
  Opened<B> z = Recall(cell.gate, at.Load(step.record));
  if (cell.update_admits) [[unlikely]]
    z = {Splat<B>(1) - z.value, Splat<B>(0) - z.slope};
  Opened<B> n = Recall(cell.candidate, at.Load(saved_n));
  B per_dz = (at.Load(step.hidden) - n.value) * z.slope;
  B per_dn = (Splat<B>(1) - z.value) * n.slope;
  B dh = HiddenGradient(at, step);
  at.Store(dh * per_dz, step.record);
  at.Store(dh * z.value, step.hidden_gradient);
  return dh * per_dn;
}

template <class At, class T>
RONDO_INLINE void GruBackwardBlock(At at, const Cell& cell, const CellBackwardStep<T>& step) {
  const std::ptrdiff_t units = cell.units;
  T *reset = step.record + units, *candidate = reset + units, *from_state = candidate + units;
  auto dn = BlendBackward(cell, step, at, candidate);
  auto r = Recall(cell.gate, at.Load(reset));
  at.Store(dn * (at.Load(from_state) * r.slope), reset);
  at.Store(dn * r.value, candidate);
  at.Store(dn, from_state);
}

template <class At, class T>
RONDO_INLINE void GruBlendBackwardBlock(At at, const Cell& cell, const CellBackwardStep<T>& step) {
  T* candidate = step.record + 2 * cell.units;
  at.Store(BlendBackward(cell, step, at, candidate), candidate);
}

template <class At, class T>
RONDO_INLINE void GruResetBackwardBlock(At at, const Cell& cell, const CellBackwardStep<T>& step) {
  T* reset = step.record + cell.units;
  auto r = Recall(cell.gate, at.Load(reset));
  auto drh = at.Load(step.reset_gradient);
  at.Store(drh * (at.Load(step.hidden) * r.slope), reset);
  at.Store(MulAdd(drh, r.value, at.Load(step.hidden_gradient)), step.hidden_gradient);
}

template <class At, class T>
RONDO_INLINE void LstmBackwardBlock(At at, const Cell& cell, const CellBackwardStep<T>& step) {
  const std::ptrdiff_t units = cell.units;
  const T limit = cell.memory_clip > 0 ? cell.memory_clip : std::numeric_limits<T>::infinity();
  const T* p = step.peepholes;
  T* dp = step.peephole_gradient;
  using B = decltype(at.Load(p));
  B zero = Splat<B>(0), one = Splat<B>(1), low = Splat<B>(-limit), high = Splat<B>(limit);
  const auto recall = [&](const Gate& f, int block)
                          RONDO_LAMBDA { return Recall(f, at.Load(step.record + block * units)); };
  Opened<B> o = recall(cell.gate, 3), y = recall(cell.output, 4);
  B dh = HiddenGradient(at, step);
  B d_o = dh * (y.value * o.slope);
  at.Store(d_o, step.record + 3 * units);
  at.Store(zero, step.hidden_gradient);
  B ds = MulAdd(dh, o.value * y.slope, at.Load(step.memory_gradient));
  if (p != nullptr) ds = MulAdd(d_o, at.Load(p + 2 * units), ds);

  Opened<B> input = recall(cell.gate, 0), forget = recall(cell.gate, 1);
  Opened<B> g = recall(cell.candidate, 2);
  B i = cell.derives_input ? one - forget.value : input.value;
  B f = cell.derives_forget ? one - i : forget.value;
  B s = at.Load(step.memory), next_s = MulAdd(i, g.value, f * s);
  if (cell.memory_clip > 0) ds = IfInside(next_s, low, high, ds);
  const B di =
      cell.derives_input ? zero : ds * (cell.derives_forget ? g.value - s : g.value) * input.slope;
  const B df =
      cell.derives_forget ? zero : ds * (cell.derives_input ? s - g.value : s) * forget.slope;
  at.Store(di, step.record);
  at.Store(df, step.record + units);
  at.Store(ds * (i * g.slope), step.record + 2 * units);

  ds = ds * f;
  if (p != nullptr) ds = MulAdd(di, at.Load(p), MulAdd(df, at.Load(p + units), ds));
  at.Store(ds, step.memory_gradient);
  if (dp == nullptr) return;
  at.Store(MulAdd(di, s, at.Load(dp)), dp);
  at.Store(MulAdd(df, s, at.Load(dp + units)), dp + units);
  at.Store(MulAdd(d_o, Bound(next_s, low, high), at.Load(dp + 2 * units)), dp + 2 * units);
}

template <class At, class T>
RONDO_INLINE void RnnBackwardBlock(At at, const Cell& cell, const CellBackwardStep<T>& step) {
  auto slope = Recall(cell.candidate, at.Load(step.record)).slope;
  at.Store(HiddenGradient(at, step) * slope, step.record);
  at.Store(Splat<decltype(slope)>(0), step.hidden_gradient);
}

RONDO_CELL_OVER_BLOCKS(GruBackward, CellBackwardStep, kBackwardVectors)
RONDO_CELL_OVER_BLOCKS(GruBlendBackward, CellBackwardStep, kBackwardVectors)
RONDO_CELL_OVER_BLOCKS(GruResetBackward, CellBackwardStep, kBackwardVectors)
RONDO_CELL_OVER_BLOCKS(LstmBackward, CellBackwardStep, kBackwardVectors)
RONDO_CELL_OVER_BLOCKS(RnnBackward, CellBackwardStep, kBackwardVectors)

RONDO_END_TARGET

#if RONDO_ONCE
namespace rondo::kernels {

#define RONDO_DEFINE_BACKWARD(name) \
  template <class T>                \
  CellBackwardKernel<T> name() {    \
    return RONDO_DISPATCH(T, name); \
  }                                 \
  RONDO_INSTANCES(CellBackwardKernel, name)
RONDO_DEFINE_BACKWARD(GruBackward);
RONDO_DEFINE_BACKWARD(GruResetBackward);
RONDO_DEFINE_BACKWARD(GruBlendBackward);
RONDO_DEFINE_BACKWARD(LstmBackward);
RONDO_DEFINE_BACKWARD(RnnBackward);

}  // namespace rondo::kernels
#endif  // RONDO_ONCE
