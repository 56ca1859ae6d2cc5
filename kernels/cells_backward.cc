// A gradient is named after its value: dz is the loss's derivative by z. Each kernel reads a
// position of the record in full before it writes there.

#include <limits>

#include "kernels/activation.h"
#include "kernels/cells.h"

#define RONDO_KERNEL_FILE "kernels/cells_backward.cc"
#include "kernels/foreach_target.h"
#include "kernels/simd-inl.h"

RONDO_BEGIN_TARGET

// The values and slopes of an f that is not smooth, from its arguments.
template <class V, class T = Scalar<V>>
[[gnu::noinline]] void ReplayForBackward(const ClippedActivation& f, const T* x, T* values,
                                         T* slopes, int n) {
  const T limit = f.clip > 0 ? f.clip : std::numeric_limits<T>::infinity();
  const V low = Splat<V>(-limit), high = Splat<V>(limit);
  ForEach<V>(n, [&](auto at) RONDO_LAMBDA {
    at.Store(IfInside(at.Load(x), low, high, Splat<V>(1)), values);  // The clip's own slope.
    at.Store(Splat<V>(0), slopes);
  });
  kernels::ActivateBackward(f.function, x, values, slopes, n);
  ForEach<V>(n, [&](auto at) RONDO_LAMBDA { at.Store(Bound(at.Load(x), low, high), values); });
  kernels::Activate(f.function, values, values, n);
}

// One block of a record, as the forward kernel left it.
template <class V, class T = Scalar<V>>
class SavedGate {
 public:
  RONDO_INLINE SavedGate(const ClippedActivation& f, const Cell& cell,
                         const CellBackwardStep<T>& step, int row, int block)
      : saved_(step.records[row] + block * cell.units),
        values_(saved_),
        floor_(f.function.kind == ActivationKind::kSigmoid ? 0 : -1) {
    if (f.is_smooth()) [[likely]]
      return;
    values_ = step.scratch + 2 * block * cell.units;
    slopes_ = values_ + cell.units;
    ReplayForBackward<V>(f, saved_, values_, slopes_, cell.units);
  }

  template <class At>
  RONDO_INLINE V Value(At at) const {
    return at.Load(values_);
  }

  // Sigmoid's slope is (1 - y) y, and tanh's is (1 - y) (y + 1).
  template <class At>
  RONDO_INLINE V Slope(At at, V y) const {
    return slopes_ == nullptr ? (Splat<V>(1) - y) * (y - Splat<V>(floor_)) : at.Load(slopes_);
  }

  template <class At>
  RONDO_INLINE void Overwrite(At at, V gradient) const {
    at.Store(gradient, saved_);
  }

 private:
  T* saved_;
  T* values_;
  T* slopes_ = nullptr;
  T floor_;
};

// One row's gradient of h', which comes from the next step and from the sequence.
template <class V, class T = Scalar<V>>
struct HiddenGradient {
  RONDO_INLINE HiddenGradient(const CellBackwardStep<T>& step, int row)
      : carried(step.gradient.hidden[row]), sequence(step.sequence_gradient.From(row).data) {}

  template <class At>
  RONDO_INLINE V Read(At at) const {
    return sequence == nullptr ? at.Load(carried) : at.Load(carried) + at.Load(sequence);
  }

  T* carried;
  const T* sequence;
};

// Goes back through h' = z h + (1 - z) n, and returns the gradient of n's argument.
template <class V, class At, class T = Scalar<V>>
RONDO_INLINE V BlendBackward(At at, const SavedGate<V>& update, const SavedGate<V>& candidate,
                             const T* h, const HiddenGradient<V>& gradient) {
  const V dh = gradient.Read(at), z = update.Value(at), n = candidate.Value(at);
  const V dn = dh * ((Splat<V>(1) - z) * candidate.Slope(at, n));
  update.Overwrite(at, dh * ((at.Load(h) - n) * update.Slope(at, z)));
  at.Store(dh * z, gradient.carried);
  return dn;
}

template <class V, class T = Scalar<V>>
void GruBackward(const Cell& cell, const CellBackwardStep<T>& step) {
  for (int row = 0; row < step.rows; ++row) {
    const SavedGate<V> update(cell.gate, cell, step, row, 0), reset(cell.gate, cell, step, row, 1);
    const SavedGate<V> candidate(cell.candidate, cell, step, row, 2);
    const HiddenGradient<V> gradient(step, row);
    const T* h = step.before.hidden[row];
    T* from_state = step.records[row] + 3 * cell.units;
    ForEach<V>(cell.units, [&](auto at) RONDO_LAMBDA {
      const V r = reset.Value(at);
      const V per_dn = at.Load(from_state) * reset.Slope(at, r);
      const V dn = BlendBackward(at, update, candidate, h, gradient);
      reset.Overwrite(at, dn * per_dn);
      candidate.Overwrite(at, dn * r);
      at.Store(dn, from_state);
    });
  }
}

template <class V, class T = Scalar<V>>
void GruBlendBackward(const Cell& cell, const CellBackwardStep<T>& step) {
  for (int row = 0; row < step.rows; ++row) {
    const SavedGate<V> update(cell.gate, cell, step, row, 0);
    const SavedGate<V> candidate(cell.candidate, cell, step, row, 2);
    const HiddenGradient<V> gradient(step, row);
    const T* h = step.before.hidden[row];
    ForEach<V>(cell.units, [&](auto at) RONDO_LAMBDA {
      candidate.Overwrite(at, BlendBackward(at, update, candidate, h, gradient));
    });
  }
}

template <class V, class T = Scalar<V>>
void GruResetBackward(const Cell& cell, const CellBackwardStep<T>& step) {
  for (int row = 0; row < step.rows; ++row) {
    const SavedGate<V> reset(cell.gate, cell, step, row, 1);
    const T* h = step.before.hidden[row];
    const T* drh = step.reset_gradient[row];
    T* dh = step.gradient.hidden[row];
    ForEach<V>(cell.units, [&](auto at) RONDO_LAMBDA {
      const V r = reset.Value(at);
      reset.Overwrite(at, at.Load(drh) * (at.Load(h) * reset.Slope(at, r)));
      at.Store(MulAdd(at.Load(drh), r, at.Load(dh)), dh);
    });
  }
}

template <class V, class T = Scalar<V>>
void LstmBackward(const Cell& cell, const CellBackwardStep<T>& step) {
  const int units = cell.units;
  const V zero = Splat<V>(0), one = Splat<V>(1);
  const T limit = cell.memory_clip > 0 ? cell.memory_clip : std::numeric_limits<T>::infinity();
  const V low = Splat<V>(-limit), high = Splat<V>(limit);
  const T* p = step.peepholes;
  T* dp = step.peephole_gradient;
  for (int row = 0; row < step.rows; ++row) {
    const SavedGate<V> input(cell.gate, cell, step, row, 0), forget(cell.gate, cell, step, row, 1);
    const SavedGate<V> candidate(cell.candidate, cell, step, row, 2);
    const SavedGate<V> outlet(cell.gate, cell, step, row, 3),
        squashed(cell.output, cell, step, row, 4);
    const HiddenGradient<V> gradient(step, row);
    const T* memory = step.before.memory[row];
    T* memory_gradient = step.gradient.memory[row];
    ForEach<V>(units, [&](auto at) RONDO_LAMBDA {
      const V i = cell.derives_input ? one - forget.Value(at) : input.Value(at);
      const V f = cell.derives_forget ? one - i : forget.Value(at);
      const V g = candidate.Value(at), o = outlet.Value(at), y = squashed.Value(at);
      const V s = at.Load(memory), next_s = MulAdd(i, g, f * s);

      const V dh = gradient.Read(at);
      const V d_o = dh * (y * outlet.Slope(at, o));
      V ds = MulAdd(dh, o * squashed.Slope(at, y), at.Load(memory_gradient));
      if (p != nullptr) ds = MulAdd(d_o, at.Load(p + 2 * units), ds);
      if (cell.memory_clip > 0) ds = IfInside(next_s, low, high, ds);
      const V di =
          cell.derives_input ? zero : ds * (cell.derives_forget ? g - s : g) * input.Slope(at, i);
      const V df =
          cell.derives_forget ? zero : ds * (cell.derives_input ? s - g : s) * forget.Slope(at, f);
      candidate.Overwrite(at, ds * (i * candidate.Slope(at, g)));
      input.Overwrite(at, di);
      forget.Overwrite(at, df);
      outlet.Overwrite(at, d_o);

      ds = ds * f;
      if (p != nullptr) ds = MulAdd(di, at.Load(p), MulAdd(df, at.Load(p + units), ds));
      at.Store(ds, memory_gradient);
      at.Store(zero, gradient.carried);
      if (dp == nullptr) return;
      at.Store(MulAdd(di, s, at.Load(dp)), dp);
      at.Store(MulAdd(df, s, at.Load(dp + units)), dp + units);
      at.Store(MulAdd(d_o, Bound(next_s, low, high), at.Load(dp + 2 * units)), dp + 2 * units);
    });
  }
}

template <class V, class T = Scalar<V>>
void RnnBackward(const Cell& cell, const CellBackwardStep<T>& step) {
  for (int row = 0; row < step.rows; ++row) {
    const SavedGate<V> h(cell.candidate, cell, step, row, 0);
    const HiddenGradient<V> gradient(step, row);
    ForEach<V>(cell.units, [&](auto at) RONDO_LAMBDA {
      h.Overwrite(at, gradient.Read(at) * h.Slope(at, h.Value(at)));
      at.Store(Splat<V>(0), gradient.carried);
    });
  }
}

RONDO_END_TARGET

#if RONDO_ONCE
namespace rondo::kernels {

#define RONDO_DEFINE_BACKWARD(name)                                \
  template <class T>                                               \
  void name(const Cell& cell, const CellBackwardStep<T>& step) {   \
    RONDO_DISPATCH(T, name)(cell, step);                           \
  }                                                                \
  template void name(const Cell&, const CellBackwardStep<float>&); \
  template void name(const Cell&, const CellBackwardStep<double>&)
RONDO_DEFINE_BACKWARD(GruBackward);
RONDO_DEFINE_BACKWARD(GruResetBackward);
RONDO_DEFINE_BACKWARD(GruBlendBackward);
RONDO_DEFINE_BACKWARD(LstmBackward);
RONDO_DEFINE_BACKWARD(RnnBackward);

}  // namespace rondo::kernels
#endif  // RONDO_ONCE
