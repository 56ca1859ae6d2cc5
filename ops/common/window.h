// The geometry of a window that slides over [N,H,W,C], for convolutions and pooling.

#ifndef RONDO_OPS_COMMON_WINDOW_H_
#define RONDO_OPS_COMMON_WINDOW_H_

#include <algorithm>
#include <array>

#include "engine/op.h"
#include "ops/attributes.h"

namespace rondo {

struct IndexRange {
  int begin = 0;
  int end = 0;

  int size() const { return end - begin; }
};

// The i in [0, count) for which start + i step is in [0, limit). `step` is positive.
inline IndexRange StepsWithin(int start, int step, int count, int limit) {
  if (start >= 0 && start + (count - 1) * step < limit) return {0, count};
  const int begin = start < 0 ? std::min((step - 1 - start) / step, count) : 0;
  const int end = start < limit ? std::min((limit - 1 - start) / step + 1, count) : 0;
  return {begin, std::max(begin, end)};
}

// Along one axis, the window stops at `stops` places of an image of `pixels`. The image is the
// op's input, except that it is a transposed convolution's output.
struct WindowAxis {
  int pixels = 1;
  int stops = 1;
  int taps = 1;
  int stride = 1;
  int dilation = 1;
  int pad_before = 0;
  int pad_after = 0;

  int PixelAt(int stop, int tap) const { return stop * stride + tap * dilation - pad_before; }
  // Those that fall on the image and not on its padding.
  IndexRange TapsAt(int stop) const {
    return StepsWithin(PixelAt(stop, 0), dilation, taps, pixels);
  }
  IndexRange StopsOf(int tap) const { return StepsWithin(PixelAt(0, tap), stride, stops, pixels); }
  // The number of stops from this one on that are known to have the same taps on the image.
  int StopsLike(int stop) const {
    return TapsAt(stop).size() == taps ? StopsOf(taps - 1).end - stop : 1;
  }
  // Whether each stop has a pixel of its own.
  bool is_pointwise() const {
    return taps == 1 && stride == 1 && pad_before == 0 && stops == pixels;
  }
};

struct Window {
  WindowAxis height;
  WindowAxis width;

  int pixels() const { return height.pixels * width.pixels; }
  int stops() const { return height.stops * width.stops; }
  int taps() const { return height.taps * width.taps; }
  bool is_pointwise() const { return height.is_pointwise() && width.is_pointwise(); }
};

#if RONDO_COMPILER
// Validates a convolution or pooling node, whose input 0 has rank 4, and settles its padding.
// Sizes are then small enough that PixelAt cannot overflow.
Result<Window> SlidingWindowOf(const NodeView& node, std::array<int, 2> taps);
#endif  // RONDO_COMPILER

}  // namespace rondo

#endif  // RONDO_OPS_COMMON_WINDOW_H_
