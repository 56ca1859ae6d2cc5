// The vocabulary of lanes-inl.h, which includes this once for each target, for Highway's vectors.
// Argument-dependent lookup finds the functions that have Highway's names.

RONDO_BEGIN_TARGET
namespace integer {

using IntTag = hn::ScalableTag<std::int32_t>;
using UnsignedTag = hn::ScalableTag<std::uint32_t>;
using WordTag = hn::ScalableTag<std::int16_t>;
using ByteTag = hn::ScalableTag<std::uint8_t>;
using Ints = hn::Vec<IntTag>;
using Words = hn::Vec<WordTag>;

// An intrinsic, at this target's width.
#undef RONDO_X86
#if HWY_TARGET == HWY_AVX3
#define RONDO_X86(name) _mm512_##name
#elif HWY_TARGET == HWY_AVX2
#define RONDO_X86(name) _mm256_##name
#elif RONDO_X86_TARGETS
#define RONDO_X86(name) _mm_##name
#endif

template <class D>
RONDO_INLINE hn::Vec<D> LoadUpTo(D tag, const hn::TFromD<D>* from, int count) {
  constexpr int kCount = hn::MaxLanes(D());
  if (count >= kCount) [[likely]]
    return hn::LoadU(tag, from);
#if HWY_TARGET == HWY_AVX3
  return hn::MaskedLoad(hn::FirstN(tag, count), tag, from);
#else
  hn::TFromD<D> copy[kCount] = {};
  CopyFew<sizeof(copy) / 2>(copy, from, count * static_cast<int>(sizeof(*from)));
  return hn::LoadU(tag, copy);
#endif
}

template <class D>
RONDO_INLINE void StoreUpTo(hn::Vec<D> v, D tag, hn::TFromD<D>* to, int count) {
  constexpr int kCount = hn::MaxLanes(D());
  if (count >= kCount) [[likely]]
    return hn::StoreU(v, tag, to);
  hn::TFromD<D> copy[kCount];
  hn::StoreU(v, tag, copy);
  CopyFew<sizeof(copy) / 2>(to, copy, count * static_cast<int>(sizeof(*to)));
}

template <>
struct Lanes<Ints> {
  static constexpr int kCount = hn::MaxLanes(IntTag());
  static RONDO_INLINE Ints Spread(std::int32_t x) { return hn::Set(IntTag(), x); }

  template <class T>
  static RONDO_INLINE Ints Load(const T* from, int count = kCount) {
    const auto v = LoadUpTo(hn::Rebind<T, IntTag>(), from, count);
    if constexpr (sizeof(T) == 4) {
      return v;
    } else {
      return hn::PromoteTo(IntTag(), v);
    }
  }

  template <class T>
  static RONDO_INLINE void Store(Ints v, T* to, int count = kCount) {
    using Unsigned = std::make_unsigned_t<T>;
    const hn::Rebind<Unsigned, IntTag> tag;
    hn::Vec<decltype(tag)> low;
    if constexpr (sizeof(T) == 4) {
      low = hn::BitCast(tag, v);
#if HWY_TARGET == HWY_AVX3
    } else if constexpr (sizeof(T) == 2) {
      low.raw = _mm512_maskz_cvtepi32_epi16(0xffff, v.raw);
    } else {
      low.raw = _mm512_maskz_cvtepi32_epi8(0xffff, v.raw);
#else
    } else {
      low = hn::TruncateTo(tag, hn::BitCast(UnsignedTag(), v));
#endif
    }
    StoreUpTo(low, tag, reinterpret_cast<Unsigned*>(to), count);
  }
};

template <>
struct Lanes<Words> {
  static constexpr int kCount = hn::MaxLanes(WordTag());
  static RONDO_INLINE Words Spread(std::int32_t x) {
    return hn::Set(WordTag(), static_cast<std::int16_t>(x));
  }
  static RONDO_INLINE Words Load(const std::int16_t* from) { return hn::LoadU(WordTag(), from); }
  static RONDO_INLINE void Store(Words v, std::int16_t* to) { hn::StoreU(v, WordTag(), to); }
};

RONDO_INLINE Ints IfNegative(Ints x, Ints yes, Ints no) {
  return hn::IfThenElse(x < hn::Zero(IntTag()), yes, no);
}
RONDO_INLINE Words IfNegative(Words x, Words yes, Words no) {
  return hn::IfThenElse(x < hn::Zero(WordTag()), yes, no);
}

// The high 16 bits, as a number that is not negative.
RONDO_INLINE Ints HighHalf(Ints x) {
  return hn::BitCast(IntTag(), hn::ShiftRight<16>(hn::BitCast(UnsignedTag(), x)));
}

#if RONDO_X86_TARGETS
// Each lane's two products of 16-bit halves, summed.
RONDO_INLINE Ints SumOfHalfProducts(Ints a, Ints b) {
  return {RONDO_X86(madd_epi16)(a.raw, b.raw)};
}
RONDO_INLINE Ints ShortProduct(Ints a, Ints b) {
  return SumOfHalfProducts(a, b & hn::Set(IntTag(), 0xffff));
}

RONDO_INLINE Words FractionProduct(Words a, Words b) { return hn::MulFixedPoint15(a, b); }
RONDO_INLINE Ints FractionProduct(Ints a, Ints b) {
  const hn::ScalableTag<std::uint64_t> pairs;
  const auto rounded = [&](Ints x, Ints y) RONDO_LAMBDA {
    return hn::BitCast(pairs, hn::MulEven(x, y)) + hn::Set(pairs, 1 << 30);
  };
  const auto odd = rounded(hn::Shuffle2301(a), hn::Shuffle2301(b));
  return hn::OddEven(hn::BitCast(IntTag(), odd + odd),
                     hn::BitCast(IntTag(), hn::ShiftRight<31>(rounded(a, b))));
}

RONDO_INLINE Ints SaturatedAdd(Ints a, Ints b) {
  const Ints zero = hn::Zero(IntTag());
  const Ints least = hn::Set(IntTag(), INT32_MIN) - hn::Min(b, zero);
  const Ints most = hn::Set(IntTag(), INT32_MAX) - hn::Max(b, zero);
  return hn::Min(hn::Max(a, least), most) + b;
}

// x / 2^bits, with ties away from zero.
RONDO_INLINE Ints RoundingShiftBy(Ints x, Ints bits) {
  const auto counts = hn::BitCast(UnsignedTag(), bits);
  const auto half = hn::ShiftRight<1>(hn::Set(UnsignedTag(), 1) << counts);
  const Ints y = hn::BitCast(IntTag(), (hn::BitCast(UnsignedTag(), hn::Abs(x)) + half) >> counts);
#if HWY_TARGET == HWY_AVX3
  return {_mm512_mask_sub_epi32(y.raw, _mm512_movepi32_mask(x.raw), _mm512_setzero_si512(), y.raw)};
#else
  return {RONDO_X86(sign_epi32)(y.raw, x.raw)};
#endif
}
#else
RONDO_INLINE Ints SumOfHalfProducts(Ints a, Ints b) {
  const int16x8_t x = vreinterpretq_s16_s32(a.raw), y = vreinterpretq_s16_s32(b.raw);
  return Ints(vpaddq_s32(vmull_s16(vget_low_s16(x), vget_low_s16(y)), vmull_high_s16(x, y)));
}
RONDO_INLINE Ints ShortProduct(Ints a, Ints b) { return a * b; }
RONDO_INLINE Words FractionProduct(Words a, Words b) { return Words(vqrdmulhq_s16(a.raw, b.raw)); }
RONDO_INLINE Ints FractionProduct(Ints a, Ints b) { return Ints(vqrdmulhq_s32(a.raw, b.raw)); }
RONDO_INLINE Ints SaturatedAdd(Ints a, Ints b) { return Ints(vqaddq_s32(a.raw, b.raw)); }
// The instruction's ties go up, so a negative number that is shifted at all first loses 1.
RONDO_INLINE Ints RoundingShiftBy(Ints x, Ints bits) {
  const Ints left = hn::Neg(bits);
  return Ints(vrshlq_s32((x + hn::ShiftRight<31>(x & left)).raw, left.raw));
}
#endif

}  // namespace integer
RONDO_END_TARGET
