// Helium's vector of four floats, in the vocabulary of kernels/simd-inl.h, which includes this.
// Helium always takes denormals for zero, and has no division or square root of its own.
//
// What C++ cannot say is assembly. With intrinsics, GCC 12 moves every predicate through a core
// register and spills every constant, which makes a cell take two thirds longer.

#ifndef RONDO_KERNELS_COMPACT_HELIUM_H_
#define RONDO_KERNELS_COMPACT_HELIUM_H_

#include "kernels/s_curve.h"

#if RONDO_HELIUM
RONDO_BEGIN_TARGET

struct Vector {
  Lanes4 raw;
};

template <>
struct Flushing<float> {
  using Type = Vector;
};

template <>
RONDO_INLINE Vector Splat<Vector>(float x) {
  return {Lanes4{x, x, x, x}};
}
template <>
RONDO_INLINE Vector Load<Vector>(const float* from) {
  return {*reinterpret_cast<const Lanes4InMemory*>(from)};
}
template <>
RONDO_INLINE void Store<Vector>(Vector v, float* to) {
  *reinterpret_cast<Lanes4InMemory*>(to) = v.raw;
}

RONDO_INLINE Vector operator+(Vector a, Vector b) { return {a.raw + b.raw}; }
RONDO_INLINE Vector operator-(Vector a, Vector b) { return {a.raw - b.raw}; }
RONDO_INLINE Vector operator*(Vector a, Vector b) { return {a.raw * b.raw}; }
RONDO_INLINE Vector MulAdd(Vector a, Vector b, Vector c) {
  asm("vfma.f32 %q0, %q1, %q2" : "+w"(c.raw) : "w"(a.raw), "w"(b.raw));
  return c;
}
RONDO_INLINE Vector NegMulAdd(Vector a, Vector b, Vector c) {
  asm("vfms.f32 %q0, %q1, %q2" : "+w"(c.raw) : "w"(a.raw), "w"(b.raw));
  return c;
}

// `yes` where a > b, and `no` elsewhere, which includes where either is NaN.
RONDO_INLINE Vector IfAbove(Vector a, Vector b, Vector yes, Vector no) {
  asm("vpt.f32 gt, %q1, %q2\n"
      "vmovt %q0, %q3"
      : "+w"(no.raw)
      : "w"(a.raw), "w"(b.raw), "w"(yes.raw)
      : RONDO_PREDICATE);
  return no;
}
RONDO_INLINE Vector AtLeast(Vector x, Vector low) { return IfAbove(low, x, low, x); }
RONDO_INLINE Vector AtMost(Vector x, Vector high) { return IfAbove(x, high, high, x); }
RONDO_INLINE Vector IfInside(Vector x, Vector low, Vector high, Vector value) {
  return IfAbove(x, low, IfAbove(high, x, value, Splat<Vector>(0)), Splat<Vector>(0));
}

// The lanes of q0 and q1 are the FPU's s0-s7.
RONDO_INLINE Vector operator/(Vector a, Vector b) {
  register Lanes4 quotient asm("q0") = a.raw;
  register Lanes4 divisor asm("q1") = b.raw;
  asm("vdiv.f32 s0, s0, s4\n vdiv.f32 s1, s1, s5\n vdiv.f32 s2, s2, s6\n vdiv.f32 s3, s3, s7"
      : "+w"(quotient)
      : "w"(divisor));
  return {quotient};
}
RONDO_INLINE Vector Sqrt(Vector x) {
  register Lanes4 root asm("q1") = x.raw;
  asm("vsqrt.f32 s4, s4\n vsqrt.f32 s5, s5\n vsqrt.f32 s6, s6\n vsqrt.f32 s7, s7" : "+w"(root));
  return {root};
}

// An SCurve in the order that Squash loads it, two words at a time. Its Q leads with 1.
struct HeliumCurve {
  constexpr explicit HeliumCurve(const SCurve& curve)
      : last_square(curve.last_square), middle(curve.middle) {
    for (int i = 0; i < 4; ++i) q[i] = curve.q[3 - i] / curve.q[4];
    for (int i = 0; i < 5; ++i) minus_p[i] = -curve.p[4 - i] / curve.q[4];
  }

  float last_square;
  // Less the bits of a positive float q, it gives those of -1 / q within 5%.
  std::uint32_t reciprocal_seed = 0xFEF311C7;
  float q[4] = {};
  float minus_p[5] = {};
  float one = 1;
  float middle;
};
inline constexpr HeliumCurve kHeliumTanh(kTanhCurve), kHeliumSigmoid(kSigmoidCurve);

// As in kernels/math-inl.h. With r near 1 / Q and e = 1 - Q r, the quotient P / Q is
// P r / (1 - e) = P r (1 + e) (1 + e^2) (1 + e^4), but for e^8.
RONDO_INLINE Vector Squash(const SCurve& curve, Vector x, float low, float high) {
  const HeliumCurve* table = curve.middle == 0 ? &kHeliumTanh : &kHeliumSigmoid;
  Lanes4 s, q, p, r;
  std::uint32_t a, b;
  asm("ldrd %[a], %[b], [%[table]]\n"
      "vmul.f32 %q[s], %q[x], %q[x]\n"
      "vdup.32 %q[q], %[a]\n"
      "vminnm.f32 %q[s], %q[s], %q[q]\n"
      "vdup.32 %q[r], %[b]\n"
      "ldrd %[a], %[b], [%[table], #8]\n"
      "vadd.f32 %q[q], %q[s], %[a]\n"
      "vfmas.f32 %q[q], %q[s], %[b]\n"
      "ldrd %[a], %[b], [%[table], #16]\n"
      "vfmas.f32 %q[q], %q[s], %[a]\n"
      "vfmas.f32 %q[q], %q[s], %[b]\n"
      "ldrd %[a], %[b], [%[table], #24]\n"
      "vdup.32 %q[p], %[a]\n"
      "vfmas.f32 %q[p], %q[s], %[b]\n"
      "ldrd %[a], %[b], [%[table], #32]\n"
      "vfmas.f32 %q[p], %q[s], %[a]\n"
      "vsub.i32 %q[r], %q[r], %q[q]\n"  // -r
      "vfmas.f32 %q[p], %q[s], %[b]\n"
      "ldrd %[a], %[b], [%[table], #40]\n"
      "vfmas.f32 %q[p], %q[s], %[a]\n"
      "vfmas.f32 %q[q], %q[r], %[b]\n"  // e
      "vmul.f32 %q[p], %q[p], %q[r]\n"
      "vfma.f32 %q[p], %q[p], %q[q]\n"
      "vmul.f32 %q[q], %q[q], %q[q]\n"
      "vfma.f32 %q[p], %q[p], %q[q]\n"
      "vmul.f32 %q[q], %q[q], %q[q]\n"
      "vfma.f32 %q[p], %q[p], %q[q]\n"
      "ldr %[a], [%[table], #48]\n"
      "vfmas.f32 %q[x], %q[p], %[a]\n"
      "vdup.32 %q[s], %[low]\n"
      "vpt.f32 gt, %q[s], %q[x]\n"
      "vmovt %q[x], %q[s]\n"
      "vpt.f32 gt, %q[x], %[high]\n"
      "vdupt.32 %q[x], %[high]"
      : [x] "+&w"(x.raw), [s] "=&w"(s), [q] "=&w"(q), [p] "=&w"(p), [r] "=&w"(r), [a] "=&r"(a),
        [b] "=&r"(b)
      : [table] "r"(table), [low] "r"(low), [high] "r"(high)
      : RONDO_PREDICATE);
  return x;
}

// Here `count` may also be a whole vector or more.
template <>
struct Part<Vector> {
  RONDO_INLINE Vector Load(const float* array) const {
    Vector v;
    asm volatile("vctp.32 %2\n vpst\n vldrwt.u32 %q0, [%1]"
                 : "=w"(v.raw)
                 : "r"(array + index), "r"(count)
                 : RONDO_PREDICATE, "memory");
    return v;
  }
  RONDO_INLINE void Store(Vector v, float* array) const {
    asm volatile("vctp.32 %2\n vpst\n vstrwt.32 %q0, [%1]"
                 :
                 : "w"(v.raw), "r"(array + index), "r"(count)
                 : RONDO_PREDICATE, "memory");
  }

  std::ptrdiff_t index;
  int count;
};

RONDO_END_TARGET
#endif  // RONDO_HELIUM

#endif  // RONDO_KERNELS_COMPACT_HELIUM_H_
