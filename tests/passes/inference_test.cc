#include "passes/inference/inference.h"

#include <algorithm>
#include <map>

#include "engine/specialize.h"
#include "ops/movement/view.h"
#include "ops/registry.h"
#include "tests/support/checks.h"

namespace rondo::testing {
namespace {

using enum OpCode;
using Counts = std::map<std::string, int>;

// The nodes that take time, by name.
Counts WorkOf(const Graph& graph) {
  Counts counts;
  for (const Node& node : graph.main().nodes) {
    const bool free =
        KindOf(node.op) == OpKind::kView && ViewsOf({graph.tensors, node})->front().is_contiguous();
    if (!free) ++counts[NameOf(node.op)];
  }
  return counts;
}

// Checks that the optimised graph computes the same, and returns its work.
Counts Optimized(const Graph& graph) {
  Result<Graph> result = Specialize(graph, Float32Ops());
  EXPECT_OK(result);
  if (!result.ok()) return {};
  EXPECT_OK(OptimizeForInference(*result));
  ExpectSameOutputs(*result, graph);
  return WorkOf(*result);
}

// As ONNX has it, over [N,C,W].
TensorId Conv1d(TestGraph& g, TensorId x, int in, int out, const WindowAttributes& window = {}) {
  const TensorId image = g.ExpandDims(g.Transpose(x, {0, 2, 1}), 1);
  const TensorId y = g.Op(kConv, {image, g.Weights({out, 1, 2, in})}, window);
  return g.Transpose(g.Squeeze(y, 1), {0, 2, 1});
}

TEST(OptimizeForInference, LeavesNoTransposeInsideAStackOfConvolutions) {
  TestGraph g;
  TensorId x = Conv1d(g, g.Input({2, 3, 9}), 3, 4);
  x = g.Op(kAdd, {g.Op(kMul, {x, g.Weights({4, 1})}), g.Weights({1, 4, 1})});
  const TensorId skip = g.Op(kPrelu, {x, g.Weights({4, 1})});
  x = Conv1d(g, g.Op(kPad, {g.Op(kTanh, {skip}), g.Ints({0, 0, 0, 0, 1, 0})}), 4, 4);
  x = g.Op(kConcat, {g.Op(kAdd, {x, skip}), g.Weights({2, 1, 8})}, AxisAttributes{-2});
  x = Conv1d(g, g.Op(kSlice, {x, g.Ints({0, 0, 1}), g.Ints({2, 5, 6})}), 5, 3);
  const Counts work = Optimized(g.Finish({g.Op(kMean, {x, g.Ints({-1})})}));
  EXPECT_EQ(work, (Counts{{"ADD", 1},
                          {"CONCATENATION", 1},
                          {"CONV_2D", 3},
                          {"MEAN", 1},
                          {"PRELU", 1},
                          {"SLICE", 1},
                          {"TANH", 1},
                          {"TRANSPOSE", 1}}));
}

TEST(OptimizeForInference, MergesTransposesAcrossReshapesWhereAxesStayWhole) {
  TestGraph g;
  const TensorId x = g.Transpose(g.Input({2, 3, 4}), {2, 0, 1});
  EXPECT_EQ(Optimized(g.Finish({g.Transpose(g.Reshape(x, {2, 2, 6}), {2, 0, 1})})), Counts{});
  EXPECT_EQ(Optimized(g.Finish({g.Transpose(x, {2, 1, 0})})), (Counts{{"TRANSPOSE", 1}}));
  EXPECT_EQ(Optimized(g.Finish({g.Transpose(g.Reshape(x, {8, 3}), {1, 0})})),
            (Counts{{"TRANSPOSE", 2}}));
}

TEST(OptimizeForInference, FoldsScalesAndShiftsIntoEveryKindOfLayer) {
  const std::pair<OpCode, Shape> layers[] = {{kDense, {6, 3}},
                                             {kConv, {6, 2, 2, 3}},
                                             {kDepthwiseConv, {1, 2, 2, 6}},
                                             {kTransposeConv, {6, 2, 2, 3}}};
  for (const auto& [op, filter] : layers) {
    for (const bool biased : {false, true}) {
      TestGraph g;
      std::vector<TensorId> inputs = {g.Input({1, 4, 6, 3}), g.Weights(filter)};
      if (biased) inputs.push_back(g.Weights({6}));
      TensorId y =
          g.Op(op, inputs, op == kDense ? Attributes() : WindowAttributes{.stride = {2, 1}});
      y = g.Op(kDiv, {g.Op(kMul, {g.Float(-2), y}), g.Weights({6}, 1, 2)});
      y = g.Op(kAdd, {g.Weights({1, 6}), g.Op(kSub, {y, g.Float(0.5)})});
      EXPECT_EQ(Optimized(g.Finish({y})), (Counts{{NameOf(op), 1}}));
    }
  }
}

TEST(OptimizeForInference, FoldsNothingButAChannelsOwnConstants) {
  TestGraph g;
  const TensorId y = g.Op(kDense, {g.Input({4, 3}), g.Weights({4, 3})});
  const Counts both = {{"FULLY_CONNECTED", 1}, {"MUL", 1}};
  EXPECT_EQ(Optimized(g.Finish({g.Op(kMul, {y, g.Weights({4, 1})})})), both);
  EXPECT_EQ(Optimized(g.Finish({g.Op(kMul, {y, g.Weights({2, 1, 4})})})), both);
  EXPECT_EQ(Optimized(g.Finish({g.Op(kMul, {y, g.Float(INFINITY)})})), both);
  EXPECT_EQ(Optimized(g.Finish({g.Op(kMul, {y, g.Weights({4})}), y})), both);
  EXPECT_EQ(Optimized(g.Finish({g.Op(kSub, {g.Weights({4}), y})})).at("SUB"), 1);
  const TensorId turned = g.Transpose(y, {1, 0});
  const TensorId back = g.Op(kMul, {g.Transpose(turned, {1, 0}), g.Weights({4})});
  EXPECT_EQ(Optimized(g.Finish({back, turned})).at("FULLY_CONNECTED"), 1);
}

TEST(OptimizeForInference, TurnsUnstridedTransposedConvolutionsAround) {
  for (const Padding padding : {Padding::kValid, Padding::kSame, Padding::kExplicit}) {
    const WindowAttributes window = {
        .dilation = {2, 1}, .pad_before = {1, 2}, .pad_after = {3, -1}, .padding = padding};
    TestGraph g;
    const TensorId x = g.Input({1, 4, 5, 4});
    EXPECT_EQ(Optimized(g.Finish({g.Op(kTransposeConv, {x, g.Weights({6, 3, 2, 2})}, window)})),
              (Counts{{"CONV_2D", 1}}));
    EXPECT_EQ(Optimized(g.Finish(
                  {g.Op(kTransposeConv, {x, g.Weights({4, 3, 2, 1}), g.Weights({4})}, window)})),
              (Counts{{"DEPTHWISE_CONV_2D", 1}}));
  }
}

TEST(OptimizeForInference, TurnsTrainableFiltersAroundAsTheyRun) {
  TestGraph g;
  const Graph graph =
      g.Finish({g.Op(kTransposeConv, {g.Input({1, 4, 5, 4}), g.Weights({4, 3, 2, 1})},
                     WindowAttributes{.padding = Padding::kSame})});
  Result<Graph> optimized = Specialize(graph, Float32Ops(), {.trainable = graph.parameters});
  ASSERT_OK(optimized);
  ASSERT_OK(OptimizeForInference(*optimized));
  EXPECT_EQ(CountOps(*optimized, kDepthwiseConv), 1);
  optimized->tensors[optimized->parameters[0].tensor].storage = Storage::kConstant;
  ExpectSameOutputs(*optimized, graph);
  ExpectSoundGradients(*optimized);
}

TEST(OptimizeForInference, AbsorbsOnlyZerosAroundTheImage) {
  const auto pads_left = [](const std::vector<int>& amounts, float value, PadMode mode,
                            int channels) {
    TestGraph g;
    const TensorId x =
        g.Op(kPad, {g.Input({1, 3, 6}), g.Ints(amounts), g.Float(value)}, PadAttributes{mode});
    const WindowAttributes window = {.stride = {1, 2}, .padding = Padding::kSameLower};
    return Optimized(g.Finish({Conv1d(g, x, channels, 2, window)}))["PAD"];
  };
  EXPECT_EQ(pads_left({0, 0, 0, 0, 2, 1}, 0, PadMode::kConstant, 3), 0);
  EXPECT_EQ(pads_left({0, 0, 0, 0, 2, 1}, 1, PadMode::kConstant, 3), 1);
  EXPECT_EQ(pads_left({0, 0, 0, 0, 2, 1}, 0, PadMode::kEdge, 3), 1);
  EXPECT_EQ(pads_left({0, 0, 0, 0, -1, 0}, 0, PadMode::kConstant, 3), 1);
  EXPECT_EQ(pads_left({0, 0, 1, 0, 2, 1}, 0, PadMode::kConstant, 4), 1);
}

TEST(OptimizeForInference, GathersRegularIndicesBySlices) {
  const auto gathers_left = [](const Shape& shape, const std::vector<int>& indices) {
    TestGraph g;
    const TensorId at = g.Constant(MakeConstant(shape, indices));
    return Optimized(
        g.Finish({g.Op(kGather, {g.Input({2, 9}), at}, GatherAttributes{-1})}))["GATHER"];
  };
  EXPECT_EQ(gathers_left({}, {-1}), 0);
  EXPECT_EQ(gathers_left({2, 2}, {1, 3, 5, -2}), 0);
  EXPECT_EQ(gathers_left({2, 8}, {0, 1, 2, 3, 4, 5, 6, 7, 1, 2, 3, 4, 5, 6, 7, 8}), 0);
  EXPECT_EQ(gathers_left({3}, {4, 4, 0}), 1);

  TestGraph g;
  Result<Graph> faulty =
      Specialize(g.Finish({g.Op(kGather, {g.Input({3}), g.Ints({2, 3})})}), Float32Ops());
  ASSERT_OK(OptimizeForInference(*faulty));
  EXPECT_ERROR(RunGraph(*faulty), "index 3 is outside");
}

TEST(OptimizeForInference, ScattersABoxByAnUpdate) {
  const auto scatters_left = [](const std::vector<int>& indices) {
    TestGraph g;
    const TensorId at = g.Constant(MakeConstant({4, 2}, indices));
    const TensorId y = g.Op(kScatterNd, {g.Input({3, 4, 2}), at, g.Input({4, 2})});
    return Optimized(g.Finish({y}))["SCATTER_ND_UPDATE"];
  };
  EXPECT_EQ(scatters_left({1, 2, 1, 3, 2, 2, -1, -1}), 0);
  EXPECT_EQ(scatters_left({1, 2, 2, 2, 1, 3, 2, 3}), 1);
  EXPECT_EQ(scatters_left({2, 3, 2, 2, 1, 3, 1, 2}), 1);
  EXPECT_EQ(scatters_left({0, 0, 0, 1, 0, 2, 1, 0}), 1);
}

// Random graphs of whatever the rules look at, where any tensor may have several readers.
class RandomGraph {
 public:
  explicit RandomGraph(std::uint64_t seed) : g_(seed), random_(seed) {
    values_.push_back({g_.Input({2, 3, 2, 4}), {2, 3, 2, 4}});
  }

  Graph Make() {
    for (int i = 0; i < 12; ++i) values_.push_back(Next(Pick()));
    return g_.Finish({values_.back().id, Pick().id});
  }

 private:
  struct Value {
    TensorId id;
    Shape shape;
  };

  int Below(int count) { return static_cast<int>(random_.Below(count)); }
  Value Pick() {
    return Below(5) > 0 ? values_.back() : values_[Below(static_cast<int>(values_.size()))];
  }

  Value Next(const Value& x) {
    Shape shape = x.shape;
    const int axis = Below(4);
    std::vector<int> ints;
    switch (Below(11)) {
      case 0:  // Moves a factor of 2 to another axis.
        if (shape[axis] % 2 == 0) shape[axis] /= 2, shape[Below(4)] *= 2;
        return {g_.Reshape(x.id, {shape.begin(), shape.end()}), shape};
      case 1:
        return {g_.Op(Below(2) == 0 ? kMul : kAdd,
                      {x.id, g_.Weights(WithAxis({1, 1, 1}, axis, shape[axis]))}),
                shape};
      case 2: {
        const auto other = std::find_if(values_.begin(), values_.end(),
                                        [&](const Value& v) { return v.shape == shape; });
        if (Below(2) == 0) return {g_.Op(kSub, {g_.Op(kTanh, {x.id}), other->id}), shape};
        shape[axis] *= 2;
        return {g_.Op(kConcat, {x.id, other->id}, AxisAttributes{axis}), shape};
      }
      case 3:
        ints.resize(8);
        shape[axis] += ints[2 * axis + Below(2)] = 1;
        return {g_.Op(kPad, {x.id, g_.Ints(ints)}), shape};
      case 4:
        ints.resize(4);
        shape[axis] -= ints[axis] = shape[axis] / 2;
        return {g_.Op(kSlice, {x.id, g_.Ints(ints), g_.Ints({-1, -1, -1, -1})}), shape};
      case 5:
        shape[axis] = 1;
        return {g_.Op(kMean, {x.id, g_.Ints({axis})}, ReduceAttributes{true}), shape};
      case 6:
        shape[3] = 1 + Below(3);
        return {g_.Op(Below(2) == 0 ? kConv : kTransposeConv,
                      {x.id, g_.Weights({shape[3], 2, 1 + Below(3), x.shape[3]}, -0.5, 0.5)},
                      WindowAttributes{.padding = Padding::kSame}),
                shape};
      default:
        ints = {0, 1, 2, 3};
        for (int i = 0; i < 4; ++i) std::swap(ints[i], ints[i + Below(4 - i)]);
        for (int i = 0; i < 4; ++i) shape[i] = x.shape[ints[i]];
        return {g_.Transpose(x.id, ints), shape};
    }
  }

  TestGraph g_;
  Random random_;
  std::vector<Value> values_;
};

TEST(OptimizeForInference, KeepsTheValuesOfRandomGraphsAndSavesWork) {
  int transposes_before = 0;
  int transposes_after = 0;
  for (int seed = 0; seed < 200; ++seed) {
    SCOPED_TRACE(seed);
    const Graph graph = RandomGraph(seed).Make();
    Counts before = WorkOf(*Specialize(graph, Float32Ops()));
    Counts after = Optimized(graph);
    const auto convolutions = [](Counts& counts) {
      return counts["CONV_2D"] + counts["TRANSPOSE_CONV"] + counts["DEPTHWISE_CONV_2D"];
    };
    transposes_before += before["TRANSPOSE"];
    transposes_after += after["TRANSPOSE"];
    EXPECT_EQ(convolutions(after), convolutions(before));
  }
  EXPECT_LT(transposes_after, transposes_before * 3 / 4);
}

// Had a rule built the starting weights into anything, other weights would give another result.
TEST(OptimizeForInference, LeavesTrainableWeightsFreeToChange) {
  for (int seed = 0; seed < 60; ++seed) {
    SCOPED_TRACE(seed);
    Graph graph = RandomGraph(seed).Make();
    Result<Graph> optimized = Specialize(graph, Float32Ops(), {.trainable = graph.parameters});
    ASSERT_OK(optimized);
    ASSERT_OK(OptimizeForInference(*optimized));
    Random random(seed);
    for (std::size_t i = 0; i < graph.parameters.size(); ++i) {
      Tensor& weights = graph.tensors[graph.parameters[i].tensor];
      weights = RandomTensor(random, weights.shape, 0.5F, 1);
      optimized->tensors[optimized->parameters[i].tensor] = weights;
    }
    ExpectSameOutputs(*optimized, graph);
  }
}

}  // namespace
}  // namespace rondo::testing
