// Backpropagation through time.

#include "kernels/vector.h"
#include "ops/recurrent/slice.h"

namespace rondo::recurrent {
namespace {

namespace in = RecurrentInput;
namespace out = RecurrentOutput;

template <class T>
void AddRowsOfGradient(int rows, int width, Rows<const T> from, Rows<T> to) {
  if (to.data == nullptr) return;
  for (int row = 0; row < rows; ++row) kernels::Add(from[row], to[row], to[row], width);
}

template <class T>
[[gnu::always_inline]] inline kernels::CellBackwardKernel<T> BackwardKernel(const Plan& plan,
                                                                            int stage) {
  if (plan.is_gru()) {
    if (!plan.has_two_stages()) return kernels::GruBackward<T>();
    return stage == 0 ? kernels::GruResetBackward<T>() : kernels::GruBlendBackward<T>();
  }
  if (plan.is_lstm()) return kernels::LstmBackward<T>();
  return IsBuilt("RNN") ? kernels::RnnBackward<T>() : nullptr;
}

template <class T>
class BackwardSlice : Slice<T> {
 public:
  BackwardSlice(Frame& frame, int first_row, int rows)
      : Slice<T>(frame, frame.params<Plan>().backward_scratch, first_row, rows),
        gradient_(this->StateIn({scratch_ + layout_.state_gradient, plan().state_width})) {
    if (plan().is_masked()) first_repeats_ = this->FirstRepeats();
  }

  void Run() const {
    const int units = plan().units();
    const auto final_gradient = [&](int index) {
      return Rows<const T>{frame_.template output_gradient<T>(index), units}.From(first_row_);
    };
    this->CopyState(rows_, {final_gradient(out::kState), final_gradient(out::kCell)}, gradient_);

    for (int last = plan().steps; last > 0;) {
      const int first = (last - 1) / plan().stretch * plan().stretch;
      T* kept = plan().recomputes() ? this->Recompute(first, last) : this->Saved();
      // A chunk's gradients go into the weights' while they are still in the cache.
      while (last > first) {
        const int chunk = std::max(first, last - plan().gradient_chunk);
        const Rows<T> records = this->KeptRecords(kept, chunk - first);
        TakeBack(chunk, last, records);
        AddRecurrentGradients((last - chunk) * rows_, records);
        AddInputGradients(chunk, last - chunk, records);
        last = chunk;
      }
    }

    AddRowsOfGradient<T>(
        rows_, units, gradient_.hidden,
        Rows<T>{GradientOf(in::kInitialState), plan().hidden_stride}.From(first_row_));
    AddRowsOfGradient<T>(
        rows_, units, gradient_.memory,
        Rows<T>{GradientOf(in::kInitialCell), plan().memory_stride}.From(first_row_));
  }

 private:
  using Slice<T>::frame_, Slice<T>::plan, Slice<T>::layout_, Slice<T>::scratch_;
  using Slice<T>::first_row_, Slice<T>::rows_;

  const T* Input(int index) const { return frame_.template input<T>(index); }
  T* GradientOf(int index) const { return frame_.template input_gradient<T>(index); }

  // c += gates U, for one stage and still without its gates.
  kernels::Product<T> RecurrentProduct(const Stage& stage, Rows<T> c, Rows<T> addend) const {
    const int units = plan().units();
    const T* weights = stage.backward.packing ? frame_.template buffer<T>(stage.backward.buffer)
                                              : Input(in::kRecurrentWeights) + stage.first * units;
    return {rows_, units, stage.width, {}, {weights, units}, c, addend, stage.backward.packing};
  }

  // Runs one stage's cell kernel on each row. `cell` is the first row's.
  [[gnu::always_inline]] void TakeRowsBack(int step, int stage, kernels::CellBackwardStep<T> cell,
                                           std::ptrdiff_t sequence_stride) const {
    const int units = plan().units();
    const kernels::CellBackwardKernel<T> kernel = BackwardKernel<T>(plan(), stage);
    for (int row = 0;;) {
      if (stage == 0) this->FetchRecord(cell.record, -kStepsAhead);
      if (!plan().is_masked() || this->Takes(row, step)) [[likely]] {
        kernel(plan().cell, cell);
      } else if (stage == 0 && step >= first_repeats_[row] && cell.sequence_gradient != nullptr) {
        // The forward pass left a masked step's record zero, which is its gates' gradient too.
        kernels::Add(cell.sequence_gradient, cell.hidden_gradient, cell.hidden_gradient, units);
      }
      if (++row == rows_) return;
      cell.record += plan().kept_pitch;
      cell.hidden += plan().kept_pitch;
      cell.hidden_gradient += plan().state_width;
      cell.sequence_gradient += sequence_stride;
      cell.reset_gradient += units;
      if (!plan().has_memory()) continue;
      cell.memory += plan().kept_pitch;
      cell.memory_gradient += plan().state_width;
    }
  }

  // Turns the records of steps [first, last) into gate gradients, and moves `gradient_` to before
  // those steps.
  [[gnu::noinline]] void TakeBack(int first, int last, Rows<T> first_records) const {
    const int units = plan().units();
    const Rows<T> reset_gradient = {scratch_ + layout_.recurrent, units};
    const T* sequence_gradient = frame_.template output_gradient<T>(out::kSequence);
    const T* peepholes = Input(in::kPeepholes);
    T* peephole_gradient = GradientOf(in::kPeepholes);
    kernels::Product<T> products[] = {
        RecurrentProduct(plan().stages[0], gradient_.hidden, gradient_.hidden),
        RecurrentProduct(plan().stages[plan().last_stage()], reset_gradient, {})};
    for (int step = last - 1; step >= first; --step) {
      const Rows<T> records = this->KeptRecords(first_records.data, step - first);
      const State<T> before = this->KeptState(records);
      const Rows<const T> outputs = this->AtStep(sequence_gradient, units, step);
      for (int i = plan().last_stage(); i >= 0; --i) {
        TakeRowsBack(step, i,
                     {records.data, before.hidden.data, gradient_.hidden.data, outputs.data,
                      reset_gradient.data, before.memory.data, gradient_.memory.data, peepholes,
                      peephole_gradient},
                     outputs.stride);
        if (step == 0 && i == 0 && GradientOf(in::kInitialState) == nullptr) return;
        products[i].a = {records.data + plan().stages[i].first, records.stride};
        products[i].from_end = step % 2 != 0;
        plan().stages[i].forward.ApplyBack(frame_, 0, products[i]);
        if (this->adapts_state()) [[unlikely]]
          this->StateAdapter(plan().stages[i]).Backward(rows_, products[i].a, products[i].c);
      }
    }
  }

  // A chunk's h or x [count,width] as the b of a product: in scratch, if it has a packing.
  Matrix<T> Packed(const kernels::Packing& packing, int count, int width,
                   Rows<const T> rows) const {
    if (!packing) return {rows.data, rows.stride};
    kernels::Pack<T>(packing, width, count, {rows.data, rows.stride}, scratch_ + layout_.packed);
    return {scratch_ + layout_.packed};
  }

  // dU += gates^T h, and dc
  void AddRecurrentGradients(int count, Rows<T> records) const {
    const int units = plan().units();
    for (int i = 0; i <= plan().last_stage(); ++i) {
      const Stage& stage = plan().stages[i];
      const Matrix<T> gates = {records.data + stage.first, records.stride};
      const Matrix<T> h = {records.data + (i == 0 ? plan().record_width : plan().gate_width),
                           records.stride};
      if (T* du = GradientOf(in::kRecurrentWeights)) {
        const Rows<T> part = Rows<T>{du, units}.From(stage.first);
        const Matrix<T> b = Packed(plan().hidden_packing, count, units, {h.data, h.row_stride});
        kernels::MatMul<T>(
            {stage.width, units, count, gates.Transposed(), b, part, part, plan().hidden_packing});
      }
      if (this->adapts_state()) this->StateAdapter(stage).AddGradients(count, h, gates);
    }
    if (T* dc = GradientOf(in::kRecurrentBias)) {
      kernels::AddColumnSums<T>(count, plan().gate_width, records, dc);
    }
  }

  // Calls visit(first, width, gradients) for the runs of W's rows whose gradients are adjacent.
  template <class Visit>
  void ForEachRun(Rows<T> records, const Visit& visit) const {
    const int split = plan().shifted_gates;
    visit(0, split, Matrix<T>{records.data, records.stride});
    if (split == plan().gate_width) return;
    visit(split, plan().gate_width - split,
          Matrix<T>{records.data + split + plan().units(), records.stride});
  }

  // dW += gates^T x, db, and dx += gates W
  void AddInputGradients(int first, int steps, Rows<T> records) const {
    const int count = steps * rows_, features = plan().features;
    if (T* dw = GradientOf(in::kInputWeights); dw != nullptr || this->adapts_input()) {
      const Rows<const T> in_place = this->AtSteps(Input(in::kX), features, first, steps);
      const Rows<const T> x = in_place.data != nullptr && !plan().is_masked()
                                  ? in_place
                                  : this->GatherInputs(first, steps);
      const Matrix<T> b = Packed(plan().inputs_packing, count, features, x);
      ForEachRun(records, [&](int start, int width, const Matrix<T>& gates) {
        if (this->adapts_input()) {
          this->InputAdapter(start, width).AddGradients(count, {x.data, x.stride}, gates);
          if (dw == nullptr) return;
        }
        const Rows<T> part = Rows<T>{dw, features}.From(start);
        kernels::MatMul<T>(
            {width, features, count, gates.Transposed(), b, part, part, plan().inputs_packing});
      });
    }
    if (T* db = GradientOf(in::kInputBias)) {
      ForEachRun(records, [&](int start, int width, const Matrix<T>& gates) {
        kernels::AddColumnSums<T>(count, width, {gates.data, gates.row_stride}, db + start);
      });
    }
    if (T* dx = GradientOf(in::kX)) {
      const Rows<T> in_place = this->AtSteps(dx, features, first, steps);
      const bool scatters = in_place.data == nullptr;
      const Rows<T> sums = scatters ? Rows<T>{scratch_ + layout_.inputs, features} : in_place;
      ForEachRun(records, [&](int start, int width, const Matrix<T>& gates) {
        plan().input_weights.template ApplyBack<T>(
            frame_, start,
            {count,
             features,
             width,
             gates,
             {Input(in::kInputWeights) + start * features, features},
             sums,
             scatters && start == 0 ? Rows<T>{} : sums});
        if (this->adapts_input()) this->InputAdapter(start, width).Backward(count, gates, sums);
      });
      for (int i = 0; scatters && i < steps; ++i) {
        AddRowsOfGradient<T>(rows_, features, sums.From(i * rows_),
                             this->AtStep(dx, features, first + i));
      }
    }
  }

  State<T> gradient_;  // Of the state, at the point that the pass has come back to.
  std::array<int, kMaxSlice> first_repeats_;
};

}  // namespace

template <class T>
void Backward(Frame& frame) {
  const Plan& plan = frame.params<Plan>();
  const int rows = plan.batch * frame.calls();
  for (int row = 0; row < rows; row += plan.slice) {
    BackwardSlice<T>(frame, row, std::min(plan.slice, rows - row)).Run();
  }
}

template void Backward<float>(Frame&);
template void Backward<double>(Frame&);

}  // namespace rondo::recurrent
