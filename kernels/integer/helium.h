// The vocabulary of lanes-inl.h, which includes this, for Helium's vectors.

#ifndef RONDO_KERNELS_INTEGER_HELIUM_H_
#define RONDO_KERNELS_INTEGER_HELIUM_H_

#if RONDO_HELIUM_INTS
RONDO_BEGIN_TARGET
namespace integer {

using Ints = int32x4_t;
using Words = int16x8_t;

template <>
struct Lanes<Ints> {
  static constexpr int kCount = 4;
  static RONDO_INLINE Ints Spread(std::int32_t x) { return Ints{x, x, x, x}; }

  static RONDO_INLINE Ints Load(const std::int32_t* from) { return vldrwq_s32(from); }
  static RONDO_INLINE Ints Load(const std::int16_t* from) { return vldrhq_s32(from); }
  static RONDO_INLINE Ints Load(const std::int32_t* from, int count) {
    return vldrwq_z_s32(from, vctp32q(count));
  }
  static RONDO_INLINE Ints Load(const std::int16_t* from, int count) {
    return vldrhq_z_s32(from, vctp32q(count));
  }
  static RONDO_INLINE Ints Load(const std::int8_t* from, int count) {
    return vldrbq_z_s32(from, vctp32q(count));
  }
  static RONDO_INLINE Ints Load(const std::uint8_t* from, int count) {
    return vreinterpretq_s32_u32(vldrbq_z_u32(from, vctp32q(count)));
  }

  static RONDO_INLINE void Store(Ints v, std::int32_t* to) { vstrwq_s32(to, v); }
  static RONDO_INLINE void Store(Ints v, std::int16_t* to) { vstrhq_s32(to, v); }
  static RONDO_INLINE void Store(Ints v, std::int32_t* to, int count) {
    vstrwq_p_s32(to, v, vctp32q(count));
  }
  static RONDO_INLINE void Store(Ints v, std::int16_t* to, int count) {
    vstrhq_p_s32(to, v, vctp32q(count));
  }
  static RONDO_INLINE void Store(Ints v, std::uint8_t* to, int count) {
    vstrbq_p_u32(to, vreinterpretq_u32_s32(v), vctp32q(count));
  }
};

template <>
struct Lanes<Words> {
  static constexpr int kCount = 8;
  static RONDO_INLINE Words Spread(std::int32_t x) {
    return vdupq_n_s16(static_cast<std::int16_t>(x));
  }
  static RONDO_INLINE Words Load(const std::int16_t* from) { return vldrhq_s16(from); }
  static RONDO_INLINE void Store(Words v, std::int16_t* to) { vstrhq_s16(to, v); }
};

RONDO_INLINE Ints Min(Ints a, Ints b) { return vminq_s32(a, b); }
RONDO_INLINE Words Min(Words a, Words b) { return vminq_s16(a, b); }
RONDO_INLINE Ints Max(Ints a, Ints b) { return vmaxq_s32(a, b); }
RONDO_INLINE Ints Abs(Ints x) { return vabsq_s32(x); }
RONDO_INLINE Ints ShiftLeftSame(Ints x, int bits) { return vshlq_r_s32(x, bits); }
RONDO_INLINE Words ShiftLeftSame(Words x, int bits) { return vshlq_r_s16(x, bits); }
RONDO_INLINE Ints ShiftRightSame(Ints x, int bits) { return vshlq_r_s32(x, -bits); }
RONDO_INLINE Words ShiftRightSame(Words x, int bits) { return vshlq_r_s16(x, -bits); }
template <int kBits>
RONDO_INLINE Ints ShiftRight(Ints x) {
  return vshrq_n_s32(x, kBits);
}
RONDO_INLINE Ints IfNegative(Ints x, Ints yes, Ints no) {
  return vpselq_s32(yes, no, vcmpltq_n_s32(x, 0));
}
RONDO_INLINE Words IfNegative(Words x, Words yes, Words no) {
  return vpselq_s16(yes, no, vcmpltq_n_s16(x, 0));
}
RONDO_INLINE Ints SaturatedAdd(Ints a, Ints b) { return vqaddq_s32(a, b); }
RONDO_INLINE Words SaturatedAdd(Words a, Words b) { return vqaddq_s16(a, b); }
RONDO_INLINE Ints ShortProduct(Ints a, Ints b) { return vmulq_s32(a, b); }
RONDO_INLINE Ints FractionProduct(Ints a, Ints b) { return vqrdmulhq_s32(a, b); }
RONDO_INLINE Words FractionProduct(Words a, Words b) { return vqrdmulhq_s16(a, b); }
// The instruction's ties go up, so a negative number that is shifted at all first loses 1.
RONDO_INLINE Ints RoundingShiftBy(Ints x, Ints bits) {
  const Ints left = vnegq_s32(bits);
  return vrshlq_s32(x + ShiftRight<31>(x & left), left);
}

}  // namespace integer
RONDO_END_TARGET
#endif  // RONDO_HELIUM_INTS

#endif  // RONDO_KERNELS_INTEGER_HELIUM_H_
