// The command as its users meet it: whole runs, failures, and being cut off.

#include <algorithm>
#include <chrono>
#include <csignal>
#include <thread>

#include "ops/linear/narrow_weights.h"
#include "tests/cli/command_fixture.h"

namespace rondo::testing {
namespace {

using ::testing::HasSubstr;

constexpr const char* kTrain = "train model --x=x.npy --y=y.npy --batch_size=2 ";

class Command : public CommandFixture {
 protected:
  void SetUp() override {
    CommandFixture::SetUp();
    Copy("gru/k2_classifier_biases/model.tflite", "model");
    Copy("gru/k2_classifier_biases/train_x.npy", "x.npy");
    Copy("gru/k2_classifier_biases/train_y.npy", "y.npy");
  }

  void Copy(const std::string& source, const std::string& name) const {
    const Bytes bytes = ReadSourceFile("tests/data/" + source);
    Write(name, {reinterpret_cast<const char*>(bytes.data()), bytes.size()});
  }
  // Returns false if the child ends first.
  bool AwaitChange(pid_t child, const std::string& name, const std::string& old) const {
    while (Read(name) == old) {
      siginfo_t info = {};
      if (waitid(P_PID, child, &info, WEXITED | WNOHANG | WNOWAIT) != 0 || info.si_pid != 0)
        return false;
      std::this_thread::sleep_for(std::chrono::microseconds(100));
    }
    return true;
  }
};

TEST_F(Command, InspectsConvertsChecksAndTimes) {
  EXPECT_THAT(
      Succeed("inspect model --json"),
      HasSubstr(R"("ops":{"FULLY_CONNECTED":1,"GRU":1,"SOFTMAX":1},"ops_before_fusion":{"ADD":6)"));
  EXPECT_THAT(Succeed("inspect model --fuse=false"), HasSubstr("= WHILE("));
  EXPECT_THAT(Succeed("inspect model --dot"),
              HasSubstr(R"(label="GRU\n20 units\ngru_0/input_weights [60,4])"));
  EXPECT_THAT(Succeed("convert model copy.circle"),
              HasSubstr("differ from the original's by at most"));
  EXPECT_EQ(Succeed("run copy.circle --input=x.npy"), Succeed("run model --input=x.npy"));
  EXPECT_THAT(Succeed("gradcheck copy.circle --samples=1"), HasSubstr("All 6 gradients agree"));
  for (const std::string mode : {"infer", "step", "train"})
    EXPECT_THAT(Succeed("bench model --seconds=0 --json --mode=" + mode), HasSubstr("\"isa\":"));
  EXPECT_THAT(Succeed("train --help"), HasSubstr("--memory_budget"));
  EXPECT_THAT(Succeed("train --help"), HasSubstr("--validation_sample_weights\n   "));
  EXPECT_EQ(Succeed("help train"), Succeed("train --help"));
}

TEST_F(Command, QuantisesAndReportsSizeAndError) {
  const std::string report = Succeed("convert model small.tflite --quantize=int8");
  EXPECT_THAT(report, HasSubstr("Stored 3 weight tensors as int8. On random inputs"));
  EXPECT_THAT(report, HasSubstr("% of the original's size"));
  const std::string integer = "convert model integer.circle --quantize=int8 --calibration=x.npy";
  if (!kHasNarrowKernels) return ExpectRefusal(integer, "RONDO_QUANTIZED");
  EXPECT_THAT(Succeed(integer), HasSubstr("Layers made integer: 2.\nOn the calibration data"));
  EXPECT_THAT(Succeed("inspect integer.circle"), HasSubstr("int16[1,20] = GRU("));
}

TEST_F(Command, TrainsLogsAndEvaluates) {
  Succeed(std::string(kTrain) +
          "--output=tuned.tflite --learning_rate=0.03 --epochs=15 --log=log --threads=2");
  const std::string log = Read("log");
  EXPECT_EQ(std::count(log.begin(), log.end(), '\n'), 15);
  EXPECT_THAT(Read("err"), HasSubstr("cross_entropy, adam at 0.03, batches of 2\n  gru_0        "
                                     "1560  94.9%  input_weights [60,4], "));
  EXPECT_THAT(Read("err"), HasSubstr("]\nepoch 1/15  loss "));
  EXPECT_THAT(Succeed("eval tuned.tflite --x=x.npy --y=y.npy --json"),
              HasSubstr("\"accuracy\":1.0,"));
  EXPECT_THAT(Succeed("eval model --x=x.npy --y=y.npy"), HasSubstr("Confusion matrix"));
  // Random labels cannot be learnt, so what is held out only gets worse.
  Succeed(
      std::string(kTrain) +
      "--output=tuned.circle --learning_rate=0.03 --epochs=50 --validation_split=0.5 --patience=2");
  EXPECT_THAT(Read("err"), HasSubstr("Stopped early"));
}

TEST_F(Command, NamesWhatIsWrong) {
  Write("empty", "");
  Write("cut", Read("model").substr(0, 3000));
  Write("text", "Dear diary, today I trained a model.\n");
  Copy("gru/k2_gru_lookalike/input_0.npy", "other.npy");
  Write("kept.circle", "old");
  ExpectRefusal("inspect absent", "cannot open 'absent': No such file");
  ExpectRefusal("inspect empty", "empty: the file is empty");
  ExpectRefusal("inspect cut", "truncated");
  ExpectRefusal("inspect text", "text: not a Circle");
  Write("keras", "\x89HDF\r\n\x1a\n");
  ExpectRefusal("inspect keras", "export it to TFLite or ONNX");
  ExpectRefusal("inspect '~/model'", "write $HOME in place of ~");
  ExpectRefusal("inspect model --fuse false", "write --fuse=false");
  ExpectRefusal("inspect model --input_shape=1,9,4", "x joins the sizes");
  ExpectRefusal("run model", "run needs --input");
  ExpectRefusal("run model --input=other.npy", "[4,8,3]");
  ExpectRefusal("run model --input=x.npy --epochs=3", "run does not take --epochs");
  ExpectRefusal("convert model copy.onnx", "but not as .onnx");
  ExpectRefusal("convert cut kept.circle", "truncated");
  const std::string train = std::string(kTrain) + "--output=kept.circle ";
  ExpectRefusal(train + "--optimizer=lion", "expected sgd, adam, adamw or rmsprop");
  ExpectRefusal(train + "--lr=0.1", "does not take --lr; did you mean --learning_rate?");
  ExpectRefusal(train + "--validation_x=x.npy --validation_y=y.npy --validation_lengths=y.npy",
                "both `lengths` and `validation_lengths`");
  ExpectRefusal(train + "--noshuffle --learning-rate -1", "must be finite and not negative");
  ExpectRefusal(train + "--learning_rate=nan", "learning rate must be finite");
  ExpectRefusal(train + "--memory_budget=1KiB", "the smallest that would do is");
  ExpectRefusal(train + "--log=model", "named for two purposes");
  ExpectRefusal(train + "--checkpoint=nowhere/run", "cannot write 'nowhere/run'");
  ExpectRefusal(train + "--checkpoint=text --resume", "text: not a Rondo checkpoint");
  ExpectRefusal(train + "--checkpoint=text", "text: not a Rondo checkpoint, so it is not replaced");
  ExpectRefusal(train + "--log=other.npy",
                "other.npy: not a log of Rondo's, so it is not replaced");
  EXPECT_THAT(Read("text"), HasSubstr("Dear diary"));
  ExpectRefusal("run model --input=x.npy --output=model", "named for two purposes");
  EXPECT_EQ(Read("kept.circle"), "old");
  EXPECT_FALSE(Exists("copy.onnx") || Exists(".kept.circle.partial"));
}

TEST_F(Command, ChangedDataIsNoticed) {
  const std::string train = std::string(kTrain) + "--output=tuned.circle --checkpoint=run --resume";
  Succeed(train + " --epochs=1");
  Write("x.npy", Read("x.npy").replace(200, 4, 4, '\0'));
  ExpectRefusal(train, "had other data");
  Write("y.npy", Read("y.npy").replace(128, 16, 16, '\0'));
  ExpectRefusal(train, "add up to 0, not 1");
}

TEST_F(Command, ARunThatReplacedItsModelGoesOn) {
  for (const std::string flags :
       {"--trainable=last:1", "--validation_x=x.npy --validation_y=y.npy"}) {
    const std::string data = " --x=x.npy --y=y.npy " + flags;
    Succeed("train model --output=unbroken.tflite --epochs=4" + data);
    Write("own.tflite", Read("model"));
    Write("run", "");
    const std::string in_place = "train own.tflite --output=own.tflite --checkpoint=run" + data;
    Succeed(in_place + " --epochs=2");
    Write("copy", Read("run"));
    Succeed(in_place + " --resume --epochs=4 --checkpoint=copy --output=new.tflite");
    EXPECT_EQ(Succeed("run new.tflite --input=x.npy"),
              Succeed("run unbroken.tflite --input=x.npy"));
    Succeed(in_place + " --resume --epochs=2");
    Succeed(in_place + " --resume --epochs=4");
    EXPECT_EQ(Succeed("run own.tflite --input=x.npy"),
              Succeed("run unbroken.tflite --input=x.npy"));
    Write("own.tflite", Read("model"));
    ExpectRefusal(in_place + " --resume", "belongs to another model");
  }
}

TEST_F(Command, AFullDiskLeavesTheLastGoodFiles) {
  const std::string train = std::string(kTrain) + "--output=tuned.circle ";
  Succeed(train + "--checkpoint=run --epochs=1");
  const std::string checkpoint = Read("run");
  const std::string model = Read("tuned.circle");
  ExpectRefusal(train + "--checkpoint=run --resume --epochs=2", "cannot write 'run'", 4096);
  ExpectRefusal(train + "--epochs=2", "cannot write 'tuned.circle'", 4096);
  EXPECT_EQ(Read("run"), checkpoint);
  EXPECT_EQ(Read("tuned.circle"), model);
  EXPECT_FALSE(Exists(".run.partial") || Exists(".tuned.circle.partial"));
}

TEST_F(Command, ARunKilledTwentyTimesEndsOnTheSameBytes) {
  const std::string train =
      std::string(kTrain) +
      "--epochs=40 --schedule=cosine --validation_split=0.25 --keep_best=false ";
  Succeed(train + "--output=unbroken.circle --log=unbroken.log");
  const std::string resume =
      train +
      "--output=broken.circle --log=broken.log --checkpoint=run --checkpoint_every=1 --resume";
  Random random(4);
  int kills = 0;
  for (int attempt = 0; attempt < 20; ++attempt) {
    const std::string before = Read("run");
    const pid_t child = Start(resume);
    if (AwaitChange(child, "run", before))
      std::this_thread::sleep_for(std::chrono::microseconds(random.Below(1500)));
    kill(child, SIGKILL);
    kills += Finish(child).status == 128 + SIGKILL ? 1 : 0;
  }
  EXPECT_GT(kills, 0);
  Succeed(resume);
  EXPECT_EQ(Read("broken.circle"), Read("unbroken.circle"));
  EXPECT_EQ(Read("broken.log"), Read("unbroken.log"));
}

TEST_F(Command, CtrlCSavesACheckpoint) {
  const std::string train = std::string(kTrain) + "--output=tuned.circle ";
  const pid_t child = Start(train + "--epochs=100000000 --log=log");
  ASSERT_TRUE(AwaitChange(child, "log", ""));
  kill(child, SIGINT);
  const Outcome outcome = Finish(child);
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, HasSubstr("--checkpoint=tuned.circle.checkpoint --resume"));
  EXPECT_FALSE(Exists("tuned.circle"));
  Succeed(train + "--epochs=1 --checkpoint=tuned.circle.checkpoint --resume");
  EXPECT_THAT(Read("err"), HasSubstr("Resuming at step"));
}

}  // namespace
}  // namespace rondo::testing
