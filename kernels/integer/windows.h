// Windows that slide over each channel of an image of codes: depthwise filters and pooling.

#ifndef RONDO_KERNELS_INTEGER_WINDOWS_H_
#define RONDO_KERNELS_INTEGER_WINDOWS_H_

#include "kernels/integer/format.h"

namespace rondo::kernels {

// Window s has, for each tap row i and tap column j, the steps of
//
//   codes[s stop_stride + i row_stride + j column_stride + channel]
//
// and its results go to sums[s channels repeats + channel repeats + repeat].
struct CodeWindows {
  int stops = 0;
  int channels = 0;
  int tap_rows = 0;
  int tap_columns = 0;
  CodeFormat format;
  const void* codes = nullptr;
  std::ptrdiff_t stop_stride = 0;
  std::ptrdiff_t row_stride = 0;
  std::ptrdiff_t column_stride = 0;
  std::int32_t* sums = nullptr;
  // Only for a filter, whose 8-bit weight for a result is that result's place in
  // weights[i weight_row_stride + j channels repeats].
  int repeats = 1;
  CodeFormat weight_format;
  const void* weights = nullptr;
  std::ptrdiff_t weight_row_stride = 0;
};

// The sums must fit 32 bits.
void FilterWindows(const CodeWindows& windows);
void SumWindows(const CodeWindows& windows);
// An empty window gives the step of the lowest code.
void MaxOfWindows(const CodeWindows& windows);

// Copies rows of a few bytes each, such as the patches of a convolution.
void CopyShortRows(int rows, int bytes, const std::byte* from, std::ptrdiff_t from_stride,
                   std::byte* to, std::ptrdiff_t to_stride);

}  // namespace rondo::kernels

#endif  // RONDO_KERNELS_INTEGER_WINDOWS_H_
