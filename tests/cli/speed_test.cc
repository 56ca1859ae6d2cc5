// The settings that trade nothing but speed and rounding.

#include <cmath>
#include <cstdlib>

#include "kernels/core.h"
#include "tests/cli/command_fixture.h"

namespace rondo::testing {
namespace {

class SpeedTest : public CommandFixture {
 protected:
  ~SpeedTest() override { unsetenv("RONDO_ISA"); }

  const std::string har_ = " " RONDO_DOCS "/../bench/workloads/har.tflite";
};

TEST_F(SpeedTest, TheEnvironmentForcesAnInstructionSet) {
  setenv("RONDO_ISA", "Portable", 1);
  EXPECT_THAT(Succeed("bench --seconds=0" + har_), ::testing::HasSubstr("on portable"));
  for (const char* refused : {"avx3", kernels::HostCore().lanes > 4 ? "neon" : "avx512"}) {
    setenv("RONDO_ISA", refused, 1);
    ExpectRefusal("bench --seconds=0" + har_, std::string("RONDO_ISA is '") + refused);
    ExpectRefusal("bench --seconds=0 --mode=train" + har_, "RONDO_ISA is");
  }
}

TEST_F(SpeedTest, RunTrainAndBenchTakeAPrecision) {
  std::vector<float> x(2 * 128 * 9);
  for (std::size_t i = 0; i < x.size(); ++i) x[i] = std::sin(static_cast<float>(i));
  Write("x.bin", {reinterpret_cast<const char*>(x.data()), x.size() * sizeof(float)});
  Write("y.csv", "0\n1\n");
  const bool mixes = kernels::FastestOperands() != kernels::Operands::kFloat32;

  const std::string run = "run --input=x.bin" + har_;
  EXPECT_EQ(Succeed(run + " --precision=float32"), Succeed(run));
  EXPECT_EQ(Succeed(run + " --precision=mixed") != Succeed(run), mixes);
  ExpectRefusal(run + " --precision=half", "expected float32 or mixed");

  const std::string train = "train --x=x.bin --y=y.csv --epochs=1" + har_;
  Succeed(train + " --output=exact.circle");
  Succeed(train + " --output=mixed.circle --precision=mixed");
  EXPECT_EQ(Read("mixed.circle") != Read("exact.circle"), mixes);

  for (const char* mode : {"infer", "step", "train"}) {
    const auto arena = [&](const char* precision) {
      const std::string text =
          Succeed(Format("bench --seconds=0 --mode=%s --precision=%s", mode, precision) + har_);
      return text.substr(text.rfind(" in "));
    };
    EXPECT_EQ(arena("mixed") != arena("float32"), mixes) << mode;
  }
}

}  // namespace
}  // namespace rondo::testing
