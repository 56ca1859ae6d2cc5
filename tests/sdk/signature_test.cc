#include "sdk/host/model_files.h"
#include "sdk/model_access.h"
#include "tests/sdk/models.h"

namespace rondo::testing {
namespace {

// "batch time partner" for each input, then for each output.
std::string Summary(const Model& model) {
  const Signature signature = Must(model.signature());
  std::string text;
  for (const auto* ports : {&signature.inputs, &signature.outputs}) {
    for (const PortSignature& port : *ports) {
      for (const int field : {port.batch_axis, port.time_axis, port.state_partner})
        text += field < 0 ? "-" : std::to_string(field);
      text += " ";
    }
    if (ports == &signature.inputs) text += "> ";
  }
  return text + "x" + std::to_string(signature.samples_per_call);
}

Model Redeclared(const Model& model, const std::string& signature = "") {
  return Must(DecodeModel(Bytes::Own(Must(model.Save())), "", {.signature = signature}));
}

// Over axis 1 of [batch,steps,channels].
TensorId Convolved(TestGraph& g, TensorId x, int taps, const WindowAttributes& window = {}) {
  const TensorId filter = g.Weights({kFeatures, 1, taps, kFeatures});
  return g.Squeeze(g.Op(OpCode::kConv, {g.ExpandDims(x, 1), filter}, window), 1);
}

Ids TimeFirstCell(TestGraph& g, TensorId x) { return Recurrent(g, x, kFeatures, OpCode::kGru, {}); }

TEST(SignatureTest, FindsTheBatchAndTimeInAnyLayout) {
  EXPECT_EQ(Summary(Classifier(kSteps)), "01- > 0-- x1");
  EXPECT_EQ(Summary(Classifier(kSteps, 3)), "01- > 0-- x3");
  EXPECT_EQ(Summary(Tagger(kSteps)), "01- > 01- x1");
  EXPECT_EQ(Summary(BuildModel({kSteps, 2, kFeatures}, TimeFirstCell)), "10- > 10- 0-- x2");
  EXPECT_EQ(Summary(BuildModel({1, 1, kFeatures}, TimeFirstCell, 0b011)), "10- > 10- 0-- x1");
  const auto channels_first = [](TestGraph& g, TensorId x) {
    x = g.Op(OpCode::kTranspose, {x, g.Ints({0, 2, 1})});
    return Ids{Recurrent(g, Convolved(g, x, 3), kFeatures)[0]};
  };
  EXPECT_EQ(Summary(BuildModel({1, kFeatures, kSteps}, channels_first)), "02- > 01- x1");
  const auto decoder = [](TestGraph& g, TensorId x) {
    return Ids{Recurrent(g, g.ExpandDims(Recurrent(g, x, kFeatures)[1], 1), kUnits)[1]};
  };
  EXPECT_EQ(Summary(BuildModel({1, kSteps, kFeatures}, decoder)), "01- > 0-- x1");
}

TEST(SignatureTest, TakesNoWindowOverBandsForTime) {
  const auto over_bands = [](TestGraph& g, TensorId x) {
    return Ids{g.Op(OpCode::kConv, {x, g.Weights({2, 1, 3, 2})}, WindowAttributes{})};
  };
  EXPECT_EQ(Summary(BuildModel({1, kSteps, 8, 2}, over_bands, 0b0010)), "01- > 01- x1");
  EXPECT_EQ(Summary(BuildModel({1, kSteps, 8, 2}, over_bands, 0b0110)), "02- > 02- x1");
}

TEST(SignatureTest, TakesNoAxisForTheBatchThatTheOutputsDoNotFollow) {
  // A recording of any length, whose last row is repeated to fill a frame.
  const auto framed = [](TestGraph& g, TensorId x) {
    const TensorId rows = g.Op(
        OpCode::kGather, {g.Op(OpCode::kShape, {x}, TypeAttributes{DType::kInt32}), g.Ints({0})},
        GatherAttributes{});
    const TensorId last = g.Op(OpCode::kSub, {rows, g.Ints({1})});
    const TensorId places = g.Op(OpCode::kMinimum, {g.Ints({0, 1, 2, 3}), last});
    const TensorId frame = g.Op(OpCode::kGather, {x, places}, GatherAttributes{});
    return Ids{Recurrent(g, g.ExpandDims(frame, 0), kFeatures)[1]};
  };
  EXPECT_EQ(Summary(BuildModel({1, kFeatures}, framed, 0b01)), "-0- > 0-- x1");
  EXPECT_EQ(Summary(BuildModel({7, kFeatures}, framed, 0b01)), "-0- > 0-- x1");
}

// Two running means of one shape, of which the second follows the first.
Ids TwinStates(TestGraph& g, TensorId x) {
  const auto blend = [&](TensorId state, TensorId news) {
    return g.Op(OpCode::kAdd,
                {g.Op(OpCode::kMul, {state, g.Float(0.9F)}), Dense(g, news, kFeatures, kFeatures)});
  };
  const TensorId first = blend(g.Input({1, kFeatures}), x);
  const TensorId second = blend(g.Input({1, kFeatures}), first);
  return {second, first, g.Op(OpCode::kMul, {x, g.Op(OpCode::kLogistic, {second})})};
}

TEST(SignatureTest, PairsStatesByDataFlow) {
  const Model twins = BuildModel({1, kFeatures}, TwinStates);
  EXPECT_EQ(Summary(twins), "0-- 0-1 0-0 > 0-2 0-1 0-- x1");
  EXPECT_TRUE(Must(twins.signature()).doubts.empty());

  const Model lstm = BuildModel({1, 1, kFeatures}, [](TestGraph& g, TensorId x) {
    Ids inputs = {x, g.Weights({4 * kUnits, kFeatures}), g.Weights({4 * kUnits, kUnits})};
    inputs.resize(RecurrentInput::kCount, kNone);
    inputs[RecurrentInput::kInitialCell] = g.Input({1, kUnits});
    inputs[RecurrentInput::kInitialState] = g.Input({1, kUnits});
    return g.Ops(OpCode::kLstm, inputs, 3, RecurrentAttributes{.batch_first = true});
  });
  EXPECT_EQ(Summary(lstm), "01- 0-2 0-1 > 0-- 0-2 0-1 x1");

  const Model two_signals = BuildModel({1, kFeatures}, [](TestGraph& g, TensorId x) {
    return Ids{g.Op(OpCode::kSub, {x, g.Input({1, kFeatures})})};
  });
  EXPECT_EQ(Summary(two_signals), "0-- 0-- > 0-- x1");
}

TEST(SignatureTest, PairsDelaysThatEachCallReplacesWhole) {
  const auto summary = [](const std::function<Ids(TestGraph&, TensorId)>& layers) {
    const Model model = BuildModel({1, kFeatures}, layers);
    return Summary(model) + (Must(model.signature()).doubts.empty() ? "" : " in doubt");
  };
  const auto two_taps = [](TestGraph& g, TensorId x, int width = kFeatures) {
    const TensorId both = g.Op(OpCode::kConcat, {g.Input({1, kFeatures}), x}, AxisAttributes{1});
    return g.Op(OpCode::kRelu, {Dense(g, both, 2 * kFeatures, width)});
  };
  for (const int width : {kFeatures, 1}) {
    EXPECT_EQ(summary([&](TestGraph& g, TensorId x) {
                const TensorId first = Dense(g, x, kFeatures, kFeatures);
                const TensorId second = two_taps(g, first);
                return Ids{two_taps(g, second, width), second, first};
              }),
              "0-- 0-2 0-1 > 0-- 0-2 0-1 x1");
  }
  // y[t] = f(x[t], y[t-1], y[t-2]): the first state moves on into the second.
  EXPECT_EQ(summary([](TestGraph& g, TensorId x) {
              const Ids past = {g.Input({1, kFeatures}), g.Input({1, kFeatures})};
              const TensorId all = g.Op(OpCode::kConcat, {x, past[0], past[1]}, AxisAttributes{1});
              const TensorId y = g.Op(OpCode::kTanh, {Dense(g, all, 3 * kFeatures, kFeatures)});
              return Ids{g.Op(OpCode::kNeg, {y}), y,
                         g.Op(OpCode::kReshape, {past[0], g.Ints({1, kFeatures})})};
            }),
            "0-- 0-1 0-2 > 0-- 0-1 0-2 x1");
  // Either a delay with two results, or a cell that also shows its features.
  EXPECT_THAT(summary([&](TestGraph& g, TensorId x) {
                const TensorId features = Dense(g, x, kFeatures, kFeatures);
                const TensorId next = two_taps(g, features);
                return Ids{Dense(g, next, kFeatures, 1), next, features};
              }),
              ::testing::EndsWith("in doubt"));
}

TEST(SignatureTest, SaysWhatToDeclareWhereItHasToGuess) {
  const Model one_step = BuildModel({1, 2, kFeatures}, TimeFirstCell);
  EXPECT_THAT(Must(one_step.signature()).doubts,
              ::testing::ElementsAre(::testing::HasSubstr("declare in0.batch=1")));
  const Model tied = BuildModel({1, kFeatures}, [](TestGraph& g, TensorId x) {
    const TensorId state = g.Input({1, kFeatures});
    return Ids{g.Op(OpCode::kAdd, {x, state}), g.Op(OpCode::kSub, {x, state})};
  });
  EXPECT_THAT(Must(tied.signature()).doubts,
              ::testing::ElementsAre(::testing::HasSubstr("declare in1.state=out1")));
  const Model settled = Redeclared(tied, "in1.state=out1");
  EXPECT_EQ(Summary(settled), "0-- 0-1 > 0-- 0-1 x1");
  EXPECT_TRUE(Must(settled.signature()).doubts.empty());
}

TEST(SignatureTest, ADeclarationIsUsedAndSaved) {
  const Model model = BuildModel({1, 2, kFeatures}, TimeFirstCell);
  EXPECT_EQ(Must(Trainer::Prepare(model)).inputs()[0].shape, Shape({2, kFeatures}));
  const Model declared = Redeclared(model, "in0.batch=1, in0.time=0");
  const std::vector<std::byte> saved = Must(declared.Save());
  for (const Model& form : {declared, Redeclared(declared), Must(Model::LoadFused(saved))}) {
    EXPECT_EQ(Summary(form), "10- > 1-- 0-- x2");
    EXPECT_EQ(Must(Trainer::Prepare(form)).inputs()[0].shape, Shape({1, kFeatures}));
  }
  EXPECT_EQ(Must(Redeclared(declared, "in0.time=none").signature()).declared,
            "in0.batch=1,in0.time=none");
}

TEST(SignatureTest, Version1IsStillRead) {
  const Signature signature = Must(LoadSource("tests/data/frozen/signature_v1.circle").signature());
  EXPECT_EQ(signature.declared, "in0.batch=none,in0.time=1,out0.batch=0");
  EXPECT_EQ(signature.inputs[0], (PortSignature{.time_axis = 1}));
}

TEST(SignatureTest, RefusesDeclarationsThatDoNotFit) {
  const Bytes file = Bytes::Own(Must(BuildModel({1, 2, kFeatures}, TimeFirstCell).Save()));
  const auto declare = [&](const char* text) { return DecodeModel(file, "", {.signature = text}); };
  EXPECT_ERROR(declare("in0=1"), "'in0=1': expected PORT.batch=AXIS");
  EXPECT_ERROR(declare("in1.batch=0"), "no such input or output");
  EXPECT_ERROR(declare("in0.batch=3"), "an axis below 3");
  EXPECT_ERROR(declare("in0.batch=1,in0.time=1"), "both the batch and time");
  EXPECT_ERROR(declare("in0.state=out1"), "float32[1,2,3], but the output is float32[2,7]");
}

TEST(WholeWindowStreamTest, RefusesWhatWouldNeedTheWindowBefore) {
  using Layer = std::function<TensorId(TestGraph&, TensorId)>;
  const auto stream = [](const Layer& before, const Layer& after) {
    return Runner::PrepareStream(BuildModel({1, kSteps, kFeatures}, [&](TestGraph& g, TensorId x) {
      const TensorId h = Recurrent(g, before(g, x), kFeatures)[0];
      return Ids{after(g, Dense(g, h, kUnits, kFeatures))};
    }));
  };
  const Layer same = [](TestGraph& g, TensorId x) { return g.Op(OpCode::kTanh, {x}); };
  const Layer causal = [](TestGraph& g, TensorId x) {
    const TensorId padding = g.Constant(MakeConstant<int>({3, 2}, {0, 0, 2, 0, 0, 0}));
    return Convolved(g, g.Op(OpCode::kPad, {x, padding}), 3);
  };
  const Layer valid = [](TestGraph& g, TensorId x) { return Convolved(g, x, 3); };
  const Layer total = [](TestGraph& g, TensorId x) { return g.Op(OpCode::kCumSum, {x, g.Int(1)}); };
  const Layer difference = [](TestGraph& g, TensorId x) {
    const auto from = [&](int first) {
      return g.Op(OpCode::kSlice, {x, g.Ints({0, first, 0}), g.Ints({1, kSteps - 1, kFeatures})});
    };
    return g.Op(OpCode::kSub, {from(1), from(0)});
  };
  for (const Layer& layer : {valid, difference}) {
    EXPECT_ERROR(stream(layer, same), "of its steps ahead");
    EXPECT_ERROR(stream(same, layer), "of its steps ahead");
  }
  // No history is kept of what has lost its steps, as to a normalisation over the window.
  for (const Layer& layer : {causal, total}) {
    EXPECT_OK(stream(layer, layer));
    EXPECT_ERROR(
        stream(same, [&](TestGraph& g,
                         TensorId x) { return layer(g, g.Op(OpCode::kInstanceNorm, {x})); }),
        "would lose those of the call before");
  }
  // A summary belongs to its window, whatever it is made of.
  EXPECT_OK(stream(same, [&](TestGraph& g, TensorId x) {
    return g.Op(OpCode::kMean, {valid(g, x), g.Ints({1})});
  }));
}

TEST(WholeWindowStreamTest, PassesWindowsThatLieSideBySide) {
  const auto model = [](int steps) {
    return BuildModel({1, steps, kFeatures}, [](TestGraph& g, TensorId x) {
      return Ids{Recurrent(g, Convolved(g, x, 2, {.stride = {1, 2}}), kFeatures)[0]};
    });
  };
  const Floats x = RandomFloats(2 * kSteps * kFeatures);
  Runner stream = Must(Runner::PrepareStream(model(kSteps)));
  Runner whole = Must(Runner::Prepare(model(2 * kSteps)));
  ExpectNear(RunAll(stream, x), RunAll(whole, x));
  EXPECT_ERROR(Runner::PrepareStream(model(kSteps + 1)), "does not divide the 7 steps");
}

TEST(WholeWindowStreamTest, RefusesAStateThatEachCallComputesAnew) {
  const Model model = BuildModel({1, kSteps, kFeatures}, [](TestGraph& g, TensorId x) {
    const TensorId state = Dense(g, g.Input({1, 2}), 2, kUnits);
    return g.Ops(
        OpCode::kRnn,
        {x, g.Weights({kUnits, kFeatures}), g.Weights({kUnits, kUnits}), kNone, kNone, state}, 1,
        RecurrentAttributes{.batch_first = true});
  });
  EXPECT_ERROR(Runner::PrepareStream(model), "computes its first state anew");
  EXPECT_ERROR(Runner::PrepareStream(model, {.input_shapes = {{1, 1, kFeatures}, {1, 2}}}),
               "computes its first state anew");
}

}  // namespace
}  // namespace rondo::testing
