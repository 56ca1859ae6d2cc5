// Whole runs: validation, schedules, checkpoints and the file's own settings.

#include <cmath>

#include "loaders/circle/training_metadata.h"
#include "sdk/model_access.h"
#include "tests/sdk/models.h"

namespace rondo::testing {
namespace {

constexpr int kFitSteps = 5;
constexpr int kSamples = 10;

class FitTest : public ::testing::Test {
 protected:
  std::vector<std::byte> CheckpointOf(const Trainer& trainer) {
    std::vector<std::byte> bytes(trainer.checkpoint_bytes());
    EXPECT_OK(trainer.SaveCheckpoint(bytes));
    return bytes;
  }

  Model model_ = Classifier(kFitSteps);
  Floats x_ = RandomFloats(kSamples * kFitSteps * kFeatures);
  std::vector<std::int32_t> y_ = RandomLabels(kSamples);
  DataSet data_{kSamples, x_, y_};
};

struct Watcher final : FitObserver {
  explicit Watcher(std::function<bool(const Progress&)> callback) : watch(std::move(callback)) {}
  bool OnStep(const Progress& progress) override { return watch(progress); }
  bool OnEpoch(const Progress& progress) override { return watch(progress); }
  std::function<bool(const Progress&)> watch;
};

TEST_F(FitTest, TheSeedSettlesTheResult) {
  const auto weights = [&](std::uint64_t seed) {
    Trainer trainer = Must(Trainer::Prepare(model_, {.batch_size = 3}));
    EXPECT_OK(trainer.Fit(data_, {.epochs = 2, .seed = seed}));
    return WeightsOf(trainer);
  };
  EXPECT_EQ(weights(1), weights(1));
  EXPECT_NE(weights(1), weights(2));
}

TEST_F(FitTest, AnEpochsLossWeighsItsShortLastBatchRightly) {
  Trainer trainer = Must(Trainer::Prepare(model_, {.learning_rate = 0, .batch_size = 4}));
  const Metrics expected = Must(trainer.Evaluate(data_.Shuffled(5)));
  const Metrics found = Must(trainer.Fit(data_, {.epochs = 1})).progress.training;
  EXPECT_NEAR(found.loss, expected.loss, 1e-6);
  EXPECT_EQ(found.accuracy, expected.accuracy);
}

TEST_F(FitTest, TheScheduleSpansTheFit) {
  Trainer trainer = Must(Trainer::Prepare(
      model_, {.learning_rate = 1e-3F, .batch_size = 5, .schedule = {Decay::kLinear, 2}}));
  Floats rates;
  Watcher watcher([&](const Progress& progress) {
    return rates.push_back(progress.learning_rate * 1000), true;
  });
  ASSERT_OK(trainer.Fit(data_, {.epochs = 3, .observer = &watcher}));
  ExpectNear(rates, {0.5, 1, 1, 0.75, 0.5, 0.25});
}

TEST_F(FitTest, KeepsTheStartingWeightsIfTrainingOnlyHurts) {
  // The validation labels are what the model predicts already; the training labels never are.
  Runner runner = Must(Runner::Prepare(model_));
  const Floats scores = RunAll(runner, x_);
  std::vector<std::int32_t> own;
  for (auto row = scores.begin(); row != scores.end(); row += kClasses)
    own.push_back(std::max_element(row, row + kClasses) - row);
  for (int i = 0; i < kSamples; ++i) y_[i] = (own[i] + 1) % kClasses;
  const DataSet validation(kSamples, x_, own);
  Trainer trainer = Must(Trainer::Prepare(model_, {.learning_rate = 0.03F, .keep_best = true}));
  const Floats start = WeightsOf(trainer);
  const FitReport report =
      Must(trainer.Fit(data_, {.epochs = 20, .validation = &validation, .patience = 3}));
  EXPECT_EQ(report.end, FitEnd::kStoppedEarly);
  EXPECT_EQ(report.progress.epoch, 3);
  EXPECT_EQ(report.progress.best_epoch, 0);
  EXPECT_EQ(WeightsOf(trainer), start);
  EXPECT_EQ(Must(trainer.Evaluate(validation)).accuracy, 1);
  EXPECT_ERROR(trainer.Fit(data_), "need validation data");
}

TEST_F(FitTest, SkipsBatchesThatAreNotFinite) {
  Trainer trainer = Must(Trainer::Prepare(model_, {.batch_size = 2}));
  x_[0] = NAN;
  const Progress progress = Must(trainer.Fit(data_, {.epochs = 2})).progress;
  EXPECT_EQ(progress.skipped, 2);
  EXPECT_EQ(progress.step, 8);
  EXPECT_ERROR(trainer.Fit(data_.Slice(0, 1)),
               "every batch of epoch 1 failed: the loss is not finite");
  EXPECT_OK(trainer.ToModel());
}

TEST_F(FitTest, ResumingAfterEveryStepEqualsAnUnbrokenRun) {
  for (const bool stream : {false, true}) {
    const TrainerOptions options{.learning_rate = 0.05F,
                                 .batch_size = 3,
                                 .schedule = {Decay::kCosine, 2},
                                 .stream = stream,
                                 .keep_best = true};
    const DataSet validation = data_.Slice(7, 3);
    FitOptions fit{.epochs = 4, .seed = 9, .validation = &validation};
    Trainer unbroken = Must(Trainer::Prepare(model_, options));
    const Progress expected = Must(unbroken.Fit(data_, fit)).progress;

    Watcher interrupter([](const Progress&) { return false; });
    fit.observer = &interrupter;
    std::vector<std::byte> checkpoint;
    for (int restarts = 0;; ++restarts) {
      Trainer trainer = Must(Trainer::Prepare(model_, options));
      if (restarts > 0) {
        ASSERT_OK(trainer.RestoreCheckpoint(checkpoint));
      }
      const FitReport report = Must(trainer.Fit(data_, fit));
      checkpoint = CheckpointOf(trainer);
      if (report.end == FitEnd::kInterrupted) continue;
      EXPECT_EQ(restarts, 16);
      EXPECT_EQ(report.progress.training.loss, expected.training.loss);
      EXPECT_EQ(checkpoint, CheckpointOf(unbroken));
      break;
    }
  }
}

TEST_F(FitTest, ABadCheckpointIsNamedAndChangesNothing) {
  Trainer trainer = Must(Trainer::Prepare(model_));
  ASSERT_OK(trainer.Step(data_));
  const std::vector<std::byte> good = CheckpointOf(trainer);
  ASSERT_OK(trainer.Step(data_));
  const std::vector<std::byte> present = CheckpointOf(trainer);
  for (std::size_t at = 0; at < good.size(); at += at < 256 ? 1 : 97) {
    std::vector<std::byte> damaged = good;
    damaged[at] ^= std::byte{0x10};
    ASSERT_FALSE(trainer.RestoreCheckpoint(damaged).ok()) << at;
    ASSERT_FALSE(trainer.RestoreCheckpoint(std::span(good).first(at)).ok()) << at;
  }
  EXPECT_ERROR(trainer.RestoreCheckpoint(std::span(good).first(500)), "truncated");
  EXPECT_ERROR(trainer.RestoreCheckpoint(Must(model_.Save())), "not a Rondo checkpoint");
  EXPECT_EQ(CheckpointOf(trainer), present);

  EXPECT_ERROR(Must(Trainer::Prepare(Must(trainer.ToModel()))).RestoreCheckpoint(good),
               "belongs to another model");
  EXPECT_ERROR(Must(Trainer::Prepare(model_, {.trainable = "last:1"})).RestoreCheckpoint(good),
               "other trainable parameters");
  EXPECT_ERROR(
      Must(Trainer::Prepare(model_, {.optimizer = Optimizer::kAdamW})).RestoreCheckpoint(good),
      "setting of: optimizer");
  EXPECT_OK(Must(Trainer::Prepare(model_, {.memory_budget = 8000})).RestoreCheckpoint(good));
}

TEST(MetadataTest, GivesTheDefaultsAndSurvivesTraining) {
  Graph graph =
      ModelAccess::GraphOf(LoadSource("tests/data/gru/k2_classifier_biases/model.tflite"));
  SetTrainingMetadata(graph, {.learning_rate = 0.5F,
                              .loss = TrainingMetadata::Loss::kMse,
                              .epochs = 7,
                              .batch_size = 3,
                              .trainable = {false, false, false, false, true, true}});
  const Model original = ModelAccess::Wrap(graph, nullptr);
  const std::vector<std::byte> file =
      Must(Must(Must(Trainer::Prepare(original, {.add_biases = true})).ToModel()).Save());
  const Model model = Must(Model::Load(file));
  const TrainerOptions options = Must(TrainerOptions::For(model));
  EXPECT_EQ(options.optimizer, Optimizer::kSgd);
  EXPECT_EQ(options.loss, Loss::kMse);
  EXPECT_EQ(options.learning_rate, 0.5F);
  EXPECT_EQ(options.batch_size, 3);
  EXPECT_EQ(options.trainable, "dense_0");
  EXPECT_EQ(Must(FitOptions::For(model)).epochs, 7);
}

}  // namespace
}  // namespace rondo::testing
