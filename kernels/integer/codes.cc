#include "kernels/integer/codes.h"

#include "kernels/integer/common.h"

#define RONDO_KERNEL_FILE "kernels/integer/codes.cc"
#include "kernels/foreach_target.h"
#include "kernels/integer/curves-inl.h"

RONDO_BEGIN_TARGET
namespace integer {

// Every range of codes lies within this many steps.
constexpr float kFarthestStep = 0x1p17F;

// Twice the part that truncating drops, truncated in turn, is what rounding adds.
RONDO_INLINE std::int32_t NearestStep(float x) {
  x = std::abs(x) < kFarthestStep ? x : x > 0 ? kFarthestStep : x < 0 ? -kFarthestStep : 0;
  const auto whole = static_cast<std::int32_t>(x);
  return whole + static_cast<std::int32_t>(2 * (x - static_cast<float>(whole)));
}

#if RONDO_HIGHWAY_INTS
using FloatTag = hn::ScalableTag<float>;

RONDO_INLINE Ints NearestStep(hn::Vec<FloatTag> x) {
  const auto farthest = hn::Set(FloatTag(), kFarthestStep);
  x = hn::Min(hn::Max(hn::IfThenZeroElse(hn::IsNaN(x), x), hn::Neg(farthest)), farthest);
  const auto whole = hn::Trunc(x);
  const auto rest = x - whole;
  return hn::NearestInt(whole + hn::Trunc(rest + rest));
}

// A shuffle looks up 16 entries, and gives 0 where the index has its top bit set.
RONDO_INLINE hn::Vec<ByteTag> Entries(const std::uint8_t* table, hn::Vec<ByteTag> x) {
#if RONDO_X86_TARGETS
  const ByteTag tag;
  auto y = hn::Zero(tag);
  RONDO_UNROLLED for (int first = 0; first < 256; first += 16) {
    y = y | hn::TableLookupBytesOr0(hn::LoadDup128(tag, table + first),
                                    hn::SaturatedAdd(x, hn::Set(tag, 128 - 16)));
    x = x - hn::Set(tag, 16);
  }
  return y;
#else
  uint8x16_t y = vdupq_n_u8(0);
  RONDO_UNROLLED for (int first = 0; first < 256; first += 64) {
    y = vqtbx4q_u8(y, vld1q_u8_x4(table + first), x.raw);
    x = x - hn::Set(ByteTag(), 64);
  }
  return hn::Vec<ByteTag>(y);
#endif
}
#endif  // RONDO_HIGHWAY_INTS

template <class I>
RONDO_INLINE I Combined(const CodeCombination& combination, I a, I b) {
  using enum CodeCombination::Op;
  if (combination.op == kAdd) return a + b;
  if (combination.op == kMul) return ShortProduct(a, b);
  if (combination.op == kMax) return Max(a, b);
  if (combination.op == kMin) return Min(a, b);
  const I difference = a - b;
  if (combination.op == kSub) return difference;
  if (combination.op == kSquaredDifference) return difference * difference;
  const I outcome = Clamp(difference, -1, 1) + Spread<I>(1);
  return (Spread<I>(combination.true_outcomes) >> outcome) & Spread<I>(1);
}

inline std::int32_t ExpOfNegative(std::int32_t x, int integer_bits) {
  using Wide = Curves<std::int32_t>;
  return Wide::Exp(x, integer_bits, Wide::ExpOfRest(x, integer_bits));
}

inline std::int32_t ReciprocalOfOnePlus(std::int32_t fraction) {
  return Curves<std::int32_t>::Doubled(Curves<std::int32_t>::TwoOverOnePlus(fraction));
}

}  // namespace integer

// Each kernel copies its arguments: no store can change a copy, so it stays in registers.

template <class V>
void QuantizeFloats(const float* x, float scale, const CodeRange range, int count, void* codes) {
#if RONDO_HIGHWAY_INTS
  if constexpr (!OneLane<V>) {
    const integer::FloatTag tag;
    for (int i = 0; i < count; i += integer::Lanes<integer::Ints>::kCount) {
      const auto steps = integer::LoadUpTo(tag, x + i, count - i) / hn::Set(tag, scale);
      integer::StoreSteps(integer::NearestStep(steps), range, codes, i, count - i);
    }
    return;
  }
#endif
  for (int i = 0; i < count; ++i)
    integer::StoreSteps(integer::NearestStep(x[i] / scale), range, codes, i, 1);
}

template <class V>
void DequantizeCodes(const void* codes, const CodeFormat format, float scale, int count, float* y) {
#if RONDO_HIGHWAY_INTS
  if constexpr (!OneLane<V>) {
    using I = integer::Ints;
    const integer::FloatTag tag;
    for (int i = 0; i < count; i += integer::Lanes<I>::kCount) {
      const I steps =
          integer::LoadCodes<I>(format.type, codes, i, count - i) - integer::Spread<I>(format.zero);
      integer::StoreUpTo(hn::Set(tag, scale) * hn::ConvertTo(tag, steps), tag, y + i, count - i);
    }
    return;
  }
#endif
  for (int i = 0; i < count; ++i) {
    const auto code = integer::LoadCodes<std::int32_t>(format.type, codes, i, 1);
    y[i] = scale * static_cast<float>(code - format.zero);
  }
}

template <class V, class I = integer::IntsFor<V>>
void LoadSteps(const void* codes, const CodeFormat format, int count, std::int32_t* steps) {
  for (int i = 0; i < count; i += integer::Lanes<I>::kCount) {
    const I code = integer::LoadCodes<I>(format.type, codes, i, count - i);
    integer::Lanes<I>::Store(code - integer::Spread<I>(format.zero), steps + i, count - i);
  }
}

template <class V, class I = integer::IntsFor<V>>
void Requantize(const Requantization& arguments) {
  using L = integer::Lanes<I>;
  const Requantization job = arguments;
  for (int next = 0; next < job.columns; next += L::kCount) {
    const int column = integer::StartOfVector<I>(next, job.columns);
    const int count = job.columns - column;
    const auto factors = integer::Factors<I>::Of(job.scaling, column, count);
    const I bias = job.bias != nullptr ? L::Load(job.bias + column, count) : L::Spread(0);
    for (std::ptrdiff_t row = 0; row < job.rows; ++row) {
      const I sum = L::Load(job.sums + row * job.sums_stride + column, count);
      integer::StoreSteps(factors.Times(integer::SaturatedAdd(sum, bias)), job.range, job.codes,
                          row * job.codes_stride + column, count);
    }
  }
}

template <class V>
void LookUpCodes(const std::uint8_t* table, const std::uint8_t* x, int count, std::uint8_t* y) {
#if RONDO_HIGHWAY_INTS
  if constexpr (!OneLane<V>) {
    const integer::ByteTag tag;
    for (int i = 0; i < count; i += static_cast<int>(hn::Lanes(tag))) {
      const auto entries = integer::Entries(table, integer::LoadUpTo(tag, x + i, count - i));
      integer::StoreUpTo(entries, tag, y + i, count - i);
    }
    return;
  }
#endif
#if RONDO_HELIUM_INTS
  for (int i = 0; i < count; i += 16) {
    const mve_pred16_t lanes = vctp8q(count - i);
    vstrbq_p_u8(y + i, vldrbq_gather_offset_u8(table, vldrbq_z_u8(x + i, lanes)), lanes);
  }
#else
  for (int i = 0; i < count; ++i) y[i] = table[x[i]];
#endif
}

template <class V, class I = integer::IntsFor<V>>
void CombineCodes(const CodeCombination& arguments, std::array<const void*, 2> inputs,
                  std::array<bool, 2> repeated, int count, void* y) {
  using Factors = integer::Factors<I>;
  const CodeCombination combination = arguments;
  const Factors to_common[] = {Factors::Of(ScalingBy(combination.to_common[0])),
                               Factors::Of(ScalingBy(combination.to_common[1]))};
  const Factors to_output = Factors::Of(ScalingBy(combination.to_output));
  for (int i = 0; i < count; i += integer::Lanes<I>::kCount) {
    const auto load = [&](int side) RONDO_LAMBDA {
      const CodeFormat& format = combination.inputs[side];
      const I codes = repeated[side]
                          ? integer::Spread<I>(
                                integer::LoadCodes<std::int32_t>(format.type, inputs[side], 0, 1))
                          : integer::LoadCodes<I>(format.type, inputs[side], i, count - i);
      const I steps = codes - integer::Spread<I>(format.zero);
      if (combination.op == CodeCombination::Op::kMul) return steps;
      using integer::ShiftLeftSame;
      return to_common[side].Times(ShiftLeftSame(steps, combination.headroom));
    };
    const I result = integer::Combined(combination, load(0), load(1));
    integer::StoreSteps(to_output.Times(result), combination.range, y, i, count - i);
  }
}

RONDO_END_TARGET

#if RONDO_ONCE
namespace rondo::kernels {

void QuantizeFloats(const float* x, float scale, const CodeRange& range, int count, void* codes) {
  RONDO_DISPATCH(float, QuantizeFloats)(x, scale, range, count, codes);
}

void DequantizeCodes(const void* codes, const CodeFormat& format, float scale, int count,
                     float* y) {
  RONDO_DISPATCH(float, DequantizeCodes)(codes, format, scale, count, y);
}

void LoadSteps(const void* codes, const CodeFormat& format, int count, std::int32_t* steps) {
  RONDO_DISPATCH(float, LoadSteps)(codes, format, count, steps);
}

void Requantize(const Requantization& job) { RONDO_DISPATCH(float, Requantize)(job); }

void LookUpCodes(const std::uint8_t* table, const std::uint8_t* x, int count, std::uint8_t* y) {
  RONDO_DISPATCH(float, LookUpCodes)(table, x, count, y);
}

void CombineCodes(const CodeCombination& combination, std::array<const void*, 2> inputs,
                  std::array<bool, 2> repeated, int count, void* y) {
  RONDO_DISPATCH(float, CombineCodes)(combination, inputs, repeated, count, y);
}

std::int32_t ExpOfNegative(std::int32_t x, int integer_bits) {
  return RONDO_BASELINE(integer::ExpOfNegative)(x, integer_bits);
}

std::int32_t ReciprocalOfOnePlus(std::int32_t fraction) {
  return RONDO_BASELINE(integer::ReciprocalOfOnePlus)(fraction);
}

}  // namespace rondo::kernels
#endif  // RONDO_ONCE
