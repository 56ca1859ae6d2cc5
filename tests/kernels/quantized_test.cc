#include "tests/kernels/each_target.h"
#include "tests/kernels/integer_checks.h"

namespace rondo::testing {
namespace {

TEST(FixedPoint, RoundsTwiceAsTheReferenceDoes) {
  using kernels::Multiplier;
  EXPECT_EQ(Multiplier::Of(0.25).Times(5), 2);  // 2.5 goes up to 3, and 1.5 away to 2.
  EXPECT_EQ(Multiplier::Of(0.25).Times(-6), -2);
  EXPECT_EQ(Multiplier::Of(0.5).Times(-3), -1);
  EXPECT_EQ(Multiplier::Of(0.25).TimesWide(5), 1);
  EXPECT_EQ(Multiplier::Of(1 - 0x1p-40).Times(-77), -77);
  EXPECT_EQ(Multiplier::Of(1e-20).Times(INT32_MAX), 0);
  EXPECT_LT(Multiplier::Of(1e20).Times(-9), INT16_MIN);
  EXPECT_GT(Multiplier::Of(1e20).TimesWide(INT64_MAX), INT16_MAX);
}

TEST(FixedPoint, GatesAreCloseToTheRealOnes) {
  for (int bits = 0; bits <= 6; ++bits) {
    std::vector<std::int16_t> x;
    for (int code = INT16_MIN; code <= INT16_MAX; code += 51)
      x.push_back(static_cast<std::int16_t>(code));
    const int count = static_cast<int>(x.size());
    x.resize(kernels::Padded(count, 2 * kernels::kMostLanes));
    std::vector<std::int16_t> tanh = x;
    std::vector<std::int16_t> logistic = x;
    kernels::ApplyTanh(tanh.data(), count, bits);
    kernels::ApplyLogistic(logistic.data(), count, bits);
    for (int i = 0; i < count; ++i) {
      const double real = std::ldexp(x[i], bits - 15);
      ASSERT_NEAR(tanh[i] * 0x1p-15, std::tanh(real), 5e-4) << real;
      ASSERT_NEAR(logistic[i] * 0x1p-15, 1 / (1 + std::exp(-real)), 3e-4) << real;
    }
  }
}

TEST(IntegerKernels, AgreeWithPlainArithmetic) {
  ForEachTarget([] {
    for (const auto& [name, agrees] : integer::kChecks) {
      EXPECT_TRUE(agrees()) << name;
    }
  });
}

TEST(IntegerKernels, MultiplyByPackedWeightsWithAndWithoutByteProducts) {
  ForEachTarget([] {
    if (kernels::Lanes<float>() == 1) return;
    for (const bool allowed : {false, true}) {
      kernels::AllowByteProducts(allowed);
      EXPECT_TRUE(integer::CheckProducts(kernels::Lanes<float>())) << allowed;
    }
  });
}

}  // namespace
}  // namespace rondo::testing
