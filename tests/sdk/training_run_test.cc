// The guards of a whole run on files.

#include "rondo/training_run.h"

#include <algorithm>

#include "rondo/host.h"
#include "rondo/rondo.h"
#include "tests/sdk/scratch_folder.h"

namespace rondo::testing {
namespace {

class TrainingRunTest : public ScratchFolder {
 protected:
  static constexpr int kCount = 8;

  struct StopAt final : FitObserver {
    explicit StopAt(std::int64_t last) : step(last) {}
    bool OnStep(const Progress& progress) override { return progress.step != step; }
    bool OnEpoch(const Progress& progress) override { return OnStep(progress); }
    std::int64_t step;
  };

  void SetUp() override {
    ScratchFolder::SetUp();
    ASSERT_OK(SaveModel(Classifier(kSteps), "model.circle"));
  }

  // Three epochs of two steps.
  Result<TrainingRunReport> Train(const TrainingRunOptions& options, float rate = 0.01F,
                                  std::int64_t stop_at = -1) {
    Trainer trainer = Must(Trainer::Prepare(Must(LoadModel("model.circle")),
                                            {.learning_rate = rate, .batch_size = 4}));
    StopAt observer(stop_at);
    return FitAndSave(trainer, data_, {.epochs = 3, .observer = &observer}, options);
  }
  float LossOf(const std::string& path) {
    return Must(
               Must(Trainer::Prepare(Must(LoadModel(path)), {.trainable = "none"})).Evaluate(data_))
        .loss;
  }

  Floats x_ = RandomFloats(kCount * kSteps * kFeatures);
  std::vector<std::int32_t> y_ = RandomLabels(kCount);
  DataSet data_{kCount, x_, y_};
};

TEST_F(TrainingRunTest, ReportsTheLossesOfBothFiles) {
  const TrainingRunReport report = Must(Train({.output = "tuned.tflite"}));
  EXPECT_NEAR(report.loss, LossOf("tuned.tflite"), 1e-5);
  EXPECT_NEAR(report.original_loss, LossOf("model.circle"), 1e-5);
  EXPECT_LT(report.loss, report.original_loss);
  EXPECT_THAT(Names(), ::testing::ElementsAre("model.circle", "tuned.tflite"));
}

TEST_F(TrainingRunTest, AWorseModelIsAnErrorAndReplacesNothing) {
  const std::string model = Read("model.circle");
  for (const char* output : {"model.circle", "tuned.circle"})
    EXPECT_ERROR(Train({.output = output, .checkpoint = "run"}, 30).status(), "it is worse than");
  EXPECT_EQ(Read("model.circle"), model);
  EXPECT_THAT(Names(), ::testing::ElementsAre("model.circle", "run"));
  const TrainingRunReport forced = Must(Train(
      {.output = "tuned.circle", .checkpoint = "run", .resume = true, .allow_worse = true}, 30));
  EXPECT_GT(forced.loss, forced.original_loss);
  EXPECT_OK(Train({.output = "same.tflite"}, 0).status());
}

TEST_F(TrainingRunTest, SamplesWithoutAFiniteLossHideNoDivergence) {
  x_[0] = NAN;
  EXPECT_ERROR(Train({.output = "tuned.circle"}, 30).status(), "it is worse than");
  const TrainingRunReport report = Must(Train({.output = "tuned.circle"}));
  data_ = data_.Slice(1, kCount);
  EXPECT_NEAR(report.loss, LossOf("tuned.circle"), 1e-5);
}

TEST_F(TrainingRunTest, OnlyTheCheckpointOfAFinishedRunIsReplaced) {
  TrainingRunOptions options{.output = "tuned.circle", .checkpoint = "run"};
  // Also after its last step, a run has not finished until it has saved its model.
  for (const int step : {1, 2, 6}) {
    EXPECT_EQ(Must(Train(options, 0.01F, step)).fit.end, FitEnd::kInterrupted);
    const std::string checkpoint = Read("run");
    EXPECT_ERROR(Train(options).status(), "has not finished");
    EXPECT_EQ(Read("run"), checkpoint);
    EXPECT_OK(Train({.output = "tuned.circle", .checkpoint = "run", .resume = true}).status());
  }
  Write("run", Read("run").substr(0, 100));
  EXPECT_ERROR(Train(options).status(), "has not finished");
  EXPECT_ERROR(SaveCheckpoint(Must(Trainer::Prepare(Classifier(kSteps))), "model.circle"),
               "not a Rondo checkpoint");
}

TEST_F(TrainingRunTest, ARunCutOffAsItReplacesItsModelGoesOnFromEitherFile) {
  struct Protect final : FitObserver {
    bool OnEpoch(const Progress& /*progress*/) override {
      std::filesystem::permissions("model.circle", std::filesystem::perms::owner_read);
      return true;
    }
  } protect;
  ASSERT_OK(Train({.output = "result.circle"}).status());
  const std::string files[] = {Read("model.circle"), Read("result.circle")};
  TrainingRunOptions options{.output = "model.circle", .checkpoint = "run"};
  Trainer trainer = Must(
      Trainer::Prepare(Must(LoadModel("model.circle")), {.learning_rate = 0.01F, .batch_size = 4}));
  EXPECT_ERROR(FitAndSave(trainer, data_, {.epochs = 3, .observer = &protect}, options).status(),
               "read-only");
  std::filesystem::permissions("model.circle", std::filesystem::perms::owner_all);
  EXPECT_ERROR(Train(options).status(), "has not finished");

  const std::string checkpoint = Read("run");
  options.resume = true;
  for (const std::string& file : files) {
    Write("model.circle", file);
    Write("run", checkpoint);
    ASSERT_OK(Train(options).status());
    EXPECT_EQ(LossOf("model.circle"), LossOf("result.circle"));
  }
}

TEST_F(TrainingRunTest, AnInterruptionSavesToANameThatIsFree) {
  Write("tuned.circle.checkpoint", "notes");
  EXPECT_EQ(Must(Train({.output = "tuned.circle"}, 0.01F, 1)).checkpoint,
            "tuned.circle.2.checkpoint");
  const Destination rival = Must(Destination::Claim("tuned.circle.3.checkpoint"));
  const std::string second = Must(Train({.output = "tuned.circle"}, 0.01F, 3)).checkpoint;
  EXPECT_EQ(second, "tuned.circle.4.checkpoint");
  EXPECT_EQ(Read("tuned.circle.checkpoint"), "notes");
  ASSERT_OK(Train({.output = "tuned.circle", .checkpoint = second, .resume = true}).status());
  ASSERT_OK(Train({.output = "unbroken.circle"}).status());
  EXPECT_EQ(Read("tuned.circle"), Read("unbroken.circle"));
}

TEST_F(TrainingRunTest, TheLogReplacesOnlyALogOfOurs) {
  const TrainingRunOptions options{.output = "tuned.circle", .log = "log"};
  ASSERT_OK(Train(options).status());
  const std::string ours = Read("log");
  EXPECT_EQ(std::count(ours.begin(), ours.end(), '\n'), 3);
  for (const std::string& text : {ours, ours + R"({"epoch":4,"lo)", ours + R"({"ep)"}) {
    Write("log", text);
    ASSERT_OK(Train(options).status());
    EXPECT_EQ(Read("log"), ours);
  }
  for (const std::string& text :
       std::vector<std::string>{"notes", "notes\n", ours + "a remark\n", ours + "a remark",
                                "{\"epoch\": 1, \"loss\": 0.5}\n", R"({"epoch":1,"loss":0.5})"}) {
    Write("log", text);
    EXPECT_ERROR(Train(options).status(), "not a log of Rondo's");
    EXPECT_EQ(Read("log"), text);
  }
}

TEST_F(TrainingRunTest, NoFileServesTwoPurposesOrTwoRuns) {
  Write("data.circle", "");
  for (const TrainingRunOptions& options :
       std::vector<TrainingRunOptions>{{.output = "data.circle", .inputs = {"./data.circle"}},
                                       {.output = "a.circle", .checkpoint = "a.circle"},
                                       {.output = "a.circle", .checkpoint = "model.circle"},
                                       {.output = "a.circle", .checkpoint = "b", .log = "b"}})
    EXPECT_ERROR(Train(options).status(), "named for two purposes");
  for (const char* name : {"a.circle", "b", "c"}) {
    const Destination rival = Must(Destination::Claim(name));
    EXPECT_ERROR(Train({.output = "a.circle", .checkpoint = "b", .log = "c"}).status(),
                 "another run is using it");
  }
  EXPECT_THAT(Names(), ::testing::ElementsAre("data.circle", "model.circle"));
}

TEST_F(TrainingRunTest, TheCApiRunsTheSame) {
  const TrainingRunReport expected = Must(Train({.output = "expected.circle"}));
  const rondo_const_buffer input = {RONDO_FLOAT32, x_.data(), x_.size()};
  const rondo_const_buffer target = {RONDO_INT32, y_.data(), y_.size()};
  const rondo_data data = {sizeof data, kCount, &input, 1, &target, 1};
  const rondo_trainer_options settings = {
      .struct_size = sizeof settings, .learning_rate = 0.01F, .batch_size = 4};
  const rondo_training_run_options files = {.struct_size = sizeof files, .output = "c.circle"};
  rondo_fit_options fit = {.struct_size = sizeof fit, .epochs = 3, .data_id = 7};
  rondo_model* model = nullptr;
  rondo_trainer* trainer = nullptr;
  rondo_training_run_report report;
  rondo_error error = {};
  ASSERT_EQ(rondo_model_load_file("model.circle", nullptr, &model, &error), RONDO_OK);
  ASSERT_EQ(rondo_trainer_prepare(model, &settings, &trainer, &error), RONDO_OK);
  const auto run = [&] {
    return rondo_trainer_fit_and_save(trainer, &data, &fit, &files, &report, &error);
  };

  fit.on_step = [](void*, const rondo_progress*) { return false; };
  EXPECT_EQ(run(), RONDO_OK);
  EXPECT_STREQ(report.checkpoint, "c.circle.checkpoint");
  fit.on_step = nullptr;
  // The first release's struct ends before data_id, which is then 0 whatever lies there.
  fit.struct_size = offsetof(rondo_fit_options, data_id);
  EXPECT_EQ(run(), RONDO_INVALID_ARGUMENT);
  EXPECT_THAT(error.message, ::testing::HasSubstr("other data"));
  fit.struct_size = sizeof fit;
  EXPECT_EQ(run(), RONDO_OK) << error.message;
  EXPECT_EQ(report.loss, expected.loss);
  EXPECT_EQ(Read("c.circle"), Read("expected.circle"));
  rondo_trainer_free(trainer);
  rondo_model_free(model);
}

// The constants are those of torch.optim's constructors.
TEST_F(TrainingRunTest, EachOptimizerHasTorchsDefaults) {
  const auto weights = [&](const TrainerOptions& options) {
    Trainer trainer = Must(Trainer::Prepare(Classifier(kSteps), options));
    EXPECT_OK(trainer.Fit(data_, {.epochs = 3}));
    EXPECT_EQ(trainer.progress().learning_rate, options.rate());
    return WeightsOf(trainer);
  };
  for (const auto& [optimizer, rate, decay] :
       {std::tuple(Optimizer::kSgd, 1e-3F, 0.0F), std::tuple(Optimizer::kAdam, 1e-3F, 0.0F),
        std::tuple(Optimizer::kAdamW, 1e-3F, 1e-2F),
        std::tuple(Optimizer::kRmsProp, 1e-2F, 0.0F)}) {
    TrainerOptions defaults;
    defaults.optimizer = optimizer;
    EXPECT_EQ(defaults.rate(), rate);
    EXPECT_EQ(weights(defaults), weights({.optimizer = optimizer,
                                          .learning_rate = rate,
                                          .momentum = 0,
                                          .weight_decay = decay,
                                          .beta1 = 0.9F,
                                          .beta2 = 0.999F,
                                          .epsilon = 1e-8F}));
  }
  EXPECT_EQ((TrainerOptions{.optimizer = Optimizer::kRmsProp, .learning_rate = 1e-3F}).rate(),
            1e-3F);
  EXPECT_FLOAT_EQ(TrainerOptions().learning_rate, 1e-3F);
}

}  // namespace
}  // namespace rondo::testing
