// The ops that slide a window: convolutions and pooling.

#include <algorithm>
#include <limits>

#include "tests/ops/op_case.h"

namespace rondo::testing {
namespace {

using enum OpCode;

// The definition, one product at a time, with explicit padding.
Expected NaiveConv(OpCode op, const Tensor& x, const Tensor& filter, const Tensor& bias,
                   const WindowAttributes& window) {
  const int out = static_cast<int>(bias.shape.size());
  const int group_in = filter.shape[op == kDepthwiseConv ? 0 : 3];
  const int group_out = out / (x.shape[3] / group_in);
  Expected y = {{x.shape[0], 0, 0, out}};
  for (int i = 0; i < 2; ++i) {
    const int excess = (filter.shape[i + 1] - 1) * window.dilation[i] + 1 - window.pad_before[i] -
                       window.pad_after[i];
    y.shape[i + 1] = op == kTransposeConv ? (x.shape[i + 1] - 1) * window.stride[i] + excess
                                          : (x.shape[i + 1] - excess) / window.stride[i] + 1;
  }
  const std::vector<double> xs = ValuesOf(x), ws = ValuesOf(filter), biases = ValuesOf(bias);
  for (std::size_t i = 0; i < y.shape.size(); ++i) y.values.push_back(biases[i % out]);

  const Shape& stops = op == kTransposeConv ? x.shape : y.shape;
  const Shape& image = op == kTransposeConv ? y.shape : x.shape;
  const int taps = filter.shape[1] * filter.shape[2];
  for (int stop = 0; stop < Product(stops, 0, 3); ++stop) {
    for (int tap = 0; tap < taps; ++tap) {
      const int row = stop / stops[2] % stops[1] * window.stride[0] - window.pad_before[0] +
                      tap / filter.shape[2] * window.dilation[0];
      const int column = stop % stops[2] * window.stride[1] - window.pad_before[1] +
                         tap % filter.shape[2] * window.dilation[1];
      if (row < 0 || row >= image[1] || column < 0 || column >= image[2]) continue;
      const int pixel = (stop / stops[2] / stops[1] * image[1] + row) * image[2] + column;
      const int from = op == kTransposeConv ? stop : pixel;
      const int to = op == kTransposeConv ? pixel : stop;
      for (int o = 0; o < out; ++o) {
        for (int c = 0; c < group_in; ++c) {
          y.values[to * out + o] +=
              xs[from * x.shape[3] + o / group_out * group_in + c] *
              ws[op == kDepthwiseConv ? tap * out + o : (o * taps + tap) * group_in + c];
        }
      }
    }
  }
  return y;
}

TEST(Convolutions, MatchTheirDefinitionOnRandomGeometries) {
  Random random(3);
  const auto between = [&](int low, int high) {
    return low + static_cast<int>(random.Below(high - low + 1));
  };
  for (int trial = 0; trial < 90; ++trial) {
    SCOPED_TRACE(trial);
    const OpCode op = std::array{kConv, kDepthwiseConv, kTransposeConv}[trial % 3];
    const int groups = op == kDepthwiseConv ? between(1, 10) : between(1, 2);
    const int group_in = op == kDepthwiseConv ? 1 : between(1, 5);
    const int out = groups * (op == kDepthwiseConv ? between(1, 2) : between(1, 9));
    Shape x = {between(1, 2), 1, 1, groups * group_in};
    Shape filter = op == kDepthwiseConv ? Shape{1, 1, 1, out} : Shape{out, 1, 1, group_in};
    WindowAttributes window = {.padding = Padding::kExplicit};
    for (int i = 0; i < 2; ++i) {
      // Some axes are absent, and some have a filter of 1.
      const int kind = between(0, 4);
      if (kind == 0) continue;
      x[i + 1] = between(1, 6);
      if (kind == 1) continue;
      filter[i + 1] = between(1, 3);
      window.stride[i] = between(1, 3);
      window.dilation[i] = between(1, 2);
      window.pad_before[i] = between(0, 3);
      window.pad_after[i] = between(-1, 2);
      x[i + 1] += 5;
    }
    const auto role = trial % 5 == 0 ? Argument::kInput : Argument::kParameter;
    const OpCase test = {op, {Noise(x), Noise(filter).As(role), Noise({out}).As(role)}, window};
    const auto& given = test.arguments;
    ExpectOp(test, {NaiveConv(op, given[0].tensor, given[1].tensor, given[2].tensor, window)});
  }
}

TEST(Convolutions, GatherMorePatchesThanFitAtOnce) {
  const WindowAttributes window = {
      .pad_before = {1, 1}, .pad_after = {1, 1}, .padding = Padding::kExplicit};
  const Argument x = Noise({2, 5, 7, 20});
  const Argument filter = Noise({3, 3, 3, 20}, -0.1F, 0.1F).As(Argument::kConstant);
  ExpectForward({kConv, {x, filter}, window},
                {NaiveConv(kConv, x.tensor, filter.tensor, In({3}, {0, 0, 0}).tensor, window)});
}

TEST(Convolutions, SettleTheirPadding) {
  const Argument x = In({1, 1, 3, 1}, {1, 2, 3});
  const Argument pair = In({1, 1, 2, 1}, {1, 10});
  const Argument triple = In({1, 1, 3, 1}, {1, 10, 100});
  const auto window = [](Padding padding, int stride) {
    return WindowAttributes{.stride = {1, stride}, .padding = padding};
  };
  const auto line = [](std::vector<double> y) {
    return std::vector<Expected>{{{1, 1, static_cast<int>(y.size()), 1}, y}};
  };
  for (const OpCode op : {kConv, kDepthwiseConv}) {
    ExpectOp({op, {x, pair}, window(Padding::kValid, 1)}, line({21, 32}));
    ExpectOp({op, {x, pair}, window(Padding::kSame, 1)}, line({21, 32, 3}));
    ExpectOp({op, {x, pair}, window(Padding::kSameLower, 2)}, line({10, 32}));
    ExpectOp({op, {x, pair}, window(Padding::kSame, 1 << 28)}, line({21}));
  }
  ExpectOp({kTransposeConv, {x, triple}, window(Padding::kValid, 2)},
           line({1, 10, 102, 20, 203, 30, 300}));
  ExpectOp({kTransposeConv, {x, triple}, window(Padding::kSame, 2)},
           line({1, 10, 102, 20, 203, 30}));
  ExpectOp({kTransposeConv, {x, triple, {}, Longs({1, 1, 5, 1})}, window(Padding::kSame, 2)},
           line({10, 102, 20, 203, 30}));
}

TEST(Convolutions, RefuseMalformedNodes) {
  const Argument x = Iota({1, 3, 3, 4});
  const Argument filter = Iota({2, 2, 2, 4});
  ExpectRefusal({kConv, {Iota({3, 3, 4}), filter}}, "expected rank 4");
  ExpectRefusal({kConv, {x, Iota({2, 1, 1, 3})}}, "does not suit an input of 4 channels");
  ExpectRefusal({kConv, {x, Iota({3, 1, 1, 2})}}, "does not suit");
  ExpectRefusal({kConv, {x, Iota({2, 0, 1, 4})}}, "does not suit");
  ExpectRefusal({kDepthwiseConv, {x, filter}}, "does not suit");
  ExpectRefusal({kConv, {x, filter, Iota({3})}}, "input 2 has 3 elements, expected 2");
  ExpectRefusal({kConv, {x, filter}, WindowAttributes{.stride = {0, 1}}}, "stride 0");
  ExpectRefusal({kConv, {x, filter}, WindowAttributes{.dilation = {1, INT32_MAX}}}, "cannot slide");
  ExpectRefusal({kConv, {x, filter}, WindowAttributes{.dilation = {1, 3}}},
                "window of 4 does not fit");
  ExpectRefusal({kConv,
                 {x, filter},
                 WindowAttributes{.pad_after = {INT32_MIN, 0}, .padding = Padding::kExplicit}},
                "cannot pad");
  ExpectRefusal({kTransposeConv, {x, filter}, WindowAttributes{.stride = {1 << 28, 1}}},
                "would have an axis");
  ExpectRefusal({kTransposeConv, {x, filter, {}, Longs({1, 4, 4, 3})}},
                "3 channels, expected 1 and 2");
}

TEST(Pools, TakeWhatTheWindowCovers) {
  const Argument x = In({1, 2, 3, 1}, {1, 5, 2, -4, 3, 8});
  WindowAttributes window = {.size = {2, 2}};
  ExpectOp({kMaxPool, {x}, window}, {{{1, 1, 2, 1}, {5, 8}}});
  ExpectOp({kAveragePool, {x}, window}, {{{1, 1, 2, 1}, {1.25, 4.5}}});
  window.dilation = {1, 2};
  ExpectOp({kAveragePool, {x}, window}, {{{1, 1, 1, 1}, {1.75}}});
  window = {.stride = {2, 2}, .size = {2, 2}, .padding = Padding::kSame};
  ExpectOp({kAveragePool, {x}, window}, {{{1, 1, 2, 1}, {1.25, 5}}});
  window.count_padding = true;
  ExpectOp({kAveragePool, {x}, window}, {{{1, 1, 2, 1}, {1.25, 2.5}}});
  // What hangs over the padded edge does not count as padding.
  window.padding = Padding::kValid;
  window.ceil_mode = true;
  ExpectOp({kAveragePool, {x}, window}, {{{1, 1, 2, 1}, {1.25, 5}}});
  window = {.stride = {2, 3}, .ceil_mode = true};
  ExpectOp({kMaxPool, {x}, window}, {{{1, 1, 1, 1}, {1}}});
  window = {.size = {1 << 28, 1 << 28}, .padding = Padding::kSame};
  ExpectForward({kMaxPool, {x}, window}, {{{1, 2, 3, 1}, {8, 8, 8, 8, 8, 8}}});

  window = {.size = {2, 1}};
  ExpectOp({kMaxPool, {Iota({2, 2, 1, 2})}, window}, {{{2, 1, 1, 2}, {2, 3, 6, 7}}});
  ExpectOp({kAveragePool, {Iota({2, 2, 1, 2})}, window}, {{{2, 1, 1, 2}, {1, 2, 5, 6}}});
  EXPECT_THAT(GradientsOfSum({kMaxPool, {In({1, 2, 1, 1}, {3, 3})}, window})[0],
              ::testing::ElementsAre(1, 0));
  ExpectRefusal({kMaxPool, {x}, WindowAttributes{.size = {0, 1}}}, "window of 0");
  ExpectRefusal({kAveragePool, {x}, WindowAttributes{.size = {3, 1}}}, "does not fit");
}

}  // namespace
}  // namespace rondo::testing
