// Merging activations into integer layers, training such layers, and quantising any model.

#include <algorithm>
#include <cmath>

#include "engine/analysis.h"
#include "loaders/npy/npy.h"
#include "ops/merged_activation.h"
#include "ops/registry.h"
#include "passes/canonical/master_weights.h"
#include "passes/fusion/merge_activations.h"
#include "passes/quantize/quantize.h"
#include "rondo/trainer.h"
#include "sdk/host/model_files.h"
#include "sdk/model_access.h"
#include "tests/passes/random_runs.h"
#include "tests/support/codes.h"
#include "tests/support/quantized_models.h"

namespace rondo::testing {
namespace {

using enum OpCode;
using enum DType;

class Merging : public ::testing::TestWithParam<OpCode> {
 protected:
  Merging() {
    const OpCode op = GetParam();
    std::vector<TensorId> inputs = {InputLike(g_, x_)};
    if (op != kAveragePool && op != kMaxPool) {
      const Shape shape = op == kDense ? Shape{5, 3} : Shape{op == kConv ? 5 : 1, 2, 2, 3};
      inputs.push_back(g_.Constant(RandomCodes(random_, kInt8, shape, Scale(0.004F))));
    }
    const Attributes window = WindowAttributes{.size = {2, 2}};
    layer_ =
        WithScale(g_, g_.Op(op, inputs, op == kDense ? Attributes() : window), x_.quantization);
  }

  TensorId Apply(OpCode op, TensorId x, const Attributes& attributes = {}) {
    return WithScale(g_, g_.Op(op, {x}, attributes),
                     IsClamp(op) ? x_.quantization : Scale(0.009F, 3));
  }

  // The nodes that merging leaves. Merging and splitting again must change no code.
  std::vector<OpCode> Merged(const std::vector<TensorId>& outputs) {
    Graph plain = g_.Finish(outputs);
    EXPECT_OK(InferShapes(plain, Float32Ops()));
    Graph graph = plain;
    MergeActivations(graph);
    MergeActivations(graph);
    ExpectSameOutputs(graph, plain, {x_}, 0);
    std::vector<OpCode> ops;
    for (const Node& node : graph.main().nodes) ops.push_back(node.op);
    SplitActivations(graph);
    EXPECT_EQ(graph.main().nodes.size(), plain.main().nodes.size());
    ExpectSameOutputs(graph, plain, {x_}, 0);
    return ops;
  }

  Random random_{2};
  Tensor x_ = RandomCodes(random_, kInt8, {2, 6, 5, 3}, Scale(0.03F, -11));
  TestGraph g_;
  TensorId layer_ = kNone;
};

TEST_P(Merging, TakesAFusedClampAndOneFunction) {
  const TensorId y = Apply(kLeakyRelu, Apply(kReluN1To1, layer_), LeakyReluAttributes{0.3F});
  EXPECT_EQ(Merged({y}), std::vector{GetParam()});
}

TEST_P(Merging, NeverReplacesATable) {
  EXPECT_EQ(Merged({Apply(kLogistic, Apply(kTanh, layer_))}), (std::vector{GetParam(), kLogistic}));
}

TEST_P(Merging, LeavesAnOutputAlone) {
  EXPECT_EQ(Merged({layer_, Apply(kTanh, layer_)}), (std::vector{GetParam(), kTanh}));
}

TEST_P(Merging, LeavesAResultWithAnotherReaderAlone) {
  EXPECT_EQ(Merged({Apply(kTanh, layer_), Apply(kLogistic, layer_)}),
            (std::vector{GetParam(), kTanh, kLogistic}));
}

INSTANTIATE_TEST_SUITE_P(, Merging,
                         ::testing::Values(kDense, kConv, kDepthwiseConv, kAveragePool, kMaxPool));

// Each model has four classes. The file's eight samples get labels that it has never seen.
TEST(IntegerTraining, TheSavedModelHasTheLossThatTrainingReached) {
  const std::vector<int> labels = {0, 1, 2, 3, 3, 2, 1, 0};
  for (const char* name : {"classifier", "classifier_uint8", "lstm", "residual_int16"}) {
    const std::string stem = std::string("tests/data/quantized/") + name;
    const Bytes file = ReadSourceFile(stem + ".tflite");
    const Array x = *ReadNpy(ReadSourceFile(stem + "_x.npy"));
    const DataSet data(labels.size(), ConstBuffer(x.type, x.data.data(), x.size()), labels);
    const Result<Model> model = Model::Load(file.view());
    ASSERT_OK(model);
    const auto prepare = [](const Model& from, const char* trainable) {
      return Trainer::Prepare(from, {.loss = Loss::kSparseCrossEntropy,
                                     .learning_rate = 0.02F,
                                     .batch_size = 8,
                                     .trainable = trainable});
    };
    const float start = prepare(*model, "none")->Evaluate(data)->loss;
    for (const char* trainable : {"all", "last:1", "*weights"}) {
      SCOPED_TRACE(stem + " " + trainable);
      Result<Trainer> trainer = prepare(*model, trainable);
      ASSERT_OK(trainer);
      EXPECT_NEAR(trainer->Evaluate(data)->loss, start, 0.02);
      ASSERT_OK(trainer->Fit(data, {.epochs = 15}));
      const float reached = trainer->Evaluate(data)->loss;
      EXPECT_LT(reached, start - 0.03);

      const Result<Model> tuned = trainer->ToModel();
      ASSERT_OK(tuned);
      const auto saved = tuned->Save();
      ASSERT_OK(saved);
      const Result<Model> loaded = Model::Load(*saved);
      ASSERT_OK(loaded);
      EXPECT_EQ(CountOps(ModelAccess::GraphOf(*loaded), kDequantize), 0);
      EXPECT_NEAR(prepare(*loaded, "none")->Evaluate(data)->loss, reached, 0.03);
    }
  }
}

// An embedding, and a dense layer on it.
struct TwoLayers {
  TwoLayers() {
    Random random(4);
    const auto add = [&](DType type, const Shape& shape, float scale) {
      const TensorId id = g.Constant(RandomCodes(random, type, shape, Scale(scale)));
      g.graph().parameters.push_back({"", id});
      return id;
    };
    const TensorId table = add(kInt8, {2, 6}, 0.01F);
    const TensorId rows = WithScale(g, g.Op(kGather, {table, g.Input({3}, kInt32)}), Scale(0.01F));
    const TensorId weights = add(kInt8, {4, 6}, 0.004F);
    y = WithScale(g, g.Op(kDense, {rows, weights, add(kInt32, {4}, 4e-5F)}), Scale(0.05F));
  }

  Graph Finish(TensorId output) const {
    Graph graph = g.Finish({output});
    EXPECT_OK(InferShapes(graph, Float32Ops()));
    return graph;
  }

  TestGraph g;
  TensorId y;
};

TEST(IntegerTraining, ScalesFollowWeightsThatOutgrowThem) {
  TwoLayers layers;
  Graph graph = layers.Finish(layers.g.Op(kDequantize, {layers.y}));
  Graph real = graph;
  ASSERT_OK(WidenParameters(real, real.parameters));
  std::vector<float> values;
  for (const Parameter& parameter : real.parameters) {
    Tensor& tensor = real.tensors[parameter.tensor];
    std::vector<float> grown;
    for (const float value : tensor.values<float>()) grown.push_back(1.7F * value);
    values.insert(values.end(), grown.begin(), grown.end());
    tensor = MakeConstant(tensor.shape, grown);
  }
  ASSERT_OK(StoreParameters(graph, graph.parameters, values));
  ExpectSameOutputs(graph, real, {}, 0.05);
}

TEST(IntegerTraining, LayersBeforeTheFirstTrainableOneStayInteger) {
  const Bytes file = ReadSourceFile("tests/data/quantized/classifier.tflite");
  Graph graph = ModelAccess::GraphOf(*Model::Load(file.view()));
  ASSERT_OK(WidenParameters(graph, std::span(graph.parameters).last(2)));
  ASSERT_OK(InferShapes(graph, Float32Ops()));
  for (const Node& node : graph.main().nodes) {
    if (node.op != kConv && node.op != kDense) continue;
    EXPECT_EQ(graph.tensors[node.outputs[0]].type, node.op == kConv ? kInt8 : kFloat32);
  }
}

TEST(IntegerTraining, HasSoundGradients) {
  TwoLayers layers;
  Graph graph = layers.Finish(WithScale(layers.g, layers.g.Op(kTanh, {layers.y}), Scale(0.005F)));
  MergeActivations(graph);
  ASSERT_OK(WidenParameters(graph, graph.parameters));
  ExpectSoundGradients(graph);
}

TEST(IntegerTraining, NamesTheOpThatIsInTheWay) {
  TwoLayers layers;
  Graph graph = layers.Finish(layers.g.Op(kCast, {layers.y}, TypeAttributes{kFloat32}));
  EXPECT_ERROR(WidenParameters(graph, graph.parameters), "cannot train CAST node");
}

TEST(AnyModel, IsCloseWhenQuantisedAndTheSameOnceSaved) {
  ForEachModel(1, [](const RandomModel& drawn, int seed) {
    const Model model = Loaded(drawn, true);
    const Window window = WholeCall(drawn, seed);
    Graph narrowed = ModelAccess::GraphOf(model);
    ValueOf(QuantizeWeights(narrowed, seed % 3 == 0 ? kFloat16 : kInt8), "narrowing");
    for (const Model& small :
         {ValueOf(FinishModel(narrowed, nullptr), "narrowing"),
          ValueOf(InIntegers(model, InputsFor(drawn, window)), "quantising")}) {
      const Arrays outputs = OutputsOf(small, drawn, window);
      ExpectClose(outputs, OutputsOf(model, drawn, window), "quantised", 0.25F);
      const Bytes file = Bytes::Own(ValueOf(small.Save(), "saving"));
      const Model copy = ValueOf(DecodeModel(file, "", {.fuse = false}), "reading back");
      ExpectClose(OutputsOf(copy, drawn, window), outputs, "saved");
    }
    return true;
  });
}

}  // namespace
}  // namespace rondo::testing
