// A window that slides over images of codes.

#ifndef RONDO_OPS_QUANTIZED_IMAGES_H_
#define RONDO_OPS_QUANTIZED_IMAGES_H_

#include <algorithm>

#include "kernels/integer/windows.h"
#include "ops/common/window.h"
#include "ops/quantized/integer_op.h"

namespace rondo::quantized {

// Adjacent stops in one row of an image, which have the same taps on it.
struct StopRun {
  int first;  // Among the stops of all images.
  int count;
  IndexRange tap_rows;
  IndexRange tap_columns;
  std::ptrdiff_t source;  // Where the first of those taps falls in the input, if there is one.
};

struct Images {
#if RONDO_COMPILER
  Status Prepare(const NodeView& node, std::array<int, 2> taps) {
    RONDO_ASSIGN(window, SlidingWindowOf(node, taps));
    // Runs go along the width, so a window in one dimension should too.
    if (window.width.pixels == 1 && window.width.is_pointwise())
      std::swap(window.height, window.width);
    batch = node.input(0).shape[0];
    channels = node.input(0).shape[3];
    // A stride that is never taken may be too large to compute.
    const auto stride = [&](int count, std::int64_t pixels) {
      return count > 1 ? kernels::Saturate<int>(std::min<std::int64_t>(pixels, window.pixels()) *
                                                channels)
                       : 0;
    };
    stop_stride = stride(window.width.stops, window.width.stride);
    column_stride = stride(window.width.taps, window.width.dilation);
    row_stride =
        stride(window.height.taps, std::int64_t{window.height.dilation} * window.width.pixels);
    return {};
  }
#endif  // RONDO_COMPILER

  // Calls visit(run) for the stops from `first` up to `end`.
  template <class Visit>
  void ForEachRun(int first, int end, const Visit& visit) const {
    const WindowAxis& height = window.height;
    const WindowAxis& width = window.width;
    int column = first % width.stops;
    for (int line = first / width.stops; first < end; ++line, column = 0) {
      const int row = line % height.stops;
      const IndexRange rows = height.TapsAt(row);
      while (column < width.stops && first < end) {
        StopRun run = {first, std::min(width.StopsLike(column), end - first), rows,
                       width.TapsAt(column), 0};
        if (rows.size() > 0 && run.tap_columns.size() > 0) {
          const int x_line = line / height.stops * height.pixels + height.PixelAt(row, rows.begin);
          run.source = (x_line * width.pixels + width.PixelAt(column, run.tap_columns.begin)) *
                       std::ptrdiff_t{channels};
        } else {
          run.tap_rows = run.tap_columns = {};
        }
        visit(run);
        first += run.count;
        column += run.count;
      }
    }
  }

  kernels::CodeWindows WindowsOf(const StopRun& run, const CodeFormat& format, const void* x,
                                 std::int32_t* sums) const {
    return {run.count,
            channels,
            run.tap_rows.size(),
            run.tap_columns.size(),
            format,
            format.At(x, run.source),
            stop_stride,
            row_stride,
            column_stride,
            sums};
  }

  Window window;
  int batch = 0;
  int channels = 0;
  // In the input's elements.
  int stop_stride = 0;
  int row_stride = 0;
  int column_stride = 0;
};

}  // namespace rondo::quantized

#endif  // RONDO_OPS_QUANTIZED_IMAGES_H_
