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

TEST_F(ExternalData, IsFollowedIntoACacheAndNoFurther) {
  if (!ReadsOnnx()) GTEST_SKIP();
  namespace fs = std::filesystem;
  for (const char* folder : {"blobs/deeper", "snapshots/main"}) fs::create_directories(folder);
  const auto text_of = [](const std::string& name) {
    const Bytes bytes = ReadSourceFile("tests/data/external/" + name);
    return std::string(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  };
  Write("blobs/a1", text_of("needs_weights.onnx"));
  for (const char* name : {"blobs/b2", "blobs/deeper/b2", "private"})
    Write(name, text_of("weights.bin"));
  fs::create_symlink("../private", "blobs/onward");
  fs::create_symlink("../../blobs/a1", "snapshots/main/model.onnx");
  fs::copy_file("blobs/a1", "snapshots/main/copy.onnx");
  const auto load = [](const std::string& target, const std::string& name = "model.onnx") {
    fs::remove("snapshots/main/weights.bin");
    fs::create_symlink("../../" + target, "snapshots/main/weights.bin");
    return LoadModel("snapshots/main/" + name);
  };
  EXPECT_OK(Trainer::Prepare(Must(load("blobs/b2")), {.trainable = "file:w"}));
  for (const char* target : {"private", "blobs/onward", "blobs/deeper/b2"})
    EXPECT_ERROR(load(target), "outside the model's folder") << target;
  EXPECT_ERROR(load("blobs/b2", "copy.onnx"), "outside the model's folder");
  Write("blobs/b2", "cut");
  EXPECT_ERROR(load("blobs/b2"), "truncated");
}

}  // namespace
}  // namespace rondo::testing
