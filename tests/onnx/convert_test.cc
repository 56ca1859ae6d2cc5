// The check of a converted file, on a model that no one graph is right for.

#include "rondo/convert.h"

#include <filesystem>

#include "rondo/host.h"
#include "tests/support/checks.h"

namespace rondo::testing {
namespace {

// Softmax(Squeeze(x), axis 0) of x [n,3] is over the features if n is 1, and otherwise over n.
TEST(ConvertFile, WritesNoFileThatIsWrongAtAnotherSize) {
  const std::string source = ::testing::TempDir() + "rondo_squeezed.onnx";
  const std::string copy = ::testing::TempDir() + "rondo_squeezed.circle";
  ASSERT_OK(Destination::Claim(source)->Replace(
      ReadSourceFile("tests/data/onnx/squeezed_softmax.onnx").view()));
  std::filesystem::remove(copy);
  EXPECT_ERROR(ConvertFile(source, copy), "on inputs of [2,3]: its outputs differ");
  EXPECT_FALSE(std::filesystem::exists(copy));

  const Result<ConvertReport> report = ConvertFile(source, copy, {{.input_shapes = {{1, 3}}}});
  ASSERT_OK(report);
  EXPECT_EQ(report->notes.size(), 1);
  EXPECT_EQ(LoadModel(copy)->inputs()[0].dynamic_axes, 0);
  for (const std::string& path : {source, copy}) std::filesystem::remove(path);
}

}  // namespace
}  // namespace rondo::testing
