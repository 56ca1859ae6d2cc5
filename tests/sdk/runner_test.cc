#include <algorithm>
#include <limits>

#include "tests/sdk/models.h"

namespace rondo::testing {
namespace {

const std::string kCase = "tests/data/gru/k2_classifier_biases/";

Floats Whole(const Model& model, const Floats& x) {
  Runner runner = Must(Runner::Prepare(model));
  return RunAll(runner, x);
}

Floats Streamed(const Model& model, const Shape& call, const Floats& x) {
  Runner runner = Must(Runner::PrepareStream(model, {.input_shapes = {call}}));
  return RunAll(runner, x);
}

Floats Last(const Floats& values, std::size_t count) {
  return {values.end() - count, values.end()};
}

TEST(ModelTest, GivesKerasOutputsFusedUnfusedAndSaved) {
  const Floats x = ReadFloats(kCase + "input_0.npy");
  const Floats golden = ReadFloats(kCase + "output_0.npy");
  const Model model = LoadSource(kCase + "model.tflite");
  ExpectNear(Whole(model, x), golden);
  ExpectNear(Whole(LoadSource(kCase + "model.tflite", {.fuse = false}), x), golden);
  const std::vector<std::byte> saved = Must(model.Save());
  ExpectNear(Whole(Must(Model::LoadFused(saved)), x), golden);
}

TEST(ModelTest, NamesAndReadsItsParameters) {
  const Model model = LoadSource(kCase + "model.tflite");
  std::string names;
  for (const TensorInfo& parameter : model.parameters())
    names += parameter.name + parameter.shape.ToString() + " ";
  EXPECT_EQ(names,
            "gru_0/input_weights[60,4] gru_0/recurrent_weights[60,20] gru_0/input_bias[60] "
            "gru_0/recurrent_bias[60] dense_0/weights[4,20] dense_0/bias[4] ");
  Floats bias(4);
  EXPECT_OK(model.ReadParameter("dense_0/bias", bias));
  EXPECT_NE(bias, Floats(4));
  EXPECT_ERROR(model.ReadParameter("gru_0/input_bias", bias),
               "has shape [60], but the buffer has 4 elements");
  EXPECT_ERROR(model.ReadParameter("bias", bias), "'bias' is not among");
}

TEST(RunnerTest, ABatchOf60EqualsSingleRunsAndKeepsNoState) {
  const Model model = Tagger(kSteps);
  const Floats x = RandomFloats(60 * kSteps * kFeatures);
  for (const int batch_size : {60, 7}) {
    Runner runner = Must(Runner::Prepare(model, {.batch_size = batch_size}));
    const Floats first = RunAll(runner, x);
    ExpectNear(first, Whole(model, x));
    EXPECT_EQ(RunAll(runner, x), first);
  }
}

TEST(RunnerTest, RunsInTheCallersArenaWithoutAllocating) {
  const Model model = LoadSource(kCase + "model.tflite");
  const Floats x = ReadFloats(kCase + "input_0.npy");
  alignas(64) static std::byte arena[1 << 16];
  std::fill(std::begin(arena), std::end(arena), std::byte{0xff});  // NaN
  const std::size_t bytes = Must(Runner::ArenaBytes(model, {.batch_size = 3}));
  EXPECT_ERROR(Runner::Prepare(model, {.batch_size = 3, .arena = {arena, bytes - 1}}),
               "are needed");
  Runner runner = Must(Runner::Prepare(model, {.batch_size = 3, .arena = {arena, bytes}}));
  Floats y(16);
  const std::size_t before = AllocationCount();
  const bool ran = runner.Run(x, y).ok();
  EXPECT_EQ(AllocationCount(), before);
  ASSERT_TRUE(ran);
  ExpectNear(y, ReadFloats(kCase + "output_0.npy"));
  EXPECT_GT(AllocationCount(), before);
  EXPECT_TRUE(std::all_of(arena + bytes, std::end(arena),
                          [](std::byte b) { return b == std::byte{0xff}; }));
}

TEST(RunnerTest, FlushesHarmlessDenormalsAndLeavesTheFloatingPointModeAsFound) {
  volatile float tiny = std::numeric_limits<float>::min();
  const Model quarter = BuildModel({1}, [](TestGraph& g, TensorId x) {
    return Ids{g.Op(OpCode::kMul, {x, g.Float(0.25F)})};
  });
  EXPECT_EQ(Whole(quarter, {tiny}), Floats{0});
  EXPECT_GT(tiny / 4, 0);

  Trainer trainer = Must(Trainer::Prepare(Classifier(kSteps), {.batch_size = 1}));
  const Floats x = RandomFloats(kSteps * kFeatures);
  const std::vector<std::int32_t> labels = RandomLabels(1);
  EXPECT_OK(trainer.Step(DataSet(1, x, labels)));
  EXPECT_GT(tiny / 4, 0);
}

TEST(RunnerTest, AnOutputMayShareTheBufferOfAnInputThatAnotherOutputRepeats) {
  const Model delay = BuildModel({2}, [](TestGraph& g, TensorId x) {
    return Ids{g.Op(OpCode::kNeg, {x}), g.Reshape(x, {1, 2})};
  });
  for (const int batch_size : {1, 2}) {
    Runner runner = Must(Runner::Prepare(delay, {.batch_size = batch_size}));
    Floats shared = {1, 2, 3, 4}, repeated(4);
    const ConstBuffer inputs[] = {shared};
    const Buffer outputs[] = {shared, repeated};
    ASSERT_OK(runner.Run(inputs, outputs));
    EXPECT_EQ(shared, (Floats{-1, -2, -3, -4}));
    EXPECT_EQ(repeated, (Floats{1, 2, 3, 4}));
  }
}

TEST(RunnerTest, RefusesWrongBuffersAndShapes) {
  const Model model = Classifier(kSteps);
  Runner runner = Must(Runner::Prepare(model));
  Floats y(kClasses);
  EXPECT_ERROR(runner.Run(Floats(17), y),
               "input 'input_0' has 17 elements, expected 1 of shape [1,6,3]");
  EXPECT_ERROR(runner.Run(Floats(36), y),
               "output 'output_0' has 4 elements, expected 2 of shape [1,4]");
  EXPECT_ERROR(runner.Run(std::vector<int>(18), y), "is int32, expected float32");
  EXPECT_ERROR(runner.Run({DType::kFloat32, nullptr, 18}, y), "is null");
  EXPECT_ERROR(runner.Run(std::span<const ConstBuffer>(), {}), "got 0 inputs");
  EXPECT_ERROR(Runner::Prepare(model, {.input_shapes = {{1, 5, 3}}}),
               "has shape [1,5,3], but the model takes [1,6,3]");
}

TEST(StreamTest, PiecesEqualTheWholeWindow) {
  const auto last_step = [](TestGraph& g, TensorId sequence) {
    return g.Op(OpCode::kSlice, {sequence, g.Ints({0, kSteps - 1, 0}), g.Ints({1, 1, kUnits})});
  };
  const Shape window = {1, kSteps, kFeatures};
  const Model models[] = {
      Classifier(kSteps),
      Tagger(kSteps),
      BuildModel(window,
                 [&](TestGraph& g, TensorId x) {
                   return Ids{last_step(g, Recurrent(g, x, kFeatures, OpCode::kLstm)[0])};
                 }),
      BuildModel(
          window,
          [](TestGraph& g, TensorId x) { return Ids{Recurrent(g, x, kFeatures, OpCode::kRnn)[0]}; },
          0b011),
      // Time first, with the shapes that an exporter bakes in, a part of the features and a skip.
      BuildModel(window,
                 [](TestGraph& g, TensorId x) {
                   const TensorId part =
                       g.Op(OpCode::kSlice, {x, g.Ints({0, 0, 1}), g.Ints({1, kSteps, 2})});
                   const TensorId h =
                       Recurrent(g, g.Reshape(part, {kSteps, 1, 2}), 2, OpCode::kGru, {})[0];
                   const TensorId joined =
                       g.Op(OpCode::kConcat, {g.Transpose(h, {1, 0, 2}), x}, AxisAttributes{2});
                   return Ids{
                       g.Op(OpCode::kSoftmax,
                            {g.Op(OpCode::kMul, {joined, g.Weights({kUnits + kFeatures})})})};
                 }),
      // Features in another order are not steps in another order.
      BuildModel(window,
                 [](TestGraph& g, TensorId x) {
                   x = g.Op(OpCode::kGather, {x, g.Ints({2, 0, 1, 1, 0, 2})}, GatherAttributes{2});
                   return Ids{Recurrent(g, g.Op(OpCode::kReverse, {x, g.Ints({2})}), 6)[0]};
                 }),
      // Masked wherever the first feature is negative.
      BuildModel(window,
                 [](TestGraph& g, TensorId x) {
                   const TensorId first = g.Op(OpCode::kGather, {x, g.Int(0)}, GatherAttributes{2});
                   return Ids{
                       Recurrent(g, x, kFeatures, OpCode::kGru,
                                 {.batch_first = true, .masked_output = MaskedOutput::kPrevious},
                                 g.Op(OpCode::kGreater, {first, g.Float(0)}))[0]};
                 }),
  };
  const Floats x = RandomFloats(window.size());
  for (const Model& model : models) {
    const Floats whole = Whole(model, x);
    for (const int steps : {1, 2, 3, kSteps}) {
      SCOPED_TRACE(Format("model %d, %d steps", static_cast<int>(&model - models), steps));
      ExpectNear(Last(Streamed(model, {1, steps, kFeatures}, x), whole.size()), whole);
    }
  }
}

TEST(StreamTest, EitherDynamicAxisMayBeTheSteps) {
  const Floats x = RandomFloats(kSteps * kFeatures);
  const auto model = [](int dynamic_axes) {
    return BuildModel(
        {kSteps, 1, kFeatures},
        [](TestGraph& g, TensorId in) {
          return Ids{Recurrent(g, in, kFeatures, OpCode::kGru, {})[0]};
        },
        dynamic_axes);
  };
  for (const int dynamic_axes : {0b001, 0b011})
    ExpectNear(Streamed(model(dynamic_axes), {2, 1, kFeatures}, x), Whole(model(0), x));
}

TEST(StreamTest, StateCanBeReadSetAndReset) {
  Runner runner =
      Must(Runner::PrepareStream(Classifier(kSteps), {.input_shapes = {{1, 1, kFeatures}}}));
  ASSERT_EQ(runner.states().size(), 1U);
  const Floats x = RandomFloats(2 * kFeatures);
  const Floats first = RunAll(runner, x);
  Floats state(kUnits);
  ASSERT_OK(runner.ReadState(0, state));
  const Floats second = RunAll(runner, x);
  EXPECT_NE(second, first);
  ASSERT_OK(runner.WriteState(0, state));
  EXPECT_EQ(RunAll(runner, x), second);
  runner.ResetState();
  EXPECT_EQ(RunAll(runner, x), first);
  EXPECT_ERROR(runner.ReadState(1, state), "there is no state 1");
}

TEST(StreamTest, AVariableCarriesOverInAStreamOnly) {
  const Model model = LoadSource("tests/data/circle/stateful_gru.tflite");
  const Shape shape = model.inputs()[0].shape;
  const Floats x = RandomFloats(shape.size());
  Floats twice = x;
  twice.insert(twice.end(), x.begin(), x.end());
  const Floats once = Whole(model, x);
  EXPECT_EQ(Last(Whole(model, twice), once.size()), once);
  const Floats streamed = Last(Streamed(model, shape, twice), once.size());
  EXPECT_NE(streamed, once);
  ExpectNear(Last(Streamed(model, {1, 1, shape[2]}, twice), once.size()), streamed);
}

TEST(StreamTest, AReversalIsSeenThroughAChoiceOfFeatures) {
  const Model model = BuildModel({1, kSteps, kFeatures}, [](TestGraph& g, TensorId x) {
    x = g.Op(OpCode::kReverse, {x, g.Ints({1})});
    return Recurrent(g, g.Op(OpCode::kGather, {x, g.Ints({2, 0})}, GatherAttributes{2}), 2);
  });
  EXPECT_ERROR(Runner::PrepareStream(model), "runs backwards in time");
}

TEST(StreamTest, ADynamicBatchOfSingleStepsMayBeMixedAheadOfTheCell) {
  const auto layers = [](TestGraph& g, TensorId x) {
    const TensorId top = g.Op(OpCode::kReduceMax, {x, g.Ints({0, 1, 2})});
    return Ids{Recurrent(g, g.Op(OpCode::kSub, {x, top}), kFeatures)[0]};
  };
  const Shape call = {1, 1, kFeatures};
  const Floats x = RandomFloats(std::size_t{kSteps} * kFeatures);
  ExpectNear(Streamed(BuildModel(call, layers, 1), call, x),
             Streamed(BuildModel(call, layers), call, x));
}

TEST(StreamTest, NamesTheOpThatIsInTheWay) {
  const auto refusal = [](const std::function<Ids(TestGraph&, TensorId)>& layers, int steps = 1) {
    return Runner::PrepareStream(BuildModel({1, kSteps, kFeatures}, layers),
                                 {.input_shapes = {{1, steps, kFeatures}}})
        .status();
  };
  EXPECT_ERROR(refusal([](TestGraph& g, TensorId x) {
                 return Ids{g.Op(OpCode::kMean, {Recurrent(g, x, kFeatures)[0], g.Ints({1})})};
               }),
               "MEAN node reads across the steps");
  EXPECT_ERROR(
      refusal([](TestGraph& g, TensorId x) {
        const TensorId y =
            g.Op(OpCode::kConv, {g.ExpandDims(x, 1), g.Weights({2, 1, 3, kFeatures})},
                 WindowAttributes{.padding = Padding::kSame});
        return Recurrent(g, g.Squeeze(y, 1), 2);
      }),
      "CONV_2D node looks 1 of its steps ahead, in windows of 3 with stride 1 and dilation 1, "
      "padding them by 1 before and 1 after");
  EXPECT_ERROR(refusal([](TestGraph& g, TensorId x) {
                 return Recurrent(g, g.Op(OpCode::kAdd, {x, g.Weights({kSteps, 1})}), kFeatures);
               }),
               "ADD node");
  for (const int steps : {1, kSteps}) {
    EXPECT_ERROR(refusal(
                     [](TestGraph& g, TensorId x) {
                       return Recurrent(g, x, kFeatures, OpCode::kGru,
                                        {.batch_first = true, .reverse = true});
                     },
                     steps),
                 "GRU node runs backwards in time");
    EXPECT_ERROR(refusal(
                     [](TestGraph& g, TensorId x) {
                       return Recurrent(g, g.Op(OpCode::kReverse, {x, g.Ints({1})}), kFeatures);
                     },
                     steps),
                 "cannot stream");
  }
  EXPECT_ERROR(
      refusal(
          [](TestGraph& g, TensorId x) {
            return Recurrent(
                g, g.Op(OpCode::kGather, {x, g.Ints({5, 4, 3, 2, 1, 0})}, GatherAttributes{1}),
                kFeatures);
          },
          kSteps),
      "GATHER node reads across the steps");
  EXPECT_ERROR(
      refusal(
          [](TestGraph& g, TensorId x) {
            const TensorId weights = g.Weights({kFeatures, kFeatures});
            return Ids{g.Op(OpCode::kDense, {g.Op(OpCode::kDense, {x, weights}), weights})};
          },
          kSteps),
      "is not fused");
  EXPECT_ERROR(refusal(
                   [](TestGraph& g, TensorId x) {
                     const Ids first = {x, g.Weights({3 * kUnits, kFeatures}),
                                        g.Weights({3 * kUnits, kUnits})};
                     const RecurrentAttributes batch_first{.batch_first = true};
                     const TensorId state =
                         g.Op(OpCode::kTanh, {g.Ops(OpCode::kGru, first, 2, batch_first)[1]});
                     return g.Ops(OpCode::kGru, {x, first[1], first[2], kNone, kNone, state}, 1,
                                  batch_first);
                   },
                   kSteps),
               "only the first part");
  EXPECT_ERROR(Runner::PrepareStream(LoadSource(kCase + "model.tflite", {.fuse = false})),
               "is not fused");
  EXPECT_ERROR(
      Runner::PrepareStream(Classifier(kSteps, 3), {.input_shapes = {{1, kSteps, kFeatures}}}),
      "an axis that is not time");
}

}  // namespace
}  // namespace rondo::testing
