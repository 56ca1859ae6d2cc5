#include <cmath>
#include <functional>

#include "engine/analysis.h"
#include "engine/arena.h"
#include "engine/compiler.h"
#include "engine/executor.h"
#include "engine/planner.h"
#include "engine/specialize.h"
#include "ops/registry.h"
#include "tests/support/checks.h"
#include "tests/support/control.h"

namespace rondo::testing {
namespace {

// Runs `body` on the values `trips` times, and returns them. It also gets the counter and `trips`.
Ids Repeat(Emitter& g, TensorId trips, Ids values, const Body& body) {
  const std::size_t count = values.size();
  values.insert(values.end(), {g.Int(0), trips});
  const Body condition = [&](Emitter& e, const Ids& v) {
    return Ids{e.Op(OpCode::kLess, {v[count], v[count + 1]})};
  };
  Ids results =
      Control(g, OpCode::kWhile, values, values.size(), condition, [&](Emitter& e, const Ids& v) {
        Ids next = body(e, v);
        next.insert(next.end(), {e.Op(OpCode::kAdd, {v[count], e.Int(1)}), v[count + 1]});
        return next;
      });
  results.resize(count);
  return results;
}

Tensor Scalar(int value) { return MakeConstant<int>({}, {value}); }

TEST(PlannerTest, NeverOverlapsLiveBuffers) {
  Random random(3);
  for (int trial = 0; trial < 40; ++trial) {
    std::vector<PlannedBuffer> buffers(40);
    for (PlannedBuffer& buffer : buffers) {
      buffer = {random.Below(700), static_cast<int>(random.Below(30))};
      buffer.last = buffer.first + static_cast<int>(random.Below(8));
    }
    const std::size_t size = PlanBuffers(buffers);
    for (const PlannedBuffer& a : buffers) {
      ASSERT_EQ(a.offset % kArenaAlignment, 0U);
      ASSERT_LE(a.offset + a.bytes, size);
      for (const PlannedBuffer& b : buffers) {
        if (&a == &b || a.bytes == 0 || b.bytes == 0 || a.last < b.first || b.last < a.first)
          continue;
        ASSERT_TRUE(a.offset + a.bytes <= b.offset || b.offset + b.bytes <= a.offset);
      }
    }
  }
}

TEST(CompilerTest, AChainTakesTwoBuffersAndItsReshapesNoSteps) {
  TestGraph g;
  TensorId x = g.Input({256});
  for (int i = 0; i < 10; ++i) x = g.Op(OpCode::kTanh, {g.Reshape(x, {1 << (i % 4), -1})});
  const Result<Graph> graph = Specialize(g.Finish({x}), Float32Ops());
  const Result<Program> program = CompileForward(*graph, Float32Ops(), {.max_calls = 4});
  ASSERT_OK(program);
  EXPECT_EQ(program->local_bytes, 2 * 4 * 256 * sizeof(float));
  EXPECT_EQ(program->steps[static_cast<int>(Phase::kForward)].size(), 10U);
}

TEST(ControlFlowTest, ALoopMaySwapItsValuesAndRunNoTrips) {
  TestGraph g;
  const Graph graph = g.Finish(
      Repeat(g, g.Input({}, DType::kInt32), {g.Float(0), g.Float(1)}, [](Emitter& e, const Ids& v) {
        return Ids{e.Op(OpCode::kAdd, {v[0], v[1]}), v[0]};
      }));
  for (const auto& [trips, fibonacci] : {std::pair(0, 0.0), {1, 1.0}, {10, 55.0}}) {
    const auto outputs = RunGraph(graph, {Scalar(trips)});
    ASSERT_OK(outputs);
    ExpectValues((*outputs)[0], {}, {fibonacci});
  }
}

TEST(ControlFlowTest, WhatNestedLoopsOnlyReadOutlivesTheirTrips) {
  TestGraph g;
  const TensorId trips = g.Input({}, DType::kInt32);
  const TensorId step = g.Op(OpCode::kNeg, {g.Input({2})});
  const Ids sums = Repeat(g, trips, {step, step}, [](Emitter& outer, const Ids& v) {
    const Ids inner = Repeat(outer, v[3], {v[0], v[1]}, [](Emitter& e, const Ids& w) {
      return Ids{e.Op(OpCode::kNeg, {e.Op(OpCode::kNeg, {e.Op(OpCode::kAdd, {w[0], w[1]})})}),
                 w[1]};
    });
    return Ids{inner[0], v[1]};
  });
  const auto outputs = RunGraph(g.Finish({sums[0]}), {Scalar(3), MakeConstant<float>({2}, {1, 2})});
  ASSERT_OK(outputs);
  ExpectValues((*outputs)[0], {2}, {-10, -20});
}

// Writes tanh(weights * the row before) to each row of a sequence in turn. With `reads_sequence`,
// it takes that row from the sequence, and only after the update.
Graph RowByRow(int steps, bool reads_sequence) {
  TestGraph g;
  const TensorId weights = g.Weights({1, 4});
  const Ids out = Repeat(
      g, g.Int(steps), {g.Input({steps, 4}), g.Input({1, 4})}, [&](Emitter& e, const Ids& v) {
        const TensorId row = e.Op(OpCode::kTanh, {e.Op(OpCode::kMul, {v[1], weights})});
        const TensorId filled =
            e.Op(OpCode::kUpdateSlice, {v[0], row, e.Op(OpCode::kPack, {v[2], e.Int(0)})});
        if (!reads_sequence) return Ids{filled, row};
        return Ids{filled, e.Op(OpCode::kGather, {v[0], e.Reshape(v[2], {1})})};
      });
  return g.Finish(out);
}

TEST(ControlFlowTest, ASequenceIsFilledInPlace) {
  constexpr int kSteps = 200;
  for (const bool unrolled : {false, true}) {
    const auto graph =
        Specialize(RowByRow(kSteps, false), Float32Ops(), {.unroll_loops = unrolled});
    const Result<Program> program = CompileForward(*graph, Float32Ops(), {});
    ASSERT_OK(program);
    EXPECT_LT(program->local_bytes, sizeof(float) * kSteps * 4 * 3 / 2) << "a second copy";
  }
}

TEST(ControlFlowTest, ASequenceFilledInPlaceKeepsItsValuesAndGradients) {
  for (const bool reads_sequence : {false, true}) {
    const Graph graph = RowByRow(3, reads_sequence);
    const std::vector<double> w = ValuesOf(graph.tensors[graph.parameters[0].tensor]);
    const std::vector<float> old = {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12}, first = {1, -1, 2, -2};
    std::vector<double> expected(12);
    for (int i = 0; i < 12; ++i) {
      const double before = i < 4 ? first[i] : reads_sequence ? old[i - 4] : expected[i - 4];
      expected[i] = std::tanh(w[i % 4] * before);
    }
    const auto outputs = RunGraph(graph, {MakeConstant({3, 4}, old), MakeConstant({1, 4}, first)});
    ASSERT_OK(outputs);
    ExpectValues((*outputs)[0], {3, 4}, expected);
    ExpectSoundGradients(graph);
  }
}

TEST(ExecutorTest, RunsAgainAfterALaterCallHasFailed) {
  TestGraph g;
  const TensorId table = g.Constant(MakeConstant<float>({3}, {10, 20, 30}));
  const auto graph = Specialize(
      g.Finish({g.Op(OpCode::kGather, {table, g.Input({}, DType::kInt32)})}), Float32Ops());
  const Result<Program> program = CompileForward(*graph, Float32Ops(), {.max_calls = 3});
  ASSERT_OK(program);
  const Result<Arena> arena = Arena::Allocate(program->shared_bytes() + program->local_bytes);
  Executor executor(*program, {arena->data(), arena->data() + program->shared_bytes()});
  ASSERT_OK(executor.Run(Phase::kSetup));
  int indices[] = {0, 7, 1};
  executor.BindInput(0, indices);
  EXPECT_ERROR(executor.Run(Phase::kForward, 3), "7");
  indices[1] = 2;
  ASSERT_OK(executor.Run(Phase::kForward, 3));
  const float* results = executor.At<float>(program->outputs[0].value);
  EXPECT_THAT(std::vector(results, results + 3), ::testing::ElementsAre(10, 30, 20));
}

TEST(ControlFlowTest, ABranchTakesOneArm) {
  TestGraph g;
  const TensorId x = g.Input({1});
  const Graph graph = g.Finish(Control(
      g, OpCode::kIf, {g.Op(OpCode::kLess, {x, g.Float(0)}), x}, 1,
      [](Emitter& e, const Ids& v) { return Ids{e.Op(OpCode::kSquare, {v[0]})}; },
      [](Emitter&, const Ids& v) { return v; }));
  ExpectValues((*RunGraph(graph, {MakeConstant<float>({1}, {-3})}))[0], {1}, {9});
  ExpectValues((*RunGraph(graph, {MakeConstant<float>({1}, {2})}))[0], {1}, {2});
  ExpectBatchEqualsSingles(graph);
}

TEST(ControlFlowTest, AnEndlessLoopIsCutOff) {
  TestGraph g;
  const Body same = [](Emitter&, const Ids& v) { return v; };
  const TensorId flag = g.Input({}, DType::kBool);
  const Ids out = Control(g, OpCode::kWhile, {flag}, 1, same,
                          [](Emitter& e, const Ids& v) { return Ids{e.Reshape(v[0], {1})}; });
  EXPECT_ERROR(
      RunGraph(g.Finish(out), {MakeConstant(DType::kBool, {}, Bytes::Own({std::byte{1}}))}),
      "WHILE node 'control': the loop has not ended");
}

TEST(ControlFlowTest, ABodyThatSlicesByItsCounterRunsUnrolled) {
  TestGraph g;
  const Ids out = Repeat(g, g.Int(3), {g.Float(0), g.Input({3})}, [](Emitter& e, const Ids& v) {
    const TensorId head = e.Op(OpCode::kSlice, {v[1], e.Ints({0}), e.Reshape(v[2], {1})});
    return Ids{e.Op(OpCode::kAdd, {v[0], e.Op(OpCode::kSum, {head, e.Ints({0})})}), v[1]};
  });
  const auto outputs = RunGraph(g.Finish({out[0]}), {MakeConstant<float>({3}, {1, 10, 100})});
  ASSERT_OK(outputs);
  ExpectValues((*outputs)[0], {}, {12});
}

TEST(ControlFlowTest, ALoopWithAKnownTripCountHasGradients) {
  TestGraph g;
  const TensorId weights = g.Weights({3, 3});
  ExpectSoundGradients(
      g.Finish(Repeat(g, g.Int(4), {g.Input({2, 3})}, [&](Emitter& e, const Ids& v) {
        return Ids{e.Op(OpCode::kTanh, {e.Op(OpCode::kDense, {v[0], weights})})};
      })));
}

TEST(SpecializeTest, NamesTheNodeAndTheCause) {
  TestGraph g;
  g.set_name("bad");
  const TensorId x = g.Input({4});
  EXPECT_ERROR(
      RunGraph(g.Finish({g.Op(OpCode::kReshape, {x, g.Input({1}, DType::kInt32)})})),
      "RESHAPE node 'bad': input 1 ('input_1') makes the output's shape depend on the data");
}

TEST(SpecializeTest, RefusesAValueThatGrowsWithEachTrip) {
  TestGraph g;
  const Ids out =
      Repeat(g, g.Input({}, DType::kInt32), {g.Input({2})}, [](Emitter& e, const Ids& v) {
        return Ids{e.Op(OpCode::kConcat, {v[0], v[0]})};
      });
  EXPECT_ERROR(RunGraph(g.Finish(out)),
               "differs between one trip and the next: float32[2] and float32[4]");
}

TEST(AnalysisTest, FindsWhatDependsOnADynamicAxis) {
  TestGraph g;
  const TensorId x = g.Input({1, 4, 3}, DType::kFloat32, 0b001);
  const TensorId moved = g.Transpose(x, {1, 0, 2});
  const TensorId shape = g.Op(OpCode::kShape, {moved});
  const TensorId steps = g.Op(OpCode::kGather, {shape, g.Int(0)});
  Graph graph = g.Finish({moved, steps});
  const Result<Facts> facts = Analyze(graph, Float32Ops());
  ASSERT_OK(facts);
  EXPECT_TRUE(facts->varies[shape]);
  EXPECT_FALSE(facts->varies[steps]);
  ASSERT_OK(InferShapes(graph, Float32Ops()));
  EXPECT_EQ(graph.tensors[moved].shape.ToString(), "[4,1,3]");
  EXPECT_EQ(graph.tensors[moved].dynamic_axes, 0b010);
}

TEST(AnalysisTest, LetsNoOtherInputsBatchLimitALength) {
  TestGraph g;
  const TensorId sound = g.Input({1, 256}, DType::kFloat32, 0b10);
  const TensorId state = g.Input({2, 1}, DType::kFloat32, 0b10);
  const TensorId frames =
      g.Op(OpCode::kStridedSlice, {sound, g.Ints({0, 0}), g.Ints({1, INT32_MAX}), g.Ints({1, 512})},
           StridedSliceAttributes{});
  const TensorId joined = g.Op(OpCode::kConcat, {state, g.Weights({1, 1})}, AxisAttributes{0});
  Graph graph = g.Finish({frames, joined});
  ASSERT_OK(InferShapes(graph, Float32Ops()));
  EXPECT_EQ(graph.tensors[frames].dynamic_axes, 0b10);
}

TEST(ArenaTest, SaysHowMuchIsNeeded) {
  alignas(kArenaAlignment) std::byte memory[128];
  EXPECT_OK(Arena::BorrowOrAllocate(memory, 128));
  EXPECT_ERROR(Arena::BorrowOrAllocate(std::span(memory).subspan(4), 120),
               "has 124 bytes, but 180 are needed");
  EXPECT_ERROR(Arena::Allocate(SIZE_MAX), "above the limit");
}

}  // namespace
}  // namespace rondo::testing
