#include "tests/cli/command_fixture.h"

namespace rondo::testing {
namespace {

using ::testing::HasSubstr;

class CompileCommand : public CommandFixture {
 protected:
  void Copy(const std::string& source, const std::string& name) const {
    const Bytes bytes = ReadSourceFile(source);
    Write(name, {reinterpret_cast<const char*>(bytes.data()), bytes.size()});
  }
  void SetUp() override {
    CommandFixture::SetUp();
    Copy("tests/data/gru/k2_classifier_biases/model.tflite", "model.tflite");
  }
};

TEST_F(CompileCommand, PrintsWhatTheFirmwareNeeds) {
  const std::string printed =
      Succeed("compile model.tflite --output=net --name=wake --target=cortex-m4");
  for (const char* need : {"\nflash ", "\narena ", "\nstack "})
    EXPECT_THAT(printed, HasSubstr(need));
  EXPECT_THAT(Read("net/wake.h"),
              HasSubstr("int wake_run(void* arena, const float* input, float* output);"));
  EXPECT_THAT(Succeed("compile model.tflite --output=net --train --batch_size=5 --json"),
              HasSubstr("\"checkpoint_bytes\""));
  EXPECT_THAT(Read("net/net.h"), HasSubstr("#define NET_BATCH_SIZE 5\n"));
}

TEST_F(CompileCommand, RefusesWithNothingWritten) {
  ExpectRefusal("compile model.tflite", "--output");
  ExpectRefusal("compile model.tflite --output=net --name=9lives", "9lives");
  ExpectRefusal("compile model.tflite --output=net --target=z80", "cortex-m55");
  ExpectRefusal("compile model.tflite --output=net --optimizer=sgd", "goes with --train");
  ExpectRefusal("compile model.tflite --output=net --train --class_weights=balanced", "--y");
  ExpectRefusal("compile model.tflite --output=net --train --memory_budget=1KiB", "the smallest");
  ExpectRefusal("compile model.tflite --output=net/deep", "net_rondo_runtime.h",
                /*file_limit=*/8192);
  ExpectRefusal("compile model.tflite --output=model.tflite", "model.tflite");
  EXPECT_FALSE(Exists("net"));
}

// The frozen slot is of firmware that took the same one step as the training below.
TEST_F(CompileCommand, TheFirstFirmwareCheckpointBecomesAModel) {
  Copy("tests/data/frozen/firmware_v1.slot", "slot0");
  Copy("tests/data/gru/k2_classifier_biases/train_x.npy", "x.npy");
  Copy("tests/data/gru/k2_classifier_biases/train_y.npy", "y.npy");
  Write("slot1", std::string(4096, '\xff'));
  Succeed("convert model.tflite learnt.circle --checkpoint=slot0,slot1");
  Succeed(
      "train model.tflite --x=x.npy --y=y.npy --output=trained.circle --optimizer=sgd "
      "--learning_rate=0.5 --momentum=0.5 --batch_size=12 --epochs=1");
  const auto loss_of = [&](const std::string& model) {
    const std::string json = Succeed("eval " + model + " --x=x.npy --y=y.npy --json");
    return std::stod(json.substr(json.find("\"loss\":") + 7));
  };
  EXPECT_NEAR(loss_of("learnt.circle"), loss_of("trained.circle"), 1e-5);
  ExpectRefusal("convert model.tflite learnt.circle --checkpoint=slot1", "not a Rondo checkpoint");
}

}  // namespace
}  // namespace rondo::testing
