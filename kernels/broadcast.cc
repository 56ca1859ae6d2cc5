#include "kernels/broadcast.h"

#define RONDO_KERNEL_FILE "kernels/broadcast.cc"
#include "kernels/foreach_target.h"
#include "kernels/simd-inl.h"

RONDO_BEGIN_TARGET

template <class V, class T = Scalar<V>>
void Combine(Combination how, int rows, int columns, const Matrix<T>& first,
             const Matrix<T>& second, T* y) {
  const auto map = [=, a = first, b = second](const auto& f) RONDO_LAMBDA {
    for (std::ptrdiff_t row = 0; row < rows; ++row) {
      const T* u = a.At(row, 0);
      const T* v = b.At(row, 0);
      T* out = y + row * columns;
      if constexpr (OneLane<V>) {
        for (int i = 0; i < columns; ++i)
          out[i] = f(u[i * a.column_stride], v[i * b.column_stride]);
      } else if (a.column_stride != 0 && b.column_stride != 0) {
        ForEach<V>(columns,
                   [&](auto at) RONDO_LAMBDA { at.Store(f(at.Load(u), at.Load(v)), out); });
      } else {
        const V u0 = Splat<V>(*u), v0 = Splat<V>(*v);
        ForEach<V>(columns, [&](auto at) RONDO_LAMBDA {
          at.Store(
              f(a.column_stride != 0 ? at.Load(u) : u0, b.column_stride != 0 ? at.Load(v) : v0),
              out);
        });
      }
    }
  };
  // AtLeast and AtMost keep a NaN in their first operand only.
  const auto unless_nan = [](V b, V result) RONDO_LAMBDA {
    return IfThenElse(b == b, result, b);  // NOLINT(misc-redundant-expression)
  };
  switch (how) {
    case Combination::kAdd:
      return map([](V a, V b) RONDO_LAMBDA { return a + b; });
    case Combination::kSubtract:
      return map([](V a, V b) RONDO_LAMBDA { return a - b; });
    case Combination::kMultiply:
      return map([](V a, V b) RONDO_LAMBDA { return a * b; });
    case Combination::kDivide:
      return map([](V a, V b) RONDO_LAMBDA { return a / b; });
    case Combination::kMaximum:
      return map([&](V a, V b) RONDO_LAMBDA { return unless_nan(b, AtLeast(a, b)); });
    case Combination::kMinimum:
      return map([&](V a, V b) RONDO_LAMBDA { return unless_nan(b, AtMost(a, b)); });
    case Combination::kPrelu:
      return map([](V a, V b) RONDO_LAMBDA { return IfThenElse(a > Splat<V>(0), a, a * b); });
  }
}

RONDO_END_TARGET

#if RONDO_ONCE
namespace rondo::kernels {

template <class T>
void Combine(Combination how, int rows, int columns, const Matrix<T>& a, const Matrix<T>& b, T* y) {
  RONDO_DISPATCH(T, Combine)(how, rows, columns, a, b, y);
}

template void Combine(Combination, int, int, const Matrix<float>&, const Matrix<float>&, float*);
template void Combine(Combination, int, int, const Matrix<double>&, const Matrix<double>&, double*);

}  // namespace rondo::kernels
#endif  // RONDO_ONCE
