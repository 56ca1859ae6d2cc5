// The integer GRU in 64 bits, for any weights and scales.

#include "ops/quantized/gru.h"

namespace rondo::quantized {
namespace {

struct WideGru {
  GruLoop loop;
  CodeFormat input_weights;
  CodeFormat recurrent_weights;
  Table<GruRow> rows;
  int sums_buffer;   // [2, 3 H]
  int words_buffer;  // h and r h, then the steps of a product

#if RONDO_COMPILER
  static bool Suits(const NodeView& node) { return GruLoop::Suits(node); }

  Status Prepare(PrepareContext& context) {
    loop = GruLoop::Of(context);
    input_weights = Codes::Of(context.input(RecurrentInput::kInputWeights)).format();
    recurrent_weights = Codes::Of(context.input(RecurrentInput::kRecurrentWeights)).format();
    rows = context.AddConstants<GruRow>(GruLoop::RowsOf(context));
    const std::size_t units = loop.sequence.units;
    const int steps = kernels::Padded(std::max(loop.sequence.units, loop.sequence.features));
    sums_buffer = context.AddBuffer(BufferKind::kScratch, 6 * units * sizeof(std::int64_t));
    words_buffer =
        context.AddBuffer(BufferKind::kScratch, (2 * units + steps) * sizeof(std::int16_t));
    return {};
  }
#endif  // RONDO_COMPILER

  // sigmoid(x) = (1 + tanh(x / 2)) / 2
  static std::int64_t Gate(std::int64_t x) {
    return (1 << kernels::kGruStateBits) + kernels::InterpolatedTanh(x, kernels::kGruGateBits + 1);
  }
  static std::int64_t Gated(std::int64_t x, std::int64_t gate) {
    return kernels::RoundingShift(x * gate, kernels::kGruGateBits);
  }

  // Sets the terms of rows [first, first + count), for the input or for the state.
  void Project(const Frame& frame, bool of_input, const void* codes, int first, int count) const {
    const int units = loop.sequence.units;
    const int depth = of_input ? loop.sequence.features : units;
    const int at = (of_input ? 0 : 3 * units) + first;
    const auto* weights = frame.input<std::byte>(of_input ? RecurrentInput::kInputWeights
                                                          : RecurrentInput::kRecurrentWeights);
    auto* sums = frame.buffer<std::int64_t>(sums_buffer);
    kernels::MultiplyCodesWide(codes, of_input ? loop.sequence.x : kGruStateFormat, depth,
                               weights + first * depth,
                               of_input ? input_weights : recurrent_weights, count,
                               frame.buffer<std::int16_t>(words_buffer) + 2 * units, sums + at);
    for (int i = at; i < at + count; ++i) {
      const GruRow& row = frame.table(rows)[i];
      sums[i] = std::int64_t{row.multiplier.TimesWide(sums[i])} + row.bias;
    }
  }

  void TakeStep(const Frame& frame, const void* x, std::int16_t* h) const {
    const int units = loop.sequence.units;
    const int r = units;  // Where the rows of each gate start; those of z come first.
    const int n = 2 * units;
    const auto* from_x = frame.buffer<std::int64_t>(sums_buffer);
    auto* from_h = frame.buffer<std::int64_t>(sums_buffer) + 3 * units;
    std::int16_t* reset_state = h + units;
    Project(frame, true, x, 0, 3 * units);
    Project(frame, false, h, 0, loop.reset_after ? 3 * units : n);
    for (int j = 0; j < units; ++j) {
      const std::int64_t reset = Gate(from_x[r + j] + from_h[r + j]);
      if (loop.reset_after) {
        from_h[n + j] = Gated(from_h[n + j], reset);
      } else {
        reset_state[j] = static_cast<std::int16_t>(Gated(h[j], reset));
      }
    }
    if (!loop.reset_after) Project(frame, false, reset_state, n, units);
    for (int j = 0; j < units; ++j) {
      // 1 - sigmoid(a) is sigmoid(-a).
      const std::int64_t update = Gate((loop.update_admits ? -1 : 1) * (from_x[j] + from_h[j]));
      const std::int32_t candidate =
          kernels::InterpolatedTanh(from_x[n + j] + from_h[n + j], kernels::kGruGateBits);
      h[j] = kernels::Saturate<std::int16_t>(candidate + Gated(h[j] - candidate, update));
    }
  }

  static void Forward(Frame& frame) {
    const WideGru& gru = frame.params<WideGru>();
    const Sequence& sequence = gru.loop.sequence;
    auto* h = frame.buffer<std::int16_t>(gru.words_buffer);
    gru.loop.Run(frame, h, [&](int sample, int step) {
      gru.TakeStep(frame, sequence.RowAt(frame, sequence.PositionOf(sample, step)), h);
    });
  }
};

}  // namespace

#if RONDO_COMPILER
RONDO_DEFINE_INTEGER_OP(WideGru);
#endif  // RONDO_COMPILER

}  // namespace rondo::quantized
