#include "ops/recurrent/slice.h"

#include "ops/recurrent/lengths.h"

namespace rondo::recurrent {

namespace in = RecurrentInput;
namespace out = RecurrentOutput;

template <class T>
bool Slice<T>::Takes(int row, int step) const {
  row += first_row_;
  if (plan().has_mask &&
      frame_.input<std::uint8_t>(in::kMask)[plan().mask_positions.At(row, step)] == 0) {
    return false;
  }
  if (!plan().has_lengths) return true;
  const int index = row * plan().lengths_stride;
  const std::int64_t length = plan().wide_lengths ? frame_.input<std::int64_t>(in::kLengths)[index]
                                                  : frame_.input<std::int32_t>(in::kLengths)[index];
  return (plan().reverse ? plan().steps - 1 - step : step) < length;
}

template <class T>
std::array<int, kMaxSlice> Slice<T>::FirstRepeats() const {
  std::array<int, kMaxSlice> firsts = {};
  if (plan().masked_output == MaskedOutput::kState) return firsts;
  for (int row = 0; row < rows_; ++row) {
    int step = plan().masked_output == MaskedOutput::kPrevious ? 0 : plan().steps;
    while (step < plan().steps && !Takes(row, step)) ++step;
    firsts[row] = step;
  }
  return firsts;
}

template <class T>
Rows<const T> Slice<T>::GatherInputs(int first, int count) const {
  const int features = plan().features;
  T* const start = scratch_ + layout_.inputs;
  T* to = start;
  for (int step = first; step < first + count; ++step) {
    const Rows<const T> x = AtStep(frame_.input<T>(in::kX), features, step);
    for (int row = 0; row < rows_; ++row, to += features) {
      if (!plan().is_masked() || Takes(row, step)) {
        std::copy_n(x[row], features, to);
      } else {
        std::fill_n(to, features, T{0});
      }
    }
  }
  return {start, features};
}

template <class T>
void Slice<T>::Skip(const kernels::CellStep<T>& step, bool repeats) const {
  // A second stage's product reads the record, though its result is not used.
  std::fill_n(step.record, plan().record_width, T{0});
  CopyState(1, {{step.hidden}, {step.memory}}, {{step.next_hidden}, {step.next_memory}});
  CopyRows<T>(1, plan().units(), {repeats ? step.hidden : nullptr}, {step.sequence});
}

template <class T>
[[gnu::always_inline]] inline kernels::Product<T> Slice<T>::RecurrentProduct(
    const Stage& stage) const {
  const int units = plan().units();
  return {.rows = rows_,
          .columns = stage.width,
          .b = {Weights(stage.forward, in::kRecurrentWeights, stage.first * units), 1, units},
          .c = {scratch_ + layout_.recurrent + stage.first, plan().gate_width},
          .addend = Rows<const T>{frame_.input<T>(in::kRecurrentBias), 0}.From(0, stage.first),
          .packing = stage.forward.packing};
}

template <class T>
[[gnu::always_inline]] inline void Slice<T>::Project(int rows, Rows<const T> x, Rows<T> records,
                                                     bool from_end) const {
  plan().input_weights.template Apply<T>(
      frame_, {.rows = rows,
               .columns = plan().gate_width,
               .depth = plan().features,
               .a = {x.data, x.stride},
               .b = {Weights(plan().input_weights, in::kInputWeights, 0), 1, plan().features},
               .c = records,
               .addend = {frame_.input<T>(in::kInputBias), 0},
               .packing = plan().input_weights.packing,
               .from_end = from_end});
}

template <class T>
void Slice<T>::Advance(int first, int last, State<const T> from, State<T> to, T* sequence,
                       T* kept) const {
  const int units = plan().units();
  const kernels::CellKernel<T> kernels[] = {StepKernel<T>(plan(), 0), StepKernel<T>(plan(), 1)};
  const bool masked = plan().is_masked();
  std::array<int, kMaxSlice> first_repeats;
  if (masked) first_repeats = FirstRepeats();
  if (kept != nullptr) {
    const State<T> start = KeptState(KeptRecords(kept, 0));
    CopyState(rows_, from, start);
    from = start;
  }

  const Rows<const T> recurrent = {scratch_ + layout_.recurrent, plan().gate_width};
  const T* peepholes = frame_.input<T>(in::kPeepholes);
  kernels::Product<T> product = RecurrentProduct(plan().stages[0]);
  // The passes over U alternate, from one call of a stream to the next too.
  bool from_end = (first + (frame_.odd_run() ? plan().steps : 0)) % 2 != 0;
  for (int chunk = first; chunk < last; chunk += plan().chunk) {
    const int count = std::min(plan().chunk, last - chunk);
    Rows<T> records = kept != nullptr ? KeptRecords(kept, chunk - first)
                                      : Rows<T>{scratch_ + layout_.records, plan().record_width};
    const Rows<const T> in_place = AtSteps(frame_.input<T>(in::kX), plan().features, chunk, count);
    const Rows<const T> inputs = in_place.data != nullptr ? in_place : GatherInputs(chunk, count);
    Project(count * rows_, inputs, records);
    if (adapts_input()) [[unlikely]]
      InputAdapter(0, plan().gate_width)
          .Forward(count * rows_, {inputs.data, inputs.stride}, records);

    for (int step = chunk; step < chunk + count; ++step, from_end = !from_end) {
      const Rows<T> next_records = {records[rows_], records.stride};
      const State<T> after = kept != nullptr && step + 1 < last ? KeptState(next_records) : to;
      const Rows<T> outputs = AtStep(sequence, units, step);
      const auto take = [&](int stage, kernels::Product<T>& u_h, Rows<const T> h)
          __attribute__((always_inline)) {
        u_h.depth = step == 0 && plan().starts_at_zero ? 0 : units;
        u_h.a = {h.data, h.stride};
        u_h.from_end = from_end;
        plan().stages[stage].forward.Apply(frame_, u_h);
        if (adapts_state()) [[unlikely]]
          StateAdapter(plan().stages[stage]).Forward(rows_, u_h.a, u_h.c);
        kernels::CellStep<T> cell = {records.data,      recurrent.data, from.hidden.data,
                                     after.hidden.data, outputs.data,   from.memory.data,
                                     after.memory.data, peepholes};
        for (int row = 0;;) {
          if (stage == 0 && kept != nullptr) FetchRecord(cell.record, kStepsAhead);
          if (!masked || Takes(row, step)) [[likely]] {
            kernels[stage](plan().cell, cell);
          } else if (stage == 0) {
            Skip(cell, step >= first_repeats[row]);
          }
          if (++row == rows_) break;
          cell.record += records.stride;
          cell.recurrent += recurrent.stride;
          cell.hidden += from.hidden.stride;
          cell.next_hidden += after.hidden.stride;
          cell.sequence += outputs.stride;
          cell.memory += from.memory.stride;
          cell.next_memory += after.memory.stride;
        }
      };
      take(0, product, from.hidden);
      if (plan().has_two_stages()) {
        kernels::Product<T> second = RecurrentProduct(plan().stages[1]);
        take(1, second, records.From(0, plan().gate_width));
      }
      from = after;
      records = next_records;
    }
  }
}

template <class T>
T* Slice<T>::Recompute(int first, int last) const {
  T* kept = scratch_ + layout_.records;
  Advance(first, last, Checkpoint(first), ScratchState(), nullptr, kept);
  return kept;
}

template <class T>
[[gnu::always_inline]] inline std::pair<State<const T>, State<T>> Slice<T>::InitialAndRunningState()
    const {
  const auto output_or = [&](int index, Rows<T> scratch) {
    T* data = frame_.output<T>(index);
    return data != nullptr ? Rows<T>{data, plan().units()}.From(first_row_) : scratch;
  };
  const auto initial_or_zeros = [&](int index, int stride, Rows<T> running) -> Rows<const T> {
    if (const T* data = frame_.input<T>(index)) return Rows<const T>{data, stride}.From(first_row_);
    CopyRows<T>(rows_, plan().units(), {}, running);
    return running;
  };
  State<T> state = ScratchState();
  state.hidden = output_or(out::kState, state.hidden);
  State<const T> from = {initial_or_zeros(in::kInitialState, plan().hidden_stride, state.hidden)};
  if (plan().has_memory()) {
    state.memory = output_or(out::kCell, state.memory);
    from.memory = initial_or_zeros(in::kInitialCell, plan().memory_stride, state.memory);
  }
  return {from, state};
}

// A streamed step is over in a few hundred cycles, of which Advance's loops would take a fifth.
template <class T>
[[gnu::always_inline]] inline void Slice<T>::ForwardOneStep() const {
  const auto [from, to] = InitialAndRunningState();
  const kernels::CellStep<T> cell = {scratch_ + layout_.records,
                                     scratch_ + layout_.recurrent,
                                     from.hidden.data,
                                     to.hidden.data,
                                     frame_.output<T>(out::kSequence),
                                     from.memory.data,
                                     to.memory.data,
                                     frame_.input<T>(in::kPeepholes)};
  // Every other call goes through the weights from their end, where the last call left the cache.
  const bool from_end = frame_.odd_run();
  const auto multiply = [&](const Stage& stage, const T* h) __attribute__((always_inline)) {
    kernels::Product<T> product = RecurrentProduct(stage);
    product.depth = plan().units();
    product.a = {h};
    product.from_end = from_end;
    stage.forward.Apply(frame_, product);
  };
  if (from_end) multiply(plan().stages[0], cell.hidden);
  Project(1, {frame_.input<T>(in::kX)}, {cell.record}, from_end);
  if (!from_end) multiply(plan().stages[0], cell.hidden);
  StepKernel<T>(plan(), 0)(plan().cell, cell);
  if (!plan().has_two_stages()) return;
  multiply(plan().stages[1], cell.record + plan().gate_width);
  StepKernel<T>(plan(), 1)(plan().cell, cell);
}

template <class T>
void Slice<T>::Forward() const {
  auto [from, state] = InitialAndRunningState();
  if (plan().steps == 0) return CopyState(rows_, from, state);

  const bool trains = plan().saved >= 0;
  T* sequence = frame_.output<T>(out::kSequence);
  T* kept = trains && !plan().recomputes() ? Saved() : nullptr;
  for (int step = 0; step < plan().steps; step += plan().stretch) {
    if (trains && plan().recomputes()) CopyState(rows_, from, Checkpoint(step));
    Advance(step, std::min(step + plan().stretch, plan().steps), from, state, sequence, kept);
    from = state;
  }
}

template <class T>
void Pack(Frame& frame) {
  const Plan& plan = frame.params<Plan>();
  const int units = plan.units();
  plan.input_weights.Fill<T>(frame, plan.gate_width, plan.features,
                             {frame.input<T>(in::kInputWeights), 1, plan.features});
  for (const Stage& stage : plan.stages) {
    stage.forward.narrow.Fill(frame);
    if (!stage.forward.packing && !stage.backward.packing) continue;
    const Matrix<T> weights = {frame.input<T>(in::kRecurrentWeights) + stage.first * units, units};
    stage.forward.Fill(frame, stage.width, units, weights.Transposed());
    stage.backward.Fill(frame, units, stage.width, weights);
  }
}

template <class T>
void Forward(Frame& frame) {
  const Plan& plan = frame.params<Plan>();
  const int rows = plan.batch * frame.calls();
  if (plan.is_masked() && plan.has_lengths &&
      !CheckLengths(frame, plan.wide_lengths, plan.lengths_stride == 0 ? 1 : rows, plan.steps))
    return;
  for (int row = 0; row < rows; row += plan.slice) {
    Slice<T>(frame, plan.scratch, row, std::min(plan.slice, rows - row)).Forward();
  }
}

template <class T>
void ForwardOneStep(Frame& frame) {
  Slice<T>(frame, frame.params<Plan>().scratch, 0, 1).ForwardOneStep();
}

template class Slice<float>;
template class Slice<double>;
template void Pack<float>(Frame&);
template void Pack<double>(Frame&);
template void Forward<float>(Frame&);
template void Forward<double>(Frame&);
template void ForwardOneStep<float>(Frame&);

}  // namespace rondo::recurrent
