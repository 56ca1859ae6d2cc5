// The vocabulary that kernels are written in. V is Vector, this target's vector of floats, or a
// plain float or double, which acts as a vector of one lane. Each has + - * / < > and ==.

// The guard flips with each target, so that the file is compiled once for each.
#if defined(RONDO_KERNELS_SIMD_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef RONDO_KERNELS_SIMD_INL_H_
#undef RONDO_KERNELS_SIMD_INL_H_
#else
#define RONDO_KERNELS_SIMD_INL_H_
#endif

#undef RONDO_TARGET_HAS_VECTORS
#if RONDO_X86_TARGETS || RONDO_NEON_TARGET
#include <hwy/highway.h>
#define RONDO_TARGET_HAS_VECTORS (HWY_TARGET != HWY_SCALAR && HWY_TARGET != HWY_EMU128)
#else
#define RONDO_TARGET_HAS_VECTORS 0
#endif

RONDO_BEGIN_TARGET

template <class V>
concept OneLane = std::is_floating_point_v<V>;
template <class V>
using Scalar = std::conditional_t<OneLane<V>, V, float>;
template <class V>
inline constexpr int kLanes = sizeof(V) / sizeof(Scalar<V>);

// a b + c
template <OneLane V>
RONDO_INLINE V MulAdd(V a, V b, V c) {
  return a * b + c;
}
// c - a b
template <OneLane V>
RONDO_INLINE V NegMulAdd(V a, V b, V c) {
  return c - a * b;
}
template <OneLane V>
RONDO_INLINE V IfThenElse(bool condition, V yes, V no) {
  return condition ? yes : no;
}
template <OneLane V>
RONDO_INLINE V IfThenElseZero(bool condition, V yes) {
  return condition ? yes : V{0};
}
template <OneLane V>
RONDO_INLINE V Abs(V x) {
  return std::abs(x);
}
template <OneLane V>
RONDO_INLINE V Sqrt(V x) {
#if RONDO_CORTEX_FPU
  if constexpr (std::is_same_v<V, float>) {  // Without the library's, which sets errno.
    asm("vsqrt.f32 %0, %0" : "+t"(x));
    return x;
  }
#endif
  return std::sqrt(x);
}
// These two put their result in every lane.
template <OneLane V>
RONDO_INLINE V SumOfLanes(V x) {
  return x;
}
template <OneLane V>
RONDO_INLINE V MaxOfLanes(V x) {
  return x;
}
template <OneLane V>
RONDO_INLINE V GetLane(V x) {
  return x;
}
// Moves the lowest bits of x's mantissa into the exponent.
RONDO_INLINE float ShiftIntoExponent(float x) {
  return std::bit_cast<float>(std::bit_cast<std::uint32_t>(x) << 23);
}

#if RONDO_TARGET_HAS_VECTORS
namespace hn = hwy::HWY_NAMESPACE;
using Tag = hn::ScalableTag<float>;
using Vector = hn::Vec<Tag>;
// Most of the above have Highway's names, so that argument-dependent lookup finds its versions.

RONDO_INLINE Vector SumOfLanes(Vector x) { return hn::SumOfLanes(Tag(), x); }
RONDO_INLINE Vector MaxOfLanes(Vector x) { return hn::MaxOfLanes(Tag(), x); }
RONDO_INLINE Vector ShiftIntoExponent(Vector x) {
  return hn::BitCast(Tag(), hn::ShiftLeft<23>(hn::BitCast(hn::RebindToUnsigned<Tag>(), x)));
}

// The first `count` lanes, fewer than all, in pieces of halving size. Where there is a masked store
// it is slower, and loads that follow cannot take their values from it.
template <class D>
RONDO_INLINE void StoreFirst(D /*tag*/, hn::Vec<D> v, float* to, int count) {
  constexpr int kHalf = hn::MaxLanes(D()) / 2;
  const hn::Half<D> half;
  auto rest = hn::LowerHalf(half, v);
  if ((count & kHalf) != 0) {
    hn::StoreU(rest, half, to);
    if constexpr (kHalf > 1) rest = hn::UpperHalf(half, v);
    to += kHalf;
  }
  if constexpr (kHalf > 1) StoreFirst(half, rest, to, count);
}

// The first `count` lanes, fewer than all, and zeros in the others. It takes the same pieces as
// StoreFirst, so it need not wait for such a store to reach the cache.
template <class D>
RONDO_INLINE hn::Vec<D> LoadPieces(D tag, const float* from, int count) {
  constexpr int kHalf = hn::MaxLanes(D()) / 2;
  const hn::Half<D> half;
  auto rest = hn::Zero(half);
  if constexpr (kHalf > 1) rest = LoadPieces(half, from + (count & kHalf), count);
  return (count & kHalf) != 0 ? hn::Combine(tag, rest, hn::LoadU(half, from))
                              : hn::Combine(tag, hn::Zero(half), rest);
}

// The same lanes, by a masked load where there is one.
RONDO_INLINE Vector LoadFirst(const float* from, int count) {
#if RONDO_X86_TARGETS && HWY_TARGET != HWY_SSE4
  return hn::MaskedLoad(hn::FirstN(Tag(), count), Tag(), from);
#else
  return LoadPieces(Tag(), from, count);
#endif
}
#endif  // RONDO_TARGET_HAS_VECTORS

template <class V>
RONDO_INLINE V Splat(Scalar<V> x) {
#if RONDO_TARGET_HAS_VECTORS
  if constexpr (!OneLane<V>) return V(hn::Set(Tag(), x));
#endif
  if constexpr (OneLane<V>) return x;
}

template <class V>
RONDO_INLINE V Load(const Scalar<V>* from) {
#if RONDO_TARGET_HAS_VECTORS
  if constexpr (!OneLane<V>) return hn::LoadU(Tag(), from);
#endif
  if constexpr (OneLane<V>) return *from;
}

template <class V>
RONDO_INLINE void Store(V v, Scalar<V>* to) {
#if RONDO_TARGET_HAS_VECTORS
  if constexpr (!OneLane<V>) hn::StoreU(v, Tag(), to);
#endif
  if constexpr (OneLane<V>) *to = v;
}

// These three keep a NaN in x. Of two operands, x86's min and max then give the second.
template <class V>
RONDO_INLINE V AtLeast(V x, V low) {
  if constexpr (RONDO_X86_TARGETS && !OneLane<V>) return Max(low, x);
  return IfThenElse(x < low, low, x);
}
template <class V>
RONDO_INLINE V AtMost(V x, V high) {
  if constexpr (RONDO_X86_TARGETS && !OneLane<V>) return Min(high, x);
  return IfThenElse(x > high, high, x);
}
template <class V>
RONDO_INLINE V Bound(V x, V low, V high) {
  return AtMost(AtLeast(x, low), high);
}

// `value` where low < x < high, and zero elsewhere.
template <class V>
RONDO_INLINE V IfInside(V x, V low, V high, V value) {
  return IfThenElseZero(x > low, IfThenElseZero(x < high, value));
}

// A position in a walk over arrays, with a whole vector ahead.
template <class V>
struct Whole {
  RONDO_INLINE V Load(const Scalar<V>* array) const { return RONDO_TARGET::Load<V>(array + index); }
  RONDO_INLINE V Reload(const Scalar<V>* array) const { return Load(array); }
  RONDO_INLINE void Store(V v, Scalar<V>* array) const { RONDO_TARGET::Store(v, array + index); }
  // v, with `filler` in the lanes past the end.
  RONDO_INLINE V Fill(V v, V /*filler*/) const { return v; }

  std::ptrdiff_t index;
};

// The same with only `count` elements ahead. It loads zeros for the others.
template <class V>
struct Part;

#if RONDO_TARGET_HAS_VECTORS
template <>
struct Part<Vector> {
  RONDO_INLINE Vector Load(const float* array) const { return LoadFirst(array + index, count); }
  // For what has only just been stored.
  RONDO_INLINE Vector Reload(const float* array) const {
    return LoadPieces(Tag(), array + index, count);
  }
  RONDO_INLINE void Store(Vector v, float* array) const {
    StoreFirst(Tag(), v, array + index, count);
  }
  RONDO_INLINE Vector Fill(Vector v, Vector filler) const {
    return IfThenElse(hn::FirstN(Tag(), count), v, filler);
  }

  std::ptrdiff_t index;
  int count;
};
#endif

// Calls body(position) for each vector of elements [first, n). It touches no memory past them.
template <class V, class Body>
RONDO_INLINE void ForEach(std::ptrdiff_t first, int n, const Body& body) {
  std::ptrdiff_t i = first;
  for (; i + kLanes<V> <= n; i += kLanes<V>) body(Whole<V>{i});
  if constexpr (!OneLane<V>) {
    if (i < n) body(Part<V>{i, static_cast<int>(n - i)});
  }
}
template <class V, class Body>
RONDO_INLINE void ForEach(int n, const Body& body) {
  ForEach<V>(0, n, body);
}

// What to compute with in place of V, in a kernel that may take denormals for zero. Helium always
// does, so it serves only those.
template <class V>
struct Flushing {
  using Type = V;
};

RONDO_END_TARGET

#include "kernels/compact/helium.h"

#endif  // RONDO_KERNELS_SIMD_INL_H_
