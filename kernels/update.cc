#include "kernels/update.h"

#define RONDO_KERNEL_FILE "kernels/update.cc"
#include "kernels/foreach_target.h"
#include "kernels/simd-inl.h"

RONDO_BEGIN_TARGET

template <class V>
RONDO_INLINE void UpdateAll(const UpdateRule& rule, bool divide_first, float* weights,
                            float* gradients, float* means, float* squares, int n) {
  ForEach<V>(n, [&](auto at) RONDO_LAMBDA {
    const V w = at.Load(weights);
    V d = MulAdd(Splat<V>(rule.decay), w, Splat<V>(rule.gradient_scale) * at.Load(gradients));
    at.Store(Splat<V>(0), gradients);
    V root = Splat<V>(1);
    if (squares != nullptr) {
      const V square =
          MulAdd(Splat<V>(rule.square_keep), at.Load(squares), Splat<V>(rule.square_gain) * d * d);
      at.Store(square, squares);
      root = MulAdd(Splat<V>(rule.root_scale), Sqrt(square), Splat<V>(rule.epsilon));
      if (divide_first) d = d / root;
    }
    if (means != nullptr) {
      d = MulAdd(Splat<V>(rule.mean_keep), at.Load(means), Splat<V>(rule.mean_gain) * d);
      at.Store(d, means);
    }
    if (squares != nullptr && !divide_first) d = d / root;
    at.Store(NegMulAdd(Splat<V>(rule.rate), d, Splat<V>(rule.shrink) * w), weights);
  });
}

template <class V>
void UpdateWeights(const UpdateRule rule, float* weights, float* gradients, float* means,
                   float* squares, int n) {
  // Adam gets a copy of the loop in which the compiler knows every branch.
  if (!OneLane<V> && means != nullptr && squares != nullptr && !rule.divide_first)
    return UpdateAll<V>(rule, false, weights, gradients, means, squares, n);
  UpdateAll<typename Flushing<V>::Type>(rule, rule.divide_first, weights, gradients, means, squares,
                                        n);
}

RONDO_END_TARGET

#if RONDO_ONCE
namespace rondo::kernels {

void UpdateWeights(const UpdateRule& rule, float* weights, float* gradients, float* means,
                   float* squares, int n) {
  RONDO_DISPATCH(float, UpdateWeights)(rule, weights, gradients, means, squares, n);
}

}  // namespace rondo::kernels
#endif  // RONDO_ONCE
