#include "passes/lower/lower.h"

#include "engine/analysis.h"
#include "ops/elementwise/fake_quant.h"
#include "ops/registry.h"
#include "passes/canonical/compact.h"
#include "passes/fusion/fuse.h"
#include "passes/fusion/normalize.h"
#include "tests/support/checks.h"

namespace rondo::testing {
namespace {

namespace In = RecurrentInput;

constexpr Lowering kLowerings[] = {Lowering::kLoop, Lowering::kUnrolled, Lowering::kConv};
constexpr OpCode kCells[] = {OpCode::kGru, OpCode::kLstm, OpCode::kRnn};
constexpr int kFeatures = 2;
constexpr int kUnits = 4;

struct Layer {
  OpCode op = OpCode::kGru;
  RecurrentAttributes cell;
  int steps = 5;
  int batch = 3;
  unsigned optional_inputs = 1U << In::kInputBias | 1U << In::kRecurrentBias;
  bool shared_state = false;
  bool weights_are_inputs = false;
  int dynamic_axes = 0;
  unsigned outputs = 0b111;
};

Graph Build(const Layer& layer) {
  TestGraph g;
  const int rows = GateCount(layer.op) * kUnits;
  const bool lstm = layer.op == OpCode::kLstm;
  const int first = layer.cell.batch_first ? layer.batch : layer.steps;
  const int second = layer.cell.batch_first ? layer.steps : layer.batch;
  const auto has = [&](int input) { return (layer.optional_inputs >> input & 1) != 0; };
  const auto weights = [&](const Shape& shape) {
    return layer.weights_are_inputs ? g.Input(shape) : g.Weights(shape);
  };
  const auto state = [&] {
    return layer.shared_state ? g.Weights({1, kUnits}) : g.Input({layer.batch, kUnits});
  };
  std::vector<std::int64_t> lengths = {layer.steps, 0, std::min(layer.steps, 2)};
  lengths.resize(layer.batch);
  const std::vector<TensorId> inputs = {
      g.Input({first, second, kFeatures}, DType::kFloat32, layer.dynamic_axes),
      weights({rows, kFeatures}),
      weights({rows, kUnits}),
      has(In::kInputBias) ? weights({rows}) : kNone,
      has(In::kRecurrentBias) ? weights({rows}) : kNone,
      has(In::kInitialState) ? state() : kNone,
      has(In::kMask) ? g.Input({first, second}, DType::kBool) : kNone,
      has(In::kLengths) ? g.Constant(MakeConstant({layer.batch}, lengths)) : kNone,
      lstm && has(In::kInitialCell) ? state() : kNone,
      lstm && has(In::kPeepholes) ? weights({3 * kUnits}) : kNone};
  std::vector<TensorId> outputs;
  int index = 0;
  for (const TensorId id : g.Ops(layer.op, inputs, lstm ? 3 : 2, layer.cell)) {
    if ((layer.outputs >> index++ & 1) != 0) outputs.push_back(id);
  }
  Graph graph = g.Finish(outputs);
  RemoveDeadNodes(graph);
  EXPECT_OK(InferShapes(graph, Float32Ops()));
  return graph;
}

Graph Lowered(Graph graph, Lowering lowering) {
  EXPECT_OK(LowerRecurrent(graph, lowering));
  for (const OpCode op : kCells) EXPECT_EQ(CountOps(graph, op), 0);
  EXPECT_EQ(CountOps(graph, OpCode::kWhile), lowering == Lowering::kLoop ? 1 : 0);
  return graph;
}

Graph FusedBack(Graph graph) {
  EXPECT_OK(Normalize(graph));
  EXPECT_OK(Fuse(graph));
  Compact(graph);
  return graph;
}

Activation RandomActivation(Random& random) {
  constexpr Activation kActivations[] = {{ActivationKind::kLinear},
                                         {ActivationKind::kSigmoid},
                                         {ActivationKind::kTanh},
                                         {ActivationKind::kRelu},
                                         {ActivationKind::kHardSigmoid, 0.4F, 0.5F},
                                         {ActivationKind::kClamp, -0.5F, 0.75F},
                                         {ActivationKind::kClamp, 0, 6},
                                         {ActivationKind::kAffine, 0.5F, 0.1F},
                                         {ActivationKind::kLeakyRelu, 0.2F},
                                         {ActivationKind::kThresholdedRelu, 0.3F},
                                         {ActivationKind::kScaledTanh, 1.2F, 0.7F},
                                         {ActivationKind::kElu, 1},
                                         {ActivationKind::kElu, 0.6F},
                                         {ActivationKind::kSoftsign},
                                         {ActivationKind::kSoftplus}};
  return kActivations[random.Below(std::size(kActivations))];
}

TEST(LowerRecurrent, EveryFormKeepsItsValues) {
  Random random(1);
  const auto flip = [&] { return random.Below(2) == 1; };
  for (int trial = 0; trial < 90; ++trial) {
    Layer layer{.op = kCells[trial % 3],
                .cell = {.gate = RandomActivation(random),
                         .candidate = RandomActivation(random),
                         .clip = flip() ? 0.8F : 0,
                         .batch_first = flip(),
                         .reverse = flip(),
                         .reset_after = flip(),
                         .masked_output = static_cast<MaskedOutput>(random.Below(2))},
                .steps = flip() ? 3 : 1 + static_cast<int>(random.Below(2)),
                .batch = 1 + static_cast<int>(random.Below(3)),
                .optional_inputs = random.Below(1U << In::kCount),
                .shared_state = flip(),
                .weights_are_inputs = flip(),
                .outputs = 4 + 1 + random.Below(3)};
    if (layer.op == OpCode::kLstm) {
      layer.cell.output = RandomActivation(random);
      layer.cell.cell_clip = flip() ? 0.5F : 0;
      layer.cell.coupling = static_cast<GateCoupling>(random.Below(3));
    }
    const Graph graph = Build(layer);
    for (const Lowering lowering : kLowerings) {
      SCOPED_TRACE(Format("trial %d, lowering %d", trial, static_cast<int>(lowering)));
      ExpectSameOutputs(Lowered(graph, lowering), graph, {}, 1e-4);
    }
  }
}

TEST(LowerRecurrent, ADynamicBatchSurvivesAndOnlyALoopKeepsDynamicSteps) {
  Random random(2);
  const Graph graph = Build({.batch = 1,
                             .optional_inputs = 1U << In::kInitialState,
                             .shared_state = true,
                             .dynamic_axes = 0b011});
  for (const Lowering lowering : kLowerings) {
    const bool loop = lowering == Lowering::kLoop;
    const Graph lowered = Lowered(graph, lowering);
    EXPECT_EQ(lowered.tensors[lowered.main().inputs[0]].dynamic_axes, loop ? 0b011 : 0b010);
    ExpectSameOutputs(lowered, graph, {RandomTensor(random, {loop ? 7 : 5, 3, kFeatures})});
  }
  Graph guessed = graph;
  guessed.file.inputs[0].unsettled_axes = 0b001;
  EXPECT_ERROR(LowerRecurrent(guessed, Lowering::kUnrolled), "needs the number of steps");
}

TEST(LowerRecurrent, StepsShareOneCopyOfTheWeights) {
  for (const Lowering lowering : kLowerings) {
    const Graph graph = Build({.steps = 50, .batch = 1});
    const auto float_count = [](const Graph& of) {
      std::size_t count = 0;
      for (const Tensor& tensor : of.tensors) {
        if (tensor.is_constant() && tensor.type == DType::kFloat32) count += tensor.shape.size();
      }
      return count;
    };
    EXPECT_LT(float_count(Lowered(graph, lowering)), float_count(graph) + std::size_t{4} * kUnits);
  }
}

TEST(LowerRecurrent, ConvolutionsAreFourDimensionalAndSkipAZeroState) {
  const Graph lowered = Lowered(Build({.steps = 2, .outputs = 0b010}), Lowering::kConv);
  EXPECT_EQ(CountOps(lowered, OpCode::kConv), 3 + 6);
  EXPECT_EQ(CountOps(lowered, OpCode::kReshape), 2);
  for (const Node& node : lowered.main().nodes) {
    if (node.op == OpCode::kReshape) continue;
    EXPECT_THAT(node.op, ::testing::AnyOf(OpCode::kSlice, OpCode::kConv, OpCode::kAdd, OpCode::kMul,
                                          OpCode::kLogistic, OpCode::kTanh));
    EXPECT_EQ(lowered.tensors[node.outputs[0]].shape.rank(), 4);
  }
}

TEST(LowerRecurrent, LoopsAndChainsFuseBack) {
  constexpr unsigned kBias = 1U << In::kInputBias;
  const Layer layers[] = {
      {},
      {.batch = 1, .optional_inputs = 0, .outputs = 0b010},
      {.cell = {.reset_after = false}},
      {.cell = {.batch_first = true, .reverse = true}, .outputs = 0b001},
      {.cell = {.gate = {ActivationKind::kHardSigmoid, 0.2F, 0.5F},
                .candidate = {ActivationKind::kRelu}}},
      {.optional_inputs = kBias | 1U << In::kInitialState},
      {.optional_inputs = kBias | 1U << In::kMask},
      {.cell = {.masked_output = MaskedOutput::kPrevious}, .optional_inputs = 1U << In::kMask},
      {.dynamic_axes = 0b010},
      {.dynamic_axes = 0b011},
      {.op = OpCode::kLstm, .optional_inputs = kBias},
      {.op = OpCode::kRnn, .optional_inputs = kBias},
      {.cell = {.clip = 0.4F}},
      {.cell = {.gate = {ActivationKind::kHardSigmoid, 0.2F, 0.5F},
                .candidate = {ActivationKind::kRelu},
                .clip = 0.4F,
                .reset_after = false}},
      {.op = OpCode::kLstm, .cell = {.clip = 0.4F, .cell_clip = 0.1F}},
      {.op = OpCode::kRnn, .cell = {.clip = 0.4F}},
  };
  for (const Layer& layer : layers) {
    const Graph graph = Build(layer);
    for (const Lowering lowering : {Lowering::kLoop, Lowering::kUnrolled}) {
      const Graph fused = FusedBack(Lowered(graph, lowering));
      SCOPED_TRACE(Format("layer %d, lowering %d: %s", static_cast<int>(&layer - layers),
                          static_cast<int>(lowering),
                          fused.notes.empty() ? "" : fused.notes.back().c_str()));
      EXPECT_EQ(CountOps(fused, layer.op), 1);
      ExpectSameOutputs(fused, graph);
    }
  }
}

TEST(LowerToStandardOps, KeepsValues) {
  TestGraph g;
  const TensorId x = g.Input({2, 3, 4});
  const TensorId wide = g.Op(OpCode::kMul, {x, g.Float(100)});
  const TensorId deep = g.Reshape(x, {2, 3, 2, 2, 1});
  Graph graph = g.Finish({
      g.Op(OpCode::kInstanceNorm, {x, g.Weights({3}), g.Weights({3})}, NormAttributes{1, 0.1F}),
      g.Op(OpCode::kInstanceNorm, {x, g.Weights({1}), g.Input({4})},
           NormAttributes{-1, 0.1F, true}),
      g.Op(OpCode::kLayerNorm, {x, g.Weights({12}), g.Input({12})}, NormAttributes{1, 0.1F}),
      g.Op(OpCode::kLayerNorm, {x}, NormAttributes{-1, 0.1F}),
      g.Op(OpCode::kSoftplus, {x}),
      g.Op(OpCode::kSoftplus, {wide}),
      g.Op(OpCode::kErf, {x}),
      g.Op(OpCode::kErf, {wide}),
      g.Op(OpCode::kFakeQuant, {wide}, GridAttributes{0.5, 100, 0, 255}),
      g.Op(OpCode::kDynamicFakeQuant, {wide}),
      g.Op(OpCode::kAtan2, {wide, g.Float(1)}),
      g.Op(OpCode::kSquaredDifference, {deep, g.Float(1)}),
  });
  ASSERT_OK(InferShapes(graph, Float32Ops()));
  Graph lowered = graph;
  ASSERT_OK(LowerToStandardOps(lowered));
  for (const OpCode op :
       {OpCode::kInstanceNorm, OpCode::kLayerNorm, OpCode::kSoftplus, OpCode::kErf,
        OpCode::kSquaredDifference, OpCode::kFakeQuant, OpCode::kDynamicFakeQuant}) {
    EXPECT_EQ(CountOps(lowered, op), 0);
  }
  ExpectSameOutputs(lowered, graph);
}

}  // namespace
}  // namespace rondo::testing
