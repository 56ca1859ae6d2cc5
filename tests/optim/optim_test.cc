#include <cmath>
#include <limits>

#include "optim/clipping.h"
#include "optim/optimizer.h"
#include "optim/schedule.h"
#include "tests/kernels/each_target.h"

namespace rondo::optim {
namespace {

using testing::ForEachTarget;
using testing::RandomFloats;

// One weight under the algorithms in torch.optim's documentation.
struct Reference {
  void Step(const Config& config, int step, double rate, double g) {
    if (config.method == Method::kAdamW) {
      w -= rate * config.weight_decay * w;
    } else {
      g += config.weight_decay * w;
    }
    if (config.method == Method::kAdam || config.method == Method::kAdamW) {
      const double beta1 = config.beta1, beta2 = config.beta2;
      m = beta1 * m + (1 - beta1) * g;
      v = beta2 * v + (1 - beta2) * g * g;
      w -= rate * m / (1 - std::pow(beta1, step)) /
           (std::sqrt(v / (1 - std::pow(beta2, step))) + config.epsilon);
      return;
    }
    if (config.method == Method::kRmsProp) {
      v = config.alpha * v + (1 - config.alpha) * g * g;
      g /= std::sqrt(v) + config.epsilon;
    }
    m = config.momentum * m + g;
    w -= rate * m;
  }

  double w = 0;
  double m = 0;
  double v = 0;
};

TEST(OptimizerTest, FollowsTorchsFormulas) {
  const std::pair<Config, int> cases[] = {{{Method::kSgd}, 0},
                                          {{Method::kSgd, 0.9F, 0.1F}, 1},
                                          {{Method::kAdam}, 2},
                                          {{Method::kAdam, 0, 0.1F, 0.8F, 0.9F, 0, 1e-2F}, 2},
                                          {{Method::kAdamW, 0, 0.1F}, 2},
                                          {{Method::kRmsProp}, 1},
                                          {{Method::kRmsProp, 0.5F, 0.1F}, 2}};
  ForEachTarget([&] {
    constexpr int kCount = 21;
    Random random(1);
    for (const auto& [config, state_count] : cases) {
      ASSERT_EQ(StateCount(config), state_count);
      std::vector<float> weights = RandomFloats(random, kCount), state(kCount * state_count);
      std::vector<Reference> expected;
      for (const float weight : weights) expected.push_back({weight});
      for (int step = 1; step <= 40; ++step) {
        std::vector<float> gradients = RandomFloats(random, kCount);
        gradients[0] = 0;
        for (int i = 0; i < kCount; ++i) expected[i].Step(config, step, 0.01, 0.5 * gradients[i]);
        Update(config, step, 0.01F, 0.5F, weights, gradients, state);
        ASSERT_EQ(gradients, std::vector<float>(kCount));
      }
      for (int i = 0; i < kCount; ++i) EXPECT_NEAR(weights[i], expected[i].w, 3e-6);
    }
  });
}

TEST(OptimizerTest, AdamsCorrectionFadesOverALongRun) {
  float weight[] = {0}, gradient[] = {2}, state[] = {2, 4};
  Update({Method::kAdam}, std::int64_t{1} << 40, 0.25F, 1, weight, gradient, state);
  EXPECT_NEAR(weight[0], -0.25, 1e-6);
}

TEST(ClippingTest, TheNormIsFiniteExactlyIfTheGradientsAre) {
  constexpr float kLargest = std::numeric_limits<float>::max();
  EXPECT_EQ(GlobalNorm({}), 0);
  EXPECT_FLOAT_EQ(GlobalNorm(std::vector<float>(10000, 0.5F)), 50);
  EXPECT_FLOAT_EQ(GlobalNorm(std::vector<float>{3e30F, -4e30F}), 5e30F);
  EXPECT_EQ(GlobalNorm(std::vector<float>(3, kLargest)), kLargest);
  EXPECT_FALSE(std::isfinite(GlobalNorm(std::vector<float>{1, -INFINITY})));
  EXPECT_FALSE(std::isfinite(GlobalNorm(std::vector<float>{1, NAN, 2})));
}

TEST(ClippingTest, ScalesOnlyWhatIsTooLong) {
  EXPECT_NEAR(ClipScale(10, 2), 0.2, 1e-7);
  EXPECT_EQ(ClipScale(1, 2), 1);
  EXPECT_EQ(ClipScale(0, 2), 1);
  EXPECT_EQ(ClipScale(10, 0), 1);
}

TEST(ScheduleTest, WarmsUpDecaysAndThenHolds) {
  const std::pair<Decay, double> quarter_way[] = {{Decay::kLinear, 1.625},
                                                  {Decay::kCosine, 1.25 + 0.75 * std::sqrt(0.5)},
                                                  {Decay::kExponential, std::sqrt(2.0)}};
  for (const auto& [decay, expected] : quarter_way) {
    const Schedule schedule = {2, decay, 4, 104, 0.25F};
    EXPECT_FLOAT_EQ(RateAt(schedule, 0), 0.5);
    EXPECT_FLOAT_EQ(RateAt(schedule, 3), 2);
    EXPECT_FLOAT_EQ(RateAt(schedule, 4), 2);
    EXPECT_NEAR(RateAt(schedule, 29), expected, 1e-6);
    EXPECT_FLOAT_EQ(RateAt(schedule, 104), 0.5);
    EXPECT_FLOAT_EQ(RateAt(schedule, 1000), 0.5);
  }
  EXPECT_EQ(RateAt({2, Decay::kConstant, 0, 10, 0}, 7), 2);
  EXPECT_EQ(RateAt({2, Decay::kCosine, 0, 0, 0}, 7), 2);
  EXPECT_FLOAT_EQ(RateAt({2, Decay::kExponential, 0, 10, 0}, 10), 0.02F);
}

}  // namespace
}  // namespace rondo::optim
