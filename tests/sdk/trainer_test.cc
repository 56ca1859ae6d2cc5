// What a step computes: losses, layouts, freezing, lengths, streams, budgets and threads.

#include <algorithm>
#include <cmath>
#include <cstring>

#include "passes/lower/lower.h"
#include "rondo/host.h"
#include "sdk/host/model_files.h"
#include "sdk/model_access.h"
#include "tests/sdk/models.h"

namespace rondo::testing {
namespace {

constexpr int kSample = kSteps * kFeatures;

TEST(TrainerTest, FollowsKerasFusedAndUnfused) {
  const std::string folder = "tests/data/gru/k2_classifier_biases/";
  const Floats x = ReadFloats(folder + "train_x.npy");
  const Floats y = ReadFloats(folder + "train_y.npy");
  for (const bool fuse : {true, false}) {
    Trainer trainer = Must(
        Trainer::Prepare(LoadSource(folder + "model.tflite", {.fuse = fuse}),
                         {.loss = Loss::kCrossEntropy, .learning_rate = 0.01F, .batch_size = 4}));
    for (const double golden : {1.376674, 1.119078, 0.938658}) {
      EXPECT_NEAR(
          Must(trainer.Fit({12, x, y}, {.epochs = 1, .shuffle = false})).progress.training.loss,
          golden, 1e-4);
    }
    Runner runner = Must(Runner::Prepare(Must(trainer.ToModel())));
    ExpectNear(RunAll(runner, ReadFloats(folder + "input_0.npy")),
               ReadFloats(folder + "trained_output_0.npy"), 1e-4F);
  }
}

TEST(TrainerTest, ALoopThatOnlyLooksLikeAGruStillLearns) {
  Trainer trainer = Must(Trainer::Prepare(
      LoadSource("tests/data/gru/k2_gru_lookalike/model.tflite"), {.learning_rate = 0.03F}));
  EXPECT_EQ(trainer.parameters().size(), 6U);
  const Floats x = RandomFloats(4 * 8 * 3);
  const Floats y = RandomFloats(4 * 2, 5);
  const float before = Must(trainer.Evaluate({4, x, y})).loss;
  EXPECT_LT(Must(trainer.Fit({4, x, y}, {.epochs = 30})).progress.training.loss, before / 10);
}

TEST(TrainerTest, TrainsOnlyWhatIsNamed) {
  const Model model = Tagger(kSteps);
  const auto names = [&](const char* trainable) {
    const Trainer trainer = Must(Trainer::Prepare(model, {.trainable = trainable}));
    std::string text;
    for (const TensorInfo& parameter : trainer.parameters()) text += parameter.name + " ";
    return text;
  };
  EXPECT_EQ(names("last:1"), "dense_0/weights dense_0/bias ");
  EXPECT_EQ(names("last:2"), names("gru_1,dense_*"));
  EXPECT_EQ(names("last:9"), names("all"));
  EXPECT_EQ(names("*/input_bias,*_0/b*s"), "gru_0/input_bias gru_1/input_bias dense_0/bias ");
  EXPECT_ERROR(Trainer::Prepare(model, {.trainable = "lstm*"}),
               "no parameter matches 'lstm*'; the model's layers are gru_0, gru_1, dense_0");
  EXPECT_ERROR(Trainer::Prepare(model, {.trainable = "last:x"}), "should be last:N");

  const TrainingPlan head = Must(Trainer::Plan(model, {.trainable = "last:1"}));
  EXPECT_EQ(head.gradient_bytes, (kUnits + 1) * kClasses * sizeof(float));
  EXPECT_EQ(head.optimizer_bytes, 2 * head.gradient_bytes);
}

TEST(TrainerTest, AnAbsentBiasStaysAbsentUnlessAdded) {
  const Model model = BuildModel({1, 2}, [](TestGraph& g, TensorId x) {
    return Ids{g.Op(OpCode::kDense, {x, g.Weights({1, 2})})};
  });
  EXPECT_EQ(Must(Must(Trainer::Prepare(model)).ToModel()).parameters().size(), 1U);
  Trainer trainer = Must(Trainer::Prepare(
      model, {.optimizer = Optimizer::kSgd, .learning_rate = 0.25F, .add_biases = true}));
  ASSERT_OK(trainer.Step({1, Floats{0, 0}, Floats{1}}));
  Floats bias(1);
  ASSERT_OK(Must(trainer.ToModel()).ReadParameter("dense_0/bias", bias));
  EXPECT_FLOAT_EQ(bias[0], 0.5F);
}

TEST(TrainerTest, SamplesComeFirstWhateverTheModelsLayout) {
  const auto time_major = [](int batch, int dynamic_axes) {
    return BuildModel(
        {kSteps, batch, kFeatures},
        [](TestGraph& g, TensorId x) {
          return Ids{Recurrent(g, x, kFeatures, OpCode::kGru, {})[0]};
        },
        dynamic_axes);
  };
  const Floats x = RandomFloats(7 * kSample);
  const Floats y = RandomFloats(7 * kSteps * kUnits, 3);
  const Floats expected = GradientsFor(time_major(1, 0), {}, {7, x, y});
  for (const auto& [batch, dynamic_axes] :
       {std::pair(1, 0), {3, 0}, {kSteps, 0}, {1, 0b010}, {1, 0b001}, {3, 0b001}, {1, 0b011}}) {
    SCOPED_TRACE(Format("a batch of %d, dynamic axes %d", batch, dynamic_axes));
    const Model model = time_major(batch, dynamic_axes);
    ExpectNear(GradientsFor(model, {}, {7, x, y}), expected);
    Graph loop = ModelAccess::GraphOf(model);
    ASSERT_OK(LowerRecurrent(loop, Lowering::kLoop));
    const auto loss = [&](const Model& of) {
      return Must(Must(Trainer::Prepare(of, {.trainable = "none"})).Evaluate({7, x, y})).loss;
    };
    EXPECT_NEAR(loss(Must(FinishModel(loop, nullptr))), loss(model), 1e-5);
  }
  const auto labels = RandomLabels(7);
  ExpectNear(GradientsFor(Classifier(kSteps, 3), {}, {7, x, labels}),
             GradientsFor(Classifier(kSteps), {}, {7, x, labels}));
}

TEST(TrainerTest, ClassesThatAreNotLastAreRefusedEvenIfTheSizesAgree) {
  const Model model = BuildModel({1, kClasses, kFeatures}, [](TestGraph& g, TensorId x) {
    return Ids{g.Transpose(g.Op(OpCode::kSoftmax, {Dense(g, x, kFeatures, kClasses)}), {0, 2, 1})};
  });
  EXPECT_ERROR(Trainer::Prepare(model), "the classes of its softmax are not the last axis");
}

TEST(TrainerTest, ALayerNormsShiftMayBeASeparateAdd) {
  const Model model = BuildModel({1, kFeatures}, [](TestGraph& g, TensorId x) {
    return Ids{g.Op(OpCode::kAdd, {g.Op(OpCode::kLayerNorm, {x, g.Weights({kFeatures})}),
                                   g.Weights({kFeatures})})};
  });
  EXPECT_EQ(model.parameters().back().name, "layer_norm_0/shift");
}

TEST(TrainerTest, AccumulatingPartsEqualsOneBatch) {
  const Floats x = RandomFloats(9 * kSample);
  const auto y = RandomLabels(9);
  const DataSet data(9, x, y);
  Trainer whole = Must(
      Trainer::Prepare(Classifier(kSteps), {.optimizer = Optimizer::kSgd, .learning_rate = 1}));
  Trainer parts = Must(Trainer::Prepare(
      Classifier(kSteps), {.optimizer = Optimizer::kSgd, .learning_rate = 1, .batch_size = 2}));
  ASSERT_OK(whole.Step(data));
  ASSERT_OK(parts.Accumulate(data.Slice(0, 2)));
  ASSERT_OK(parts.Accumulate(data.Slice(2, 99)));
  ASSERT_OK(parts.Update());
  ExpectNear(WeightsOf(parts), WeightsOf(whole));
  EXPECT_ERROR(parts.Update(), "no gradients are held");
}

TEST(TrainerTest, TheCallerCanSupplyTheGradient) {
  struct SquaredError final : CustomLoss {
    Floats targets = RandomFloats(5 * kSteps * kClasses, 4);
    float Compute(std::size_t sample, int /*output*/, std::span<const float> values,
                  std::span<float> gradient) override {
      float sum = 0;
      for (std::size_t i = 0; i < values.size(); ++i) {
        const float error = values[i] - targets[sample * values.size() + i];
        gradient[i] += 2 * error / static_cast<float>(values.size());
        sum += error * error;
      }
      return sum / static_cast<float>(values.size());
    }
  } loss;
  const Floats x = RandomFloats(5 * kSample);
  Trainer trainer =
      Must(Trainer::Prepare(Tagger(kSteps), {.loss = Loss::kCustom, .batch_size = 2}));
  EXPECT_ERROR(trainer.Accumulate({5, x, {}}), "has a custom loss");
  ASSERT_OK(trainer.Accumulate({5, x, {}}, &loss));
  ExpectNear(GradientsOf(trainer), GradientsFor(Tagger(kSteps), {}, {5, x, loss.targets}));
}

TEST(TrainerTest, TheLossesOfSeveralOutputsAdd) {
  const Model model = BuildModel({1, kSteps, kFeatures}, [](TestGraph& g, TensorId x) {
    const Ids h = Recurrent(g, g.Op(OpCode::kAdd, {x, g.Input({1, kFeatures})}), kFeatures);
    return Ids{h[0], g.Op(OpCode::kSoftmax, {h[1]})};
  });
  const Floats x = RandomFloats(3 * kSample);
  const Floats offsets = RandomFloats(3 * kFeatures, 2);
  const Floats y = RandomFloats(3 * kSteps * kUnits, 3);
  const auto labels = RandomLabels(3);
  const ConstBuffer inputs[] = {x, offsets};
  const ConstBuffer both[] = {y, labels};
  const std::span<const ConstBuffer> targets(both);
  Floats sum = GradientsFor(model, {}, {3, inputs, targets.first(1)});
  const Floats second =
      GradientsFor(model, {.loss = Loss::kIgnored, .further_losses = {Loss::kAuto}},
                   {3, inputs, targets.last(1)});
  std::transform(sum.begin(), sum.end(), second.begin(), sum.begin(), std::plus());
  ExpectNear(GradientsFor(model, {.further_losses = {Loss::kAuto}}, {3, inputs, targets}), sum);
}

TEST(TrainerTest, PaddedSamplesCountAsTheirOwnSteps) {
  // The last step of a bidirectional layer, as PyTorch's y[:, -1] takes it.
  const auto last_step = [](int steps) {
    return BuildModel({1, steps, kFeatures}, [](TestGraph& g, TensorId x) {
      const Ids both = {
          Recurrent(g, x, kFeatures)[0],
          Recurrent(g, x, kFeatures, OpCode::kGru, {.batch_first = true, .reverse = true})[0]};
      return Ids{Dense(
          g, g.Op(OpCode::kGather, {g.Op(OpCode::kAdd, both), g.Int(-1)}, GatherAttributes{1}),
          kUnits, kClasses)};
    });
  };
  const std::vector<std::int32_t> lengths = {kSteps, 1, 4};
  const Floats x = RandomFloats(3 * kSample);
  for (const auto& make : std::vector<std::function<Model(int)>>{
           Tagger, last_step, [](int steps) { return Classifier(steps); }}) {
    const std::size_t size = make(kSteps).outputs()[0].shape.size();
    const Floats y = RandomFloats(3 * size, 2);
    const ConstBuffer buffers[] = {x, y};
    const Floats padded = GradientsFor(make(kSteps), {.loss = Loss::kMse, .variable_lengths = true},
                                       {3, {buffers, 1}, {buffers + 1, 1}, lengths});
    Floats mean(padded.size());
    for (std::size_t i = 0; i < lengths.size(); ++i) {
      const Model own = make(lengths[i]);
      const Floats one =
          GradientsFor(own, {.loss = Loss::kMse},
                       {1, std::span(x).subspan(i * kSample, lengths[i] * kFeatures),
                        std::span(y).subspan(i * size, own.outputs()[0].shape.size())});
      for (std::size_t k = 0; k < mean.size(); ++k) mean[k] += one[k] / 3;
    }
    ExpectNear(padded, mean);
  }
}

TEST(StreamTrainingTest, OneWindowOverTheWholeSequenceIsFullBackprop) {
  const Floats x = RandomFloats(2 * 20 * kFeatures);
  const Floats y = RandomFloats(2 * 20 * kClasses, 2);
  ExpectNear(GradientsFor(Tagger(kSteps),
                          {.batch_size = 2, .sample_shapes = {{20, kFeatures}}, .stream = true},
                          {2, x, y}),
             GradientsFor(Tagger(20), {}, {2, x, y}));
}

TEST(StreamTrainingTest, WindowsCarryTheStateButNotItsGradient) {
  const Floats x = RandomFloats(kSample);
  const Floats y = RandomFloats(kSteps * kClasses, 2);
  Trainer whole = Must(Trainer::Prepare(Tagger(kSteps)));
  Trainer windows = Must(Trainer::Prepare(
      Tagger(kSteps), {.batch_size = 1, .sample_shapes = {{2, kFeatures}}, .stream = true}));
  const float loss = Must(whole.Accumulate({1, x, y})).loss;
  EXPECT_NEAR(Must(windows.Accumulate({3, x, y})).loss, loss, 1e-5);
  EXPECT_NEAR(Must(windows.Evaluate({3, x, y})).loss, loss, 1e-5);
  // The head's gradient has no path through time, so truncation leaves it alone.
  const Floats full = GradientsOf(whole);
  const Floats truncated = GradientsOf(windows);
  const int head = (kUnits + 1) * kClasses;
  ExpectNear({truncated.end() - head, truncated.end()}, {full.end() - head, full.end()});
  EXPECT_GT(std::abs(truncated[0] - full[0]), 1e-4);
}

TEST(StreamTrainingTest, AMillionStepsAllocateNothingAndLearn) {
  // A sine wave to predict, from a reader that makes each window on demand.
  constexpr int kWindow = 50;
  struct Wave final : SampleReader {
    float values[kWindow + 1];
    Status Read(std::size_t index, Sample& sample) override {
      for (int t = 0; t <= kWindow; ++t)
        values[t] = std::sin(static_cast<float>((index * kWindow + t) % 17) * 0.369599F);
      sample.inputs[0] = std::span(values).first(kWindow);
      sample.targets[0] = std::span(values).last(kWindow);
      return {};
    }
  } wave;
  const Model model = BuildModel({1, 4, 1}, [](TestGraph& g, TensorId x) {
    return Ids{Dense(g, Recurrent(g, x, 1, OpCode::kRnn)[0], kUnits, 1)};
  });
  Trainer trainer = Must(
      Trainer::Prepare(model, {.batch_size = 1, .sample_shapes = {{kWindow, 1}}, .stream = true}));
  const DataSet stream(1'000'000 / kWindow, wave);
  const std::size_t before = AllocationCount();
  const Result<FitReport> report = trainer.Fit(stream, {.epochs = 1});
  EXPECT_EQ(AllocationCount(), before);
  ASSERT_OK(report);
  EXPECT_LT(Must(trainer.Step(stream.Slice(stream.size() % 17, 1))).loss, 1e-3);
}

TEST(BudgetTest, EveryPlanGivesTheSameGradientsInTheBytesItPredicts) {
  constexpr int kLong = 40;
  const Model model = Tagger(kLong);  // Stacked, with a loss at every step.
  const Floats x = RandomFloats(9 * kLong * kFeatures);
  const Floats y = RandomFloats(9 * kLong * kClasses, 2);
  const DataSet data(9, x, y);
  const Floats expected = GradientsFor(model, {.batch_size = 9}, data);
  alignas(64) static std::byte memory[1 << 19];
  bool split = false;
  bool recomputed = false;
  std::size_t budget = Must(Trainer::Plan(model, {.batch_size = 9})).arena_bytes;
  for (;; budget = budget * 7 / 8) {
    const Result<TrainingPlan> plan =
        Trainer::Plan(model, {.batch_size = 9, .memory_budget = budget});
    if (!plan.ok()) break;
    ASSERT_LE(plan->arena_bytes, budget);
    std::memset(memory, 0xff, sizeof(memory));  // NaN
    Trainer trainer =
        Must(Trainer::Prepare(model, {.batch_size = 9, .arena = {memory, plan->arena_bytes}}));
    EXPECT_EQ(trainer.plan().arena_bytes, plan->arena_bytes);
    const std::size_t before = AllocationCount();
    ASSERT_TRUE(trainer.Accumulate(data).ok());
    EXPECT_EQ(AllocationCount(), before);
    ExpectNear(GradientsOf(trainer), expected);
    const std::size_t between = AllocationCount();
    ASSERT_TRUE(trainer.Update().ok() && trainer.Step(data).ok());
    EXPECT_EQ(AllocationCount(), between);

    // Nothing beyond the arena is touched, and all of it is but for alignment.
    const auto touched = std::find_if(std::rbegin(memory), std::rend(memory),
                                      [](std::byte b) { return b != std::byte{0xff}; })
                             .base() -
                         memory;
    EXPECT_LE(static_cast<std::size_t>(touched), plan->arena_bytes);
    EXPECT_GT(static_cast<std::size_t>(touched) + 256, plan->arena_bytes);
    split |= plan->samples_at_once == 1;
    recomputed |= plan->stretch > 0;
  }
  EXPECT_TRUE(split && recomputed);

  const std::string refusal =
      Trainer::Plan(model, {.batch_size = 9, .memory_budget = budget}).status().message();
  const std::size_t smallest = std::stoul(refusal.substr(refusal.find("would do is ") + 12));
  ExpectNear(GradientsFor(model, {.batch_size = 9, .memory_budget = smallest}, data), expected);
  EXPECT_ERROR(Trainer::Prepare(model, {.batch_size = 9, .memory_budget = smallest - 1}),
               "too small");
}

TEST(BudgetTest, TheGestureAndLongWorkloadsFitTheirDevices) {
  const auto workload = [](int steps, int features, int units, int classes) {
    return BuildModel({1, steps, features}, [&](TestGraph& g, TensorId x) {
      const Ids inputs = {x, g.Weights({3 * units, features}), g.Weights({3 * units, units}),
                          g.Weights({3 * units}), g.Weights({3 * units})};
      return Ids{g.Op(
          OpCode::kSoftmax,
          {Dense(g, g.Ops(OpCode::kGru, inputs, 2, RecurrentAttributes{.batch_first = true})[1],
                 units, classes)})};
    });
  };
  EXPECT_OK(Trainer::Plan(workload(60, 3, 32, 8), {.batch_size = 32, .memory_budget = 96 << 10}));
  EXPECT_OK(Trainer::Plan(workload(10'000, 8, 64, 6), {.batch_size = 1, .memory_budget = 1 << 20}));
}

TEST(ThreadsTest, ShareABatchRepeatably) {
  const Floats x = RandomFloats(23 * kSample);
  const auto y = RandomLabels(23);
  const auto pool = Must(MakeThreadPool(3));
  const Floats shared =
      GradientsFor(Classifier(kSteps), {.batch_size = 8, .workers = pool.get()}, {23, x, y});
  ExpectNear(shared, GradientsFor(Classifier(kSteps), {}, {23, x, y}));
  EXPECT_EQ(GradientsFor(Classifier(kSteps), {.batch_size = 8, .workers = pool.get()}, {23, x, y}),
            shared);
}

TEST(TrainerTest, BadDataNeverReachesTheWeights) {
  Trainer trainer = Must(Trainer::Prepare(Classifier(kSteps)));
  const Floats start = WeightsOf(trainer);
  Floats x = RandomFloats(2 * kSample);
  EXPECT_ERROR(trainer.Step({2, x, std::vector<int>{0, kClasses}}),
               "sample 1: label 4 is outside the model's 4 classes");
  EXPECT_ERROR(trainer.Step({3, x, RandomLabels(3)}),
               "input 'input_0' has 36 elements, expected 3 of shape [6,3]");
  EXPECT_ERROR(trainer.Step({2, x, Floats(2)}), "is float32, expected int32");
  // An infinite input saturates the gates: the loss is finite, but not the gradient.
  for (const float poison : {NAN, INFINITY}) {
    x[kSample + 1] = poison;
    EXPECT_EQ(trainer.Step({2, x, RandomLabels(2)}).status().code(), StatusCode::kNotFinite);
  }
  EXPECT_ERROR(trainer.WriteParameter("dense_0/bias", Floats(kClasses, NAN)), "not all finite");
  EXPECT_EQ(WeightsOf(trainer), start);
  EXPECT_EQ(GradientsOf(trainer), Floats(start.size()));
}

TEST(TrainerTest, WrittenParametersTakeEffect) {
  Trainer trainer = Must(Trainer::Prepare(Classifier(kSteps)));
  const Floats x = RandomFloats(kSample);
  const std::int32_t y[] = {2};
  ASSERT_OK(trainer.Evaluate({1, x, y}));
  ASSERT_OK(trainer.WriteParameter("dense_0/weights", Floats(kUnits * kClasses)));
  ASSERT_OK(trainer.WriteParameter("dense_0/bias", Floats(kClasses)));
  EXPECT_NEAR(Must(trainer.Evaluate({1, x, y})).loss, std::log(kClasses), 1e-6);
}

TEST(TrainerTest, TunedWeightsComeOutInTheFormatThatTheyCameIn) {
  for (const auto& [path, format] :
       {std::pair("tests/data/gru/k2_classifier_biases/model.tflite", FileFormat::kTflite),
        {"tests/data/onnx/loop_sequence/model.onnx", FileFormat::kOnnx}}) {
    Trainer trainer = Must(Trainer::Prepare(Must(DecodeModel(ReadSourceFile(path), "", {}))));
    for (const TensorInfo& parameter : trainer.parameters())
      ASSERT_OK(trainer.WriteParameter(parameter.name, RandomFloats(parameter.shape.size())));
    const std::vector<std::byte> file = Must(EncodeModel(Must(trainer.ToModel()), format));
    // The first runtime knows none of Rondo's own operators.
    EXPECT_THAT(std::string(reinterpret_cast<const char*>(file.data()), file.size()),
                ::testing::Not(::testing::HasSubstr("Rondo.")));
    const Model copy = Must(DecodeModel(Bytes::Own(file), "", {}));
    EXPECT_EQ(ModelAccess::GraphOf(copy).file.format, format);
    EXPECT_EQ(WeightsOf(Must(Trainer::Prepare(copy))), WeightsOf(trainer));
  }
}

}  // namespace
}  // namespace rondo::testing
