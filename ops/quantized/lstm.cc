// The LSTM with int8 weights, input and state, and the gates of kernels/integer/lstm.h.

#include "kernels/integer/lstm.h"

#include <cmath>

#include "ops/quantized/sequence.h"

namespace rondo::quantized {
namespace {

struct Lstm {
  Sequence sequence;
  InputProducts input;
  Matrices recurrent;
  Multipliers of_input;
  Multipliers of_state;
  Multipliers of_peepholes;
  bool coupled;
  int state_stride;
  int cell_stride;
  CodeFormat state_format;  // As the state is read.
  CodeRange state_range;    // And as it is written.
  Multiplier to_state;
  int cell_bits;
  int cell_limit;
  int operands;
  int sums;
  int words;  // The arguments, the cell and the state.

#if RONDO_COMPILER
  // The cell's bits before the point, or -1 if its scale is no power of two.
  static int CellBits(const Codes& cell) {
    int exponent = 0;
    return std::frexp(cell.scale, &exponent) == 0.5F ? exponent + 14 : -1;
  }

  static bool Suits(const NodeView& node) {
    namespace In = RecurrentInput;
    constexpr int kMaxCellBits = 6;
    const auto attributes = node.attributes<RecurrentAttributes>();
    const RecurrentAttributes usual;
    if (attributes.gate != usual.gate || attributes.candidate != usual.candidate ||
        attributes.output != usual.output || attributes.clip > 0 ||
        attributes.coupling == GateCoupling::kForgetFromInput) {
      return false;
    }
    const auto has = [&](int index, DType type) {
      return node.has_input(index) && node.input(index).type == type;
    };
    for (const int index : {In::kRecurrentBias, In::kMask, In::kLengths}) {
      if (node.has_input(index)) return false;
    }
    if (!has(In::kX, DType::kInt8) || !has(In::kInitialState, DType::kInt8) ||
        !has(In::kInitialCell, DType::kInt16) || !HasOneScale(node.input(In::kInitialState)) ||
        !HasOneScale(node.input(In::kInitialCell)) ||
        (node.has_input(In::kInputBias) && !has(In::kInputBias, DType::kInt32)) ||
        (node.has_input(In::kPeepholes) && !has(In::kPeepholes, DType::kInt16))) {
      return false;
    }
    for (const int index : {In::kInputWeights, In::kRecurrentWeights}) {
      const Tensor& weights = node.input(index);
      if (!AreWeightCodes(weights, 0) || !AreSymmetric(weights) ||
          !SumsFit(Codes::Of(node.input(In::kX)), weights.shape[1]))
        return false;
    }
    const Codes cell = Codes::Of(node.input(In::kInitialCell));
    return cell.zero == 0 && CellBits(cell) >= 0 && CellBits(cell) <= kMaxCellBits;
  }

  // For one of the three terms of the gates' arguments.
  static Multipliers MultipliersOf(PrepareContext& context, int index, float operand_scale) {
    if (!context.has_input(index)) return {};
    std::vector<Multiplier> list;
    for (const float scale : context.input(index).quantization->scales) {
      list.push_back(
          Multiplier::Of(std::ldexp(scale * operand_scale, 15 - kernels::kLstmArgumentBits)));
    }
    return Multipliers::Of(context, list, /*pad=*/true);
  }

  Status Prepare(PrepareContext& context) {
    namespace In = RecurrentInput;
    const auto attributes = context.attributes<RecurrentAttributes>();
    sequence = Sequence::Of(context);
    const int units = sequence.units;
    coupled = attributes.coupling == GateCoupling::kInputFromForget;
    state_stride = sequence.StrideOf(context, In::kInitialState);
    cell_stride = sequence.StrideOf(context, In::kInitialCell);

    const Codes state = Codes::Of(context.input(In::kInitialState));
    const Codes cell = Codes::Of(context.input(In::kInitialCell));
    cell_bits = CellBits(cell);
    cell_limit = attributes.cell_clip > 0
                     ? static_cast<int>(std::min(attributes.cell_clip / cell.scale, 32767.0F))
                     : 0;
    of_input = MultipliersOf(context, In::kInputWeights, Codes::Of(context.input(In::kX)).scale);
    of_state = MultipliersOf(context, In::kRecurrentWeights, state.scale);
    of_peepholes = MultipliersOf(context, In::kPeepholes, cell.scale);
    Codes written = state;
    for (const int output : {RecurrentOutput::kState, RecurrentOutput::kSequence}) {
      if (context.has_output(output)) written = Codes::Of(context.output(output));
    }
    state_format = state.format();
    state_range = written.range();
    to_state = Multiplier::Of(0x1p-30F / written.scale);

    input = InputProducts::Of(context, sequence, 4);
    recurrent = Matrices::Of(context, In::kRecurrentWeights, {units, units, 4});
    operands = recurrent.AddOperands(context, 1);
    sums = InputProducts::AddSums(context, recurrent, 1);
    words = context.AddBuffer(BufferKind::kScratch, (kernels::LstmGates::ArgumentCount(units) +
                                                     2 * kernels::Padded(units)) *
                                                        sizeof(std::int16_t));
    return {};
  }

  static void Pack(Frame& frame) {
    const Lstm& lstm = frame.params<Lstm>();
    lstm.input.weights.Pack(frame);
    lstm.recurrent.Pack(frame);
  }
#endif  // RONDO_COMPILER

  static void Forward(Frame& frame) {
    namespace In = RecurrentInput;
    namespace Out = RecurrentOutput;
    const Lstm& lstm = frame.params<Lstm>();
    const Sequence& sequence = lstm.sequence;
    const int units = sequence.units;
    auto* arguments = frame.buffer<std::int16_t>(lstm.words);
    std::int16_t* cell = arguments + kernels::LstmGates::ArgumentCount(units);
    auto* state = reinterpret_cast<std::int8_t*>(cell + kernels::Padded(units));
    kernels::CodeProduct product = {.format = lstm.state_format,
                                    .codes = state,
                                    .codes_end = state + 2 * kernels::Padded(units),
                                    .matrix = lstm.recurrent.matrix,
                                    .weights = lstm.recurrent.In(frame),
                                    .operands = frame.buffer<std::int16_t>(lstm.operands),
                                    .sums = frame.buffer<std::int32_t>(lstm.sums),
                                    .from_end = frame.odd_run()};
    kernels::LstmGates gates = {.units = units,
                                .gate_stride = product.matrix.section_stride(),
                                .from_h = product.sums,
                                .bias = frame.input<std::int32_t>(In::kInputBias),
                                .input_scaling = lstm.of_input.In(frame),
                                .state_scaling = lstm.of_state.In(frame),
                                .peepholes = frame.input<std::int16_t>(In::kPeepholes),
                                .peephole_scaling = lstm.of_peepholes.In(frame),
                                .coupled = lstm.coupled,
                                .cell_bits = lstm.cell_bits,
                                .cell_limit = lstm.cell_limit,
                                .to_state = lstm.to_state,
                                .state_range = lstm.state_range,
                                .arguments = arguments,
                                .cell = cell,
                                .state = state};
    for (int sample = 0; sample < sequence.batch; ++sample) {
      std::copy_n(frame.input<std::int8_t>(In::kInitialState) + sample * lstm.state_stride, units,
                  state);
      std::copy_n(frame.input<std::int16_t>(In::kInitialCell) + sample * lstm.cell_stride, units,
                  cell);
      InputProducts::Held held;
      for (int i = 0; i < sequence.steps; ++i) {
        const int step = sequence.StepAt(i);
        gates.from_x = lstm.input.At(frame, sequence, sample, step, held);
        kernels::MultiplyCodes(product);
        kernels::UpdateLstmState(gates);
        product.from_end = !product.from_end;
        if (auto* y = frame.output<std::int8_t>(Out::kSequence))
          std::copy_n(state, units, y + sequence.PositionOf(sample, step) * units);
      }
      if (auto* y = frame.output<std::int8_t>(Out::kState))
        std::copy_n(state, units, y + sample * units);
      if (auto* y = frame.output<std::int16_t>(Out::kCell))
        std::copy_n(cell, units, y + sample * units);
    }
  }
};

}  // namespace

#if RONDO_COMPILER
RONDO_DEFINE_INTEGER_OP(Lstm);
#endif  // RONDO_COMPILER

}  // namespace rondo::quantized
