#include "sdk/model_access.h"
#include "tests/compile/compiled_model.h"

namespace rondo::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;

TEST_F(CompiledModels, AWindowAndAStreamShareOneProgramAndMatchTheWorkstation) {
  const Model classifier = Classifier(kSteps);
  const Model tagger = Tagger(kSteps);
  const FirmwareReport window = Must(CompileFirmware(classifier, "a", {.name = "window"}));
  const FirmwareReport frames = Must(CompileFirmware(
      tagger, "b", {.name = "frames", .target = FirmwareTarget::kCortexM55, .stream = true}));
  Write("user.c",
        "#include \"window.h\"\n#include \"frames.h\"\nint shape[] = FRAMES_INPUT_SHAPE;\n");
  EXPECT_TRUE(Compiles("-x c -std=c99 -pedantic -fsyntax-only -Ia -Ib user.c"));
  EXPECT_THAT(Read("b/frames.h"), HasSubstr("#define FRAMES_INPUT_SHAPE {1, 1, 3}"));
  EXPECT_THAT(Read("a/window_rondo_runtime.h"), Not(HasSubstr("ops/linear/conv.cc")));
  ASSERT_NO_FATAL_FAILURE(Build("a/*.cc b/*.cc"));

  const Floats x = RandomFloats(kWindow);
  std::vector<char> arena = Start(window, "window_init");
  ExpectNear(RunOnce(arena, x.data(), kClasses, "window_run"), RunOnWorkstation(classifier, x));
  arena = Start(frames, "frames_init");
  for (int pass = 0; pass < 2; ++pass) {
    Floats all;
    for (int step = 0; step < kSteps; ++step) {
      for (const float y : RunOnce(arena, &x[step * kFeatures], kClasses, "frames_run"))
        all.push_back(y);
    }
    ExpectNear(all, RunOnWorkstation(tagger, x));
    Call<void>("frames_reset", arena.data());
  }
}

TEST_F(CompiledModels, NamesStayTextAndAFaultIsANumber) {
  const std::string name = "x */ \"net_\n#error\\\n?\?/\r%s%n \xff\\";
  TestGraph g;
  const TensorId index = g.Input({1}, DType::kInt32);
  const TensorId table = g.Constant(MakeConstant<float>({2}, {5, 7}));
  Graph graph = g.Finish({g.Op(OpCode::kGather, {table, index}, GatherAttributes{})});
  for (Tensor& tensor : graph.tensors) tensor.name = name;
  graph.file.inputs[0].name = graph.file.outputs[0].name = name;
  const FirmwareReport report =
      Must(CompileFirmware(Must(FinishModel(graph, nullptr)), "out", {.name = "pick"}));
  EXPECT_THAT(Read("out/pick.h"), HasSubstr(R"("x \x2a/ \x22net_\x0a#error\x5c\x0a)"));
  ASSERT_NO_FATAL_FAILURE(Build());

  std::vector<char> arena = Start(report, "pick_init");
  float y = 0;
  for (const int position : {1, 2}) {
    EXPECT_EQ(Call("pick_run", arena.data(), &position, &y), position == 1 ? 0 : 1);
    EXPECT_EQ(y, 7);
  }
}

TEST_F(CompiledModels, ARefusalNamesItsCauseAndWritesNothing) {
  const Model model = Classifier(kSteps);
  for (const char* name : {"", "2net", "wake-word", "a b", "int", "n\xc3\xa9t", "../net"})
    EXPECT_ERROR(CompileFirmware(model, "out", {.name = name}), "no C identifier");
  EXPECT_ERROR(CompileFirmware(model, "out", {.name = "Math"}), "math.h");
  EXPECT_ERROR(CompileFirmware(model, "out", {.memory_budget = 100}), "the smallest that would do");
  EXPECT_ERROR(CompileFirmware(model, "out", {.page_bytes = 0}), "page_bytes");
  EXPECT_ERROR(CompileFirmware(model, "out", {.training = TrainerOptions{.loss = Loss::kCustom}}),
               "custom loss");
  EXPECT_ERROR(CompileFirmware(model, "out", {.training = TrainerOptions{.trainable = "none"}}),
               "no parameter");
  EXPECT_ERROR(
      CompileFirmware(model, "out", {.training = TrainerOptions{.schedule = {Decay::kCosine}}}),
      "total_steps");
  const Model any_length = BuildModel(
      {1, kSteps, kFeatures},
      [](TestGraph& g, TensorId x) { return Ids{Recurrent(g, x, kFeatures)[0]}; }, 1 << 1);
  EXPECT_ERROR(CompileFirmware(any_length, "out"), "axis 1 of input");
  EXPECT_THAT(Names(), IsEmpty());
}

TEST_F(CompiledModels, ReplacesOnlyItsOwnFilesAndGivesTheSameTextAgain) {
  const Model model = Classifier(kSteps);
  Write("CMakeLists.txt", "project(mine)\n");
  EXPECT_ERROR(CompileFirmware(model, "."), "CMakeLists.txt' is there already");
  EXPECT_THAT(Names(), ElementsAre("CMakeLists.txt"));
  EXPECT_EQ(Read("CMakeLists.txt"), "project(mine)\n");

  const FirmwareOptions options{.training = TrainerOptions()};
  Must(CompileFirmware(model, "deep/out", options));
  const std::string first = Read("deep/out/net_rondo_tables.h");
  Must(CompileFirmware(model, "deep/out", options));
  EXPECT_EQ(Read("deep/out/net_rondo_tables.h"), first);
}

}  // namespace
}  // namespace rondo::testing
