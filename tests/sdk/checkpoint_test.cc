// What a checkpoint belongs to, and the formats that stay readable.

#include "sdk/training/checkpoint.h"

#include "sdk/host/model_files.h"
#include "sdk/model_access.h"
#include "tests/sdk/models.h"

namespace rondo::testing {
namespace {

using Buffer8 = std::vector<std::byte>;

Buffer8 Snapshot(const Trainer& trainer) {
  Buffer8 bytes(trainer.checkpoint_bytes());
  EXPECT_OK(trainer.SaveCheckpoint(bytes));
  return bytes;
}

struct StopAtStep final : FitObserver {
  explicit StopAtStep(int step) : last(step) {}
  bool OnStep(const Progress& progress) override { return progress.step != last; }
  bool OnEpoch(const Progress& progress) override { return progress.step != last; }
  int last;
};

TEST(Checkpoints, BelongToEveryOpAttributeAndConstantOfTheModel) {
  struct Variant {
    float offset = 1;
    OpCode activation = OpCode::kLeakyRelu;
    float slope = 0.1F;
    int reversed_axis = 1;
    bool reset_after = true;
  };
  const auto build = [](const Variant& v) {
    return BuildModel({1, 3, kFeatures}, [&](TestGraph& g, TensorId x) {
      x = g.Op(OpCode::kReverse,
               {g.Op(OpCode::kSub, {x, g.Float(v.offset)}), g.Ints({v.reversed_axis})});
      x = v.activation == OpCode::kLeakyRelu ? g.Op(v.activation, {x}, LeakyReluAttributes{v.slope})
                                             : g.Op(v.activation, {x});
      return Ids{Recurrent(g, x, kFeatures, OpCode::kGru,
                           {.batch_first = true, .reset_after = v.reset_after})[0]};
    });
  };
  const Buffer8 file = Must(build({}).Save());
  for (const Model& model : {build({}), Must(Model::Load(file))}) {
    const Buffer8 checkpoint = Snapshot(Must(Trainer::Prepare(model)));
    // In memory and in a file it is one model.
    for (const Model& same : {build({}), Must(Model::Load(file)), Must(Model::LoadFused(file))})
      EXPECT_OK(Must(Trainer::Prepare(same)).RestoreCheckpoint(checkpoint));
    for (const Variant& other :
         {Variant{.offset = 2}, Variant{.activation = OpCode::kTanh}, Variant{.slope = 0.2F},
          Variant{.reversed_axis = 2}, Variant{.reset_after = false}}) {
      const Buffer8 other_file = Must(build(other).Save());
      for (const Model& changed : {build(other), Must(Model::Load(other_file))})
        EXPECT_ERROR(Must(Trainer::Prepare(changed)).RestoreCheckpoint(checkpoint),
                     "another model");
    }
  }
}

// The run of tests/data/frozen/v1.checkpoint and v2.checkpoint, which were saved at step 7.
class FrozenRunTest : public ::testing::Test {
 protected:
  Trainer TrainerOf(const Model& model, const char* trainable = "dense_0,*/input_bias") const {
    return Must(Trainer::Prepare(model, {.loss = Loss::kCrossEntropy,
                                         .learning_rate = 0.01F,
                                         .batch_size = 4,
                                         .trainable = trainable}));
  }
  Trainer StoppedAt(int step, const Model& model, const char* trainable) const {
    Trainer trainer = TrainerOf(model, trainable);
    StopAtStep stop(step);
    EXPECT_OK(trainer.Fit(data_, {.epochs = 4, .seed = 5, .observer = &stop}));
    return trainer;
  }
  float FinalLoss(Trainer& trainer) const {
    EXPECT_OK(trainer.Fit(data_, {.epochs = 4, .seed = 5}));
    return Must(trainer.Evaluate(data_)).loss;
  }

  const std::string folder_ = "tests/data/gru/k2_classifier_biases/";
  const Bytes file_ = ReadSourceFile(folder_ + "model.tflite");
  const Model model_ = Must(Model::Load(file_.view()));
  const Model unfused_ = Must(Model::Load(file_.view(), {.fuse = false}));
  const Floats x_ = ReadFloats(folder_ + "train_x.npy");
  const Floats y_ = ReadFloats(folder_ + "train_y.npy");
  const DataSet data_{12, x_, y_};
};

TEST_F(FrozenRunTest, EveryVersionStillResumes) {
  Trainer unbroken = TrainerOf(model_);
  FinalLoss(unbroken);
  for (const char* version : {"v1", "v2"}) {
    SCOPED_TRACE(version);
    const Bytes checkpoint = ReadSourceFile(Format("tests/data/frozen/%s.checkpoint", version));
    Trainer resumed = TrainerOf(model_);
    const std::size_t allocations = AllocationCount();
    const Status status = resumed.RestoreCheckpoint(checkpoint.view());
    EXPECT_EQ(AllocationCount(), allocations);
    ASSERT_OK(status);
    EXPECT_EQ(resumed.progress().step, 7);
    EXPECT_ERROR(resumed.Fit(data_, {.epochs = 4, .seed = 5, .data_id = 1}), "other data");
    EXPECT_ERROR(resumed.Fit(data_, {.epochs = 4, .seed = 6}), "another seed");
    FinalLoss(resumed);
    ExpectNear(WeightsOf(resumed), WeightsOf(unbroken));
    EXPECT_ERROR(TrainerOf(Must(unbroken.ToModel())).RestoreCheckpoint(checkpoint.view()),
                 "another model");
  }
}

TEST_F(FrozenRunTest, ARunGoesOnHoweverItsFileIsFused) {
  Trainer unbroken = TrainerOf(model_, "all");
  const float expected = FinalLoss(unbroken);
  for (const auto& [from, to] : {std::pair(&model_, &unfused_), std::pair(&unfused_, &model_)}) {
    const Buffer8 checkpoint = Snapshot(StoppedAt(7, *from, "all"));
    Trainer resumed = TrainerOf(*to, "all");
    ASSERT_OK(resumed.RestoreCheckpoint(checkpoint));
    EXPECT_NEAR(FinalLoss(resumed), expected, 1e-5);
    EXPECT_ERROR(TrainerOf(*to, "last:1").RestoreCheckpoint(checkpoint), "other trainable");
  }
  // The name is the same, and the weights are not.
  EXPECT_ERROR(
      TrainerOf(unfused_, "dense_0").RestoreCheckpoint(Snapshot(TrainerOf(model_, "dense_0"))),
      "other trainable");
}

TEST_F(FrozenRunTest, AFinishedRunGoesOnFromTheFileThatItSaved) {
  Trainer unbroken = TrainerOf(model_, "all");
  FinalLoss(unbroken);
  const Trainer first = StoppedAt(6, model_, "all");
  const Bytes saved = Bytes::Own(Must(EncodeModel(Must(first.ToModel()), FileFormat::kTflite)));
  Buffer8 checkpoint = Snapshot(first);
  Trainer resumed = TrainerOf(Must(DecodeModel(saved, "", {})), "all");
  EXPECT_ERROR(resumed.RestoreCheckpoint(checkpoint), "another model");
  ASSERT_OK(NoteSavedFile(checkpoint, saved.view()));
  EXPECT_FALSE(Must(SummarizeCheckpoint(checkpoint)).finished);
  ASSERT_OK(MarkRunFinished(checkpoint));
  EXPECT_TRUE(Must(SummarizeCheckpoint(checkpoint)).finished);
  ASSERT_OK(resumed.RestoreCheckpoint(checkpoint));
  FinalLoss(resumed);
  ExpectNear(WeightsOf(resumed), WeightsOf(unbroken));
}

TEST_F(FrozenRunTest, Version1GoesOnFromTheFileThatItSaved) {
  const Bytes checkpoint = ReadSourceFile("tests/data/frozen/v1.checkpoint");
  Trainer trainer = TrainerOf(model_);
  ASSERT_OK(trainer.RestoreCheckpoint(checkpoint.view()));
  EXPECT_OK(TrainerOf(Must(trainer.ToModel())).RestoreCheckpoint(checkpoint.view()));
}

// The command of the first release saved it after two epochs, with the cell as two dense layers.
TEST(Checkpoints, Version1ResumesInALayerThatHasSinceBeenFused) {
  if (!ReadsOnnx()) GTEST_SKIP();
  const Model model =
      Must(DecodeModel(ReadSourceFile("tests/data/parameters/admitting_gru.onnx"), "", {}));
  const Floats x = ReadFloats("tests/data/parameters/x.npy");
  const Floats y = ReadFloats("tests/data/parameters/y.npy");
  const Bytes checkpoint = ReadSourceFile("tests/data/frozen/v1_admitting_gru.checkpoint");
  const TrainerOptions options{.loss = Loss::kMse, .learning_rate = 0.01F, .batch_size = 4};
  const FitOptions fit{
      .epochs = 4, .seed = 3, .data_id = Must(SummarizeCheckpoint(checkpoint.view())).data_id};
  Trainer unbroken = Must(Trainer::Prepare(model, options));
  ASSERT_OK(unbroken.Fit({6, x, y}, fit));
  Trainer resumed = Must(Trainer::Prepare(model, options));
  ASSERT_OK(resumed.RestoreCheckpoint(checkpoint.view()));
  EXPECT_EQ(resumed.progress().epoch, 2);
  // What it saves from there resumes too.
  Trainer again = Must(Trainer::Prepare(model, options));
  ASSERT_OK(again.RestoreCheckpoint(Snapshot(resumed)));
  for (Trainer* trainer : {&resumed, &again}) {
    ASSERT_OK(trainer->Fit({6, x, y}, fit));
    for (const char* name : {"W", "dense_1/weights"}) {
      Floats found(name[0] == 'W' ? 36 : 48);
      Floats expected = found;
      ASSERT_OK(trainer->ReadParameter(name, found));
      ASSERT_OK(unbroken.ReadParameter(name, expected));
      ExpectNear(found, expected);
    }
  }
  Trainer other = Must(Trainer::Prepare(model, {.loss = Loss::kMse, .batch_size = 4}));
  EXPECT_ERROR(other.RestoreCheckpoint(checkpoint.view()), "setting of: learning rate");
  EXPECT_EQ(other.parameters()[0].name, "gru_0/input_weights");
}

}  // namespace
}  // namespace rondo::testing
