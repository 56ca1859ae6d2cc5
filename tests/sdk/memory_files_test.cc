// Data and models that come from memory and not from paths, and work that its caller ends.

#include <cstring>

#include "base/error.h"
#include "rondo/benchmark.h"
#include "rondo/data_files.h"
#include "rondo/gradcheck.h"
#include "rondo/host.h"
#include "tests/sdk/models.h"

namespace rondo::testing {
namespace {

MemoryFile WindowsInMemory(const Floats& x, std::int64_t windows) {
  return {"x", std::as_bytes(std::span(x)), DType::kFloat32, {windows, kSteps, kFeatures}};
}

TEST(MemoryFiles, RunGivesTheRunnersOutputs) {
  const Model model = Classifier(kSteps);
  const Floats x = RandomFloats(3 * kSteps * kFeatures);
  const RunFilesReport report =
      Must(RunFiles(model, {.input = {"x"}, .data = {.memory = {WindowsInMemory(x, 3)}}}));
  ASSERT_EQ(report.outputs.size(), 1U);
  ASSERT_THAT(report.outputs[0].shape, ::testing::ElementsAre(3, kClasses));
  Floats y(3 * kClasses);
  std::memcpy(y.data(), report.outputs[0].bytes.data(), y.size() * sizeof(float));
  Runner runner = Must(Runner::Prepare(model));
  ExpectNear(y, RunAll(runner, x));

  EXPECT_ERROR(RunFiles(model, {.input = {"x"}, .data = {.memory = {WindowsInMemory(x, 4)}}}),
               "x: its 216 bytes are not an array of float32[4,6,3]");
}

TEST(MemoryFiles, BytesWithoutATypeAreAFile) {
  const Floats x = RandomFloats(2 * kSteps * kFeatures);
  const std::string labels = "label\n1\n3\n";
  const MemoryFile table{"y", std::as_bytes(std::span(labels))};
  const EvaluationReport report = Must(
      EvaluateFiles(Classifier(kSteps),
                    {.x = {"x"}, .y = {"y"}, .data = {.memory = {WindowsInMemory(x, 2), table}}}));
  EXPECT_EQ(report.classes[1].support, 1U);
  EXPECT_EQ(report.classes[3].support, 1U);
}

TEST(MemoryFiles, AModelsBytesAreItsFileUntilItChanges) {
  const Bytes file = ReadSourceFile("bench/workloads/tiny.tflite");
  const Model model = Must(LoadModelBytes(file.view()));
  EXPECT_THAT(Must(ModelBytes(model)), ::testing::ElementsAreArray(file.view()));

  Trainer trainer = Must(Trainer::Prepare(model));
  const TensorInfo& first = trainer.parameters()[0];
  ASSERT_OK(trainer.WriteParameter(first.name, RandomFloats(first.shape.size())));
  const Model copy = Must(LoadModelBytes(Must(ModelBytes(Must(trainer.ToModel())))));
  EXPECT_EQ(WeightsOf(Must(Trainer::Prepare(copy))), WeightsOf(trainer));
}

TEST(Polling, AnErrorEndsTheWork) {
  const Model model = Classifier(kSteps);
  const Floats x = RandomFloats(kSteps * kFeatures);
  const auto stop = [] { return InvalidArgument("enough"); };
  EXPECT_ERROR(
      RunFiles(model, {.input = {"x"}, .data = {.memory = {WindowsInMemory(x, 1)}, .poll = stop}}),
      "enough");
  EXPECT_ERROR(Gradcheck(model, {.poll = stop}), "enough");
  EXPECT_ERROR(Benchmark(model, {.seconds = 3600, .poll = stop}), "enough");
}

}  // namespace
}  // namespace rondo::testing
