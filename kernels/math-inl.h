// Elementary functions of a vector. In float they are minimax fits, in double the C library's.

#if defined(RONDO_KERNELS_MATH_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef RONDO_KERNELS_MATH_INL_H_
#undef RONDO_KERNELS_MATH_INL_H_
#else
#define RONDO_KERNELS_MATH_INL_H_
#endif

#include "kernels/s_curve.h"
#include "kernels/simd-inl.h"

RONDO_BEGIN_TARGET

// c0 + c1 x + c2 x^2 + ...
template <class V, class... Floats>
RONDO_INLINE V Polynomial(V x, float c0, Floats... higher) {
  if constexpr (sizeof...(higher) == 0) {
    return Splat<V>(c0);
  } else {
    return MulAdd(Polynomial(x, higher...), x, Splat<V>(c0));
  }
}

// The curve at x, where `square` is x^2, or the end of the fit if that is less.
template <class V>
RONDO_INLINE V Fit(const SCurve& curve, V x, V square) {
  const float *p = curve.p, *q = curve.q;
  V quotient = x / Polynomial(square, q[0], q[1], q[2], q[3], q[4]);
  return MulAdd(quotient, Polynomial(square, p[0], p[1], p[2], p[3], p[4]), Splat<V>(curve.middle));
}

// The bounds are the curve's own, or tighter.
template <class V>
RONDO_INLINE V Squash(const SCurve& curve, V x, float low, float high) {
  if constexpr (std::is_same_v<V, double>) {
    x = (1 - curve.middle) * std::tanh(curve.rate * x) + curve.middle;
  } else {
    x = Fit(curve, x, AtMost(x * x, Splat<V>(curve.last_square)));
  }
  return Bound(x, Splat<V>(low), Splat<V>(high));
}

template <class V>
RONDO_INLINE V Tanh(V x) {
  return Squash(kTanhCurve, x, -1, 1);
}

// Adding this rounds a float to an integer, and leaves that plus the exponent's bias in the lowest
// bits, where ShiftIntoExponent makes a power of two of it.
inline constexpr float kRounder = 0x1.8p23F + 127;

// exp(x) / 2^n for n near x / ln 2. The two parts of ln 2 keep the remainder exact.
template <class V>
RONDO_INLINE V ExpOfRemainder(V x, V n) {
  const V r = NegMulAdd(n, Splat<V>(1.42860677e-6F), NegMulAdd(n, Splat<V>(0x1.62e4p-1F), x));
  const V square = r * r;
  const V high = MulAdd(square, Polynomial(r, 0.0416683874F, 8.36871023e-3F, 1.38146127e-3F),
                        Polynomial(r, 0.499999935F, 0.166665207F));
  return MulAdd(square, high, r) + Splat<V>(1);
}

// exp(x) for x <= 0.
template <class V>
RONDO_INLINE V ExpOfNegative(V x) {
  if constexpr (std::is_same_v<V, double>) {
    return std::exp(x);
  } else {
    // 2^(n + 32) is a normal float even where the result is denormal.
    x = AtLeast(x, Splat<V>(-105));
    const V rounder = Splat<V>(kRounder + 32);
    const V rounded = MulAdd(x, Splat<V>(1.44269504F), rounder);
    return ExpOfRemainder(x, rounded - rounder) * ShiftIntoExponent(rounded) * Splat<V>(0x1p-32F);
  }
}

template <class V>
RONDO_INLINE V Exponential(V x) {
  if constexpr (std::is_same_v<V, double>) {
    return std::exp(x);
  } else {
    // 2^n in two factors, because on its own it may overflow or be denormal.
    x = Bound(x, Splat<V>(-105), Splat<V>(89));
    const V rounder = Splat<V>(kRounder);
    const V n = MulAdd(x, Splat<V>(1.44269504F), rounder) - rounder;
    const V half = MulAdd(n, Splat<V>(0.5F), rounder);
    const V rest = n - (half - rounder) + rounder;
    return ExpOfRemainder(x, n) * ShiftIntoExponent(half) * ShiftIntoExponent(rest);
  }
}

// Accurate even where it is tiny, unlike the cheaper kSigmoidCurve.
template <class V>
RONDO_INLINE V Sigmoid(V x) {
  const V e = ExpOfNegative(Splat<V>(0) - Abs(x));
  return IfThenElse(x < Splat<V>(0), e, Splat<V>(1)) / (e + Splat<V>(1));
}

// log(1 + x) for x in [0, 1], by the series of 2 artanh(x / (2 + x)).
template <class V>
RONDO_INLINE V Log1pOfFraction(V x) {
  if constexpr (std::is_same_v<V, double>) {
    return std::log1p(x);
  } else {
    const V s = x / (x + Splat<V>(2));
    return s *
           Polynomial(s * s, 2.0F, 2.0F / 3, 2.0F / 5, 2.0F / 7, 2.0F / 9, 2.0F / 11, 2.0F / 13);
  }
}

RONDO_END_TARGET

#endif  // RONDO_KERNELS_MATH_INL_H_
