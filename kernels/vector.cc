#include "kernels/vector.h"

#define RONDO_KERNEL_FILE "kernels/vector.cc"
#include "kernels/foreach_target.h"
#include "kernels/simd-inl.h"

RONDO_BEGIN_TARGET

template <class V, class T = Scalar<V>>
void Add(const T* a, const T* b, T* y, int n) {
  ForEach<V>(n, [=](auto at) RONDO_LAMBDA { at.Store(at.Load(a) + at.Load(b), y); });
}

template <class V, class T = Scalar<V>>
void Subtract(const T* a, const T* b, T* y, int n) {
  ForEach<V>(n, [=](auto at) RONDO_LAMBDA { at.Store(at.Load(a) - at.Load(b), y); });
}

template <class V, class T = Scalar<V>>
void Multiply(const T* a, const T* b, T* y, int n) {
  ForEach<V>(n, [=](auto at) RONDO_LAMBDA { at.Store(at.Load(a) * at.Load(b), y); });
}

template <class V, class T = Scalar<V>>
void Divide(const T* a, const T* b, T* y, int n) {
  ForEach<V>(
      n, [=](auto at) RONDO_LAMBDA { at.Store(at.Load(a) / at.Fill(at.Load(b), Splat<V>(1)), y); });
}

template <class V, class T = Scalar<V>>
void MultiplyAdd(const T* a, const T* b, const T* c, T* y, int n) {
  ForEach<V>(
      n, [=](auto at) RONDO_LAMBDA { at.Store(MulAdd(at.Load(a), at.Load(b), at.Load(c)), y); });
}

template <class V, class T = Scalar<V>>
void Affine(const T* x, T scale, T shift, T* y, int n) {
  ForEach<V>(n, [=](auto at) RONDO_LAMBDA {
    at.Store(MulAdd(at.Load(x), Splat<V>(scale), Splat<V>(shift)), y);
  });
}

template <class V, class T = Scalar<V>>
void AddScaled(const T* x, T scale, T* y, int n) {
  ForEach<V>(n, [=](auto at)
                    RONDO_LAMBDA { at.Store(MulAdd(at.Load(x), Splat<V>(scale), at.Load(y)), y); });
}

// The sum of term(position) over n elements. Four partial sums hide the latency of an addition, and
// lose less to rounding.
template <class V, class Term>
RONDO_INLINE Scalar<V> SumOfTerms(int n, const Term& term) {
  constexpr int kStep = kLanes<V>;
  V s0 = Splat<V>(0), s1 = s0, s2 = s0, s3 = s0;
  std::ptrdiff_t i = 0;
  for (; i + 4 * kStep <= n; i += 4 * kStep) {
    s0 = s0 + term(Whole<V>{i});
    s1 = s1 + term(Whole<V>{i + kStep});
    s2 = s2 + term(Whole<V>{i + 2 * kStep});
    s3 = s3 + term(Whole<V>{i + 3 * kStep});
  }
  ForEach<V>(i, n, [&](auto at) RONDO_LAMBDA { s0 = s0 + term(at); });
  return GetLane(SumOfLanes((s0 + s1) + (s2 + s3)));
}

template <class V, class T = Scalar<V>>
T Sum(const T* x, int n) {
  return SumOfTerms<V>(n, [=](auto at) RONDO_LAMBDA { return at.Load(x); });
}

template <class V, class T = Scalar<V>>
T Dot(const T* a, const T* b, int n) {
  return SumOfTerms<V>(n, [=](auto at) RONDO_LAMBDA { return at.Load(a) * at.Load(b); });
}

RONDO_END_TARGET

#if RONDO_ONCE
namespace rondo::kernels {

template <class T>
void Add(const T* a, const T* b, T* y, int n) {
  RONDO_DISPATCH(T, Add)(a, b, y, n);
}

template <class T>
void Subtract(const T* a, const T* b, T* y, int n) {
  RONDO_DISPATCH(T, Subtract)(a, b, y, n);
}

template <class T>
void Multiply(const T* a, const T* b, T* y, int n) {
  RONDO_DISPATCH(T, Multiply)(a, b, y, n);
}

template <class T>
void Divide(const T* a, const T* b, T* y, int n) {
  RONDO_DISPATCH(T, Divide)(a, b, y, n);
}

template <class T>
void MultiplyAdd(const T* a, const T* b, const T* c, T* y, int n) {
  RONDO_DISPATCH(T, MultiplyAdd)(a, b, c, y, n);
}

template <class T>
void Affine(const T* x, T scale, T shift, T* y, int n) {
  RONDO_DISPATCH(T, Affine)(x, scale, shift, y, n);
}

template <class T>
void AddScaled(const T* x, T scale, T* y, int n) {
  RONDO_DISPATCH(T, AddScaled)(x, scale, y, n);
}

template <class T>
T Sum(const T* x, int n) {
  return RONDO_DISPATCH(T, Sum)(x, n);
}

template <class T>
T Dot(const T* a, const T* b, int n) {
  return RONDO_DISPATCH(T, Dot)(a, b, n);
}

#if RONDO_COMPILER
#define RONDO_INSTANTIATE(T)                                        \
  template void Add(const T*, const T*, T*, int);                   \
  template void Subtract(const T*, const T*, T*, int);              \
  template void Multiply(const T*, const T*, T*, int);              \
  template void Divide(const T*, const T*, T*, int);                \
  template void MultiplyAdd(const T*, const T*, const T*, T*, int); \
  template void Affine(const T*, T, T, T*, int);                    \
  template void AddScaled(const T*, T, T*, int);                    \
  template T Sum(const T*, int);                                    \
  template T Dot(const T*, const T*, int)
RONDO_INSTANTIATE(float);
RONDO_INSTANTIATE(double);
#endif  // RONDO_COMPILER

}  // namespace rondo::kernels
#endif  // RONDO_ONCE
