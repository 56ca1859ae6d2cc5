#include "kernels/integer/lstm.h"

#include "kernels/integer/common.h"

#define RONDO_KERNEL_FILE "kernels/integer/lstm.cc"
#include "kernels/foreach_target.h"
#include "kernels/integer/curves-inl.h"

RONDO_BEGIN_TARGET

namespace integer {

template <class W>
inline constexpr bool kRunsOutOfOrder = RONDO_HIGHWAY_INTS && !std::is_integral_v<W>;

template <class W, bool kTanh>
void ApplyCurve(std::int16_t* x, int count, int integer_bits) {
  constexpr int kCount = Lanes<W>::kCount;
  int i = 0;
  if constexpr (kRunsOutOfOrder<W>) {
    for (; i + kCount < count; i += 2 * kCount)
      Curves<W>::template Apply<2, kTanh ? 0b11 : 0>(x + i, kCount, integer_bits);
  }
  for (; i < count; i += kCount) Curves<W>::template Apply<1, kTanh>(x + i, 0, integer_bits);
}

template <class V, class I = IntsFor<V>, class W = WordsFor<V>>
struct LstmStep {
  enum : int { kInput, kForget, kCandidate, kOutput };
  using L = Lanes<I>;

  static RONDO_INLINE I AsWord(I x) { return Clamp(x, INT16_MIN, INT16_MAX); }
  // Each term saturates the argument.
  static RONDO_INLINE I WithTerm(I argument, I term) {
    return AsWord(argument + Clamp(term, -UINT16_MAX, UINT16_MAX));
  }
  // x / 2^bits, with ties away from zero.
  static RONDO_INLINE I Shifted(I x, int bits) {
    return ShiftRightSame(x + ShiftRight<31>(x) + Spread<I>(1 << (bits - 1)), bits);
  }
  RONDO_INLINE std::int16_t* Part(int gate) const {
    return g.arguments + gate * (LstmGates::ArgumentCount(g.units) / 4);
  }

  RONDO_INLINE void SetArguments(int gate) const {
    for (int unit = 0; unit < g.units; unit += L::kCount) {
      const int row = gate * g.units + unit;
      const int at = gate * g.gate_stride + unit;
      I sum = L::Load(g.from_x + at);
      if (g.bias != nullptr) sum = SaturatedAdd(sum, L::Load(g.bias + row, g.units - unit));
      const I of_input = Factors<I>::Of(g.input_scaling, row, L::kCount).Times(sum);
      const I of_state =
          Factors<I>::Of(g.state_scaling, row, L::kCount).Times(L::Load(g.from_h + at));
      L::Store(WithTerm(AsWord(of_input), of_state), Part(gate) + unit);
    }
  }

  void Activate(int gate) const {
    std::int16_t* arguments = Part(gate);
    for (int unit = 0; g.peepholes != nullptr && unit < g.units; unit += L::kCount) {
      const int row = std::min(gate, 2) * g.units + unit;
      const I product =
          ShortProduct(L::Load(g.peepholes + row, g.units - unit), L::Load(g.cell + unit));
      const I term = Factors<I>::Of(g.peephole_scaling, row, L::kCount).Times(product);
      L::Store(WithTerm(L::Load(arguments + unit), term), arguments + unit);
    }
    ApplyCurve<W, false>(arguments, g.units, kLstmArgumentBits);
  }

  // It leaves a copy of the cell in the candidate's place.
  RONDO_INLINE void UpdateCell() const {
    const std::int32_t high = g.cell_limit > 0 ? g.cell_limit : INT16_MAX;
    const std::int32_t low = g.cell_limit > 0 ? -g.cell_limit : INT16_MIN;
    for (int unit = 0; unit < g.units; unit += L::kCount) {
      const I forget = L::Load(Part(kForget) + unit);
      const I share = g.coupled ? Spread<I>(INT16_MAX) - forget : L::Load(Part(kInput) + unit);
      const I kept = Shifted(ShortProduct(forget, L::Load(g.cell + unit)), 15);
      const I added =
          Shifted(ShortProduct(share, L::Load(Part(kCandidate) + unit)), 15 + g.cell_bits);
      const I cell = Clamp(kept + added, low, high);
      L::Store(cell, g.cell + unit);
      L::Store(cell, Part(kCandidate) + unit);
    }
  }

  RONDO_INLINE void Run() const {
    for (int gate = g.coupled ? kForget : kInput; gate <= kOutput; ++gate) SetArguments(gate);
    // Only a peephole makes the output gate wait for the cell.
    const bool together = kRunsOutOfOrder<W> && g.peepholes == nullptr;
    if (together) {
      for (int unit = 0; unit < g.units; unit += Lanes<W>::kCount) {
        Curves<W>::template Apply<4, 1 << kCandidate>(g.arguments + unit, Part(1) - Part(0),
                                                      kLstmArgumentBits);
      }
    } else {
      if (!g.coupled) Activate(kInput);
      Activate(kForget);
      ApplyCurve<W, true>(Part(kCandidate), g.units, kLstmArgumentBits);
    }
    UpdateCell();
    ApplyCurve<W, true>(Part(kCandidate), g.units, g.cell_bits);
    if (!together) Activate(kOutput);
    const auto to_state = Factors<I>::Of(ScalingBy(g.to_state));
    for (int unit = 0; unit < g.units; unit += L::kCount) {
      const I product =
          ShortProduct(L::Load(Part(kOutput) + unit), L::Load(Part(kCandidate) + unit));
      StoreSteps(to_state.Times(product), g.state_range, g.state, unit, L::kCount);
    }
  }

  const LstmGates g;
};

}  // namespace integer

template <class V>
void ApplyLogistic(std::int16_t* x, int count, int integer_bits) {
  integer::ApplyCurve<integer::WordsFor<V>, false>(x, count, integer_bits);
}

template <class V>
void ApplyTanh(std::int16_t* x, int count, int integer_bits) {
  integer::ApplyCurve<integer::WordsFor<V>, true>(x, count, integer_bits);
}

template <class V>
void UpdateLstmState(const LstmGates& gates) {
  integer::LstmStep<V>{gates}.Run();
}

RONDO_END_TARGET

#if RONDO_ONCE
namespace rondo::kernels {

void UpdateLstmState(const LstmGates& gates) { RONDO_DISPATCH(float, UpdateLstmState)(gates); }

void ApplyLogistic(std::int16_t* x, int count, int integer_bits) {
  RONDO_DISPATCH(float, ApplyLogistic)(x, count, integer_bits);
}

void ApplyTanh(std::int16_t* x, int count, int integer_bits) {
  RONDO_DISPATCH(float, ApplyTanh)(x, count, integer_bits);
}

}  // namespace rondo::kernels
#endif  // RONDO_ONCE
