// A cell takes a block of units from the products to the new state without leaving the registers.

#include "kernels/cells.h"

#include <limits>

#include "kernels/activation.h"

#define RONDO_KERNEL_FILE "kernels/cells.cc"
#include "kernels/foreach_target.h"
// The rest is compiled once per target.
#include "kernels/blocks-inl.h"
#include "kernels/math-inl.h"

RONDO_BEGIN_TARGET

// With its argument, its square and a sum, a curve of this many vectors fills sixteen registers.
constexpr int kForwardVectors = 4;

template <class B>
[[gnu::noinline, gnu::cold]] void ActivateOther(const Gate& f, B& x) {
  if (f.clip > 0) x = Bound(x, Splat<B>(-f.clip), Splat<B>(f.clip));
  auto* values = reinterpret_cast<Scalar<B>*>(&x);
  kernels::Activate(f.function, values, values, kLanes<B>);
}

template <class B>
[[gnu::noinline]] B SquashApart(const SCurve& curve, B x, float low, float high) {
  return Squash(curve, x, low, high);
}

template <class B>
RONDO_INLINE B SquashInCell(const Gate& f, B x) {
  if constexpr (std::is_same_v<B, float>) {
    // One lane pays for each bound with a comparison of its own. Most arguments need none.
    if (std::bit_cast<std::uint32_t>(f.clip) == 0 && x * x < f.curve().calm_square) [[likely]]
      return Fit(f.curve(), x, x * x);
    return SquashApart(f.curve(), x, f.low, f.high);
  } else {
    return Squash(f.curve(), x, f.low, f.high);
  }
}

// Returns f(x), and writes what the backward pass needs to `saved`.
template <class At, class B>
RONDO_INLINE B Open(const Gate& f, At at, B x, Scalar<B>* saved) {
  if (AllCellsAreUsual() || f.form == Gate::Form::kCurve) [[likely]] {
    x = SquashInCell(f, x);
  } else if (f.form == Gate::Form::kRamp) {
    x = Bound(MulAdd(Splat<B>(f.slope), x, Splat<B>(f.shift)), Splat<B>(f.low), Splat<B>(f.high));
  } else {
    at.Store(x, saved);
    B y = x;  // Only this copy has an address.
    ActivateOther(f, y);
    return y;
  }
  at.Store(x, saved);
  return x;
}

// W x + b + U h + c for the gate whose block starts at `first`.
template <class At, class T>
RONDO_INLINE auto Argument(At at, const CellStep<T>& step, std::ptrdiff_t first) {
  return at.Load(step.record + first) + at.Load(step.recurrent + first);
}

template <class At, class B, class T>
RONDO_INLINE void WriteHidden(At at, const B& h, const CellStep<T>& step) {
  at.Store(h, step.next_hidden);
  if (step.sequence != nullptr) at.Store(h, step.sequence);
}

// n = g(argument), h' = z h + (1 - z) n
template <class At, class B, class T>
RONDO_INLINE void Blend(const Cell& cell, const CellStep<T>& step, At at, B z, const B& argument,
                        T* saved) {
  if (cell.update_admits) [[unlikely]]
    z = Splat<B>(1) - z;
  B n = Open(cell.candidate, at, argument, saved);
  WriteHidden(at, MulAdd(Splat<B>(1) - z, n, z * at.Load(step.hidden)), step);
}

template <class At, class T>
RONDO_INLINE void GruStepBlock(At at, const Cell& cell, const CellStep<T>& step) {
  const std::ptrdiff_t units = cell.units;
  // The candidate waits for r, so r goes first and z fills the wait.
  auto r = Open(cell.gate, at, Argument(at, step, units), step.record + units);
  auto from_state = at.Load(step.recurrent + 2 * units);
  at.Store(from_state, step.record + 3 * units);
  auto argument = MulAdd(r, from_state, at.Load(step.record + 2 * units));
  auto z = Open(cell.gate, at, Argument(at, step, 0), step.record);
  Blend(cell, step, at, z, argument, step.record + 2 * units);
}

template <class At, class T>
RONDO_INLINE void GruResetStepBlock(At at, const Cell& cell, const CellStep<T>& step) {
  const std::ptrdiff_t units = cell.units;
  auto r = Open(cell.gate, at, Argument(at, step, units), step.record + units);
  at.Store(r * at.Load(step.hidden), step.record + 3 * units);
}

template <class At, class T>
RONDO_INLINE void GruBlendStepBlock(At at, const Cell& cell, const CellStep<T>& step) {
  const std::ptrdiff_t units = cell.units;
  auto z = Open(cell.gate, at, Argument(at, step, 0), step.record);
  Blend(cell, step, at, z, Argument(at, step, 2 * units), step.record + 2 * units);
}

template <class At, class T>
RONDO_INLINE void LstmStepBlock(At at, const Cell& cell, const CellStep<T>& step) {
  const std::ptrdiff_t units = cell.units;
  using B = decltype(at.Load(step.record));
  const auto open = [&](int gate, int peephole, const T* memory) RONDO_LAMBDA {
    B argument = Argument(at, step, gate * units);
    if (step.peepholes != nullptr)
      argument = MulAdd(at.Load(step.peepholes + peephole * units), at.Load(memory), argument);
    return Open(cell.gate, at, argument, step.record + gate * units);
  };
  B i = open(0, 0, step.memory), f = open(1, 1, step.memory);
  if (cell.derives_input) i = Splat<B>(1) - f;
  if (cell.derives_forget) f = Splat<B>(1) - i;
  B kept = f * at.Load(step.memory);
  B g = Open(cell.candidate, at, Argument(at, step, 2 * units), step.record + 2 * units);
  B s = MulAdd(i, g, kept);
  if (cell.memory_clip > 0) s = Bound(s, Splat<B>(-cell.memory_clip), Splat<B>(cell.memory_clip));
  at.Store(s, step.next_memory);
  B o = open(3, 2, step.next_memory);
  WriteHidden(at, o * Open(cell.output, at, s, step.record + 4 * units), step);
}

template <class At, class T>
RONDO_INLINE void RnnStepBlock(At at, const Cell& cell, const CellStep<T>& step) {
  WriteHidden(at, Open(cell.candidate, at, Argument(at, step, 0), step.record), step);
}

RONDO_CELL_OVER_BLOCKS(GruStep, CellStep, kForwardVectors)
RONDO_CELL_OVER_BLOCKS(GruResetStep, CellStep, kForwardVectors)
RONDO_CELL_OVER_BLOCKS(GruBlendStep, CellStep, kForwardVectors)
RONDO_CELL_OVER_BLOCKS(LstmStep, CellStep, kForwardVectors)
RONDO_CELL_OVER_BLOCKS(RnnStep, CellStep, kForwardVectors)

RONDO_END_TARGET

#if RONDO_ONCE
namespace rondo::kernels {

#if RONDO_COMPILER
namespace {

Gate Unclipped(const Activation& function) {
  using Form = Gate::Form;
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  const auto ramp = [&](float slope, float shift, float low, float high) {
    return Gate{Form::kRamp, function, 0, false, slope, shift, low, high};
  };
  switch (function.kind) {
    case ActivationKind::kSigmoid:
      return {.form = Form::kCurve, .low = 0, .high = 1};
    case ActivationKind::kTanh:
      return {.form = Form::kCurve, .is_tanh = true, .low = -1, .high = 1};
    case ActivationKind::kLinear:
      return ramp(1, 0, -kInfinity, kInfinity);
    case ActivationKind::kRelu:
      return ramp(1, 0, 0, kInfinity);
    case ActivationKind::kHardSigmoid:
      return ramp(function.alpha, function.beta, 0, 1);
    case ActivationKind::kClamp:
      return ramp(1, 0, function.alpha, function.beta);
    default:
      return {Form::kOther, function};
  }
}

}  // namespace

Gate Gate::Of(const Activation& function, float clip) {
  Gate gate = Unclipped(function);
  if (!(clip > 0)) return gate;
  float ends[] = {-clip, clip};
  Activate(function, ends, ends, 2);
  gate.clip = clip;
  gate.low = std::min(ends[0], ends[1]);
  gate.high = std::max(ends[0], ends[1]);
  return gate;
}
#endif  // RONDO_COMPILER

#define RONDO_DEFINE_STEP(name)     \
  template <class T>                \
  CellKernel<T> name() {            \
    return RONDO_DISPATCH(T, name); \
  }                                 \
  RONDO_INSTANCES(CellKernel, name)
RONDO_DEFINE_STEP(GruStep);
RONDO_DEFINE_STEP(GruResetStep);
RONDO_DEFINE_STEP(GruBlendStep);
RONDO_DEFINE_STEP(LstmStep);
RONDO_DEFINE_STEP(RnnStep);

}  // namespace rondo::kernels
#endif  // RONDO_ONCE
