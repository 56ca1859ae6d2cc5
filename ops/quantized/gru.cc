// The GRU for cores without floating point: 8-bit weights, an input of 8 or 16 bits, and a state of
// 16 bits that are all fraction. The gates and their arguments have 16 bits after the point, and
// both activations come from one table of tanh. Only Prepare uses floating point.

#include <array>
#include <cmath>

#include "ops/common/element.h"
#include "ops/quantized/integer_op.h"
#include "ops/quantized/product.h"
#include "ops/recurrent/lengths.h"

namespace rondo::quantized {
namespace {

namespace In = RecurrentInput;
namespace Out = RecurrentOutput;

constexpr int kGateBits = 16;
constexpr int kStateBits = 15;
constexpr Codes kStateCodes = {DType::kInt16, 0x1p-15F, 0};

// The table has 64 entries per unit, between which a line is within 2.4e-5 of tanh. At its end,
// tanh rounds to 1.
constexpr int kEntryBits = 6;
constexpr int kTableEnd = 6;

consteval auto MakeTanhTable() {
  constexpr double kGrowth = 1.0317434074991028;  // exp(2 / 64)
  std::array<std::uint16_t, (kTableEnd << kEntryBits) + 1> table = {};
  double power = 1;
  for (std::uint16_t& entry : table) {
    const double halves = (power - 1) / (power + 1) * (2 << kStateBits);
    entry = static_cast<std::uint16_t>((static_cast<int>(halves) + 1) / 2);
    power *= kGrowth;
  }
  return table;
}
constexpr auto kTanhTable = MakeTanhTable();

// tanh(x / 2^bits), in units of the state. It reaches 1, which is one more than a state holds.
std::int32_t InterpolatedTanh(std::int64_t x, int bits) {
  const std::int64_t magnitude = x < 0 ? -x : x;
  std::int32_t y = 1 << kStateBits;
  if (magnitude < (kTableEnd << bits)) {
    const int shift = bits - kEntryBits;
    const auto index = static_cast<std::int32_t>(magnitude >> shift);
    const auto rest = static_cast<std::int32_t>(magnitude & ((1 << shift) - 1));
    const std::int32_t rise = kTanhTable[index + 1] - kTanhTable[index];
    y = kTanhTable[index] + ((rise * rest + (1 << (shift - 1))) >> shift);
  }
  return x < 0 ? -y : y;
}

// sigmoid(x) = (1 + tanh(x / 2)) / 2
std::int64_t Gate(std::int64_t x) { return (1 << kStateBits) + InterpolatedTanh(x, kGateBits + 1); }

// W x + b, or U h + c
class Affine {
 public:
  void Prepare(PrepareContext& context, int weights, int bias, float operand_scale) {
    const Tensor& matrix = context.input(weights);
    input_ = weights;
    depth_ = matrix.shape[1];
    codes_ = WeightCodes::Of(matrix);
    const std::vector<float>& scales = matrix.quantization->scales;
    std::vector<Row> rows(matrix.shape[0]);
    for (std::size_t i = 0; i < rows.size(); ++i) {
      const double scale = static_cast<double>(scales[i % scales.size()]) * operand_scale;
      rows[i].multiplier = Multiplier::Of(std::ldexp(scale, kGateBits));
      if (!context.has_input(bias)) continue;
      const Tensor& biases = context.input(bias);
      const std::size_t channel = i % biases.quantization->scales.size();
      const double steps = static_cast<double>(biases.values<std::int32_t>()[i]) -
                           biases.quantization->zero_points[channel];
      const double value = std::ldexp(steps * biases.quantization->scales[channel], kGateBits);
      rows[i].bias = static_cast<std::int32_t>(Truncate(std::round(value), DType::kInt32));
    }
    rows_ = context.AddTable<Row>(rows).data();
  }

  // Sets results [first, first + count).
  void Apply(const Frame& frame, const std::int16_t* x, int first, int count,
             std::int64_t* results) const {
    const std::byte* weights = frame.input<std::byte>(input_) + std::ptrdiff_t{first} * depth_;
    codes_.MultiplyRows(x, weights, depth_, count, results + first);
    for (int i = first; i < first + count; ++i)
      results[i] = std::int64_t{rows_[i].multiplier.TimesWide(results[i])} + rows_[i].bias;
  }

 private:
  struct Row {
    Multiplier multiplier;
    std::int32_t bias = 0;
  };

  const Row* rows_ = nullptr;
  WeightCodes codes_;
  int input_ = 0;
  int depth_ = 0;
};

class Gru {
 public:
  static bool Suits(const NodeView& node) {
    const auto cell = node.attributes<RecurrentAttributes>();
    const RecurrentAttributes usual;
    const Codes x = Codes::Of(node.input(In::kX));
    bool suits = cell.gate == usual.gate && cell.candidate == usual.candidate && !(cell.clip > 0) &&
                 (!x.is_wide() || x.zero == 0) &&
                 WeightCodes::Suit(node.input(In::kInputWeights), 0) &&
                 WeightCodes::Suit(node.input(In::kRecurrentWeights), 0);
    for (const int input : {In::kInputBias, In::kRecurrentBias}) {
      if (!node.has_input(input)) continue;
      const Tensor& bias = node.input(input);
      suits &= bias.is_constant() && bias.type == DType::kInt32 && bias.quantization != nullptr;
    }
    const auto is_state = [](const Tensor& tensor) {
      return HasOneScale(tensor) && Codes::Of(tensor) == kStateCodes;
    };
    for (const int output : {Out::kSequence, Out::kState})
      suits &= !node.has_output(output) || is_state(node.output(output));
    return suits && (!node.has_input(In::kInitialState) || is_state(node.input(In::kInitialState)));
  }

  Status Prepare(PrepareContext& context) {
    const auto cell = context.attributes<RecurrentAttributes>();
    const Shape& x = context.input(In::kX).shape;
    steps_ = x[cell.time_axis()];
    batch_ = x[cell.batch_axis()];
    features_ = x[2];
    units_ = context.input(In::kRecurrentWeights).shape[1];
    batch_first_ = cell.batch_first;
    reverse_ = cell.reverse;
    reset_after_ = cell.reset_after;
    update_admits_ = cell.update_admits;
    repeats_output_ = cell.masked_output == MaskedOutput::kPrevious;
    if (context.has_input(In::kInitialState) && context.input(In::kInitialState).shape[0] > 1)
      initial_stride_ = units_;
    if (context.has_input(In::kLengths)) lengths_type_ = context.input(In::kLengths).type;
    x_codes_ = Codes::Of(context.input(In::kX));
    input_.Prepare(context, In::kInputWeights, In::kInputBias, x_codes_.scale);
    recurrent_.Prepare(context, In::kRecurrentWeights, In::kRecurrentBias, kStateCodes.scale);
    const std::size_t units = units_;
    sums_ = context.AddBuffer(BufferKind::kScratch, 6 * units * sizeof(std::int64_t));
    words_ =
        context.AddBuffer(BufferKind::kScratch, (2 * units + features_) * sizeof(std::int16_t));
    return {};
  }

  void Forward(Frame& frame) const {
    if (frame.input<void>(In::kLengths) != nullptr &&
        !recurrent::CheckLengths(frame, lengths_type_ == DType::kInt64, batch_, steps_))
      return;
    for (int row = 0; row < batch_; ++row) RunRow(frame, row);
  }

 private:
  void RunRow(const Frame& frame, std::ptrdiff_t row) const {
    auto* h = frame.buffer<std::int16_t>(words_);
    std::int16_t* x = h + units_;
    if (const auto* initial = frame.input<std::int16_t>(In::kInitialState)) {
      std::copy_n(initial + row * initial_stride_, units_, h);
    } else {
      std::fill_n(h, units_, 0);
    }
    const auto* mask = frame.input<std::uint8_t>(In::kMask);
    const void* lengths = frame.input<void>(In::kLengths);
    const std::int64_t length =
        lengths != nullptr ? LoadInteger(lengths, lengths_type_, row) : steps_;
    bool started = false;
    for (int i = 0; i < steps_; ++i) {
      const std::ptrdiff_t step = reverse_ ? steps_ - 1 - i : i;
      const std::ptrdiff_t position = batch_first_ ? row * steps_ + step : step * batch_ + row;
      const bool takes = step < length && (mask == nullptr || mask[position] != 0);
      if (takes) {
        x_codes_.Load(frame.input<void>(In::kX), position * features_, features_, x);
        Step(frame, x, h, x + features_);
        started = true;
      }
      if (auto* sequence = frame.output<std::int16_t>(Out::kSequence)) {
        std::int16_t* to = sequence + position * units_;
        takes || (started && repeats_output_) ? std::copy_n(h, units_, to)
                                              : std::fill_n(to, units_, 0);
      }
    }
    if (auto* state = frame.output<std::int16_t>(Out::kState))
      std::copy_n(h, units_, state + row * units_);
  }

  // `reset_state` has room for r h.
  void Step(const Frame& frame, const std::int16_t* x, std::int16_t* h,
            std::int16_t* reset_state) const {
    const int r = units_;  // Where the rows of each gate start; those of z come first.
    const int n = 2 * units_;
    const int rows = 3 * units_;
    auto* from_x = frame.buffer<std::int64_t>(sums_);
    std::int64_t* from_h = from_x + rows;
    input_.Apply(frame, x, 0, rows, from_x);
    recurrent_.Apply(frame, h, 0, reset_after_ ? rows : n, from_h);
    for (int j = 0; j < units_; ++j) {
      const std::int64_t reset = Gate(from_x[r + j] + from_h[r + j]);
      if (reset_after_) {
        from_h[n + j] = RoundingShift(reset * from_h[n + j], kGateBits);
      } else {
        reset_state[j] = static_cast<std::int16_t>(RoundingShift(reset * h[j], kGateBits));
      }
    }
    if (!reset_after_) recurrent_.Apply(frame, reset_state, n, units_, from_h);
    for (int j = 0; j < units_; ++j) {
      // 1 - sigmoid(a) is sigmoid(-a).
      const std::int64_t update = Gate((update_admits_ ? -1 : 1) * (from_x[j] + from_h[j]));
      const std::int32_t candidate = InterpolatedTanh(from_x[n + j] + from_h[n + j], kGateBits);
      h[j] =
          Saturate<std::int16_t>(candidate + RoundingShift(update * (h[j] - candidate), kGateBits));
    }
  }

  Affine input_;
  Affine recurrent_;
  Codes x_codes_;
  int steps_ = 0;
  int batch_ = 0;
  int features_ = 0;
  int units_ = 0;
  int initial_stride_ = 0;  // 0 if one row serves the whole batch.
  DType lengths_type_ = DType::kInt32;
  bool batch_first_ = false;
  bool reverse_ = false;
  bool reset_after_ = false;
  bool update_admits_ = false;
  bool repeats_output_ = false;
  int sums_ = -1;   // [2, 3 H]
  int words_ = -1;  // h, x and r h
};

}  // namespace

constinit const IntegerOp kGruOp = MakeIntegerOp<Gru>();

}  // namespace rondo::quantized
