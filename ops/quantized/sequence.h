// What the integer GRU and LSTM share: the order of their steps, and the products with the input.

#ifndef RONDO_OPS_QUANTIZED_SEQUENCE_H_
#define RONDO_OPS_QUANTIZED_SEQUENCE_H_

#include "ops/quantized/weights.h"

namespace rondo::quantized {

struct Sequence {
#if RONDO_COMPILER
  static Sequence Of(const NodeView& node) {
    const auto attributes = node.attributes<RecurrentAttributes>();
    const Shape& shape = node.input(RecurrentInput::kX).shape;
    return {Codes::Of(node.input(RecurrentInput::kX)).format(),
            shape[attributes.time_axis()],
            shape[attributes.batch_axis()],
            shape[2],
            node.input(RecurrentInput::kRecurrentWeights).shape[1],
            attributes.batch_first,
            attributes.reverse};
  }
  // From one sample's initial value to the next: 0 if one row serves the whole batch.
  int StrideOf(const NodeView& node, int input) const {
    return node.has_input(input) && node.input(input).shape[0] > 1 ? units : 0;
  }
#endif  // RONDO_COMPILER

  int StepAt(int index) const { return reverse ? steps - 1 - index : index; }
  // Among the rows of the input, the mask and the output.
  std::ptrdiff_t PositionOf(std::ptrdiff_t sample, std::ptrdiff_t step) const {
    return batch_first ? sample * steps + step : step * batch + sample;
  }
  const std::byte* RowAt(const Frame& frame, std::ptrdiff_t position) const {
    return x.At(frame.input<void>(RecurrentInput::kX), position * features);
  }

  CodeFormat x;
  int steps = 0;
  int batch = 0;
  int features = 0;
  int units = 0;
  bool batch_first = false;
  bool reverse = false;
};

// The sums of W x, taken for several steps at once where that pays.
struct InputProducts {
#if RONDO_COMPILER
  static InputProducts Of(PrepareContext& context, const Sequence& sequence, int gates) {
    const Matrices weights = Matrices::Of(context, RecurrentInput::kInputWeights,
                                          {sequence.units, sequence.features, gates});
    const std::size_t bytes = weights.matrix.sums_stride() * sizeof(std::int32_t);
    const int steps = RowsAtOnce(context, sequence.steps, static_cast<std::int64_t>(bytes));
    return {weights, steps, weights.AddOperands(context, steps), AddSums(context, weights, steps)};
  }
  // A padded buffer for some rows of sums.
  static int AddSums(PrepareContext& context, const Matrices& weights, std::size_t rows) {
    const std::size_t count = SaturatingMultiply(rows, weights.matrix.sums_stride());
    return context.AddBuffer(
        BufferKind::kScratch,
        SaturatingMultiply(SaturatingAdd(count, kernels::kMostLanes), sizeof(std::int32_t)));
  }
#endif  // RONDO_COMPILER

  // The steps of a sample whose sums the buffer holds. At first there are none.
  struct Held {
    int first = 0;
    int count = 0;
  };

  [[gnu::always_inline]] const std::int32_t* At(const Frame& frame, const Sequence& sequence,
                                                int sample, int step, Held& held) const {
    auto* rows = frame.buffer<std::int32_t>(sums);
    if (step < held.first || step >= held.first + held.count) {
      held.count = std::min(steps_at_once, sequence.reverse ? step + 1 : sequence.steps - step);
      held.first = sequence.reverse ? step + 1 - held.count : step;
      kernels::MultiplyCodes(
          {held.count, sequence.x, sequence.RowAt(frame, sequence.PositionOf(sample, held.first)),
           sequence.PositionOf(0, 1) * sequence.features,
           sequence.RowAt(frame, sequence.batch * sequence.steps), weights.matrix,
           weights.In(frame), frame.buffer<std::int16_t>(operands), rows});
    }
    return rows + (step - held.first) * std::ptrdiff_t{weights.matrix.sums_stride()};
  }

  Matrices weights;
  int steps_at_once = 1;
  int operands = -1;
  int sums = -1;
};

}  // namespace rondo::quantized

#endif  // RONDO_OPS_QUANTIZED_SEQUENCE_H_
