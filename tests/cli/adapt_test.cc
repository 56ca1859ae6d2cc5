// rondo adapt, and adapters as files.

#include "tests/cli/command_fixture.h"

namespace rondo::testing {
namespace {

using ::testing::HasSubstr;

class AdaptCommandTest : public CommandFixture {
 protected:
  void SetUp() override {
    CommandFixture::SetUp();
    for (const std::string name : {"model.tflite", "train_x.npy", "train_y.npy"}) {
      const Bytes bytes = ReadSourceFile("tests/data/gru/k2_classifier_biases/" + name);
      Write(name, {reinterpret_cast<const char*>(bytes.data()), bytes.size()});
    }
  }

  const std::string on_data_ = " model.tflite --x=train_x.npy --y=train_y.npy ";
  const std::string run_ = "run --input=train_x.npy ";
};

TEST_F(AdaptCommandTest, AnAdapterAloneGivesTheMergedModel) {
  Succeed("train" + on_data_ + "--rank=2 --dropout=0.1 --output=a.tflite --save_adapter=a.adapter");
  const std::string merged = Succeed(run_ + "a.tflite");
  EXPECT_NE(Succeed(run_ + "model.tflite"), merged);
  Succeed("convert model.tflite b.tflite --adapter=a.adapter");
  EXPECT_EQ(Succeed(run_ + "b.tflite"), merged);
  ExpectRefusal(run_ + "a.tflite --adapter=a.adapter", "belongs to another model");
}

TEST_F(AdaptCommandTest, SaysWhatItDidAndLosesNoFile) {
  Write("y.csv", "0\n1\n0\n1\n0\n1\n0\n1\n0\n1\n0\n9\n");
  ExpectRefusal("adapt model.tflite --x=train_x.npy --y=y.csv --output=a.tflite", "9");
  ExpectRefusal("adapt" + on_data_ + "--save_adapter=a.adapter", "needs a `rank`");
  ExpectRefusal("adapt" + on_data_ + "--rank=2 --save_adapter=train_y.npy", "train_y.npy");
  ExpectRefusal("adapt" + on_data_ + "--rank=2 --save_adapter=a.adapter --output=model.tflite",
                "model.tflite");
  ExpectRefusal("adapt" + on_data_ + "--output=a.tflite --memory_budget=1KiB", "smallest");
  EXPECT_FALSE(Exists("a.tflite") || Exists("a.adapter"));

  // These labels are random.
  EXPECT_THAT(Succeed("adapt" + on_data_ + "--output=a.tflite --keep=train_x.npy,train_y.npy"),
              HasSubstr("Kept the shipped weights: there is no evidence"));
  EXPECT_EQ(Succeed(run_ + "a.tflite"), Succeed(run_ + "model.tflite"));
}

}  // namespace
}  // namespace rondo::testing
