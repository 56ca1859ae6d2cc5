// Streams through layers that read earlier steps, each compared with one long window.

#include "passes/stream/stream.h"

#include <limits>
#include <ostream>

#include "sdk/host/model_files.h"
#include "sdk/model_access.h"
#include "tests/sdk/models.h"
#include "tests/sdk/stream_layers.h"

namespace rondo::testing {
namespace {

using enum OpCode;

constexpr int kFileSteps = 12;
constexpr int kLongSteps = 36;

Model ModelOf(const StepLayers& layers, int steps, int dynamic_axes = 0) {
  return BuildModel(
      {1, steps, kFeatures}, [&](TestGraph& g, TensorId x) { return Ids{layers(StepLayer(g), x)}; },
      dynamic_axes);
}

Result<Runner> StreamOf(const Model& model, int steps) {
  return Runner::PrepareStream(model, {.input_shapes = {{1, steps, kFeatures}}});
}

Floats InOneWindow(const StepLayers& layers, const Floats& x) {
  Runner runner = Must(Runner::Prepare(ModelOf(layers, static_cast<int>(x.size()) / kFeatures)));
  return RunAll(runner, x);
}

// Of a model that gives no sequence, only the last call has the window's result.
Floats InCalls(Runner& stream, const Floats& x, std::size_t size) {
  const Floats all = RunAll(stream, x);
  const bool last = stream.outputs()[0].shape.rank() == 2;
  return {all.end() - static_cast<std::ptrdiff_t>(last ? size : all.size()), all.end()};
}

struct Streamable {
  const char* name;
  StepLayers layers;
  int stride = 1;
};

std::ostream& operator<<(std::ostream& out, const Streamable& test) { return out << test.name; }

#define LAYERS(expression) [](StepLayer l, TensorId x) { return expression; }

std::vector<Streamable> Streamables() {
  constexpr float kLowest = -std::numeric_limits<float>::infinity();
  return {
      {"PaddedBefore", LAYERS(l.Gru(l.Conv(l.Pad(x, 2, 0), {.taps = 3})))},
      {"PaddedByTheLayer", LAYERS(l.Conv(l.Gru(x), {.taps = 4, .before = 3}))},
      {"PaddedAndCut", LAYERS(l.Slice(l.Conv(x, {.taps = 3, .before = 2, .after = 2}), 0, -2))},
      {"HistoryLongerThanTheFile", LAYERS(l.Conv(x, {.taps = 3, .dilation = 8, .before = 16}))},
      {"DepthwiseResidual",
       LAYERS(l.Add(x, l.Window(kDepthwiseConv, x, {.taps = 2, .dilation = 3, .before = 3})))},
      {"LayerBetweenPaddingAndWindow", LAYERS(l.Conv(l.Conv(l.Pad(x, 2, 0), {}), {.taps = 3}))},
      {"PaddedWithAValue", LAYERS(l.Conv(l.Pad(x, 2, 0, 0.5F), {.taps = 3}))},
      {"PaddedWithTheFirstStep",
       LAYERS(l.Conv(l.Pad(l.Gru(x), 3, 0, PadMode::kEdge), {.taps = 4}))},
      {"PaddedByConcatenation", LAYERS(l.Conv(l.Prefix(x, 2), {.taps = 3}))},
      {"OverTimeAndFrequency", LAYERS(l.Gru(l.OverBands(kConv, x)))},
      {"TransposedOverTimeAndFrequency", LAYERS(l.Slice(l.OverBands(kTransposeConv, x), 0, -1))},
      {"SpaceToBatch", LAYERS(l.Gru(l.InPhases(l.Pad(x, 10, 0), 5)))},
      {"ShiftedThenCut", LAYERS(l.Add(x, l.Slice(l.Pad(x, 1, 0), 0, -1)))},
      {"CutThenShifted", LAYERS(l.Add(x, l.Pad(l.Slice(x, 0, -2), 2, 0)))},
      {"ShiftedByCropping", LAYERS(l.Gru(l.Pad(x, 1, -1)))},
      {"TwoSlicesOfOnePadding", LAYERS(l.Neighbours(l.Pad(x, 1, 0)))},
      {"RunningTotal", LAYERS(l.Total(l.Conv(x, {}), {}))},
      {"ExclusiveTotal", LAYERS(l.Total(l.Conv(x, {}), {.exclusive = true}))},
      {"RunningMean", LAYERS(l.RunningMean(l.Conv(x, {})))},
      {"FoldedOnes", LAYERS(l.Add(l.Conv(x, {.taps = 2, .before = 1}), l.OnesLike(x)))},
      {"GatheredFrames", LAYERS(l.Unfold(l.Pad(x, 2, 0), 3))},
      {"RepeatedSteps", LAYERS(l.Add(x, l.Repeat(l.Conv(x, {.taps = 2, .stride = 2}), 2))), 2},
      {"ScanAlongTheFeatures", LAYERS(l.Gru(l.ScanBands(l.Conv(x, {.taps = 2, .before = 1}))))},
      {"MaxPool", LAYERS(l.Window(kMaxPool, l.Conv(x, {}), {.taps = 4, .before = 3}))},
      {"MaxPoolOfPadding", LAYERS(l.Window(kMaxPool, l.Pad(x, 3, 0, kLowest), {.taps = 4}))},
      {"MeanOfWhatThereIs",
       LAYERS(l.Window(kAveragePool, l.Conv(x, {}), {.taps = 4, .before = 3}))},
      {"Strided", LAYERS(l.Gru(l.Conv(l.Pad(x, 2, 0), {.taps = 3, .stride = 2}))), 2},
      {"StridedTwice",
       LAYERS(l.Conv(l.Window(kMaxPool, x, {.taps = 2, .stride = 2}),
                     {.taps = 5, .stride = 3, .before = 2})),
       6},
      {"EveryOtherStep", LAYERS(l.Gru(l.Slice(x, 1, 0, 2))), 2},
      {"Frames", LAYERS(l.Conv(l.Frames(x, 3), {.taps = 2, .before = 1})), 3},
      {"Upsampled",
       LAYERS(l.Gru(l.Window(kTransposeConv, x, {.taps = 5, .stride = 2, .after = 3})))},
      {"DownAndUp",
       LAYERS(l.Add(x, l.Window(kTransposeConv, l.Conv(x, {.taps = 4, .stride = 2, .before = 2}),
                                {.taps = 4, .stride = 2, .after = 2}))),
       2},
      {"LastStep", LAYERS(l.Last(l.Conv(x, {.taps = 3, .before = 2})))},
      {"UnpaddedIntoAState", LAYERS(l.Last(l.Gru(l.Conv(l.Conv(x, {.taps = 3}), {.taps = 2}))))},
      {"UnpaddedAndStrided", LAYERS(l.Last(l.Gru(l.Conv(x, {.taps = 4, .stride = 2})))), 2},
      {"Scan",
       LAYERS(l.Conv(l.Scan(l.Conv(x, {.taps = 2, .before = 1})), {.taps = 2, .before = 1}))},
      {"UnpaddedIntoAScan", LAYERS(l.Last(l.Scan(l.Conv(x, {.taps = 3}))))},
  };
}

class StreamOfLayers : public ::testing::TestWithParam<Streamable> {};

TEST_P(StreamOfLayers, GivesWhatOneLongWindowGives) {
  const auto& [name, layers, stride] = GetParam();
  const Floats x = RandomFloats(std::size_t{kLongSteps} * kFeatures);
  const Floats expected = InOneWindow(layers, x);
  for (const int dynamic_axes : {0, 0b010}) {
    const Model model = ModelOf(layers, kFileSteps, dynamic_axes);
    for (const int steps : {stride, 3 * stride, kFileSteps, 18}) {
      SCOPED_TRACE(Format("%d steps, dynamic axes %d", steps, dynamic_axes));
      Runner stream = Must(StreamOf(model, steps));
      ExpectNear(InCalls(stream, x, expected.size()), expected, 1e-4F);
      stream.ResetState();
      ExpectNear(InCalls(stream, x, expected.size()), expected, 1e-4F);
    }
  }
}

TEST_P(StreamOfLayers, HasSoundGradients) {
  const Graph model = ModelAccess::GraphOf(ModelOf(GetParam().layers, kFileSteps));
  Graph call = Must(SpecializeStream(
      model, {.input_shapes = {{1, 6, kFeatures}}, .trainable = model.parameters}));
  for (const Parameter& parameter : call.parameters)
    call.tensors[parameter.tensor].storage = Storage::kConstant;
  // As plain inputs and outputs, the histories are random and get gradients too.
  call.variables.clear();
  ExpectSoundGradients(call);
}

INSTANTIATE_TEST_SUITE_P(, StreamOfLayers, ::testing::ValuesIn(Streamables()),
                         ::testing::PrintToStringParamName());

void ExpectRefused(const StepLayers& layers, const std::string& reason) {
  for (const int steps : {2, kFileSteps})
    EXPECT_ERROR(StreamOf(ModelOf(layers, kFileSteps), steps), reason) << steps << " steps";
}

TEST(StreamRefusal, NamesWhatLooksAhead) {
  ExpectRefused(LAYERS(l.Gru(l.Conv(x, {.taps = 5, .before = 2, .after = 2}))),
                "CONV_2D node looks 2 of its steps ahead");
  ExpectRefused(LAYERS(l.Last(l.Conv(l.Pad(x, 1, 1), {.taps = 3}))), "looks 1 of its steps ahead");
  ExpectRefused(LAYERS(l.Conv(x, {.taps = 3})), "CONV_2D node looks 2 of its steps ahead");
  ExpectRefused(LAYERS(l.Last(l.Gru(l.Slice(x, 9, 0)))), "looks 9 of its steps ahead");
  ExpectRefused(LAYERS(l.Pad(x, -1, 1)), "PAD node looks 1 of its steps ahead");
  ExpectRefused(LAYERS(l.Conv(l.Pad(x, 2, 0, PadMode::kReflect), {.taps = 3})), "reflection");
  ExpectRefused(LAYERS(l.Conv(l.Conv(x, {.taps = 2}), {.taps = 2, .before = 1})), "ahead");
  ExpectRefused(LAYERS(l.Window(kTransposeConv, x, {.taps = 3, .before = 1, .after = 1})),
                "TRANSPOSE_CONV node looks 1 of its steps ahead");
  ExpectRefused(LAYERS(l.Total(x, {.reverse = true})), "CUMSUM node runs backwards in time");
  ExpectRefused(LAYERS(l.Scan(x, /*reverse=*/true)), "SCAN node runs backwards in time");
}

TEST(StreamRefusal, NamesWhatTreatsTheEndsOfAWindowApart) {
  ExpectRefused(LAYERS(l.Conv(x, {.taps = 3, .before = 2, .after = 2})), "nothing cuts that off");
  ExpectRefused(LAYERS(l.Add(l.Total(x, {}), l.g.Weights({kFileSteps, 1}))), "ADD node");
  ExpectRefused(LAYERS(l.Gru(l.Pad(x, 1, 0))), "PAD node leaves its steps padded by 1 before");
  ExpectRefused(LAYERS(l.Last(l.Gru(l.Slice(x, 0, -1)))), "cuts off the last 1 of its steps");
  ExpectRefused(LAYERS(l.Pad(l.Slice(x, 0, -1), 0, 1)), "cuts off the last 1 of its steps");
}

TEST(StreamRefusal, NamesAStrideThatDoesNotDivideACall) {
  const StepLayers strided = LAYERS(l.Gru(l.Conv(x, {.taps = 3, .stride = 2, .before = 2})));
  EXPECT_ERROR(StreamOf(ModelOf(strided, kFileSteps), 3),
               "CONV_2D node has a stride of 2, which does not divide the 3 steps");
  EXPECT_ERROR(StreamOf(ModelOf(strided, kFileSteps, 0b010), 1), "does not divide the 1 steps");
  EXPECT_ERROR(StreamOf(ModelOf(strided, 9), 9), "does not divide the 9 steps");
  EXPECT_ERROR(StreamOf(ModelOf(LAYERS(l.Frames(x, 3)), kFileSteps), 4), "makes frames of 3 steps");
}

TEST(StreamRefusal, AFileOfOneStepCannotShowItsHistory) {
  EXPECT_ERROR(StreamOf(ModelOf(LAYERS(l.Gru(l.Conv(l.Pad(x, 2, 0), {.taps = 3}))), 1), 1),
               "PAD node pads a single step");
}

// Picks the steps of x one by one, perhaps adds each to those before, and joins them again.
TensorId StepByStep(TestGraph& g, TensorId x, bool recurs) {
  Ids steps;
  for (int t = 0; t < kFileSteps; ++t) {
    const TensorId step = g.Op(kGather, {x, g.Int(t)}, GatherAttributes{1});
    steps.push_back(recurs && t > 0 ? g.Op(kAdd, {steps.back(), step}) : g.Op(kNeg, {step}));
  }
  return g.Op(kPack, steps, AxisAttributes{1});
}

TEST(StreamOfWindows, RefusesARecurrenceThatIsSpelledOut) {
  EXPECT_OK(StreamOf(ModelOf(LAYERS(l.Gru(StepByStep(l.g, x, false))), kFileSteps), kFileSteps));
  for (const StepLayers& layers : std::vector<StepLayers>{
           LAYERS(l.Gru(StepByStep(l.g, x, true))), LAYERS(StepByStep(l.g, l.Gru(x), true)),
           LAYERS(l.Scan(StepByStep(l.g, x, false))),
           LAYERS(l.Conv(StepByStep(l.g, x, false), {.taps = 2, .before = 1}))})
    EXPECT_ERROR(StreamOf(ModelOf(layers, kFileSteps), kFileSteps), "spells out one by one");
}

TEST(StreamOfWindows, AsksWhetherAHeadOfOneStepFollowsTimeOrBands) {
  const StepLayers layers = LAYERS(l.Gru(l.g.ExpandDims(l.Last(l.Gru(x)), 1)));
  const Model model = ModelOf(layers, kFileSteps);
  EXPECT_ERROR(StreamOf(model, kFileSteps), "in0.time=1 or in0.time=none");
  const Floats x = RandomFloats(std::size_t{kLongSteps} * kFeatures);
  const auto streamed = [&](const char* signature) {
    const Model declared =
        Must(DecodeModel(Bytes::Own(Must(model.Save())), "", {.signature = signature}));
    Runner stream = Must(StreamOf(declared, kFileSteps));
    const Floats all = RunAll(stream, x);
    return Floats(all.end() - kFeatures, all.end());
  };
  ExpectNear(streamed("in0.time=1"), InOneWindow(layers, x), 1e-4F);
  EXPECT_NE(streamed("in0.time=none"), streamed("in0.time=1"));
}

// Each frame's bands go through one GRU, and are then the batch of another that takes one step.
TEST(StreamOfWindows, CarriesOnlyTheStepOfADualPathFrame) {
  const Model model = BuildModel({1, kSteps, kFeatures}, [](TestGraph& g, TensorId x) {
    return Ids{Recurrent(g, Recurrent(g, x, kFeatures)[0], kUnits, kGru, {})[0]};
  });
  const Runner stream = Must(Runner::PrepareStream(model));
  ASSERT_EQ(stream.states().size(), 1);
  EXPECT_EQ(stream.states()[0].shape, Shape({kSteps, kUnits}));
}

TEST(StreamOfWindows, SumsEachUpWithItsHistory) {
  const StepLayers sequence = LAYERS(l.Gru(l.Conv(x, {.taps = 3, .before = 2})));
  const Model model = ModelOf(
      [&](StepLayer l, TensorId x) {
        return l.g.Op(kSum, {sequence(l, x), l.g.Ints({1})});
      },
      kFileSteps);
  const Floats x = RandomFloats(std::size_t{kLongSteps} * kFeatures);
  const Floats steps = InOneWindow(sequence, x);
  Floats expected(std::size_t{kLongSteps / kFileSteps} * kFeatures);
  for (std::size_t i = 0; i < steps.size(); ++i)
    expected[i / kFeatures / kFileSteps * kFeatures + i % kFeatures] += steps[i];
  Runner stream = Must(StreamOf(model, kFileSteps));
  ExpectNear(RunAll(stream, x), expected, 1e-4F);
}

const StepLayers kConvAndGru = LAYERS(l.Gru(l.Conv(l.Pad(x, 4, 0), {.taps = 3, .dilation = 2})));

TEST(StreamHistory, IsAStateThatCanBeParked) {
  Runner stream = Must(StreamOf(ModelOf(kConvAndGru, kFileSteps), 1));
  ASSERT_EQ(stream.states().size(), 2);
  EXPECT_EQ(stream.states()[1].name, "history_0");
  const Floats x = RandomFloats(std::size_t{5} * kFeatures);
  RunAll(stream, x);
  Floats state(kFeatures);
  Floats history(std::size_t{4} * kFeatures);
  ASSERT_OK(stream.ReadState(0, state));
  ASSERT_OK(stream.ReadState(1, history));
  EXPECT_EQ(history, Floats(x.begin() + kFeatures, x.end()));
  const Floats next = RandomFloats(x.size(), 2);
  const Floats expected = RunAll(stream, next);
  ASSERT_OK(stream.WriteState(0, state));
  ASSERT_OK(stream.WriteState(1, history));
  EXPECT_EQ(RunAll(stream, next), expected);
}

// No gradient has to cross from one call into another here, so truncation loses nothing.
TEST(StreamHistory, TrainsAsTheWholeWindowWhereItHoldsOnlyData) {
  const StepLayers layers =
      LAYERS(l.Conv(l.Window(kMaxPool, x, {.taps = 5, .before = 4}), {.taps = 4, .before = 3}));
  const Floats x = RandomFloats(std::size_t{kFileSteps} * kFeatures);
  const Floats y = RandomFloats(x.size(), 2);
  const Model model = ModelOf(layers, kFileSteps);
  ExpectNear(
      GradientsFor(model, {.batch_size = 1, .sample_shapes = {{2, kFeatures}}, .stream = true},
                   {kFileSteps / 2, x, y}),
      GradientsFor(model, {}, {1, x, y}));
}

TEST(CausalLayers, TakeSamplesOfDifferentLengths) {
  constexpr int kLength = 5;
  const Floats x = RandomFloats(std::size_t{kFileSteps} * kFeatures);
  const Floats y = RandomFloats(x.size(), 2);
  const ConstBuffer inputs[] = {x};
  const std::int32_t lengths[] = {kLength};
  const auto own = [](const Floats& values, std::size_t steps) {
    return std::span(values).first(steps * kFeatures);
  };
  for (const bool last : {false, true}) {
    const StepLayers layers = [&](StepLayer l, TensorId in) {
      const TensorId steps = l.Conv(kConvAndGru(l, in), {.taps = 3, .before = 2});
      return last ? l.Last(steps) : steps;
    };
    const ConstBuffer targets[] = {own(y, last ? 1 : kFileSteps)};
    ExpectNear(GradientsFor(ModelOf(layers, kFileSteps), {.variable_lengths = true},
                            {1, inputs, targets, lengths}),
               GradientsFor(ModelOf(layers, kLength), {},
                            {1, own(x, kLength), own(y, last ? 1 : kLength)}));
  }
}

TEST(CausalLayers, NeedAStepForEachStepToTakeLengths) {
  for (const StepLayers& layers : std::vector<StepLayers>{
           LAYERS(l.Gru(l.Conv(x, {.taps = 3, .before = 1, .after = 1}))),
           LAYERS(l.Last(l.Gru(l.Conv(x, {.taps = 3})))),
           LAYERS(l.Gru(l.Conv(x, {.taps = 2, .stride = 2}))), LAYERS(l.Gru(l.Repeat(x, 2)))})
    EXPECT_ERROR(Trainer::Prepare(ModelOf(layers, kFileSteps), {.variable_lengths = true}),
                 "different lengths");
}

TEST(StreamHistory, GoesThroughACheckpoint) {
  const Model model = ModelOf(kConvAndGru, kFileSteps);
  const TrainerOptions options{.batch_size = 2, .sample_shapes = {{3, kFeatures}}, .stream = true};
  const Floats x = RandomFloats(std::size_t{4} * 3 * kFeatures);
  const Floats y = RandomFloats(x.size(), 2);
  const DataSet data(4, x, y);
  Trainer first = Must(Trainer::Prepare(model, options));
  ASSERT_OK(first.Step(data.Slice(0, 2)));
  std::vector<std::byte> checkpoint(first.checkpoint_bytes());
  ASSERT_OK(first.SaveCheckpoint(checkpoint));
  Trainer second = Must(Trainer::Prepare(model, options));
  ASSERT_OK(second.RestoreCheckpoint(checkpoint));
  EXPECT_EQ(Must(second.Step(data.Slice(2, 2))).loss, Must(first.Step(data.Slice(2, 2))).loss);
  EXPECT_EQ(WeightsOf(second), WeightsOf(first));
}

// The command of the first release saved it after two epochs, in which no history carried over.
TEST(StreamHistory, StartsAfreshFromACheckpointOfVersion1) {
  if (!ReadsOnnx()) GTEST_SKIP();
  const std::string folder = "tests/data/causal/conv_gru_windows/";
  const Floats x = ReadFloats(folder + "input_0.npy");
  const Floats y = ReadFloats(folder + "output_0.npy");
  const Bytes checkpoint = ReadSourceFile("tests/data/frozen/v1_causal_stream.checkpoint");
  const Model model = Must(DecodeModel(ReadSourceFile(folder + "model.onnx"), "", {}));
  Trainer trainer =
      Must(Trainer::Prepare(model, {.loss = Loss::kMse, .batch_size = 1, .stream = true}));
  const auto resume = [&] {
    EXPECT_OK(trainer.RestoreCheckpoint(checkpoint.view()));
    EXPECT_EQ(trainer.progress().epoch, 2);
    return Must(trainer.Step(DataSet(3, x, y).Slice(1, 1))).loss;
  };
  const float loss = resume();
  EXPECT_EQ(resume(), loss);  // Though the step has left a history.
}

TEST(ScanAxes, AreThoseOfARecurrentOp) {
  for (const bool time_first : {false, true}) {
    const Shape shape = time_first ? Shape{5, 2, kFeatures} : Shape{2, 5, kFeatures};
    const Model model = BuildModel(shape, [&](TestGraph& g, TensorId x) {
      return StepLayer(g).ScanRows(time_first ? x : g.Transpose(x, {1, 0, 2}), 2);
    });
    const Signature signature = Must(model.signature());
    EXPECT_EQ(signature.samples_per_call, 2);
    EXPECT_EQ(signature.inputs[0].time_axis, time_first ? 0 : 1);
    EXPECT_EQ(signature.inputs[0].batch_axis, time_first ? 1 : 0);
    EXPECT_EQ(signature.outputs[0].batch_axis, 0);
    EXPECT_EQ(signature.outputs[0].time_axis, -1);
    EXPECT_EQ(signature.outputs[1].batch_axis, 1);
    EXPECT_EQ(signature.outputs[1].time_axis, 0);
  }
}

TEST(ScanAxes, LengthsStopEachSample) {
  const auto model = [](int batch, int steps, bool reverse) {
    return BuildModel({batch, steps, kFeatures}, [&](TestGraph& g, TensorId x) {
      return Ids{StepLayer(g).ScanRows(g.Transpose(x, {1, 0, 2}), batch, reverse)[0]};
    });
  };
  const Floats x = RandomFloats(std::size_t{2} * kSteps * kFeatures);
  const Floats y = RandomFloats(std::size_t{2} * kFeatures, 2);
  const std::vector<ConstBuffer> inputs = {x};
  const std::vector<ConstBuffer> targets = {y};
  const std::vector<std::int32_t> lengths = {2, 5};
  for (const bool reverse : {false, true}) {
    float expected = 0;
    for (std::size_t i = 0; i < 2; ++i) {
      const auto own =
          std::span(x).subspan(i * kSteps * kFeatures, std::size_t{kFeatures} * lengths[i]);
      Trainer alone = Must(Trainer::Prepare(model(1, lengths[i], reverse)));
      expected +=
          Must(alone.Evaluate({1, own, std::span(y).subspan(i * kFeatures, kFeatures)})).loss / 2;
    }
    for (const int batch : {1, 2}) {
      Trainer trainer = Must(Trainer::Prepare(model(batch, kSteps, reverse),
                                              {.batch_size = 2, .variable_lengths = true}));
      EXPECT_NEAR(Must(trainer.Accumulate({2, inputs, targets, lengths})).loss, expected, 1e-5);
    }
  }
}

#undef LAYERS

}  // namespace
}  // namespace rondo::testing
