#include <cmath>

#include "autograd/backward.h"
#include "autograd/check/gradient_check.h"
#include "engine/specialize.h"
#include "ops/registry.h"
#include "tests/support/checks.h"

namespace rondo::testing {
namespace {

constexpr int kElements = 8;

// Dense, tanh, dense.
Graph TwoLayers(std::size_t trainable_from = 0) {
  TestGraph g;
  const TensorId hidden =
      g.Op(OpCode::kTanh, {g.Op(OpCode::kDense, {g.Input({1, 3}), g.Weights({kElements, 3})})});
  const Graph graph = g.Finish({g.Op(OpCode::kDense, {hidden, g.Weights({2, kElements})})});
  return *Specialize(
      graph, Float32Ops(),
      {.trainable = {graph.parameters.begin() + trainable_from, graph.parameters.end()}});
}

// The backward of tanh, one percent too large.
template <class T>
void WrongTanh(Frame& frame) {
  const BackwardLookup right = sizeof(T) == sizeof(float) ? Float32Backward : Float64Backward;
  right(OpCode::kTanh).kernel(frame);
  for (int i = 0; i < kElements; ++i) frame.input_gradient<T>(0)[i] *= T{1.01};
}

Routine WrongFloat32(OpCode op) {
  return op == OpCode::kTanh ? Routine{WrongTanh<float>} : Float32Backward(op);
}
Routine WrongFloat64(OpCode op) {
  return op == OpCode::kTanh ? Routine{WrongTanh<double>} : Float64Backward(op);
}

std::vector<GradientReport> Check(BackwardLookup float32, BackwardLookup float64, int samples = 4) {
  Random random(1);
  return *CheckGradients(TwoLayers(), {Float32Ops(), float32, Float64Ops(), float64},
                         {.inputs = {RandomTensor(random, {1, 3}).data}, .samples = samples});
}

TEST(GradientCheckTest, PassesARightGradient) {
  for (const GradientReport& report : Check(Float32Backward, Float64Backward)) {
    EXPECT_LT(report.float64_error, 1e-7);
    EXPECT_LT(report.float32_error, 1e-5);
  }
}

TEST(GradientCheckTest, CatchesAWrongFormulaInTheLayersBeforeIt) {
  // With no samples, the random directions alone must show it.
  for (const int samples : {4, 0}) {
    const std::vector<GradientReport> reports = Check(WrongFloat32, WrongFloat64, samples);
    EXPECT_GT(reports[0].float64_error, 10 * kFloat64Tolerance);
    EXPECT_FALSE(reports[0].ok());
    EXPECT_TRUE(reports[1].ok());
  }
}

TEST(GradientCheckTest, CatchesAWrongFloat32Kernel) {
  const GradientReport report = Check(WrongFloat32, Float64Backward)[0];
  EXPECT_LT(report.float64_error, kFloat64Tolerance);
  EXPECT_NEAR(report.float32_error, 0.01, 1e-4);
  EXPECT_FALSE(report.ok());
}

TEST(BackwardTest, SumsOverEveryUseOfATensor) {
  TestGraph g;
  const TensorId x = g.Input({2, 4});
  const TensorId weights = g.Weights({4, 4});
  const TensorId computed = g.Op(OpCode::kTanh, {g.Transpose(weights, {1, 0})});
  const TensorId y = g.Op(OpCode::kDense, {g.Op(OpCode::kDense, {x, weights}), computed});
  const std::vector<TensorId> rows = g.Ops(OpCode::kUnpack, {y}, 2);
  ExpectSoundGradients(
      g.Finish({g.Op(OpCode::kMul, {rows[1], rows[1]}), y, y, rows[0], x, weights}));
}

TEST(BackwardTest, FrozenLayersGetNoSteps) {
  const auto steps = [](std::size_t trainable_from) {
    const Graph graph = TwoLayers(trainable_from);
    return CompileWithBackward(graph, Float32Ops(), Float32Backward, {.output_count = 1})
        ->steps[static_cast<int>(Phase::kBackward)]
        .size();
  };
  EXPECT_EQ(steps(1), 1U);
  EXPECT_GE(steps(0), 3U);
}

TEST(BackwardTest, AnOpWithoutAGradientIsRefusedByName) {
  TestGraph g;
  const TensorId dense = g.Op(OpCode::kDense, {g.Input({1, 3}), g.Weights({2, 3})});
  g.set_name("rounding");
  const TensorId codes = g.Op(OpCode::kQuantize, {dense}, TypeAttributes{DType::kInt8});
  g.graph().tensors[codes].quantization = std::make_shared<Quantization>(Quantization{{0.1F}, {0}});
  const Graph graph = g.Finish({g.Op(OpCode::kDequantize, {codes})});
  const Result<Graph> specialised =
      Specialize(graph, Float32Ops(), {.trainable = graph.parameters});
  ASSERT_OK(specialised);
  EXPECT_ERROR(
      CompileWithBackward(*specialised, Float32Ops(), Float32Backward, {.output_count = 1}),
      "QUANTIZE node 'rounding' has no gradient");
}

TEST(BackwardTest, EveryOpOnRealsHasOne) {
  const std::vector<OpCode> discrete = {
      OpCode::kLogicalNot, OpCode::kLogicalAnd, OpCode::kLogicalOr,    OpCode::kEqual,
      OpCode::kNotEqual,   OpCode::kGreater,    OpCode::kGreaterEqual, OpCode::kLess,
      OpCode::kLessEqual,  OpCode::kReduceAll,  OpCode::kReduceAny,    OpCode::kArgMax,
      OpCode::kArgMin,     OpCode::kQuantize,   OpCode::kDequantize,   OpCode::kRange,
      OpCode::kShape};
  for (int code = 0; code < static_cast<int>(OpCode::kCount); ++code) {
    const auto op = static_cast<OpCode>(code);
    if (Float64Ops()[op].def == nullptr || std::count(discrete.begin(), discrete.end(), op) > 0)
      continue;
    EXPECT_TRUE(Float32Backward(op) && Float64Backward(op)) << NameOf(op);
  }
}

}  // namespace
}  // namespace rondo::testing
