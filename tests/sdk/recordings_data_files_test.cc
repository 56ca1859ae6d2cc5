// Sounds, folders, gzipped files and logs with pauses, through models that only echo their input.

#include <cmath>
#include <filesystem>

#include "loaders/npy/npy.h"
#include "loaders/wav/wav.h"
#include "rondo/data_files.h"
#include "sdk/host/model_files.h"
#include "sdk/model_access.h"
#include "tests/sdk/scratch_folder.h"
#include "tests/support/test_graph.h"

namespace rondo::testing {
namespace {

class Recordings : public ScratchFolder {
 protected:
  using Values = std::vector<float>;

  static Model Through(OpCode op, const Shape& shape, DType type = DType::kFloat32) {
    TestGraph g;
    const TensorId x = g.Input(shape, type);
    const bool real = type == DType::kFloat32;
    const TensorId y = real ? x : g.Op(OpCode::kCast, {x}, TypeAttributes{DType::kFloat32});
    return Must(FinishModel(g.Finish({g.Op(op, {g.Op(op, {y})})}), nullptr));
  }
  static Model Same(const Shape& shape, DType type = DType::kFloat32) {
    return Through(OpCode::kNeg, shape, type);
  }

  static Result<Values> Run(const Model& model, const RunFilesOptions& options) {
    RONDO_ASSIGN(const RunFilesReport report, RunFiles(model, options));
    const std::vector<std::byte>& bytes = report.outputs[0].bytes;
    const auto* values = reinterpret_cast<const float*>(bytes.data());
    return Values(values, values + bytes.size() / sizeof(float));
  }

  static std::string Number(std::uint64_t value, int bytes) {
    return {reinterpret_cast<const char*>(&value), static_cast<std::size_t>(bytes)};
  }
  static std::string Wav(const std::string& samples, int bits = 16, int channels = 1,
                         int rate = 8000, int tag = 1) {
    const int frame = channels * bits / 8;
    const std::string chunks = "WAVELIST" + Number(1, 4) + Number(0, 2) + "fmt " + Number(16, 4) +
                               Number(tag, 2) + Number(channels, 2) + Number(rate, 4) +
                               Number(rate * frame, 4) + Number(frame, 2) + Number(bits, 2) +
                               "data" + Number(samples.size(), 4) + samples;
    return "RIFF" + Number(chunks.size(), 4) + chunks;
  }
  // Counted in eighths of full scale.
  static std::string Eighths(const std::vector<int>& values) {
    std::string bytes;
    for (const int value : values) bytes += Number(value * 4096, 2);
    return bytes;
  }
  static std::string Seed(const std::string& name) {
    const Bytes bytes = ReadSourceFile("tests/data/fuzz/" + name);
    return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
  }
};

TEST_F(Recordings, SoundsOfEveryWidthHaveOneScale) {
  const std::string plain = Wav(Eighths({-8, 4}));
  for (const std::string& file :
       {plain, Wav(Number(0xc000, 2), 8), Wav(Number(0x400000800000, 6), 24),
        Wav(Number(0x4000000080000000, 8), 32), Wav(Number(0x3f000000bf800000, 8), 32, 1, 8000, 3),
        Wav(Number(0xbff0000000000000, 8) + Number(0x3fe0000000000000, 8), 64, 1, 8000, 3),
        plain + "id3 " + Number(2, 4) + "..",
        std::string(plain).replace(plain.size() - 8, 4, Number(UINT32_MAX, 4)),
        std::string(plain).replace(plain.size() - 8, 4, Number(0x7fff0000, 4)) + "LIST" +
            Number(5, 4) + "INFO.." + "id3 " + Number(2, 4) + "..",
        Seed("rf64.wav").replace(0, 4, "BW64"), Seed("rf64.wav").replace(20, 16, 16, '\0'),
        Seed("extensible.wav"), Seed("rf64.wav"), Seed("sound.wav.gz")}) {
    Write("x.wav", file);
    EXPECT_EQ(Must(Run(Same({1, 2}), {{"x.wav"}})), (Values{-1, 0.5}));
  }
  EXPECT_EQ(Must(Run(Same({1, 2}, DType::kInt16), {{"x.wav"}})), (Values{-32768, 16384}));
}

TEST_F(Recordings, ASoundThatDoesNotSuitIsRefused) {
  const auto run = [](const std::string& file, const Shape& shape = {1, 2}) {
    Write("x.wav", file);
    return Run(Same(shape), {{"x.wav"}});
  };
  const std::string four = Wav(Eighths({1, 2, 3, 4}));
  EXPECT_ERROR(run(four.substr(0, four.size() - 2)), "truncated");
  EXPECT_ERROR(run(four.substr(0, 30)), "truncated");
  EXPECT_ERROR(run(Wav("")), "no sound");
  EXPECT_ERROR(run(Wav("ab", 8, 1, 8000, 7)), "mu-law");
  EXPECT_ERROR(run(Wav("ab", 16, 0)), "0 channels");
  EXPECT_ERROR(run(Wav(Eighths({1, 2, 3, 4}), 16, 2), {1, 4}), "2 channels");
  EXPECT_ERROR(run(four, {1, 2, 2}), "features must be computed first");
  EXPECT_ERROR(run("fLaC" + Number(0, 4)), "FLAC");
  EXPECT_ERROR(run("NIST_1A\n" + Number(1, 4)), "SPHERE");
  EXPECT_ERROR(run("a.wav" + std::string(252, '\0') + "ustar"), "tar archive");
  Write("x.wav", four + Eighths({5, 6}));
  EXPECT_THAT(Must(RunFiles(Same({1, 2}), {{"x.wav"}})).notes,
              ::testing::Contains(::testing::HasSubstr("last 4 bytes are not read")));
}

TEST_F(Recordings, ASoundIsALogAndCanBeATargetAndAnOutput) {
  Write("x.wav", Wav(Eighths({1, 2, 3, 4, 5, 6, 7})));
  EXPECT_EQ(Must(Run(Same({1, 2, 1}), {.input = {"x.wav"}, .data = {.stride = 4}})),
            (Values{0.125, 0.25, 0.625, 0.75}));
  EXPECT_EQ(Must(Run(Same({1, 1, 8}), {{"x.wav"}})).back(), 0);

  ASSERT_OK(RunFiles(Same({1, 7}), {{"x.wav"}, {"y.wav"}}));
  EXPECT_EQ(Must(Run(Same({1, 7}), {{"y.wav"}})), Must(Run(Same({1, 7}), {{"x.wav"}})));
  const auto loss = [](const Shape& shape, const char* y) -> Result<double> {
    RONDO_ASSIGN(const EvaluationReport report,
                 EvaluateFiles(Same(shape), {.x = {"x.wav"}, .y = {y}}));
    return report.metrics.loss;
  };
  Write("louder.wav", Wav(Eighths({3, 4, 5, 6, 7, 4, 0})));
  for (const Shape& shape : {Shape{1, 3}, Shape{1, 3, 1}, Shape{1, 1, 3}}) {
    EXPECT_EQ(Must(loss(shape, "y.wav")), 0);
    EXPECT_EQ(Must(loss(shape, "louder.wav")), 0.0625);
  }
  Write("fast.wav", Wav(Eighths({1, 2, 3, 4, 5, 6, 7}), 16, 1, 16000));
  EXPECT_ERROR(loss({1, 3}, "fast.wav"), "16000 Hz");
}

TEST_F(Recordings, TheExampleSizeOfADynamicAxisIsNoWindow) {
  TestGraph g;
  const TensorId x = g.Input({1, 4, 1});
  Graph graph = g.Finish({g.Op(OpCode::kAbs, {x})});
  graph.tensors[x].dynamic_axes = 0b010;
  const Model model = Must(FinishModel(std::move(graph), nullptr));
  Write("x.wav", Wav(Eighths({1, 2, 3, 4, 5, 6})));
  Write("x.csv", "0.125\n0.25\n0.375\n0.5\n0.625\n0.75\n");
  const Values all = {0.125, 0.25, 0.375, 0.5, 0.625, 0.75};
  for (const char* file : {"x.wav", "x.csv"}) {
    EXPECT_EQ(Must(Run(model, {{file}})), all);
    EXPECT_EQ(Must(Run(model, {.input = {file}, .stream = true})), all);
    EXPECT_EQ(Must(Run(model, {.input = {file}, .data = {.input_shape_given = true}})).size(), 4U);
    EXPECT_ERROR(Examples::Read(model, {.x = {file}, .y = {file}}), "`input_shape`");
  }
  Write("short.wav", Wav(Eighths({1, 2})));
  EXPECT_EQ(Must(Run(model, {{"short.wav"}})), (Values{0.125, 0.25}));
  std::filesystem::create_directories("set");
  Write("set/1.wav", Wav(Eighths({1, 2, 3})));
  Write("set/2.wav", Wav(Eighths({4, 5, 6})));
  EXPECT_EQ(Must(Run(model, {{"set"}})), all);
  Write("set/3.wav", Wav(Eighths({7})));
  EXPECT_ERROR(Run(model, {{"set"}}), "`input_shape`");

  TestGraph h;
  const TensorId call = h.Input({1, 4});
  const TensorId state = h.Input({1, 1});
  graph = h.Finish({h.Op(OpCode::kAdd, {call, state}), h.Op(OpCode::kNeg, {state})});
  graph.tensors[call].dynamic_axes = 0b10;
  const Model stateful = Must(FinishModel(std::move(graph), nullptr));
  EXPECT_ERROR(Run(stateful, {.input = {"x.wav"}, .state = "1:1"}), "`input_shape`");
}

TEST_F(Recordings, AModelMayTakeItsChannelsFirst) {
  const Values turned = {0.125, 0.25,  0.375, -0.125, -0.25,  -0.375,
                         0.5,   0.625, 0.75,  -0.5,   -0.625, -0.75};
  const std::string stereo = Wav(Eighths({1, -1, 2, -2, 3, -3, 4, -4, 5, -5, 6, -6}), 16, 2);
  std::filesystem::create_directories("set");
  Write("set/x.wav", stereo);
  const Model model = Same({1, 2, 3});
  EXPECT_EQ(Must(Run(model, {{"set/x.wav"}})), turned);
  EXPECT_EQ(Must(Run(model, {{"set"}})), turned);
  ASSERT_OK(RunFiles(model, {{"set/x.wav"}, {"y.wav"}}));
  EXPECT_EQ(Must(Run(Same({1, 6, 2}), {{"y.wav"}})), Must(Run(Same({1, 6, 2}), {{"set/x.wav"}})));
  EXPECT_EQ(Must(EvaluateFiles(model, {.x = {"set/x.wav"}, .y = {"y.wav"}})).metrics.loss, 0);

  TestGraph g;
  const TensorId state = g.Input({1, 1});
  const TensorId frame = g.Input({1, 2, 3});
  const Model stateful = Must(FinishModel(
      g.Finish({g.Op(OpCode::kAdd, {frame, state}), g.Op(OpCode::kNeg, {state})}), nullptr));
  for (const bool stream : {false, true})
    EXPECT_EQ(Must(Run(stateful, {.input = {"set/x.wav"}, .stream = stream, .state = "0:1"})),
              turned);
  EXPECT_EQ(Must(EvaluateFiles(stateful, {.x = {"set/x.wav"}, .y = {"y.wav"}}, {.state = "0:1"}))
                .metrics.loss,
            0);

  Write("x.csv", "a,b\n.125,-.125\n.25,-.25\n.375,-.375\n.5,-.5\n.625,-.625\n.75,-.75\n");
  RunFilesOptions log = {.input = {"x.csv"}, .data = {.columns = {"a", "b"}}};
  EXPECT_ERROR(Run(model, log), "2 columns");
  const auto along_last = [](const Shape& shape) {
    return Must(DecodeModel(Bytes::Own(Must(Same(shape).Save())), "", {.signature = "in0.time=2"}));
  };
  EXPECT_EQ(Must(Run(along_last({1, 2, 3}), log)), turned);
  log.data.stride = 4;
  EXPECT_EQ(Must(Run(along_last({1, 2, 2}), log)),
            (Values{0.125, 0.25, -0.125, -0.25, 0.625, 0.75, -0.625, -0.75}));
}

TEST_F(Recordings, AnOutputHasChannelsOfItsOwn) {
  Write("mono.wav", Wav(Eighths({1, 2, 3, 4, 5, 6})));
  Write("stereo.wav", Wav(Eighths({1, -1, 2, -2, 3, -3, 4, -4, 5, -5, 6, -6}), 16, 2));
  const Model read_stereo = Same({1, 6, 2});
  const std::pair<Shape, int> layouts[] = {{{1, 3, 1}, 2}, {{1, 1, 3}, 1}, {{1, 1}, 1}};
  for (const auto& [shape, axis] : layouts) {
    TestGraph g;
    const TensorId x = g.Input(shape);
    const TensorId y = g.Op(OpCode::kConcat, {x, g.Op(OpCode::kNeg, {x})}, AxisAttributes{axis});
    ASSERT_OK(RunFiles(Must(FinishModel(g.Finish({y}), nullptr)), {{"mono.wav"}, {"y.wav"}}));
    EXPECT_EQ(Must(Run(read_stereo, {{"y.wav"}})), Must(Run(read_stereo, {{"stereo.wav"}})));
  }
}

TEST_F(Recordings, WithStateASoundIsCutIntoCalls) {
  TestGraph g;
  const TensorId x = g.Input({1, 2});
  const TensorId sum = g.Op(OpCode::kAdd, {x, g.Input({1, 2})});
  const Model model = Must(FinishModel(g.Finish({g.Op(OpCode::kAbs, {sum}), sum}), nullptr));
  Write("x.wav", Wav(Eighths({1, 2, 1, 2, 1, 2, 1, 2, 7})));
  const Values sums = {0.125, 0.25, 0.25, 0.5, 0.375, 0.75, 0.5, 1};
  EXPECT_EQ(Must(Run(model, {.input = {"x.wav"}, .stream = true, .state = "1:1"})), sums);
  EXPECT_EQ(Must(Run(model, {.input = {"x.wav"}, .state = "1:1"})), sums);
  Write("y.wav", Wav(Eighths({1, 2, 2, 4, 1, 2, 2, 4, 0})));
  const ExampleFiles files = {.x = {"x.wav"}, .y = {"y.wav"}};
  EXPECT_EQ(Must(EvaluateFiles(model, files, {.state = "1:1", .calls = 2})).metrics.loss, 0);
  EXPECT_GT(Must(EvaluateFiles(model, files, {.state = "1:1"})).metrics.loss, 0);
}

TEST_F(Recordings, AFolderPerClassIsALabelledSet) {
  TestGraph g;
  const Model loudest =
      Must(FinishModel(g.Finish({g.Op(OpCode::kSoftmax, {g.Input({1, 2})})}), nullptr));
  for (const char* folder : {"set/Yes/anna", "set/no", "set/.git"})
    std::filesystem::create_directories(folder);
  Write("set/Yes/anna/1.wav", Wav(Eighths({7, 0, 7, 0, 7})));
  Write("set/Yes/short.WAV", Wav(Eighths({7})));
  Write("set/no/1.wav", Wav(Eighths({0, 7})));
  Write("set/no/2.csv", "0.5\n0.75\n");
  for (const char* other :
       {"set/.git/HEAD", "set/no/.DS_Store", "set/no/README.md", "set/list.txt",
        "set/no/LICENSE-MIT", "set/no/Icon\r", "set/no/1.json", "set/no/1.wav.asd"})
    Write(other, "words");
  const auto evaluate = [&](const std::vector<std::string>& classes) {
    return EvaluateFiles(loudest, {.x = {"set"}, .data = {.classes = classes}});
  };
  const EvaluationReport report = Must(evaluate({"yes", "no"}));
  EXPECT_EQ(report.classes[0].predictions, (std::vector<std::uint32_t>{3, 0}));
  EXPECT_EQ(report.classes[1].predictions, (std::vector<std::uint32_t>{0, 2}));
  EXPECT_EQ(Must(evaluate({"no", "yes"})).classes[0].recall, 0);
  EXPECT_EQ(Must(Run(loudest, {{"set"}})).size(), 10U);
  EXPECT_ERROR(RunFiles(loudest, {{"set"}, {"set/no/1.wav"}}), "two purposes");
  EXPECT_ERROR(evaluate({}), "in its order, in `classes`");
  EXPECT_ERROR(evaluate({"yes", "maybe"}), "'no' is not one of `classes`");
  EXPECT_ERROR(EvaluateFiles(loudest, {.x = {"set/no"}}), "a folder per class");

  std::filesystem::rename("set/Yes", "set/0");
  std::filesystem::rename("set/no", "set/1");
  EXPECT_EQ(Must(evaluate({})).metrics.loss, report.metrics.loss);
  Write("set/1/3.wav", Wav(Eighths({0, 7}), 16, 1, 44100));
  EXPECT_ERROR(evaluate({}), "3.wav is at 44100 Hz");
}

TEST_F(Recordings, AFolderLosesNoRecordingToItsName) {
  std::filesystem::create_directories("set");
  Write("set/brief.csv", "0.5\n");
  EXPECT_ERROR(Run(Same({1, 2, 1}), {{"set"}}), "no file is so long");
  Write("set/license_plate.csv", "1.5\n2.5\n");
  Write("set/log.csv", "3.5\n4.5\n");
  Write("set/log.csv.1", "5.5\n6.5\n");
  EXPECT_EQ(Must(Run(Same({1, 2, 1}), {{"set"}})), (Values{1.5, 2.5, 3.5, 4.5, 5.5, 6.5}));
}

TEST_F(Recordings, ZerosMayFillALogBehindItsLastLine) {
  const std::string zeros(70000, '\0');
  Write("x.csv", "0.5,1.5\n" + zeros);
  EXPECT_EQ(Must(Run(Same({1, 2}), {{"x.csv"}})), (Values{0.5, 1.5}));
  Write("x.csv", "0.5,1.5\n" + zeros + "2.5,3.5\n");
  EXPECT_ERROR(Run(Same({1, 2}), {{"x.csv"}}), "line 2 has a NUL byte");
}

TEST_F(Recordings, AGzippedTableIsTheTable) {
  const std::string packed = Seed("log.csv.gz");
  Write("x.csv.gz", packed);
  EXPECT_EQ(Must(Run(Same({1, 2}), {{"x.csv.gz"}})), (Values{0.5, 1.5, -2.5, 0.25}));
  Write("x.csv", packed + Seed("appended.csv.gz") + Number(0, 8));
  EXPECT_EQ(Must(Run(Same({1, 2}), {{"x.csv"}})), (Values{0.5, 1.5, -2.5, 0.25, 4.5, -1}));
  Write("x.csv.gz", packed.substr(0, packed.size() - 3));
  EXPECT_ERROR(Run(Same({1, 2}), {{"x.csv.gz"}}), "gzip file is truncated");
  Write("x.csv.gz", std::string(packed).replace(packed.size() - 6, 1, "?"));
  EXPECT_ERROR(Run(Same({1, 2}), {{"x.csv.gz"}}), "gzip file is damaged");
}

TEST_F(Recordings, NoWindowSpansAPause) {
  std::string log = "at,level\n", bare;
  for (int row = 0; row < 40; ++row) {
    log += Format("2024-03-01 %d:00:%02d,%d\n", row < 15 ? 10 : 15, row, row);
    bare += Format("%d\n", row);
  }
  Write("log.csv", log);
  const Values windows = Must(Run(Same({1, 10, 1}), {{"log.csv"}}));
  ASSERT_EQ(windows.size(), 30U);
  EXPECT_EQ((Values{windows[0], windows[10], windows[20]}), (Values{0, 15, 25}));
  EXPECT_THAT(
      Must(RunFiles(Same({1, 10, 1}), {{"log.csv"}})).notes,
      ::testing::Contains(::testing::HasSubstr("3 windows of 10 rows, with 10 rows left over")));
  EXPECT_ERROR(Run(Same({1, 30, 1}), {{"log.csv"}}), "before data row 16");
  EXPECT_EQ(
      Must(Run(Same({1, 10, 1}), {.input = {"log.csv"}, .data = {.max_gap = INFINITY}})).size(),
      40U);
  // The times may be those of the targets.
  Write("bare.csv", bare);
  EXPECT_THAT(
      Must(RunFiles(Same({1, 10, 1}), {.input = {"bare.csv"}, .data = {.max_gap = 5}})).notes,
      ::testing::Contains(::testing::HasSubstr("`max_gap` does nothing")));
  EXPECT_EQ(
      Must(Examples::Read(Same({1, 10, 1}), {.x = {"bare.csv"}, .y = {"log.csv"}})).data().size(),
      3U);
}

TEST_F(Recordings, NanIsTakenOnlyByAModelThatLooksForIt) {
  TestGraph g;
  const TensorId x = g.Input({1, 3});
  const TensorId missing = g.Op(OpCode::kNotEqual, {x, x});
  const Model fills =
      Must(FinishModel(g.Finish({g.Op(OpCode::kSelect, {missing, g.Float(7), x})}), nullptr));
  Write("x.csv", "1.5,NaN,\nNA,0.5,2.5\n");
  EXPECT_EQ(Must(Run(fills, {{"x.csv"}})), (Values{1.5, 7, 7, 7, 0.5, 2.5}));
  Write("y.csv", "1.5,7,7\n7,0.5,2.5\n");
  EXPECT_EQ(Must(EvaluateFiles(fills, {.x = {"x.csv"}, .y = {"y.csv"}})).metrics.loss, 0);
  EXPECT_ERROR(EvaluateFiles(fills, {.x = {"y.csv"}, .y = {"x.csv"}}), "not a finite number");
  EXPECT_ERROR(RunFiles(fills, {{"x.csv"}, {"y.wav"}}), "no WAV file");
  EXPECT_ERROR(Run(Through(OpCode::kRelu, {1, 3}), {{"x.csv"}}), "'NaN' is not a finite number");

  const Values values = {1, NAN, 3};
  const DataOptions array = {
      .memory = {{"x", std::as_bytes(std::span(values)), DType::kFloat32, {1, 3}}}};
  EXPECT_EQ(Must(Run(fills, {.input = {"x"}, .data = array})), (Values{1, 7, 3}));
  EXPECT_ERROR(Run(Through(OpCode::kRelu, {1, 3}), {.input = {"x"}, .data = array}),
               "nan at [0,1]");
}

TEST_F(Recordings, RealsAreRoundedForAHalfInput) {
  Write("x.csv", "0.1,-65504\n");
  EXPECT_EQ(Must(Run(Same({1, 2}, DType::kFloat16), {{"x.csv"}})), (Values{0x1.998p-4F, -65504}));
  Write("x.csv", "0.1,65520\n");
  EXPECT_ERROR(Run(Same({1, 2}, DType::kFloat16), {{"x.csv"}}), "does not fit float16");
}

}  // namespace
}  // namespace rondo::testing
