// The models have no weights to speak of, so that every result can be worked out by hand.

#include "rondo/data_files.h"

#include <chrono>
#include <cmath>
#include <numeric>

#include "base/shape_math.h"
#include "loaders/npy/npy.h"
#include "sdk/host/data/calls.h"
#include "sdk/host/stable_file.h"
#include "sdk/model_access.h"
#include "tests/sdk/scratch_folder.h"
#include "tests/support/test_graph.h"

namespace rondo::testing {
namespace {

class FilesOfData : public ScratchFolder, public ByteSink {
 protected:
  // Returns the absolute values of its input.
  static Model Echo(const Shape& shape, int dynamic_axes = 0) {
    TestGraph g;
    const TensorId x = g.Input(shape, DType::kFloat32, dynamic_axes);
    return Must(FinishModel(g.Finish({g.Op(OpCode::kAbs, {x})}), nullptr));
  }
  // Returns the sum of its input, or the sigmoid of that.
  static Model Total(const Shape& shape, bool sigmoid = false) {
    TestGraph g;
    const TensorId sum = g.Op(OpCode::kSum, {g.Input(shape), g.Ints({1, 2})}, ReduceAttributes{});
    return Must(FinishModel(g.Finish({sigmoid ? g.Op(OpCode::kLogistic, {sum}) : sum}), nullptr));
  }
  // Sums its frames of two values over the calls, given the `state` "1:1".
  static Model RunningSum(int batch = 1) {
    TestGraph g;
    const TensorId x = g.Input({batch, 2});
    const TensorId sum = g.Op(OpCode::kAdd, {x, g.Input({batch, 2})});
    const Ids outputs = {g.Op(OpCode::kAbs, {sum}), sum, g.Op(OpCode::kNeg, {sum})};
    return Must(FinishModel(g.Finish(outputs), nullptr));
  }

  template <class T>
  static void WriteArray(const std::string& name, const std::vector<std::int64_t>& shape,
                         const std::vector<T>& values) {
    const std::vector<std::byte> header = NpyHeader(DTypeOf<T>(), shape);
    ScratchFolder::Write(
        name,
        std::string(reinterpret_cast<const char*>(header.data()), header.size()) +
            std::string(reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)));
  }
  static void Put(const std::string& name, const std::string& text) {
    ScratchFolder::Write(name, text);
  }

  // What the run prints, or its error.
  std::string Printed(const Model& model, RunFilesOptions options) {
    printed_.clear();
    options.text = this;
    const Result<RunFilesReport> report = RunFiles(model, options);
    return report.ok() ? printed_ : report.status().message();
  }

 private:
  Status Write(std::span<const std::byte> bytes) override {
    printed_.append(reinterpret_cast<const char*>(bytes.data()), bytes.size());
    return {};
  }

  std::string printed_;
};

TEST_F(FilesOfData, TimesInAnyOrderAndNumberedRunsAreNoFeatures) {
  const auto run = [&](const std::string& name, const std::vector<int>& values) {
    std::string text = name + ",a,b\n";
    for (const int value : values) text += std::to_string(value) + ",0.5,1.5\n";
    Put("x.csv", text);
    return Printed(Echo({1, 3}), {{"x.csv"}});
  };
  using ::testing::HasSubstr;
  EXPECT_THAT(run("t", {30, 20, 10}), HasSubstr("looks like a time"));
  EXPECT_THAT(run("created", {1700000500, 1700000100, 1700000300}), HasSubstr("looks like a time"));
  for (const char* name : {"run", "subject_no", "cls"})
    EXPECT_THAT(run(name, {2, 1, 2}), HasSubstr("looks like a label or an id")) << name;
  for (const char* name : {"run_speed", "sin_time"})
    EXPECT_EQ(run(name, {3, 2, 1}), "3,0.5,1.5\n2,0.5,1.5\n1,0.5,1.5\n") << name;
}

TEST_F(FilesOfData, OutputsReplaceNoModelAndNoCheckpoint) {
  Put("x.csv", "1.5,2.5\n");
  for (const auto& [name, text] : {std::pair{"other.onnx", "weights"}, {"run.bin", "RONDOCKP.."}}) {
    Put(name, text);
    EXPECT_ERROR(RunFiles(Echo({1, 2}), {{"x.csv"}, {name}}), "is not replaced");
    EXPECT_EQ(Read(name), text);
  }
}

TEST_F(FilesOfData, ZerosAndOnesAreClassesOnlyWhereSomethingSaysSo) {
  Put("x.csv", "1,1\n1,2\n");
  Put("y.csv", "level\n0\n1\n");
  WriteArray<std::int64_t>("integers.npy", {2}, {0, 1});
  WriteArray<float>("floats.npy", {2}, {0, 1});
  const Model bare = Total({1, 1, 2});
  const auto evaluate = [](const Model& model, const char* y, Loss loss = Loss::kAuto,
                           const DataOptions& data = {}) {
    return EvaluateFiles(model, {.x = {"x.csv"}, .y = {y}, .data = data}, {.loss = loss});
  };
  EXPECT_ERROR(evaluate(bare, "y.csv"), "set `loss` to mse");
  EXPECT_ERROR(evaluate(bare, "integers.npy"), "set `loss` to mse");
  EXPECT_FLOAT_EQ(Must(evaluate(bare, "y.csv", Loss::kMse)).metrics.loss, 4);
  EXPECT_FLOAT_EQ(Must(evaluate(bare, "floats.npy")).metrics.loss, 4);
  const double entropy = (std::log(1 + std::exp(2.0)) + std::log(1 + std::exp(-3.0))) / 2;
  EXPECT_NEAR(Must(evaluate(Total({1, 1, 2}, true), "y.csv")).metrics.loss, entropy, 1e-5);
  const EvaluationReport named =
      Must(evaluate(bare, "y.csv", Loss::kAuto, {.classes = {"no", "yes"}}));
  EXPECT_NEAR(named.metrics.loss, entropy, 1e-5);
  ASSERT_EQ(named.classes.size(), 2U);
  EXPECT_EQ(named.classes[1].name, "yes");
  EXPECT_EQ(named.classes[1].precision, 0.5);
}

TEST_F(FilesOfData, FurtherTablesAreMatchedByName) {
  Put("x.csv", "a,b\n1,2\n");
  Put("y.csv", "p,q\n2,5\n");
  Put("other_x.csv", "B,A\n2,1\n");
  Put("other_y.csv", "q,p\n5,2\n");
  Put("renamed.csv", "b,c\n2,1\n");
  const Model model = Echo({1, 2});
  ExampleFiles files{.x = {"x.csv"},
                     .y = {"y.csv"},
                     .validation_x = {"other_x.csv"},
                     .validation_y = {"other_y.csv"}};
  const Examples examples = Must(Examples::Read(model, files));
  TrainerOptions options = examples.trainer_options();
  options.trainable = "none";
  Trainer trainer = Must(Trainer::Prepare(model, options));
  EXPECT_FLOAT_EQ(Must(trainer.Evaluate(*examples.validation())).loss, 5);
  files.validation_x = {"renamed.csv"};
  EXPECT_ERROR(Examples::Read(model, files), "those of the training data are 'a', 'b'");
  EXPECT_EQ(Must(EvaluateFiles(model, {.x = {"x.csv"}, .y = {"other_x.csv"}})).metrics.loss, 0);
}

TEST_F(FilesOfData, AnEmptyRowIsRefusedWhereItWouldShiftTheOthers) {
  Put("gap.csv", "1,2\n,\n3,4\n5,6\n7,8\n");
  EXPECT_THAT(Printed(Echo({1, 2, 2}), {{"gap.csv"}}), ::testing::HasSubstr("line 2 is an empty"));
  EXPECT_THAT(Printed(Echo({1, 2}), {.input = {"gap.csv"}, .stream = true}),
              ::testing::HasSubstr("line 2 is an empty"));
  EXPECT_EQ(Printed(Echo({1, 2}), {{"gap.csv"}}), "1,2\n3,4\n5,6\n7,8\n");
  Put("one.csv", "1\n\n2\n3\n4\n");
  EXPECT_THAT(Printed(Echo({1, 2, 1}), {{"one.csv"}}), ::testing::HasSubstr("line 2 is an empty"));
  Put("parts.csv", "1,2,0\n3,4,0\n,,\n5,6,1\n\n7,8,1\n,,\n");
  EXPECT_EQ(Printed(Total({1, 2, 2}), {.input = {"parts.csv"}, .data = {.label_column = "3"}}),
            "10\n26\n");

  const auto evaluate = [](const char* y) {
    Put("y.csv", y);
    return EvaluateFiles(Total({1, 1, 2}), {.x = {"gap.csv"}, .y = {"y.csv"}});
  };
  EXPECT_EQ(Must(evaluate("3\n7\n11\n15\n")).metrics.loss, 0);
  EXPECT_EQ(Must(evaluate("3\n\n7\n11\n15\n")).metrics.loss, 0);
  EXPECT_ERROR(evaluate("3\n5\n7\n\n15\n"), "gap.csv: line 2 is an empty row where y.csv has");
  EXPECT_ERROR(evaluate("3\n5\n7\n11\n15\n"), "gap.csv: line 2 is an empty row where y.csv has");
}

TEST_F(FilesOfData, ATimeIsLeftOutUnlessTheCountNeedsIt) {
  Put("log.csv", "time,a\n10,1\n20,2\n30,3\n");
  EXPECT_EQ(Printed(Echo({1, 3, 1}), {{"log.csv"}}), "1,2,3\n");
  EXPECT_THAT(Printed(Echo({1, 3, 2}), {{"log.csv"}}),
              ::testing::HasSubstr("1 columns of values without column 1 ('time')"));
  EXPECT_THAT(Printed(Echo({1, 2}), {{"log.csv"}}), ::testing::HasSubstr("set `columns`"));
  EXPECT_EQ(Printed(Echo({1, 3, 2}), {.input = {"log.csv"}, .data = {.columns = {"time", "a"}}}),
            "10,1,20,2,30,3\n");
}

TEST_F(FilesOfData, AColumnThatRepeatsTheLabelsIsNoFeature) {
  std::string x = "a,b\n";
  std::string y;
  for (int row = 0; row < 10; ++row) {
    x += "0.5,0\n0.25,1\n";
    y += "0\n1\n";
  }
  Put("x.csv", x);
  Put("y.csv", y);
  const Model model = Total({1, 1, 2}, /*sigmoid=*/true);
  ExampleFiles files{.x = {"x.csv"}, .y = {"y.csv"}};
  EXPECT_ERROR(Examples::Read(model, files), "feature 2 equals the label");
  files.data.columns = {"a", "b"};
  EXPECT_OK(Examples::Read(model, files));
}

TEST_F(FilesOfData, WindowsNeverSpanTwoLabels) {
  Put("log.csv", "1,0\n2,0\n3,0\n4,0\n5,0\n6,1\n7,1\n8,0\n9,0\n10,0\n");
  EXPECT_EQ(
      Printed(Echo({1, 3, 1}), {.input = {"log.csv"}, .data = {.label_column = "2", .stride = 2}}),
      "1,2,3\n3,4,5\n8,9,10\n");
}

// The second output has its batch in the middle, as a recurrent op's final state has.
TEST_F(FilesOfData, ADynamicBatchTakesWindowsInPiecesAndGivesWhatOneCallWould) {
  constexpr std::int64_t kRows = 20'000;
  std::vector<float> log(kRows * 2);
  std::iota(log.begin(), log.end(), 0.0F);
  WriteArray("log.npy", {kRows, 2}, log);
  std::vector<float> windows;
  for (std::int64_t row = 0; row + 3 <= kRows; ++row)
    windows.insert(windows.end(), log.begin() + 2 * row, log.begin() + 2 * row + 6);
  WriteArray("windows.npy", {kRows - 2, 3, 2}, windows);
  TestGraph g;
  const TensorId x = g.Op(OpCode::kAbs, {g.Input({1, 3, 2}, DType::kFloat32, 1)});
  const TensorId turned = g.Op(OpCode::kTranspose, {x, g.Ints({1, 0, 2})});
  const Model model = Must(FinishModel(g.Finish({x, turned}), nullptr));

  const RunFilesOptions cut{{"log.npy"}, {"a.npy", "b.npy"}, nullptr, false, {.stride = 1}};
  ASSERT_OK(RunFiles(model, cut));
  ASSERT_OK(RunFiles(model, {{"windows.npy"}, {"whole_a.npy", "whole_b.npy"}}));
  EXPECT_TRUE(Read("a.npy") == Read("windows.npy"));
  EXPECT_TRUE(Read("b.npy") == Read("whole_b.npy"));

  std::vector<std::string> notes;
  const std::vector<CallData> inputs = Must(ReadInputs(model, cut.input, {cut.data, false, notes}));
  std::size_t largest = 0;
  ASSERT_OK(
      RunOnData(model, inputs, {.skipped = {false, true}}, [&](std::size_t, const Elements& part) {
        largest = std::max(largest, part.bytes.size());
        return Status();
      }));
  EXPECT_LT(largest, log.size() * sizeof(float));
}

TEST_F(FilesOfData, ALossGraphGetsAllTheCallsThatItCanTake) {
  WriteArray<float>("x.npy", {1, 3, 2}, {1, 1, 2, 2, 3, 3});
  WriteArray<float>("y.npy", {1, 2}, {0.5, 0.5});
  // The sum of the output, less that of the target.
  const auto loss = [](const Shape& shape, int dynamic_axes, int dynamic_target_axes = 0) {
    TestGraph g;
    const auto total = [&](TensorId x) {
      return g.Op(OpCode::kSum, {g.Reshape(x, {-1}), g.Ints({0})}, ReduceAttributes{true});
    };
    const TensorId output = total(g.Input(shape, DType::kFloat32, dynamic_axes));
    const TensorId target = total(g.Input({1, 2}, DType::kFloat32, dynamic_target_axes));
    const Model graph =
        Must(FinishModel(g.Finish({g.Op(OpCode::kSub, {output, target})}), nullptr));
    TrainerOptions options{.loss = Loss::kGraph, .trainable = "none", .state = "1:1"};
    options.loss_graphs = {Must(LossGraph::From(graph))};
    const Model model = RunningSum();
    const Examples examples =
        Must(Examples::Read(model, {.x = {"x.npy"}, .y = {"y.npy"}}, options));
    return Must(Must(Trainer::Prepare(model, examples.trainer_options())).Evaluate(examples.data()))
        .loss;
  };
  EXPECT_EQ(loss({1, 3, 2}, 0), 19);
  EXPECT_EQ(loss({1, 9, 2}, 2), 19);
  EXPECT_EQ(loss({1, 2}, 0), 11);
  EXPECT_EQ(loss({1, 2}, 1, 1), 11);  // All the calls would need a target each.
}

TEST_F(FilesOfData, AFixedBatchTakesAnyNumberOfSamplesOfCalls) {
  for (const int samples : {1, 4, 5}) {
    std::vector<float> x(static_cast<std::size_t>(samples) * 4 * 2);
    std::iota(x.begin(), x.end(), 1);
    WriteArray("x.npy", {samples, 4, 2}, x);
    const RunFilesOptions options{.input = {"x.npy"}, .state = "1:1"};
    const std::string expected = Printed(RunningSum(), options);
    EXPECT_THAT(expected, ::testing::StartsWith("1,2"));
    EXPECT_EQ(Printed(RunningSum(3), options), expected);
  }
}

TEST_F(FilesOfData, ValidationSamplesOfOtherCallsAreToBePadded) {
  WriteArray("short.npy", {1, 3, 2}, std::vector<float>(6, 0.5));
  WriteArray("long.npy", {1, 4, 2}, std::vector<float>(8, 0.5));
  Put("three.csv", "3\n");
  Put("four.csv", "4\n");
  const TrainerOptions options{.loss = Loss::kMse, .state = "1:1"};
  ExampleFiles files{.x = {"short.npy"}, .y = {"short.npy"}};
  files.validation_x = files.validation_y = {"long.npy"};
  EXPECT_ERROR(Examples::Read(RunningSum(), files, options),
               "long.npy: a sample has 4 calls, but a training sample has 3; pad both");
  files.x = files.y = {"long.npy"};
  files.lengths = "three.csv";
  files.validation_lengths = "four.csv";
  EXPECT_OK(Examples::Read(RunningSum(), files, options));
}

TEST_F(FilesOfData, TheIdChangesWithAnyOfTheData) {
  constexpr std::int64_t kCount = 2003;
  const Model model = Echo({1, 2, 1});
  // Of the training data and then of the validation data: inputs, targets and lengths.
  const char* const names[] = {"x.npy", "y.npy", "n.npy", "vx.npy", "vy.npy", "vn.npy"};
  const auto id = [&](int changed) {
    for (int i = 0; i < 6; ++i) {
      const bool lengths = i % 3 == 2;
      std::vector<float> values(kCount * (lengths ? 1 : 2), 2);
      if (i % 3 == 1) std::fill(values.begin(), values.end(), 0.0F);
      if (i == changed) values[2002] = 1;
      WriteArray(names[i], lengths ? std::vector{kCount} : std::vector<std::int64_t>{kCount, 2, 1},
                 values);
    }
    const ExampleFiles files{{names[0]}, {names[1]}, names[2], {names[3]}, {names[4]}, names[5]};
    return Must(Examples::Read(model, files, {.loss = Loss::kMse})).data_id();
  };
  std::set<std::uint64_t> ids;
  for (int changed = -1; changed < 6; ++changed) ids.insert(id(changed));
  EXPECT_EQ(ids.size(), 7U);
  EXPECT_EQ(id(-1), 8843299334236994881U) << "checkpoints store it";
}

TEST_F(FilesOfData, AFileThatChangesGivesItsFirstContentsOrAnError) {
  const std::string first(20'000, 'a');
  const auto open_file = [&](std::size_t most_held) {
    Put("data", first);
    std::filesystem::last_write_time(
        "data", std::filesystem::last_write_time("data") - std::chrono::hours(1));
    return Must(OpenStableFile("data", most_held));
  };
  const auto read = [](ByteSource& file, std::size_t offset) -> std::string {
    const Result<std::span<const std::byte>> bytes = file.Read(offset, 2);
    return bytes.ok() ? std::string(reinterpret_cast<const char*>(bytes->data()), 2)
                      : bytes.status().message();
  };
  const std::string changed = "'data' was changed while it was in use";
  for (const std::string& second : {std::string(20'000, 'b'), std::string(10, 'a')}) {
    const auto held = open_file(20'000);
    const auto paged = open_file(0);
    EXPECT_EQ(read(*paged, 4095), "aa");
    EXPECT_EQ(read(*paged, 19'998), "aa");
    Put("data", second);
    EXPECT_EQ(read(*held, 12'000), "aa");
    EXPECT_EQ(read(*paged, 12'000), changed) << "a block that was never read";
    EXPECT_EQ(read(*paged, 4095), changed);
  }

  // Contents count, and not the time, once a block has been read.
  const auto paged = open_file(0);
  const auto time = std::filesystem::last_write_time("data");
  ASSERT_OK(paged->Read(0, 9000));
  EXPECT_EQ(read(*paged, 19'998), "aa");
  Put("data", "b" + first.substr(1));
  EXPECT_EQ(read(*paged, 5000), "aa");
  std::filesystem::last_write_time("data", time);
  EXPECT_EQ(read(*paged, 0), changed);

  // A file that is replaced by a rename stays as it was.
  const auto renamed = open_file(0);
  Put("new", "b");
  std::filesystem::rename("new", "data");
  EXPECT_EQ(read(*renamed, 12'000), "aa");
}

}  // namespace
}  // namespace rondo::testing
