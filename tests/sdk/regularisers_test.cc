// Adapters, dropout and distillation, as options of a trainer.

#include <algorithm>
#include <cmath>

#include "ops/elementwise/dropout.h"
#include "passes/training/adapters.h"
#include "rondo/adapt.h"
#include "rondo/host.h"
#include "tests/sdk/models.h"

namespace rondo::testing {
namespace {

struct Batch {
  explicit Batch(std::size_t samples = 9)
      : x(RandomFloats(samples * kSteps * kFeatures)), y(RandomLabels(samples)) {}
  DataSet data() const { return {y.size(), x, y}; }

  Floats x;
  std::vector<std::int32_t> y;
};

Floats OutputsOf(const Model& model, const Floats& x) {
  Runner runner = Must(Runner::Prepare(model));
  return RunAll(runner, x);
}

TEST(LowRankTest, EveryCellComputesTheMergedWeightsAndHasSoundGradients) {
  const std::pair<OpCode, RecurrentAttributes> cells[] = {
      {OpCode::kGru, {.batch_first = true}},
      {OpCode::kGru, {.reverse = true, .reset_after = false}},
      {OpCode::kLstm, {.batch_first = true}},
      {OpCode::kRnn, {}}};
  for (const auto& [op, attributes] : cells) {
    TestGraph g;
    const TensorId x = g.Input({2, 5, kFeatures});
    const TensorId y = Dense(g, Recurrent(g, x, kFeatures, op, attributes)[0], kUnits, kClasses);
    Graph merged = g.Finish({y});
    Graph adapted = merged;
    for (Node& node : adapted.main().nodes) {
      if (node.op == OpCode::kDense) adapted.tensors[node.outputs[0]].shape = {2, 5, kClasses};
    }
    const std::vector<Bytes> frozen = AddAdapters(adapted, 2, /*seed=*/3);
    Random random(5);
    for (std::size_t i = 0, next = 0; i < frozen.size(); ++i, ++next) {
      if (frozen[i].size() == 0) continue;
      Tensor& down = adapted.tensors[adapted.parameters[next].tensor];
      Tensor& up = adapted.tensors[adapted.parameters[++next].tensor];
      up = RandomTensor(random, up.shape, -0.2F, 0.2F);
      down.storage = Storage::kConstant;
      Tensor& weights = merged.tensors[merged.parameters[i].tensor];
      Floats values(weights.values<float>().begin(), weights.values<float>().end());
      MergeAdapter(down.values<float>(), up.values<float>(), 2, values);
      weights = MakeConstant(weights.shape, values);
    }
    EXPECT_EQ(adapted.parameters.size(), merged.parameters.size() + 3);
    ExpectSameOutputs(adapted, merged);
    ExpectSoundGradients(adapted);
    ExpectSoundGradients(adapted, {}, {.pack_weights = false, .stretch = 2});
  }
}

TEST(LowRankTest, SavesWhatItTrainedMergedOrAlone) {
  const Batch batch;
  for (const Model& model : {Classifier(kSteps), Classifier(kSteps, 3)}) {
    Trainer trainer = Must(Trainer::Prepare(model, {.learning_rate = 0.02F, .rank = 2}));
    EXPECT_EQ(trainer.parameters()[0].name, "gru_0/input_weights/down");
    EXPECT_EQ(trainer.parameters()[1].shape, (Shape{3 * kUnits, 2}));
    EXPECT_EQ(OutputsOf(Must(trainer.ToModel()), batch.x), OutputsOf(model, batch.x));
    const float before = Must(trainer.Evaluate(batch.data())).loss;
    ASSERT_OK(trainer.Fit(batch.data(), {.epochs = 20}));
    const float after = Must(trainer.Evaluate(batch.data())).loss;
    EXPECT_LT(after, before / 2);

    const Model tuned = Must(trainer.ToModel());
    Trainer evaluator = Must(Trainer::Prepare(tuned, {.trainable = "none"}));
    EXPECT_NEAR(Must(evaluator.Evaluate(batch.data())).loss, after, 1e-5);
    const Model applied = Must(ApplyAdapter(model, Must(trainer.SaveAdapter())));
    EXPECT_EQ(OutputsOf(applied, batch.x), OutputsOf(tuned, batch.x));
  }
}

TEST(LowRankTest, TrainsCellsThatAreScansAndNarrowWeights) {
  for (const char* path : {"tests/data/gru/k2_gru_lookalike/model.tflite",
                           "tests/data/quantized/dynamic_range.tflite"}) {
    Trainer trainer = Must(
        Trainer::Prepare(LoadSource(path),
                         {.loss = Loss::kMse, .learning_rate = 0.01F, .rank = 1, .dropout = 0.1F}));
    EXPECT_THAT(trainer.parameters(), ::testing::Contains(::testing::Field(
                                          &TensorInfo::name, ::testing::EndsWith("/up"))));
    const Floats x = RandomFloats(4 * trainer.inputs()[0].shape.size());
    const Floats y = RandomFloats(4 * trainer.targets()[0].shape.size(), 5);
    const float before = Must(trainer.Evaluate({4, x, y})).loss;
    ASSERT_OK(trainer.Fit({4, x, y}, {.epochs = 10}));
    const float after = Must(trainer.Evaluate({4, x, y})).loss;
    EXPECT_LT(after, before) << path;
    Trainer saved =
        Must(Trainer::Prepare(Must(trainer.ToModel()), {.loss = Loss::kMse, .trainable = "none"}));
    EXPECT_NEAR(Must(saved.Evaluate({4, x, y})).loss, after, 0.01 * after) << path;
  }
}

TEST(LowRankTest, TakesAQuarterOfTheArena) {
  const Model kws = LoadSource("bench/workloads/kws.tflite");
  const TrainingPlan whole = Must(Trainer::Plan(kws));
  const TrainingPlan thin = Must(Trainer::Plan(kws, {.rank = 4}));
  EXPECT_LT(4 * thin.arena_bytes, whole.arena_bytes);
  EXPECT_EQ(thin.packed_bytes, 0U);
  EXPECT_LT(10 * thin.optimizer_bytes, whole.optimizer_bytes);
  // Weights, gradients and optimizer state alone take four times this without a rank.
  EXPECT_OK(Trainer::Plan(kws, {.memory_budget = whole.weight_bytes, .rank = 4}));
  EXPECT_ERROR(Trainer::Plan(kws, {.rank = -1}), "`rank` must be from 0 to 256");
}

TEST(LowRankTest, RefusesAnAdapterThatIsDamagedOrAnotherModels) {
  const Model model = Classifier(kSteps);
  Trainer trainer = Must(Trainer::Prepare(model, {.rank = 2}));
  ASSERT_OK(trainer.Step(Batch().data()));
  const std::vector<std::byte> bytes = Must(trainer.SaveAdapter());
  EXPECT_ERROR(ApplyAdapter(Must(trainer.ToModel()), bytes), "belongs to another model");
  EXPECT_ERROR(ApplyAdapter(model, {}), "not a Rondo adapter");
  EXPECT_ERROR(ApplyAdapter(model, std::span(bytes).first(100)), "truncated");
  for (std::size_t at = 0; at < bytes.size(); at += 7) {
    std::vector<std::byte> damaged = bytes;
    damaged[at] ^= std::byte{0x10};
    EXPECT_FALSE(ApplyAdapter(model, damaged).ok()) << at;
  }
}

TEST(DropoutTest, ZeroesItsShareAndKeepsTheMean) {
  TestGraph g;
  const TensorId x = g.Input({4000});
  const TensorId key = g.Input({1}, DType::kInt32);
  const Graph graph = g.Finish({g.Op(OpCode::kDropout, {x, key}, DropoutAttributes{0.25F, 0}),
                                g.Op(OpCode::kDropout, {x, key}, DropoutAttributes{0.25F, 1})});
  const auto run = [&](std::int32_t value) {
    return Must(RunGraph(graph, {MakeConstant({4000}, Floats(4000, 3)),
                                 MakeConstant({1}, std::vector<std::int32_t>{value})}));
  };
  const std::vector<double> thinned = ValuesOf(run(7)[0]);
  const auto zeros = std::count(thinned.begin(), thinned.end(), 0.0);
  EXPECT_NEAR(static_cast<double>(zeros), 1000, 80);
  EXPECT_EQ(std::count(thinned.begin(), thinned.end(), 4.0), 4000 - zeros);
  EXPECT_NE(ValuesOf(run(7)[1]), thinned);
  EXPECT_NE(ValuesOf(run(9)[0]), thinned);
  EXPECT_THAT(ValuesOf(run(kNoDropout)[0]), ::testing::Each(3));

  TestGraph small;
  const TensorId odd = small.Constant(MakeConstant({1}, std::vector<std::int32_t>{5}));
  ExpectSoundGradients(
      small.Finish({small.Op(OpCode::kDropout, {small.Input({9}), odd}, DropoutAttributes{0.5F})}));
}

TEST(DropoutTest, AgreesUnderABudgetOnThreadsInPartsAndOnResuming) {
  const Model model = Tagger(kSteps);
  const Floats x = RandomFloats(9 * kSteps * kFeatures);
  const Floats y = RandomFloats(9 * kSteps * kClasses, 2);
  const DataSet data(9, x, y);
  const TrainerOptions options{.batch_size = 9, .dropout = 0.4F, .seed = 11};
  const Floats gradients = GradientsFor(model, options, data);
  EXPECT_NE(gradients, GradientsFor(model, {}, data));
  EXPECT_NE(gradients, GradientsFor(model, {.dropout = 0.4F, .seed = 12}, data));

  TrainerOptions tight = options;
  tight.memory_budget = Must(Trainer::Plan(model, options)).arena_bytes;
  while (Trainer::Plan(model, tight).ok())
    tight.memory_budget = Must(Trainer::Plan(model, tight)).arena_bytes - 1;
  ++tight.memory_budget;
  EXPECT_GT(Must(Trainer::Plan(model, tight)).stretch, 0);
  ExpectNear(GradientsFor(model, tight, data), gradients);
  if (const Result<std::unique_ptr<Workers>> pool = MakeThreadPool(3); pool.ok()) {
    TrainerOptions shared = options;
    shared.workers = pool->get();
    ExpectNear(GradientsFor(model, shared, data), gradients);
  }

  Trainer trainer = Must(Trainer::Prepare(model, options));
  EXPECT_EQ(Must(trainer.Evaluate(data)).loss,
            Must(Must(Trainer::Prepare(model, {.batch_size = 9})).Evaluate(data)).loss);
  ASSERT_OK(trainer.Accumulate(data.Slice(0, 4)));
  ASSERT_OK(trainer.Accumulate(data.Slice(4, 5)));
  ExpectNear(GradientsOf(trainer), gradients);
  ASSERT_OK(trainer.Update());
  std::vector<std::byte> checkpoint(trainer.checkpoint_bytes());
  ASSERT_OK(trainer.SaveCheckpoint(checkpoint));
  Trainer resumed = Must(Trainer::Prepare(model, options));
  ASSERT_OK(resumed.RestoreCheckpoint(checkpoint));
  ASSERT_OK(trainer.Step(data));
  ASSERT_OK(resumed.Step(data));
  EXPECT_EQ(WeightsOf(resumed), WeightsOf(trainer));
  EXPECT_ERROR(Must(Trainer::Prepare(model, {.batch_size = 9, .dropout = 0.4F}))
                   .RestoreCheckpoint(checkpoint),
               "another setting of: seed");
}

TEST(TeacherTest, BlendsTheLossWithTheCrossEntropyAtItsTemperature) {
  const Batch batch;
  const Model student = Classifier(kSteps);
  Trainer other = Must(Trainer::Prepare(student, {.learning_rate = 0.05F}));
  ASSERT_OK(other.Fit(batch.data(), {.epochs = 5}));
  const Model teacher = Must(other.ToModel());

  const Floats p = OutputsOf(student, batch.x);
  const Floats q = OutputsOf(teacher, batch.x);
  double expected = 0;
  for (std::size_t i = 0; i < batch.y.size(); ++i) {
    const auto softened = [&](const Floats& all, int c) {
      double sum = 0;
      for (int k = 0; k < kClasses; ++k) sum += std::cbrt(all[i * kClasses + k]);
      return std::cbrt(all[i * kClasses + c]) / sum;
    };
    expected -= 0.75 * std::log(p[i * kClasses + batch.y[i]]);
    for (int c = 0; c < kClasses; ++c)
      expected -= 0.25 * 9 * softened(q, c) * std::log(softened(p, c));
  }
  for (const char* trainable : {"all", "none"}) {
    Trainer trainer = Must(Trainer::Prepare(
        student, {.trainable = trainable, .teacher = Must(Teacher::From(teacher, 0.25F, 3))}));
    EXPECT_NEAR(Must(trainer.Evaluate(batch.data())).loss, expected / 9, 1e-4);
  }

  // A student that is its own teacher has nothing to learn from it, and another needs no labels.
  EXPECT_THAT(GradientsFor(student, {.teacher = Must(Teacher::From(student, 1))}, batch.data()),
              ::testing::Each(::testing::FloatNear(0, 1e-6F)));
  const std::vector<std::int32_t> unlabelled(9, -1);
  Trainer pupil = Must(
      Trainer::Prepare(student, {.learning_rate = 0.02F, .teacher = Must(Teacher::From(teacher))}));
  ASSERT_OK(pupil.Fit({9, batch.x, unlabelled}, {.epochs = 150}));
  ExpectNear(OutputsOf(Must(pupil.ToModel()), batch.x), q, 0.03F);

  EXPECT_ERROR(Trainer::Prepare(student, {.teacher = Must(Teacher::From(Tagger(kSteps)))}),
               "the teacher: it takes 1 at a time of float32[6,3] to [6,4], but");
  EXPECT_ERROR(Teacher::From(teacher, 0), "weight must be above 0");
}

TEST(TeacherTest, CarriesItsOwnStateThroughAStream) {
  const Model model = Tagger(kSteps);
  const Floats x = RandomFloats(3 * kSteps * kFeatures);
  const Floats y = RandomFloats(3 * kSteps * kClasses, 2);
  Trainer trainer = Must(Trainer::Prepare(
      model, {.batch_size = 1, .stream = true, .teacher = Must(Teacher::From(model, 1))}));
  EXPECT_NEAR(Must(trainer.Evaluate({3, x, y})).loss, 0, 1e-10);
}

}  // namespace
}  // namespace rondo::testing
