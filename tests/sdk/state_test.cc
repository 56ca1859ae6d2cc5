// A model of one frame, taken through its calls, against the same model written as one window.

#include <limits>

#include "base/shape_math.h"
#include "loaders/npy/npy.h"
#include "rondo/data_files.h"
#include "rondo/gradcheck.h"
#include "sdk/host/model_files.h"
#include "sdk/model_access.h"
#include "tests/sdk/c_api.h"
#include "tests/sdk/scratch_folder.h"
#include "tests/support/codes.h"

namespace rondo::testing {
namespace {

// A GRU from `state`, and a classifier at every step or at the last. Then the GRU's last state.
Ids TagFrom(TestGraph& g, TensorId x, TensorId state, bool last = false) {
  constexpr int kRows = 3 * kUnits;
  const Ids gru = g.Ops(OpCode::kGru,
                        {x, g.Weights({kRows, kFeatures}), g.Weights({kRows, kUnits}, -0.5, 0.5),
                         g.Weights({kRows}), g.Weights({kRows}), state},
                        2, RecurrentAttributes{.batch_first = true});
  return {g.Op(OpCode::kSoftmax, {Dense(g, gru[last ? 1 : 0], kUnits, kClasses)}), gru[1]};
}

Model WindowModel(int batch = 1, bool last = false) {
  return BuildModel({batch, kSteps, kFeatures},
                    [&](TestGraph& g, TensorId x) { return Ids{TagFrom(g, x, kNone, last)[0]}; });
}

Graph FrameGraph(int batch = 1, int dynamic_axes = 0) {
  TestGraph g;
  const TensorId x = g.Input({batch, 1, kFeatures}, DType::kFloat32, dynamic_axes);
  const TensorId state = g.Input({batch, kUnits}, DType::kFloat32, dynamic_axes);
  Graph graph = g.Finish(TagFrom(g, x, state, /*last=*/true));
  graph.parameters.clear();
  graph.file.inputs = {{"frame:0"}, {"h:0"}};
  graph.file.outputs = {{"call:0"}, {"call:1"}};
  return graph;
}

Model AsModel(Graph graph) { return Must(FinishModel(std::move(graph), nullptr)); }
Model FrameModel(int batch = 1) { return AsModel(FrameGraph(batch)); }

Model ModelWithVariable() {
  Graph graph = FrameGraph();
  graph.variables = {{"h", MakeConstant({1, kUnits}, Floats(kUnits))}};
  graph.file.inputs.pop_back();
  graph.file.outputs.pop_back();
  return AsModel(std::move(graph));
}

// y = h + x * gain, where y is the next h too, and `gain` is a third input.
Model Accumulator() {
  return BuildModel({1, 2}, [](TestGraph& g, TensorId x) {
    const TensorId state = g.Input({1, 2});
    const TensorId sum = g.Op(OpCode::kAdd, {state, g.Op(OpCode::kMul, {x, g.Input({})})});
    return Ids{g.Op(OpCode::kNeg, {sum}), sum};
  });
}

TEST(StateTest, AStepFillsTheFixedBatchUnlessTheStatesStartWithIt) {
  const Floats x = RandomFloats(2 * 3 * 4);
  const auto step = [&](const Shape& state_shape, std::size_t streams) {
    const Model model = BuildModel({2, 4}, [&](TestGraph& g, TensorId frame) {
      const TensorId next = g.Op(OpCode::kAdd, {g.Input(state_shape), Dense(g, frame, 4, 4)});
      return Ids{g.Op(OpCode::kMean, {next, g.Ints({0})}), next};
    });
    const Model declared = Must(DecodeModel(Bytes::Own(Must(model.Save())), "",
                                            {.signature = "in0.batch=0,in1.batch=1,out0.batch=0"}));
    Trainer trainer = Must(Trainer::Prepare(
        declared,
        {.loss = Loss::kMse, .batch_size = 2, .stream = true, .state = "1:1", .calls = 3}));
    const auto values = std::span(x).first(streams * 3 * 4);
    return trainer.Step({streams, values, values}).status();
  };
  EXPECT_OK(step({1, 2, 4}, 1));
  EXPECT_OK(step({3, 2, 4}, 2));
  EXPECT_ERROR(step({3, 2, 4}, 1), "[3,2,4], so a step must take the streams 2 at a time, not 1");
  EXPECT_ERROR(step({2, 2, 4}, 1), "2 at a time");
}

constexpr int kSequences = 5;

TEST(StateTest, GradientsThroughTheCallsAreThoseOfAWindow) {
  const Floats x = RandomFloats(kSequences * kSteps * kFeatures);
  const std::vector<std::int32_t> lengths = {kSteps, 1, 3, 2, kSteps - 1};
  for (const int batch : {1, 2}) {
    for (const bool last : {false, true}) {
      for (const bool ragged : {false, true}) {
        SCOPED_TRACE(Format("batch %d, last %d, lengths %d", batch, last, ragged));
        const std::vector<std::int32_t> y = RandomLabels(kSequences * (last ? 1 : kSteps));
        const ConstBuffer inputs[] = {x};
        const ConstBuffer targets[] = {y};
        const DataSet data(kSequences, inputs, targets,
                           std::span(lengths).first(ragged ? kSequences : 0));
        TrainerOptions options{.variable_lengths = ragged};
        const Floats expected = GradientsFor(WindowModel(batch, last), options, data);
        options.state = "auto";
        options.calls = kSteps;
        if (last) options.last_call_outputs = {0};
        ExpectNear(GradientsFor(FrameModel(batch), options, data), expected);
        if (batch == 1) ExpectNear(GradientsFor(ModelWithVariable(), options, data), expected);
      }
    }
  }
}

TEST(StateTest, TruncatedBackpropIsThatOfWindows) {
  const Floats x = RandomFloats(6 * kSteps * kFeatures);
  const std::vector<std::int32_t> y = RandomLabels(6 * kSteps);
  const std::vector<std::int32_t> lengths = {2, kSteps, 1, 4, 3, kSteps};
  const ConstBuffer inputs[] = {x};
  const ConstBuffer targets[] = {y};
  for (const bool ragged : {false, true}) {
    const auto trained = [&](const Model& model, const char* state, int calls) {
      Trainer trainer = Must(Trainer::Prepare(model, {.optimizer = Optimizer::kSgd,
                                                      .learning_rate = 0.5F,
                                                      .batch_size = 2,
                                                      .variable_lengths = ragged,
                                                      .stream = true,
                                                      .state = state,
                                                      .calls = calls}));
      Must(trainer.Fit({6, inputs, targets, std::span(lengths).first(ragged ? 6 : 0)},
                       {.epochs = 2}));
      EXPECT_EQ(Must(trainer.ToModel()).inputs().size(), model.inputs().size());
      return WeightsOf(trainer);
    };
    ExpectNear(trained(FrameModel(), "auto", kSteps), trained(WindowModel(), "", 0));
  }
}

TEST(StateTest, PassesTheGradientCheck) {
  const GradcheckReport report = Must(Gradcheck(FrameModel(), {.state = "auto"}));
  EXPECT_EQ(report.gradients.size(), 6);
  EXPECT_EQ(report.failed, 0);
}

TEST(StateTest, CReadsThePairsAndChecksTheGradients) {
  const rondo_model model = {FrameModel()};
  rondo_error error = {};
  rondo_port_signature port;
  ASSERT_C_OK(rondo_model_signature(&model, RONDO_ROLE_INPUT, 0, &port, &error));
  EXPECT_THAT(port, ::testing::FieldsAre(0, 1, -1));
  ASSERT_C_OK(rondo_model_signature(&model, RONDO_ROLE_OUTPUT, 1, &port, &error));
  EXPECT_THAT(port, ::testing::FieldsAre(0, -1, 1));
  EXPECT_REFUSED(rondo_model_signature(&model, RONDO_ROLE_INPUT, 2, &port, &error), "2 among 2");
  EXPECT_REFUSED(rondo_model_signature(&model, RONDO_ROLE_STATE, 0, &port, &error), "only inputs");

  rondo_gradcheck_options options = {.struct_size = sizeof options, .trainable = "dense_0"};
  rondo_gradcheck_report report;
  ASSERT_C_OK(rondo_gradcheck(&model, &options, &report, &error));
  EXPECT_THAT(report, ::testing::FieldsAre(2, 0, 0, ::testing::Lt(1e-5), ::testing::Gt(0),
                                           ::testing::StrEq("")));
  options.state = "h:absent";
  EXPECT_REFUSED(rondo_gradcheck(&model, &options, &report, &error), "absent");
}

TEST(StateTest, AStateOfHalvesPassesItsGradientOn) {
  const Model halves = BuildModel({1, 1, kFeatures}, [](TestGraph& g, TensorId x) {
    const TensorId state = g.Op(OpCode::kCast, {g.Input({1, kUnits}, DType::kFloat16)},
                                TypeAttributes{DType::kFloat32});
    const Ids outputs = TagFrom(g, x, state);
    const TypeAttributes half{DType::kFloat16};
    return Ids{g.Op(OpCode::kCast, {outputs[0]}, half), g.Op(OpCode::kCast, {outputs[1]}, half)};
  });
  const Floats x = RandomFloats(kSteps * kFeatures);
  const std::vector<std::int32_t> y = RandomLabels(kSteps);
  ExpectNear(GradientsFor(halves, {.state = "1:1", .calls = kSteps}, {1, x, y}),
             GradientsFor(WindowModel(), {}, {1, x, y}));
  const Floats amounts = RandomFloats(kSteps * kClasses);
  ExpectNear(
      GradientsFor(halves, {.loss = Loss::kMse, .state = "1:1", .calls = kSteps}, {1, x, amounts}),
      GradientsFor(WindowModel(), {.loss = Loss::kMse}, {1, x, amounts}));
}

// The state comes in and goes out with different scales and zero points.
TEST(StateTest, AStateOfCodesIsRescaledAndPassesItsGradientOn) {
  const Model codes = BuildModel({1, 1, kFeatures}, [](TestGraph& g, TensorId x) {
    const TensorId state = WithScale(g, g.Input({1, kUnits}, DType::kInt8), Scale(0.01F, 20));
    const Ids outputs = TagFrom(g, x, g.Op(OpCode::kDequantize, {state}));
    const TensorId next = g.Op(OpCode::kQuantize, {outputs[1]}, TypeAttributes{DType::kInt8});
    return Ids{outputs[0], WithScale(g, next, Scale(0.009F, -10))};
  });
  const Floats x = RandomFloats(kSteps * kFeatures);
  const std::vector<std::int32_t> y = RandomLabels(kSteps);
  Runner stream = Must(Runner::PrepareStream(codes, {.state = "1:1"}));
  Runner window = Must(Runner::Prepare(WindowModel()));
  ExpectNear(RunAll(stream, x), RunAll(window, x), 0.01F);
  ExpectNear(GradientsFor(codes, {.state = "1:1", .calls = kSteps}, {1, x, y}),
             GradientsFor(WindowModel(), {}, {1, x, y}));
}

TEST(StateTest, AStreamGivesWhatTheWindowGives) {
  const Floats x = RandomFloats(kSteps * kFeatures);
  Runner window = Must(Runner::Prepare(WindowModel()));
  for (const char* state : {"auto", "1:1", "in1:out1", "h:0:call:1", " h:0 : 1 "}) {
    Runner stream = Must(Runner::PrepareStream(FrameModel(), {.state = state}));
    ASSERT_EQ(stream.states().size(), 1);
    ExpectNear(RunAll(stream, x), RunAll(window, x));
  }
}

TEST(StateTest, StartsFromTheDefaultOfAnOptionalInputAtAnyBatch) {
  const Floats start = RandomFloats(kUnits, 7);
  Graph graph = FrameGraph(1, /*dynamic_axes=*/1);
  graph.variables = {{"h", MakeConstant({1, kUnits}, start)}};
  graph.main().outputs.push_back(graph.main().inputs[1]);
  graph.file.inputs.pop_back();
  Runner stream = Must(Runner::PrepareStream(
      AsModel(graph), {.input_shapes = {{2, 1, kFeatures}}, .state = "auto"}));
  Floats state(2 * kUnits);
  ASSERT_OK(stream.ReadState(0, state));
  EXPECT_EQ(Floats(state.begin(), state.begin() + kUnits), start);
  EXPECT_EQ(Floats(state.begin() + kUnits, state.end()), start);
}

TEST(StateTest, RefusesWrongPairsByName) {
  const auto stream = [](const Model& model, const char* state) {
    return Runner::PrepareStream(model, {.state = state});
  };
  const Model model = FrameModel();
  EXPECT_ERROR(stream(model, "1:0"),
               "input 'h:0' is float32[1,7], so its next value cannot be output 'call:0', which is "
               "float32[1,4]");
  EXPECT_ERROR(stream(model, "c:1"), "inputs 0 'frame:0', 1 'h:0' and the outputs 0 'call:0'");
  EXPECT_ERROR(stream(model, "1:1,1:1"), "a port has one partner");
  EXPECT_ERROR(stream(WindowModel(), "auto"), "finds no variable");
  EXPECT_ERROR(Runner::Prepare(model, {.state = "auto"}), "is for a stream");
  const Model tied = BuildModel({1, kFeatures}, [](TestGraph& g, TensorId x) {
    const TensorId state = g.Input({1, kFeatures});
    return Ids{g.Op(OpCode::kAdd, {x, state}), g.Op(OpCode::kSub, {x, state})};
  });
  EXPECT_ERROR(stream(tied, "auto"), "ambiguous");
  EXPECT_OK(stream(tied, "1:1").status());
  const Model state_first = BuildModel({1, kFeatures}, [](TestGraph& g, TensorId state) {
    const TensorId news = Dense(g, g.Input({1, kFeatures}), kFeatures, kFeatures);
    const TensorId next = g.Op(OpCode::kAdd, {state, news});
    return Ids{Dense(g, next, kFeatures, kClasses), next};
  });
  EXPECT_ERROR(stream(state_first, "auto"), "in0.state=out1");
  Graph dead_end = FrameGraph();
  dead_end.main().outputs.pop_back();
  dead_end.file.outputs.pop_back();
  EXPECT_ERROR(stream(AsModel(dead_end), "auto"), "'h:0' is a state, but none of the outputs");

  EXPECT_ERROR(Trainer::Prepare(model, {.stream = true}), "`state`");
  EXPECT_ERROR(Trainer::Prepare(model, {.state = "auto"}), "`calls`");
  EXPECT_ERROR(Trainer::Prepare(model, {.sample_shapes = {{1, kFeatures}}, .state = "auto"}),
               "has shape [1,3], expected calls of [1,3]");
}

TEST(StateTest, ACheckpointIsTiedToThePairs) {
  const Model twins = BuildModel({1, 2}, [](TestGraph& g, TensorId x) {
    const TensorId a = g.Op(OpCode::kAdd, {g.Input({1, 2}), Dense(g, x, 2, 2)});
    const TensorId b = g.Op(OpCode::kMul, {g.Input({1, 2}), a});
    return Ids{Dense(g, b, 2, 3), a, b};
  });
  const auto prepare = [&](const char* state) {
    return Must(Trainer::Prepare(twins, {.state = state, .calls = 2}));
  };
  const Trainer trainer = prepare("1:1,2:2");
  std::vector<std::byte> checkpoint(trainer.checkpoint_bytes());
  ASSERT_OK(trainer.SaveCheckpoint(checkpoint));
  EXPECT_OK(prepare("in2:out2,in1:out1").RestoreCheckpoint(checkpoint));
  EXPECT_FALSE(prepare("1:2,2:1").RestoreCheckpoint(checkpoint).ok());
}

using StateInC = c_api::CApi;

TEST_F(StateInC, StreamsAndTrains) {
  model = {FrameModel()};
  rondo_runner_options options = {.struct_size = sizeof options, .state = "auto"};
  ASSERT_C_OK(rondo_runner_prepare_stream(&model, &options, &runner, &error));
  EXPECT_EQ(rondo_runner_count(runner, RONDO_ROLE_INPUT), 1);
  EXPECT_EQ(rondo_runner_count(runner, RONDO_ROLE_STATE), 1);
  const int first = 0;
  Prepare({.state = "1:1",
           .last_call_outputs = &first,
           .last_call_output_count = 1,
           .calls = c_api::kSteps});
  ASSERT_C_OK(rondo_trainer_accumulate(trainer, &data, nullptr, &error));
  ExpectNear(Read(rondo_trainer_read_gradient),
             GradientsFor(Classifier(c_api::kSteps), {}, data_set));
}

class StateFiles : public ScratchFolder {
 protected:
  template <class T>
  static void WriteArray(const std::string& name, const std::vector<std::int64_t>& shape,
                         const std::vector<T>& values) {
    const std::vector<std::byte> header = NpyHeader(DTypeOf<T>(), shape);
    Write(name,
          std::string(reinterpret_cast<const char*>(header.data()), header.size()) +
              std::string(reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)));
  }

  // The table that the run writes, or its error.
  static std::string Ran(RunFilesOptions options) {
    options.output = {"out.csv"};
    options.state = "1:1";
    const Result<RunFilesReport> report = RunFiles(Accumulator(), options);
    return report.ok() ? Read("out.csv") : report.status().message();
  }
};

TEST_F(StateFiles, RunsSamplesAndStreamsWithAConstantForEachCallSampleOrAll) {
  WriteArray<float>("x.npy", {2, 2, 2}, {1, 2, 3, 4, 5, 6, 7, 8});
  Write("x.csv", "1,2\n3,4\n5,6\n7,8\n");
  WriteArray<float>("all.npy", {}, {-1});
  WriteArray<float>("sample.npy", {2}, {-1, -2});
  WriteArray<float>("call.npy", {2, 2}, {-1, -2, -3, -4});
  WriteArray<float>("three.npy", {3}, {1, 1, 1});
  EXPECT_EQ(Ran({.input = {"x.npy", "all.npy"}}), "1,2,4,6\n5,6,12,14\n");
  EXPECT_EQ(Ran({.input = {"x.npy", "sample.npy"}}), "1,2,4,6\n10,12,24,28\n");
  EXPECT_EQ(Ran({.input = {"x.npy", "call.npy"}}), "1,2,7,10\n15,18,43,50\n");
  EXPECT_EQ(Ran({.input = {"x.csv", "sample.npy"}, .calls = 2}), "1,2,4,6\n10,12,24,28\n");
  EXPECT_EQ(Ran({.input = {"x.csv", "all.npy"}, .stream = true}), "1,2\n4,6\n9,12\n16,20\n");
  EXPECT_THAT(Ran({.input = {"x.csv", "all.npy"}}), ::testing::HasSubstr("`calls` cuts"));
  EXPECT_EQ(Ran({.input = {"x.npy", "three.npy"}}), "three.npy has 3 samples, but x.npy has 2");
}

// There are as many calls as classes, so that a label for each call has the size of one row.
TEST_F(StateFiles, TellsTargetsForEveryCallFromThoseForTheLast) {
  WriteArray("x.npy", {2, kClasses, 1, kFeatures}, RandomFloats(2 * kClasses * kFeatures));
  WriteArray<std::int32_t>("every.npy", {2, kClasses}, {0, 1, 1, 3, 2, 2, 0, 1});
  WriteArray<std::int32_t>("last.npy", {2}, {3, 1});
  WriteArray<std::int32_t>("hot.npy", {2, kClasses}, {0, 0, 0, 1, 0, 1, 0, 0});
  WriteArray<std::int32_t>("wrong.npy", {2, 3}, {0, 0, 0, 0, 0, 0});
  const auto evaluate = [](const char* y, const Model& model = FrameModel(),
                           const char* state = "auto") {
    return EvaluateFiles(model, {.x = {"x.npy"}, .y = {y}}, {.state = state});
  };
  const auto labels = [](const EvaluationReport& report) {
    std::vector<std::size_t> counts;
    for (const ClassResult& one : report.classes) counts.push_back(one.support);
    return counts;
  };
  EXPECT_THAT(labels(Must(evaluate("every.npy"))), ::testing::ElementsAre(2, 3, 2, 1));
  EXPECT_THAT(labels(Must(evaluate("last.npy"))), ::testing::ElementsAre(0, 1, 0, 1));
  const float loss = Must(evaluate("last.npy")).metrics.loss;
  EXPECT_NEAR(Must(evaluate("hot.npy")).metrics.loss, loss, 1e-6);
  EXPECT_NEAR(Must(evaluate("last.npy", ModelWithVariable(), "")).metrics.loss, loss, 1e-6);
  EXPECT_ERROR(evaluate("wrong.npy"), "[4,4] for every call or [4] for the last");
}

TEST_F(StateFiles, TargetsPastASamplesLengthMayBeAnything) {
  const Model running_sum = BuildModel({1}, [](TestGraph& g, TensorId x) {
    const TensorId sum = g.Op(OpCode::kAdd, {g.Input({1}), x});
    return Ids{g.Op(OpCode::kNeg, {sum}), sum};
  });
  WriteArray<float>("x.npy", {2, 2}, {1, 2, 3, 9});
  WriteArray<float>("y.npy", {2, 2}, {0, 0, 0, std::numeric_limits<float>::quiet_NaN()});
  WriteArray<std::int32_t>("lengths.npy", {2}, {2, 1});
  const ExampleFiles files = {.x = {"x.npy"}, .y = {"y.npy"}, .lengths = "lengths.npy"};
  EXPECT_FLOAT_EQ(
      Must(EvaluateFiles(running_sum, files, {.loss = Loss::kMse, .state = "1:1"})).metrics.loss,
      ((1 + 9) / 2.0F + 9) / 2);
}

TEST_F(StateFiles, ALogsLabelsMayChangeWithinASample) {
  Write("log.csv", "a,b,c,label\n1,0,2,0\n0,1,1,1\n2,1,0,1\n1,1,1,3\n");
  WriteArray<float>("x.npy", {2, 2, kFeatures}, {1, 0, 2, 0, 1, 1, 2, 1, 0, 1, 1, 1});
  WriteArray<std::int32_t>("y.npy", {2, 2}, {0, 1, 1, 3});
  const ExampleFiles log = {.x = {"log.csv"}, .data = {.label_column = "label"}};
  EXPECT_EQ(Must(EvaluateFiles(FrameModel(), log, {.state = "auto", .calls = 2})).metrics.loss,
            Must(EvaluateFiles(FrameModel(), {.x = {"x.npy"}, .y = {"y.npy"}}, {.state = "auto"}))
                .metrics.loss);
}

}  // namespace
}  // namespace rondo::testing
