// How one recurrent node runs: its sizes, its strides, and how its work is cut up.
//
// The batch is taken a *slice* of rows at a time, and each slice goes through all steps. Steps are
// counted in the order they are taken, so in reverse, step 0 is the last row of x. The input
// projection and the weight gradients are computed for a *chunk* of steps at once, as one product.
// Training keeps each step's record (kernels/cells.h) for a *stretch* of steps: that is all of
// them, or else the backward pass recomputes each stretch from the state saved at its start.

#ifndef RONDO_OPS_RECURRENT_PLAN_H_
#define RONDO_OPS_RECURRENT_PLAN_H_

#include <array>
#include <cstddef>

#include "base/built_ops.h"
#include "base/shape_math.h"
#include "engine/op.h"
#include "engine/runtime/always.h"
#include "kernels/cells.h"
#include "ops/attributes.h"
#include "ops/linear/low_rank.h"
#include "ops/linear/matrix_packing.h"

namespace rondo::recurrent {

inline constexpr int kMaxSlice = 32;

// A product with some rows of U, and the cell kernel that follows it. A step has one stage, except
// that a GRU which resets before the product has a second, whose product reads r h from the record.
struct Stage {
  int first = 0;  // Of the rows of U.
  int width = 0;
  PackedInput forward;   // U^T, for the forward pass.
  PackedInput backward;  // U, for the backward pass.
};

// Where (row, step) lies in a tensor that has both axes, in vectors of its last axis.
struct Positions {
  std::ptrdiff_t At(int row, int step) const {
    return start + std::ptrdiff_t{row} * row_stride + std::ptrdiff_t{step} * step_stride;
  }

  int start = 0;
  int row_stride = 0;
  int step_stride = 0;
};

// Offsets into a scratch buffer, in elements. No arena is large enough for them to overflow.
struct ScratchLayout {
  int buffer = -1;
  std::uint32_t recurrent = 0;  // [slice, G H]
  std::uint32_t state = 0;      // [slice, state_width]
  std::uint32_t inputs = 0;     // [chunk slice, F], for rows of x that are not evenly spaced
  std::uint32_t records = 0;
  std::uint32_t packed = 0;          // A gradient chunk's h or x, if they have a packing.
  std::uint32_t state_gradient = 0;  // [slice, state_width], for the backward pass
};

enum class CellKind : std::uint8_t { kGru, kLstm, kRnn };

struct Plan {
  int units() const { return cell.units; }
  bool has_memory() const { return is_lstm(); }
  bool is_masked() const {
    return !Always<Plan>([](const Plan& p) { return !p.has_mask && !p.has_lengths; }) &&
           (has_mask || has_lengths);
  }
  bool has_two_stages() const {
    return !Always<Plan>([](const Plan& p) { return p.stage_count == 1; }) && stage_count == 2;
  }
  int last_stage() const { return has_two_stages() ? 1 : 0; }
  // What a stream's call usually is.
  bool is_one_step() const {
    return steps == 1 && batch == 1 && !folds_calls && !is_masked() && saved < 0 &&
           input_rank == 0 && recurrent_rank == 0;
  }
  bool recomputes() const { return stretch < steps; }
  // The elements saved for each row of the batch.
  std::size_t saved_width() const {
    return recomputes() ? SaturatingMultiply((steps + stretch - 1) / stretch, state_width)
                        : SaturatingMultiply(steps, kept_pitch);
  }

  // A build, or a compiled model, has the kernels of its own kinds of cell alone.
  bool is_gru() const { return IsBuilt("GRU") && kind == CellKind::kGru; }
  bool is_lstm() const { return IsBuilt("LSTM") && kind == CellKind::kLstm; }

  CellKind kind = CellKind::kGru;
  kernels::Cell cell;
  int steps = 0;
  int batch = 0;  // Of one call.
  int features = 0;
  int gate_width = 0;   // G H
  int state_width = 0;  // H, or 2 H with a memory
  int record_width = 0;
  int kept_pitch = 0;  // A kept record is followed by the state before its step, and any padding.
  // The gradient of W x + b lies in the record as W's rows do, but a block further on from here.
  int shifted_gates = 0;
  int input_rank = 0;  // Of any adapters on W and on U (ops/linear/low_rank.h).
  int recurrent_rank = 0;

  Positions positions;       // In x and the sequence.
  Positions mask_positions;  // Rows have stride 0 if all calls share the mask.
  int lengths_stride = 0;
  int hidden_stride = 0;  // Of the initial states: 0 if one row serves all.
  int memory_stride = 0;
  bool folds_calls = false;  // Whether there may be several, which then count as more rows.
  bool has_mask = false;
  bool has_lengths = false;
  bool wide_lengths = false;  // int64
  bool reverse = false;
  MaskedOutput masked_output = MaskedOutput::kZero;
  bool starts_at_zero = false;  // Then the first step needs no product with U.

  int slice = 0;
  int chunk = 0;
  int gradient_chunk = 0;
  int stretch = 0;
  bool fetches_records = false;  // Whether the kept ones outgrow the cache.

  int stage_count = 1;
  std::array<Stage, 2> stages;
  PackedInput input_weights;
  // For the weight gradients. Only rounding them to narrow operands repays these copies.
  kernels::Packing hidden_packing;
  kernels::Packing inputs_packing;
  ScratchLayout scratch;
  ScratchLayout backward_scratch;
  int saved = -1;  // The buffer of records or states, if there is a backward step.
};

#if RONDO_COMPILER
// The shape rule.
Status Infer(InferContext& context);

template <class T>
void MakePlan(PrepareContext& context, Plan& plan);
#endif  // RONDO_COMPILER

}  // namespace rondo::recurrent

#if !RONDO_COMPILER
inline bool rondo::kernels::AllCellsAreUsual() {
  return Always<recurrent::Plan>([](const recurrent::Plan& plan) { return plan.cell.is_usual(); });
}
#endif

#endif  // RONDO_OPS_RECURRENT_PLAN_H_
