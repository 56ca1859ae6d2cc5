// The calls behind convert, inspect, gradcheck and bench.

#include "rondo/convert.h"

#include <cmath>

#include "rondo/benchmark.h"
#include "rondo/gradcheck.h"
#include "rondo/host.h"
#include "rondo/inspect.h"
#include "sdk/host/convert/compare.h"
#include "sdk/model_access.h"
#include "tests/sdk/scratch_folder.h"
#include "tests/support/control.h"

namespace rondo::testing {
namespace {

using ::testing::HasSubstr;

using ConvertTest = ScratchFolder;

Model DynamicTagger() {
  return BuildModel(
      {1, kSteps, kFeatures},
      [](TestGraph& g, TensorId x) { return Ids{Recurrent(g, x, kFeatures)[0]}; }, 0b011);
}

TEST_F(ConvertTest, ComparesAtSeveralShapesAndOnlyAtThoseThatUnrollingKeeps) {
  ASSERT_OK(SaveModel(DynamicTagger(), "model.circle"));
  const ConvertReport loop = Must(ConvertFile("model.circle", "loop.tflite"));
  EXPECT_GE(loop.shapes_checked, 4);
  EXPECT_LT(loop.difference, 1e-5);
  EXPECT_EQ(loop.bytes, Read("loop.tflite").size());
  EXPECT_EQ(loop.source_bytes, Read("model.circle").size());

  const ConvertReport chain =
      Must(ConvertFile("model.circle", "chain.tflite", {.lower_gru = RecurrentForm::kUnrolled}));
  EXPECT_GE(chain.shapes_checked, 1);
  EXPECT_LT(chain.shapes_checked, loop.shapes_checked);
  EXPECT_EQ(Must(LoadModel("chain.tflite")).inputs()[0].dynamic_axes, 0b001);
  EXPECT_ERROR(ConvertFile("model.circle", "model.circle"), "model.circle");
}

TEST(ShapesToCompare, HaveTheLeastSizeAndOnesThatAreNoMultiple) {
  std::vector<int> steps;
  for (const std::vector<Shape>& shapes : ShapesToCompare(DynamicTagger()))
    steps.push_back(shapes[0][1]);
  EXPECT_THAT(steps, ::testing::IsSupersetOf({kSteps, kSteps + 1, 1}));
  EXPECT_EQ(ShapesToCompare(Classifier(kSteps)).size(), 1);
}

TEST(LargestDifference, SkipsWhatTheReferenceRejectsAndFailsAtWhatOnlyTheOtherDoes) {
  const auto pairs = [](int rows) {
    return BuildModel(
        {4},
        [&](TestGraph& g, TensorId x) {
          return Ids{g.Reshape(x, {rows, 2})};
        },
        0b1);
  };
  EXPECT_EQ(Must(LargestDifference(pairs(-1), pairs(2), {{4}})), 0);
  EXPECT_TRUE(std::isnan(Must(LargestDifference(pairs(-1), pairs(2), {{5}}))));
  EXPECT_FALSE(LargestDifference(pairs(-1), pairs(2), {{6}}).ok());
}

TEST(LargestDifference, TriesTheIntegersThatTheGraphTestsFor) {
  const auto at_rate = [](float value) {
    return BuildModel({1}, [&](TestGraph& g, TensorId x) {
      const TensorId is_wide = g.Op(OpCode::kEqual, {g.Input({}, DType::kInt32), g.Int(16000)});
      return Ids{g.Op(OpCode::kSelect, {is_wide, g.Float(value), x})};
    });
  };
  EXPECT_EQ(Must(LargestDifference(at_rate(0), at_rate(1), {{1}, {}})), 1);
}

TEST_F(ConvertTest, InspectsAFileBeforeAndAfterFusion) {
  ASSERT_OK(ConvertModel(Classifier(kSteps), "model.tflite"));
  const InspectReport report = Must(InspectFile("model.tflite"));
  EXPECT_EQ(report.format, "TFLite");
  EXPECT_EQ(report.ops.at("GRU"), 1);
  EXPECT_EQ(report.ops_before_fusion.at("WHILE"), 1);
  EXPECT_EQ(report.weight_count, 3 * kUnits * (kFeatures + kUnits + 2) + kClasses * (kUnits + 1));
  EXPECT_EQ(Must(report.inference_bytes), Must(Runner::ArenaBytes(report.model)));
  EXPECT_TRUE(Must(Inspect(report.model)).ops_before_fusion.empty());
  EXPECT_THAT(ListGraph(report.model), HasSubstr("float32[1,7] = GRU("));
  EXPECT_THAT(DrawGraph(report.model), HasSubstr("digraph"));
  EXPECT_EQ(TypeText(DynamicTagger().inputs()[0]), "float32[?,?,3]");
}

// An IF that never takes this arm.
Model WithDeadArm(const Body& dead) {
  TestGraph g;
  const TensorId never = g.Op(OpCode::kLess, {g.Ints({1}), g.Ints({0})});
  const auto live = [](Emitter& inner, const Ids& in) { return Ids{inner.Op(OpCode::kNeg, in)}; };
  const Ids y = Control(g, OpCode::kIf, {never, g.Input({1, 4, 1})}, 1, dead, live);
  return Must(FinishModel(g.Finish(y), nullptr));
}

TEST(DeadArms, AreNotSavedIfTheyAreInvalid) {
  for (const OpCode op : {OpCode::kGather, OpCode::kSplit, OpCode::kAdd, OpCode::kConv}) {
    const Model model = WithDeadArm([=](Emitter& inner, const Ids& in) {
      return Ids{inner.Op(op, {in[0], op == OpCode::kAdd ? kNone : inner.Float(0)})};
    });
    EXPECT_OK(Runner::Prepare(model));
    EXPECT_ERROR(model.Save(), "never runs");
    EXPECT_ERROR(EncodeModel(model, FileFormat::kTflite), "never runs");
  }
}

TEST(DeadArms, DoNotKeepAModelFromTraining) {
  TestGraph g;
  const TensorId never = g.Op(OpCode::kLess, {g.Ints({1}), g.Ints({0})});
  const TensorId weights = g.Weights({2, 2});
  const auto live = [&](Emitter& inner, const Ids& in) {
    return Ids{inner.Op(OpCode::kDense, {in[0], weights})};
  };
  const auto dead = [&](Emitter& inner, const Ids& in) {
    const TensorId codes = inner.Op(OpCode::kGather, {kNone, live(inner, in)[0]});
    Tensor& declared = inner.graph().tensors[codes];
    declared.type = DType::kInt8;
    declared.quantization = std::make_shared<Quantization>(Quantization{{0.5F}, {0}});
    return Ids{codes};
  };
  const Ids y = Control(g, OpCode::kIf, {never, g.Input({1, 2})}, 1, dead, live);
  EXPECT_OK(Trainer::Prepare(Must(FinishModel(g.Finish(y), nullptr)), {}));
}

TEST(DeadArms, AreLoweredLikeAnyOther) {
  for (const int length : {4, 6}) {
    const Model model = WithDeadArm([=](Emitter& inner, const Ids& in) {
      return Ids{
          inner.Op(OpCode::kDft, {in[0], inner.Int(length)}, DftAttributes{.onesided = true})};
    });
    for (const FileFormat format : {FileFormat::kCircle, FileFormat::kTflite})
      EXPECT_OK(DecodeModel(Bytes::Own(Must(EncodeModel(model, format))), "", {}));
  }
}

TEST(Gradcheck, ReportsEachParameter) {
  const Model model = Classifier(kSteps);
  const GradcheckReport report = Must(Gradcheck(model, {.samples = 1}));
  ASSERT_EQ(report.gradients.size(), model.parameters().size());
  EXPECT_EQ(report.failed, 0);
  EXPECT_EQ(report.gradients[0].name, model.parameters()[0].name);
  EXPECT_GT(report.gradients[0].largest, 0);
  EXPECT_ERROR(Gradcheck(model, {.samples = -1}), "`samples`");
}

TEST(Gradcheck, TakesTheArmThatASettingPicksAndCountsWhatItCannotReach) {
  for (const OpCode test : {OpCode::kEqual, OpCode::kGreater}) {
    TestGraph g;
    const TensorId x = g.Input({1, 2});
    const TensorId picks = g.Op(test, {g.Input({1}, DType::kInt32), g.Ints({16000})});
    const auto arm = [&](int units) {
      return [weights = g.Weights({units, 2})](Emitter& inner, const Ids& in) {
        const TensorId y = inner.Op(OpCode::kDense, {in[0], weights});
        return Ids{inner.Op(OpCode::kSum, {y, inner.Ints({1})}, ReduceAttributes{})};
      };
    };
    const Ids y = Control(g, OpCode::kIf, {picks, x}, 1, arm(3), arm(4));
    const GradcheckReport report = Must(Gradcheck(Must(ModelFromLoaded(g.Finish(y), {}))));
    EXPECT_EQ(report.gradients.size(), 2);
    EXPECT_EQ(report.failed, 0);
    EXPECT_EQ(report.unreached, test == OpCode::kEqual ? 0 : 1);
  }
}

TEST(Gradcheck, ReachesTheWeightsOfAConfidentClassifier) {
  for (const OpCode activation : {OpCode::kSoftmax, OpCode::kLogistic}) {
    for (const char* state : {"", "1:1"}) {
      TestGraph g;
      const TensorId x = g.Input({1, 2});
      const TensorId sum = g.Op(OpCode::kAdd, {x, g.Input({1, 2})});
      const TensorId scores = g.Op(OpCode::kDense, {sum, g.Weights({2, 2})});
      const TensorId rival = g.Weights({1}, 0, 1);
      const TensorId leader = g.Weights({1}, 15, 16);
      const TensorId lead =
          g.Op(OpCode::kConcat, {leader, activation == OpCode::kSoftmax ? rival : leader},
               AxisAttributes{0});
      const TensorId logits = g.Op(OpCode::kAdd, {scores, lead});
      const TensorId y = activation == OpCode::kSoftmax
                             ? g.Op(activation, {logits}, SoftmaxAttributes{})
                             : g.Op(activation, {logits});
      const Model model = Must(ModelFromLoaded(g.Finish({y, sum}), {}));
      const GradcheckReport report = Must(Gradcheck(model, {.state = state}));
      EXPECT_EQ(report.failed, 0);
      EXPECT_GT(report.gradients[0].largest, 0.01);
    }
  }
}

TEST(Gradcheck, DrawsAgainWhileAClampCutsOffEveryGradient) {
  TestGraph g;
  const TensorId y = g.Op(OpCode::kDense, {g.Input({1, 2}), g.Weights({1, 2})});
  const Model model = Must(ModelFromLoaded(g.Finish({g.Op(OpCode::kRelu, {y})}), {}));
  for (std::uint64_t seed = 0; seed < 20; ++seed)
    EXPECT_EQ(Must(Gradcheck(model, {.seed = seed})).unreached, 0) << seed;
}

TEST(Benchmark, MeasuresTheRunnerThatWasAskedFor) {
  const Model model = Classifier(kSteps);
  const BenchmarkReport report = Must(Benchmark(model, {.batch_size = 3, .seconds = 0}));
  EXPECT_EQ(report.arena_bytes, Must(Runner::ArenaBytes(model, {.batch_size = 3})));
  EXPECT_ERROR(Benchmark(model, {.memory_budget = 1}), "for timing training");
}

}  // namespace
}  // namespace rondo::testing
