// Layers over the steps of [1,T,kFeatures], in the forms that exporters write. None names T.

#ifndef RONDO_TESTS_SDK_STREAM_LAYERS_H_
#define RONDO_TESTS_SDK_STREAM_LAYERS_H_

#include <functional>

#include "tests/sdk/models.h"

namespace rondo::testing {

struct Taps {
  int taps = 1;
  int stride = 1;
  int dilation = 1;
  int before = 0;  // A transposed convolution crops by these two.
  int after = 0;
};

struct StepLayer {
  explicit StepLayer(TestGraph& graph) : g(graph) {}

  TensorId Window(OpCode op, TensorId x, const Taps& taps) const;
  TensorId Conv(TensorId x, const Taps& taps) const { return Window(OpCode::kConv, x, taps); }
  // Two steps by three features, of an image that has one channel.
  TensorId OverBands(OpCode op, TensorId x) const;
  // Three taps, dilated as TensorFlow does it.
  TensorId InPhases(TensorId x, int dilation) const;
  TensorId Pad(TensorId x, int before, int after, PadMode mode = PadMode::kConstant) const;
  TensorId Pad(TensorId x, int before, int after, float value) const;
  TensorId Prefix(TensorId x, int count) const;
  // An `end` of 0 is the end.
  TensorId Slice(TensorId x, int begin, int end, int step = 1) const;
  TensorId Last(TensorId x) const;
  TensorId Neighbours(TensorId x) const { return Add(Slice(x, 0, -1), Slice(x, 1, 0)); }
  TensorId Frames(TensorId x, int steps) const;
  TensorId Total(TensorId x, const CumSumAttributes& attributes) const;
  TensorId RunningMean(TensorId x) const;
  TensorId OnesLike(TensorId x) const;
  // These two gather the steps. The first sums each run of `taps`.
  TensorId Unfold(TensorId x, int taps) const;
  TensorId Repeat(TensorId x, int factor) const;
  // A scan of one unit along the features, whose batch is the steps.
  TensorId ScanBands(TensorId x) const;
  TensorId Add(TensorId a, TensorId b) const { return g.Op(OpCode::kAdd, {a, b}); }
  TensorId Gru(TensorId x) const;
  TensorId Scan(TensorId x, bool reverse = false) const;
  // h' = tanh(U h + x) for rows [T,batch,kFeatures]: the last state, then all.
  Ids ScanRows(TensorId rows, int batch, bool reverse = false) const;

  // start, start + 1, ..., for `more` than the steps of x.
  TensorId Count(TensorId x, int start, int more = 0) const;
  Ids ScanFrom(TensorId first, TensorId rows, int units, bool reverse) const;

  TestGraph& g;
};

using StepLayers = std::function<TensorId(StepLayer, TensorId)>;

}  // namespace rondo::testing

#endif  // RONDO_TESTS_SDK_STREAM_LAYERS_H_
