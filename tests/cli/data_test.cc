// How the command reads data files. The models have no weights to speak of, so that every result
// can be worked out by hand.

#include <cmath>
#include <cstdlib>
#include <string>
#include <vector>

#include "base/shape_math.h"
#include "loaders/npy/npy.h"
#include "rondo/host.h"
#include "sdk/model_access.h"
#include "tests/cli/command_fixture.h"

namespace rondo::testing {
namespace {

using ::testing::HasSubstr;

class DataFiles : public CommandFixture {
 protected:
  void SetUp() override {
    CommandFixture::SetUp();
    // "echo" and "open" return their input. "classify" is the softmax of its sum over two steps,
    // and "total" the sum of it all.
    for (const int dynamic_axes : {0, 2}) {
      TestGraph g;
      const TensorId x = g.Input({1, dynamic_axes == 0 ? 2 : 1, 3}, DType::kFloat32, dynamic_axes);
      Save(dynamic_axes == 0 ? "echo" : "open", g.Finish({g.Op(OpCode::kAbs, {x})}));
    }
    TestGraph g;
    const TensorId sum = g.Op(OpCode::kSum, {g.Input({1, 2, 3}), g.Ints({1})}, ReduceAttributes{});
    Save("classify", g.Finish({g.Op(OpCode::kSoftmax, {sum}, SoftmaxAttributes{})}));
    TestGraph all;
    Save("total", all.Finish({all.Op(OpCode::kSum, {all.Input({1, 2, 3}), all.Ints({1, 2})},
                                     ReduceAttributes{})}));
    TestGraph dense;
    Save("dense",
         dense.Finish({dense.Op(OpCode::kDense, {dense.Input({1, 1}), dense.Weights({1, 1})})}));

    // Three samples, which the classifier takes for classes 0, 1 and 2.
    WriteArray<float>("x.npy", {3, 2, 3}, kSamples);
    WriteArray<std::int32_t>("y.npy", {3}, {0, 1, 0});
  }

  template <class T>
  static std::string BytesOf(const std::vector<T>& values) {
    return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)};
  }

  template <class T>
  void WriteArray(const std::string& name, const std::vector<std::int64_t>& shape,
                  const std::vector<T>& values) const {
    Write(name, BytesOf(NpyHeader(DTypeOf<T>(), shape)) + BytesOf(values));
  }

  void ExpectEval(const std::string& arguments, int samples, double loss) const {
    const std::string json = Succeed("eval --json " + arguments);
    const auto number = [&](const std::string& key) {
      const std::size_t at = json.find('"' + key + "\":");
      return at == std::string::npos ? NAN : std::atof(json.c_str() + at + key.size() + 3);
    };
    EXPECT_EQ(number("samples"), samples) << arguments << "\n" << json;
    EXPECT_NEAR(number("loss"), loss, 1e-5) << arguments;
  }

  const std::vector<float> kSamples = {1, 0, 0, 1, 0, 0, 0, 1, 0, 0, 1, 0, 0, 0, 1, 0, 0, 1};
  // The logits are 2, 0 and 0, and two of the three labels are right.
  const double kLoss = std::log(std::exp(2.0) + 2) - 4.0 / 3;

 private:
  void Save(const std::string& name, Graph graph) const {
    const Result<Model> model = FinishModel(std::move(graph), nullptr);
    ASSERT_OK(model);
    ASSERT_OK(SaveModel(*model, PathOf(name + ".circle")));
  }
};

TEST_F(DataFiles, EveryFormOfTheSameDataGivesTheSameLoss) {
  WriteArray<double>("x64.npy", {3, 2, 3}, {kSamples.begin(), kSamples.end()});
  WriteArray<float>("log.npy", {6, 3}, kSamples);
  WriteArray<std::int64_t>("column.npy", {3, 1}, {0, 1, 0});
  WriteArray<std::uint8_t>("hot.npy", {3, 3}, {1, 0, 0, 0, 1, 0, 1, 0, 0});
  WriteArray<double>("from1.npy", {3}, {1, 2, 1});
  Write("x.bin", BytesOf(kSamples));
  Write("y.bin", BytesOf<float>({1, 0, 0, 0, 1, 0, 1, 0, 0}));
  Write("rows.csv", "1,0,0,1,0,0,0\n0,1,0,0,1,0,1\n0,0,1,0,0,1,0\n");
  Write("names.csv", "label\nSit\nwalk\nsit\n");
  Write("hot.tsv", "1\t0\t0\n0\t1\t0\n1\t0\t0\n");
  // The third and the last row are left over, rather than joined to another label's.
  Write("log.csv",
        "t;c;b;a;label\n0,1;0;0;1;sit\n0,2;0;0;1;sit\n0,3;9;9;9;sit\n0,4;0;1;0;walk\n0,5;0;1;0;"
        "walk\n0,6;1;0;0;sit\n0,7;1;0;0;sit\n0,8;9;9;9;run\n");
  for (const char* data :
       {"--x=x.npy --y=y.npy", "--x=x64.npy --y=column.npy", "--x=x.npy --y=hot.npy",
        "--x=x.npy --y=hot.npy --loss=sparse_cross_entropy",
        "--x=x.npy --y=y.npy --loss=cross_entropy", "--x=x.npy --y=from1.npy --classes=1,2,3",
        "--x=x.bin --y=y.bin", "--x=log.npy --stride=2 --y=hot.tsv",
        "--x=rows.csv --label_column=7",
        "--x=rows.csv --columns=1-6 --y=names.csv --classes=sit,walk,run",
        "--x=log.csv --columns=a,b,c --label_column=label --classes=sit,walk,run"}) {
    ExpectEval(std::string("classify.circle ") + data, 3, kLoss);
  }
}

TEST_F(DataFiles, OneSampleNeedsNoBatchDimension) {
  WriteArray<std::int64_t>("one.npy", {2, 3}, {1, 0, 0, 1, 0, 0});
  WriteArray<std::int64_t>("label.npy", {}, {1});
  EXPECT_EQ(Succeed("run echo.circle --input=one.npy"), "1,0,0,1,0,0\n");
  ExpectEval("classify.circle --x=one.npy --y=label.npy", 1, std::log(std::exp(2.0) + 2));
}

TEST_F(DataFiles, RunCutsALogIntoWindows) {
  Write("log.csv", "1,2,3\n4,5,6\n7,8,9\n");
  EXPECT_EQ(Succeed("run echo.circle --input=log.csv"), "1,2,3,4,5,6\n");
  EXPECT_THAT(Read("err"), HasSubstr("1 window of 2 rows, with 1 row left over"));
  EXPECT_EQ(Succeed("run echo.circle --input=log.csv --stride=1"), "1,2,3,4,5,6\n4,5,6,7,8,9\n");
  EXPECT_EQ(Read("err"), "");
  EXPECT_EQ(Succeed("run open.circle --input=log.csv"), "1,2,3,4,5,6,7,8,9\n");
  EXPECT_EQ(Succeed("run open.circle --input=log.csv --input_shape=1x2x3"), "1,2,3,4,5,6\n");
}

TEST_F(DataFiles, RunWritesTheFormatThatTheExtensionNames) {
  Write("one, two.csv", "1,2,3\n4,5,6.5\n");
  for (const std::string name : {"y.csv", "y.TSV", "y.npy"})
    Succeed("run echo.circle --input='one, two.csv' --output=" + name);
  EXPECT_EQ(Read("y.csv"), "1,2,3,4,5,6.5\n");
  EXPECT_EQ(Read("y.TSV"), "1\t2\t3\t4\t5\t6.5\n");
  EXPECT_THAT(Read("y.npy"), ::testing::EndsWith(BytesOf<float>({1, 2, 3, 4, 5, 6.5})));
}

TEST_F(DataFiles, ClassesOrderTheLabelsOfEveryFormat) {
  // As logits of each step, the samples favour their own class by 1.
  Write("steps.csv", "1,1\n2,2\n2,2\n");
  ExpectEval("echo.circle --x=x.npy --y=steps.csv --classes=1,2,3", 3,
             std::log(std::exp(1.0) + 2) - 2.0 / 3);
  // The one logit is 2, and two of the three labels are the second class.
  Write("second.csv", "0\n0\n1\n");
  WriteArray<std::int32_t>("second.npy", {3}, {0, 0, 1});
  for (const std::string y : {"second.csv", "second.npy"})
    ExpectEval("total.circle --x=x.npy --classes=1,0 --y=" + y, 3,
               std::log(std::exp(2.0) + 1) - 4.0 / 3);
  EXPECT_THAT(Succeed("eval classify.circle --x=x.npy --y=y.npy --classes=sit,walk,run"),
              HasSubstr("50.0%  sit\n"));
}

TEST_F(DataFiles, ARegressionTakesATargetPerStep) {
  Write("log.csv", "1,2,3\n4,5,6\n7,8,9\n");
  Write("next.csv", "1,2,3\n4,5,6\n7,8,15\n");
  ExpectEval("echo.circle --x=log.csv --y=next.csv --stride=1", 2, 36.0 / 12);
}

TEST_F(DataFiles, ResumingComparesEverySample) {
  std::vector<float> values(2003, 1);
  WriteArray("many.npy", {2003, 1}, values);
  WriteArray("twos.npy", {2003, 1}, std::vector<float>(2003, 2));
  const std::string train =
      "train dense.circle --x=many.npy --y=twos.npy --output=t.circle --checkpoint=run --resume ";
  Succeed(train + "--epochs=1");
  Succeed(train + "--epochs=2");
  values[2002] = 0;
  WriteArray("many.npy", {2003, 1}, values);
  ExpectRefusal(train + "--epochs=3", "other data");
}

TEST_F(DataFiles, BadDataIsRefusedByPosition) {
  std::vector<float> damaged = kSamples;
  damaged[10] = NAN;
  WriteArray<float>("nan.npy", {3, 2, 3}, damaged);
  WriteArray<double>("huge.npy", {1, 2, 3}, {0, 0, 0, 0, 1e300, 0});
  WriteArray<float>("turned.npy", {3, 3, 2}, kSamples);
  WriteArray<float>("none.npy", {0, 2, 3}, {});
  WriteArray<std::int32_t>("one.npy", {1}, {0});
  WriteArray<std::int32_t>("range.npy", {3}, {0, 1, 3});
  WriteArray<float>("half.npy", {3}, {0, 0.5, 1});
  WriteArray<float>("soft.npy", {3, 3}, {1, 0, 0, 0.5, 0.5, 0, 2, 0, 0});
  Write("short.bin", BytesOf<float>({1, 2, 3, 4}));
  Write("floats.csv", BytesOf(kSamples));
  Write("range.csv", "label\n0\n\n1\n3\n");
  Write("log.csv", "1,2,3,0\n4,5,6,1\n");
  const std::pair<const char*, const char*> cases[] = {
      {"--x=nan.npy --y=y.npy", "nan.npy: the value nan at [1,1,1]"},
      {"--x=huge.npy --y=one.npy", "at [0,1,1] does not fit float32"},
      {"--x=turned.npy --y=y.npy", "shape [3,3,2], but the model takes samples of shape [2,3]"},
      {"--x=none.npy --y=y.npy", "none.npy: there are no samples"},
      {"--x=x.npy --y=one.npy", "one.npy has 1 target, but x.npy has 3 samples"},
      {"--x=x.npy --y=range.npy", "range.npy: the value 3 at [2] is not a class from 0 to 2"},
      {"--x=x.npy --y=range.csv", "range.csv: line 5, column 1 ('label'): '3' is not a class"},
      {"--x=x.npy --y=half.npy", "the value 0.5 at [1] is not a class"},
      {"--x=x.npy --y=soft.npy", "the value 2 at [2,0] is not a probability"},
      {"--x=x.npy --y=soft.npy --loss=sparse_cross_entropy", "at [1,0] starts a row that is not"},
      {"--x=x.npy --y=y.npy --classes=a,b", "`classes` has 2 names, but the model has 3"},
      {"--x=x.npy", "there are no targets"},
      {"--x=short.bin --y=y.npy", "4 float32 values are not a whole number of samples"},
      {"--x=floats.csv --y=y.npy", "end its name in .bin"},
      {"--x=log.csv --y=y.npy", "there are 4 columns"},
      {"--x=log.csv --label_column=4", "no label lasts for so many rows"},
      {"--x=log.csv --label_column=4 --stride=0", "`stride` must be 1 or more"}};
  for (const auto& [data, message] : cases)
    ExpectRefusal(std::string("eval classify.circle ") + data, message);
}

}  // namespace
}  // namespace rondo::testing
