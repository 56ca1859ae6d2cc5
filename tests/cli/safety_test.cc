// Everyday mistakes with the command's files, which must lose nothing.

#include <chrono>
#include <csignal>
#include <thread>

#include "tests/cli/command_fixture.h"

namespace rondo::testing {
namespace {

class Safety : public CommandFixture {
 protected:
  void SetUp() override {
    CommandFixture::SetUp();
    Bring("gru/k2_classifier_biases/model.tflite", "model.tflite");
    Bring("gru/k2_classifier_biases/train_x.npy", "x.npy");
    Bring("gru/k2_classifier_biases/train_y.npy", "y.npy");
  }

  void Bring(const std::string& source, const std::string& name) const {
    const Bytes bytes = ReadSourceFile("tests/data/" + source);
    Write(name, {reinterpret_cast<const char*>(bytes.data()), bytes.size()});
  }
  static double NumberIn(const std::string& json, const std::string& key) {
    return std::stod(json.substr(json.find('"' + key + "\":") + key.size() + 3));
  }

  const std::string data_ = " --x=x.npy --y=y.npy ";
};

TEST_F(Safety, ADivergedRunReplacesNothing) {
  const std::string model = Read("model.tflite");
  const std::string train = "train model.tflite --output=model.tflite --learning_rate=30" + data_;
  const Outcome outcome = Finish(Start(train));
  EXPECT_EQ(outcome.status, 2);
  EXPECT_THAT(outcome.err, ::testing::HasSubstr("worse than the model that came in"));
  EXPECT_EQ(Read("model.tflite"), model);
  Succeed(train + "--allow_worse");
  EXPECT_NE(Read("model.tflite"), model);
}

TEST_F(Safety, ARunThatReplacedItsModelGoesOnFromThatFile) {
  Succeed("train model.tflite --output=unbroken.tflite --epochs=3" + data_);
  const std::string train = "train model.tflite --output=model.tflite --checkpoint=run --resume";
  for (const char* epochs : {"1", "2", "3"}) Succeed(train + data_ + "--epochs=" + epochs);
  EXPECT_EQ(NumberIn(Succeed("eval model.tflite --json" + data_), "loss"),
            NumberIn(Succeed("eval unbroken.tflite --json" + data_), "loss"));
}

TEST_F(Safety, ACheckpointOfTheFirstReleaseResumesOnItsOwnDataAlone) {
  Bring("parameters/admitting_gru.onnx", "model.onnx");
  if (Finish(Start("inspect model.onnx")).err.find("RONDO_ONNX") != std::string::npos) GTEST_SKIP();
  Bring("parameters/x.npy", "x.npy");
  Bring("parameters/y.npy", "y.npy");
  Bring("frozen/v1_admitting_gru.checkpoint", "run");
  std::string other = Read("x.npy");
  other[other.size() - 3] ^= 1;
  Write("other.npy", other);
  const std::string train =
      "train model.onnx --y=y.npy --output=tuned.circle --loss=mse --learning_rate=0.01 "
      "--batch_size=4 --seed=3 --checkpoint=run --resume ";
  ExpectRefusal(train + "--x=other.npy --epochs=3", "other data");
  Succeed(train + "--x=x.npy --epochs=3");
  EXPECT_THAT(Read("err"), ::testing::HasSubstr("after 2 epochs"));
  Succeed(train + "--x=x.npy --epochs=4");
  ExpectRefusal(train + "--x=other.npy --epochs=5", "other data");
}

TEST_F(Safety, TheReportedLossIsThatOfTheRoundedFile) {
  Succeed("convert model.tflite int8.tflite --quantize=int8");
  const std::string report = Succeed(
      "train int8.tflite --output=tuned.tflite --trainable=*/*weights --learning_rate=1e-5 "
      "--json" +
      data_);
  EXPECT_THAT(Read("err"), ::testing::HasSubstr("undid most of the training"));
  const double loss = NumberIn(Succeed("eval tuned.tflite --json" + data_), "loss");
  EXPECT_NEAR(NumberIn(report, "loss"), loss, 1e-5);
  EXPECT_LT(NumberIn(report, "last_epoch_loss"), loss - 1e-4);
}

TEST_F(Safety, NoCommandWritesToWhatItReads) {
  std::filesystem::create_hard_link(PathOf("x.npy"), PathOf("x.circle"));
  const std::string x = Read("x.npy");
  for (const std::string& command :
       std::vector<std::string>{"run model.tflite --input=x.npy --output=./x.npy",
                                "convert model.tflite ./model.tflite --quantize=int8",
                                "convert model.tflite x.circle --quantize=int8 --calibration=x.npy",
                                "train model.tflite --output=x.circle" + data_,
                                "train model.tflite --output=tuned.circle --log=y.npy" + data_})
    ExpectRefusal(command, "named for two purposes");
  EXPECT_EQ(Read("x.circle"), x);
}

TEST_F(Safety, NorToTheModelsExternalData) {
  Bring("external/needs_weights.onnx", "model.onnx");
  Bring("external/weights.bin", "weights.bin");
  if (Finish(Start("inspect model.onnx")).err.find("RONDO_ONNX") != std::string::npos) GTEST_SKIP();
  std::filesystem::create_symlink("weights.bin", PathOf("link.onnx"));
  Write("x.csv", "4,8\n");
  Write("y.csv", "2.5\n");
  for (const char* command :
       {"run model.onnx --input=x.csv --output=weights.bin", "convert model.onnx link.onnx",
        "train model.onnx --x=x.csv --y=y.csv --output=link.onnx"})
    ExpectRefusal(command, "named for two purposes");
  EXPECT_EQ(Succeed("run model.onnx --input=x.csv"), "4\n");
}

TEST_F(Safety, ASecondRunIsRefusedAndTheFirstSurvivesTwoSignals) {
  const pid_t first =
      Start("train model.tflite --output=a.circle --log=log --epochs=100000000" + data_);
  for (int waits = 0; Read("log").empty() && waits < 60000; ++waits)
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  // The runs share the fixture's file for messages too, so only the statuses tell.
  for (const char* files : {"--output=a.circle", "--output=b.circle --log=log"})
    EXPECT_EQ(Finish(Start("train model.tflite" + data_ + files)).status, 5) << files;
  kill(first, SIGTERM);
  kill(first, SIGINT);
  EXPECT_EQ(Finish(first).status, 1);
  EXPECT_TRUE(Exists("a.circle.checkpoint"));
  EXPECT_FALSE(Exists("a.circle") || Exists("b.circle"));
}

TEST_F(Safety, ALogThatFailsCostsNoWork) {
  if (!std::filesystem::is_character_file("/dev/full")) GTEST_SKIP();
  ExpectRefusal("train model.tflite --output=a.circle --log=/dev/full" + data_,
                "the work so far is in the checkpoint a.circle.checkpoint");
  Succeed("train model.tflite --output=a.circle --checkpoint=a.circle.checkpoint --resume" + data_);
  EXPECT_THAT(Read("err"), ::testing::HasSubstr("after 1 epoch"));
}

}  // namespace
}  // namespace rondo::testing
