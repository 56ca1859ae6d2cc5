// An ONNX model whose weights are in a second file.

#include "rondo/host.h"
#include "tests/sdk/scratch_folder.h"

namespace rondo::testing {
namespace {

using ExternalData = ScratchFolder;

TEST_F(ExternalData, IsWhatItWasOnLoading) {
  if (!ReadsOnnx()) GTEST_SKIP();
  for (const std::string name : {"needs_weights.onnx", "weights.bin"}) {
    const Bytes bytes = ReadSourceFile("tests/data/external/" + name);
    Write(name, {reinterpret_cast<const char*>(bytes.data()), bytes.size()});
  }
  const Result<Model> model = LoadModel("needs_weights.onnx");
  ASSERT_OK(model);
  const Trainer first = Must(Trainer::Prepare(*model));
  std::vector<std::byte> checkpoint(first.checkpoint_bytes());
  ASSERT_OK(first.SaveCheckpoint(checkpoint));

  Write("weights.bin", std::string(Read("weights.bin").size(), '\x3f'));
  EXPECT_ERROR(
      Must(Trainer::Prepare(Must(LoadModel("needs_weights.onnx")))).RestoreCheckpoint(checkpoint),
      "another model");

  Write("weights.bin", "");
  std::vector<std::byte> again(checkpoint.size());
  ASSERT_OK(Must(Trainer::Prepare(*model)).SaveCheckpoint(again));
  EXPECT_EQ(again, checkpoint);
  // This reads the model's file again.
  EXPECT_OK(Trainer::Prepare(*model, {.trainable = "file:w"}));
}

}  // namespace
}  // namespace rondo::testing
