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
class BackwardSlice : Slice<T> {
 public:
  using Kernels = std::array<kernels::CellBackwardKernel<T>, 2>;

  BackwardSlice(Frame& frame, const Plan& plan, int first_row, int rows, const Kernels& kernels)
      : Slice<T>(frame, plan.backward_scratch, first_row, rows),
        kernels_(kernels),
        gradient_(this->StateIn({scratch_ + layout_.state_gradient, plan.state_width})) {
    if (plan.is_masked()) first_repeats_ = this->FirstRepeats();
  }

  void Run() const {
    const int units = plan_.units();
    const auto final_gradient = [&](int index) {
      return Rows<const T>{frame_.template output_gradient<T>(index), units}.From(first_row_);
    };
    this->CopyState(rows_, {final_gradient(out::kState), final_gradient(out::kCell)}, gradient_);

    for (int last = plan_.steps; last > 0;) {
      const int first = (last - 1) / plan_.stretch * plan_.stretch;
      T* kept = plan_.recomputes() ? this->Recompute(first, last) : this->Saved();
      // A chunk's gradients go into the weights' while they are still in the cache.
      while (last > first) {
        const int chunk = std::max(first, last - plan_.gradient_chunk);
        const Rows<T> records = this->KeptRecords(kept, chunk - first);
        TakeBack(chunk, last, records);
        AddRecurrentGradients((last - chunk) * rows_, records);
        AddInputGradients(chunk, last - chunk, records);
        last = chunk;
      }
    }

    AddRowsOfGradient<T>(
        rows_, units, gradient_.hidden,
        Rows<T>{GradientOf(in::kInitialState), plan_.hidden_stride}.From(first_row_));
    AddRowsOfGradient<T>(
        rows_, units, gradient_.memory,
        Rows<T>{GradientOf(in::kInitialCell), plan_.memory_stride}.From(first_row_));
  }

 private:
  using Slice<T>::frame_, Slice<T>::plan_, Slice<T>::layout_, Slice<T>::scratch_;
  using Slice<T>::first_row_, Slice<T>::rows_;

  const T* Input(int index) const { return frame_.template input<T>(index); }
  T* GradientOf(int index) const { return frame_.template input_gradient<T>(index); }

  // c += gates U, for one stage and still without its gates.
  kernels::Product<T> RecurrentProduct(const Stage& stage, Rows<T> c, Rows<T> addend) const {
    const int units = plan_.units();
    const T* weights = stage.backward.packing ? frame_.template buffer<T>(stage.backward.buffer)
                                              : Input(in::kRecurrentWeights) + stage.first * units;
    return {rows_, units, stage.width, {}, {weights, units}, c, addend, stage.backward.packing};
  }

  // Runs one stage's cell kernel on each row. `cell` is the first row's.
  [[gnu::always_inline]] void TakeRowsBack(int step, int stage, kernels::CellBackwardStep<T> cell,
                                           std::ptrdiff_t sequence_stride) const {
    const int units = plan_.units();
    for (int row = 0;;) {
      if (!plan_.is_masked() || this->Takes(row, step)) [[likely]] {
        kernels_[stage](plan_.cell, cell);
      } else if (stage == 0 && step >= first_repeats_[row] && cell.sequence_gradient != nullptr) {
        // The forward pass left a masked step's record zero, which is its gates' gradient too.
        kernels::Add(cell.sequence_gradient, cell.hidden_gradient, cell.hidden_gradient, units);
      }
      if (++row == rows_) return;
      cell.record += plan_.kept_pitch;
      cell.hidden += plan_.kept_pitch;
      cell.hidden_gradient += plan_.state_width;
      cell.sequence_gradient += sequence_stride;
      cell.reset_gradient += units;
      if (!plan_.has_memory()) continue;
      cell.memory += plan_.kept_pitch;
      cell.memory_gradient += plan_.state_width;
    }
  }

  // Turns the records of steps [first, last) into gate gradients, and moves `gradient_` to before
  // those steps.
  [[gnu::noinline]] void TakeBack(int first, int last, Rows<T> first_records) const {
    const int units = plan_.units();
    const Rows<T> reset_gradient = {scratch_ + layout_.recurrent, units};
    const T* sequence_gradient = frame_.template output_gradient<T>(out::kSequence);
    const T* peepholes = Input(in::kPeepholes);
    T* peephole_gradient = GradientOf(in::kPeepholes);
    kernels::Product<T> products[] = {
        RecurrentProduct(plan_.stages[0], gradient_.hidden, gradient_.hidden),
        RecurrentProduct(plan_.stages[plan_.stage_count - 1], reset_gradient, {})};
    for (int step = last - 1; step >= first; --step) {
      const Rows<T> records = this->KeptRecords(first_records.data, step - first);
      const State<T> before = this->KeptState(records);
      const Rows<const T> outputs = this->AtStep(sequence_gradient, units, step);
      for (int i = plan_.stage_count - 1; i >= 0; --i) {
        TakeRowsBack(step, i,
                     {records.data, before.hidden.data, gradient_.hidden.data, outputs.data,
                      reset_gradient.data, before.memory.data, gradient_.memory.data, peepholes,
                      peephole_gradient},
                     outputs.stride);
        if (step == 0 && i == 0 && GradientOf(in::kInitialState) == nullptr) return;
        products[i].a = {records.data + plan_.stages[i].first, records.stride};
        products[i].from_end = step % 2 != 0;
        plan_.stages[i].forward.ApplyBack(frame_, 0, products[i]);
        if (this->adapts_state()) [[unlikely]]
          this->StateAdapter(plan_.stages[i]).Backward(rows_, products[i].a, products[i].c);
      }
    }
  }

  // dU += gates^T h, and dc
  void AddRecurrentGradients(int count, Rows<T> records) const {
    const int units = plan_.units();
    for (int i = 0; i < plan_.stage_count; ++i) {
      const Stage& stage = plan_.stages[i];
      const Matrix<T> gates = {records.data + stage.first, records.stride};
      const Matrix<T> h = {records.data + (i == 0 ? plan_.record_width : plan_.gate_width),
                           records.stride};
      if (T* du = GradientOf(in::kRecurrentWeights)) {
        const Rows<T> part = Rows<T>{du, units}.From(stage.first);
        kernels::MatMul<T>({stage.width, units, count, gates.Transposed(), h, part, part});
      }
      if (this->adapts_state()) this->StateAdapter(stage).AddGradients(count, h, gates);
    }
    if (T* dc = GradientOf(in::kRecurrentBias)) {
      kernels::AddColumnSums<T>(count, plan_.gate_width, records, dc);
    }
  }

  // Calls visit(first, width, gradients) for the runs of W's rows whose gradients are adjacent.
  template <class Visit>
  void ForEachRun(Rows<T> records, const Visit& visit) const {
    const int split = plan_.shifted_gates;
    visit(0, split, Matrix<T>{records.data, records.stride});
    if (split == plan_.gate_width) return;
    visit(split, plan_.gate_width - split,
          Matrix<T>{records.data + split + plan_.units(), records.stride});
  }

  // dW += gates^T x, db, and dx += gates W
  void AddInputGradients(int first, int steps, Rows<T> records) const {
    const int count = steps * rows_, features = plan_.features;
    if (T* dw = GradientOf(in::kInputWeights); dw != nullptr || this->adapts_input()) {
      const Rows<const T> in_place = this->AtSteps(Input(in::kX), features, first, steps);
      const Rows<const T> x = in_place.data != nullptr && !plan_.is_masked()
                                  ? in_place
                                  : this->GatherInputs(first, steps);
      ForEachRun(records, [&](int start, int width, const Matrix<T>& gates) {
        if (this->adapts_input()) {
          this->InputAdapter(start, width).AddGradients(count, {x.data, x.stride}, gates);
          if (dw == nullptr) return;
        }
        const Rows<T> part = Rows<T>{dw, features}.From(start);
        kernels::MatMul<T>(
            {width, features, count, gates.Transposed(), {x.data, x.stride}, part, part});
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
        plan_.input_weights.template ApplyBack<T>(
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

  const Kernels& kernels_;
  State<T> gradient_;  // Of the state, at the point that the pass has come back to.
  std::array<int, kMaxSlice> first_repeats_;
};

}  // namespace

template <class T>
void Backward(Frame& frame, const std::array<kernels::CellBackwardKernel<T>, 2>& kernels) {
  const Plan& plan = frame.params<Params<T>>().plan;
  const int rows = plan.batch * frame.calls();
  for (int row = 0; row < rows; row += plan.slice) {
    BackwardSlice<T>(frame, plan, row, std::min(plan.slice, rows - row), kernels).Run();
  }
}

template void Backward<float>(Frame&, const BackwardSlice<float>::Kernels&);
template void Backward<double>(Frame&, const BackwardSlice<double>::Kernels&);

}  // namespace rondo::recurrent
