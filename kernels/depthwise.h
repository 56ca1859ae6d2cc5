// Filtering each channel on its own, for T = float or double.

#ifndef RONDO_KERNELS_DEPTHWISE_H_
#define RONDO_KERNELS_DEPTHWISE_H_

#include <cstddef>

namespace rondo::kernels {

// For each of `stops` windows s and each channel c, summing over tap rows i and tap columns j:
//
//   y[s channels + c] = bias[c] + sum of x[s stop_stride + i row_stride + j column_stride + c]
//                                        * filter[i filter_row_stride + j channels + c]
template <class T>
struct DepthwiseRun {
  int stops = 0;
  int channels = 0;
  int tap_rows = 0;
  int tap_columns = 0;
  const T* x = nullptr;
  std::ptrdiff_t stop_stride = 0;
  std::ptrdiff_t row_stride = 0;
  std::ptrdiff_t column_stride = 0;
  const T* filter = nullptr;
  std::ptrdiff_t filter_row_stride = 0;
  const T* bias = nullptr;  // Optional.
  T* y = nullptr;
};

template <class T>
void Depthwise(const DepthwiseRun<T>& run);

}  // namespace rondo::kernels

#endif  // RONDO_KERNELS_DEPTHWISE_H_
