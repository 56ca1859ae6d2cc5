// The element-wise part of one time step of a recurrent layer, for T = float or double.
// ops/attributes.h has the equations. The matrix products around it are the caller's.
//
// Each row of the batch has a record per step, in blocks of H elements. It comes in holding
// W x + b, and the forward kernel leaves in it what the backward one needs, which in turn writes
// the gradients of the gates' arguments over that:
//
//                      before     after forward    after backward
//   GRU, reset after   z r n -    z r n  Un h+cn   dz dr dn*r dn
//   GRU, reset before  z r n -    z r n  r*h       dz dr dn   r*h
//   LSTM               i f g o -  i f g o out(s')  di df dg do -
//   RNN                a          a                da

#ifndef RONDO_KERNELS_CELLS_H_
#define RONDO_KERNELS_CELLS_H_

#include "base/activation.h"
#include "kernels/matmul.h"

namespace rondo::kernels {

// An activation whose argument is first bounded to [-clip, clip], if `clip` is positive.
struct ClippedActivation {
  Activation function;
  float clip = 0;

  // These two are computed in registers, and a record holds their value, from which their slope
  // follows. For any other it holds the argument.
  bool is_smooth() const {
    return !(clip > 0) &&
           (function.kind == ActivationKind::kSigmoid || function.kind == ActivationKind::kTanh);
  }
};

struct Cell {
  int units = 0;
  ClippedActivation gate;
  ClippedActivation candidate;
  // The rest is the LSTM's.
  ClippedActivation output;
  float memory_clip = 0;
  bool derives_forget = false;  // f = 1 - i
  bool derives_input = false;   // i = 1 - f
};

// What a layer carries from step to step. Only an LSTM has a memory, its cell state s.
template <class T>
struct State {
  Rows<T> hidden;
  Rows<T> memory;

  State From(std::ptrdiff_t row) const { return {hidden.From(row), memory.From(row)}; }
  operator State<const T>() const { return {hidden, memory}; }
};

template <class T>
struct CellStep {
  int rows = 0;
  Rows<T> records;
  Rows<T> recurrent;  // U h + c. The kernel uses it as scratch.
  State<const T> before;
  State<T> after;    // May be `before`.
  Rows<T> sequence;  // If present, receives h' too.
  const T* peepholes = nullptr;

  CellStep Row(int row) const {
    return {1,
            records.From(row),
            recurrent.From(row),
            before.From(row),
            after.From(row),
            sequence.From(row),
            peepholes};
  }
};

template <class T>
using CellKernel = void (*)(const Cell& cell, const CellStep<T>& step);

template <class T>
void GruStep(const Cell& cell, const CellStep<T>& step);
// With the reset before the product, a step has two halves, and Un (r h) + cn goes between them.
template <class T>
void GruResetStep(const Cell& cell, const CellStep<T>& step);
template <class T>
void GruBlendStep(const Cell& cell, const CellStep<T>& step);
template <class T>
void LstmStep(const Cell& cell, const CellStep<T>& step);
template <class T>
void RnnStep(const Cell& cell, const CellStep<T>& step);

template <class T>
struct CellBackwardStep {
  int rows = 0;
  Rows<T> records;
  State<const T> before;
  // Comes in as the gradient of the state after the step. Leaves as that of the state before it,
  // still without the part that passes through U.
  State<T> gradient;
  Rows<const T> sequence_gradient;  // Optional.
  Rows<const T> reset_gradient;     // For GruResetBackward: that of r h.
  const T* peepholes = nullptr;
  T* peephole_gradient = nullptr;  // Optional; added to.
  T* scratch = nullptr;            // Twice a record, unless all activations are smooth.

  CellBackwardStep Row(int row) const {
    return {1,
            records.From(row),
            before.From(row),
            gradient.From(row),
            sequence_gradient.From(row),
            reset_gradient.From(row),
            peepholes,
            peephole_gradient,
            scratch};
  }
};

template <class T>
using CellBackwardKernel = void (*)(const Cell& cell, const CellBackwardStep<T>& step);

template <class T>
void GruBackward(const Cell& cell, const CellBackwardStep<T>& step);
template <class T>
void GruResetBackward(const Cell& cell, const CellBackwardStep<T>& step);
template <class T>
void GruBlendBackward(const Cell& cell, const CellBackwardStep<T>& step);
template <class T>
void LstmBackward(const Cell& cell, const CellBackwardStep<T>& step);
template <class T>
void RnnBackward(const Cell& cell, const CellBackwardStep<T>& step);

}  // namespace rondo::kernels

#endif  // RONDO_KERNELS_CELLS_H_
