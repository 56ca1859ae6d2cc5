#include "passes/running/work_limits.h"

#include "engine/specialize.h"
#include "loaders/onnx/tensor_data.h"
#include "ops/registry.h"
#include "tests/onnx/models.h"

namespace rondo::testing {
namespace {

// Squares a matrix of `side` at most `trips` times, and if `tested`, only while it has no NaN.
Graph Squaring(std::int64_t side, std::int64_t trips, bool tested) {
  onnx::GraphProto body{"body", {{"i"}, {"go"}, {"h"}}, {{tested ? "on" : "go"}, {"n"}}};
  body.nodes = {{"MatMul", {"h", "h"}, {"p"}},
                {"Tanh", {"p"}, {"n"}},
                {"ReduceMax", {"n"}, {"m"}, {onnx::IntAttribute("keepdims", 0)}},
                {"Equal", {"m", "m"}, {"on"}}};
  const Result<Graph> graph = Read(ModelOf(
      {Declared("x", {side, side})},
      {{"Loop", {"trips", "yes", "x"}, {"y"}, {onnx::GraphAttribute("body", body)}}},
      {onnx::EncodeTensor("trips", MakeConstant<std::int64_t>({}, {trips})),
       onnx::EncodeTensor("yes", MakeConstant(DType::kBool, {}, Bytes::Own({std::byte{1}})))}));
  EXPECT_OK(graph);
  return *graph;
}

Work CountedIn(const Graph& graph) {
  return CountedWork(*Specialize(graph, Float32Ops()), Float32Ops());
}

TEST(WorkLimits, ALoopThatIsSureToTakeTooLongIsRefusedUnrun) {
  EXPECT_OK(CheckDeclaredWork(Squaring(64, 100, false), Float32Ops()));
  EXPECT_ERROR(CheckDeclaredWork(Squaring(64, 100000, false), Float32Ops()), "RONDO_MAX_WORK");
  EXPECT_ERROR(CheckDeclaredWork(Squaring(1024, 10, false), Float32Ops()), "RONDO_MAX_WORK");
  EXPECT_ERROR(CheckDeclaredWork(Squaring(1, INT64_MAX, false), Float32Ops()), "never ends");
  EXPECT_OK(CheckDeclaredWork(Squaring(64, INT64_MAX, true), Float32Ops()));
}

TEST(WorkLimits, OnlyALoopWithAFairBoundRunsForFree) {
  EXPECT_GT(CountedIn(Squaring(64, 100, true)), 100 * 64 * 64 * 64);
  EXPECT_EQ(CountedIn(Squaring(64, 1000000000, true)), 0);
  EXPECT_EQ(CountedIn(Squaring(64, INT64_MAX, true)), 0);
}

TEST(WorkLimits, AFixedBatchOfAMillionIsRefusedAndAGivenOneIsNot) {
  const auto check = [](std::int64_t declared, int given) {
    const auto model = ModelOf({Declared("x", {declared, 1})}, {{"MatMul", {"x", "w"}, {"y"}}},
                               {RandomInitializer("w", {1, 64})});
    return CheckDeclaredWork(*Read(model, {.input_shapes = {{given, 1}}}), Float32Ops());
  };
  EXPECT_OK(check(100000, 100000));
  EXPECT_ERROR(check(1000000, 1000000), "input 'x' is declared float32[1000000,1]");
  EXPECT_OK(check(-1, 4000000));
}

TEST(WorkLimits, HeavyArithmeticOnConstantsIsCountedInsteadOfFolded) {
  const Result<Graph> graph =
      Read(ModelOf({Declared("x", {1})},
                   {{"ConstantOfShape", {"s"}, {"a"}},
                    {"MatMul", {"a", "a"}, {"b"}},
                    {"MatMul", {"b", "b"}, {"c"}},
                    {"MatMul", {"c", "c"}, {"y"}}},
                   {onnx::EncodeTensor("s", Vector<std::int64_t>({1000, 1000}))}));
  ASSERT_OK(graph);
  EXPECT_ERROR(CheckDeclaredWork(*graph, Float32Ops()), "RONDO_MAX_WORK");
}

}  // namespace
}  // namespace rondo::testing
