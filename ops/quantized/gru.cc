#include "ops/quantized/gru.h"

#include <cmath>

#include "ops/common/element.h"

namespace rondo::quantized {
namespace {

#if RONDO_COMPILER
constexpr Codes kStateCodes = {DType::kInt16, 0x1p-15F, 0};

// The largest magnitude that a sum of steps times these weights can have.
std::int64_t LargestSum(std::span<const std::int8_t> weights, const Codes& codes) {
  std::int64_t sum = 0;
  for (const std::int8_t weight : weights) sum += std::abs(weight);
  return sum * std::max(codes.zero - codes.lowest(), codes.highest() - codes.zero);
}
#endif  // RONDO_COMPILER

struct Gru {
  GruLoop loop;
  InputProducts input;
  Matrices recurrent;  // For all gates, or for z and r if the cell resets before its product.
  Matrices candidate;  // Then for n.
  Table<std::int32_t> terms;
  int operands;
  int sums;
  int states;  // h and r h

#if RONDO_COMPILER
  static bool Suits(const NodeView& node) {
    if (!GruLoop::Suits(node)) return false;
    const std::vector<GruRow> rows = GruLoop::RowsOf(node);
    auto row = rows.begin();
    for (const int index : {RecurrentInput::kInputWeights, RecurrentInput::kRecurrentWeights}) {
      const Tensor& weights = node.input(index);
      if (!weights.is_constant() || !AreSymmetric(weights)) return false;
      const Codes codes = index == RecurrentInput::kInputWeights
                              ? Codes::Of(node.input(RecurrentInput::kX))
                              : kStateCodes;
      const std::size_t depth = weights.shape[1];
      for (int i = 0; i < weights.shape[0]; ++i, ++row) {
        const std::int64_t sum =
            LargestSum(weights.values<std::int8_t>().subspan(i * depth, depth), codes);
        if (!kernels::GruTerm::Holds(row->multiplier, row->bias, sum)) return false;
      }
    }
    return true;
  }

  Status Prepare(PrepareContext& context) {
    using kernels::GruTerm;
    constexpr int kWeights = RecurrentInput::kRecurrentWeights;
    loop = GruLoop::Of(context);
    const int units = loop.sequence.units;
    input = InputProducts::Of(context, loop.sequence, 3);
    recurrent = Matrices::Of(context, kWeights, {units, units, loop.reset_after ? 3 : 2});
    if (!loop.reset_after) candidate = Matrices::Of(context, kWeights, {units, units}, 2 * units);
    std::vector<std::int32_t> words(GruTerm::PlaceOf(kernels::Padded(units), 0));
    const std::vector<GruRow> rows = GruLoop::RowsOf(context);
    for (int i = 0; i < std::ssize(rows); ++i) {
      const GruTerm term = GruTerm::Of(rows[i].multiplier, rows[i].bias);
      const int place = GruTerm::PlaceOf(i % units, i / units);
      words[place] = term.scale;
      words[place + kernels::kMostLanes] = term.offset;
    }
    terms = context.AddConstants<std::int32_t>(words);
    operands = recurrent.AddOperands(context, 1);
    sums = InputProducts::AddSums(context, input.weights, 1);
    states =
        context.AddBuffer(BufferKind::kScratch, 2 * sizeof(std::int16_t) * kernels::Padded(units));
    return {};
  }

  static void Pack(Frame& frame) {
    const Gru& gru = frame.params<Gru>();
    for (const Matrices& weights : {gru.input.weights, gru.recurrent, gru.candidate})
      weights.Pack(frame);
  }
#endif  // RONDO_COMPILER

  static void Forward(Frame& frame) {
    const Gru& gru = frame.params<Gru>();
    const GruLoop& loop = gru.loop;
    const int padded = kernels::Padded(loop.sequence.units);
    auto* h = frame.buffer<std::int16_t>(gru.states);
    auto* from_h = frame.buffer<std::int32_t>(gru.sums);
    kernels::GruGates gates = {loop.sequence.units,
                               gru.recurrent.matrix.section_stride(),
                               loop.reset_after,
                               loop.update_admits,
                               frame.table(gru.terms).data(),
                               nullptr,
                               from_h,
                               h};
    kernels::CodeProduct product = {1,
                                    kGruStateFormat,
                                    h,
                                    0,
                                    h + 2 * padded,
                                    gru.recurrent.matrix,
                                    gru.recurrent.In(frame),
                                    frame.buffer<std::int16_t>(gru.operands),
                                    from_h,
                                    frame.odd_run()};
    InputProducts::Held held;
    int held_sample = 0;
    loop.Run(frame, h, [&](int sample, int step) {
      if (sample != held_sample) held = {};
      held_sample = sample;
      gates.from_x = gru.input.At(frame, loop.sequence, sample, step, held);
      kernels::MultiplyCodes(product);
      if (!loop.reset_after) {
        kernels::ResetGruState(gates, h + padded);
        kernels::CodeProduct last = product;
        last.codes = h + padded;
        last.matrix = gru.candidate.matrix;
        last.weights = gru.candidate.In(frame);
        last.sums += 2 * gates.gate_stride;
        kernels::MultiplyCodes(last);
      }
      kernels::UpdateGruState(gates);
      product.from_end = !product.from_end;
    });
  }
};

}  // namespace

#if RONDO_COMPILER
bool GruLoop::Suits(const NodeView& node) {
  namespace In = RecurrentInput;
  const auto cell = node.attributes<RecurrentAttributes>();
  const RecurrentAttributes usual;
  const Codes x = Codes::Of(node.input(In::kX));
  bool suits = cell.gate == usual.gate && cell.candidate == usual.candidate && !(cell.clip > 0) &&
               (!x.is_wide() || x.zero == 0) && AreWeightCodes(node.input(In::kInputWeights), 0) &&
               AreWeightCodes(node.input(In::kRecurrentWeights), 0);
  for (const int input : {In::kInputBias, In::kRecurrentBias}) {
    if (!node.has_input(input)) continue;
    const Tensor& bias = node.input(input);
    suits &= bias.is_constant() && bias.type == DType::kInt32 && bias.quantization != nullptr;
  }
  const auto is_state = [](const Tensor& tensor) {
    return HasOneScale(tensor) && Codes::Of(tensor) == kStateCodes;
  };
  for (const int output : {RecurrentOutput::kSequence, RecurrentOutput::kState})
    suits &= !node.has_output(output) || is_state(node.output(output));
  return suits && (!node.has_input(In::kInitialState) || is_state(node.input(In::kInitialState)));
}

std::vector<GruRow> GruLoop::RowsOf(const NodeView& node) {
  namespace In = RecurrentInput;
  std::vector<GruRow> rows;
  const auto add = [&](const Tensor& weights, int bias, float operand_scale) {
    const std::vector<float>& scales = weights.quantization->scales;
    for (int i = 0; i < weights.shape[0]; ++i) {
      const double scale = static_cast<double>(scales[i % scales.size()]) * operand_scale;
      rows.push_back({Multiplier::Of(std::ldexp(scale, kernels::kGruGateBits))});
      if (!node.has_input(bias)) continue;
      const Tensor& biases = node.input(bias);
      const std::size_t channel = i % biases.quantization->scales.size();
      const double steps = static_cast<double>(biases.values<std::int32_t>()[i]) -
                           biases.quantization->zero_points[channel];
      const double value =
          std::ldexp(steps * biases.quantization->scales[channel], kernels::kGruGateBits);
      rows.back().bias = static_cast<std::int32_t>(Truncate(std::round(value), DType::kInt32));
    }
  };
  add(node.input(In::kInputWeights), In::kInputBias, Codes::Of(node.input(In::kX)).scale);
  add(node.input(In::kRecurrentWeights), In::kRecurrentBias, kStateCodes.scale);
  return rows;
}

GruLoop GruLoop::Of(const NodeView& node) {
  const auto cell = node.attributes<RecurrentAttributes>();
  const Sequence sequence = Sequence::Of(node);
  const bool has_lengths = node.has_input(RecurrentInput::kLengths);
  return {
      sequence,          sequence.StrideOf(node, RecurrentInput::kInitialState),
      has_lengths,       has_lengths && node.input(RecurrentInput::kLengths).type == DType::kInt64,
      cell.reset_after,  cell.update_admits,
      cell.masked_output};
}

RONDO_DEFINE_INTEGER_OP(Gru);
#endif  // RONDO_COMPILER

}  // namespace rondo::quantized
