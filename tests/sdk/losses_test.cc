// Each way to shape a loss is compared with a plainer way to get the same gradient.

#include <numeric>

#include "rondo/data_files.h"
#include "sdk/host/model_files.h"
#include "sdk/model_access.h"
#include "tests/sdk/c_api.h"
#include "tests/sdk/scratch_folder.h"

namespace rondo::testing {
namespace {

using Labels = std::vector<std::int32_t>;
constexpr std::size_t kInputSize = std::size_t{kSteps} * kFeatures;

Floats Times(Floats values, float factor) {
  for (float& value : values) value *= factor;
  return values;
}

Metrics Evaluated(const Model& model, TrainerOptions options, const DataSet& data) {
  options.trainable = "none";
  return Must(Must(Trainer::Prepare(model, options)).Evaluate(data));
}

// `scale` times the mean squared error, by way of a dense layer, which must not train.
Model ScaledMse(const Shape& shape, int dynamic_axes = 0, float scale = 1) {
  TestGraph g;
  const TensorId output = g.Input(shape, DType::kFloat32, dynamic_axes);
  const TensorId target = g.Input(shape, DType::kFloat32, dynamic_axes);
  const TensorId errors = g.Reshape(g.Op(OpCode::kSquaredDifference, {output, target}), {1, -1});
  const TensorId mean = g.Op(OpCode::kMean, {errors, g.Ints({1})}, ReduceAttributes{true});
  const TensorId weight = g.Constant(MakeConstant<float>({1, 1}, {scale}));
  return Must(FinishModel(g.Finish({g.Op(OpCode::kDense, {mean, weight})}), nullptr));
}

TrainerOptions WithGraph(const Model& loss) {
  return {.loss = Loss::kGraph, .loss_graphs = {Must(LossGraph::From(loss))}};
}

TEST(Losses, WeightsCountAsCopiesOfASample) {
  const Floats x = RandomFloats(3 * kInputSize);
  const Labels y = {2, 1, 0};
  Floats copies(x.begin(), x.begin() + 2 * kInputSize);
  copies.insert(copies.end(), x.begin(), x.begin() + kInputSize);
  const Labels copied = {2, 1, 2};
  const Floats weights = {2, 1, 0};
  const DataSet plain(3, x, y);
  for (const int batch : {1, 2}) {
    const Model model = Classifier(kSteps, batch);
    const Floats expected = GradientsFor(model, {}, {3, copies, copied});
    ExpectNear(GradientsFor(model, {}, plain.Weighted(weights).Shuffled(1)), expected);
    ExpectNear(GradientsFor(model, {.class_weights = {0, 1, 2, 5}}, plain), expected);
    EXPECT_NEAR(Evaluated(model, {}, plain.Weighted(weights)).loss,
                Evaluated(model, {}, {3, copies, copied}).loss, 1e-5);
  }
  Trainer trainer = Must(Trainer::Prepare(Classifier(kSteps)));
  EXPECT_ERROR(trainer.Step(plain.Weighted(Floats{1, 1})), "2 weights for 3 samples");
  EXPECT_ERROR(trainer.Step(plain.Weighted(Floats{1, -1, 1})), "sample 1: its weight");
}

TEST(Losses, ASampleWithoutALabelIsLeftOut) {
  const Model model = Classifier(kSteps);
  const Floats x = RandomFloats(4 * kInputSize);
  const Labels y = {2, 1, -1, -1};
  const DataSet data(4, x, y);
  ExpectNear(GradientsFor(model, {}, data), GradientsFor(model, {}, data.Slice(0, 2)));

  Trainer trainer = Must(Trainer::Prepare(model, {.batch_size = 2}));
  std::vector<std::uint32_t> confusion(std::size_t{kClasses} * kClasses);
  const Metrics all = Must(trainer.Evaluate(data, confusion));
  const Metrics labelled = Must(trainer.Evaluate(data.Slice(0, 2)));
  EXPECT_EQ(all.samples, 2U);
  EXPECT_NEAR(all.loss, labelled.loss, 1e-6);
  EXPECT_EQ(all.accuracy, labelled.accuracy);
  EXPECT_EQ(std::accumulate(confusion.begin(), confusion.end(), 0U), 2U);
  EXPECT_EQ(Must(trainer.Fit(data, {.epochs = 2, .shuffle = false})).progress.step, 2);
  EXPECT_ERROR(trainer.Fit(data.Slice(2, 2)), "no sample has a label");
}

TEST(Losses, AGraphTrainsLikeTheLossThatItSpells) {
  const Floats x = RandomFloats(3 * kInputSize);
  const Floats y = RandomFloats(std::size_t{3} * kSteps * kClasses, 2);
  const Model tagger = Tagger(kSteps);
  const Floats expected = GradientsFor(tagger, {.loss = Loss::kMse}, {3, x, y});
  for (const Model& loss :
       {ScaledMse({1, kSteps, kClasses}, 0, 3), ScaledMse({kSteps, kClasses}, 0, 3),
        ScaledMse({kSteps, 1, kClasses}, 0, 3), ScaledMse({2, 9, kClasses}, 3, 3)}) {
    ExpectNear(GradientsFor(tagger, WithGraph(loss), {3, x, y}), Times(expected, 3), 1e-4F);
  }
  // It gets the probabilities, and one sample of a fixed batch at a time.
  const Floats rows = RandomFloats(std::size_t{3} * kClasses, 2);
  const Model pairs = Classifier(kSteps, 2);
  ExpectNear(GradientsFor(pairs, WithGraph(ScaledMse({1, kClasses})), {3, x, rows}),
             GradientsFor(pairs, {.loss = Loss::kMse}, {3, x, rows}));
}

TEST(Losses, ANodeThatFailsIsKnownAsTheLossGraphs) {
  TestGraph g;
  const TensorId output = g.Input({kClasses});
  const TensorId chosen = g.Op(OpCode::kGather, {output, g.Input({1}, DType::kInt32)});
  Graph graph = g.Finish({chosen});
  graph.tensors[chosen].name = "chosen";
  graph.file.paths = {"loss.onnx"};
  const TrainerOptions options = WithGraph(Must(FinishModel(std::move(graph), nullptr)));
  const Floats x = RandomFloats(kInputSize);
  const Labels y = {9};
  EXPECT_ERROR(Must(Trainer::Prepare(Classifier(kSteps), options)).Step({1, x, y}),
               "'loss.onnx: chosen': index 9");
}

TEST(Losses, CtcTakesEachSampleAtItsOwnLength) {
  const Floats x = RandomFloats(kInputSize);
  const Labels y = {3, 3, -1};
  const ConstBuffer inputs[] = {x};
  const ConstBuffer targets[] = {y};
  const TrainerOptions options{.loss = Loss::kCtc, .variable_lengths = true, .max_labels = 3};
  const Floats start(x.begin(), x.begin() + std::ptrdiff_t{4} * kFeatures);
  ExpectNear(GradientsFor(Tagger(kSteps), options, {1, inputs, targets, Labels{4}}),
             GradientsFor(Tagger(4), {.loss = Loss::kCtc, .max_labels = 3}, {1, start, y}));

  Trainer trainer = Must(Trainer::Prepare(Tagger(kSteps), options));
  EXPECT_ERROR(trainer.Step({1, inputs, targets, Labels{2}}),
               "sample 0: its 2 labels need 3 steps, with a blank between equal ones, but the "
               "output has 2");
}

TEST(Losses, RefusalsNameBothSides) {
  const Model tagger = Tagger(kSteps);
  const auto refusal = [&](const TrainerOptions& options) {
    return Trainer::Plan(tagger, options);
  };
  EXPECT_ERROR(refusal({.loss = Loss::kCrossEntropy, .class_weights = {1, 2}}), "has 2 weights");
  EXPECT_ERROR(refusal({.loss = Loss::kCrossEntropy, .class_weights = {1, 2}}), "has 4 classes");
  EXPECT_ERROR(refusal({.class_weights = {1, -2}}), "not negative");
  EXPECT_ERROR(refusal({.loss = Loss::kHuber, .label_smoothing = 0.1F}), "need a cross-entropy");
  EXPECT_ERROR(refusal({.loss = Loss::kGraph}), "`loss_graphs` and such a `loss` go together");
  EXPECT_ERROR(refusal(WithGraph(ScaledMse({1, 9, 5}, 2))), "shape [6,4], but input");
  EXPECT_ERROR(refusal(WithGraph(ScaledMse({1, 9, 5}, 2))), "takes [1,?,5]");
  TrainerOptions padded = WithGraph(ScaledMse({kSteps, kClasses}));
  padded.variable_lengths = true;
  EXPECT_ERROR(refusal(padded), "past a sample's length");
  EXPECT_ERROR(LossGraph::From(tagger), "1 inputs and 1 outputs");
  EXPECT_ERROR(Trainer::Plan(Classifier(kSteps), {.loss = Loss::kCtc}), "[4], but CTC takes");
}

TEST(Losses, ACheckpointKnowsTheLoss) {
  const Model model = Classifier(kSteps);
  const TrainerOptions kinds[] = {{},
                                  {.class_weights = {1, 2, 3, 4}},
                                  {.class_weights = {1, 2, 3, 5}},
                                  {.label_smoothing = 0.1F},
                                  WithGraph(ScaledMse({kClasses})),
                                  WithGraph(ScaledMse({kClasses}, 0, 2))};
  for (const TrainerOptions& saved : kinds) {
    const Trainer trainer = Must(Trainer::Prepare(model, saved));
    std::vector<std::byte> bytes(trainer.checkpoint_bytes());
    ASSERT_OK(trainer.SaveCheckpoint(bytes));
    for (const TrainerOptions& other : kinds)
      EXPECT_EQ(Must(Trainer::Prepare(model, other)).RestoreCheckpoint(bytes).ok(),
                &other == &saved);
  }
}

TEST(Freeze, TakesAwayFromWhatTrains) {
  const auto names = [](const TrainerOptions& options) {
    const Trainer trainer = Must(Trainer::Prepare(Tagger(kSteps), options));
    std::string all;
    for (const TensorInfo& parameter : trainer.parameters()) all += parameter.name + " ";
    return all;
  };
  EXPECT_EQ(names({.freeze = "gru_*"}), names({.trainable = "dense_0"}));
  EXPECT_EQ(names({.freeze = "last:2"}), names({.trainable = "gru_0"}));
  EXPECT_EQ(names({.trainable = "last:1", .freeze = "gru_0,*/bias"}), "dense_0/weights ");
  EXPECT_ERROR(Trainer::Plan(Tagger(kSteps), {.freeze = "gru_7"}), "no parameter matches 'gru_7'");
  EXPECT_ERROR(Trainer::Plan(Tagger(kSteps), {.freeze = "*"}), "leaves nothing to train");
}

TEST(Freeze, TakesTheFilesOwnTensors) {
  if (!ReadsOnnx()) GTEST_SKIP();
  const Model model = Must(DecodeModel(ReadSourceFile("tests/data/parameters/mixed.onnx"), "", {}));
  const auto count = [&](const char* trainable, const char* freeze) {
    return WeightsOf(Must(Trainer::Prepare(model, {.trainable = trainable, .freeze = freeze})))
        .size();
  };
  // W is [2,8,3], and lies in two layers. Loading has absorbed gamma.
  EXPECT_EQ(count("all", "W"), count("all", "") - 48);
  EXPECT_EQ(count("W,decay", "lstm_0"), 24U + 4);
  EXPECT_EQ(count("all,decay", "decay,gamma"), count("all", ""));
  EXPECT_EQ(count("all,gamma,beta", "beta,W"), count("all", "") - 48 + 3);
  EXPECT_ERROR(Trainer::Plan(model, {.trainable = "W", .freeze = "lstm_*"}), "leaves nothing");
}

TEST(Freeze, WhatTrainsMustReachTheLoss) {
  const Model heads = BuildModel({1, 3}, [](TestGraph& g, TensorId x) {
    return Ids{Dense(g, x, 3, 2), Dense(g, x, 3, 2)};
  });
  EXPECT_OK(Trainer::Plan(heads, {.freeze = "dense_1"}));
  EXPECT_ERROR(Trainer::Plan(heads, {.freeze = "dense_0"}),
               "no trainable parameter, such as 'dense_1/weights', affects the loss");
}

class LossFiles : public ScratchFolder {
 protected:
  // Its input is its logits.
  static Model Logits(const Shape& shape) {
    return BuildModel(shape, [](TestGraph& g, TensorId x) { return Ids{g.Op(OpCode::kAbs, {x})}; });
  }
};

TEST_F(LossFiles, MinusOneIsNoLabelUnlessItIsAClass) {
  const Model model = Logits({1, 2});
  Write("named.csv", "a,b,label\n3,0.5,no\n0.5,2,yes\n1.5,2,-1\n0.5,1,yes\n4,1.5,yes\n");
  Write("signs.csv", "a,b,label\n3,0.5,-1\n0.5,2,1\n1.5,2,-1\n");
  ExampleFiles files{.x = {"named.csv"},
                     .data = {.label_column = "label", .classes = {"no", "yes"}},
                     .balance_classes = true};
  const Examples examples = Must(Examples::Read(model, files));
  ExpectNear(examples.trainer_options().class_weights, {2, 2.0F / 3});
  EXPECT_THAT(examples.notes(), ::testing::Contains(::testing::HasSubstr("1 of 5 labels are -1")));
  EXPECT_EQ(Must(EvaluateFiles(model, files)).metrics.accuracy, 0.75F);

  files = {.x = {"signs.csv"}, .data = {.label_column = "label"}};
  EXPECT_ERROR(Examples::Read(model, files), "set `classes` to -1,1");
  files.data.classes = {"-1", "1"};
  EXPECT_EQ(Must(EvaluateFiles(model, files)).metrics.samples, 3U);
  files.data.classes = {"0", "1"};
  EXPECT_EQ(Must(EvaluateFiles(model, files)).metrics.samples, 1U);
}

TEST_F(LossFiles, LabelsAndWeightsAreCheckedBeforeAnyWork) {
  const Model model = Logits({1, 2, 3});
  Write("x.csv", "0.5,1.5,2.5,3.5,0.5,1.5\n1.5,0.5,0.25,2.5,1.5,0.5\n");
  const auto read = [&](const std::string& labels, const std::string& weights = "1\n2\n") {
    Write("y.csv", labels);
    Write("wider.csv", "2,1,-1,-1\n1,-1,-1,-1\n");
    Write("w.csv", weights);
    return Examples::Read(model,
                          {.x = {"x.csv"},
                           .y = {"y.csv"},
                           .validation_x = {"x.csv"},
                           .validation_y = {"wider.csv"},
                           .sample_weights = "w.csv"},
                          {.loss = Loss::kCtc});
  };
  const Examples examples = Must(read("2,1\n1,-1\n", "2\n2\n"));
  const TrainerOptions& options = examples.trainer_options();
  EXPECT_NEAR(Evaluated(model, options, examples.data()).loss,
              2 * Evaluated(model, options, *examples.validation()).loss, 1e-5);
  EXPECT_NE(examples.data_id(), Must(read("2,1\n1,-1\n")).data_id());

  EXPECT_ERROR(read("2,1\n1,1\n"), "y.csv: sample 1: its 2 labels need 3 steps");
  EXPECT_ERROR(read("2,1\n1,0\n"), "blank");
  EXPECT_ERROR(read("2,1\n-1,1\n"), "follows the padding");
  EXPECT_ERROR(read("2,1\n3,1\n"), "is not a class from 0 to 2");
  EXPECT_ERROR(read("2,1\n1,2\n", "1\n2\n4\n"), "w.csv has 3 weights, but x.csv has 2 samples");
  EXPECT_ERROR(read("2,1\n1,2\n", "1\n-2\n"), "is not a weight");
  EXPECT_ERROR(read("2,1\n1,2\n", "0\n0\n"), "every weight is 0");
}

}  // namespace

namespace c_api {
namespace {

TEST_F(CApi, ShapesItsLosses) {
  Floats class_weights(kClasses);
  const Labels few = {0, 0, 0, 1, -1};
  ASSERT_C_OK(rondo_balanced_class_weights(few.data(), 5, class_weights.data(), kClasses, &error));
  ExpectNear(class_weights, {1.0F / 3, 1, 1, 1});
  Prepare({.freeze = "gru_0",
           .class_weights = class_weights.data(),
           .class_weight_count = kClasses,
           .label_smoothing = 0.25F});
  const Floats weights(kSamples, 3);
  data.weights = weights.data();
  ASSERT_C_OK(rondo_trainer_accumulate(trainer, &data, nullptr, &error));
  const TrainerOptions same{
      .trainable = "dense_0", .class_weights = class_weights, .label_smoothing = 0.25F};
  ExpectNear(Read(rondo_trainer_read_gradient),
             Times(GradientsFor(model.model, same, data_set), 3));

  const rondo_model loss = {ScaledMse({1, kClasses})};
  rondo_loss_graph* graph = nullptr;
  EXPECT_REFUSED(rondo_loss_graph_create(&model, &graph, &error), "1 inputs");
  ASSERT_C_OK(rondo_loss_graph_create(&loss, &graph, &error));
  Prepare({.loss = RONDO_LOSS_GRAPH, .loss_graphs = &graph, .loss_graph_count = 1});
  rondo_loss_graph_free(graph);
  target = {RONDO_FLOAT32, y.data(), y.size()};
  data.weights = nullptr;
  ASSERT_C_OK(rondo_trainer_accumulate(trainer, &data, nullptr, &error));
  ExpectNear(Read(rondo_trainer_read_gradient),
             GradientsFor(model.model, {.loss = Loss::kMse}, {kSamples, x, y}));
}

}  // namespace
}  // namespace c_api
}  // namespace rondo::testing
