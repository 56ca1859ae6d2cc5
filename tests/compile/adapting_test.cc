// Compiled adaptation, against the workstation's.

#include "rondo/adapt.h"
#include "tests/compile/compiled_model.h"

namespace rondo::testing {
namespace {

class CompiledAdaptation : public CompiledModels {
 protected:
  // As the header declares them.
  struct Examples {
    std::size_t count;
    const float* x;
    const void* y;
  };
  struct Report {
    int outcome;
    float share, loss_before, loss_after, accuracy_before, accuracy_after;
    std::uint32_t doubted;
  };
};

TEST_F(CompiledAdaptation, LearnsWhatTheWorkstationLearns) {
  const Model model = Classifier(kSteps);
  constexpr std::size_t kCount = 10;
  Floats x = RandomFloats(kCount * kWindow);
  std::vector<std::int32_t> y;
  for (std::size_t i = 0; i < kCount; ++i) y.push_back(i % 2 == 0 ? kClasses : 1);
  for (std::size_t i = 0; i < x.size(); ++i) x[i] += i / kWindow % 2 == 0 ? 1.0F : -1.0F;
  const Adapted expected = Must(Adapt(model, {kCount, x, y}, {.seed = 3, .new_classes = 1}));
  ASSERT_EQ(expected.report.outcome, AdaptOutcome::kAdapted);

  const FirmwareReport needs = Must(CompileFirmware(
      model, "out",
      {.training = TrainerOptions{.optimizer = Optimizer::kSgd, .seed = 3},
       .adaptation = FirmwareOptions::Adaptation{.max_examples = kCount, .new_classes = 1}}));
  ASSERT_NO_FATAL_FAILURE(Build());
  std::vector<char> arena = Start(needs);
  const Floats shipped = RunOnce(arena, x.data(), kClasses + 1);
  const auto adapt = [&](const Examples& examples, Report* report) {
    return Call("net_adapt", arena.data(), &examples, static_cast<Examples*>(nullptr), report);
  };
  Report report = {};
  ASSERT_EQ(adapt({kCount, x.data(), y.data()}, &report), 0);
  EXPECT_EQ(report.share, expected.report.share);
  EXPECT_EQ(report.accuracy_after, *expected.report.accuracy_after);
  EXPECT_NEAR(report.loss_after, expected.report.loss_after, 1e-3);
  ExpectNear(RunOnce(arena, x.data(), kClasses + 1), RunOnWorkstation(expected.model, x), 1e-3F);

  constexpr int kLabelOutOfRange = 7, kUnfitExamples = 16;
  EXPECT_EQ(adapt({kCount + 1, x.data(), y.data()}, nullptr), kUnfitExamples);
  y[4] = kClasses + 1;
  EXPECT_EQ(adapt({kCount, x.data(), y.data()}, nullptr), kLabelOutOfRange);
  EXPECT_EQ(RunOnce(arena, x.data(), kClasses + 1), shipped);
}

}  // namespace
}  // namespace rondo::testing
