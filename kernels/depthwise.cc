#include "kernels/depthwise.h"

#define RONDO_KERNEL_FILE "kernels/depthwise.cc"
#include "kernels/foreach_target.h"
#include "kernels/simd-inl.h"

RONDO_BEGIN_TARGET

// Takes kStops windows together: they share each load of the filter, and their sums hide one
// another's latency.
template <class V, int kStops, class T = Scalar<V>>
RONDO_INLINE void FilterStops(const DepthwiseRun<T>& run, std::ptrdiff_t first) {
  const T* x = run.x + first * run.stop_stride;
  T* y = run.y + first * run.channels;
  ForEach<V>(run.channels, [&](auto at) RONDO_LAMBDA {
    const V bias = run.bias != nullptr ? at.Load(run.bias) : Splat<V>(0);
    V sums[kStops];
#pragma GCC unroll 4
    for (int s = 0; s < kStops; ++s) sums[s] = bias;
    for (std::ptrdiff_t i = 0; i < run.tap_rows; ++i) {
      for (std::ptrdiff_t j = 0; j < run.tap_columns; ++j) {
        const V weight = at.Load(run.filter + i * run.filter_row_stride + j * run.channels);
        const T* pixel = x + i * run.row_stride + j * run.column_stride;
#pragma GCC unroll 4
        for (int s = 0; s < kStops; ++s) {
          sums[s] = MulAdd(at.Load(pixel + s * run.stop_stride), weight, sums[s]);
        }
      }
    }
#pragma GCC unroll 4
    for (std::ptrdiff_t s = 0; s < kStops; ++s) at.Store(sums[s], y + s * run.channels);
  });
}

template <class V, class T = Scalar<V>>
void Depthwise(const DepthwiseRun<T>& arguments) {
  const DepthwiseRun<T> run = arguments;  // No store can change a copy, so it stays in registers.
  int stop = 0;
  if constexpr (!OneLane<V>) {
    for (; stop + 4 <= run.stops; stop += 4) FilterStops<V, 4>(run, stop);
  }
  for (; stop < run.stops; ++stop) FilterStops<V, 1>(run, stop);
}

RONDO_END_TARGET

#if RONDO_ONCE
namespace rondo::kernels {

template <class T>
void Depthwise(const DepthwiseRun<T>& run) {
  RONDO_DISPATCH(T, Depthwise)(run);
}

template void Depthwise(const DepthwiseRun<float>&);
template void Depthwise(const DepthwiseRun<double>&);

}  // namespace rondo::kernels
#endif  // RONDO_ONCE
