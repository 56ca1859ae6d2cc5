// Personalisation: that it helps, that its guard holds, and what it refuses.

#include "rondo/adapt.h"

#include <algorithm>
#include <cmath>

#include "tests/sdk/models.h"

namespace rondo::testing {
namespace {

constexpr int kGesture = kSteps * kFeatures;

// Each class is a curve of its own, with noise. A wearer's sensor may have an offset.
struct Gestures {
  Gestures(const std::vector<int>& counts, float offset, std::uint64_t seed) {
    Random random(seed);
    for (int c = 0; c < std::ssize(counts); ++c) {
      const Floats curve = RandomFloats(kGesture, 40 + c);
      for (int i = 0; i < counts[c]; ++i) {
        for (int k = 0; k < kGesture; ++k)
          x.push_back(curve[k] + random.Uniform(-0.4F, 0.4F) + (k % 2 == 0 ? offset : -offset));
        y.push_back(c);
      }
    }
  }
  DataSet data() const { return {y.size(), x, y}; }

  Floats x;
  std::vector<std::int32_t> y;
};

const Model& Shipped() {
  static const Model model = [] {
    Trainer trainer =
        Must(Trainer::Prepare(Classifier(kSteps), {.learning_rate = 0.03F, .batch_size = 8}));
    Must(trainer.Fit(Gestures({20, 20, 20, 20}, 0, 1).data(), {.epochs = 12}));
    return Must(trainer.ToModel());
  }();
  return model;
}

Metrics ScoreOf(const Model& model, const DataSet& data, TrainerOptions options = {}) {
  options.trainable = "none";
  return Must(Must(Trainer::Prepare(model, options)).Evaluate(data));
}
float AccuracyOf(const Model& model, const Gestures& gestures) {
  return *ScoreOf(model, gestures.data()).accuracy;
}
Floats AllWeights(const Model& model) { return WeightsOf(Must(Trainer::Prepare(model))); }

constexpr float kShift = 0.8F;

TEST(AdaptTest, HelpsInItsBudgetWithoutAllocatingAndSaysByHowMuch) {
  const Gestures owned({6, 6, 6, 6}, kShift, 2), later({30, 30, 30, 30}, kShift, 3);
  const float before = AccuracyOf(Shipped(), later);
  ASSERT_LT(before, 0.8F);
  AdaptOptions options{.seed = 5, .trainer = {.memory_budget = 1}};
  const Status refusal = Adaptation::Prepare(Shipped(), 24, options).status();
  ASSERT_EQ(refusal.code(), StatusCode::kOutOfMemory);
  const std::string message = refusal.message();
  options.trainer.memory_budget = std::stoul(message.substr(message.rfind(" is ") + 4));
  Adaptation adaptation = Must(Adaptation::Prepare(Shipped(), 24, options));

  const std::size_t allocations = AllocationCount();
  const Result<AdaptReport> report = adaptation.Run(owned.data());
  EXPECT_EQ(AllocationCount(), allocations);
  ASSERT_OK(report);
  EXPECT_EQ(report->arena_bytes, options.trainer.memory_budget);
  const Model personal = Must(adaptation.Finish(owned.data(), *report)).model;
  EXPECT_GT(AccuracyOf(personal, later), 0.9F);
  EXPECT_EQ(report->outcome, AdaptOutcome::kAdapted);
  EXPECT_FLOAT_EQ(*report->accuracy_before, AccuracyOf(Shipped(), owned));
  EXPECT_NEAR(*report->accuracy_after, AccuracyOf(personal, later), 0.15);

  ASSERT_OK(adaptation.Run(owned.data()));
  EXPECT_EQ(WeightsOf(adaptation.trainer()), AllWeights(personal));
  EXPECT_ERROR(adaptation.Run(later.data()), "got 120 examples, but was prepared for 24");
  EXPECT_EQ(WeightsOf(adaptation.trainer()), AllWeights(Shipped()));
}

TEST(AdaptTest, KeepsTheShippedWeightsWithoutEvidence) {
  const auto outcome = [](const DataSet& data) {
    const Adapted adapted = Must(Adapt(Shipped(), data));
    EXPECT_EQ(AllWeights(adapted.model), AllWeights(Shipped()));
    EXPECT_EQ(adapted.report.share, 0);
    EXPECT_EQ(adapted.report.accuracy_after, adapted.report.accuracy_before);
    return adapted.report.outcome;
  };
  Gestures usual({5, 5, 5, 5}, 0, 2);
  EXPECT_EQ(outcome(usual.data()), AdaptOutcome::kNothingToGain);
  for (std::size_t i = 0; i < usual.y.size(); ++i) usual.y[i] = static_cast<int>(i % kClasses);
  EXPECT_EQ(outcome(usual.data()), AdaptOutcome::kNoEvidence);
  EXPECT_EQ(outcome(usual.data().Slice(1, 1)), AdaptOutcome::kTooFewExamples);
}

TEST(AdaptTest, RemembersTheClassesThatWereNotShown) {
  // This wearer's class 0 looks like the shipped class 1 in its first half.
  Gestures owned({8}, 0, 2), later({30}, 0, 3);
  const Floats other = RandomFloats(kGesture, 41);
  for (Gestures* gestures : {&owned, &later}) {
    for (std::size_t i = 0; i < gestures->x.size(); ++i)
      gestures->x[i] = 0.4F * gestures->x[i] + 0.6F * other[i % kGesture];
  }
  const Gestures rest({0, 30, 30, 30}, 0, 4), shipped_with({0, 6, 6, 6}, 0, 5);
  const DataSet keep = shipped_with.data();
  const Adapted taught = Must(Adapt(Shipped(), owned.data()));
  EXPECT_EQ(taught.report.classes_shown, 1);
  EXPECT_GT(AccuracyOf(taught.model, rest), 0.97F);
  EXPECT_GE(AccuracyOf(taught.model, later), AccuracyOf(Shipped(), later));
  const Adapted kept = Must(Adapt(Shipped(), owned.data(), {.keep = &keep}));
  EXPECT_GT(AccuracyOf(kept.model, rest), 0.97F);
  EXPECT_GT(AccuracyOf(kept.model, later), AccuracyOf(Shipped(), later) + 0.2F);
}

TEST(AdaptTest, LearnsANewClassIntoAnAdapter) {
  const Gestures owned({0, 0, 0, 0, 5}, 0, 2), later({0, 0, 0, 0, 40}, 0, 3);
  const Gestures old({30, 30, 30, 30}, 0, 4), shipped_with({6, 6, 6, 6}, 0, 5);
  const DataSet keep = shipped_with.data();
  EXPECT_EQ(AccuracyOf(Must(WithNewClasses(Shipped(), 2)), old), AccuracyOf(Shipped(), old));
  const Adapted adapted = Must(
      Adapt(Shipped(), owned.data(), {.keep = &keep, .new_classes = 1, .trainer = {.rank = 2}}));
  EXPECT_GE(AccuracyOf(adapted.model, later), 0.8F);
  EXPECT_GE(AccuracyOf(adapted.model, old), AccuracyOf(Shipped(), old) - 0.02F);
  EXPECT_EQ(AllWeights(Must(ApplyAdapter(Shipped(), adapted.adapter))), AllWeights(adapted.model));
  EXPECT_ERROR(Adapt(Shipped(), owned.data(), {.new_classes = 2}), "new class 5 has no example");
}

TEST(AdaptTest, LeavesTheOldLogitsAloneWithoutExamplesOfTheOldClasses) {
  Gestures owned({0, 0, 0, 0, 0, 5}, 0, 2), later({0, 0, 0, 0, 0, 40}, 0, 3);
  std::ranges::fill(owned.y, kClasses);
  std::ranges::fill(later.y, kClasses);
  const Gestures old({30, 30, 30, 30}, 0, 4);
  const Floats shipped = AllWeights(Must(WithNewClasses(Shipped(), 1)));
  for (const int rank : {0, 2}) {
    const Adapted adapted =
        Must(Adapt(Shipped(), owned.data(), {.new_classes = 1, .trainer = {.rank = rank}}));
    const Floats weights = AllWeights(adapted.model);
    int changed = 0;
    for (std::size_t i = 0; i < weights.size(); ++i) changed += weights[i] != shipped[i] ? 1 : 0;
    EXPECT_EQ(changed, kUnits + 1);  // A row and its bias.
    EXPECT_GE(AccuracyOf(adapted.model, later), 0.8F);
    EXPECT_GE(AccuracyOf(adapted.model, old), AccuracyOf(Shipped(), old) - 0.02F);
  }
}

TEST(AdaptTest, GivesUpANewClassThatWouldTakeOverAnOldOne) {
  const Gestures old({30, 30, 30, 30}, 0, 4), shipped_with({6, 6, 6, 6}, 0, 5);
  const float least = AccuracyOf(Shipped(), old) - 0.02F;
  // The shipped features hardly tell this curve from an old one, which only the reminders show.
  const Gestures alike({0, 0, 0, 0, 5}, 0, 2);
  EXPECT_GE(AccuracyOf(Must(Adapt(Shipped(), alike.data(), {.new_classes = 1})).model, old), least);

  Gestures owned({5}, 0, 2);
  std::ranges::fill(owned.y, kClasses);
  const DataSet keep = shipped_with.data();
  const Adapted adapted = Must(Adapt(Shipped(), owned.data(), {.keep = &keep, .new_classes = 1}));
  EXPECT_GE(AccuracyOf(adapted.model, old), least);
}

TEST(AdaptTest, IsNoBolderForWrongLabels) {
  for (int seed = 0; seed < 4; ++seed) {
    Gestures owned({3, 3, 3, 3}, 0, 10 + seed);
    for (const int i : {0, 4, 8}) owned.y[i] = (owned.y[i] + 1 + seed % 3) % kClasses;
    EXPECT_EQ(Must(Adapt(Shipped(), owned.data())).report.outcome, AdaptOutcome::kNoEvidence);
  }
}

TEST(AdaptTest, IgnoresTheScaleOfTheSampleWeights) {
  const Gestures owned({4, 4, 4}, kShift, 2);
  const auto adapt = [&](float scale) {
    Floats weights(owned.y.size(), scale);
    weights[0] *= 4;
    return AllWeights(Must(Adapt(Shipped(), owned.data().Weighted(weights))).model);
  };
  const Floats usual = adapt(1);
  EXPECT_NE(usual, AllWeights(Shipped()));
  EXPECT_EQ(adapt(0x1p-14F), usual);
  EXPECT_EQ(adapt(128), usual);
}

TEST(AdaptTest, TakesCopiesForNoFurtherEvidence) {
  const Gestures once({1, 1, 1, 1}, kShift, 2);
  Gestures often = once;
  for (int i = 0; i < 4; ++i) {
    often.x.insert(often.x.end(), once.x.begin(), once.x.end());
    often.y.insert(often.y.end(), once.y.begin(), once.y.end());
  }
  const AdaptReport report = Must(Adapt(Shipped(), often.data())).report;
  EXPECT_EQ(report.examples, 20U);
  EXPECT_EQ(report.folds, 4);
  EXPECT_LT(*report.accuracy_after, 1);

  const Gestures one({1}, kShift, 2);
  Floats x;
  for (int i = 0; i < 5; ++i) x.insert(x.end(), one.x.begin(), one.x.end());
  const std::vector<std::int32_t> y(5, 1);
  EXPECT_EQ(Must(Adapt(Shipped(), {5, x, y})).report.outcome, AdaptOutcome::kTooFewExamples);
}

TEST(AdaptTest, CountsAClassThatIsNeverAnExamplesCommonest) {
  const Floats x = RandomFloats(12 * kGesture);
  std::vector<std::int32_t> y(12 * kSteps);
  for (int i = 0; i < 12; ++i) y[i * kSteps + i % kSteps] = 1 + i % 2;
  const AdaptOptions options{.trainer = {.loss = Loss::kSparseCrossEntropy}};
  EXPECT_EQ(Must(Adapt(Tagger(kSteps), {12, x, y}, options)).report.classes_shown, 3);
}

TEST(AdaptTest, GrowsAFilesClassifierAndRefusesOtherEndings) {
  const Model loaded = LoadSource("tests/data/gru/k2_classifier_biases/model.tflite");
  EXPECT_EQ(Must(WithNewClasses(loaded, 3)).outputs()[0].shape.back(),
            loaded.outputs()[0].shape.back() + 3);
  const Model headless = BuildModel({1, kSteps, kFeatures}, [](TestGraph& g, TensorId x) {
    return Ids{Recurrent(g, x, kFeatures)[1]};
  });
  EXPECT_ERROR(WithNewClasses(headless, 1), "first output is a dense layer");
  EXPECT_ERROR(WithNewClasses(loaded, -1), "`new_classes` is -1");
}

TEST(AdaptTest, GuardsARegressionByItsLoss) {
  const Model model = BuildModel({1, kSteps, kFeatures}, [](TestGraph& g, TensorId x) {
    return Ids{Dense(g, Recurrent(g, x, kFeatures)[1], kUnits, 2)};
  });
  const Floats x = RandomFloats(60 * kGesture);
  Runner runner = Must(Runner::Prepare(model));
  const Floats noise = RandomFloats(120, 9);
  const auto targets = [&](float bias) {
    Floats y = RunAll(runner, x);
    for (std::size_t i = 0; i < y.size(); ++i) y[i] += bias + 0.2F * noise[i];
    return y;
  };
  const Floats shifted = targets(0.4F);
  const DataSet data(60, x, shifted);
  const Adapted adapted = Must(Adapt(model, data.Slice(0, 20)));
  EXPECT_FALSE(adapted.report.accuracy_before);
  EXPECT_LT(adapted.report.loss_after, adapted.report.loss_before / 3);
  EXPECT_LT(ScoreOf(adapted.model, data.Slice(20, 40)).loss,
            ScoreOf(model, data.Slice(20, 40)).loss / 3);

  // All that is left to learn here is the noise.
  const Floats noisy = targets(0);
  EXPECT_EQ(Must(Adapt(model, DataSet(60, x, noisy).Slice(0, 20))).report.outcome,
            AdaptOutcome::kNoEvidence);

  // Hedging towards a fifth of wrong targets would lower the mean loss.
  Floats partly_wrong = targets(0);
  for (std::size_t i = 0; i < partly_wrong.size(); ++i) partly_wrong[i] += i / 2 % 5 == 0 ? 3 : 0;
  EXPECT_EQ(Must(Adapt(model, DataSet(60, x, partly_wrong))).report.outcome,
            AdaptOutcome::kNoEvidence);
}

TEST(AdaptTest, TakesALabelAtEveryStepWithLengths) {
  const Model model = Tagger(kSteps);
  const Floats x = RandomFloats(40 * kGesture);
  std::vector<std::int32_t> y(40 * kSteps);
  std::vector<std::int32_t> lengths(40);
  for (std::size_t i = 0; i < y.size(); ++i) {
    lengths[i / kSteps] = static_cast<int>(3 + i / kSteps % 4);
    y[i] = (x[i * kFeatures] > 0 ? 1 : 0) + (x[i * kFeatures + 1] > 0 ? 2 : 0);
  }
  const ConstBuffer inputs[] = {x}, labels[] = {y};
  const DataSet data(40, inputs, labels, lengths);
  const TrainerOptions options{.loss = Loss::kSparseCrossEntropy, .variable_lengths = true};
  const Adapted adapted = Must(Adapt(model, data.Slice(0, 30), {.trainer = options}));
  EXPECT_GT(*ScoreOf(adapted.model, data.Slice(30, 10), options).accuracy,
            *ScoreOf(model, data.Slice(30, 10), options).accuracy + 0.2F);
}

TEST(AdaptTest, AppliesAnAdapterOfVersion1) {
  const std::string folder = "tests/data/gru/k2_classifier_biases/";
  const Bytes adapter = ReadSourceFile("tests/data/frozen/v1.adapter");
  const Model model = Must(ApplyAdapter(LoadSource(folder + "model.tflite"), adapter.view()));
  Runner runner = Must(Runner::Prepare(model));
  ExpectNear(RunAll(runner, ReadFloats(folder + "input_0.npy")),
             ReadFloats("tests/data/frozen/v1_adapter_y.npy"));
}

TEST(AdaptTest, NamesWhatIsWrong) {
  Gestures owned({2, 2}, kShift, 2);
  EXPECT_ERROR(Adapt(Shipped(), owned.data().Slice(0, 0)), "the data has no samples");
  EXPECT_ERROR(Adapt(Shipped(), owned.data(), {.trainer = {.trainable = "none"}}),
               "no parameter is trainable");
  EXPECT_ERROR(Adapt(Shipped(), owned.data(), {.trainer = {.stream = true}}),
               "cannot be a `stream`");
  const Model bare = BuildModel(
      {1, kGesture}, [](TestGraph& g, TensorId x) { return Ids{g.Op(OpCode::kSoftmax, {x})}; });
  EXPECT_ERROR(Adapt(bare, owned.data()), "the model has no parameters to train");

  Gestures wrong = owned;
  wrong.y[3] = kClasses;
  EXPECT_ERROR(Adapt(Shipped(), wrong.data()),
               "sample 3: label 4 is outside the model's 4 classes");
  const DataSet keep = wrong.data();
  EXPECT_ERROR(Adapt(Shipped(), owned.data(), {.keep = &keep}), "`keep`: sample 3: label 4");
  std::fill(wrong.y.begin(), wrong.y.end(), -1);
  EXPECT_ERROR(Adapt(Shipped(), wrong.data()), "no sample has a label");
  owned.x[2 * kGesture] = NAN;
  EXPECT_ERROR(Adapt(Shipped(), owned.data()),
               "sample 2: the shipped model's loss on it is not finite");
}

}  // namespace
}  // namespace rondo::testing
