#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <fstream>

#include "base/limits.h"
#include "loaders/onnx/tensor_data.h"
#include "ops/registry.h"
#include "tests/onnx/models.h"

namespace rondo::testing {
namespace {

using onnx::EncodeTensor;
using onnx::IntAttribute;
using onnx::ModelProto;
using onnx::NodeProto;
using ::testing::ElementsAre;

void ExpectOutput(const Result<Graph>& graph, const std::vector<Tensor>& inputs, const Shape& shape,
                  const std::vector<double>& expected) {
  ASSERT_OK(graph);
  const Result<std::vector<Tensor>> outputs = RunGraph(*graph, inputs);
  ASSERT_OK(outputs);
  ExpectValues(outputs->front(), shape, expected);
}

// y = x + w
ModelProto Addition(onnx::TensorProto w) {
  w.name = "w";
  return ModelOf({Declared("x", {2})}, {{"Add", {"x", "w"}, {"y"}}}, {std::move(w)});
}

ModelProto OneNode(NodeProto node, const onnx::Int64s& dims = {1, 2, 3}) {
  return ModelOf({Declared("x", dims)}, {std::move(node)});
}

TEST(OnnxReader, CasesGiveTheirGoldenOutputsAtOtherSizes) {
  for (const std::string& name : CaseNames()) {
    SCOPED_TRACE(name);
    EXPECT_TRUE(LooksLikeOnnx(CaseModel(name).view()));
    const Result<Graph> graph = Load(CaseModel(name), false);
    ASSERT_OK(graph);
    ExpectGolden(*graph, name);
  }
}

TEST(OnnxReader, LoopsFromTf2onnxFuse) {
  struct Case {
    const char* name;
    std::array<int, 3> cells;  // GRU, LSTM, RNN
    std::size_t parameters;
  };
  for (const Case& loop : {Case{"loop_bidirectional_lstm", {0, 2, 1}, 9},
                           Case{"loop_dynamic", {2}, 10}, Case{"loop_masked", {1}, 4},
                           Case{"loop_sequence", {1}, 6}, Case{"loop_wake_word", {1}, 5}}) {
    SCOPED_TRACE(loop.name);
    const Result<Graph> graph = Load(CaseModel(loop.name), true);
    ASSERT_OK(graph);
    EXPECT_THAT(graph->notes, ::testing::IsEmpty());
    EXPECT_EQ(CountOps(*graph, OpCode::kWhile), 0);
    EXPECT_THAT(loop.cells,
                ElementsAre(CountOps(*graph, OpCode::kGru), CountOps(*graph, OpCode::kLstm),
                            CountOps(*graph, OpCode::kRnn)));
    EXPECT_EQ(graph->parameters.size(), loop.parameters);
    ExpectGolden(*graph, loop.name);
  }
}

TEST(OnnxReader, BatchFirstLayoutEqualsTransposesAroundTheOther) {
  const auto model = [](std::vector<NodeProto> nodes) {
    ModelProto proto =
        ModelOf({Declared("x", {3, 5, 4}), Declared("h", {3, 2, 2})}, std::move(nodes),
                {RandomInitializer("W", {2, 8, 4}), RandomInitializer("R", {2, 8, 2})});
    proto.graph.outputs.push_back({"c"});
    return Read(proto);
  };
  const onnx::Attribute both = onnx::StringAttribute("direction", "bidirectional");
  const onnx::Attribute swap = onnx::IntsAttribute("perm", {1, 0, 2});
  const Result<Graph> direct = model(
      {{"LSTM", {"x", "W", "R", "", "", "h"}, {"y", "", "c"}, {both, IntAttribute("layout", 1)}}});
  const Result<Graph> turned =
      model({{"Transpose", {"x"}, {"xt"}, {swap}},
             {"Transpose", {"h"}, {"ht"}, {swap}},
             {"LSTM", {"xt", "W", "R", "", "", "ht"}, {"yt", "", "ct"}, {both}},
             {"Transpose", {"yt"}, {"y"}, {onnx::IntsAttribute("perm", {2, 0, 1, 3})}},
             {"Transpose", {"ct"}, {"c"}, {swap}}});
  ASSERT_OK(direct);
  ASSERT_OK(turned);
  ExpectSameOutputs(*direct, *turned);
}

TEST(OnnxReader, SharedWeightsStayOneParameterAndEqualOnesStayTwo) {
  const Result<Graph> graph =
      Load(ModelOf({Declared("x", {2, 1, 3})},
                   {{"MatMul", {"x", "A"}, {"a"}},
                    {"MatMul", {"a", "A"}, {"b"}},
                    {"GRU", {"b", "W", "R", "B"}, {"", "c"}},
                    {"GRU", {"c", "W", "R", "B"}, {"y"}}},
                   {RandomInitializer("A", {3, 3}), RandomInitializer("W", {1, 9, 3}),
                    RandomInitializer("R", {1, 9, 3}),
                    EncodeTensor("B", MakeConstant({1, 18}, std::vector<float>(18)))}));
  ASSERT_OK(graph);
  std::vector<std::string> names;
  for (const Parameter& parameter : graph->parameters) names.push_back(parameter.name);
  EXPECT_THAT(names,
              ElementsAre("dense_0/weights", "gru_0/input_weights", "gru_0/recurrent_weights",
                          "gru_0/input_bias", "gru_0/recurrent_bias"));
}

TEST(OnnxReader, TheOnesThatStandForNoScaleAreNoParameter) {
  const auto parameter_count = [](const std::string& scale) {
    const Result<Graph> graph = Load(ModelOf(
        {Declared("x", {1, 2, 3})}, {{"InstanceNormalization", {"x", scale, "b"}, {"y"}}},
        {EncodeTensor(scale, Vector<float>({1, 1})), EncodeTensor("b", Vector<float>({0, 0}))}));
    return graph.ok() ? std::ssize(graph->parameters) : -1;
  };
  EXPECT_EQ(parameter_count("val_3"), 0);
  EXPECT_EQ(parameter_count("norm.weight"), 2);
}

TEST(OnnxReader, TransposesBetweenConvolutionsCancel) {
  const Result<Graph> graph = Read(
      ModelOf({Declared("x", {1, 2, 5})},
              {{"Conv", {"x", "w"}, {"a"}}, {"Relu", {"a"}, {"b"}}, {"Conv", {"b", "w"}, {"y"}}},
              {RandomInitializer("w", {2, 2, 2})}));
  ASSERT_OK(graph);
  EXPECT_EQ(CountOps(*graph, OpCode::kTranspose), 2);
}

TEST(OnnxReader, HalfPrecisionWeightsStayNarrow) {
  // 1, 2, 3 and 4 as float16.
  const onnx::TensorProto weights = {
      "w", onnx::EncodeType(DType::kFloat16), {2, 2}, {}, {0x3C00, 0x4000, 0x4200, 0x4400}};
  const Result<Graph> graph = Load(ModelOf(
      {Declared("x", {1, 2})},
      {{"Cast", {"w"}, {"wide"}, {IntAttribute("to", 1)}}, {"MatMul", {"x", "wide"}, {"y"}}},
      {weights}));
  ExpectOutput(graph, {MakeConstant<float>({1, 2}, {1, 10})}, {1, 2}, {31, 42});
  ASSERT_EQ(graph->parameters.size(), 1U);
  EXPECT_EQ(graph->tensors[graph->parameters[0].tensor].type, DType::kFloat16);
}

TEST(OnnxReader, QuantisedWeightsKeepTheirScalesWhenTransposed) {
  const Result<Graph> graph = Load(ModelOf(
      {Declared("x", {1, 2})},
      {{"DequantizeLinear", {"codes", "scales", "zeros"}, {"w"}}, {"MatMul", {"x", "w"}, {"y"}}},
      {EncodeTensor("codes", MakeConstant<std::int8_t>({2, 3}, {1, 2, 3, 4, 5, 6})),
       EncodeTensor("scales", Vector<float>({1, 0.5, 2})),
       EncodeTensor("zeros", Vector<std::int8_t>({0, 1, 0}))}));
  ExpectOutput(graph, {MakeConstant<float>({1, 2}, {1, 10})}, {1, 3}, {41, 20.5, 126});
}

TEST(OnnxReader, FindsTheBatchAmongDynamicAxes) {
  const auto example = [](const ModelProto& model, const OnnxOptions& options = {}) {
    const Result<Graph> graph = Read(model, options);
    if (!graph.ok()) return std::string(graph.status().message());
    return graph->tensors[graph->main().inputs[0]].shape.ToString() +
           std::to_string(graph->file.inputs[0].unsettled_axes);
  };
  ModelProto plain = OneNode({"Relu", {"x"}, {"y"}}, {-1, -1, 3});
  EXPECT_EQ(example(plain), "[1,16,3]2");
  EXPECT_EQ(example(plain, {{{2, 5, 3}}}), "[2,5,3]0");
  EXPECT_EQ(example(plain, {{{2, 5, 4}}}),
            "input 'x': the shape [2,5,4] does not fit the model's [?,?,3]");
  plain.graph.inputs[0].shape->at(1).name = "Batch_size";
  EXPECT_EQ(example(plain), "[16,1,3]1");
  EXPECT_EQ(example(ModelOf({Declared("x", {-1, -1, 3})}, {{"RNN", {"x", "W", "W"}, {"y"}}},
                            {RandomInitializer("W", {1, 3, 3})})),
            "[16,1,3]1");
  EXPECT_EQ(example(ModelOf({Declared("x", {1, 1, -1})}, {{"Conv", {"x", "w"}, {"y"}}},
                            {RandomInitializer("w", {1, 1, 40})})),
            "[1,1,64]4");
}

TEST(OnnxReader, SortsNodesAndGivesListedInitializersTheirValues) {
  const ModelProto model = ModelOf({Declared("w", {2}), Declared("x", {2})},
                                   {{"Neg", {"sum"}, {"y"}}, {"Add", {"x", "w"}, {"sum"}}},
                                   {EncodeTensor("w", Vector<float>({10, 20}))});
  ExpectOutput(Read(model), {Vector<float>({1, 2})}, {2}, {-11, -22});
}

// The expected values are onnxruntime's.
TEST(OnnxReader, CornersOfSliceResizeSplitAndLogSumExp) {
  const auto longs = [](const char* name, std::int64_t value) {
    return EncodeTensor(name, Vector<std::int64_t>({value}));
  };
  const auto backwards = [&](std::int64_t start, std::int64_t end) {
    return Load(ModelOf({Declared("x", {-1})}, {{"Slice", {"x", "s", "e", "a", "t"}, {"y"}}},
                        {longs("s", start), longs("e", end), longs("a", 0), longs("t", -1)}));
  };
  const Tensor x = Vector<float>({1, 2, 3, 4, 5});
  ExpectOutput(backwards(-9, INT64_MIN), {x}, {1}, {1});
  ExpectOutput(backwards(-3, INT64_MIN), {x}, {3}, {3, 2, 1});
  ExpectOutput(backwards(3, INT64_MAX), {x}, {4}, {4, 3, 2, 1});

  ModelProto resize = ModelOf({Declared("x", {5})}, {{"Resize", {"x", "s"}, {"y"}}},
                              {EncodeTensor("s", Vector<float>({0.6F}))});
  resize.opset = 10;
  ExpectOutput(Load(resize), {x}, {3}, {1, 3, 5});

  ModelProto split = ModelOf(
      {Declared("x", {1, -1})},
      {{"Split", {"x"}, {"y", "z"}, {IntAttribute("num_outputs", 2), IntAttribute("axis", 1)}}});
  split.opset = 18;
  ExpectOutput(Load(split), {MakeConstant<float>({1, 3}, {1, 2, 3})}, {1, 2}, {1, 2});

  const auto sum = RunGraph(*Load(OneNode({"ReduceLogSumExp", {"x"}, {"y"}}, {2})),
                            {Vector<float>({1, INFINITY})});
  ASSERT_OK(sum);
  EXPECT_EQ(sum->front().values<float>()[0], INFINITY);
}

TEST(OnnxReader, ListsAllUnsupportedOpsAtOnce) {
  const onnx::GraphProto arm = {.nodes = {{"Unique", {"x"}, {"t"}}}};
  EXPECT_ERROR(Read(ModelOf({}, {{"NonZero", {"x"}, {"a"}},
                                 {"If", {"a"}, {"b"}, {onnx::GraphAttribute("then_branch", arm)}},
                                 {"Range", {"b"}, {"y"}, {}, "com.microsoft"}})),
               "unsupported ONNX ops: NonZero, Unique, com.microsoft.Range");
  EXPECT_THAT(ReadableOnnxOps(), ::testing::Contains("GRU"));
}

TEST(OnnxReader, NamesWhatIsWrongWithANode) {
  const std::pair<NodeProto, const char*> cases[] = {
      {{"Relu", {"x"}, {"y"}, {IntAttribute("slope", 2)}},
       "Relu node 'y': the attribute 'slope' is not supported"},
      {{"Softmax", {"x"}, {"y"}, {onnx::FloatAttribute("axis", 1)}}, "'axis' has the wrong type"},
      {{"Softmax", {"x"}, {"y"}, {IntAttribute("axis", 3)}}, "axis 3"},
      {{"Relu", {"x", "x"}, {"y"}}, "has 2 inputs"},
      {{"Relu", {"z"}, {"y"}}, "nothing defines 'z'"},
      {{"Relu", {"y"}, {"y"}}, "depends on a cycle"},
      {{"Constant", {}, {"x"}, {IntAttribute("value_int", 1)}}, "'x' is defined twice"},
      {{"MatMul", {"x"}, {"y"}}, "lacks input 1"},
      {{"Transpose", {"x"}, {"y"}, {onnx::IntsAttribute("perm", {0, 0, 1})}}, "axis 0 twice"},
      {{"Squeeze", {"x"}, {"y"}, {onnx::IntsAttribute("axes", {1})}}, "cannot squeeze axis 1"},
      {{"MaxPool", {"x"}, {"p", "y"}, {onnx::IntsAttribute("kernel_shape", {2})}},
       "'y' is an output of its op that is not supported"},
      {{"GRU", {"x", "x", "x"}, {"y"}, {IntAttribute("hidden_size", 5)}}, "hidden_size"},
      {{"Cast", {"x"}, {"y"}, {IntAttribute("to", 8)}}, "string is not supported"},
  };
  for (const auto& [node, message] : cases) EXPECT_ERROR(Read(OneNode(node)), message);
}

TEST(OnnxReader, RefusesFalseSizes) {
  onnx::TensorProto w = RandomInitializer("w", {2});
  w.dims = {3};
  EXPECT_ERROR(Read(Addition(w)), "tensor 'w': it holds 8 bytes, but float32[3] needs 12");
  for (const onnx::Int64s& dims : {onnx::Int64s{-2}, {INT64_MAX, INT64_MAX}, onnx::Int64s(9, 1)}) {
    w.dims = dims;
    EXPECT_ERROR(Read(Addition(w)), "tensor 'w'");
  }
}

TEST(OnnxReader, RefusesDeepNesting) {
  ModelProto model = OneNode({"Relu", {"x"}, {"y"}});
  for (int depth = 0; depth <= kMaxNesting; ++depth) {
    model.graph.nodes = {{"If", {"x"}, {"y"}, {onnx::GraphAttribute("then_branch", model.graph)}}};
  }
  EXPECT_ERROR(Read(model), "nesting is above the limit");
}

TEST(OnnxReader, RefusesEveryTruncationAndForeignBytes) {
  const Bytes file = Bytes::Own(onnx::Serialize(Addition(RandomInitializer("w", {2}))));
  for (std::size_t size = 0; size < file.size(); ++size) {
    EXPECT_ERROR(ReadOnnx(Bytes(file.view().first(size)), Float32Ops()), "is no ONNX model");
  }
  const std::string text = "steps,label\n1,2\n";
  EXPECT_FALSE(LooksLikeOnnx(std::as_bytes(std::span(text))));
  EXPECT_ERROR(ReadOnnx(Bytes(std::as_bytes(std::span(text))), Float32Ops()), "is no ONNX model");
}

TEST(OnnxReader, SurvivesCorruptedFiles) {
  Random random(7);
  int refused = 0;
  for (const std::string& name : CaseNames()) {
    const Bytes file = CaseModel(name);
    for (int trial = 0; trial < 20; ++trial) {
      std::vector<std::byte> bytes(file.view().begin(), file.view().end());
      bytes[random.Next() % bytes.size()] ^= static_cast<std::byte>(1 << random.Next() % 8);
      refused += ReadOnnx(Bytes::Own(std::move(bytes)), Float32Ops()).ok() ? 0 : 1;
    }
  }
  EXPECT_GT(refused, 50);
}

TEST(OnnxReader, RefusesLoopsThatCannotBePlanned) {
  // Doubles x for as long as it is positive.
  onnx::GraphProto body = {
      .inputs = {{"trip"}, {"running"}, {"v"}},
      .outputs = {{"more"}, {"next"}, {"next"}},
      .nodes = {{"Add", {"v", "v"}, {"next"}}, {"Greater", {"next", "v"}, {"more"}}}};
  const auto loop = [&](const std::string& condition) {
    return Read(ModelOf(
        {Declared("x", {}), Declared("go", {}, DType::kBool)},
        {{"Loop", {"", condition, "x"}, {"last", "y"}, {onnx::GraphAttribute("body", body)}}}));
  };
  EXPECT_ERROR(loop("go"), "its number of trips depends on the data");
  EXPECT_ERROR(loop(""), "its number of trips depends on the data");
  body.outputs[0].name = "running";
  EXPECT_ERROR(loop(""), "never ends");
}

TEST(OnnxReader, ConfinesExternalDataToTheModelsFolder) {
  namespace fs = std::filesystem;
  const fs::path root = fs::path(::testing::TempDir()) / ("rondo_onnx_" + std::to_string(getpid()));
  const fs::path folder = root / "model";
  fs::create_directories(folder / "data");
  const float values[] = {0, 10, 20};
  for (const fs::path& path : {folder / "data/w.bin", root / "outside.bin"}) {
    std::ofstream(path, std::ios::binary)
        .write(reinterpret_cast<const char*>(values), sizeof(values));
  }
  fs::create_symlink(root / "outside.bin", folder / "link.bin");
  fs::create_directory_symlink(root, folder / "up");
  const auto model = [](const std::string& location, const std::string& offset = "4") {
    return Addition({.element_type = 1,
                     .dims = {2},
                     .is_external = true,
                     .external = {{"location", location}, {"offset", offset}}});
  };
  const OnnxOptions options = {.folder = folder};

  ExpectOutput(Read(model("data/w.bin"), options), {Vector<float>({1, 2})}, {2}, {11, 22});
  EXPECT_ERROR(Read(model("data/w.bin")), "load the model by its path");
  for (const std::string& location :
       std::vector<std::string>{"../outside.bin", "data/../../outside.bin", root / "outside.bin",
                                "link.bin", "up/outside.bin"}) {
    EXPECT_ERROR(Read(model(location), options), "outside the model's folder");
  }
  EXPECT_ERROR(Read(model("absent.bin"), options), "cannot open its data file 'absent.bin'");
  EXPECT_ERROR(Read(model("data"), options), "no regular file");
  EXPECT_ERROR(Read(model("data/w.bin", "8"), options), "truncated");
  EXPECT_ERROR(Read(model("data/w.bin", "-4"), options), "no count of bytes");
  fs::remove_all(root);
}

}  // namespace
}  // namespace rondo::testing
