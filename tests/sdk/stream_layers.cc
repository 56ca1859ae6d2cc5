#include "tests/sdk/stream_layers.h"

#include "ops/traits.h"

namespace rondo::testing {

using enum OpCode;

TensorId StepLayer::Window(OpCode op, TensorId x, const Taps& taps) const {
  const WindowAttributes attributes{.stride = {1, taps.stride},
                                    .dilation = {1, taps.dilation},
                                    .size = {1, taps.taps},
                                    .pad_before = {0, taps.before},
                                    .pad_after = {0, taps.after},
                                    .padding = Padding::kExplicit};
  Ids inputs = {g.ExpandDims(x, 1)};
  if (IsConvolution(op)) {
    inputs.push_back(g.Weights({op == kDepthwiseConv ? 1 : kFeatures, 1, taps.taps, kFeatures}));
    inputs.push_back(g.Weights({kFeatures}));
  }
  return g.Squeeze(g.Op(op, inputs, attributes), 1);
}

TensorId StepLayer::OverBands(OpCode op, TensorId x) const {
  const WindowAttributes attributes{
      .pad_before = {op == kConv ? 1 : 0, 1}, .pad_after = {0, 1}, .padding = Padding::kExplicit};
  return g.Squeeze(g.Op(op, {g.ExpandDims(x, 3), g.Weights({1, 2, 3, 1})}, attributes), 3);
}

TensorId StepLayer::InPhases(TensorId x, int dilation) const {
  const TensorId block = g.Ints({dilation});
  const TensorId steps = g.Op(kGather, {g.Op(kShape, {x}), g.Ints({1})});
  const TensorId spare = g.Op(kFloorMod, {g.Op(kSub, {g.Int(0), steps}), block});
  const TensorId margins = g.Reshape(g.Op(kConcat, {g.Ints({0}), spare}), {1, 2});
  const TensorId phases = g.Op(kSpaceToBatch, {x, block, margins});
  return g.Op(kBatchToSpace, {g.Op(kTanh, {Conv(phases, {.taps = 3})}), block, margins});
}

TensorId StepLayer::Pad(TensorId x, int before, int after, PadMode mode) const {
  return g.Op(kPad, {x, g.Constant(MakeConstant<int>({3, 2}, {0, 0, before, after, 0, 0}))},
              PadAttributes{mode});
}

TensorId StepLayer::Pad(TensorId x, int before, int after, float value) const {
  const TensorId amounts = g.Constant(MakeConstant<int>({3, 2}, {0, 0, before, after, 0, 0}));
  return g.Op(kPad, {x, amounts, g.Float(value)});
}

TensorId StepLayer::Prefix(TensorId x, int count) const {
  return g.Op(kConcat, {g.Weights({1, count, kFeatures}), x}, AxisAttributes{1});
}

TensorId StepLayer::Slice(TensorId x, int begin, int end, int step) const {
  return g.Op(kStridedSlice, {x, g.Ints({0, begin, 0}), g.Ints({0, end, 0}), g.Ints({1, step, 1})},
              StridedSliceAttributes{0b101, end == 0 ? 0b111 : 0b101});
}

TensorId StepLayer::Last(TensorId x) const {
  return g.Op(kGather, {x, g.Int(-1)}, GatherAttributes{1});
}

TensorId StepLayer::Frames(TensorId x, int steps) const {
  const TensorId frames = g.Reshape(x, {1, -1, steps * kFeatures});
  return Dense(g, frames, steps * kFeatures, kFeatures);
}

TensorId StepLayer::Total(TensorId x, const CumSumAttributes& attributes) const {
  return g.Op(kCumSum, {x, g.Int(1)}, attributes);
}

TensorId StepLayer::Count(TensorId x, int start, int more) const {
  const TensorId steps = g.Op(kGather, {g.Op(kShape, {x}), g.Int(1)});
  return g.Op(kRange, {g.Int(start), Add(steps, g.Int(start + more)), g.Int(1)});
}

TensorId StepLayer::RunningMean(TensorId x) const {
  const TensorId counts = g.Op(kCast, {Count(x, 1)}, TypeAttributes{DType::kFloat32});
  return g.Op(kDiv, {Total(x, {}), g.ExpandDims(counts, 1)});
}

TensorId StepLayer::OnesLike(TensorId x) const {
  return g.Op(kFill, {g.Op(kShape, {x}), g.Float(1)});
}

TensorId StepLayer::Unfold(TensorId x, int taps) const {
  const TensorId within = g.Op(kRange, {g.Int(0), g.Int(taps), g.Int(1)});
  const TensorId indices = Add(g.ExpandDims(Count(x, 0, 1 - taps), 1), within);
  return Conv(g.Op(kSum, {g.Op(kGather, {x, indices}, GatherAttributes{1}), g.Ints({2})}), {});
}

TensorId StepLayer::Repeat(TensorId x, int factor) const {
  const TensorId copies = g.Op(kTile, {g.ExpandDims(Count(x, 0), 1), g.Ints({1, factor})});
  return g.Op(kGather, {x, g.Reshape(copies, {-1})}, GatherAttributes{1});
}

TensorId StepLayer::ScanBands(TensorId x) const {
  const TensorId rows = g.Transpose(x, {2, 1, 0});
  const TensorId first = OnesLike(g.Op(kGather, {rows, g.Int(0)}));
  return g.Transpose(ScanFrom(first, rows, 1, false)[1], {2, 1, 0});
}

TensorId StepLayer::Gru(TensorId x) const {
  const Shape weights = {3 * kFeatures, kFeatures};
  return g.Op(kGru, {x, g.Weights(weights), g.Weights(weights), g.Weights({3 * kFeatures})},
              RecurrentAttributes{.batch_first = true});
}

TensorId StepLayer::Scan(TensorId x, bool reverse) const {
  return g.Transpose(ScanRows(g.Transpose(x, {1, 0, 2}), 1, reverse)[1], {1, 0, 2});
}

Ids StepLayer::ScanRows(TensorId rows, int batch, bool reverse) const {
  const TensorId first = g.Constant(
      MakeConstant({batch, kFeatures}, Floats(static_cast<std::size_t>(batch) * kFeatures, 0.25F)));
  return ScanFrom(first, rows, kFeatures, reverse);
}

Ids StepLayer::ScanFrom(TensorId first, TensorId rows, int units, bool reverse) const {
  Graph& graph = g.graph();
  Block body;
  body.inputs = {graph.AddTensor(), graph.AddTensor()};
  Emitter inner(graph, body.nodes);
  const TensorId mixed = inner.Op(kDense, {body.inputs[0], g.Weights({units, units})});
  const TensorId next = inner.Op(kTanh, {inner.Op(kAdd, {mixed, body.inputs[1]})});
  body.outputs = {next, next};
  graph.blocks.push_back(std::move(body));
  Ids results = {graph.AddTensor(), graph.AddTensor()};
  g.Add({kScan,
         {first, rows},
         results,
         ScanAttributes{1, 1, reverse},
         {static_cast<int>(graph.blocks.size()) - 1}});
  return results;
}

}  // namespace rondo::testing
