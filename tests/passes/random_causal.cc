// The random models' layers that read earlier steps, and no later ones.

#include "tests/passes/random_model.h"

namespace rondo::testing {

using enum OpCode;

ModelDrawer::Value ModelDrawer::LookBack(const Value& x) {
  const int kind = Below(7);
  const int count = 1 + Below(3);
  if (kind == 0 && OneIn(2))
    return x.With(g_.Op(kCumSum, {x.id, g_.Int(x.time)}, CumSumAttributes{.exclusive = OneIn(2)}));
  if (kind == 0) return CutLast(PadBefore(x, count), count);
  if (kind == 1) return PadBefore(CutLast(x, count), count);

  const Value y = InLayout(x, 1);
  const OpCode op = OneOf({kConv, kConv, kDepthwiseConv, kAveragePool, kMaxPool});
  const int dilation = op == kConv || op == kDepthwiseConv ? 1 + Below(3) : 1;
  const int reach = count * dilation;
  if (kind == 2) return Slide(PadBefore(y, reach), op, {.taps = count + 1, .dilation = dilation});
  if (kind == 3)
    return Slide(y, op, {.taps = count + 1, .dilation = dilation, .pad_before = reach});
  if (kind == 4) {
    return CutLast(
        Slide(y, op,
              {.taps = count + 1, .dilation = dilation, .pad_before = reach, .pad_after = reach}),
        reach);
  }
  // Down to half the rate, and up again.
  model_.stride = 2;
  Value slow = Slide(y, op, {.taps = count + 1, .stride = 2, .pad_before = count - Below(2)});
  if (OneIn(2)) slow = Slide(slow, kConv, {.taps = 2, .pad_before = 1});
  const int overlap = Below(3);
  const Value fast = Slide(slow, kTransposeConv, {.taps = 2 + overlap, .stride = 2});
  return overlap > 0 ? CutLast(fast, overlap) : fast;
}

ModelDrawer::Value ModelDrawer::PadBefore(const Value& x, int count) {
  std::vector<int> amounts(6, 0);
  amounts[std::size_t{2} * x.time] = count;
  const TensorId pads = g_.Constant(MakeConstant<int>({3, 2}, amounts));
  if (OneIn(4)) return x.With(g_.Op(kPad, {x.id, pads}, PadAttributes{PadMode::kEdge}));
  return x.With(g_.Op(kPad, {x.id, pads, OneIn(3) ? g_.Float(0.5F) : kNone}));
}

ModelDrawer::Value ModelDrawer::CutLast(const Value& x, int count) {
  std::vector<int> end(3, 0);
  end[x.time] = -count;
  return x.With(g_.Op(kStridedSlice, {x.id, g_.Ints({0, 0, 0}), g_.Ints(end), g_.Ints({1, 1, 1})},
                      StridedSliceAttributes{7, 7 & ~(1 << x.time)}));
}

// Over the steps of [B,T,width], as an image of one row or one column.
ModelDrawer::Value ModelDrawer::Slide(const Value& x, OpCode op, const WindowAxis& steps) {
  const int along = Below(2);
  WindowAttributes window{.padding = Padding::kExplicit, .count_padding = OneIn(2)};
  window.size[along] = steps.taps;
  window.stride[along] = steps.stride;
  window.dilation[along] = steps.dilation;
  window.pad_before[along] = steps.pad_before;
  window.pad_after[along] = steps.pad_after;
  std::vector<TensorId> inputs = {g_.ExpandDims(x.id, 2 - along)};
  if (op != kAveragePool && op != kMaxPool) {
    Shape filter = {op == kDepthwiseConv ? 1 : x.width, 1, 1, x.width};
    filter[1 + along] = steps.taps;
    inputs.push_back(Weights(filter, steps.taps * filter[0]));
    inputs.push_back(BiasOrNone(x.width));
  }
  return x.With(g_.Squeeze(g_.Op(op, inputs, window), 2 - along));
}

}  // namespace rondo::testing
