#include <algorithm>

#include "loaders/circle/reader.h"
#include "loaders/circle/write/writer.h"
#include "loaders/onnx/reader.h"
#include "ops/registry.h"
#include "passes/lower/lower.h"
#include "tests/passes/spellings.h"

namespace rondo::testing {
namespace {

using enum OpCode;
using ::testing::Contains;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using S = Spelling;

// Random inputs whose dynamic axes have other sizes than in any analysis.
std::vector<Tensor> OtherInputs(const Graph& graph) {
  Random random(3);
  std::vector<Tensor> inputs;
  for (const TensorId id : graph.main().inputs) {
    Shape shape = graph.tensors[id].shape;
    for (int axis = 0; axis < shape.rank(); ++axis)
      shape[axis] += graph.tensors[id].is_dynamic(axis) ? 2 : 0;
    std::vector<std::byte> mask(shape.size());
    for (std::byte& step : mask) step = static_cast<std::byte>(random.Uniform(0, 1) < 0.6);
    inputs.push_back(graph.tensors[id].type == DType::kBool
                         ? MakeConstant(DType::kBool, shape, Bytes::Own(mask))
                         : RandomTensor(random, shape));
  }
  return inputs;
}

Graph ExpectFuses(const Spelling& spelling) {
  const Graph unfused = Unfused(Spell(spelling));
  Graph fused = Fused(Spell(spelling));
  EXPECT_EQ(CountOps(fused, spelling.op), 1) << OpsOf(fused);
  EXPECT_EQ(CountOps(fused, kWhile) + CountOps(fused, kDense) + CountOps(fused, kMatMul), 0);
  EXPECT_THAT(fused.notes, IsEmpty());
  ExpectSameOutputs(fused, unfused, OtherInputs(unfused));
  return fused;
}

std::vector<Spelling> Cells() {
  return {
      {.name = "keras"},
      {.name = "reset before", .biases = S::kInputOnly, .reset_after = false},
      {.name = "reset before, two biases", .product = S::kPerGate, .reset_after = false},
      {.name = "no biases", .biases = S::kNoBiases},
      {.name = "input bias alone", .biases = S::kInputOnly},
      {.name = "pytorch", .product = S::kMatMulOp, .blend = S::kPyTorch, .rotate_gates = true},
      {.name = "a matrix per gate", .product = S::kPerGate, .dropout = true},
      {.name = "joined operands", .product = S::kJoined, .reset_after = false},
      {.name = "blend from the state", .blend = S::kFromState},
      {.name = "times minus one", .blend = S::kTimesMinusOne, .gate = S::kHard2},
      {.name = "expanded blend", .blend = S::kExpanded, .candidate = S::kReluOp},
      {.name = "the update gate admits", .blend = S::kSwapped, .rotate_gates = true},
      {.name = "it admits, reset before",
       .product = S::kPerGate,
       .blend = S::kSwapped,
       .gate = S::kHard2,
       .candidate = S::kLinear,
       .reset_after = false},
      {.name = "hard, relu6", .gate = S::kHard3, .candidate = S::kRelu6Op},
      {.name = "wake word",
       .product = S::kMatMulOp,
       .biases = S::kAfterSum,
       .gate = S::kHardMinMax,
       .candidate = S::kLinear,
       .reset_after = false},
      {.name = "linear", .candidate = S::kLinear},
      {.name = "one unit",
       .product = S::kMatMulOp,
       .gate = S::kHard3,
       .batch = 1,
       .features = 1,
       .units = 1},
      {.name = "all sizes equal", .sequence = true, .batch = 3, .features = 3, .units = 3},
      {.name = "rnn", .op = kRnn, .biases = S::kInputOnly},
      {.name = "square rnn",
       .op = kRnn,
       .product = S::kMatMulOp,
       .candidate = S::kReluOp,
       .features = 4},
      {.name = "linear rnn", .op = kRnn, .candidate = S::kLinear},
      {.name = "lstm", .op = kLstm, .biases = S::kAfterSum, .sequence = true},
      {.name = "square lstm", .op = kLstm, .gate = S::kHard2, .rotate_gates = true, .features = 4},
      {.name = "linear lstm", .op = kLstm, .candidate = S::kLinear},
      {.name = "joined lstm", .op = kLstm, .product = S::kJoined, .candidate = S::kReluOp},
  };
}

TEST(Recurrences, EveryCellFusesFromLoopsAndChainsAndKeepsItsParameters) {
  for (Spelling spelling : Cells()) {
    for (const S::Form form : {S::kLoop, S::kUnrolled}) {
      SCOPED_TRACE(spelling.name + (form == S::kLoop ? " in a loop" : " unrolled"));
      spelling.form = form;
      const Graph fused = ExpectFuses(spelling);
      EXPECT_EQ(OpsOf(fused), NameOf(spelling.op));
      EXPECT_EQ(SortedParameters(fused), SortedParameters(Unfused(Spell(spelling))));
    }
  }
}

TEST(Recurrences, AnUpdateGateThatAdmitsHasSoundGradientsAndIsSaved) {
  for (const bool reset_after : {true, false}) {
    const Graph fused =
        Fused(Spell({.blend = S::kSwapped, .reset_after = reset_after, .batch = 1}));
    ExpectSoundGradients(fused);
    const Result<Graph> copy = ReadCircle(Bytes::Own(*WriteCircle(fused)));
    ASSERT_OK(copy);
    ExpectSameOutputs(Unfused(*copy), fused);
  }
  const Result<Graph> frozen = ReadCircle(ReadSourceFile("tests/data/frozen/custom_gru_v2.circle"));
  ASSERT_OK(frozen);
  ExpectSameOutputs(Unfused(*frozen), Spell({.blend = S::kSwapped, .batch = 1}));
}

TEST(Recurrences, AFoldedFirstStepAndCopiedWeightsAreTiedBack) {
  for (Spelling spelling : Cells()) {
    if (spelling.product == S::kJoined ||
        (spelling.blend != S::kKeras && spelling.blend != S::kSwapped))
      continue;
    SCOPED_TRACE(spelling.name);
    const Graph loop = Fused(Spell(spelling));
    spelling.form = S::kFoldedFirstStep;
    spelling.copy_weights = true;
    EXPECT_EQ(ParametersOf(ExpectFuses(spelling)), ParametersOf(loop));
  }
}

// Without an activation, nothing marks where the first step's cell state ends.
TEST(Recurrences, ALinearLstmWithHardGatesFusesFromAFoldedFirstStep) {
  ExpectFuses({.op = kLstm,
               .form = S::kFoldedFirstStep,
               .biases = S::kAfterSum,
               .gate = S::kHard2,
               .candidate = S::kLinear,
               .backwards = true});
}

TEST(Recurrences, EveryArrangementBecomesOneNode) {
  const Spelling arrangements[] = {
      {.name = "one step", .sequence = true, .steps = 1},
      {.name = "initial state", .initial_state = true, .sequence = true},
      {.name = "lstm states", .op = kLstm, .initial_state = true, .sequence = true},
      {.name = "backwards", .backwards = true},
      {.name = "backward sequence", .backwards = true, .sequence = true, .batch = 1},
      {.name = "dynamic batch", .dropout = true, .initial_state = true, .dynamic_axes = 1},
      {.name = "dynamic time", .batch = 1, .dynamic_axes = 2},
      {.name = "both dynamic", .backwards = true, .sequence = true, .dynamic_axes = 3},
      {.name = "masked", .masked = true},
      {.name = "masked backwards", .backwards = true, .sequence = true, .masked = true},
      {.name = "masked lstm",
       .op = kLstm,
       .sequence = true,
       .masked = true,
       .zero_masked_output = true},
      {.name = "masked from a state",
       .initial_state = true,
       .sequence = true,
       .masked = true,
       .zero_masked_output = true,
       .dynamic_axes = 1},
  };
  for (Spelling spelling : arrangements) {
    for (const S::Form form : {S::kLoop, S::kListLoop, S::kUnrolled, S::kHoisted}) {
      if (form >= S::kUnrolled && spelling.dynamic_axes > 1) continue;
      SCOPED_TRACE(spelling.name + " in form " + std::to_string(form));
      spelling.form = form;
      const Graph fused = ExpectFuses(spelling);
      if (spelling.steps > 1) {
        EXPECT_EQ(OpsOf(fused), NameOf(spelling.op));
      }
    }
  }
}

TEST(Recurrences, AMaskedOutputThatIsNotTheStateIsKeptApart) {
  for (const S::Form form : {S::kLoop, S::kUnrolled}) {
    ExpectFuses({.form = form, .initial_state = true, .masked = true, .batch = 8});
    ExpectFuses({.form = form, .masked = true, .zero_masked_output = true, .batch = 8});
  }
  ExpectFuses({.op = kLstm, .form = S::kFoldedFirstStep, .sequence = true, .masked = true});
}

TEST(Recurrences, ABiasThatOneGateLacksIsZerosThere) {
  const Graph fused = ExpectFuses({.product = S::kPerGate, .biases = S::kOneMissing});
  const std::vector<float> values = SortedParameters(fused);
  EXPECT_EQ(std::count(values.begin(), values.end(), 0), 2 * 4);
}

TEST(Recurrences, NarrowWeightsStayNarrow) {
  for (const DType storage : {DType::kFloat16, DType::kInt8}) {
    for (const S::Product product : {S::kDenseOp, S::kPerGate}) {
      const Graph fused =
          ExpectFuses({.product = product, .rotate_gates = true, .storage = storage});
      EXPECT_EQ(OpsOf(fused), "DEQUANTIZE DEQUANTIZE GRU");
      EXPECT_EQ(fused.tensors[fused.parameters[0].tensor].type, storage);
    }
  }
  // Here the scales run along the inputs, which no row of the fused op's weights can say.
  EXPECT_EQ(OpsOf(ExpectFuses({.product = S::kMatMulOp, .storage = DType::kInt8})), "GRU");
}

TEST(Recurrences, WeightsThatAnotherNodeAppliesStayOneParameter) {
  TestGraph g;
  const TensorId w = g.Weights({4, 3});
  const TensorId u = g.Weights({4, 4});
  TensorId h = g.Input({1, 4});
  for (const TensorId x : g.Ops(OpCode::kUnpack, {g.Input({3, 1, 3})}, 3)) {
    h = g.Op(OpCode::kTanh,
             {g.Op(OpCode::kAdd, {g.Op(OpCode::kDense, {x, w}), g.Op(OpCode::kDense, {h, u})})});
  }
  EXPECT_EQ(CountOps(Fused(g.Finish({h})), kRnn), 1);
  const Graph fused = Fused(g.Finish({g.Op(OpCode::kDense, {h, u})}));
  EXPECT_EQ(fused.parameters.size(), 2U);
  EXPECT_THAT(fused.notes, Contains(HasSubstr("apply its weights too")));
}

TEST(Recurrences, NearMissesAreLeftAloneWithTheReason) {
  const std::pair<Spelling, const char*> misses[] = {
      {{.flaw = S::kResetScalesInput}, "the reset gate does not scale"},
      {{.flaw = S::kBlendOfTwoGates}, "not the step of a GRU"},
      {{.flaw = S::kScaledProduct}, "not the step of a GRU"},
      {{.flaw = S::kOtherResetFunction}, "not a second gate"},
      {{.flaw = S::kOneTripShort}, "one trip per step"},
      {{.flaw = S::kOneTripShort, .dynamic_axes = 2}, "one trip per step"},
      {{.flaw = S::kRowsOutOfOrder}, "not the current row"},
      {{.flaw = S::kGateIsRead}, "result 2"},
      {{.form = S::kUnrolled, .flaw = S::kResetScalesInput}, "the reset gate does not scale"},
      {{.form = S::kUnrolled, .flaw = S::kGateIsRead, .sequence = true},
       "other nodes read the gates"},
  };
  for (const auto& [spelling, reason] : misses) {
    SCOPED_TRACE(reason);
    const Graph fused = Fused(Spell(spelling));
    EXPECT_EQ(CountOps(fused, kGru) + CountOps(fused, kRnn), 0);
    EXPECT_THAT(fused.notes, Contains(HasSubstr(reason)));
    ExpectSameOutputs(fused, Unfused(Spell(spelling)));
  }
}

TEST(Recurrences, ALoopThatIsLeftAloneStillTrains) {
  for (const S::Form form : {S::kLoop, S::kListLoop}) {
    const Graph graph =
        Fused(Spell({.form = form, .flaw = S::kResetScalesInput, .sequence = true, .units = 2}));
    EXPECT_EQ(ParametersOf(graph),
              "dense_0/weights[6,5] dense_0/bias[6] dense_1/weights[6,2] dense_1/bias[6]");
    ExpectSoundGradients(graph);
  }
}

// tanh(W x + U h)
struct SimpleCell {
  SimpleCell(TestGraph& graph, int size)
      : g(graph), w(g.Weights({size, size})), u(g.Weights({size, size})) {}
  TensorId operator()(TensorId x, TensorId h) const {
    return g.Op(kTanh, {g.Op(kAdd, {g.Op(kDense, {h, u}), g.Op(kDense, {x, w})})});
  }
  TestGraph& g;
  TensorId w;
  TensorId u;
};

TEST(Recurrences, ALoneSimpleStepFusesOnlyIfItsStateGoesBackToTheCaller) {
  TestGraph g;
  const TensorId x = g.Input({1, 3});
  const TensorId next = SimpleCell(g, 3)(x, g.Input({1, 3}));
  const Graph step = g.Finish({next});
  EXPECT_EQ(OpsOf(Fused(step)), "EXPAND_DIMS RNN");
  ExpectSameOutputs(Fused(step), step);
  EXPECT_EQ(CountOps(Fused(g.Finish({g.Op(kDense, {next, g.Weights({2, 3})})})), kRnn), 0);
}

TEST(Recurrences, OneStepOfAReluCellWithAnExplicitStateFuses) {
  for (const OpCode op : {kRnn, kGru}) {
    const Graph fused = ExpectFuses({.op = op,
                                     .form = S::kUnrolled,
                                     .candidate = S::kReluOp,
                                     .initial_state = true,
                                     .sequence = true,
                                     .steps = 1});
    EXPECT_EQ(ParametersOf(fused).substr(3, 16), "_0/input_weights");
  }
}

TEST(Recurrences, ZerosAreALoneStepsStateEvenIfXIsAsWide) {
  const Graph fused = ExpectFuses({.op = kLstm, .form = S::kUnrolled, .steps = 1, .features = 4});
  for (const Node& node : fused.main().nodes) {
    if (node.op != kLstm) continue;
    EXPECT_EQ(node.input(RecurrentInput::kInitialState), kNone);
  }
}

TEST(Recurrences, AnUnrolledLstmMayStartFromAnyCellState) {
  for (const OpCode source : {kFill, kDense, kTanh, kBroadcastTo}) {
    SCOPED_TRACE(NameOf(source));
    TestGraph g;
    const TensorId x = g.Input({3, 2, 5}, DType::kFloat32, 0b010);
    const TensorId h = g.Input({2, 4}, DType::kFloat32, 0b01);
    const TensorId bridge = g.Op(kDense, {h, g.Weights({4, 4}), g.Weights({4})});
    const TensorId c = source == kDense  ? bridge
                       : source == kTanh ? g.Op(kTanh, {bridge})
                       : source == kFill ? kNone
                                         : g.Weights({1, 4});
    Graph graph = Unfused(g.Finish(g.Ops(
        kLstm, {x, g.Weights({16, 5}), g.Weights({16, 4}), kNone, kNone, h, kNone, kNone, c}, 1)));
    ASSERT_OK(LowerRecurrent(graph, Lowering::kUnrolled));
    const Graph fused = Fused(graph);
    EXPECT_EQ(CountOps(fused, kLstm), 1) << OpsOf(fused);
    ExpectSameOutputs(fused, graph, OtherInputs(graph));
  }
}

TEST(Recurrences, ADecoderMayRepeatItsFirstStateAsItsInput) {
  for (const OpCode op : {kGru, kLstm, kRnn}) {
    TestGraph g;
    const TensorId code = g.Input({2, 4});
    const TensorId x = g.Op(kTile, {g.ExpandDims(code, 0), g.Ints({3, 1, 1})});
    const Graph graph = g.Finish(SpellLayer(
        {.op = op, .form = S::kUnrolled, .sequence = true, .features = 4}, g, x, code, kNone));
    EXPECT_EQ(CountOps(Fused(graph), op), 1) << NameOf(op);
    EXPECT_EQ(CountOps(Fused(graph), kDense), 0);
    ExpectSameOutputs(Fused(graph), graph);
  }
}

TEST(Recurrences, TheStepsOfSomeFeaturesAreNotTakenApart) {
  TestGraph g;
  const TensorId x = g.Op(kSlice, {g.Input({3, 2, 7}), g.Ints({0, 0, 1}), g.Ints({3, 2, 5})});
  const Graph graph =
      g.Finish({SpellLayer({.form = S::kUnrolled, .sequence = true}, g, x, kNone, kNone)[0]});
  EXPECT_EQ(OpsOf(Fused(graph)), "SLICE GRU");
}

TEST(Recurrences, DynamicStepsAheadOfTheBatchStayDynamicBesideAState) {
  TestGraph g;
  const TensorId x = g.Input({1, 2, 5}, DType::kFloat32, 0b011);
  const TensorId state = g.Input({1, 4}, DType::kFloat32, 0b01);
  const TensorId y =
      g.Ops(kGru, {x, g.Weights({12, 5}), g.Weights({12, 4}), kNone, kNone, state}, 1)[0];
  const Graph graph = Unfused(g.Finish({y}));
  EXPECT_EQ(graph.tensors[graph.main().outputs[0]].dynamic_axes, 0b011);
}

TEST(Recurrences, TheSavedFileIsNearTheSizeOfTheWeightsWhateverTheSteps) {
  for (const int steps : {2, 60}) {
    const Graph fused = Fused(Spell(
        {.form = S::kUnrolled, .copy_weights = true, .steps = steps, .batch = 1, .units = 32}));
    const auto file = WriteCircle(fused);
    ASSERT_OK(file);
    EXPECT_LT(file->size(), sizeof(float) * 3 * 32 * (5 + 32 + 2) + 1500);
  }
}

TEST(Recurrences, InterleavedLayersAreToldApartByTheirWeights) {
  TestGraph g;
  const std::vector<TensorId> xs = g.Ops(kUnpack, {g.Input({4, 2, 3})}, 4);
  const SimpleCell lower(g, 3);
  const SimpleCell upper(g, 3);
  TensorId a = g.Input({2, 3});
  TensorId b = g.Input({2, 3});
  std::vector<TensorId> outputs;
  for (const TensorId x : xs) outputs.push_back(b = upper(a = lower(x, a), b));
  const Graph graph = g.Finish({outputs[1], outputs[3]});
  EXPECT_EQ(OpsOf(Fused(graph)), "RNN RNN UNPACK");
  ExpectSameOutputs(Fused(graph), graph);
}

TEST(Recurrences, StepsThatReadTheirOwnOutputStaySeparateAndShareWeights) {
  TestGraph g;
  const SimpleCell cell(g, 3);
  TensorId x = g.Input({2, 3});
  TensorId h = g.Input({2, 3});
  for (int t = 0; t < 3; ++t) x = g.Op(kSoftmax, {h = cell(x, h)});
  const Graph fused = Fused(g.Finish({x}));
  EXPECT_EQ(CountOps(fused, kRnn), 3);
  EXPECT_EQ(ParametersOf(fused), "rnn_0/input_weights[3,3] rnn_0/recurrent_weights[3,3]");
  ExpectSameOutputs(fused, g.Finish({x}));
}

TEST(Recurrences, LayersThatFeedEachOtherMakeNoCycle) {
  TestGraph g;
  const SimpleCell first(g, 3);
  const SimpleCell second(g, 3);
  const TensorId x = g.Input({2, 3});
  const TensorId a = first(x, g.Input({2, 3}));
  const TensorId b = second(x, g.Input({2, 3}));
  const Graph graph = g.Finish({first(g.Op(kAbs, {b}), a), second(g.Op(kAbs, {a}), b)});
  EXPECT_EQ(CountOps(Fused(graph), kRnn), 4);
  ExpectSameOutputs(Fused(graph), graph);
}

// PyTorch's exporter writes a constant for each use.
TEST(Recurrences, AZeroStateMayBeSeveralConstants) {
  Graph graph = Unfused(Spell({.form = S::kUnrolled, .blend = S::kPyTorch}));
  const auto fill = std::find_if(graph.main().nodes.begin(), graph.main().nodes.end(),
                                 [](const Node& node) { return node.op == kFill; });
  const TensorId zeros = fill->outputs[0];
  for (Node& node : graph.main().nodes) {
    for (TensorId& id : node.inputs) {
      if (id == zeros) id = graph.AddTensor(MakeConstant({2, 4}, std::vector<float>(8)));
    }
  }
  EXPECT_EQ(OpsOf(Fused(graph)), "GRU");
  ExpectSameOutputs(Fused(graph), graph);
}

TEST(Recurrences, WhatWasLoweredFusesBack) {
  for (const Spelling& spelling : Cells()) {
    for (const Lowering lowering : {Lowering::kLoop, Lowering::kUnrolled}) {
      SCOPED_TRACE(spelling.name);
      const Graph fused = Fused(Spell(spelling));
      Graph lowered = fused;
      ASSERT_OK(LowerRecurrent(lowered, lowering));
      const Graph again = Fused(lowered);
      EXPECT_EQ(OpsOf(again), OpsOf(fused));
      EXPECT_EQ(SortedParameters(again), SortedParameters(fused));
      ExpectSameOutputs(again, fused);
    }
  }
}

TEST(Recurrences, ExportedFilesShrinkToTheirLayers) {
  const std::pair<std::string, std::string> files[] = {
      {"circle/flex_dynamic_batch", "GRU FULLY_CONNECTED"},
      {"circle/stateful_gru", "GRU FULLY_CONNECTED"},
      {"passes/unrolled_bidirectional", "GRU GRU CONCATENATION FULLY_CONNECTED"},
      {"passes/time_distributed", "GRU FULLY_CONNECTED SOFTMAX"},
      {"passes/stacked_cells", "GRU GRU FULLY_CONNECTED"},
      {"passes/dynamic_layer_norm", "GRU LAYER_NORM FULLY_CONNECTED"},
  };
  for (const auto& [name, ops] : files) {
    SCOPED_TRACE(name);
    const Result<Graph> graph = ReadCircle(ReadSourceFile("tests/data/" + name + ".tflite"));
    ASSERT_OK(graph);
    EXPECT_EQ(OpsOf(Fused(*graph)), ops);
    ExpectSameOutputs(Fused(*graph), Unfused(*graph));
  }
}

// A random model of four layers. One is an LSTM, unrolled from a given state.
TEST(Recurrences, AnUnrolledLstmFusesFromAGivenState) {
  const Result<Graph> graph =
      ReadCircle(ReadSourceFile("tests/data/passes/unrolled_lstm_from_state.circle"));
  ASSERT_OK(graph);
  EXPECT_EQ(CountOps(Fused(*graph), OpCode::kLstm), 2);
  EXPECT_EQ(CountOps(Fused(*graph), OpCode::kMul), 0);
  ExpectSameOutputs(Fused(*graph), Unfused(*graph));
}

TEST(Recurrences, OnnxLoopsFuse) {
  const std::pair<std::string, int> files[] = {{"onnx/loop_dynamic/model", 2},
                                               {"onnx/loop_masked/model", 1},
                                               {"onnx/loop_wake_word/model", 1},
                                               {"passes/keras3_dynamic_loops", 2}};
  for (const auto& [name, count] : files) {
    SCOPED_TRACE(name);
    const Result<Graph> graph =
        ReadOnnx(ReadSourceFile("tests/data/" + name + ".onnx"), Float32Ops());
    ASSERT_OK(graph);
    const Graph fused = Fused(*graph);
    EXPECT_EQ(CountOps(fused, kGru), count);
    EXPECT_EQ(CountOps(fused, kWhile), 0);
    ExpectSameOutputs(fused, Unfused(*graph), OtherInputs(fused));
  }
}

}  // namespace
}  // namespace rondo::testing
