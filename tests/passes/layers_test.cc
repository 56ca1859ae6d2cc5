// Normalisations, dense layers, views and parameters.

#include "passes/canonical/compact.h"
#include "passes/canonical/parameters.h"
#include "tests/passes/spellings.h"

namespace rondo::testing {
namespace {

using enum OpCode;
using ::testing::Contains;
using ::testing::HasSubstr;

Graph ExpectBecomes(const Graph& graph, const std::string& ops) {
  Graph fused = Fused(graph);
  EXPECT_EQ(OpsOf(fused), ops);
  ExpectSameOutputs(fused, graph, {}, 1e-4);
  return fused;
}

enum class NormForm { kAddons, kNegated, kSums, kPow, kEpsilonOutside, kMeanOfSquares, kCount };

// `vector` is the shape of the scale and shift, or rank 0 for none.
TensorId SpellNorm(TestGraph& g, NormForm form, TensorId x, const Shape& shape,
                   const std::vector<int>& axes, const Shape& vector) {
  float count = 1;
  for (const int axis : axes) count *= static_cast<float>(shape[axis]);
  const auto mean = [&](TensorId id) {
    const TensorId moment =
        g.Op(form == NormForm::kSums ? kSum : kMean, {id, g.Ints(axes)}, ReduceAttributes{true});
    if (form != NormForm::kSums) return moment;
    return g.Op(kMul, {moment, g.Constant(MakeConstant<float>({1}, {1 / count}))});
  };
  const auto with = [&](OpCode op, TensorId id) {
    return vector.rank() == 0 ? id : g.Op(op, {id, g.Weights(vector)});
  };
  const TensorId m = mean(x);
  const TensorId centred = g.Op(kSub, {x, m});
  const TensorId epsilon = g.Float(0.01);
  if (form == NormForm::kEpsilonOutside) {
    const TensorId deviation = g.Op(kSqrt, {mean(g.Op(kSquare, {g.Op(kSub, {x, mean(x)})}))});
    return with(kAdd, with(kMul, g.Op(kDiv, {centred, g.Op(kAdd, {deviation, epsilon})})));
  }
  if (form == NormForm::kPow) {
    const TensorId v = g.Op(kAdd, {mean(g.Op(kPow, {centred, g.Float(2)})), epsilon});
    return with(kAdd, with(kMul, g.Op(kDiv, {centred, g.Op(kPow, {v, g.Float(0.5)})})));
  }
  const TensorId v = form == NormForm::kMeanOfSquares
                         ? g.Op(kSub, {mean(g.Op(kMul, {x, x})), g.Op(kSquare, {m})})
                         : mean(g.Op(kSquaredDifference, {x, m}));
  const TensorId s = with(kMul, g.Op(kRsqrt, {g.Op(kAdd, {epsilon, v})}));
  if (form == NormForm::kAddons && vector.rank() > 0)
    return g.Op(kAdd, {g.Op(kMul, {x, s}), g.Op(kSub, {g.Weights(vector), g.Op(kMul, {m, s})})});
  return g.Op(kAdd, {with(kAdd, g.Op(kMul, {g.Op(kNeg, {m}), s})), g.Op(kMul, {s, x})});
}

struct NormCase {
  Shape input;
  std::vector<int> grouped;  // The shape that it is normalised in, if that is another.
  std::vector<int> axes;
  Shape vector;
  const char* parameters = "";
};

Graph SpellNorm(const NormCase& c, NormForm form) {
  TestGraph g;
  const TensorId x = g.Input(c.input);
  if (c.grouped.empty()) return g.Finish({SpellNorm(g, form, x, c.input, c.axes, c.vector)});
  Shape shape;
  for (const int dim : c.grouped) shape.push_back(dim);
  const TensorId y = SpellNorm(g, form, g.Reshape(x, c.grouped), shape, c.axes, c.vector);
  return g.Finish({g.Reshape(y, {c.input.begin(), c.input.end()})});
}

TEST(Norms, EverySpellingFuses) {
  const char* instance = "instance_norm_0/scale[3] instance_norm_0/shift[3]";
  const std::pair<NormCase, const char*> cases[] = {
      {{{2, 3, 3, 3}, {}, {1, 2}, {3}, instance}, "INSTANCE_NORM"},
      {{{2, 4, 5, 3}, {2, 4, 5, 3, 1}, {1, 2, 4}, {1, 1, 1, 3, 1}, instance}, "INSTANCE_NORM"},
      {{{1, 3, 3}, {}, {2}, {3, 1}, instance}, "INSTANCE_NORM"},
      {{{1, 5, 3}, {1, 5, 3, 1}, {1, 3}, {}}, "INSTANCE_NORM"},
      {{{2, 3, 4, 5}, {}, {2, 3}, {}}, "INSTANCE_NORM"},
      {{{1, 3, 3}, {}, {2}, {3}, "layer_norm_0/scale[3] layer_norm_0/shift[3]"}, "LAYER_NORM"},
      {{{2, 3, 4}, {}, {1, 2}, {3, 4}, "layer_norm_0/scale[12] layer_norm_0/shift[12]"},
       "LAYER_NORM"},
      {{{2, 3, 4}, {6, 4}, {1}, {}}, "LAYER_NORM"},
  };
  for (const auto& [norm, op] : cases) {
    for (int form = 0; form < static_cast<int>(NormForm::kCount); ++form) {
      SCOPED_TRACE(norm.input.ToString() + " in form " + std::to_string(form));
      const Graph graph = SpellNorm(norm, static_cast<NormForm>(form));
      const Graph fused = ExpectBecomes(graph, op);
      EXPECT_EQ(ParametersOf(fused), norm.parameters);
      EXPECT_EQ(SortedParameters(fused), SortedParameters(Unfused(graph)));
    }
  }
}

TEST(Norms, TheInputMayBeCutFromALargerTensor) {
  TestGraph g;
  const TensorId last = g.Op(kGather, {g.Input({2, 3, 4}), g.Int(2)}, GatherAttributes{1});
  ExpectBecomes(g.Finish({SpellNorm(g, NormForm::kAddons, last, {2, 4}, {1}, {4})}),
                "GATHER LAYER_NORM");
}

TEST(Norms, TheInputMayComeFromRowsThatMergeTwoDynamicAxes) {
  TestGraph g;
  const TensorId x = g.Input({2, 3, 4}, DType::kFloat32, 0b011);
  const TensorId rows = g.Op(kTanh, {g.Reshape(x, {-1, 4})});
  const TensorId y = g.Op(kReshape, {rows, g.Op(kShape, {x})});
  ExpectBecomes(g.Finish({SpellNorm(g, NormForm::kAddons, y, {2, 3, 4}, {2}, {4})}),
                "RESHAPE TANH SHAPE RESHAPE LAYER_NORM");
}

TEST(Norms, OtherGroupsAreLeftAlone) {
  const NormCase misses[] = {
      {{1, 3, 3, 4}, {1, 3, 3, 2, 2}, {1, 2, 4}, {2, 2}},  // Groups of two channels.
      {{1, 4, 3, 3}, {1, 2, 2, 3, 3}, {2, 3, 4}, {}},      // The same, channels first.
      {{1, 3, 3, 4}, {}, {1}, {4}},                        // The height alone.
      {{2, 3, 3, 4}, {}, {0, 1, 2}, {4}},                  // The whole batch.
  };
  for (const NormCase& miss : misses) {
    const Graph graph = SpellNorm(miss, NormForm::kAddons);
    const Graph fused = ExpectBecomes(graph, OpsOf(Unfused(graph)));
    EXPECT_EQ(SortedParameters(fused).size(), miss.vector.rank() == 0 ? 0 : 8);
  }
  EXPECT_THAT(Fused(SpellNorm(misses[0], NormForm::kPow)).notes, Contains(HasSubstr("other axes")));
}

TEST(Norms, MomentsOverDifferentAxesAreLeftAlone) {
  TestGraph g;
  const TensorId x = g.Input({1, 3, 3});
  const auto mean = [&](TensorId id, int axis) {
    return g.Op(kMean, {id, g.Ints({axis})}, ReduceAttributes{true});
  };
  const TensorId centred = g.Op(kSub, {x, mean(x, 2)});
  const TensorId s = g.Op(kRsqrt, {mean(g.Op(kSquare, {centred}), 1)});
  ExpectBecomes(g.Finish({g.Op(kMul, {centred, s})}), "MEAN SUB SQUARE MEAN RSQRT MUL");
}

TEST(Norms, AScaleOfOnesIsAParameter) {
  TestGraph g;
  const TensorId y = SpellNorm(g, NormForm::kPow, g.Input({2, 4}), {2, 4}, {1}, {});
  const Graph fused = ExpectBecomes(
      g.Finish({g.Op(kAdd, {g.Op(kMul, {y, g.Weights({4}, 1, 1)}), g.Weights({4}, 0, 0)})}),
      "LAYER_NORM");
  EXPECT_EQ(ParametersOf(fused), "layer_norm_0/scale[4] layer_norm_0/shift[4]");
}

TEST(Norms, AScaleAndShiftAfterManyViewsAreTakenIn) {
  TestGraph g;
  TensorId y =
      SpellNorm(g, NormForm::kNegated, g.Transpose(g.Input({3, 4}), {1, 0}), {4, 3}, {0}, {});
  y = g.Transpose(g.Squeeze(g.Squeeze(g.ExpandDims(g.ExpandDims(y, 0), 0), 0), 0), {1, 0});
  ExpectBecomes(g.Finish({g.Op(kAdd, {g.Op(kMul, {y, g.Weights({4})}), g.Weights({4})})}),
                "LAYER_NORM");
}

TEST(DenseLayers, ProductsAndBiasesJoinAndStayShared) {
  TestGraph g;
  const TensorId weights = g.Weights({3, 3});
  const TensorId bias = g.Weights({1, 3});
  TensorId x = g.Input({2, 4, 3});
  for (int i = 0; i < 2; ++i) x = g.Op(kAdd, {bias, g.Op(kMatMul, {x, weights})});
  const Graph fused = ExpectBecomes(g.Finish({x}), "FULLY_CONNECTED FULLY_CONNECTED");
  EXPECT_EQ(ParametersOf(fused), "dense_0/weights[3,3] dense_0/bias[3]");
}

TEST(DenseLayers, AMatrixThatIsReadBothWaysIsNotCopied) {
  TestGraph g;
  const TensorId weights = g.Weights({4, 3});
  const TensorId code = g.Op(kMatMul, {g.Input({2, 4}), weights});
  const Graph fused = ExpectBecomes(g.Finish({g.Op(kMatMul, {code, g.Transpose(weights, {1, 0})})}),
                                    "BATCH_MATMUL FULLY_CONNECTED");
  EXPECT_EQ(ParametersOf(fused), "dense_0/weights[4,3]");
}

TEST(DenseLayers, OnlyTheSameLayerAtEveryStepRollsUp) {
  for (const bool shared : {true, false}) {
    TestGraph g;
    const TensorId weights = g.Weights({2, 4});
    std::vector<TensorId> rows = g.Ops(kUnpack, {g.Input({2, 2, 4})}, 2, AxisAttributes{1});
    for (TensorId& row : rows)
      row = g.Op(kTanh, {g.Op(kDense, {row, shared ? weights : g.Weights({2, 4})})});
    ExpectBecomes(g.Finish({g.Transpose(g.Op(kPack, rows), {1, 0, 2})}),
                  shared ? "FULLY_CONNECTED TANH"
                         : "UNPACK FULLY_CONNECTED TANH FULLY_CONNECTED TANH PACK TRANSPOSE");
  }
}

TEST(Views, RunsAndJoinsShrink) {
  TestGraph g;
  const TensorId x = g.Op(kAbs, {g.Input({3, 3, 3})});
  const TensorId turned = g.Transpose(g.Transpose(x, {1, 2, 0}), {1, 2, 0});
  ExpectBecomes(g.Finish({turned}), "ABS TRANSPOSE");
  ExpectBecomes(g.Finish({g.Transpose(turned, {1, 2, 0})}), "ABS");
  const std::vector<TensorId> rows = g.Ops(kUnpack, {x}, 3);
  ExpectBecomes(g.Finish({g.Op(kPack, {rows[2], rows[1], rows[0]})}), "ABS REVERSE");
  ExpectBecomes(g.Finish({g.Op(kPack, {rows[0], rows[2], rows[1]})}), "ABS UNPACK PACK");
}

// The analysis sees the dynamic axis at sizes 2 and 6.
TEST(Views, TheRowsOfShuffledFeaturesAreNotTakenApart) {
  TestGraph g;
  const TensorId x = g.Op(kGather, {g.Input({2, 3}), g.Ints({1, 2, 0})}, GatherAttributes{1});
  ExpectBecomes(g.Finish({g.Op(kPack, g.Ops(kUnpack, {x}, 2))}), "GATHER");
}

TEST(Views, ACutThatOnlyLooksWholeOrLastStays) {
  TestGraph g;
  const TensorId x = g.Input({2, 1, 3}, DType::kFloat32, 1);
  const TensorId y = g.Op(kGru, {x, g.Weights({6, 3}), g.Weights({6, 2})});
  const auto cut = [&](int begin, int end) {
    return g.Finish(
        {g.Op(kAbs, {g.Op(kStridedSlice, {y, g.Ints({begin}), g.Ints({end}), g.Ints({1})})})});
  };
  EXPECT_EQ(OpsOf(Fused(cut(0, INT32_MAX))), "GRU ABS");
  EXPECT_EQ(OpsOf(Fused(cut(-1, INT32_MAX))), "GRU EXPAND_DIMS ABS");
  for (const auto& [begin, end] : {std::pair(0, 100), std::pair(5, 6), std::pair(-100, INT32_MAX)})
    EXPECT_EQ(OpsOf(Fused(cut(begin, end))), "GRU STRIDED_SLICE ABS") << begin;
}

TEST(Views, TheLastRowIsNotTheStateInReverseOrWithLengths) {
  TestGraph g;
  const TensorId x = g.Input({3, 2, 3});
  const auto row = [&](int index, bool reverse, TensorId lengths) {
    const TensorId y =
        g.Op(kRnn, {x, g.Weights({2, 3}), g.Weights({2, 2}), kNone, kNone, kNone, kNone, lengths},
             RecurrentAttributes{.reverse = reverse});
    return g.Finish({g.Op(kGather, {y, g.Int(index)})});
  };
  ExpectBecomes(row(0, true, kNone), "RNN");
  ExpectBecomes(row(2, true, kNone), "RNN GATHER");
  ExpectBecomes(row(2, false, g.Ints({3, 1})), "RNN GATHER");
}

TEST(Parameters, AreNamedByLayerAndLeaveOtherConstantsOut) {
  TestGraph g;
  TensorId x = g.Op(kGather, {g.Weights({5, 3}), g.Input({1, 4}, DType::kInt32)});
  x = g.Op(kMul, {g.Op(kSub, {x, g.Weights({3})}), g.Weights({3})});
  x = g.Squeeze(g.Op(kConv, {g.ExpandDims(x, 1), g.Weights({2, 1, 1, 3})}), 1);
  x = g.Op(kAdd, {x, g.Weights({2})});
  const auto gru = [&](bool reverse) {
    return g.Op(kGru,
                {x, g.Weights({3, 2}), g.Weights({3, 1}), kNone, g.Weights({3}), g.Weights({1, 1})},
                RecurrentAttributes{.batch_first = true, .reverse = reverse});
  };
  x = g.Op(kConcat, {gru(false), gru(true)}, AxisAttributes{2});
  x = g.Op(kAdd, {g.Op(kMatMul, {x, g.Transpose(g.Weights({6, 2}), {1, 0})}), g.Float(3)});
  const Graph graph = Unfused(g.Finish({x}));
  EXPECT_EQ(ParametersOf(graph),
            "embedding_0/weights[5,3] conv_0/weights[2,1,1,3] conv_0/bias[2] "
            "gru_0/input_weights[3,2] gru_0/recurrent_weights[3,1] gru_0/recurrent_bias[3] "
            "gru_1/input_weights[3,2] gru_1/recurrent_weights[3,1] gru_1/recurrent_bias[3] "
            "dense_0/weights[6,2]");
  std::vector<int> layers;
  for (const Parameter& parameter : graph.parameters) layers.push_back(parameter.layer);
  EXPECT_EQ(layers, (std::vector{0, 1, 1, 2, 2, 2, 2, 2, 2, 3}));
}

TEST(Parameters, AConstantWithSeveralRolesIsSplitThroughItsViews) {
  TestGraph g;
  const TensorId matrix = g.Transpose(g.Weights({2, 2}), {1, 0});
  const TensorId vector = g.Weights({2});
  const TensorId y =
      g.Op(kRnn, {g.Input({3, 1, 2}), matrix, matrix, vector, vector, g.ExpandDims(vector, 0)});
  Graph graph = Unfused(g.Finish({y}));
  EXPECT_EQ(ParametersOf(graph),
            "rnn_0/input_weights[2,2] rnn_0/recurrent_weights[2,2] rnn_0/input_bias[2] "
            "rnn_0/recurrent_bias[2]");
  EXPECT_EQ(OpsOf(graph), "TRANSPOSE TRANSPOSE EXPAND_DIMS RNN");
  ExpectSameOutputs(graph, g.Finish({y}));
  const TensorId state = graph.main().nodes[2].inputs[0];
  for (const Parameter& parameter : graph.parameters) EXPECT_NE(parameter.tensor, state);

  const std::size_t tensors = graph.tensors.size();
  ASSERT_OK(FindParameters(graph));
  EXPECT_EQ(graph.tensors.size(), tensors);
}

TEST(Parameters, ExcludeBroadcastNumbersAndLayersThatAreOnlyMeasured) {
  TestGraph g;
  const TensorId x = g.Input({1, 3});
  const TensorId shape = g.Op(kShape, {g.Op(kDense, {x, g.Weights({2, 3})})});
  const TensorId y =
      g.Op(kAdd, {g.Op(kDense, {x, g.Weights({2, 3})}), g.Op(kBroadcastTo, {g.Float(1), shape})});
  EXPECT_EQ(ParametersOf(Unfused(g.Finish({y}))), "dense_0/weights[2,3]");
}

TEST(Parameters, AbsentBiasesAreCountedAndAdded) {
  const std::pair<Spelling, int> layers[] = {
      {{.biases = Spelling::kNoBiases}, 2},
      {{.biases = Spelling::kInputOnly}, 1},
      {{.biases = Spelling::kNoBiases, .reset_after = false}, 1},
      {{.op = kLstm, .biases = Spelling::kNoBiases}, 1},
      {{.op = kLstm, .biases = Spelling::kAfterSum}, 0},
  };
  for (const auto& [spelling, absent] : layers) {
    const Graph before = Fused(Spell(spelling));
    EXPECT_EQ(CountAbsentBiases(before), absent);
    Graph after = before;
    ASSERT_OK(AddBiases(after));
    EXPECT_EQ(after.parameters.size(), before.parameters.size() + absent);
    EXPECT_EQ(CountAbsentBiases(after), 0);
    ExpectSameOutputs(after, before);
  }
  EXPECT_EQ(CountAbsentBiases(Unfused(Spell({.op = kRnn, .biases = Spelling::kAfterSum}))), 0);
}

TEST(Compact, DropsTheBlocksAndTensorsOfADeadLoop) {
  Graph graph = Unfused(Spell({}));
  graph.main().outputs = {graph.main().nodes[0].outputs[0]};
  Compact(graph);
  EXPECT_EQ(graph.blocks.size(), 1);
  EXPECT_EQ(graph.tensors.size(), 3);  // Those of the first TRANSPOSE.
  EXPECT_EQ(ParametersOf(graph), "");
}

}  // namespace
}  // namespace rondo::testing
