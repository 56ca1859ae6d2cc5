#include "kernels/activation.h"

#include <limits>

#define RONDO_KERNEL_FILE "kernels/activation.cc"
#include "kernels/foreach_target.h"
#include "kernels/math-inl.h"

RONDO_BEGIN_TARGET

template <class V, class T = Scalar<V>>
void Activate(const Activation& f, const T* xs, T* ys, int n) {
  const V zero = Splat<V>(0), one = Splat<V>(1);
  const V alpha = Splat<V>(f.alpha), beta = Splat<V>(f.beta);
  const auto map = [=](const auto& function) RONDO_LAMBDA {
    ForEach<V>(n, [&](auto at) RONDO_LAMBDA { at.Store(function(at.Load(xs)), ys); });
  };
  switch (f.kind) {
    case ActivationKind::kLinear:
      return map([](V x) RONDO_LAMBDA { return x; });
    case ActivationKind::kSigmoid:
      return map([](V x) RONDO_LAMBDA { return Sigmoid(x); });
    case ActivationKind::kTanh:
      return map([](V x) RONDO_LAMBDA { return Tanh(x); });
    case ActivationKind::kRelu:
      return map([&](V x) RONDO_LAMBDA { return AtLeast(x, zero); });
    case ActivationKind::kHardSigmoid:
      return map([&](V x) RONDO_LAMBDA { return Bound(MulAdd(alpha, x, beta), zero, one); });
    case ActivationKind::kClamp:
      return map([&](V x) RONDO_LAMBDA { return Bound(x, alpha, beta); });
    case ActivationKind::kAffine:
      return map([&](V x) RONDO_LAMBDA { return MulAdd(alpha, x, beta); });
    case ActivationKind::kLeakyRelu:
      return map([&](V x) RONDO_LAMBDA { return IfThenElse(x > zero, x, alpha * x); });
    case ActivationKind::kThresholdedRelu:
      return map([&](V x) RONDO_LAMBDA {
        return IfThenElse(x > alpha, x, IfThenElse(x == x, zero, x));  // NOLINT: NaN stays.
      });
    case ActivationKind::kScaledTanh:
      return map([&](V x) RONDO_LAMBDA { return alpha * Tanh(beta * x); });
    case ActivationKind::kElu:
      return map([&](V x) RONDO_LAMBDA {
        // exp(x) - 1 = 2 t / (1 - t) for t = tanh(x/2), without the cancellation near 0.
        const V t = Tanh(AtMost(x, zero) * Splat<V>(0.5));
        return IfThenElse(x > zero, x, alpha * (t + t) / (one - t));
      });
    case ActivationKind::kSoftsign:
      return map([&](V x) RONDO_LAMBDA { return x / (one + Abs(x)); });
    case ActivationKind::kSoftplus:
      return map([&](V x) RONDO_LAMBDA {
        return AtLeast(x, zero) + Log1pOfFraction(ExpOfNegative(zero - Abs(x)));
      });
  }
}

template <class V, class T = Scalar<V>>
void ActivateBackward(const Activation& f, const T* xs, const T* dy, T* dx, int n) {
  const V zero = Splat<V>(0), one = Splat<V>(1);
  const V alpha = Splat<V>(f.alpha), beta = Splat<V>(f.beta);
  const auto chain = [=](const auto& slope) RONDO_LAMBDA {
    ForEach<V>(n, [&](auto at) RONDO_LAMBDA {
      at.Store(MulAdd(slope(at.Load(xs)), at.Load(dy), at.Load(dx)), dx);
    });
  };
  // sigmoid'(x), which is also tanh'(x/2) / 4. Unlike y (1 - y), it keeps its digits in the tails.
  const auto bell = [&](V x) RONDO_LAMBDA {
    const V e = ExpOfNegative(zero - Abs(x));
    return e / ((one + e) * (one + e));
  };
  switch (f.kind) {
    case ActivationKind::kLinear:
      return chain([&](V) RONDO_LAMBDA { return one; });
    case ActivationKind::kSigmoid:
      return chain(bell);
    case ActivationKind::kTanh:
      return chain([&](V x) RONDO_LAMBDA { return Splat<V>(4) * bell(x + x); });
    case ActivationKind::kRelu:
      return chain([&](V x) RONDO_LAMBDA { return IfThenElseZero(x > zero, one); });
    case ActivationKind::kHardSigmoid:
      return chain([&](V x)
                       RONDO_LAMBDA { return IfInside(MulAdd(alpha, x, beta), zero, one, alpha); });
    case ActivationKind::kClamp:
      return chain([&](V x) RONDO_LAMBDA { return IfInside(x, alpha, beta, one); });
    case ActivationKind::kAffine:
      return chain([&](V) RONDO_LAMBDA { return alpha; });
    case ActivationKind::kLeakyRelu:
      return chain([&](V x) RONDO_LAMBDA { return IfThenElse(x > zero, one, alpha); });
    case ActivationKind::kThresholdedRelu:
      return chain([&](V x) RONDO_LAMBDA { return IfThenElseZero(x > alpha, one); });
    case ActivationKind::kScaledTanh:
      return chain([&](V x)
                       RONDO_LAMBDA { return Splat<V>(4) * alpha * beta * bell(beta * (x + x)); });
    case ActivationKind::kElu:
      return chain([&](V x) RONDO_LAMBDA {
        return IfThenElse(x > zero, one, alpha * ExpOfNegative(AtMost(x, zero)));
      });
    case ActivationKind::kSoftsign:
      return chain([&](V x) RONDO_LAMBDA { return one / ((one + Abs(x)) * (one + Abs(x))); });
    case ActivationKind::kSoftplus:
      return chain([](V x) RONDO_LAMBDA { return Sigmoid(x); });
  }
}

template <class V, class T = Scalar<V>>
void Exp(const T* x, T* y, int n) {
  ForEach<V>(n, [=](auto at) RONDO_LAMBDA { at.Store(Exponential(at.Load(x)), y); });
}

// In both forms, the sign of beta goes in before the maximum is taken off, and its size after, lest
// the product overflow. A few classes never leave their register.
template <class V, class At>
RONDO_INLINE void SoftmaxOfOneVector(At at, const float* x, float beta, float* y) {
  const V lowest = Splat<V>(-std::numeric_limits<float>::infinity());
  V logits = at.Reload(x);
  if (beta < 0) [[unlikely]]
    logits = Splat<V>(0) - logits;
  logits = at.Fill(logits, lowest);
  const V e =
      at.Fill(ExpOfNegative(Splat<V>(std::abs(beta)) * (logits - MaxOfLanes(logits))), Splat<V>(0));
  at.Store(e / SumOfLanes(e), y);
}

template <class V, class T = Scalar<V>>
[[gnu::noinline]] void SoftmaxOfRow(const T* x, T beta, T* y, int columns) {
  const V zero = Splat<V>(0);
  const V lowest = Splat<V>(-std::numeric_limits<T>::infinity());
  const V sign = Splat<V>(beta < 0 ? -1 : 1);
  const V scale = Splat<V>(std::abs(beta));
  V top = lowest;
  ForEach<V>(columns,
             [&](auto at) RONDO_LAMBDA { top = AtLeast(top, at.Fill(sign * at.Load(x), lowest)); });
  top = MaxOfLanes(top);
  V sum = zero;
  ForEach<V>(columns, [&](auto at) RONDO_LAMBDA {
    const V e = at.Fill(ExpOfNegative(scale * at.Fill(sign * at.Load(x) - top, zero)), zero);
    sum = sum + e;
    at.Store(e, y);
  });
  const V share = Splat<V>(1) / SumOfLanes(sum);
  ForEach<V>(columns, [&](auto at) RONDO_LAMBDA { at.Store(at.Reload(y) * share, y); });
}

template <class V, class T = Scalar<V>>
void Softmax(const T* x, T beta, T* y, int rows, int columns) {
  if constexpr (!OneLane<V>) {
    if (rows == 1 && columns == kLanes<V>) return SoftmaxOfOneVector<V>(Whole<V>{0}, x, beta, y);
    if (columns < kLanes<V>) {
      for (int row = 0; row < rows; ++row, x += columns, y += columns)
        SoftmaxOfOneVector<V>(Part<V>{0, columns}, x, beta, y);
      return;
    }
  }
  for (int row = 0; row < rows; ++row, x += columns, y += columns)
    SoftmaxOfRow<V>(x, beta, y, columns);
}

RONDO_END_TARGET

#if RONDO_ONCE
namespace rondo::kernels {

template <class T>
void Activate(const Activation& f, const T* x, T* y, int n) {
  RONDO_DISPATCH(T, Activate)(f, x, y, n);
}

template <class T>
void ActivateBackward(const Activation& f, const T* x, const T* dy, T* dx, int n) {
  RONDO_DISPATCH(T, ActivateBackward)(f, x, dy, dx, n);
}

template <class T>
void Exp(const T* x, T* y, int n) {
  RONDO_DISPATCH(T, Exp)(x, y, n);
}

template <class T>
void Softmax(const T* x, T beta, T* y, int rows, int columns) {
  RONDO_DISPATCH(T, Softmax)(x, beta, y, rows, columns);
}

#if RONDO_COMPILER
#define RONDO_INSTANTIATE(T)                                                      \
  template void Activate(const Activation&, const T*, T*, int);                   \
  template void ActivateBackward(const Activation&, const T*, const T*, T*, int); \
  template void Exp(const T*, T*, int);                                           \
  template void Softmax(const T*, T, T*, int, int)
RONDO_INSTANTIATE(float);
RONDO_INSTANTIATE(double);
#endif  // RONDO_COMPILER

}  // namespace rondo::kernels
#endif  // RONDO_ONCE
