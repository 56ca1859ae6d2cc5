#include "loaders/circle/write/writer.h"

#include <algorithm>

#include "circle_generated.h"
#include "engine/analysis.h"
#include "loaders/circle/metadata.h"
#include "loaders/circle/options.h"
#include "loaders/circle/reader.h"
#include "ops/elementwise/fake_quant.h"
#include "ops/registry.h"
#include "passes/canonical/parameters.h"
#include "tests/circle/test_file.h"
#include "tests/support/checks.h"

namespace rondo::testing {
namespace {

using ::testing::Contains;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::Not;

constexpr int kBuiltinGru = -5;
constexpr int kFullyConnected = 9;
constexpr int kReshape = 22;
constexpr int kCustomCode = 32;

std::vector<std::string> DescribeParameters(const Graph& graph) {
  std::vector<std::string> lines;
  for (const Parameter& parameter : graph.parameters) {
    lines.push_back(parameter.name + Describe(graph.tensors[parameter.tensor]));
  }
  return lines;
}

// Saves and loads three times: the outputs and parameters stay, and the file stops growing.
void ExpectRoundTrip(Graph graph) {
  ASSERT_OK(InferShapes(graph, Float32Ops()));
  ASSERT_OK(FindParameters(graph));
  Graph latest = graph;
  std::vector<std::vector<int>> codes;
  for (int round = 0; round < 3; ++round) {
    const Result<Bytes> file = Save(latest);
    ASSERT_OK(file);
    EXPECT_THAT(file->view(), ::testing::ElementsAreArray(Save(latest)->view()));
    codes.push_back(OperatorCodes(*file));
    Result<Graph> loaded = Load(*file, false);
    ASSERT_OK(loaded);
    latest = *std::move(loaded);
    ExpectSameOutputs(latest, graph);
    EXPECT_EQ(DescribeParameters(latest), DescribeParameters(graph));
    EXPECT_EQ(latest.variables.size(), graph.variables.size());
  }
  EXPECT_EQ(codes[2], codes[0]);
}

TensorId Longs(TestGraph& g, const Shape& shape, const std::vector<std::int64_t>& values) {
  return g.Constant(MakeConstant(shape, values));
}

// The first CUSTOM operators, with no attribute at its default where it has a bearing. The frozen
// file was saved from this graph.
Graph CustomOperators() {
  TestGraph g;
  const TensorId x = g.Input({2, 5, 3}, DType::kFloat32, 0b010);
  const TensorId image = g.Input({1, 5, 6, 2});
  const RecurrentAttributes cell = {.gate = {ActivationKind::kHardSigmoid, 0.25F, 0.5F},
                                    .candidate = {ActivationKind::kScaledTanh, 1.5F, 0.75F},
                                    .output = {ActivationKind::kLeakyRelu, 0.125F},
                                    .clip = 0.875F,
                                    .cell_clip = 0.375F,
                                    .batch_first = true,
                                    .reverse = true,
                                    .reset_after = false,
                                    .masked_output = MaskedOutput::kPrevious,
                                    .coupling = GateCoupling::kForgetFromInput};
  std::vector<TensorId> outputs;
  for (const OpCode op : {OpCode::kGru, OpCode::kLstm, OpCode::kRnn}) {
    const int rows = 2 * GateCount(op);
    outputs.push_back(g.Op(op,
                           {x, g.Weights({rows, 3}), g.Weights({rows, 2}), kNone, g.Weights({rows}),
                            kNone, kNone, g.Ints({1, 4})},
                           cell));
  }
  const WindowAttributes lower = {.stride = {2, 1}, .padding = Padding::kSameLower};
  const WindowAttributes uneven = {.stride = {2, 3},
                                   .size = {3, 2},
                                   .pad_before = {1, 0},
                                   .pad_after = {0, 1},
                                   .padding = Padding::kExplicit,
                                   .ceil_mode = true,
                                   .count_padding = true};
  const WindowAttributes dilated = {.dilation = {2, 1}, .padding = Padding::kExplicit};
  const TensorId dims = g.Op(OpCode::kShape, {x}, TypeAttributes{DType::kInt64});
  for (const TensorId output : {
           g.Op(OpCode::kInstanceNorm, {x, kNone, g.Weights({3})}, NormAttributes{2, 0.25F, true}),
           g.Op(OpCode::kLayerNorm, {image, g.Weights({6, 2})}, NormAttributes{2, 0.125F}),
           g.Op(OpCode::kConv, {image, g.Weights({3, 2, 2, 2})}, lower),
           g.Op(OpCode::kDepthwiseConv, {image, g.Weights({1, 2, 2, 2})}, lower),
           g.Op(OpCode::kTransposeConv, {image, g.Weights({1, 2, 2, 2})}, dilated),
           g.Op(OpCode::kAveragePool, {image}, uneven),
           g.Op(OpCode::kMaxPool, {image}, uneven),
           g.Op(OpCode::kPad, {x, Longs(g, {3, 2}, {0, 1, 0, 0, 2, 0})},
                PadAttributes{PadMode::kEdge}),
           g.Op(OpCode::kGather, {x, g.Ints({-1})}, GatherAttributes{1}),
           g.Op(OpCode::kStridedSlice, {x, g.Ints({1, 1, 1}), dims, g.Ints({1, 2, 1})},
                StridedSliceAttributes{.begin_mask = 4}),
           g.Op(OpCode::kSqueeze, {image, g.Op(OpCode::kSub, {g.Ints({1}), g.Ints({1})})}),
           g.Op(OpCode::kScatterNd, {image, Longs(g, {1, 3}, {0, 1, 2}), g.Weights({1, 2})}),
           g.Op(OpCode::kBroadcastTo, {x, g.Ints({2, 1, 1, 1})}),
           g.Op(OpCode::kErf, {x}),
           g.Op(OpCode::kSoftplus, {x}),
       }) {
    outputs.push_back(output);
  }
  return g.Finish(outputs);
}

// Likewise for later ones. The spectral ones are in tests/sdk/spectral_test.cc.
Graph LaterCustomOperators() {
  TestGraph g;
  const TensorId x = g.Input({2, 5, 3});
  return g.Finish({g.Op(OpCode::kScatterAdd, {x, Longs(g, {1, 2}, {1, 2}), g.Weights({1, 3})}),
                   g.Op(OpCode::kFakeQuant, {x}, GridAttributes{0.005F, -3, -128, 127}),
                   g.Op(OpCode::kDynamicFakeQuant, {x})});
}

TEST(CircleWriter, SavesWhatCircleCannotSayAsCustomOperators) {
  ExpectRoundTrip(CustomOperators());
  ExpectRoundTrip(LaterCustomOperators());
  constexpr int kSpectralOps = 3;
  std::ptrdiff_t count = 0;
  for (const Graph& some : {CustomOperators(), LaterCustomOperators()}) {
    const std::vector<int> codes = OperatorCodes(*Save(some));
    count += std::count(codes.begin(), codes.end(), kCustomCode);
  }
  EXPECT_EQ(count + kSpectralOps, std::ssize(circle::kCustomOps));

  Graph graph = CustomOperators();
  ASSERT_OK(InferShapes(graph, Float32Ops()));
  EXPECT_ERROR(WriteTflite(graph), "GRU LSTM RNN INSTANCE_NORM LAYER_NORM CONV_2D");
}

TEST(CircleWriter, RefusesForTfliteTheFormsThatLiteRtLacks) {
  TestGraph g;
  const TensorId x = g.Input({2, 3, 4});
  Graph graph = g.Finish({g.Op(OpCode::kReverse, {x, g.Ints({0, -1})}),
                          g.Op(OpCode::kAbs, {g.Input({2}, DType::kInt64)})});
  ASSERT_OK(InferShapes(graph, Float32Ops()));
  EXPECT_ERROR(WriteTflite(graph), "REVERSE ABS");
  EXPECT_OK(Save(graph));
}

TEST(CircleWriter, KeepsTheOptionsOfARunningSum) {
  TestGraph g;
  const TensorId x = g.Input({2, 3});
  ExpectRoundTrip(
      g.Finish({g.Op(OpCode::kCumSum, {x, g.Int(1)}, CumSumAttributes{.reverse = true}),
                g.Op(OpCode::kCumSum, {x, g.Int(0)}, CumSumAttributes{.exclusive = true})}));
}

TEST(CircleWriter, TheFrozenFileOfCustomOperatorsStillLoads) {
  const Result<Graph> frozen = ReadCircle(ReadSourceFile("tests/data/frozen/custom_ops_v1.circle"));
  ASSERT_OK(frozen);
  ExpectSameOutputs(*frozen, CustomOperators());
  const Result<Graph> later =
      ReadCircle(ReadSourceFile("tests/data/frozen/rounding_and_scatter_v1.circle"));
  ASSERT_OK(later);
  ExpectSameOutputs(*later, LaterCustomOperators());
}

TEST(CircleWriter, UsesBuiltinsWhereverTheySayTheSame) {
  TestGraph g;
  const TensorId x = g.Input({1, 4, 6, 2});
  const TensorId filter = g.Weights({3, 2, 3, 2});
  const WindowAttributes same = {.stride = {1, 2}, .size = {2, 3}, .padding = Padding::kSame};
  const WindowAttributes causal = {
      .dilation = {1, 2}, .pad_before = {0, 4}, .padding = Padding::kExplicit};
  const TensorId dims = g.Op(OpCode::kShape, {x}, TypeAttributes{DType::kInt64});
  const TensorId pads = Longs(g, {4, 2}, {0, 0, 1, 2, 0, 1, 0, 0});
  const TensorId dense = g.Op(OpCode::kDense, {x, g.Weights({3, 2})});
  Graph graph = g.Finish({
      g.Op(OpCode::kConv, {x, filter}, causal),
      g.Op(OpCode::kRelu6, {g.Op(OpCode::kConv, {x, filter, g.Weights({3})}, same)}),
      g.Op(OpCode::kDepthwiseConv, {x, g.Weights({1, 2, 1, 4})}, same),
      g.Op(OpCode::kTransposeConv, {x, filter, g.Weights({3}), g.Ints({1, 4, 12, 3})}, same),
      g.Op(OpCode::kAveragePool, {x}, same),
      g.Op(OpCode::kInstanceNorm, {x, g.Weights({2}), g.Weights({2})}, NormAttributes{3, 0.1F}),
      g.Op(OpCode::kRelu, {dense}),
      dense,
      dense,
      x,
      g.Op(OpCode::kMatMul, {x, x}, MatMulAttributes{.transpose_b = true}),
      g.Op(OpCode::kReshape, {x, dims}),
      g.Op(OpCode::kTranspose, {x, Longs(g, {4}, {3, 2, 1, 0})}),
      g.Op(OpCode::kStridedSlice,
           {x, Longs(g, {2}, {0, -1}), Longs(g, {2}, {INT64_MAX, INT64_MIN}), g.Ints({1, -1})}),
      g.Op(OpCode::kPad, {x, pads, g.Float(2)}),
      g.Op(OpCode::kPad, {x, pads}, PadAttributes{PadMode::kReflect}),
      g.Op(OpCode::kGather, {x, g.Ints({-1, 2})}, GatherAttributes{2}),
      g.Ops(OpCode::kSplit, {x, g.Ints({1, -1, 2})}, 3, AxisAttributes{-2})[2],
      g.Ops(OpCode::kUnpack, {x}, 4, AxisAttributes{1})[1],
      g.Op(OpCode::kPack, {x, x}, AxisAttributes{2}),
      g.ExpandDims(g.Squeeze(x, 0), 2),
      g.Op(OpCode::kArgMin, {x}, ArgAttributes{2, DType::kInt32}),
      g.Op(OpCode::kMean, {x, Longs(g, {1}, {1})}, ReduceAttributes{true}),
      g.Op(OpCode::kBroadcastTo, {x, g.Ints({3, 1, 1, 1})}),
      g.Op(OpCode::kBroadcastTo, {x, g.Ints({1})}),
      g.Op(OpCode::kSoftmax, {x}),
      g.Op(OpCode::kLeakyRelu, {x}, LeakyReluAttributes{0.3F}),
      g.Op(OpCode::kGelu, {x}, GeluAttributes{true}),
  });
  RemoveDeadNodes(graph);
  ExpectRoundTrip(graph);
  const std::vector<int> codes = OperatorCodes(*Save(graph));
  EXPECT_THAT(codes, Not(Contains(kCustomCode)));
  EXPECT_THAT(codes, Not(Contains(21))) << "RELU6 is fused into its convolution";
}

Graph Classifier(const Shape& input, const RecurrentAttributes& cell, int output,
                 int dynamic_axes = 0) {
  TestGraph g;
  const std::vector<TensorId> gru =
      g.Ops(OpCode::kGru,
            {g.Input(input, DType::kFloat32, dynamic_axes), g.Weights({12, 3}), g.Weights({12, 4}),
             g.Weights({12}), g.Weights({12})},
            2, cell);
  const TensorId hidden = g.Op(OpCode::kDense, {gru[output], g.Weights({5, 4}), g.Weights({5})});
  const TensorId logits = g.Op(OpCode::kDense, {g.Op(OpCode::kRelu, {hidden}), g.Weights({2, 5})});
  Graph graph = g.Finish({g.Op(OpCode::kSoftmax, {logits})});
  RemoveDeadNodes(graph);
  return graph;
}

TEST(CircleWriter, TheBuiltinGruHasTheLayoutThatOnertMicroComputes) {
  const Graph graph = Classifier({1, 7, 3}, {.batch_first = true}, RecurrentOutput::kState);
  ExpectRoundTrip(graph);
  const Result<Bytes> file = Save(graph);
  ASSERT_OK(file);
  ASSERT_THAT(OperatorCodes(*file),
              ElementsAre(kReshape, kBuiltinGru, kReshape, kFullyConnected, kFullyConnected, 25));

  const fb::Model& model = *flatbuffers::GetRoot<fb::Model>(file->data());
  const fb::Subgraph& main = *model.subgraphs()->Get(0);
  const fb::Operator& gru = *main.operators()->Get(1);
  EXPECT_TRUE(flatbuffers::BufferHasIdentifier(file->data(), "CIR0"));
  EXPECT_EQ(model.codes()->Get(gru.code_index())->short_code(), kBuiltinGru);
  EXPECT_EQ(gru.options_kind(), 251);
  const auto shape_of = [&](int tensor) {
    const auto& shape = *main.tensors()->Get(tensor)->shape();
    return std::vector<int>(shape.data(), shape.data() + shape.size());
  };
  ASSERT_EQ(gru.inputs()->size(), 6);
  EXPECT_THAT(shape_of(gru.inputs()->Get(0)), ElementsAre(7, 1, 3));
  EXPECT_THAT(shape_of(gru.inputs()->Get(5)), ElementsAre(1, 4));
  EXPECT_THAT(shape_of(gru.outputs()->Get(0)), ElementsAre(1, 1, 4));

  // Operands 1 to 4 are W, b, U and c, and 5 is a constant state of zeros.
  const auto values_of = [&](int operand) {
    const auto& data =
        *model.buffers()->Get(main.tensors()->Get(gru.inputs()->Get(operand))->buffer())->data();
    EXPECT_EQ((data.data() - reinterpret_cast<const std::uint8_t*>(file->data())) % 16, 0);
    const auto* first = reinterpret_cast<const float*>(data.data());
    return std::vector<double>(first, first + data.size() / sizeof(float));
  };
  int operand = 1;
  for (const int input : {RecurrentInput::kInputWeights, RecurrentInput::kInputBias,
                          RecurrentInput::kRecurrentWeights, RecurrentInput::kRecurrentBias}) {
    EXPECT_EQ(values_of(operand++), ValuesOf(graph.tensors[graph.main().nodes[0].inputs[input]]));
  }
  EXPECT_THAT(values_of(5), ElementsAre(0, 0, 0, 0));
}

TEST(CircleWriter, AGruThatOnertMicroWouldMiscomputeIsNotTheBuiltin) {
  constexpr int kState = RecurrentOutput::kState;
  for (const Graph& graph : {
           Classifier({7, 1, 3}, {}, RecurrentOutput::kSequence),
           Classifier({7, 2, 3}, {}, kState),
           Classifier({7, 1, 3}, {}, kState, 0b010),
           Classifier({7, 1, 3}, {.batch_first = true}, kState),
           Classifier({7, 1, 3}, {.reverse = true}, kState),
           Classifier({7, 1, 3}, {.reset_after = false}, kState),
           Classifier({7, 1, 3}, {.candidate = {ActivationKind::kRelu}}, kState),
           Classifier({7, 1, 3}, {.clip = 0.5F}, kState),
       }) {
    EXPECT_THAT(OperatorCodes(*Save(graph)), Not(Contains(kBuiltinGru)));
    ExpectRoundTrip(graph);
  }
}

TEST(CircleWriter, KeepsLoopsVariablesSignaturesAndMetadata) {
  for (const char* name : {"flex_dynamic_batch", "stateful_gru", "builtin_lstm"}) {
    for (const bool fuse : {false, true}) {
      SCOPED_TRACE(name);
      const Result<Graph> graph =
          Load(ReadSourceFile(Format("tests/data/circle/%s.tflite", name)), fuse);
      ASSERT_OK(graph);
      ExpectRoundTrip(*graph);
      const Result<Graph> saved = ReadCircle(*Save(*graph));
      ASSERT_OK(saved);
      EXPECT_EQ(saved->file.signature_key, graph->file.signature_key);
      EXPECT_EQ(saved->file.inputs[0].name, graph->file.inputs[0].name);
      EXPECT_EQ(saved->file.outputs[0].signature_name, graph->file.outputs[0].signature_name);
      EXPECT_EQ(saved->file.metadata.size(), graph->file.metadata.size());
      EXPECT_EQ(saved->tensors[saved->main().inputs[0]].dynamic_axes,
                graph->tensors[graph->main().inputs[0]].dynamic_axes);
    }
  }
}

TEST(CircleWriter, AWeightThatTwoSubgraphsShareStaysOneParameter) {
  TestGraph g;
  const TensorId x = g.Input({1, 2});
  const TensorId weights = g.Weights({2, 2});
  Node branch{OpCode::kIf, {g.Input({}, DType::kBool), x}, {g.graph().AddTensor()}};
  for (int arm = 0; arm < 2; ++arm) {
    Block block{.inputs = {g.graph().AddTensor()}};
    Emitter emit(g.graph(), block.nodes);
    block.outputs = {emit.Op(OpCode::kDense, {block.inputs[0], weights})};
    branch.blocks.push_back(arm + 1);
    g.graph().blocks.push_back(std::move(block));
  }
  g.Add(branch);
  ExpectRoundTrip(g.Finish(branch.outputs));
}

TEST(CircleWriter, MovesAnAppendedArchive) {
  // One empty member: its 30-byte header, its directory entry, and the end record.
  std::vector<std::byte> archive(30 + 46 + 22);
  const auto set = [&](int at, std::uint32_t value) { std::memcpy(&archive[at], &value, 4); };
  set(76, 0x06054b50);
  set(76 + 12, 46);
  set(76 + 16, 30);
  const Bytes model = ReadSourceFile("tests/data/circle/builtin_lstm.tflite");
  std::vector<std::byte> original(model.view().begin(), model.view().end());
  original.insert(original.end(), archive.begin(), archive.end());

  const Result<Bytes> saved = Save(*Load(Bytes::Own(original)));
  ASSERT_OK(saved);
  const std::uint32_t start = saved->size() - archive.size();
  set(30 + 42, start);
  set(76 + 16, start + 30);
  EXPECT_THAT(saved->view().subspan(start), ::testing::ElementsAreArray(archive));
}

std::vector<int> TrainableOperators(const Bytes& file) {
  const Result<Graph> graph = ReadCircle(file);
  const auto& positions =
      *circle::OpenTraining(FindMetadata(*graph, "CIRCLE_TRAINING")->data)->trainable_operators();
  return {positions.data(), positions.data() + positions.size()};
}

TEST(TrainingMetadata, SurvivesSaving) {
  Graph graph = *Load(*Save(Classifier({1, 7, 3}, {.batch_first = true}, RecurrentOutput::kState)));
  EXPECT_EQ(*ReadTrainingMetadata(graph), std::nullopt);
  const TrainingMetadata settings = {.optimizer = TrainingMetadata::Optimizer::kAdam,
                                     .learning_rate = 0.01F,
                                     .beta1 = 0.8F,
                                     .beta2 = 0.95F,
                                     .epsilon = 1e-6F,
                                     .loss = TrainingMetadata::Loss::kCrossEntropy,
                                     .from_logits = true,
                                     .epochs = 5,
                                     .batch_size = 8,
                                     .sum_reduction = true,
                                     .trainable = {true, true, true, true, false, false, true}};
  SetTrainingMetadata(graph, settings);
  for (int round = 0; round < 2; ++round) {
    const Result<Bytes> file = Save(graph);
    ASSERT_OK(file);
    EXPECT_THAT(TrainableOperators(*file), ElementsAre(1, 2, 4, 5));
    graph = *Load(*file);
    EXPECT_EQ(*ReadTrainingMetadata(graph), settings);
  }
}

TEST(TrainingMetadata, FollowsALoopThroughFusion) {
  Graph loop = *Load(ReadSourceFile("tests/data/circle/flex_dynamic_batch.tflite"), false);
  SetTrainingMetadata(loop, {.trainable = {true, true, true, true, false, false}});
  const Result<Graph> fused = Load(*Save(loop));
  ASSERT_OK(fused);
  ASSERT_EQ(CountOps(*fused, OpCode::kGru), 1);
  EXPECT_THAT((*ReadTrainingMetadata(*fused))->trainable,
              ElementsAre(true, true, true, true, false, false));
  const Result<Bytes> file = Save(*fused);
  ASSERT_OK(file);
  EXPECT_EQ(OperatorCodes(*file)[TrainableOperators(*file)[0]], kCustomCode);
}

TEST(TrainingMetadata, TellsApartOperatorsWhoseTensorsShareAName) {
  Random random(1);
  TestFile file;
  int x = file.main().Input({1, 2});
  for (int layer = 0; layer < 2; ++layer) {
    const int weights = file.main().Add(RandomTensor(random, {2, 2}));
    const int y = file.main().Add({});
    file.main().operators.push_back({kFullyConnected, {std::exchange(x, y), weights}, {y}});
  }
  file.main().outputs = {x};
  for (Tensor& tensor : file.main().tensors) tensor.name = "same";
  const auto load_listing = [&](const std::vector<int>& positions) {
    file.metadata = {{"CIRCLE_TRAINING", circle::EncodeTraining({}, positions)}};
    return Load(file.Build());
  };
  EXPECT_THAT((*ReadTrainingMetadata(*load_listing({1})))->trainable, ElementsAre(false, true));
  EXPECT_THAT((*ReadTrainingMetadata(*load_listing({})))->trainable, Each(true));
  EXPECT_ERROR(load_listing({2}), "lists operator 2");
}

}  // namespace
}  // namespace rondo::testing
