// The vocabulary that integer kernels are written in. I is a vector of int32, or a plain int32_t,
// which acts as a vector of one lane; W is likewise of int16. Each has + - * & ^, and I has << and
// >> by a count in each lane. The vectors are Highway's (highway-inl.h), or Helium's (helium.h).
//
// A `count` says how many elements lie ahead. If that is fewer than the lanes, no others are
// touched, and loads give zeros for them.

#if defined(RONDO_KERNELS_INTEGER_LANES_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef RONDO_KERNELS_INTEGER_LANES_INL_H_
#undef RONDO_KERNELS_INTEGER_LANES_INL_H_
#else
#define RONDO_KERNELS_INTEGER_LANES_INL_H_
#endif

#include "kernels/simd-inl.h"

// Whether this pass over the file has Highway's vectors.
#undef RONDO_HIGHWAY_INTS
#if (RONDO_X86_TARGETS || RONDO_NEON_TARGET) && RONDO_TARGET_HAS_VECTORS
#define RONDO_HIGHWAY_INTS 1
#else
#define RONDO_HIGHWAY_INTS 0
#endif

#include "kernels/integer/scalar-inl.h"
#if RONDO_HIGHWAY_INTS
#include "kernels/integer/highway-inl.h"
#elif RONDO_HELIUM_INTS
#include "kernels/integer/helium.h"
#endif

RONDO_BEGIN_TARGET
namespace integer {

// What a kernel that is dispatched for V computes with.
#if RONDO_HIGHWAY_INTS
template <class V>
using IntsFor = std::conditional_t<std::is_same_v<V, float>, std::int32_t, Ints>;
template <class V>
using WordsFor = std::conditional_t<std::is_same_v<V, float>, std::int16_t, Words>;
#elif RONDO_HELIUM_INTS
template <class V>
using IntsFor = Ints;
template <class V>
using WordsFor = Words;
#else
template <class V>
using IntsFor = std::int32_t;
template <class V>
using WordsFor = std::int16_t;
#endif

template <class I>
RONDO_INLINE I Spread(std::int32_t x) {
  return Lanes<I>::Spread(x);
}

template <class I>
RONDO_INLINE I Clamp(I x, std::int32_t low, std::int32_t high) {
  return Min(Max(x, Spread<I>(low)), Spread<I>(high));
}

// Where the vector that covers element `first` of `total` starts: the last one overlaps the one
// before it, if there is one. For kernels that may do an element twice.
template <class I>
RONDO_INLINE int StartOfVector(int first, int total) {
  if constexpr (Lanes<I>::kCount == 1) return first;
  return std::max(std::min(first, total - Lanes<I>::kCount), 0);
}

template <class I>
RONDO_INLINE I LoadCodes(CodeType type, const void* codes, std::ptrdiff_t index, int count) {
  if (type == CodeType::kInt8)
    return Lanes<I>::Load(static_cast<const std::int8_t*>(codes) + index, count);
  if (type == CodeType::kUInt8)
    return Lanes<I>::Load(static_cast<const std::uint8_t*>(codes) + index, count);
  return Lanes<I>::Load(static_cast<const std::int16_t*>(codes) + index, count);
}

template <class I>
RONDO_INLINE void StoreSteps(I steps, const CodeRange& range, void* codes, std::ptrdiff_t index,
                             int count) {
  const I saturated = Clamp(steps, range.low, range.high) + Spread<I>(range.format.zero);
  if (range.format.is_wide()) {
    Lanes<I>::Store(saturated, static_cast<std::int16_t*>(codes) + index, count);
  } else {
    Lanes<I>::Store(saturated, static_cast<std::uint8_t*>(codes) + index, count);
  }
}

// A Multiplier in each lane.
template <class I>
struct Factors {
  static RONDO_INLINE Factors Of(const Scaling& scaling, int first = 0, int count = 0) {
    if (scaling.fractions == nullptr) {
      return {Spread<I>(scaling.shared.fraction), Spread<I>(scaling.shared.exponent),
              scaling.grows};
    }
    return {Lanes<I>::Load(scaling.fractions + first, count),
            Lanes<I>::Load(scaling.exponents + first, count), scaling.grows};
  }

  RONDO_INLINE I Times(I value) const {
    if constexpr (std::is_integral_v<I>) {
      return Multiplier{fraction, exponent}.Times(value);
    } else {
      I right = Spread<I>(0) - exponent;
      if (grows) {
        const I left = Max(exponent, Spread<I>(0));
        const I highest = Spread<I>(INT32_MAX) >> left;
        value = Min(Max(value, highest ^ Spread<I>(-1)), highest) << left;
        right = right + left;
      }
      return RoundingShiftBy(FractionProduct(value, fraction), right);
    }
  }

  I fraction;
  I exponent;
  bool grows;
};

}  // namespace integer
RONDO_END_TARGET

#endif  // RONDO_KERNELS_INTEGER_LANES_INL_H_
