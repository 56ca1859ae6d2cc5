#include "kernels/integer/gru.h"

#include "kernels/integer/common.h"
#include "kernels/integer/tanh_table.h"

#define RONDO_KERNEL_FILE "kernels/integer/gru.cc"
#include "kernels/foreach_target.h"
#include "kernels/integer/lanes-inl.h"

RONDO_BEGIN_TARGET
namespace integer {

RONDO_INLINE std::int32_t TanhPairAt(std::int32_t index) {
  std::int32_t pair = 0;
  std::memcpy(&pair, kTanhTable.data() + index, sizeof(pair));
  return pair;
}

// start + table[index] (2^kShift - rest) + table[index + 1] rest
template <int kShift>
RONDO_INLINE std::int32_t BlendOfEntries(std::int32_t index, std::int32_t rest,
                                         std::int32_t start) {
#if RONDO_DSP_INTS
  return __smlad(TanhPairAt(index), (rest << 16) - rest + (1 << kShift), start);
#else
  return start + kTanhTable[index] * ((1 << kShift) - rest) + kTanhTable[index + 1] * rest;
#endif
}

// sum 2^left fraction >> 16 + right, for a GruTerm's scale.
RONDO_INLINE std::int32_t Scaled(std::int32_t sum, std::int32_t scale) {
#if RONDO_DSP_INTS
  std::int32_t result;
  // A shift's count is its register's lowest byte.
  asm("lsl %0, %1, %2" : "=r"(result) : "r"(sum), "r"(scale));
  asm("smulwt %0, %1, %2" : "=r"(result) : "r"(result), "r"(scale));
  asm("asr %0, %1, %2" : "=r"(result) : "r"(result), "r"(scale >> 8));
  return result;
#else
  const std::int64_t product = std::int64_t{sum << (scale & 0xff)} * (scale >> 16);
  return static_cast<std::int32_t>(product >> 16) >> (scale >> 8 & 0xff);
#endif
}

// x gate / 2^16, with ties away from zero.
RONDO_INLINE std::int32_t Gated(std::int32_t x, std::int32_t gate) {
  const auto half = static_cast<std::uint32_t>(0x8000 + (x >> 31));
  return static_cast<std::int32_t>((std::int64_t{x} * gate + half) >> kGruGateBits);
}

#if RONDO_HIGHWAY_INTS
#if HWY_TARGET == HWY_AVX3
// A permutation looks up 64 entries, and six of them are much faster than a gather.
RONDO_INLINE Ints TanhPairAt(Ints index) {
  const __m512i twice = _mm512_set4_epi32(0x0d0c0d0c, 0x09080908, 0x05040504, 0x01000100);
  const __m512i both = (Ints{_mm512_shuffle_epi8(index.raw, twice)} + Spread<Ints>(1 << 16)).raw;
  const auto* table = reinterpret_cast<const __m512i*>(kTanhTable.data());
  asm volatile("" : "+r"(table));  // Held in registers, it would push out what is waited for.
  const auto by_bit = [&](int bit, __m512i clear, __m512i set) RONDO_LAMBDA {
    return _mm512_mask_blend_epi16(_mm512_test_epi16_mask(both, Spread<Words>(bit).raw), clear,
                                   set);
  };
  const auto third = [&](int i) RONDO_LAMBDA {
    return by_bit(64, _mm512_permutex2var_epi16(table[4 * i], both, table[4 * i + 1]),
                  _mm512_permutex2var_epi16(table[4 * i + 2], both, table[4 * i + 3]));
  };
  return {by_bit(256, by_bit(128, third(0), third(1)), third(2))};
}
#elif HWY_TARGET == HWY_AVX2
RONDO_INLINE Ints TanhPairAt(Ints index) {
  return hn::GatherOffset(IntTag(), reinterpret_cast<const std::int32_t*>(kTanhTable.data()),
                          index + index);
}
#else
RONDO_INLINE Ints TanhPairAt(Ints index) {
  Ints pairs = index;
  RONDO_UNROLLED for (int i = 0; i < Lanes<Ints>::kCount; ++i) {
    pairs = hn::InsertLane(pairs, i, TanhPairAt(hn::ExtractLane(index, i)));
  }
  return pairs;
}
#endif

template <int kShift>
RONDO_INLINE Ints BlendOfEntries(Ints index, Ints rest, Ints start) {
  const Ints other = Spread<Ints>(1 << kShift) - rest;
  return start + SumOfHalfProducts(TanhPairAt(index), other + hn::ShiftLeft<16>(rest));
}

RONDO_INLINE Ints Scaled(Ints sum, Ints scale) {
  const Ints fraction = scale & Spread<Ints>(~0xffff);
  const Ints byte = Spread<Ints>(0xff);
  const Ints x = sum << (scale & byte);
#if RONDO_X86_TARGETS
  const Ints of_low_half = {RONDO_X86(mulhi_epu16)(x.raw, HighHalf(scale).raw)};
  const Ints product = SumOfHalfProducts(x, fraction) + of_low_half;
#else
  const Ints product(vqdmulhq_s32(x.raw, ShiftRight<1>(fraction).raw));
#endif
  return product >> (ShiftRight<8>(scale) & byte);
}

// The product with x's low half fits 32 bits, unsigned.
RONDO_INLINE Ints Gated(Ints x, Ints gate) {
  const Ints half = Spread<Ints>(0x8000) + ShiftRight<31>(x);
  return ShiftRight<16>(x) * gate + HighHalf((x & Spread<Ints>(0xffff)) * gate + half);
}
#endif  // RONDO_HIGHWAY_INTS

// tanh(|x| / 2^kBits), negated where `sign` is negative.
template <int kBits, class I>
RONDO_INLINE I TanhWithSign(I x, I sign) {
  constexpr int kShift = kBits - kTanhEntryBits;
  const I magnitude = Min(Abs(x), Spread<I>(kLastTanhEntry << kShift));
  const I rest = magnitude & Spread<I>((1 << kShift) - 1);
  // The magnitude's ties go up, so those of its negative go down.
  const I negative = ShiftRight<kShift>(BlendOfEntries<kShift>(ShiftRight<kShift>(magnitude), rest,
                                                               Spread<I>((1 << (kShift - 1)) - 1)));
  const I flip = ShiftRight<31>(sign);
  return flip - (negative ^ flip);
}

#if RONDO_HELIUM_INTS
// There are only eight registers, so these do without vectors of constants.

RONDO_INLINE uint32x4_t AsUnsigned(Ints x) { return vreinterpretq_u32_s32(x); }
RONDO_INLINE Ints WithSign(Ints x, Ints sign) {
  const Ints flip = ShiftRight<31>(sign);
  return (x ^ flip) - flip;
}

RONDO_INLINE Ints Scaled(Ints sum, Ints scale) {
  const Ints fraction = vshlq_n_s32(ShiftRight<16>(scale), 16);
  // A shift's count is its lane's lowest byte.
  return vshlq_s32(vmulhq_s32(vshlq_s32(sum, scale), fraction), vnegq_s32(ShiftRight<8>(scale)));
}

RONDO_INLINE Ints Gated(Ints x, Ints gate) {
  const uint32x4_t product =
      vrmulhq_u32(vshlq_n_u32(AsUnsigned(Abs(x)), 1), vshlq_n_u32(AsUnsigned(gate), 15));
  return WithSign(vreinterpretq_s32_u32(product), x);
}

template <int kBits>
RONDO_INLINE Ints TanhWithSign(Ints x, Ints sign) {
  constexpr int kShift = kBits - kTanhEntryBits;
  const uint32x4_t magnitude = vminaq_s32(vdupq_n_u32(kLastTanhEntry << kShift), x);
  const uint32x4_t index = vshrq_n_u32(magnitude, kShift);
  const Ints low = vldrhq_gather_shifted_offset_s32(kTanhTable.data(), index);
  const Ints rise = low - vldrhq_gather_shifted_offset_s32(kTanhTable.data() + 1, index);
  const uint32x4_t share = vrmulhq_u32(AsUnsigned(rise), vshlq_n_u32(magnitude, 32 - kShift));
  return WithSign(vreinterpretq_s32_u32(share) - low, sign);
}
#endif  // RONDO_HELIUM_INTS

template <class I>
RONDO_INLINE I AtMostWord(I x) {
#if RONDO_DSP_INTS
  if constexpr (std::is_integral_v<I>) return __builtin_arm_ssat(x, 16);
#endif
  return Min(x, Spread<I>(INT16_MAX));
}

// sigmoid(x) = (1 + tanh(x / 2)) / 2
template <class I>
RONDO_INLINE I SigmoidWithSign(I x, I sign) {
  return Spread<I>(1 << kGruStateBits) + TanhWithSign<kGruGateBits + 1>(x, sign);
}

// The gates of one vector of units.
template <class I>
struct GruUnits {
  enum : int { kUpdate, kReset, kCandidate };

  RONDO_INLINE I Term(const std::int32_t* sums, int gate, int term) const {
    const std::int32_t* scale = terms + GruTerm::PlaceOf(0, term);
#if RONDO_HELIUM_INTS
    asm volatile("" ::: "memory");  // Otherwise g++ loads all terms first, and spills them.
#endif
    const I sum = Lanes<I>::Load(sums + gate * gate_stride);
    return ShiftRight<1>(Scaled(sum, Lanes<I>::Load(scale)) + Lanes<I>::Load(scale + kMostLanes));
  }
  RONDO_INLINE I OfInput(int gate) const { return Term(from_x, gate, gate); }
  RONDO_INLINE I OfState(int gate) const { return Term(from_h, gate, 3 + gate); }
  RONDO_INLINE I Argument(int gate) const { return OfInput(gate) + OfState(gate); }

  static RONDO_INLINE GruUnits At(const GruGates& gates, int unit) {
    return {gates.terms + GruTerm::PlaceOf(unit, 0), gates.from_x + unit, gates.from_h + unit,
            gates.gate_stride};
  }

  const std::int32_t* terms;
  const std::int32_t* from_x;
  const std::int32_t* from_h;
  std::ptrdiff_t gate_stride;
};

// Each vector's gates are one long chain. A core that runs out of order overlaps the chains of
// several only if their stages alternate.
template <class I, int kVectors>
RONDO_INLINE void UpdateUnits(const GruGates& gates, int first) {
  using L = Lanes<I>;
  using Units = GruUnits<I>;
  const auto each = [&](const auto& stage) RONDO_LAMBDA {
    RONDO_UNROLLED for (int i = 0; i < kVectors; ++i)
        stage(i, Units::At(gates, first + i * L::kCount));
  };
  I reset[kVectors] = {}, update[kVectors], candidate[kVectors];
  if (gates.reset_after) {
    each([&](int i, const Units& at) RONDO_LAMBDA { reset[i] = at.Argument(Units::kReset); });
    each([&](int i, const Units&) RONDO_LAMBDA { reset[i] = SigmoidWithSign(reset[i], reset[i]); });
  }
  each([&](int i, const Units& at) RONDO_LAMBDA {
    const I of_state = at.OfState(Units::kCandidate);
    candidate[i] =
        at.OfInput(Units::kCandidate) + (gates.reset_after ? Gated(of_state, reset[i]) : of_state);
  });
  each([&](int i, const Units& at) RONDO_LAMBDA { update[i] = at.Argument(Units::kUpdate); });
  each([&](int i, const Units&)
           RONDO_LAMBDA { candidate[i] = TanhWithSign<kGruGateBits>(candidate[i], candidate[i]); });
  const I flip = L::Spread(gates.update_admits ? -1 : 0);  // 1 - sigmoid(a) is sigmoid(-a).
  each([&](int i, const Units&)
           RONDO_LAMBDA { update[i] = SigmoidWithSign(update[i], update[i] ^ flip); });
  each([&](int i, const Units&) RONDO_LAMBDA {
    std::int16_t* h = gates.h + first + i * L::kCount;
    // It lies between the state and the candidate, so it can only be too large.
    const I next = candidate[i] + Gated(L::Load(h) - candidate[i], update[i]);
    L::Store(AtMostWord(next), h);
  });
}

inline std::int32_t InterpolatedTanh(std::int32_t x, int bits) {
  return bits == kGruGateBits ? TanhWithSign<kGruGateBits>(x, x)
                              : TanhWithSign<kGruGateBits + 1>(x, x);
}

}  // namespace integer

template <class V, class I = integer::IntsFor<V>>
void ResetGruState(const GruGates& arguments, std::int16_t* reset_state) {
  using L = integer::Lanes<I>;
  using Units = integer::GruUnits<I>;
  const GruGates gates = arguments;  // No store can change a copy, so it stays in registers.
  for (int unit = 0; unit < gates.units; unit += L::kCount) {
    const I argument = Units::At(gates, unit).Argument(Units::kReset);
    const I reset = integer::SigmoidWithSign(argument, argument);
    L::Store(integer::Gated(L::Load(gates.h + unit), reset), reset_state + unit);
  }
}

template <class V, class I = integer::IntsFor<V>>
void UpdateGruState(const GruGates& arguments) {
  constexpr int kCount = integer::Lanes<I>::kCount;
  const GruGates gates = arguments;
  int unit = 0;
  if constexpr (RONDO_HIGHWAY_INTS && kCount > 1) {
    for (; unit + 3 * kCount < gates.units; unit += 4 * kCount)
      integer::UpdateUnits<I, 4>(gates, unit);
    for (; unit + kCount < gates.units; unit += 2 * kCount) integer::UpdateUnits<I, 2>(gates, unit);
  }
  for (; unit < gates.units; unit += kCount) integer::UpdateUnits<I, 1>(gates, unit);
}

RONDO_END_TARGET

#if RONDO_ONCE
namespace rondo::kernels {

#if RONDO_COMPILER
// TimesWide shifts by 15 - exponent, and here 17 of those bits are fixed.
GruTerm GruTerm::Of(const Multiplier& multiplier, std::int32_t bias) {
  const std::int32_t left = multiplier.exponent + 2;
  return {multiplier.short_fraction() << 16 | (left < 0 ? -left << 8 : left), 2 * bias + 1};
}

bool GruTerm::Holds(const Multiplier& multiplier, std::int32_t bias, std::int64_t largest_sum) {
  constexpr std::int32_t kLimit = 1 << 28;
  const int left = std::max<int>(multiplier.exponent + 2, 0);
  return left < 31 && largest_sum <= INT32_MAX >> left &&
         multiplier.TimesWide(largest_sum) < kLimit && -kLimit < bias && bias < kLimit;
}
#endif  // RONDO_COMPILER

void ResetGruState(const GruGates& gates, std::int16_t* reset_state) {
  RONDO_DISPATCH(float, ResetGruState)(gates, reset_state);
}

void UpdateGruState(const GruGates& gates) { RONDO_DISPATCH(float, UpdateGruState)(gates); }

std::int32_t InterpolatedTanh(std::int64_t x, int bits) {
  const auto near = static_cast<std::int32_t>(std::clamp<std::int64_t>(x, -INT32_MAX, INT32_MAX));
  return RONDO_BASELINE(integer::InterpolatedTanh)(near, bits);
}

}  // namespace rondo::kernels
#endif  // RONDO_ONCE
