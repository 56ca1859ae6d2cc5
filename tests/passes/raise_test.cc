// Raising to SCAN, and lowering from it. Each raised graph is held against the graph it replaced.

#include <set>

#include "ops/graph/editor.h"
#include "rondo/trainer.h"
#include "sdk/host/model_files.h"
#include "sdk/model_access.h"
#include "tests/passes/odd_cells.h"
#include "tests/passes/random_runs.h"
#include "tests/support/control.h"

namespace rondo::testing {
namespace {

using enum OpCode;

class Raising : public ::testing::Test {
 protected:
  static const Graph& GraphIn(const Model& model) { return ModelAccess::GraphOf(model); }

  static Model Load(Graph graph, bool fuse = true) {
    graph.parameters.clear();
    for (TensorId id = 0; id < std::ssize(graph.tensors); ++id) {
      if (graph.tensors[id].is_constant()) graph.tensors[id].name = Format("c%d", id);
    }
    return ValueOf(ModelFromLoaded(std::move(graph), {.fuse = fuse}), "loading");
  }

  static const Node& ScanIn(const Model& model) {
    const std::vector<Node>& nodes = GraphIn(model).main().nodes;
    const auto scan = std::ranges::find(nodes, kScan, &Node::op);
    if (scan == nodes.end()) throw std::runtime_error("no SCAN in\n" + Listing(GraphIn(model)));
    return *scan;
  }

  static std::vector<std::string> NamesIn(const Model& model) {
    std::vector<std::string> names;
    for (const Parameter& parameter : GraphIn(model).parameters)
      names.push_back(parameter.name + " " + GraphIn(model).tensors[parameter.tensor].name);
    std::sort(names.begin(), names.end());
    return names;
  }

  // Of the squares of the first output, on one call, in the order of the parameters' names.
  static Arrays GradientsOf(const Model& model) {
    Trainer trainer = ValueOf(Trainer::Prepare(model, {.loss = Loss::kMse}), "preparing to train");
    Random random(5);
    const Tensor x = RandomTensor(random, model.inputs()[0].shape);
    const Numbers zeros(model.outputs()[0].shape.size());
    const ConstBuffer inputs[] = {{x.type, x.data.data(), x.shape.size()}};
    const ConstBuffer targets[] = {{x.type, zeros.data(), zeros.size()}};
    ValueOf(trainer.Accumulate(DataSet(1, inputs, targets)), "training");
    std::map<std::string, Numbers> gradients;
    for (const TensorInfo& parameter : trainer.parameters()) {
      gradients[parameter.name].resize(parameter.shape.size());
      EXPECT_OK(trainer.ReadGradient(parameter.name, gradients[parameter.name]));
    }
    Arrays sorted;
    for (const auto& entry : gradients) sorted.push_back(entry.second);
    return sorted;
  }

  static Model ExpectRaised(const Graph& graph, int scans = 1,
                            const std::vector<Tensor>& inputs = {}) {
    Model model = Load(graph);
    SCOPED_TRACE(Listing(GraphIn(model)));
    EXPECT_EQ(CountOps(GraphIn(model), kScan), scans);
    ExpectSameOutputs(GraphIn(model), GraphIn(Load(graph, false)), inputs);
    return model;
  }

  static Model Reloaded(const Model& model, FileFormat format,
                        std::optional<Lowering> lowering = std::nullopt, bool fuse = true) {
    const Bytes file = Bytes::Own(ValueOf(EncodeModel(model, format, lowering), "saving"));
    return ValueOf(DecodeModel(file, "", {.fuse = fuse}), "reading back");
  }

  // [1,T,F] to the layer's outputs, or to its last state.
  static Graph OneLayer(const OddLayer& layer, bool last_only = false, int dynamic_axes = 0) {
    TestGraph g;
    const TensorId x = g.Input({1, layer.steps, layer.features}, DType::kFloat32, dynamic_axes);
    const Ids y = SpellOddLayer(layer, g, g.Transpose(x, {1, 0, 2}));
    return g.Finish({last_only ? y[1] : g.Transpose(y[0], {1, 0, 2})});
  }

  // `step` takes and returns the values that follow the counter.
  static Ids Repeat(Emitter& g, int first, int end, Ids values,
                    const std::function<Ids(Emitter&, TensorId, Ids)>& step) {
    values.insert(values.begin(), g.Int(first));
    return Control(
        g, kWhile, values, values.size(),
        [&](Emitter& e, const Ids& in) -> Ids {
          return {e.Op(kLess, {in[0], e.Int(end)})};
        },
        [&](Emitter& e, const Ids& in) {
          Ids next = step(e, in[0], {in.begin() + 1, in.end()});
          next.insert(next.begin(), e.Op(kAdd, {in[0], e.Int(1)}));
          return next;
        });
  }
};

TEST_F(Raising, TakesEveryCellInEveryFormWhole) {
  for (int cell = 0; cell < OddLayer::kCellCount; ++cell) {
    for (int form = 0; form < OddLayer::kFormCount; ++form) {
      SCOPED_TRACE(Format("cell %d in form %d", cell, form));
      const OddLayer layer{static_cast<OddLayer::Cell>(cell), static_cast<OddLayer::Form>(form),
                           /*backwards=*/(cell + form) % 3 == 1};
      const bool last_only = (cell + 2 * form) % 5 == 0;
      const Graph graph = OneLayer(layer, last_only);
      const Model model = ExpectRaised(graph);
      SCOPED_TRACE(Listing(GraphIn(model)));
      const auto scan = ScanIn(model).attributes.as<ScanAttributes>();
      EXPECT_EQ(RowCount(GraphIn(model), ScanIn(model)), layer.steps);
      EXPECT_EQ(scan.reverse, layer.backwards);
      EXPECT_EQ(scan.scanned, 1);
      EXPECT_EQ(std::ssize(ScanIn(model).outputs), scan.carried + (last_only ? 0 : 1));
      // Outside the step, only the zero state, the hoisted product and the transpositions remain.
      for (const Node& node : GraphIn(model).main().nodes) {
        if (IsIndex(GraphIn(model).tensors[node.outputs[0]].type)) continue;
        EXPECT_THAT(node.op, ::testing::AnyOfArray({kScan, kFill, kDense, kTranspose, kReshape,
                                                    kSqueeze, kExpandDims}))
            << NameOf(node.op);
      }
      const Model unfused = Load(graph, false);
      EXPECT_EQ(NamesIn(model), NamesIn(unfused));
      ExpectSameGradients(GradientsOf(model), GradientsOf(unfused));
    }
  }
}

TEST_F(Raising, KeepsDynamicStepsAndBatchesThroughEveryFormat) {
  Random random(3);
  const std::vector<Tensor> inputs = {RandomTensor(random, {2, 7, 3})};
  for (const OddLayer& layer : {OddLayer{OddLayer::kTwoStates, OddLayer::kListLoop},
                                OddLayer{OddLayer::kNormGru, OddLayer::kLoop, true}}) {
    for (const FileFormat format : {FileFormat::kCircle, FileFormat::kTflite, FileFormat::kOnnx}) {
      SCOPED_TRACE(Format("cell %d in format %d", layer.cell, static_cast<int>(format)));
      Graph graph = OneLayer(layer, false, 0b011);
      graph.file.format = format;
      const Model model = ExpectRaised(graph, 1, inputs);
      const Model copy = Reloaded(model, format);
      SCOPED_TRACE(Listing(GraphIn(copy)));
      EXPECT_EQ(ScanIn(copy).attributes.as<ScanAttributes>().reverse, layer.backwards);
      EXPECT_EQ(ScanIn(copy).outputs.size(), ScanIn(model).outputs.size());
      EXPECT_EQ(GraphIn(copy).parameters.size(), GraphIn(model).parameters.size());
      ExpectSameOutputs(GraphIn(copy), GraphIn(model), inputs);
    }
  }
}

TEST_F(Raising, UnrollsOnRequestAndRaisesThatAgain) {
  const Model model = Load(OneLayer({OddLayer::kTwoStates, OddLayer::kLoop, true}, false, 0b010));
  const Model plain = Reloaded(model, FileFormat::kTflite, Lowering::kUnrolled, /*fuse=*/false);
  EXPECT_EQ(GraphIn(plain).blocks.size(), 1);
  ExpectSameOutputs(GraphIn(plain), GraphIn(model));
  const Model raised = Reloaded(model, FileFormat::kTflite, Lowering::kUnrolled);
  EXPECT_EQ(RowCount(GraphIn(raised), ScanIn(raised)), 4);
  ExpectSameOutputs(GraphIn(raised), GraphIn(model));
}

// As ONNX has it: SQUEEZE(x[t:t + 1]). Without the SQUEEZE, a range past the end would be empty.
TEST_F(Raising, TakesARangeOfOneRowForAGather) {
  for (const int length : {1, 2}) {
    TestGraph g;
    const Ids last =
        Repeat(g, 0, 3, {g.Input({2, 4}), g.Input({2})}, [&](Emitter& e, TensorId t, Ids in) {
          const TensorId first = e.ExpandDims(t, 0);
          const TensorId begin = e.Op(kConcat, {e.Ints({0}), first});
          const TensorId end = e.Op(kConcat, {e.Ints({0}), e.Op(kAdd, {first, e.Ints({length})})});
          const TensorId rows = e.Op(kStridedSlice, {in[0], begin, end, e.Ints({1, 1})},
                                     StridedSliceAttributes{1, 1});
          const TensorId x = length == 1 ? e.Squeeze(rows, 1) : e.Op(kSum, {rows, e.Ints({1})});
          in[1] = e.Op(kSin, {e.Op(kAdd, {in[1], x})});
          return in;
        });
    ExpectRaised(g.Finish({last[2]}), length == 1 ? 1 : 0);
  }
}

TEST_F(Raising, TiesTheCopiesOfWeightsAndKeepsTheNamesAfterThem) {
  TestGraph g;
  const OddLayer layer{
      .cell = OddLayer::kNormGru, .form = OddLayer::kUnrolled, .copy_weights = true};
  const TensorId last = SpellOddLayer(layer, g, g.Input({4, 1, 3}))[1];
  const Model model = ExpectRaised(g.Finish({g.Op(kDense, {last, g.Weights({5, 2})})}));
  EXPECT_EQ(CountOps(GraphIn(model), kDense), 3);
  EXPECT_EQ(model.parameters().back().name, "dense_8/weights");
  EXPECT_EQ(Reloaded(model, FileFormat::kCircle).parameters().back().name, "dense_8/weights");
}

TEST_F(Raising, GivesStackedAndOpposedLayersAScanEach) {
  TestGraph g;
  const TensorId x = g.Input({5, 2, 3});
  OddLayer layer{.form = OddLayer::kFoldedZeroes, .steps = 5};
  const TensorId forwards = SpellOddLayer(layer, g, x)[0];
  layer.backwards = true;
  const TensorId both = g.Op(kAdd, {forwards, SpellOddLayer(layer, g, x)[0]});
  layer = {.cell = OddLayer::kNormGru, .form = OddLayer::kUnrolled, .steps = 5, .features = 2};
  const Model model =
      ExpectRaised(g.Finish({SpellOddLayer(layer, g, SpellOddLayer(layer, g, both)[0])[1]}), 4);
  EXPECT_EQ(CountOps(GraphIn(model), kLogistic), 4);
}

TEST_F(Raising, LeavesAFirstStepThatNoStateExplains) {
  for (const float folded : {0.0F, 0.25F}) {
    TestGraph g;
    const TensorId x = g.Input({5, 1, 2});
    const TensorId weights = g.Weights({2, 2});
    TensorId h = kNone;
    for (int t = 0; t < 5; ++t) {
      const TensorId product = t == 0 ? g.Constant(MakeConstant<float>({1, 2}, {0, folded}))
                                      : g.Op(kDense, {h, weights});
      h = g.Op(kSin, {g.Op(kAdd, {g.Op(kGather, {x, g.Int(t)}), product})});
    }
    const Model model = ExpectRaised(g.Finish({h}));
    EXPECT_EQ(RowCount(GraphIn(model), ScanIn(model)), folded == 0 ? 5 : 4);
  }
}

// sin(W x + (U h + c) + b), whose first step is sin(W x + merged).
TEST_F(Raising, TakesAFirstStepWhoseBiasesWereMergedIfTheyAddUp) {
  for (const float merged : {0.75F, 0.5F}) {
    TestGraph g;
    const auto vector = [&](float last) { return g.Constant(MakeConstant<float>({2}, {0, last})); };
    const TensorId x = g.Input({5, 2, 3});
    const Ids stored = {g.Weights({2, 3}), g.Weights({2, 2}), vector(0.25F), vector(0.5F)};
    TensorId h =
        g.Op(kSin, {g.Op(kDense, {g.Op(kGather, {x, g.Int(0)}), stored[0], vector(merged)})});
    for (int t = 1; t < 5; ++t) {
      const TensorId input = g.Op(kDense, {g.Op(kGather, {x, g.Int(t)}), stored[0]});
      const TensorId sum = g.Op(kAdd, {input, g.Op(kDense, {h, stored[1], stored[2]})});
      h = g.Op(kSin, {g.Op(kAdd, {sum, stored[3]})});
    }
    const Model model = ExpectRaised(g.Finish({h}));
    EXPECT_EQ(RowCount(GraphIn(model), ScanIn(model)), merged == 0.75F ? 5 : 4);
  }
}

// Six steps from zeros as PyTorch exports them: a product of zeros and a number is a new constant,
// and what nobody reads is dropped.
class RaisingFromZeros : public Raising {
 protected:
  static constexpr int kSteps = 6;

  TensorId Filled(float value) { return g_.Constant(MakeConstant<float>({1, 2}, {value, value})); }
  TensorId Zeros() { return *zeros_.insert(Filled(0)).first; }
  TensorId Times(float factor, TensorId id) {
    return zeros_.contains(id) ? Zeros() : g_.Op(kMul, {id, g_.Float(factor)});
  }
  TensorId Plus(TensorId a, TensorId b) {
    return zeros_.contains(a) && zeros_.contains(b) ? Zeros() : g_.Op(kAdd, {a, b});
  }
  TensorId Dense(int layer, TensorId id) {
    while (std::ssize(layers_) <= layer) layers_.push_back({g_.Weights({2, 2}), g_.Weights({2})});
    return g_.Op(kDense, {id, layers_[layer][0], layers_[layer][1]});
  }

  // `step` takes a row, updates the states and returns its output.
  Model ExpectRows(int rows, const std::function<TensorId(TensorId)>& step) {
    const TensorId x = g_.Input({kSteps, 1, 2});
    Ids outputs;
    for (int t = 0; t < kSteps; ++t)
      outputs.push_back(g_.ExpandDims(step(g_.Op(kGather, {x, g_.Int(t)})), 0));
    Graph graph = g_.Finish({g_.Op(kConcat, outputs)});
    Editor(graph).Commit();
    Model model = ExpectRaised(graph);
    SCOPED_TRACE(Listing(GraphIn(model)));
    EXPECT_EQ(RowCount(GraphIn(model), ScanIn(model)), rows);
    if (rows == kSteps) {
      for (const OpCode op : {kGather, kUnpack, kPack, kConcat})
        EXPECT_EQ(CountOps(GraphIn(model), op), 0) << NameOf(op);
    }
    ExpectSameOutputs(GraphIn(Reloaded(model, FileFormat::kCircle)), GraphIn(model));
    if (!layers_.empty()) ExpectSameGradients(GradientsOf(model), GradientsOf(Load(graph, false)));
    return model;
  }

  TestGraph g_;
  std::set<TensorId> zeros_;
  std::vector<Ids> layers_;
  TensorId h_ = Zeros();
  TensorId c_ = Zeros();
};

TEST_F(RaisingFromZeros, TakesCoupledStatesOfWhichOneStaysConstantForAStep) {
  ExpectRows(kSteps, [&](TensorId x) {
    const TensorId next = Plus(Plus(Times(0.8F, h_), Times(-0.3F, c_)), Dense(0, x));
    c_ = Plus(Times(0.3F, h_), Times(0.7F, c_));
    return h_ = next;
  });
}

TEST_F(RaisingFromZeros, LeavesAStepThatDoesNotGiveTheConstantStateOfTheNext) {
  int t = 0;
  ExpectRows(kSteps - 1, [&](TensorId x) {
    const TensorId kept = t++ == 1 ? Filled(0.5F) : Times(0.7F, c_);
    const TensorId next = Plus(Plus(Times(0.8F, h_), Times(-0.3F, c_)), Dense(0, x));
    c_ = Plus(Times(0.3F, h_), kept);
    h_ = next;
    return Plus(h_, c_);
  });
}

TEST_F(RaisingFromZeros, TakesADelayLine) {
  ExpectRows(kSteps, [&](TensorId x) {
    const TensorId fresh = g_.Op(kSin, {Plus(Dense(0, x), Dense(1, c_))});
    c_ = std::exchange(h_, Plus(fresh, Times(0.5F, h_)));
    return Plus(c_, h_);
  });
}

TEST_F(RaisingFromZeros, FindsThePhaseOfAnOutputAheadOfTheUpdate) {
  ExpectRows(kSteps, [&](TensorId x) {
    const TensorId y = Plus(Dense(0, h_), Dense(1, x));
    h_ = Plus(Times(0.5F, Dense(2, h_)), Dense(3, x));
    return y;
  });
}

TEST_F(RaisingFromZeros, FindsThePhaseOfAStateMadeOfTheLastRow) {
  ExpectRows(kSteps, [&](TensorId x) {
    h_ = g_.Op(kSin, {Plus(Plus(Times(0.5F, h_), Dense(0, x)), Dense(1, c_))});
    c_ = g_.Op(kCos, {Dense(2, x)});
    return h_;
  });
}

TEST_F(RaisingFromZeros, TakesTheUnreadLastRowOfACellThatGivesItsOldState) {
  const Model model = ExpectRows(kSteps, [&](TensorId x) {
    return std::exchange(h_, Plus(Times(0.6F, h_), g_.Op(kSin, {Plus(Dense(0, x), Dense(1, h_))})));
  });
  EXPECT_EQ(ScanIn(model).attributes.as<ScanAttributes>().carried, 1);
}

TEST_F(RaisingFromZeros, CarriesAnOutputThatLagsFromTheConstantThatItStartsAs) {
  ExpectRows(kSteps, [&](TensorId x) {
    h_ = Plus(Times(0.9F, h_), c_);
    c_ = Plus(Times(0.8F, c_), Dense(0, x));
    return zeros_.contains(h_) ? Filled(0.5F) : g_.Op(kLogistic, {h_});
  });
}

TEST_F(RaisingFromZeros, TakesARunningMaximum) {
  ExpectRows(kSteps, [&](TensorId x) { return h_ = g_.Op(kMaximum, {h_, x}); });
}

TEST_F(RaisingFromZeros, GivesTheRowBeforeTheLastAsTheStateThatLags) {
  const TensorId x = g_.Input({kSteps, 1, 2});
  for (int t = 0; t < kSteps; ++t) {
    const TensorId fresh = Plus(Dense(0, g_.Op(kGather, {x, g_.Int(t)})), Dense(1, c_));
    c_ = std::exchange(h_, Plus(g_.Op(kSin, {fresh}), Times(0.5F, h_)));
  }
  const Model model = ExpectRaised(g_.Finish({g_.Op(kSub, {h_, c_})}));
  EXPECT_EQ(ScanIn(model).outputs.size(), 2);
}

// y[:, t] = x[:, t]^2, with a row left out or the batch out of order in some.
TEST_F(Raising, StacksUpdatesOnlyIfTheyWriteEveryRow) {
  for (const auto& [rows, swapped] : {std::pair(4, 0), std::pair(3, 0), std::pair(4, 1)}) {
    TestGraph g;
    const TensorId x = g.Input({2, 4, 3});
    TensorId y = g.Input({2, 4, 3});
    for (int t = rows - 1; t >= 0; --t) {
      const TensorId row = g.Op(kSquare, {g.Op(kGather, {x, g.Int(t)}, GatherAttributes{1})});
      const Tensor indices = MakeConstant<std::int32_t>({2, 1, 2}, {swapped, t, 1 - swapped, t});
      y = g.Op(kScatterNd, {y, g.Constant(indices), g.ExpandDims(row, 1)});
    }
    const Model model = ExpectRaised(g.Finish({y}), 0);
    EXPECT_EQ(CountOps(GraphIn(model), kScatterNd), rows == 4 && swapped == 0 ? 0 : rows);
  }
}

// norm(sin(W h[t]) + h[t]) * x[t] on the sequence h of a loop. One step may have its own W.
TEST_F(Raising, LiftsTheOpsOnEachRowOfALayerIfTheyAreAlike) {
  for (const bool alike : {true, false}) {
    TestGraph g;
    const TensorId x = g.Input({4, 2, 3});
    const TensorId sequence = SpellOddLayer({.units = 3}, g, x)[0];
    const Ids stored = {g.Weights({3, 3}), g.Weights({3}), g.Weights({3})};
    Ids rows = g.Ops(kUnpack, {sequence}, 4);
    for (int t = 0; t < 4; ++t) {
      const TensorId weights = alike || t != 2 ? stored[0] : g.Weights({3, 3});
      const TensorId sum = g.Op(kAdd, {g.Op(kSin, {g.Op(kDense, {rows[t], weights})}), rows[t]});
      const TensorId norm = g.Op(kLayerNorm, {sum, stored[1], stored[2]}, NormAttributes{1, 0.5F});
      rows[t] = g.Op(kMul, {norm, g.Op(kGather, {x, g.Int(t)})});
    }
    const Graph graph = g.Finish({g.Op(kPack, rows, AxisAttributes{1})});
    const Model model = ExpectRaised(graph);
    EXPECT_EQ(CountOps(GraphIn(model), kLayerNorm), alike ? 1 : 4);
    if (alike) {
      EXPECT_EQ(CountOps(GraphIn(model), kUnpack), 0);
    }
  }
}

TEST_F(Raising, LeavesASumOfRows) {
  TestGraph g;
  const TensorId x = g.Input({5, 1, 2});
  TensorId sum = g.Input({1, 2});
  for (int t = 0; t < 5; ++t) sum = g.Op(kAdd, {sum, g.Op(kGather, {x, g.Int(t)})});
  ExpectRaised(g.Finish({g.ExpandDims(sum, 0)}), 0);
}

TEST_F(Raising, LeavesStepsThatShareNoWeightsOrFeedTheirOwnRows) {
  for (const bool shares : {false, true}) {
    TestGraph g;
    TensorId h = g.Input({1, 3});
    const TensorId shared = g.Weights({3, 3});
    for (int layer = 0; layer < 5; ++layer) {
      const TensorId own = g.Op(kDense, {g.Op(kCos, {h}), g.Weights({3, 3})});
      h = g.Op(kSin, {g.Op(kMul, {own, shares ? g.Op(kDense, {h, shared}) : h})});
    }
    ExpectRaised(g.Finish({h}), 0);
  }
}

TEST_F(Raising, TakesALongChainInOneGo) {
  const Model model = Load(OneLayer({.form = OddLayer::kFoldedZeroes, .steps = 300}));
  EXPECT_EQ(RowCount(GraphIn(model), ScanIn(model)), 300);
  EXPECT_EQ(CountOps(GraphIn(model), kLogistic), 1);
}

// h = h / t + x[:, t] - x[:, t - 1], from the second step on.
TEST_F(Raising, KeepsACounterThatIsAValueAndScansPartsOfASequence) {
  TestGraph g;
  const TensorId x = g.Input({2, 5, 3});
  const Ids last = Repeat(g, 1, 5, {x, g.Input({2, 3})}, [](Emitter& e, TensorId t, Ids in) {
    const TensorId now = e.Op(kGather, {in[0], t}, GatherAttributes{1});
    const TensorId before = e.Op(kGather, {in[0], e.Op(kSub, {t, e.Int(1)})}, GatherAttributes{1});
    const TensorId time = e.Op(kCast, {t}, TypeAttributes{DType::kFloat32});
    in[1] = e.Op(kAdd, {e.Op(kDiv, {in[1], time}), e.Op(kSub, {now, before})});
    return in;
  });
  const Model model = ExpectRaised(g.Finish({last[2], last[0]}));
  EXPECT_EQ(ScanIn(model).attributes.as<ScanAttributes>().scanned, 2);
  EXPECT_EQ(CountOps(GraphIn(model), kGather), 0);
  ExpectSameOutputs(GraphIn(Reloaded(model, FileFormat::kCircle)), GraphIn(model));
}

// The inner loop reads no rows, and the outer one reads back what it has written.
TEST_F(Raising, TakesNestedLoopsAndAnAccumulatorThatIsRead) {
  TestGraph g;
  const TensorId weights = g.Weights({3, 3});
  const auto settle = [&](Emitter& e, TensorId, Ids in) -> Ids {
    return {e.Op(kSin, {e.Op(kDense, {in[0], weights})})};
  };
  const Ids last = Repeat(
      g, 0, 4, {g.Input({4, 1, 3}), g.Input({4, 1, 3})}, [&](Emitter& e, TensorId t, Ids in) {
        const TensorId past = e.Op(kSum, {in[1], e.Ints({0})});
        const TensorId x = e.Op(kAdd, {e.Op(kGather, {in[0], t}), past});
        const TensorId row = e.ExpandDims(Repeat(e, 0, 3, {x}, settle)[1], 0);
        in[1] = e.Op(kUpdateSlice, {in[1], row, e.Op(kPack, {t, e.Int(0), e.Int(0)})});
        return in;
      });
  const Model model = ExpectRaised(g.Finish({last[2]}), 2);
  ExpectSoundGradients(GraphIn(model));
  const Model copy = Reloaded(model, FileFormat::kCircle);
  EXPECT_EQ(CountOps(GraphIn(copy), kScan), 2);
  ExpectSameOutputs(GraphIn(copy), GraphIn(model));
}

TEST_F(Raising, SaysWhyAScanIsNoFasterOpAndWhyALoopIsNoScan) {
  EXPECT_THAT(
      GraphIn(Load(OneLayer({}))).notes,
      ::testing::ElementsAre(::testing::StartsWith("SCAN node 'control' has no faster op")));
  TestGraph g;
  const Ids halved = Control(
      g, kWhile, {g.Input({})}, 1,
      [](Emitter& e, const Ids& in) -> Ids {
        return {e.Op(kLess, {e.Float(0.1F), in[0]})};
      },
      [](Emitter& e, const Ids& in) -> Ids {
        return {e.Op(kMul, {in[0], e.Float(0.5F)})};
      });
  EXPECT_THAT(GraphIn(ExpectRaised(g.Finish(halved), 0)).notes,
              ::testing::Contains(::testing::HasSubstr("its trips are neither fixed")));
}

}  // namespace
}  // namespace rondo::testing
