// That the axes which ops claim are kept apart is checked by value, in ExpectForward. These tests
// are of the other side: that ops do claim what they can.

#include "ops/traits.h"

#include "engine/specialize.h"
#include "ops/registry.h"
#include "passes/axes/axis.h"
#include "tests/ops/op_case.h"

namespace rondo::testing {
namespace {

AxisTrace TimeThrough(const OpCase& test, const std::vector<int>& axes, Graph& graph) {
  graph = *Specialize(test.graph(), Float32Ops());
  return FollowAxis(graph, axes, AxisKind::kTime);
}

// For each axis of the first model input, as time: its axis in the output, 'L' if the output is its
// last step, or '-' if it is lost.
std::string AxesThrough(const OpCase& test) {
  std::string found;
  for (int axis = 0; axis < test.inputs()[0].shape.rank(); ++axis) {
    Graph graph;
    const AxisTrace trace = TimeThrough(test, {axis}, graph);
    const TensorId y = graph.main().outputs[0];
    const int kept = trace.AxisIn(graph, y);
    found += kept >= 0                                  ? std::to_string(kept)
             : trace.courses[y].kind == Course::kLatest ? "L"
                                                        : "-";
  }
  return found;
}

Argument Stored(const Shape& shape) { return Noise(shape).As(Argument::kConstant); }

TEST(TraitsTest, OpsStateWhereTheirAxesGo) {
  using enum OpCode;
  const Argument x = Noise({2, 3, 4, 5});
  const Argument rows = In({2, 3}, {0, 1, 2, 2, 1, 0}, kInt32);
  const auto index = [](int at) { return In({}, {1.0 * at}, kInt32).As(Argument::kConstant); };
  const std::pair<OpCase, const char*> cases[] = {
      {{kAdd, {x, Stored({4, 1})}}, "01-3"},
      {{kArgMax, {x}, ArgAttributes{-3}}, "0-12"},
      {{kAveragePool, {x}, WindowAttributes{.size = {1, 2}}}, "01--"},
      {{kConcat, {x, Stored({2, 3, 4, 5})}, AxisAttributes{1}}, "----"},
      {{kConv, {x, Stored({6, 2, 1, 5})}}, "0-2-"},
      {{kConv, {x, Stored({6, 1, 1, 5})}, WindowAttributes{.stride = {1, 2}}}, "01--"},
      {{kCumSum, {x, Longs({-2})}}, "01-3"},
      {{kDense, {x, Stored({6, 5})}}, "012-"},
      {{kDense, {x, Stored({6, 20})}, DenseAttributes{false}}, "00--"},
      {{kGather, {x, index(-1)}, GatherAttributes{1}}, "0L12"},
      {{kGather, {x, index(0)}, GatherAttributes{1}}, "0-12"},
      {{kGather, {Stored({4, 3, 5}), rows}, GatherAttributes{1}}, "12"},
      {{kGatherNd, {x, Longs({1})}}, "----"},
      {{kInstanceNorm, {x}}, "0---"},
      {{kLayerNorm, {x}, NormAttributes{-2}}, "01--"},
      {{kMatMul, {x, Stored({3, 5, 6})}}, "0-2-"},
      {{kPack, {x}, AxisAttributes{2}}, "0134"},
      {{kPad, {x, Longs({0, 0, 1, 0, 0, 1, 1, -1})}}, "0---"},
      {{kSoftmax, {x}}, "012-"},
      {{kSum, {x, Longs({0, 2})}}, "-0-1"},
      {{kSum, {x, Longs({2})}, ReduceAttributes{true}}, "01-3"},
      {{kTile, {x, Longs({1, 2, 1, 1})}}, "0-23"},
      {{kTransposeConv, {x, Stored({6, 1, 2, 5})}}, "01--"},
      {{kTransposeConv, {x, Stored({6, 1, 1, 5}), {}, Longs({2, 3, 4, 6})}}, "----"},
      {{kUpdateSlice, {x, Stored({1, 1, 1, 1}), Longs({0, 0, 0, 0})}}, "----"},
  };
  for (const auto& [test, axes] : cases) EXPECT_EQ(AxesThrough(test), axes) << NameOf(test.op);
}

TEST(TraitsTest, AnEmptyResultHasNoPositions) {
  const Argument x = Noise({2, 4, 3});
  const OpCase cases[] = {{OpCode::kSlice, {x, Longs({0, 0, 3}), Longs({-1, -1, 0})}},
                          {OpCode::kPad, {x, Longs({0, 0, 0, 0, -1, -2})}},
                          {OpCode::kTile, {x, Longs({1, 1, 0})}}};
  for (const OpCase& test : cases) {
    const Graph graph = *Specialize(test.graph(), Float32Ops());
    for (const AxisKind kind : {AxisKind::kTime, AxisKind::kStream, AxisKind::kBatch})
      EXPECT_EQ(FollowAxis(graph, {1}, kind).AxisIn(graph, graph.main().outputs[0]), -1);
  }
}

TEST(TraitsTest, AnObstacleStatesItsReach) {
  const Argument x = Noise({1, 9, 1, 2});
  const WindowAttributes causal = {
      .stride = {2, 1}, .dilation = {3, 1}, .pad_before = {6, 0}, .padding = Padding::kExplicit};
  Graph graph;
  EXPECT_ERROR(
      TimeThrough({OpCode::kConv, {x, Stored({2, 3, 1, 2})}, causal}, {1}, graph).obstacle,
      "in windows of 3 with stride 2 and dilation 3, padding them by 6 before and 0 after");
  EXPECT_ERROR(
      TimeThrough({OpCode::kPad, {x, Longs({0, 0, 4, -1, 0, 0, 0, 0})}}, {1}, graph).obstacle,
      "across the steps, padding them by 4 before and -1 after");
}

}  // namespace
}  // namespace rondo::testing
