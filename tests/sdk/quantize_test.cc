// Models that Rondo quantises itself: narrow weights, and the integer GRU.

#include "passes/quantize/quantize.h"

#include <cmath>
#include <numeric>

#include "engine/specialize.h"
#include "ops/registry.h"
#include "passes/canonical/narrow_weights.h"
#include "passes/inference/inference.h"
#include "rondo/convert.h"
#include "rondo/host.h"
#include "rondo/training_run.h"
#include "sdk/host/model_files.h"
#include "sdk/model_access.h"
#include "tests/sdk/models.h"
#include "tests/sdk/scratch_folder.h"
#include "tests/sdk/stream_layers.h"
#include "tests/support/quantized_models.h"

namespace rondo::testing {
namespace {

using enum OpCode;

constexpr DType kNarrowTypes[] = {DType::kFloat16, DType::kInt8};
constexpr int kSteps = 6;
// Of the integer GRU's state against a float one with the same weights (docs/quantization.md).
constexpr float kStateBound = 1e-3F;

const Graph& GraphOf(const Model& model) { return ModelAccess::GraphOf(model); }

Model Narrowed(const Model& model, DType type) {
  Graph graph = GraphOf(model);
  EXPECT_GT(Must(QuantizeWeights(graph, type)), 0);
  return Must(FinishModel(std::move(graph), nullptr));
}

Model Integer(const Model& model, const std::vector<Tensor>& inputs = {}) {
  return Must(InIntegers(model, inputs));
}

Model Reloaded(const Model& model, FileFormat format = FileFormat::kCircle) {
  return Must(DecodeModel(Bytes::Own(Must(EncodeModel(model, format))), "", {}));
}

Floats OutputFor(const Model& model, const Floats& x) {
  Runner runner = Must(Runner::Prepare(model));
  return RunAll(runner, x);
}

// Convolution, the cell and a dense layer.
Model Mixed(OpCode cell, bool reset_after = true) {
  return BuildModel({2, kSteps, 1, 2}, [&](TestGraph& g, TensorId x) {
    x = g.Op(kConv, {x, g.Weights({kFeatures, 3, 1, 2}), g.Weights({kFeatures})},
             WindowAttributes{.padding = Padding::kSame});
    x = g.Reshape(g.Op(kRelu, {x}), {2, kSteps, kFeatures});
    x = Recurrent(g, x, kFeatures, cell, {.batch_first = true, .reset_after = reset_after})[1];
    return Ids{Dense(g, x, kUnits, kClasses)};
  });
}

std::vector<Model> MixedModels() {
  return {Mixed(kGru), Mixed(kGru, /*reset_after=*/false), Mixed(kLstm), Mixed(kRnn)};
}

// One of each kind, with groups that are smaller and larger than a vector.
std::vector<Model> Convolutions() {
  const struct {
    OpCode op;
    Shape filter;
    int stride;
  } cases[] = {{kDepthwiseConv, {1, 2, 3, 4}, 1},  {kDepthwiseConv, {1, 2, 2, 8}, 2},
               {kConv, {4, 3, 2, 1}, 1},           {kConv, {6, 2, 2, 2}, 1},
               {kConv, {34, 1, 2, 2}, 2},          {kTransposeConv, {3, 2, 3, 4}, 2},
               {kTransposeConv, {34, 2, 2, 2}, 2}, {kTransposeConv, {5, 2, 2, 4}, 1}};
  std::vector<Model> models;
  for (const auto& test : cases) {
    models.push_back(BuildModel({1, 2, 3, 4}, [&](TestGraph& g, TensorId x) {
      const int out = test.filter[test.op == kDepthwiseConv ? 3 : 0];
      return Ids{g.Op(test.op, {x, g.Weights(test.filter), g.Weights({out})},
                      WindowAttributes{.stride = {1, test.stride}, .padding = Padding::kSame})};
    }));
  }
  return models;
}

TEST(NarrowWeights, AreWithinHalfAStepOfTheOriginals) {
  const Model model = Mixed(kGru);
  for (const DType type : kNarrowTypes) {
    const Model narrow = Narrowed(model, type);
    ASSERT_EQ(narrow.parameters().size(), model.parameters().size());
    for (const TensorInfo& info : narrow.parameters()) {
      EXPECT_EQ(info.type, info.name.ends_with("weights") ? type : DType::kFloat32) << info.name;
      Floats before(info.shape.size());
      Floats after(before.size());
      ASSERT_OK(model.ReadParameter(info.name, before));
      ASSERT_OK(narrow.ReadParameter(info.name, after));
      ExpectNear(after, before, type == DType::kInt8 ? 0.5F / 127 : 0x1p-12F);
    }
  }
}

TEST(NarrowWeights, RefuseWhatTheTypeCannotHold) {
  const auto quantize = [](float weight, DType type) {
    Graph graph = GraphOf(BuildModel({1, 2}, [&](TestGraph& g, TensorId x) {
      return Ids{g.Op(kDense, {x, g.Constant(MakeConstant<float>({2, 2}, {0, 0, 1, weight}))})};
    }));
    return QuantizeWeights(graph, type);
  };
  EXPECT_ERROR(quantize(1e5F, DType::kFloat16), "'dense_0/weights': it holds a value beyond");
  EXPECT_ERROR(quantize(NAN, DType::kInt8), "not finite");
  EXPECT_OK(quantize(1e5F, DType::kInt8));
}

TEST(NarrowWeights, ComputeWhatWidenedOnesDoAndPassGradientsOn) {
  std::vector<Model> models = MixedModels();
  for (const Model& model : Convolutions()) models.push_back(model);
  for (const Model& model : models) {
    for (const DType type : kNarrowTypes) {
      const Graph widened = GraphOf(Narrowed(model, type));
      Graph narrow = WithNarrowWeights(widened).value_or(widened);
      EXPECT_EQ(CountOps(narrow, kDequantize), 0);
      std::erase_if(narrow.parameters, [&](const Parameter& parameter) {
        return narrow.tensors[parameter.tensor].type == type;
      });
      ExpectSameOutputs(narrow, widened, {}, type == DType::kInt8 ? 3e-4 : 1e-5);
      ExpectBatchEqualsSingles(narrow);
      ExpectSoundGradients(narrow);
      ExpectSoundGradients(narrow, {}, {.pack_weights = false, .stretch = 4});
    }
  }
}

TEST(NarrowWeights, StayNarrowThroughTheRewritesOfConvolutions) {
  int rewritten = 0;
  for (const Model& model : Convolutions()) {
    for (const DType type : kNarrowTypes) {
      const Graph widened = GraphOf(Narrowed(model, type));
      Graph graph = Must(Specialize(WithNarrowWeights(widened).value_or(widened), Float32Ops()));
      const OpCode before = graph.main().nodes[0].op;
      ASSERT_OK(OptimizeForInference(graph));
      const Node& conv = graph.main().nodes[0];
      rewritten += conv.op != before ? 1 : 0;
      EXPECT_EQ(graph.tensors[conv.inputs[1]].type, type);
      ExpectSameOutputs(graph, widened, {}, type == DType::kInt8 ? 3e-4 : 1e-5);
    }
  }
  EXPECT_EQ(rewritten, 4);  // One becomes depthwise, and one is no longer transposed.
}

TEST(NarrowWeights, StayNarrowInRunnersAndTrainers) {
  constexpr int kWidth = 128;
  constexpr std::size_t kWeights = std::size_t{kWidth} * kWidth;
  const Model model = BuildModel({1, kWidth}, [](TestGraph& g, TensorId x) {
    return Ids{Dense(g, Dense(g, x, kWidth, kWidth), kWidth, 2)};
  });
  for (const DType type : kNarrowTypes) {
    const Model narrow = Narrowed(model, type);
    const std::size_t limit = (SizeOf(type) + 1) * kWeights;
    EXPECT_LT(Must(Runner::ArenaBytes(narrow)), limit);
    EXPECT_LT(Must(Runner::StreamArenaBytes(narrow)), limit);
    TrainerOptions options{.batch_size = 1};
    options.trainable = "last:1";
    EXPECT_LT(Must(Trainer::Plan(narrow, options)).arena_bytes, limit);
  }
}

TEST(NarrowWeights, StreamStepByStepAsInOneWindow) {
  const Floats x = RandomFloats(std::size_t{kSteps} * kFeatures);
  for (const DType type : kNarrowTypes) {
    const Model narrow = Narrowed(Tagger(kSteps), type);
    Runner stream = Must(Runner::PrepareStream(narrow, {.input_shapes = {{1, 1, kFeatures}}}));
    ExpectNear(RunAll(stream, x), OutputFor(narrow, x));
  }
}

TEST(NarrowModels, StreamAndTrainThroughCausalLayers) {
  const Model model = BuildModel({1, kSteps, kFeatures}, [](TestGraph& g, TensorId x) {
    const StepLayer l(g);
    x = l.Add(x, l.Gru(l.Conv(l.Pad(g.Op(kLogistic, {x}), 4, 0), {.taps = 3, .dilation = 2})));
    return Ids{l.Conv(l.Window(kMaxPool, x, {.taps = 2, .before = 1}), {.taps = 3, .before = 2})};
  });
  const Floats x = RandomFloats(std::size_t{kSteps} * kFeatures);
  const Floats y = RandomFloats(x.size(), 2);
  for (const Model& narrow :
       {Narrowed(model, DType::kFloat16), Narrowed(model, DType::kInt8), Integer(model)}) {
    Runner stream = Must(Runner::PrepareStream(narrow, {.input_shapes = {{1, 1, kFeatures}}}));
    ExpectNear(RunAll(stream, x), OutputFor(narrow, x));
    Trainer at_once = Must(Trainer::Prepare(narrow));
    Trainer in_calls = Must(Trainer::Prepare(
        narrow, {.batch_size = 1, .sample_shapes = {{2, kFeatures}}, .stream = true}));
    EXPECT_NEAR(Must(in_calls.Accumulate({kSteps / 2, x, y})).loss,
                Must(at_once.Accumulate({1, x, y})).loss, 1e-4);
  }
}

TEST(NarrowWeights, SurviveEveryFormat) {
  const Model model = Classifier(kSteps);
  const Floats x = RandomFloats(std::size_t{kSteps} * kFeatures);
  for (const DType type : kNarrowTypes) {
    const Model narrow = Narrowed(model, type);
    for (const FileFormat format : {FileFormat::kCircle, FileFormat::kTflite}) {
      const Model copy = Reloaded(narrow, format);
      EXPECT_EQ(CountOps(GraphOf(copy), kGru), 1);
      for (const TensorInfo& info : copy.parameters())
        EXPECT_EQ(info.type == type, info.name.ends_with("weights")) << info.name;
      ExpectNear(OutputFor(copy, x), OutputFor(narrow, x), 1e-4F);
    }
  }
}

Floats ParametersOf(const Model& model) {
  Floats all;
  for (const TensorInfo& info : model.parameters()) {
    Floats values(info.shape.size());
    EXPECT_OK(model.ReadParameter(info.name, values));
    all.insert(all.end(), values.begin(), values.end());
  }
  return all;
}

// The file has no DEQUANTIZE with several scales, which TFLite Micro would miscompute.
TEST(NarrowWeights, GetTheirScalesAndBiasesBackFromATfliteFile) {
  for (const Model& model : MixedModels()) {
    const Model narrow = Narrowed(model, DType::kInt8);
    const Model copy = Reloaded(narrow, FileFormat::kTflite);
    EXPECT_EQ(CountOps(GraphOf(copy), kMul), 0);
    EXPECT_EQ(ParametersOf(copy), ParametersOf(narrow));
  }
}

// The outputs are LiteRT's. Without the rounding of inputs, they would be 0.004 away.
TEST(HybridLayers, ComputeWhatLiteRtDoesInEveryFormat) {
  const Model model = LoadSource("tests/data/quantized/dynamic_range.tflite");
  const Floats x = ReadFloats("tests/data/quantized/dynamic_range_x.npy");
  const Floats y = ReadFloats("tests/data/quantized/dynamic_range_y.npy");
  for (const Model& form :
       {model, LoadSource("tests/data/quantized/dynamic_range.tflite", {.fuse = false}),
        Reloaded(model, FileFormat::kTflite), Reloaded(Reloaded(model), FileFormat::kTflite),
        LoadSource("tests/data/frozen/hybrid_v1.circle")}) {
    ExpectNear(OutputFor(form, x), y);
    Trainer trainer = Must(Trainer::Prepare(form, {.loss = Loss::kMse, .trainable = "none"}));
    const std::size_t samples = x.size() / form.inputs()[0].shape.size();
    EXPECT_LT(Must(trainer.Evaluate(DataSet(samples, x, y))).loss, 1e-10);
  }
}

TEST(QuantisedModels, AreEvaluatedByTheProbabilitiesThatTheyGive) {
  constexpr int kCount = 32;
  const Model model = Integer(Classifier(kSteps));
  const Floats x = RandomFloats(std::size_t{kCount} * kSteps * kFeatures);
  const std::vector<std::int32_t> labels = RandomLabels(kCount);
  const Floats p = OutputFor(model, x);
  double loss = 0;
  for (int i = 0; i < kCount; ++i) {
    const float* row = &p[std::size_t{kClasses} * i];
    loss -= std::log(std::max(row[labels[i]], 1e-7F) / std::accumulate(row, row + kClasses, 0.0));
  }
  Trainer trainer = Must(Trainer::Prepare(model, {.trainable = "none"}));
  EXPECT_NEAR(Must(trainer.Evaluate(DataSet(kCount, x, labels))).loss, loss / kCount, 1e-5);
}

TEST(QuantisedModels, GiveNoScaleToWhatIsNoCode) {
  for (const OpCode op : {kEqual, kDequantize}) {
    TestGraph g;
    std::vector<TensorId> inputs = {g.Input({1, 2}, DType::kInt16)};
    if (op == kEqual) inputs.push_back(g.Input({1, 2}, DType::kInt16));
    const TensorId y = g.Op(op, inputs);
    float scale = 1;
    for (const TensorId id : {inputs.front(), inputs.back(), y}) {
      scale /= 2;
      g.graph().tensors[id].quantization =
          std::make_shared<Quantization>(Quantization{{scale}, {0}});
    }
    const Model model = Must(ModelFromLoaded(g.Finish({y}), {}));
    EXPECT_EQ(model.outputs()[0].scale, 0);
    EXPECT_OK(DecodeModel(Bytes::Own(Must(EncodeModel(model, FileFormat::kTflite))), "", {}));
  }
}

TEST(Quantize, CalibratesOnBuffersAndReportsItsError) {
  const Model model = Classifier(kSteps);
  Floats x = RandomFloats(std::size_t{20} * kSteps * kFeatures);
  const QuantizeReport report = Must(Quantize(model, {.calibration_buffers = {x}}));
  EXPECT_EQ(report.integer_layers, 2);
  EXPECT_TRUE(report.float_ops.empty());
  const Floats exact = OutputFor(model, x);
  const Floats rounded = OutputFor(report.model, x);
  double largest = 0;
  for (std::size_t i = 0; i < exact.size(); ++i)
    largest = std::max<double>(largest, std::abs(exact[i] - rounded[i]));
  EXPECT_NEAR(report.largest_error, largest, 1e-6);
  EXPECT_LT(largest, 0.03);

  EXPECT_EQ(Must(Quantize(model, {.type = DType::kFloat16})).weight_tensors, 3);
  EXPECT_ERROR(Quantize(model, {.type = DType::kInt16}), "float16 or int8");
  EXPECT_ERROR(Quantize(model, {.calibration_buffers = {std::span(x).first(7)}}), "has 7 elements");
  x[5] = INFINITY;
  EXPECT_ERROR(Quantize(model, {.calibration_buffers = {x}}), "element 5");
}

using SavedUpdates = ScratchFolder;

// Each of 400 weights must move by a fifth of a code.
TEST_F(SavedUpdates, ThatAreSmallInEveryWeightSurvive) {
  constexpr int kWidth = 400;
  const Model model = Narrowed(BuildModel({1, kWidth},
                                          [](TestGraph& g, TensorId x) {
                                            return Ids{g.Op(kDense, {x, g.Weights({1, kWidth})})};
                                          }),
                               DType::kInt8);
  Floats x = RandomFloats(kWidth, /*seed=*/2);
  for (float& value : x) value = std::copysign(1.0F, value) + value / 10;
  const Floats y = {OutputFor(model, x)[0] + 0.2F * kWidth / 127};
  const DataSet data(1, x, y);
  Trainer trainer = Must(Trainer::Prepare(
      model, {.optimizer = Optimizer::kSgd, .learning_rate = 0.1F / kWidth, .batch_size = 1}));
  const TrainingRunReport report =
      Must(FitAndSave(trainer, data, {.epochs = 30}, {.output = "tuned.tflite"}));
  const auto loss_of = [&](const Model& tuned) {
    return std::pow(OutputFor(tuned, x)[0] - y[0], 2);
  };
  EXPECT_GT(loss_of(Must(trainer.ToModel())), 0.5 * report.original_loss);
  EXPECT_LT(report.loss, 0.01 * report.original_loss);
  EXPECT_NEAR(loss_of(Must(LoadModel("tuned.tflite"))), report.loss, 1e-4);
}

TEST(IntegerGru, FollowsTheFloatOneInEveryForm) {
  for (int form = 0; form < 32; ++form) {
    SCOPED_TRACE(form);
    const RecurrentAttributes cell = {
        .batch_first = (form & 1) != 0,
        .reverse = (form & 2) != 0,
        .reset_after = (form & 4) != 0,
        .masked_output = (form & 8) != 0 ? MaskedOutput::kPrevious : MaskedOutput::kZero};
    const Shape rows = cell.batch_first ? Shape{2, kSteps} : Shape{kSteps, 2};
    const Model model = BuildModel({rows[0], rows[1], kFeatures}, [&](TestGraph& g, TensorId x) {
      const bool masked = (form & 16) != 0;
      return g.Ops(
          kGru,
          {x, g.Weights({3 * kUnits, kFeatures}), g.Weights({3 * kUnits, kUnits}),
           masked ? kNone : g.Weights({3 * kUnits}), g.Weights({3 * kUnits}, -4, 4),
           g.Weights({masked ? 1 : 2, kUnits}), masked ? g.Input(rows, DType::kBool) : kNone,
           masked ? kNone : g.Ints({2, kSteps})},
          2, cell);
    });
    const Model narrow = Narrowed(model, DType::kInt8);
    const Model integer = Reloaded(Integer(model));
    EXPECT_EQ(CountOps(GraphOf(integer), kQuantize), 1);
    ExpectSameOutputs(GraphOf(integer), GraphOf(narrow), {}, kStateBound);
    ExpectBatchEqualsSingles(GraphOf(integer));
  }
}

TEST(IntegerGru, DoesNotDriftOverTenThousandStreamedSteps) {
  constexpr int kWindow = 1000;
  const Model model = BuildModel({1, kWindow, kFeatures}, [](TestGraph& g, TensorId x) {
    return Ids{Recurrent(g, x, kFeatures)[0]};
  });
  const Model integer = Integer(model);
  const Floats x = RandomFloats(std::size_t{10} * kWindow * kFeatures);
  const auto stream = [&](const Model& streamed) {
    Runner runner = Must(Runner::PrepareStream(streamed, {.input_shapes = {{1, 1, kFeatures}}}));
    EXPECT_EQ(runner.states()[0].type, &streamed == &integer ? DType::kInt16 : DType::kFloat32);
    return RunAll(runner, x);
  };
  const Floats found = stream(integer);
  ExpectNear(found, stream(Narrowed(model, DType::kInt8)), kStateBound);
  ExpectNear(found, stream(model), 0.02F);  // Nearly all of this is the rounding of the weights.

  const Floats window =
      OutputFor(integer, {x.begin(), x.begin() + std::ptrdiff_t{kWindow} * kFeatures});
  EXPECT_TRUE(std::equal(window.begin(), window.end(), found.begin()));
}

TEST(IntegerGru, StreamsMaskedFromAStateOfZerosOnly) {
  const auto stream = [](float last) {
    const Model model = BuildModel({1, kSteps, kFeatures}, [&](TestGraph& g, TensorId x) {
      return g.Ops(
          kGru,
          {x, g.Weights({9, kFeatures}), g.Weights({9, 3}), kNone, kNone,
           g.Constant(MakeConstant<float>({1, 3}, {0, 0, last})),
           g.Input({1, kSteps}, DType::kBool)},
          1, RecurrentAttributes{.batch_first = true, .masked_output = MaskedOutput::kPrevious});
    });
    return Runner::PrepareStream(Integer(model)).status();
  };
  EXPECT_OK(stream(0));
  EXPECT_ERROR(stream(0.5F), "starts from a state that is not zero");
}

TEST(IntegerGru, LeavesAClassifierNoFloatBetweenItsEnds) {
  for (const Model& model : {Classifier(kSteps), Tagger(kSteps), Mixed(kGru)}) {
    const Graph graph = GraphOf(Reloaded(Integer(model)));
    for (const Node& node : graph.main().nodes) {
      for (const TensorId id : node.outputs) {
        const bool real = id != kNone && IsReal(graph.tensors[id].type);
        EXPECT_TRUE(!real || id == graph.main().outputs[0]) << NameOf(node.op);
      }
    }
    ExpectSameOutputs(graph, GraphOf(model), {}, 0.05);
  }
}

TEST(IntegerGru, IsNotMadeOfACellThatItCannotCompute) {
  const RecurrentAttributes relu = {.candidate = {ActivationKind::kRelu}, .batch_first = true};
  const Model model = BuildModel({1, kSteps, kFeatures}, [&](TestGraph& g, TensorId x) {
    return Recurrent(g, x, kFeatures, kGru, relu);
  });
  EXPECT_EQ(CountOps(GraphOf(Integer(model)), kQuantize), 0);
  EXPECT_ERROR(EncodeModel(Integer(Classifier(kSteps)), FileFormat::kTflite), "GRU");
}

TEST(IntegerGru, KeepsTheResultsOfTheFrozenFile) {
  const Model model = LoadSource("tests/data/frozen/integer_gru_v1.circle");
  EXPECT_EQ(OutputFor(model, ReadFloats("tests/data/frozen/integer_gru_v1_x.npy")),
            ReadFloats("tests/data/frozen/integer_gru_v1_y.npy"));
}

TEST(QuantisedModels, LearnAsTheFloatOneDoesAndKeepTheirTypes) {
  constexpr int kWindows = 8;
  const Model model = Tagger(kSteps);
  const Floats x = RandomFloats(std::size_t{kWindows} * kSteps * kFeatures);
  Floats y = OutputFor(model, x);
  for (float& target : y) target /= 2;
  const DataSet data(kWindows, x, y);
  const TrainerOptions options{.loss = Loss::kMse, .learning_rate = 0.01F, .batch_size = kWindows};
  const auto loss_of = [&](const Model& tuned) {
    return Must(Must(Trainer::Prepare(tuned, options)).Evaluate(data)).loss;
  };
  for (const Model& start :
       {Narrowed(model, DType::kFloat16), Narrowed(model, DType::kInt8), Integer(model)}) {
    Trainer trainer = Must(Trainer::Prepare(start, options));
    ASSERT_OK(trainer.Fit(data, {.epochs = 40}));
    const Model tuned = Reloaded(Must(trainer.ToModel()));
    EXPECT_LT(loss_of(tuned), loss_of(start) / 10);
    ASSERT_EQ(tuned.parameters().size(), start.parameters().size());
    for (std::size_t i = 0; i < tuned.parameters().size(); ++i)
      EXPECT_EQ(tuned.parameters()[i].type, start.parameters()[i].type);
  }
}

}  // namespace
}  // namespace rondo::testing
