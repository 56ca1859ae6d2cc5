// The LSTM with 8-bit weights, input and state. The gates' arguments have 16 bits, 3 of them before
// the point; the gates are 16-bit fractions; the cell has 16 bits and a power of two as its scale.

#include <cmath>

#include "ops/quantized/integer_op.h"
#include "ops/quantized/product.h"

namespace rondo::quantized {
namespace {

namespace In = RecurrentInput;
namespace Out = RecurrentOutput;

enum : int { kInputGate, kForgetGate, kCandidate, kOutputGate, kGates };
constexpr int kArgumentBits = 3;
constexpr int kMaxCellBits = 6;

// The cell's bits before the point, or -1 if its scale is no power of two.
int CellBits(const Codes& cell) {
  int exponent = 0;
  return std::frexp(cell.scale, &exponent) == 0.5F ? exponent + 14 : -1;
}

// One of the three terms of the gates' arguments.
struct Term {
  WeightCodes weights;
  std::span<const Multiplier> multipliers;  // One per row; empty if the term is absent.

  static Term Of(PrepareContext& context, int input, float operand_scale) {
    if (!context.has_input(input)) return {};
    const Tensor& tensor = context.input(input);
    const std::vector<float>& scales = tensor.quantization->scales;
    std::vector<Multiplier> list(tensor.shape[0]);
    for (std::size_t row = 0; row < list.size(); ++row) {
      list[row] = Multiplier::Of(
          std::ldexp(scales[row % scales.size()] * operand_scale, 15 - kArgumentBits));
    }
    return {WeightCodes::Of(tensor), context.AddTable<Multiplier>(list)};
  }

  void Add(int row, std::int64_t product, std::int16_t& argument) const {
    argument = Saturate<std::int16_t>(std::int64_t{argument} +
                                      multipliers[row].Times(Saturate<std::int32_t>(product)));
  }

  void AddProducts(const std::int16_t* x, const std::byte* matrix, int depth,
                   const std::int32_t* bias, std::int16_t* arguments) const {
    std::int64_t sums[kStretch];
    for (int row = 0; row < std::ssize(multipliers); row += kStretch) {
      const int count = StretchAt(row, std::ssize(multipliers));
      weights.MultiplyRows(x, matrix + std::ptrdiff_t{row} * depth, depth, count, sums);
      for (int i = 0; i < count; ++i)
        Add(row + i, sums[i] + (bias != nullptr ? bias[row + i] : 0), arguments[row + i]);
    }
  }
};

class Lstm {
 public:
  static bool Suits(const NodeView& node) {
    const auto attributes = node.attributes<RecurrentAttributes>();
    const RecurrentAttributes usual;
    if (attributes.gate != usual.gate || attributes.candidate != usual.candidate ||
        attributes.output != usual.output || attributes.clip > 0 ||
        attributes.coupling == GateCoupling::kForgetFromInput) {
      return false;
    }
    const auto has = [&](int input, DType type) {
      return node.has_input(input) && node.input(input).type == type;
    };
    for (const int input : {In::kRecurrentBias, In::kMask, In::kLengths}) {
      if (node.has_input(input)) return false;
    }
    if (!has(In::kX, DType::kInt8) || !has(In::kInitialState, DType::kInt8) ||
        !has(In::kInitialCell, DType::kInt16) || !HasOneScale(node.input(In::kInitialState)) ||
        !HasOneScale(node.input(In::kInitialCell)) ||
        (node.has_input(In::kInputBias) && !has(In::kInputBias, DType::kInt32)) ||
        (node.has_input(In::kPeepholes) && !has(In::kPeepholes, DType::kInt16))) {
      return false;
    }
    const Codes cell = Codes::Of(node.input(In::kInitialCell));
    return cell.zero == 0 && CellBits(cell) >= 0 && CellBits(cell) <= kMaxCellBits &&
           WeightCodes::Suit(node.input(In::kInputWeights), 0) &&
           WeightCodes::Suit(node.input(In::kRecurrentWeights), 0);
  }

  Status Prepare(PrepareContext& context) {
    const auto attributes = context.attributes<RecurrentAttributes>();
    const Shape& x = context.input(In::kX).shape;
    batch_first_ = attributes.batch_first;
    reverse_ = attributes.reverse;
    coupled_ = attributes.coupling == GateCoupling::kInputFromForget;
    steps_ = x[attributes.time_axis()];
    batch_ = x[attributes.batch_axis()];
    features_ = x[2];
    units_ = context.input(In::kRecurrentWeights).shape[1];
    state_stride_ = context.input(In::kInitialState).shape[0] > 1 ? units_ : 0;
    cell_stride_ = context.input(In::kInitialCell).shape[0] > 1 ? units_ : 0;

    x_ = Codes::Of(context.input(In::kX));
    state_ = Codes::Of(context.input(In::kInitialState));
    const Codes cell = Codes::Of(context.input(In::kInitialCell));
    cell_bits_ = CellBits(cell);
    cell_limit_ = attributes.cell_clip > 0
                      ? static_cast<int>(std::min(attributes.cell_clip / cell.scale, 32767.0F))
                      : 0;
    input_ = Term::Of(context, In::kInputWeights, x_.scale);
    recurrent_ = Term::Of(context, In::kRecurrentWeights, state_.scale);
    peepholes_ = Term::Of(context, In::kPeepholes, cell.scale);
    hidden_ = {state_};
    for (const int output : {Out::kState, Out::kSequence}) {
      if (context.has_output(output)) hidden_ = Sink::Of(context, output);
    }
    to_hidden_ = Multiplier::Of(0x1p-30F / hidden_.codes.scale);

    const auto add = [&](std::size_t count, std::size_t size) {
      return context.AddBuffer(BufferKind::kScratch, count * size);
    };
    row_buffer_ = add(std::max(features_, units_), sizeof(std::int16_t));
    arguments_buffer_ = add(units_, kGates * sizeof(std::int16_t));
    state_buffer_ = add(units_, sizeof(std::int8_t));
    cell_buffer_ = add(units_, sizeof(std::int16_t));
    return {};
  }

  void Forward(Frame& frame) const {
    auto* state = frame.buffer<std::int8_t>(state_buffer_);
    auto* cell = frame.buffer<std::int16_t>(cell_buffer_);
    for (std::ptrdiff_t sample = 0; sample < batch_; ++sample) {
      std::copy_n(frame.input<std::int8_t>(In::kInitialState) + sample * state_stride_, units_,
                  state);
      std::copy_n(frame.input<std::int16_t>(In::kInitialCell) + sample * cell_stride_, units_,
                  cell);
      for (int i = 0; i < steps_; ++i) {
        const std::ptrdiff_t step = reverse_ ? steps_ - 1 - i : i;
        const std::ptrdiff_t position =
            batch_first_ ? sample * steps_ + step : step * batch_ + sample;
        TakeStep(frame, position, state, cell);
        if (auto* sequence = frame.output<std::int8_t>(Out::kSequence))
          std::copy_n(state, units_, sequence + position * units_);
      }
      if (auto* y = frame.output<std::int8_t>(Out::kState))
        std::copy_n(state, units_, y + sample * units_);
      if (auto* y = frame.output<std::int16_t>(Out::kCell))
        std::copy_n(cell, units_, y + sample * units_);
    }
  }

 private:
  void TakeStep(const Frame& frame, std::ptrdiff_t position, std::int8_t* state,
                std::int16_t* cell) const {
    auto* row = frame.buffer<std::int16_t>(row_buffer_);
    auto* arguments = frame.buffer<std::int16_t>(arguments_buffer_);
    std::fill_n(arguments, kGates * units_, 0);
    x_.Load(frame.input<void>(In::kX), position * features_, features_, row);
    input_.AddProducts(row, frame.input<std::byte>(In::kInputWeights), features_,
                       frame.input<std::int32_t>(In::kInputBias), arguments);
    state_.Load(state, 0, units_, row);
    recurrent_.AddProducts(row, frame.input<std::byte>(In::kRecurrentWeights), units_, nullptr,
                           arguments);

    const auto part = [&](std::ptrdiff_t index) {
      return std::span(arguments + index * units_, units_);
    };
    const auto gate = [&](int index) {
      const std::span<std::int16_t> values = part(index);
      const int first = std::min(index, 2) * units_;
      const auto* peepholes = frame.input<std::int16_t>(In::kPeepholes);
      for (int i = 0; peepholes != nullptr && i < units_; ++i)
        peepholes_.Add(first + i, std::int64_t{peepholes[first + i]} * cell[i], values[i]);
      ApplyLogistic(values, kArgumentBits);
      return values;
    };
    const std::span<const std::int16_t> forget = gate(kForgetGate);
    const std::span<const std::int16_t> input = coupled_ ? forget : gate(kInputGate);
    const std::span<std::int16_t> candidate = part(kCandidate);
    ApplyTanh(candidate, kArgumentBits);
    for (int i = 0; i < units_; ++i) {
      const std::int32_t share = coupled_ ? INT16_MAX - forget[i] : input[i];
      std::int32_t next = RoundingShift(forget[i] * cell[i], 15) +
                          RoundingShift(share * candidate[i], 15 + cell_bits_);
      if (cell_limit_ > 0) next = std::clamp<std::int32_t>(next, -cell_limit_, cell_limit_);
      row[i] = cell[i] = Saturate<std::int16_t>(next);
    }

    const std::span<const std::int16_t> output = gate(kOutputGate);
    ApplyTanh(std::span(row, units_), cell_bits_);
    for (int first = 0; first < units_; first += kStretch) {
      std::int32_t steps[kStretch];
      const int count = StretchAt(first, units_);
      for (int i = 0; i < count; ++i)
        steps[i] = to_hidden_.Times(output[first + i] * row[first + i]);
      hidden_.Store(steps, count, state, first);
    }
  }

  int steps_ = 0;
  int batch_ = 0;
  int features_ = 0;
  int units_ = 0;
  bool batch_first_ = false;
  bool reverse_ = false;
  bool coupled_ = false;
  int state_stride_ = 0;  // From one sample's initial value to the next.
  int cell_stride_ = 0;
  Codes x_;
  Codes state_;
  int cell_bits_ = 0;
  int cell_limit_ = 0;
  Term input_;
  Term recurrent_;
  Term peepholes_;
  Multiplier to_hidden_;
  Sink hidden_;
  int row_buffer_ = -1;
  int arguments_buffer_ = -1;
  int state_buffer_ = -1;
  int cell_buffer_ = -1;
};

}  // namespace

constinit const IntegerOp kLstmOp = MakeIntegerOp<Lstm>();

}  // namespace rondo::quantized
