// The GRU for cores without floating point: 8-bit weights, an input of 8 or 16 bits, and the state
// and gates of kernels/integer/gru.h. Only preparing uses floating point. gru.cc computes in 32
// bits, and wide_gru.cc gives the same results for a layer whose sums need more.

#ifndef RONDO_OPS_QUANTIZED_GRU_H_
#define RONDO_OPS_QUANTIZED_GRU_H_

#include <cstring>

#include "kernels/integer/gru.h"
#include "ops/quantized/sequence.h"
#include "ops/recurrent/lengths.h"

namespace rondo::quantized {

// A row of W x + b, or of U h + c, is multiplier.TimesWide(sum) + bias.
struct GruRow {
  Multiplier multiplier;
  std::int32_t bias = 0;
};

// All but the arithmetic of a step.
struct GruLoop {
#if RONDO_COMPILER
  static bool Suits(const NodeView& node);
  // Those of the input, and then those of the state.
  static std::vector<GruRow> RowsOf(const NodeView& node);
  static GruLoop Of(const NodeView& node);
#endif  // RONDO_COMPILER

  // Calls advance(sample, step) for each step that changes `h`.
  template <class Advance>
  [[gnu::always_inline]] void Run(Frame& frame, std::int16_t* h, const Advance& advance) const {
    if (has_lengths &&
        !recurrent::CheckLengths(frame, wide_lengths, sequence.batch, sequence.steps))
      return;
    const std::ptrdiff_t units = sequence.units;
    const auto copy = [&](const std::int16_t* from, std::int16_t* to) {
      from != nullptr ? std::memcpy(to, from, units * sizeof(*h))
                      : std::memset(to, 0, units * sizeof(*h));
    };
    const auto* initial = frame.input<std::int16_t>(RecurrentInput::kInitialState);
    const auto* mask = frame.input<std::uint8_t>(RecurrentInput::kMask);
    auto* outputs = frame.output<std::int16_t>(RecurrentOutput::kSequence);
    for (int sample = 0; sample < sequence.batch; ++sample) {
      copy(initial != nullptr ? initial + sample * initial_stride : nullptr, h);
      const int length = LengthOf(frame, sample);
      bool shows_state = masked_output == MaskedOutput::kState;  // At a masked step.
      for (int i = 0; i < sequence.steps; ++i) {
        const int step = sequence.StepAt(i);
        const std::ptrdiff_t position = sequence.PositionOf(sample, step);
        const bool takes = step < length && (mask == nullptr || mask[position] != 0);
        if (takes) {
          advance(sample, step);
          shows_state = masked_output != MaskedOutput::kZero;
        }
        if (outputs != nullptr)
          copy(takes || shows_state ? h : nullptr, outputs + position * units);
      }
      if (auto* state = frame.output<std::int16_t>(RecurrentOutput::kState))
        copy(h, state + sample * units);
    }
  }

  int LengthOf(const Frame& frame, int sample) const {
    constexpr int kInput = RecurrentInput::kLengths;
    if (!has_lengths) return sequence.steps;
    return static_cast<int>(wide_lengths ? frame.input<std::int64_t>(kInput)[sample]
                                         : frame.input<std::int32_t>(kInput)[sample]);
  }

  Sequence sequence;
  int initial_stride = 0;
  bool has_lengths = false;
  bool wide_lengths = false;
  bool reset_after = false;
  bool update_admits = false;
  MaskedOutput masked_output = MaskedOutput::kZero;
};

inline constexpr CodeFormat kGruStateFormat = {kernels::CodeType::kInt16, 0};

}  // namespace rondo::quantized

#endif  // RONDO_OPS_QUANTIZED_GRU_H_
