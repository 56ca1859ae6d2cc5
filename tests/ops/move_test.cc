#include "engine/compiler.h"
#include "engine/specialize.h"
#include "ops/registry.h"
#include "tests/ops/op_case.h"

namespace rondo::testing {
namespace {

using enum OpCode;

// Checks a node with gradients, and then on other element sizes. Arguments that are float32 change
// their type.
void ExpectMove(OpCase test, const std::vector<Expected>& outputs) {
  ExpectOp(test, outputs);
  const std::vector<Argument> real = test.arguments;
  for (const DType type : {DType::kInt8, DType::kInt16, kInt32, DType::kInt64}) {
    for (std::size_t i = 0; i < real.size(); ++i) {
      const Tensor& tensor = real[i].tensor;
      if (real[i].role == Argument::kAbsent || !IsReal(tensor.type)) continue;
      test.arguments[i] = In(tensor.shape, ValuesOf(tensor), type).As(real[i].role);
    }
    ExpectForward(test, outputs);
  }
}

TEST(Views, ChangeShapes) {
  const std::vector<double> all = {0, 1, 2, 3, 4, 5};
  ExpectMove({kReshape, {Iota({2, 3}), Longs({3, -1, 1})}}, {{{3, 2, 1}, all}});
  ExpectMove({kExpandDims, {Iota({2, 3})}, AxisAttributes{-1}}, {{{2, 3, 1}, all}});
  ExpectMove({kSqueeze, {Iota({1, 6, 1})}}, {{{6}, all}});
  ExpectMove({kSqueeze, {Iota({1, 6, 1}), Longs({-1})}}, {{{1, 6}, all}});
  ExpectMove({kBroadcastTo, {Iota({2, 1}), Longs({2, 1, 2})}},
             {{{2, 2, 2}, {0, 0, 1, 1, 0, 0, 1, 1}}});
  ExpectMove({kReverse, {Iota({2, 3}), Longs({-1})}}, {{{2, 3}, {2, 1, 0, 5, 4, 3}}});
  ExpectMove({kReverse, {Iota({2, 3}), Longs({0, 1})}}, {{{2, 3}, {5, 4, 3, 2, 1, 0}}});
  ExpectForward({kReshape, {Iota({0, 6}), Longs({-1, 2})}}, {{{0, 2}, {}}});
  ExpectForward({kReshape, {Iota({0, 6}), Longs({0, -1, 2})}}, {{{0, 3, 2}, {}}});
}

TEST(Views, TransposeInEveryOrder) {
  const Shape x = {2, 5, 3, 6};
  std::vector<std::int64_t> order = {0, 1, 2, 3};
  do {
    Expected y;
    for (const std::int64_t axis : order) y.shape.push_back(x[axis]);
    for (int i = 0; i < 180; ++i) {
      int source = 0;
      for (int axis = 3, rest = i; axis >= 0; rest /= y.shape[axis--]) {
        source += rest % y.shape[axis] * StridesOf(x)[order[axis]];
      }
      y.values.push_back(source);
    }
    ExpectOp({kTranspose, {Iota(x), Longs(order)}}, {y});
  } while (std::next_permutation(order.begin(), order.end()));
}

TEST(Views, Slice) {
  const Argument x = Iota({3, 4});
  ExpectMove({kSlice, {x, Longs({1, 1}), Longs({-1, 2})}}, {{{2, 2}, {5, 6, 9, 10}}});
  ExpectMove({kSlice, {x, Longs({1, 0}), Longs({1, 4})}}, {{{1, 4}, {4, 5, 6, 7}}});
  ExpectForward({kSlice, {x, Longs({3, 4}), Longs({-1, 0})}}, {{{0, 0}, {}}});

  const auto strided =
      [&](const std::vector<std::int64_t>& begin, const std::vector<std::int64_t>& end,
          const std::vector<std::int64_t>& step, StridedSliceAttributes masks = {}) {
        return OpCase{kStridedSlice, {x, Longs(begin), Longs(end), Longs(step)}, masks};
      };
  ExpectMove(strided({0, -1}, {INT64_MAX, INT64_MIN}, {2, -3}), {{{2, 2}, {3, 0, 11, 8}}});
  ExpectMove(strided({INT64_MIN, 9}, {9, -9}, {INT64_MAX, INT64_MIN}), {{{1, 1}, {3}}});
  ExpectMove(strided({-1}, {0}, {1}, {.shrink_axis_mask = 1}), {{{4}, {8, 9, 10, 11}}});
  ExpectMove(strided({1, 1}, {1, 1}, {-2, 1}, {.begin_mask = 3, .end_mask = 1}),
             {{{2, 1}, {8, 0}}});
  ExpectMove(strided({0, 0, 2}, {0, 0, 3}, {1, 1, 1},
                     {.ellipsis_mask = 1, .new_axis_mask = 2, .shrink_axis_mask = 4}),
             {{{3, 1}, {2, 6, 10}}});
  ExpectForward(strided({2}, {1}, {1}), {{{0, 4}, {}}});
  ExpectRefusal(strided({0}, {1}, {0}), "stride of 0");
  ExpectRefusal(strided({3}, {4}, {1}, {.shrink_axis_mask = 1}), "index 3 is outside axis 0");
  ExpectRefusal(strided({0, 0, 0}, {1, 1, 1}, {1, 1, 1}), "indexes 3 axes");
  ExpectRefusal(strided({0, 0}, {1, 1}, {1, 1}, {.ellipsis_mask = 3}), "more than one ellipsis");
  ExpectRefusal(strided({0, 0}, {1}, {1, 1}), "input 2 has 1 elements, expected 2");
}

TEST(Views, SplitIntoParts) {
  const Argument x = Iota({2, 4});
  ExpectMove({kSplit, {x}, AxisAttributes{-1}, 2},
             {{{2, 2}, {0, 1, 4, 5}}, {{2, 2}, {2, 3, 6, 7}}});
  ExpectMove({kSplit, {x, Longs({1, 0, -1})}, AxisAttributes{1}, 3},
             {{{2, 1}, {0, 4}}, {{2, 0}, {}}, {{2, 3}, {1, 2, 3, 5, 6, 7}}});
  ExpectMove({kUnpack, {x}, AxisAttributes{0}, 2}, {{{4}, {0, 1, 2, 3}}, {{4}, {4, 5, 6, 7}}});

  TestGraph g;
  const Graph one_read = g.Finish({g.Ops(kUnpack, {g.Input({2, 3})}, 3, AxisAttributes{1})[1]});
  ExpectSoundGradients(one_read);
  ExpectBatchEqualsSingles(one_read);
}

TEST(Views, TakeNoStepsWhereTheyAreContiguous) {
  TestGraph g;
  const TensorId x = g.Transpose(g.Reshape(g.Input({4, 6}), {2, 1, 12}), {1, 0, 2});
  const TensorId y = g.Op(kSlice, {x, g.Ints({0, 1, 2}), g.Ints({1, 1, 5})});
  const Result<Graph> graph = Specialize(g.Finish({g.Op(kNeg, {y})}), Float32Ops());
  ASSERT_OK(graph);
  const Result<Program> program = CompileForward(*graph, Float32Ops(), {});
  ASSERT_OK(program);
  EXPECT_EQ(program->steps[static_cast<int>(Phase::kForward)].size(), 1U);
}

TEST(Views, RefuseMalformedNodes) {
  const Argument x = Iota({2, 3});
  ExpectRefusal({kReshape, {x, Longs({4, -1})}}, "cannot reshape [2,3] to [4,-1]");
  ExpectRefusal({kReshape, {x, Longs({-1, -1})}}, "negative dimension");
  ExpectRefusal({kReshape, {x, Longs({6}).As(Argument::kInput)}}, "depend on the data");
  ExpectRefusal({kReshape, {x, Longs({6})}, {}, 2}, "has 2 outputs");
  ExpectRefusal({kBroadcastTo, {x, Longs({1 << 20, 1 << 20, 1, 1})}}, "above the limit");
  ExpectRefusal({kExpandDims, {Iota({1, 1, 1, 1, 1, 1, 1, 1})}}, "rank 9");
  ExpectRefusal({kSqueeze, {x, Longs({0})}}, "cannot squeeze axis 0");
  ExpectRefusal({kReverse, {x, Longs({2})}}, "axis 2 is outside");
  ExpectRefusal({kTranspose, {x, Longs({1, -1})}}, "names axis 1 twice");
  ExpectRefusal({kSlice, {x, Longs({1, 0}), Longs({INT64_MAX, 1})}}, "outside axis 0");
  ExpectRefusal({kSplit, {x}, AxisAttributes{1}, 2}, "into 2 equal parts");
  ExpectRefusal({kSplit, {x, Longs({INT64_MAX, INT64_MAX, 4})}, {}, 3}, "do not add up");
  ExpectRefusal({kUnpack, {x}, AxisAttributes{1}, 2}, "2 outputs for an axis of 3");
}

TEST(Joins, ConcatenateAndPack) {
  const Argument shared = In({2, 1}, {8, 9}).As(Argument::kParameter);
  ExpectMove({kConcat, {Iota({2, 2}), Iota({2, 0}), shared}, AxisAttributes{-1}},
             {{{2, 3}, {0, 1, 8, 2, 3, 9}}});
  ExpectMove({kConcat, {shared, Iota({1, 1})}}, {{{3, 1}, {8, 9, 0}}});
  ExpectMove({kPack, {Iota({2, 1}), shared}, AxisAttributes{-1}}, {{{2, 1, 2}, {0, 8, 1, 9}}});
  ExpectMove({kPack, {In({}, {4})}}, {{{1}, {4}}});
  ExpectRefusal({kConcat, {}}, "input 0 is missing");
  ExpectRefusal({kConcat, {Iota({2, 2}), Iota({2, 3})}}, "cannot join [2,2] and [2,3]");
  ExpectRefusal({kPack, {Iota({2}), Iota({2, 1})}}, "expected rank 1");
  const Argument codes = Iota({2}, DType::kInt8);
  ExpectRefusal({kConcat, {codes.Quantized({{1}, {0}}), codes.Quantized({{2}, {0}})}},
                "quantised differently");
}

TEST(Indexing, Gathers) {
  const Argument x = Iota({2, 3});
  const Argument indices = In({2, 2}, {2, -3, 2, 1}, kInt32);
  ExpectMove({kGather, {x, indices}, GatherAttributes{1}}, {{{2, 2, 2}, {2, 0, 2, 1, 5, 3, 5, 4}}});
  ExpectMove({kGather, {x, indices}, GatherAttributes{1, 1}}, {{{2, 2}, {2, 0, 5, 4}}});
  ExpectMove({kGather, {x.As(Argument::kParameter), In({}, {1}, DType::kInt64)}},
             {{{3}, {3, 4, 5}}});
  ExpectMove({kGatherNd, {x, In({2, 2}, {1, -1, 0, 1}, kInt32)}}, {{{2}, {5, 1}}});
  ExpectMove({kGatherNd, {x, Longs({1})}}, {{{3}, {3, 4, 5}}});
  ExpectRefusal({kGather, {x, indices}}, "index 2 is outside an axis of size 2");
  ExpectRefusal({kGather, {Iota({0, 3}), Longs({0})}}, "outside an axis of size 0");
  ExpectRefusal({kGather, {x, Longs({0, 0, 0})}, GatherAttributes{1, 1}}, "do not share 1 batch");
  ExpectRefusal({kGather, {x, x}}, "expected int32 or int64");
  ExpectRefusal({kGatherNd, {x, Longs({0, 0, 0})}}, "indexes 3 axes");
}

TEST(Indexing, ScattersWithTheLastUpdateWinning) {
  const Argument x = Iota({3, 2});
  ExpectMove(
      {kScatterNd, {x, In({3, 1}, {2, 0, -1}, kInt32), In({3, 2}, {10, 11, 12, 13, 14, 15})}},
      {{{3, 2}, {12, 13, 2, 3, 14, 15}}});
  ExpectMove({kScatterNd, {x, Longs({1, 0}), In({}, {9})}}, {{{3, 2}, {0, 1, 9, 3, 4, 5}}});
  ExpectRefusal({kScatterNd, {x, Longs({3}), Iota({2})}}, "index 3 is outside");
  ExpectRefusal({kScatterNd, {x, Longs({0}), Iota({3})}}, "input 2 has shape [3], expected [2]");
}

TEST(Indexing, UpdatesASliceAtAClampedStart) {
  const Argument x = Iota({3, 3});
  const Argument update = In({2, 1}, {20, 21});
  for (const Argument::Role role : {Argument::kInput, Argument::kConstant}) {
    ExpectMove({kUpdateSlice, {x, update, Longs({INT64_MAX, 1}).As(role)}},
               {{{3, 3}, {0, 1, 2, 3, 20, 5, 6, 21, 8}}});
    ExpectMove({kUpdateSlice, {Iota({2}), Iota({0}), Longs({-4}).As(role)}}, {{{2}, {0, 1}}});
  }
  ExpectRefusal({kUpdateSlice, {x, Iota({4, 1}), Longs({0, 0})}}, "does not fit");
  ExpectRefusal({kUpdateSlice, {x, update, Longs({0})}}, "expected 2");
}

TEST(Pad, FillsCropsAndBounces) {
  const Argument x = In({2, 2}, {1, 2, 3, 4});
  ExpectMove({kPad, {x, Longs({1, 0, 0, 1})}}, {{{3, 3}, {0, 0, 0, 1, 2, 0, 3, 4, 0}}});
  ExpectMove({kPad, {x, Longs({-1, 1, 1, -1}), In({}, {7})}}, {{{2, 2}, {7, 3, 7, 7}}});
  ExpectForward({kPad, {Iota({1}, DType::kInt8).Quantized({{1}, {-5}}), Longs({1, 0})}},
                {{{2}, {-5, 0}}});
  const std::pair<PadMode, std::vector<double>> rows[] = {
      {PadMode::kReflect, {0, 1, 2, 1, 0, 1, 2, 1}},
      {PadMode::kSymmetric, {2, 2, 1, 0, 0, 1, 2, 2}},
      {PadMode::kEdge, {0, 0, 0, 0, 0, 1, 2, 2}}};
  for (const auto& [mode, y] : rows) {
    ExpectMove({kPad, {Iota({3}), Longs({4, 1})}, PadAttributes{mode}}, {{{8}, y}});
  }
  const PadAttributes reflect = {PadMode::kReflect};
  ExpectMove({kPad, {Iota({3, 2}), Longs({-1, 1, 0, 0})}, reflect}, {{{3, 2}, {2, 3, 4, 5, 2, 3}}});
  ExpectRefusal({kPad, {Iota({0}), Longs({1, 1})}, reflect}, "no elements to pad with");
  ExpectRefusal({kPad, {x, Longs({0, 0, -2, -1})}}, "crops more");
  ExpectRefusal({kPad, {x, Longs({0, 0, INT64_MAX, INT64_MAX})}}, "above the limit");
  ExpectRefusal({kPad, {x, Longs({0, 0})}}, "expected 4");
}

TEST(Tile, RepeatsEachAxis) {
  ExpectMove({kTile, {Iota({2, 2}), Longs({2, 2})}},
             {{{4, 4}, {0, 1, 0, 1, 2, 3, 2, 3, 0, 1, 0, 1, 2, 3, 2, 3}}});
  ExpectMove({kTile, {Iota({2, 1}), Longs({1, 3})}}, {{{2, 3}, {0, 0, 0, 1, 1, 1}}});
  ExpectForward({kTile, {Iota({2}), Longs({0})}}, {{{0}, {}}});
  ExpectRefusal({kTile, {Iota({2}), Longs({-1})}}, "negative multiple");
  ExpectRefusal({kTile, {Iota({2}), Longs({INT64_MAX})}}, "above the limit");
  ExpectRefusal({kTile, {Iota({2, 2, 2, 2, 2}), Longs({2, 2, 2, 2, 2})}}, "too many axes");
}

TEST(SpaceAndBatch, TradePlaces) {
  const std::vector<double> phases = {0, 2, 0, 5, 1, 3, 4, 6};
  ExpectMove({kSpaceToBatch, {In({2, 3, 1}, {1, 2, 3, 4, 5, 6}), Longs({2}), Longs({1, 0})}},
             {{{4, 2, 1}, phases}});
  ExpectMove({kBatchToSpace, {In({4, 2, 1}, phases), Longs({2}), Longs({1, 0})}},
             {{{2, 3, 1}, {1, 2, 3, 4, 5, 6}}});
  const std::vector<double> grid = {0, 2, 1, 3, 4, 6, 5, 7};
  ExpectMove({kSpaceToBatch, {Iota({1, 2, 4}), Longs({2, 2}), Longs({0, 0, 0, 0})}},
             {{{4, 1, 2}, grid}});
  ExpectMove({kBatchToSpace, {In({4, 1, 2}, grid), Longs({2, 2}), Longs({0, 0, 0, 0})}},
             {{{1, 2, 4}, {0, 1, 2, 3, 4, 5, 6, 7}}});
  ExpectRefusal({kSpaceToBatch, {Iota({1, 3}), Longs({2}), Longs({0, 0})}}, "no multiple");
  ExpectRefusal({kSpaceToBatch, {Iota({1, 3}), Longs({0}), Longs({0, 0})}}, "empty block");
  ExpectRefusal({kBatchToSpace, {Iota({3, 1}), Longs({2}), Longs({0, 0})}}, "no multiple");
  ExpectRefusal({kBatchToSpace, {Iota({2, 1}), Longs({2}), Longs({2, 1})}}, "negative dimension");
}

TEST(ShapeOps, FoldToConstants) {
  const auto constant = [](double value, DType type) {
    return In({}, {value}, type).As(Argument::kConstant);
  };
  const auto range = [&](double start, double limit, double delta, DType type) {
    return OpCase{kRange, {constant(start, type), constant(limit, type), constant(delta, type)}};
  };
  ExpectForward({kShape, {Iota({2, 0, 3})}, TypeAttributes{DType::kInt64}}, {{{3}, {2, 0, 3}}});
  ExpectMove({kFill, {Longs({2, 2}), In({}, {3})}}, {{{2, 2}, {3, 3, 3, 3}}});
  ExpectForward(range(5, -2, -3, kInt32), {{{3}, {5, 2, -1}}});
  ExpectForward(range(5, 2, 1, kInt32), {{{0}, {}}});
  ExpectForward(range(1, 2, 0.375, DType::kFloat32), {{{3}, {1, 1.375, 1.75}}});
  ExpectRefusal(range(0, 1, 0, kInt32), "step of 0");
  ExpectRefusal(range(0, 1e30, 1, DType::kFloat32), "above the limit");
  ExpectRefusal({kRange, {Longs({INT64_MIN}), Longs({INT64_MAX}), Longs({1})}}, "above the limit");
  ExpectRefusal({kRange, {Iota({}), Iota({}), Iota({})}}, "depend on the data");
  ExpectRefusal({kFill, {Longs({2}), Iota({2})}}, "expected 1");
}

}  // namespace
}  // namespace rondo::testing
