// The element-wise part of one time step of a recurrent layer, for one row of the batch and
// T = float or double. ops/attributes.h has the equations. The matrix products around it are the
// caller's.
//
// A row has a record per step, in blocks of H elements. It comes in holding W x + b, and the
// forward kernel leaves in it what the backward one needs, which in turn writes the gradients of
// the gates' arguments over that:
//
//                      before     after forward    after backward
//   GRU, reset after   z r n -    z r n  Un h+cn   dz dr dn*r dn
//   GRU, reset before  z r n -    z r n  r*h       dz dr dn   r*h
//   LSTM               i f g o -  i f g o out(s')  di df dg do -
//   RNN                a          a                da

#ifndef RONDO_KERNELS_CELLS_H_
#define RONDO_KERNELS_CELLS_H_

#include <cstdint>

#include "base/activation.h"
#include "kernels/s_curve.h"

namespace rondo::kernels {

// An activation whose argument is first bounded to [-clip, clip], if `clip` is positive.
struct Gate {
  // The first two are computed in registers, and a record holds their value, from which their
  // slope follows. For kOther it holds the argument.
  enum class Form : std::uint8_t { kCurve, kRamp, kOther };

  static Gate Of(const Activation& function, float clip = 0);
  constexpr bool Is(const SCurve& whole) const {
    return form == Form::kCurve && &curve() == &whole && clip == 0;
  }

  constexpr const SCurve& curve() const { return is_tanh ? kTanhCurve : kSigmoidCurve; }

  Form form = Form::kOther;
  Activation function;
  float clip = 0;
  bool is_tanh = false;  // Or else a curve is the sigmoid.
  float slope = 1;       // A ramp is slope x + shift.
  float shift = 0;
  // The bounds of a curve or a ramp. Both are monotonic, so a clip only draws these in.
  float low = 0;
  float high = 0;
};

struct Cell {
  // Sigmoid for the gates and tanh for the rest, and no option.
  static constexpr Cell Usual(int units) {
    const Gate tanh = {.form = Gate::Form::kCurve, .is_tanh = true, .low = -1, .high = 1};
    return {units, {.form = Gate::Form::kCurve, .high = 1}, tanh, false, tanh};
  }
  constexpr bool is_usual() const {
    return gate.Is(kSigmoidCurve) && candidate.Is(kTanhCurve) && output.Is(kTanhCurve) &&
           !update_admits && !derives_forget && !derives_input && memory_clip == 0;
  }

  int units = 0;
  Gate gate;
  Gate candidate;
  bool update_admits = false;  // The GRU's: 1 - z takes the place of z.
  // The rest is the LSTM's.
  Gate output;
  float memory_clip = 0;
  bool derives_forget = false;  // f = 1 - i
  bool derives_input = false;   // i = 1 - f
};

// True only in a compiled model that has no other cells. The op that owns them works that out.
[[gnu::always_inline]] inline bool AllCellsAreUsual();
#if RONDO_COMPILER
inline bool AllCellsAreUsual() { return false; }
#endif  // RONDO_COMPILER

template <class T>
struct CellStep {
  T* record;
  const T* recurrent;  // U h + c
  const T* hidden;
  T* next_hidden;  // May be `hidden`.
  T* sequence;     // If present, receives h' too.
  // The LSTM's. Its memory is the cell state s, and the peepholes are optional.
  const T* memory;
  T* next_memory;  // May be `memory`.
  const T* peepholes;
};

// The functions below return the active target's kernel.
template <class T>
using CellKernel = void (*)(const Cell& cell, const CellStep<T>& step);

template <class T>
CellKernel<T> GruStep();
// With the reset before the product, a step has two halves, and Un (r h) + cn goes between them.
template <class T>
CellKernel<T> GruResetStep();
template <class T>
CellKernel<T> GruBlendStep();
template <class T>
CellKernel<T> LstmStep();
template <class T>
CellKernel<T> RnnStep();

template <class T>
struct CellBackwardStep {
  T* record;
  const T* hidden;  // Before the step, as is `memory`.
  // Comes in as the gradient of h'. Leaves as that of h, still without the part that passes
  // through U. `memory_gradient` does likewise.
  T* hidden_gradient;
  const T* sequence_gradient;  // Optional.
  const T* reset_gradient;     // For GruResetBackward: that of r h.
  const T* memory;
  T* memory_gradient;
  const T* peepholes;
  T* peephole_gradient;  // Optional; added to.
};

template <class T>
using CellBackwardKernel = void (*)(const Cell& cell, const CellBackwardStep<T>& step);

template <class T>
CellBackwardKernel<T> GruBackward();
template <class T>
CellBackwardKernel<T> GruResetBackward();
template <class T>
CellBackwardKernel<T> GruBlendBackward();
template <class T>
CellBackwardKernel<T> LstmBackward();
template <class T>
CellBackwardKernel<T> RnnBackward();

}  // namespace rondo::kernels

#endif  // RONDO_KERNELS_CELLS_H_
