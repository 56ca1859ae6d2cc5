// The time loop, for one slice of the batch. Inference, training and recomputation all run it.

#ifndef RONDO_OPS_RECURRENT_SLICE_H_
#define RONDO_OPS_RECURRENT_SLICE_H_

#include <algorithm>
#include <array>
#include <cstdint>
#include <utility>

#include "engine/runtime/frame.h"
#include "kernels/cells.h"
#include "kernels/matmul.h"
#include "ops/recurrent/plan.h"

namespace rondo::recurrent {

using kernels::Matrix;
using kernels::Rows;

inline constexpr int kStepsAhead = 2;  // For FetchRecord.

// What a layer carries from step to step. Only an LSTM has a memory, its cell state s.
template <class T>
struct State {
  Rows<T> hidden;
  Rows<T> memory;

  State From(std::ptrdiff_t row) const { return {hidden.From(row), memory.From(row)}; }
  operator State<const T>() const { return {hidden, memory}; }
};

// The cell's kernel that follows a stage's product.
template <class T>
[[gnu::always_inline]] inline kernels::CellKernel<T> StepKernel(const Plan& plan, int stage) {
  if (plan.is_gru()) {
    if (!plan.has_two_stages()) return kernels::GruStep<T>();
    return stage == 0 ? kernels::GruResetStep<T>() : kernels::GruBlendStep<T>();
  }
  if (plan.is_lstm()) return kernels::LstmStep<T>();
  return IsBuilt("RNN") ? kernels::RnnStep<T>() : nullptr;
}

// An absent source stands for zeros, and an absent destination for no copy.
template <class T>
void CopyRows(int rows, int width, Rows<const T> from, Rows<T> to) {
  if (to.data == nullptr || to.data == from.data) return;
  for (int row = 0; row < rows; ++row) {
    if (from.data != nullptr) {
      std::copy_n(from[row], width, to[row]);
    } else {
      std::fill_n(to[row], width, T{0});
    }
  }
}

template <class T>
class Slice {
 public:
  Slice(Frame& frame, const ScratchLayout& layout, int first_row, int rows)
      : frame_(frame),
        plan_(frame.params<Plan>()),
        layout_(layout),
        scratch_(frame.buffer<T>(layout.buffer)),
        first_row_(first_row),
        rows_(rows) {}

  // The whole forward pass.
  void Forward() const;
  // The same for a plan that is_one_step().
  void ForwardOneStep() const;

 protected:
  // Takes the stretch of steps [first, last) again from its checkpoint, and returns its records.
  T* Recompute(int first, int last) const;

  // Whether the step is taken, rather than masked.
  bool Takes(int row, int step) const;
  // For each row, the first step at which a masked output repeats the state, rather than being
  // zero.
  std::array<int, kMaxSlice> FirstRepeats() const;

  // The rows of x, of the sequence, or of their gradients, at one step.
  template <class U>
  Rows<U> AtStep(U* data, int width, int step) const {
    if (data == nullptr) return {};
    return {data + plan().positions.At(first_row_, step) * width,
            std::ptrdiff_t{plan().positions.row_stride} * width};
  }
  // The same for `count` steps, step after step. It is absent unless they are evenly spaced.
  template <class U>
  Rows<U> AtSteps(U* data, int width, int first, int count) const {
    Rows<U> rows = AtStep(data, width, first);
    if (rows_ == 1) return {rows.data, std::ptrdiff_t{plan().positions.step_stride} * width};
    return count == 1 ? rows : Rows<U>{};
  }
  // Copies those rows of x to scratch, with zeros for masked ones, which may hold anything.
  Rows<const T> GatherInputs(int first, int count) const;

  State<T> StateIn(Rows<T> rows) const {
    return {rows, plan().has_memory() ? rows.From(0, plan().units()) : Rows<T>{}};
  }
  State<T> ScratchState() const { return StateIn({scratch_ + layout_.state, plan().state_width}); }
  // The records of the step that comes `index` steps after the first kept one.
  Rows<T> KeptRecords(T* kept, int index) const {
    return {kept + std::ptrdiff_t{index} * rows_ * plan().kept_pitch, plan().kept_pitch};
  }
  // Asks for a row's kept record of some steps later or earlier, so that it comes from memory while
  // the products run. There need be no such record: this is only a hint.
  [[gnu::always_inline]] void FetchRecord(const T* record, int steps) const {
    if (!kernels::kForLargeCores || !plan().fetches_records) return;
    const std::uintptr_t bytes = plan().kept_pitch * sizeof(T);
    const std::uintptr_t start = reinterpret_cast<std::uintptr_t>(record) + bytes * rows_ * steps;
    for (std::uintptr_t line = 0; line < bytes; line += 64)
      __builtin_prefetch(reinterpret_cast<const void*>(start + line), 0, 2);
  }
  State<T> KeptState(Rows<T> records) const {
    return StateIn(records.From(0, plan().record_width));
  }
  // This slice's part of the saved buffer: its records, or the state at the start of each stretch.
  T* Saved() const { return frame_.buffer<T>(plan().saved) + first_row_ * plan().saved_width(); }
  State<T> Checkpoint(int step) const {
    return StateIn(
        Rows<T>{Saved(), plan().state_width}.From(std::ptrdiff_t{step / plan().stretch} * rows_));
  }
  void CopyState(int rows, State<const T> from, State<T> to) const {
    CopyRows(rows, plan().units(), from.hidden, to.hidden);
    CopyRows(rows, plan().units(), from.memory, to.memory);
  }

  // The adapters on some rows of W, and on a stage's rows of U.
  bool adapts_input() const { return kHasAdapters && plan().input_rank > 0; }
  bool adapts_state() const { return kHasAdapters && plan().recurrent_rank > 0; }
  LowRankProducts<T> InputAdapter(int first, int width) const {
    return {frame_, kInputAdapter, plan().input_rank, plan().features, first, width};
  }
  LowRankProducts<T> StateAdapter(const Stage& stage) const {
    return {frame_,         kRecurrentAdapter, plan().recurrent_rank,
            plan().units(), stage.first,       stage.width};
  }
  [[gnu::always_inline]] const Plan& plan() const { return Known(plan_); }

  Frame& frame_;
  const Plan& plan_;
  const ScratchLayout& layout_;
  T* scratch_;
  int first_row_;
  int rows_;

 private:
  // Takes steps [first, last), from the state `from` to the state `to`, and writes any `sequence`.
  // If there is a place to keep them in, each step leaves its record there.
  void Advance(int first, int last, State<const T> from, State<T> to, T* sequence, T* kept) const;
  // An operand's packed copy if it has one, or else the operand from element `offset` on.
  const T* Weights(const PackedInput& packed, int index, int offset) const {
    return packed.packing ? frame_.buffer<T>(packed.buffer) : frame_.input<T>(index) + offset;
  }
  // Where the state starts, and where it is kept from then on: in the outputs, if there are any.
  std::pair<State<const T>, State<T>> InitialAndRunningState() const;
  // records = W x + b
  void Project(int rows, Rows<const T> x, Rows<T> records, bool from_end = false) const;
  // recurrent = U h + c, for one stage and still without its h.
  kernels::Product<T> RecurrentProduct(const Stage& stage) const;
  // A masked step leaves the state alone. With `repeats` it outputs that state, and else zeros.
  void Skip(const kernels::CellStep<T>& step, bool repeats) const;
};

// The op's kernels. Their frame's parameters are a Plan.
template <class T>
void Pack(Frame& frame);
template <class T>
void Forward(Frame& frame);
template <class T>
void ForwardOneStep(Frame& frame);
template <class T>
void Backward(Frame& frame);

}  // namespace rondo::recurrent

#endif  // RONDO_OPS_RECURRENT_SLICE_H_
