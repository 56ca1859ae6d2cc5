#include <cmath>
#include <numeric>

#include "kernels/core.h"
#include "tests/kernels/each_target.h"
#include "tests/sdk/c_api.h"
#include "tests/sdk/models.h"

namespace rondo::testing {
namespace {

constexpr int kWideSteps = 12, kWideFeatures = 40, kWideUnits = 72, kWideSamples = 9;

bool CoreMixes() { return kernels::FastestOperands() != kernels::Operands::kFloat32; }

// Dense, a recurrent layer, dense and softmax, wide enough for mixed precision.
Model WideClassifier(OpCode op, const RecurrentAttributes& attributes = {.batch_first = true}) {
  return BuildModel({1, kWideSteps, 128}, [&](TestGraph& g, TensorId x) {
    const int gates = GateCount(op) * kWideUnits;
    const auto weights = [&](const Shape& shape) { return g.Weights(shape, -0.2F, 0.2F); };
    const TensorId features = g.Op(OpCode::kDense, {x, weights({kWideFeatures, 128})},
                                   DenseAttributes{.keep_dims = true});
    const Ids outputs = g.Ops(op,
                              {features, weights({gates, kWideFeatures}),
                               weights({gates, kWideUnits}), weights({gates}), weights({gates})},
                              2, attributes);
    return Ids{g.Op(OpCode::kSoftmax, {Dense(g, outputs[1], kWideUnits, kClasses)})};
  });
}

double CosineOf(std::span<const float> a, std::span<const float> b) {
  const auto dot = [](std::span<const float> u, std::span<const float> v) {
    return std::inner_product(u.begin(), u.end(), v.begin(), 0.0);
  };
  return dot(a, b) / std::sqrt(dot(a, a) * dot(b, b));
}

void ExpectAlignedGradients(const Model& model, const DataSet& batch) {
  ForEachTarget([&] {
    TrainerOptions options = {.batch_size = static_cast<int>(batch.size())};
    const Floats exact = GradientsFor(model, options, batch);
    options.precision = Precision::kMixed;
    const Floats mixed = GradientsFor(model, options, batch);
    EXPECT_EQ(mixed != exact, CoreMixes());
    const Trainer trainer = Must(Trainer::Prepare(model, options));
    std::size_t first = 0;
    for (const TensorInfo& parameter : trainer.parameters()) {
      const std::size_t size = parameter.shape.size();
      const double cosine =
          CosineOf(std::span(mixed).subspan(first, size), std::span(exact).subspan(first, size));
      EXPECT_GT(cosine, 0.999) << parameter.name;
      first += size;
    }
  });
}

TEST(MixedPrecisionTest, EachGradientPointsAsTheExactOneDoes) {
  const Floats x = RandomFloats(kWideSamples * kWideSteps * 128);
  const auto labels = RandomLabels(kWideSamples);
  const DataSet batch(kWideSamples, x, labels);
  for (const OpCode op : {OpCode::kGru, OpCode::kLstm, OpCode::kRnn})
    ExpectAlignedGradients(WideClassifier(op), batch);
  ExpectAlignedGradients(WideClassifier(OpCode::kGru, {.batch_first = true, .reset_after = false}),
                         batch.Slice(0, 1));
}

TEST(MixedPrecisionTest, GradientsHoldOverAHundredSteps) {
  const Model model = LoadSource("bench/workloads/har.tflite");
  const Floats x = RandomFloats(model.inputs()[0].shape.size());
  const auto labels = RandomLabels(1);
  ExpectAlignedGradients(model, DataSet(1, x, labels));
}

TEST(MixedPrecisionTest, RunsAndStreamsCloseToFloat32) {
  const Model model = WideClassifier(OpCode::kGru);
  const Floats x = RandomFloats(kWideSteps * 128);
  ForEachTarget([&] {
    Runner exact = Must(Runner::Prepare(model));
    Runner mixed = Must(Runner::Prepare(model, {.precision = Precision::kMixed}));
    Runner stream = Must(Runner::PrepareStream(
        model, {.input_shapes = {{1, 1, 128}}, .precision = Precision::kMixed}));
    const Floats expected = RunAll(exact, x), steps = RunAll(stream, x);
    ExpectNear(RunAll(mixed, x), expected, 1e-2F);
    ExpectNear({steps.end() - kClasses, steps.end()}, expected, 1e-2F);
    EXPECT_EQ(RunAll(mixed, x) != expected, CoreMixes());
  });
}

TEST(MixedPrecisionTest, ConvolvesCloseToFloat32) {
  const Model model = BuildModel({1, 1, kWideSteps, 48}, [](TestGraph& g, TensorId x) {
    const TensorId filter = g.Weights({kWideFeatures, 1, 3, 48}, -0.1F, 0.1F);
    return Ids{g.Op(OpCode::kConv, {x, filter, g.Weights({kWideFeatures})}, WindowAttributes{})};
  });
  const Floats x = RandomFloats(kWideSteps * 48);
  ForEachTarget([&] {
    Runner exact = Must(Runner::Prepare(model));
    Runner mixed = Must(Runner::Prepare(model, {.precision = Precision::kMixed}));
    ExpectNear(RunAll(mixed, x), RunAll(exact, x), 1e-2F);
    EXPECT_EQ(RunAll(mixed, x) != RunAll(exact, x), CoreMixes());
  });
}

TEST(MixedPrecisionTest, ReachesTheTrainerAndTheRunnerFromC) {
  const rondo_model model = {WideClassifier(OpCode::kGru)};
  rondo_error error;
  rondo_runner_options running = {.struct_size = sizeof running};
  rondo_trainer_options training = {.struct_size = sizeof training};
  std::size_t runner_bytes[2];
  rondo_training_plan plans[2];
  for (const rondo_precision precision : {RONDO_PRECISION_FLOAT32, RONDO_PRECISION_MIXED}) {
    running.precision = training.precision = precision;
    ASSERT_C_OK(rondo_runner_plan(&model, &running, &runner_bytes[precision], &error));
    ASSERT_C_OK(rondo_trainer_plan(&model, &training, &plans[precision], &error));
  }
  // The packed weights are half as large.
  EXPECT_EQ(runner_bytes[1] < runner_bytes[0], CoreMixes());
  EXPECT_EQ(plans[1].packed_bytes < plans[0].packed_bytes, CoreMixes());
  running.precision = training.precision = 2;
  EXPECT_REFUSED(rondo_runner_plan(&model, &running, runner_bytes, &error), "precision");
  EXPECT_REFUSED(rondo_trainer_plan(&model, &training, plans, &error), "precision");
}

}  // namespace
}  // namespace rondo::testing
