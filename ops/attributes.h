// The attributes of ops. ops/op_list.inc says which op takes which.

#ifndef RONDO_OPS_ATTRIBUTES_H_
#define RONDO_OPS_ATTRIBUTES_H_

#include <array>
#include <cstdint>

#include "base/activation.h"
#include "base/hybrid.h"
#include "ops/op_code.h"
#include "rondo/dtype.h"

namespace rondo {

// Every axis below counts from the end if it is negative.
struct AxisAttributes {
  int axis = 0;
};

struct TypeAttributes {
  DType type = DType::kInt32;  // Of the output.
};

struct GeluAttributes {
  bool approximate = false;
};

struct LeakyReluAttributes {
  float alpha = 0;
};

// A bit per entry of begin, end and strides, as in TensorFlow.
struct StridedSliceAttributes {
  int begin_mask = 0;
  int end_mask = 0;
  int ellipsis_mask = 0;
  int new_axis_mask = 0;
  int shrink_axis_mask = 0;
};

struct GatherAttributes {
  int axis = 0;
  int batch_dims = 0;
};

enum class PadMode : std::uint8_t { kConstant, kReflect, kSymmetric, kEdge };

struct PadAttributes {
  PadMode mode = PadMode::kConstant;
};

struct ReduceAttributes {
  bool keep_dims = false;
};

struct CumSumAttributes {
  bool exclusive = false;  // A sum leaves out the element at its own position.
  bool reverse = false;    // The sums run from the end.
};

struct ArgAttributes {
  int axis = 0;  // Dropped from the output. The first extreme wins.
  DType type = DType::kInt64;
};

struct SoftmaxAttributes {
  float beta = 1;
};

// y = scale (x - mean) / sqrt(variance + epsilon) + shift, with the population variance.
//
// INSTANCE_NORM takes the moments over all axes but the first and `axis`, the channels, which is 1
// or the last; scale and shift are vectors of one entry per channel, or of one entry in all.
// LAYER_NORM takes them over `axis` and all later axes; scale and shift have as many elements.
struct NormAttributes {
  int axis = -1;
  float epsilon = 0;
  bool epsilon_outside_root = false;  // Divides by sqrt(variance) + epsilon instead.
};

struct DftAttributes {
  bool inverse = false;
  bool onesided = false;  // The signal is real, and its spectrum has the bins 0 to N/2 alone.
};

struct DenseAttributes {
  bool keep_dims = true;  // [..., in] -> [..., out]. Otherwise any x is read as [rows, in].
};

struct MatMulAttributes {
  bool transpose_a = false;
  bool transpose_b = false;
};

enum class Padding : std::uint8_t {
  kValid,
  kSame,       // An odd total puts the extra one after.
  kSameLower,  // An odd total puts the extra one before.
  kExplicit,
};

// Pairs are {height, width}.
struct WindowAttributes {
  std::array<int, 2> stride = {1, 1};
  std::array<int, 2> dilation = {1, 1};
  std::array<int, 2> size = {1, 1};  // Pooling only: a convolution has its filter's.
  // With kExplicit. A transposed convolution crops by these, and a negative crop adds positions
  // that the filter does not reach.
  std::array<int, 2> pad_before = {0, 0};
  std::array<int, 2> pad_after = {0, 0};
  Padding padding = Padding::kValid;
  bool ceil_mode = false;      // Pooling: a last window may hang over the padded edge.
  bool count_padding = false;  // Average pooling: padding counts as zeros.
  // Convolutions in specialised graphs: that of the filter, which may since have been widened.
  InputRounding input_rounding = InputRounding::kExact;
};

// With T steps, a batch of B, F features, H units and G gates.
//
// GRU has gates z, r, n, in this order in every operand. With f = gate and g = candidate:
//   z  = f(Wz x + bz + Uz h + cz)        r = f(Wr x + br + Ur h + cr)
//   n  = g(Wn x + bn + r (Un h + cn))    if reset_after
//   n  = g(Wn x + bn + Un (r h) + cn)    otherwise
//   h' = (1 - z) h + z n                 if update_admits
//   h' = z h + (1 - z) n                 otherwise
// RNN has one:
//   h' = g(W x + b + U h + c)
// LSTM has i, f, g, o, with a = W x + b + U h + c, peepholes p and the cell state s:
//   s' = f(af + pf s) s + f(ai + pi s) g(ag)
//   h' = f(ao + po s') output(s')
namespace RecurrentInput {
enum : int {
  kX,                 // [T,B,F], or [B,T,F] if batch_first
  kInputWeights,      // W [G H,F]
  kRecurrentWeights,  // U [G H,H]
  kInputBias,         // b [G H]; this and all later inputs are optional
  kRecurrentBias,     // c [G H]
  kInitialState,      // [B,H], or [1,H] for the whole batch; zeros if absent
  kMask,              // bool [T,B], or [B,T] if batch_first; a false step leaves the state alone
  kLengths,           // int32 or int64 [B]; masks the steps from that index on
  kInitialCell,       // LSTM: like kInitialState
  kPeepholes,         // LSTM: p [3 H], in the order i, f, o
  kCount,
};
}

// Any may be absent.
namespace RecurrentOutput {
enum : int {
  kSequence,  // [T,B,H], or [B,T,H] if batch_first. Row t goes with row t of x, even in reverse.
  kState,     // [B,H], after the last step taken
  kCell,      // LSTM: [B,H]
  kCount,
};
}

// What the sequence holds at a masked step. Saved files hold the numbers of these two enums.
enum class MaskedOutput : std::uint8_t {
  kZero = 0,
  kPrevious = 1,  // The output of the step before, and zeros until a first step is taken.
  kState = 2,     // The state, which is how a stream continues kPrevious. Specialised graphs only.
};

// An LSTM that derives one gate from another. The derived gate's rows are present and unused.
enum class GateCoupling : std::uint8_t {
  kIndependent = 0,
  kForgetFromInput = 1,  // f = 1 - i
  kInputFromForget = 2,  // i = 1 - f
};

struct RecurrentAttributes {
  Activation gate = {ActivationKind::kSigmoid};
  Activation candidate = {ActivationKind::kTanh};
  Activation output = {ActivationKind::kTanh};  // LSTM only.
  float clip = 0;       // If positive, bounds the argument of f and of g to [-clip, clip].
  float cell_clip = 0;  // LSTM: if positive, bounds s' likewise.
  bool batch_first = false;
  bool reverse = false;     // Runs from the last step to the first.
  bool reset_after = true;  // GRU only.
  MaskedOutput masked_output = MaskedOutput::kZero;
  GateCoupling coupling = GateCoupling::kIndependent;
  bool update_admits = false;  // GRU only: z weighs the candidate rather than the state.

  // Of x, the mask and the sequence.
  int time_axis() const { return batch_first ? 1 : 0; }
  int batch_axis() const { return batch_first ? 0 : 1; }

  bool operator==(const RecurrentAttributes& other) const = default;
};

#if RONDO_COMPILER
constexpr int GateCount(OpCode op) { return op == OpCode::kGru ? 3 : op == OpCode::kLstm ? 4 : 1; }
#endif  // RONDO_COMPILER

}  // namespace rondo

#endif  // RONDO_OPS_ATTRIBUTES_H_
