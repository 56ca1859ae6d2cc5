// A cell is a few short passes over a row rather than one long one. The vectors of a pass are
// independent and its code is brief, so the core overlaps several and hides their latency.

#include "kernels/cells.h"

#include <limits>

#include "kernels/activation.h"

#define RONDO_KERNEL_FILE "kernels/cells.cc"
#include "kernels/foreach_target.h"
#include "kernels/math-inl.h"

RONDO_BEGIN_TARGET

// y = f(x), for an f that is not smooth.
template <class V, class T = Scalar<V>>
[[gnu::noinline]] void ActivateClipped(const ClippedActivation& f, const T* x, T* y, int n) {
  if (f.clip > 0) {
    const V low = Splat<V>(-f.clip), high = Splat<V>(f.clip);
    ForEach<V>(n, [&](auto at) RONDO_LAMBDA { at.Store(Bound(at.Load(x), low, high), y); });
    x = y;
  }
  kernels::Activate(f.function, x, y, n);
}

// Calls use(at, f(argument(at))) over n elements, and writes what the backward pass needs to
// `saved`. May overwrite `scratch`, but only after the arguments are read.
template <class V, class Argument, class Use, class T = Scalar<V>>
RONDO_INLINE void Pass(const ClippedActivation& f, int n, T* saved, T* scratch,
                       const Argument& argument, const Use& use) {
  if (f.is_smooth()) [[likely]] {
    const SCurve& curve = f.function.kind == ActivationKind::kSigmoid ? kSigmoidCurve : kTanhCurve;
    constexpr int kGroup = 4;
    int done = 0;
    for (; !OneLane<V> && done + kGroup * kLanes<V> <= n; done += kGroup * kLanes<V>) {
      const auto at = [=](int i)
                          RONDO_LAMBDA { return Whole<V>{std::ptrdiff_t{done} + i * kLanes<V>}; };
      V y[kGroup];
      RONDO_UNROLLED for (int i = 0; i < kGroup; ++i) y[i] = argument(at(i));
      Squash(curve, y);
      RONDO_UNROLLED for (int i = 0; i < kGroup; ++i) {
        at(i).Store(y[i], saved);
        use(at(i), y[i]);
      }
    }
    ForEach<V>(done, n, [&](auto at) RONDO_LAMBDA {
      V y[] = {argument(at)};
      Squash(curve, y);
      at.Store(y[0], saved);
      use(at, y[0]);
    });
  } else {
    ForEach<V>(n, [&](auto at) RONDO_LAMBDA { at.Store(argument(at), saved); });
    ActivateClipped<V>(f, saved, scratch, n);
    ForEach<V>(n, [&](auto at) RONDO_LAMBDA { use(at, at.Load(scratch)); });
  }
}

// recurrent = f(record + recurrent)
template <class V, class T = Scalar<V>>
RONDO_INLINE void OpenGates(const ClippedActivation& f, int n, T* record, T* recurrent) {
  Pass<V>(
      f, n, record, recurrent,
      [=](auto at) RONDO_LAMBDA { return at.Load(record) + at.Load(recurrent); },
      [=](auto at, V gate) RONDO_LAMBDA { at.Store(gate, recurrent); });
}

// Where one row's h' goes.
template <class T>
struct Outlet {
  RONDO_INLINE Outlet(const CellStep<T>& step, int row)
      : state(step.after.hidden[row]), sequence(step.sequence.From(row).data) {}

  template <class At, class V>
  RONDO_INLINE void Write(At at, V h) const {
    at.Store(h, state);
    if (sequence != nullptr) at.Store(h, sequence);
  }

  T* state;
  T* sequence;
};

// n = g(argument), h' = z h + (1 - z) n
template <class V, class Argument, class T = Scalar<V>>
RONDO_INLINE void Blend(const Cell& cell, const CellStep<T>& step, int row,
                        const Argument& argument) {
  const int units = cell.units;
  T* z = step.recurrent[row];
  const T* h = step.before.hidden[row];
  const Outlet<T> outlet(step, row);
  Pass<V>(cell.candidate, units, step.records[row] + 2 * units, z + 2 * units, argument,
          [=](auto at, V n) RONDO_LAMBDA {
            const V keep = at.Load(z);
            outlet.Write(at, MulAdd(Splat<V>(1) - keep, n, keep * at.Load(h)));
          });
}

template <class V, class T = Scalar<V>>
void GruStep(const Cell& cell, const CellStep<T>& step) {
  const int units = cell.units;
  for (int row = 0; row < step.rows; ++row) {
    OpenGates<V>(cell.gate, 2 * units, step.records[row], step.recurrent[row]);
  }
  for (int row = 0; row < step.rows; ++row) {
    T* record = step.records[row];
    const T* recurrent = step.recurrent[row];
    Blend<V>(cell, step, row, [=](auto at) RONDO_LAMBDA {
      const V from_state = at.Load(recurrent + 2 * units);
      at.Store(from_state, record + 3 * units);
      return MulAdd(at.Load(recurrent + units), from_state, at.Load(record + 2 * units));
    });
  }
}

template <class V, class T = Scalar<V>>
void GruResetStep(const Cell& cell, const CellStep<T>& step) {
  const int units = cell.units;
  for (int row = 0; row < step.rows; ++row) {
    T* record = step.records[row];
    T* recurrent = step.recurrent[row];
    const T* h = step.before.hidden[row];
    OpenGates<V>(cell.gate, 2 * units, record, recurrent);
    ForEach<V>(units, [=](auto at) RONDO_LAMBDA {
      at.Store(at.Load(recurrent + units) * at.Load(h), record + 3 * units);
    });
  }
}

template <class V, class T = Scalar<V>>
void GruBlendStep(const Cell& cell, const CellStep<T>& step) {
  for (int row = 0; row < step.rows; ++row) {
    const T* from_input = step.records[row] + 2 * cell.units;
    const T* from_state = step.recurrent[row] + 2 * cell.units;
    Blend<V>(cell, step, row,
             [=](auto at) RONDO_LAMBDA { return at.Load(from_input) + at.Load(from_state); });
  }
}

// argument += peepholes memory
template <class V, class T = Scalar<V>>
[[gnu::noinline]] void Peep(const T* peepholes, const T* memory, T* argument, int n) {
  ForEach<V>(n, [=](auto at) RONDO_LAMBDA {
    at.Store(MulAdd(at.Load(peepholes), at.Load(memory), at.Load(argument)), argument);
  });
}

template <class V, class T = Scalar<V>>
void LstmStep(const Cell& cell, const CellStep<T>& step) {
  const int units = cell.units;
  const V one = Splat<V>(1);
  const T limit = cell.memory_clip > 0 ? cell.memory_clip : std::numeric_limits<T>::infinity();
  for (int row = 0; row < step.rows; ++row) {
    T* record = step.records[row];
    T* i = step.recurrent[row];
    T *f = i + units, *g = f + units, *o = g + units;
    const T* s = step.before.memory[row];
    T* next_s = step.after.memory[row];
    if (step.peepholes != nullptr) {
      Peep<V>(step.peepholes, s, i, units);
      Peep<V>(step.peepholes + units, s, f, units);
    }
    OpenGates<V>(cell.gate, 2 * units, record, i);
    Pass<V>(
        cell.candidate, units, record + 2 * units, g,
        [&](auto at) RONDO_LAMBDA { return at.Load(record + 2 * units) + at.Load(g); },
        [&](auto at, V candidate) RONDO_LAMBDA {
          const V input = cell.derives_input ? one - at.Load(f) : at.Load(i);
          const V forget = cell.derives_forget ? one - input : at.Load(f);
          const V sum = MulAdd(input, candidate, forget * at.Load(s));
          at.Store(Bound(sum, Splat<V>(-limit), Splat<V>(limit)), next_s);
        });
    if (step.peepholes != nullptr) Peep<V>(step.peepholes + 2 * units, next_s, o, units);
    OpenGates<V>(cell.gate, units, record + 3 * units, o);
    const Outlet<T> outlet(step, row);
    Pass<V>(
        cell.output, units, record + 4 * units, g,
        [&](auto at) RONDO_LAMBDA { return at.Load(next_s); },
        [&](auto at, V y) RONDO_LAMBDA { outlet.Write(at, at.Load(o) * y); });
  }
}

template <class V, class T = Scalar<V>>
void RnnStep(const Cell& cell, const CellStep<T>& step) {
  for (int row = 0; row < step.rows; ++row) {
    T* record = step.records[row];
    T* recurrent = step.recurrent[row];
    const Outlet<T> outlet(step, row);
    Pass<V>(
        cell.candidate, cell.units, record, recurrent,
        [=](auto at) RONDO_LAMBDA { return at.Load(record) + at.Load(recurrent); },
        [=](auto at, V h) RONDO_LAMBDA { outlet.Write(at, h); });
  }
}

RONDO_END_TARGET

#if RONDO_ONCE
namespace rondo::kernels {

#define RONDO_DEFINE_STEP(name)                            \
  template <class T>                                       \
  void name(const Cell& cell, const CellStep<T>& step) {   \
    RONDO_DISPATCH(T, name)(cell, step);                   \
  }                                                        \
  template void name(const Cell&, const CellStep<float>&); \
  template void name(const Cell&, const CellStep<double>&)
RONDO_DEFINE_STEP(GruStep);
RONDO_DEFINE_STEP(GruResetStep);
RONDO_DEFINE_STEP(GruBlendStep);
RONDO_DEFINE_STEP(LstmStep);
RONDO_DEFINE_STEP(RnnStep);

}  // namespace rondo::kernels
#endif  // RONDO_ONCE
