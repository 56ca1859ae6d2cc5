#include "passes/running/denormals.h"

#include <cmath>

#include "base/float_mode.h"
#include "engine/specialize.h"
#include "ops/registry.h"
#include "tests/sdk/models.h"

namespace rondo::testing {
namespace {

constexpr float kDenormal = 1e-40F;

Floats OnePass(const std::function<TensorId(TestGraph&, TensorId)>& layers, const Floats& x) {
  const Model model =
      BuildModel({1, static_cast<int>(x.size())},
                 [&](TestGraph& g, TensorId input) { return Ids{layers(g, input)}; });
  Runner runner = Must(Runner::Prepare(model));
  return RunAll(runner, x);
}

TensorId LogWithEpsilon(TestGraph& g, TensorId x) {
  return g.Op(OpCode::kLog, {g.Op(OpCode::kAdd, {x, g.Float(kDenormal)})});
}

TEST(DenormalsTest, AreKeptWhereAnOpMagnifiesThemWhateverTheCallersMode) {
  const float floor = std::log(kDenormal);
  const Floats x = {0, kDenormal};
  for (const bool flush : {false, true}) {
    const FloatMode callers(flush);
    ExpectNear(OnePass(LogWithEpsilon, x), {floor, floor + std::log(2.0F)}, 1e-4F);
    ExpectNear(OnePass(
                   [](TestGraph& g, TensorId in) {
                     return g.Op(OpCode::kDiv, {in, g.Float(kDenormal)});
                   },
                   x),
               {0, 1});
    ExpectNear(OnePass(
                   [](TestGraph& g, TensorId in) {
                     return g.Op(OpCode::kMul, {in, g.Float(1e38F)});
                   },
                   x),
               {0, 0.01F});
    ExpectNear(OnePass([](TestGraph& g,
                          TensorId in) { return g.Op(OpCode::kSign, {g.Op(OpCode::kNeg, {in})}); },
                       x),
               {0, -1});
    ExpectNear(OnePass(
                   [](TestGraph& g, TensorId in) {
                     return g.Op(OpCode::kAdd, {in, g.Op(OpCode::kLog, {g.Float(kDenormal)})});
                   },
                   {0}),
               {floor}, 1e-4F);
    ExpectNear(OnePass(
                   [](TestGraph& g, TensorId in) {
                     return LogWithEpsilon(g, g.Op(OpCode::kDense, {in, g.Weights({1, 2})}));
                   },
                   {0, 0}),
               {floor}, 1e-4F);
  }
}

TEST(DenormalsTest, ComeOutOfTheTailsOfProbabilities) {
  for (const OpCode op : {OpCode::kSoftmax, OpCode::kLogistic, OpCode::kSoftplus}) {
    const Floats y = OnePass(
        [&](TestGraph& g, TensorId in) { return g.Op(OpCode::kLog, {g.Op(op, {in})}); }, {0, -92});
    EXPECT_NEAR(y[1], -92, 1e-3);
  }
}

TEST(DenormalsTest, AreKeptInTraining) {
  // y = sqrt(w x + 1e-40) at x = 0, whose slope would be infinite without the epsilon.
  const Model model = BuildModel({1, 1}, [](TestGraph& g, TensorId x) {
    const TensorId product = g.Op(OpCode::kDense, {x, g.Weights({1, 1})});
    const TensorId root = g.Op(OpCode::kSqrt, {g.Op(OpCode::kAdd, {product, g.Float(kDenormal)})});
    return Ids{root};
  });
  const Floats x = {0}, y = {1};
  EXPECT_EQ(GradientsFor(model, {.loss = Loss::kMse, .batch_size = 1}, DataSet(1, x, y))[0], 0);
}

TEST(DenormalsTest, AreFlushedWhereTheyCannotShow) {
  if (!FloatMode::kCanFlush) GTEST_SKIP();
  TestGraph g;
  const TensorId first = g.Op(OpCode::kDense, {g.Input({1, kSteps, 2}), g.Weights({3, 2})});
  const TensorId state = Recurrent(g, first, 3)[0];
  const TensorId second = g.Op(OpCode::kDense, {state, g.Weights({2, kUnits})});
  const TensorId guarded =
      g.Op(OpCode::kLog, {g.Op(OpCode::kAdd, {g.Op(OpCode::kSquare, {second}), g.Float(1e-6F)})});
  const TensorId third = g.Op(OpCode::kDense, {state, g.Weights({2, kUnits})});
  const Graph graph =
      Must(Specialize(g.Finish({guarded, g.Op(OpCode::kSqrt, {third})}), Float32Ops()));
  const std::vector<bool> flushable = FindFlushable(graph);
  std::vector<OpCode> keeping;
  for (const Node& node : graph.main().nodes) {
    if (!flushable[node.outputs[0]]) keeping.push_back(node.op);
  }
  EXPECT_THAT(keeping, ::testing::ElementsAre(OpCode::kLog, OpCode::kDense, OpCode::kSqrt));
}

TEST(DenormalsTest, AGradientPassesStraightThroughANarrowFloat) {
  const auto gradients = [](bool rounds) {
    const Model model = BuildModel({1, 2}, [&](TestGraph& g, TensorId x) {
      const TensorId y = Dense(g, x, 2, 3);
      const TensorId narrow = g.Op(OpCode::kCast, {y}, TypeAttributes{DType::kFloat16});
      return Ids{rounds ? g.Op(OpCode::kCast, {narrow}, TypeAttributes{DType::kFloat32}) : y};
    });
    const Floats x = RandomFloats(4), y = RandomFloats(6);
    return GradientsFor(model, {.loss = Loss::kMse, .batch_size = 2}, DataSet(2, x, y));
  };
  ExpectNear(gradients(true), gradients(false), 2e-3F);
}

}  // namespace
}  // namespace rondo::testing
