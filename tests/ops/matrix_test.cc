#include "tests/support/checks.h"

namespace rondo::testing {
namespace {

constexpr MemoryPolicy kPackings[] = {{.pack_weights = true}, {.pack_weights = false}};

TensorId Floats(TestGraph& g, const Shape& shape, const std::vector<float>& values) {
  return g.Constant(MakeConstant(shape, values));
}

TEST(DenseTest, AppliesWeightsAndBiasToEachRow) {
  for (const bool keep_dims : {true, false}) {
    TestGraph g;
    const TensorId y = g.Op(
        OpCode::kDense,
        {g.Input({2, 1, 2}), Floats(g, {3, 2}, {1, 2, 3, 4, 5, 6}), Floats(g, {3}, {10, 20, 30})},
        DenseAttributes{keep_dims});
    const auto outputs = RunGraph(g.Finish({y}), {MakeConstant<float>({2, 1, 2}, {1, 0, -1, 2})});
    ASSERT_OK(outputs);
    ExpectValues((*outputs)[0], keep_dims ? Shape{2, 1, 3} : Shape{2, 3}, {11, 23, 35, 13, 25, 37});
  }
}

TEST(DenseTest, HasSoundGradientsWhereverItsWeightsComeFrom) {
  for (const MemoryPolicy& policy : kPackings) {
    TestGraph g;
    const TensorId x = g.Input({3, 5});
    const TensorId computed = g.Op(OpCode::kTanh, {g.Weights({9, 5})});
    const Graph graph =
        g.Finish({g.Op(OpCode::kDense, {x, g.Weights({11, 5}), g.Weights({11})}),
                  g.Op(OpCode::kDense, {x, computed, g.Input({9})}),
                  g.Op(OpCode::kDense, {g.Weights({2, 5}), x}), g.Op(OpCode::kDense, {x, x})});
    ExpectBatchEqualsSingles(graph, {}, policy);
    ExpectSoundGradients(graph, {}, policy);
  }
}

TEST(DenseTest, NamesAMismatch) {
  const auto run = [](const Shape& x, const Shape& weights, const Shape& bias) {
    TestGraph g;
    return RunGraph(
        g.Finish({g.Op(OpCode::kDense, {g.Input(x), g.Weights(weights), g.Weights(bias)})}));
  };
  EXPECT_ERROR(run({2, 4}, {3, 5}, {3}), "rows of 5");
  EXPECT_ERROR(run({2, 5}, {3, 5}, {4}), "expected [3]");
  EXPECT_ERROR(run({2, 5}, {15}, {3}), "expected [outputs,inputs]");
}

TEST(MatMulTest, BroadcastsAndTransposes) {
  TestGraph g;
  const TensorId a = g.Input({2, 1, 1, 2});
  const TensorId b = Floats(g, {2, 2, 2}, {1, 2, 3, 4, 5, 6, 7, 8});
  const auto outputs =
      RunGraph(g.Finish({g.Op(OpCode::kMatMul, {a, b}),
                         g.Op(OpCode::kMatMul, {a, b}, MatMulAttributes{false, true}),
                         g.Op(OpCode::kMatMul, {a, a}, MatMulAttributes{true, false})}),
               {MakeConstant<float>({2, 1, 1, 2}, {1, 0, 1, 2})});
  ASSERT_OK(outputs);
  ExpectValues((*outputs)[0], {2, 2, 1, 2}, {1, 2, 5, 6, 7, 10, 19, 22});
  ExpectValues((*outputs)[1], {2, 2, 1, 2}, {1, 3, 5, 7, 5, 11, 17, 23});
  ExpectValues((*outputs)[2], {2, 1, 2, 2}, {1, 0, 0, 0, 1, 2, 2, 4});
}

TEST(MatMulTest, HasSoundGradientsInEveryForm) {
  for (int form = 0; form < 8; ++form) {
    SCOPED_TRACE(form);
    const MatMulAttributes attributes = {(form & 1) != 0, (form & 2) != 0};
    const int k = attributes.transpose_b ? 9 : 4, n = 13 - k;
    TestGraph g;
    const TensorId a = g.Input(attributes.transpose_a ? Shape{2, 1, 4, 3} : Shape{2, 1, 3, 4});
    const Graph graph = g.Finish({g.Op(OpCode::kMatMul, {a, g.Weights({k, n})}, attributes),
                                  g.Op(OpCode::kMatMul, {a, g.Weights({2, k, n})}, attributes),
                                  g.Op(OpCode::kMatMul, {a, g.Input({1, k, n})}, attributes)});
    ExpectBatchEqualsSingles(graph, {}, kPackings[form / 4]);
    ExpectSoundGradients(graph, {}, kPackings[form / 4]);
  }
}

TEST(MatMulTest, NamesAMismatch) {
  TestGraph g;
  EXPECT_ERROR(RunGraph(g.Finish({g.Op(OpCode::kMatMul, {g.Input({2, 3}), g.Weights({4, 2})})})),
               "the inner dimensions differ");
}

}  // namespace
}  // namespace rondo::testing
