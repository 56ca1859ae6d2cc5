#include "autograd/backward.h"
#include "engine/specialize.h"
#include "ops/registry.h"
#include "passes/running/hoist.h"
#include "tests/support/checks.h"
#include "tests/support/control.h"

namespace rondo::testing {
namespace {

using enum OpCode;

// Scan's meaning, spelled out row by row.
Ids Unrolled(Emitter& g, const Ids& inputs, const ScanAttributes& scan, int rows,
             const Body& body) {
  Ids values = inputs;
  std::vector<Ids> stacks;
  for (int step = 0; step < rows; ++step) {
    const int row = scan.reverse ? rows - 1 - step : step;
    for (int i = scan.carried; i < scan.carried + scan.scanned; ++i)
      values[i] = g.Op(kGather, {inputs[i], g.Int(row)});
    const Ids results = body(g, values);
    std::copy_n(results.begin(), scan.carried, values.begin());
    stacks.resize(results.size() - scan.carried, Ids(rows));
    for (std::size_t i = 0; i < stacks.size(); ++i) stacks[i][row] = results[scan.carried + i];
  }
  values.resize(scan.carried);
  for (const Ids& stack : stacks) values.push_back(g.Op(kPack, stack));
  return values;
}

// Either makes a SCAN of `rows` rows, or unrolls it.
using Loop = std::function<Ids(Emitter&, const Ids&, const ScanAttributes&, int rows, const Body&)>;
using Layers = std::function<Ids(TestGraph&, const Loop&)>;

Graph WithScans(const Layers& layers) {
  TestGraph g;
  return g.Finish(layers(g, [](Emitter& e, const Ids& inputs, const ScanAttributes& scan, int,
                               const Body& body) { return Scan(e, inputs, scan, body); }));
}

Graph Hoisted(const Graph& graph, bool whole_sequences) {
  Graph hoisted = *Specialize(graph, Float32Ops(), {.trainable = graph.parameters});
  HoistFromScans(hoisted, whole_sequences);
  for (const Parameter& parameter : hoisted.parameters)
    hoisted.tensors[parameter.tensor].storage = Storage::kConstant;
  return hoisted;
}

void ExpectSoundScan(const Layers& layers) {
  TestGraph g;
  const Graph unrolled = g.Finish(layers(g, Unrolled));
  const Graph scans = WithScans(layers);
  for (const Graph& graph : {scans, Hoisted(scans, false), Hoisted(scans, true)}) {
    ExpectSameOutputs(graph, unrolled);
    ExpectBatchEqualsSingles(graph);
    for (const int stretch : {0, 2, 3}) ExpectSoundGradients(graph, {}, {.stretch = stretch});
  }
}

// A gated cell with work for each part: on weights alone, on x alone, on the state, and after it.
Ids GatedCell(TestGraph& g, const Loop& loop, int rows, bool reverse) {
  const TensorId w = g.Weights({8, 3}), u = g.Weights({4, 4}), decay = g.Weights({4});
  const TensorId head = g.Weights({2, 4});
  return loop(
      g, {g.Input({1, 4}), g.Input({rows, 1, 3})}, {1, 1, reverse}, rows,
      [=](Emitter& e, const Ids& v) {
        const Ids gates = e.Ops(kSplit, {e.Op(kDense, {v[1], w})}, 2, AxisAttributes{1});
        const TensorId z = e.Op(kLogistic, {e.Op(kAdd, {gates[0], e.Op(kDense, {v[0], u})})});
        const TensorId kept = e.Op(kMul, {v[0], e.Op(kLogistic, {decay})});
        const TensorId h = e.Op(kAdd, {kept, e.Op(kMul, {z, gates[1]})});
        return Ids{h, e.Op(kTanh, {e.Op(kDense, {h, head})}), v[0]};
      });
}

TEST(ScanTest, AGatedCellInEitherDirection) {
  for (const int rows : {1, 7}) {
    for (const bool reverse : {false, true})
      ExpectSoundScan(
          [&](TestGraph& g, const Loop& loop) { return GatedCell(g, loop, rows, reverse); });
  }
}

TEST(ScanTest, HoistingLeavesOnlyTheRecurrenceInTheLoop) {
  const Graph graph = Hoisted(
      WithScans([](TestGraph& g, const Loop& loop) { return GatedCell(g, loop, 7, false); }), true);
  std::string parts;
  for (const Node& node : graph.main().nodes) {
    parts += NameOf(node.op);
    for (const int block : node.blocks) {
      for (const Node& inner : graph.blocks[block].nodes)
        parts += std::string(" ") + NameOf(inner.op);
    }
    parts += "; ";
  }
  EXPECT_EQ(parts,
            "LOGISTIC; SCAN FULLY_CONNECTED; SCAN SPLIT FULLY_CONNECTED ADD LOGISTIC MUL MUL ADD; "
            "SCAN FULLY_CONNECTED TANH; ");
}

// The values change places, one is a weight at first, one forgets its past, one is a count, and
// only one reaches the output.
TEST(ScanTest, CarriedValuesOfEveryKind) {
  ExpectSoundScan([](TestGraph& g, const Loop& loop) {
    const TensorId w = g.Weights({2});
    const Ids inputs = {g.Weights({2}), g.Input({2}),    g.Input({2}),
                        g.Int(0),       g.Input({5, 2}), g.Input({2})};
    return Ids{loop(g, inputs, {4, 1}, 5, [=](Emitter& e, const Ids& v) {
      const TensorId count = e.Op(kCast, {v[3]}, TypeAttributes{DType::kFloat32});
      const TensorId mixed = e.Op(kAdd, {e.Op(kMul, {v[0], v[5]}), e.Op(kMul, {v[2], count})});
      return Ids{v[1], e.Op(kTanh, {mixed}), e.Op(kMul, {v[4], w}), e.Op(kAdd, {v[3], e.Int(1)})};
    })[0]};
  });
}

TEST(ScanTest, WithoutStateOrOverWeights) {
  ExpectSoundScan([](TestGraph& g, const Loop& loop) {
    const TensorId w = g.Weights({2, 3}), x = g.Op(kTanh, {g.Input({4, 1, 3})});
    const Body product = [=](Emitter& e, const Ids& v) {
      return Ids{e.Op(kDense, {v[0], w}), v[0]};
    };
    const Ids mapped = loop(g, {x}, {0, 1}, 4, product);
    const Ids scaled =
        loop(g, {mapped[0], g.Weights({4, 2})}, {0, 2}, 4, [=](Emitter& e, const Ids& v) {
          return Ids{e.Op(kMul, {v[0], v[1]}), w};
        });
    return Ids{mapped[0], mapped[1], scaled[0], scaled[1]};
  });
}

// As when a model with a loop or a branch of its own is trained across its calls.
TEST(ScanTest, HoldsScansAndBranches) {
  ExpectSoundScan([](TestGraph& g, const Loop& loop) {
    const TensorId w = g.Weights({2, 2}), u = g.Weights({2, 2});
    const Body cell = [=](Emitter& e, const Ids& v) {
      const TensorId sum = e.Op(kAdd, {e.Op(kDense, {v[1], w}), e.Op(kMul, {v[0], v[2]})});
      return Ids{e.Op(kTanh, {sum}), sum};
    };
    return loop(g, {g.Input({1, 2}), g.Input({5, 3, 1, 2})}, {1, 1}, 5,
                [&](Emitter& e, const Ids& v) {
                  const TensorId gate = e.Op(kLogistic, {e.Op(kDense, {v[0], u})});
                  return loop(e, {v[0], e.Op(kSin, {v[1]}), gate}, {1, 1}, 3, cell);
                });
  });
  ExpectSoundScan([](TestGraph& g, const Loop& loop) {
    const TensorId w = g.Weights({2, 2});
    const Ids inputs = {g.Input({1, 2}), g.Input({6, 1, 2}), g.Input({6}, DType::kBool)};
    return loop(g, inputs, {1, 2}, 6, [=](Emitter& e, const Ids& v) {
      return Control(
          e, kIf, {v[2], v[0], e.Op(kSin, {v[1]})}, 1,
          [=](Emitter& arm, const Ids& a) {
            return Ids{arm.Op(kDense, {a[0], w})};
          },
          [](Emitter& arm, const Ids& a) {
            return Ids{arm.Op(kAdd, {a[0], a[1]})};
          });
    });
  });
}

TEST(ScanTest, StretchesKeepFewerStates) {
  const auto bytes = [](int rows, int stretch) {
    TestGraph g;
    const TensorId w = g.Weights({256});
    const Graph graph =
        g.Finish(Scan(g, {g.Input({256}), g.Input({rows})}, {1, 1}, [=](Emitter& e, const Ids& v) {
          return Ids{e.Op(kAdd, {e.Op(kMul, {v[0], w}), v[1]})};
        }));
    const Graph specialised = *Specialize(graph, Float32Ops(), {.trainable = graph.parameters});
    return CompileWithBackward(specialised, Float32Ops(), Float32Backward,
                               {{.policy = {.stretch = stretch}}, 1})
               ->local_bytes /
           1024;
  };
  EXPECT_THAT(bytes(900, 0), ::testing::AllOf(::testing::Ge(900U), ::testing::Le(910U)));
  EXPECT_LE(bytes(900, 30), 70U);
}

TEST(ScanTest, RefusesAMalformedOne) {
  const auto refusal = [](const Shape& second, const ScanAttributes& attributes, const Body& body) {
    TestGraph g;
    return RunGraph(
        g.Finish(Scan(g, {g.Input({2}), g.Input({3, 2}), g.Input(second)}, attributes, body)));
  };
  const Body first = [](Emitter&, const Ids& v) { return Ids{v[0]}; };
  EXPECT_OK(refusal({3}, {1, 2}, first));
  EXPECT_ERROR(refusal({4}, {1, 2}, first), "shapes [3,2] and [4], which have no rows in common");
  EXPECT_ERROR(refusal({3}, {2, 2}, first), "another number of values");
  EXPECT_ERROR(refusal({3, 5}, {1, 2}, [](Emitter&, const Ids& v) { return Ids{v[2]}; }),
               "differs between one step and the next");
}

}  // namespace
}  // namespace rondo::testing
