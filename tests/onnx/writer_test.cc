#include "loaders/onnx/writer.h"

#include <algorithm>

#include "loaders/onnx/tensor_data.h"
#include "passes/lower/lower.h"
#include "tests/onnx/models.h"

namespace rondo::testing {
namespace {

using onnx::ModelProto;

Bytes Written(const Result<Graph>& graph) {
  EXPECT_OK(graph);
  if (!graph.ok()) return {};
  Result<std::vector<std::byte>> file = WriteOnnx(*graph);
  EXPECT_OK(file);
  return file.ok() ? Bytes::Own(*std::move(file)) : Bytes();
}

// Each parameter's type and bytes, in no particular order.
std::vector<std::string> ParametersOf(const Graph& graph) {
  std::vector<std::string> parameters;
  for (const Parameter& parameter : graph.parameters) {
    const Tensor& tensor = graph.tensors[parameter.tensor];
    parameters.push_back(
        NameOf(tensor.type) +
        std::string(reinterpret_cast<const char*>(tensor.data.data()), tensor.data.size()));
  }
  std::sort(parameters.begin(), parameters.end());
  return parameters;
}

// Saves and loads the graph, which must keep its outputs and its parameters.
Graph RoundTrip(const Result<Graph>& graph) {
  const Result<Graph> again = Load(Written(graph), false);
  EXPECT_OK(again);
  if (!again.ok()) return {};
  ExpectSameOutputs(*again, *graph);
  EXPECT_TRUE(ParametersOf(*again) == ParametersOf(*graph));
  return *again;
}

ModelProto BatchFirstGru() {
  ModelProto model =
      ModelOf({Declared("x", {-1, 5, 4})},
              {{"GRU",
                {"x", "W", "R", "B"},
                {"y", "h"},
                {onnx::IntAttribute("layout", 1), onnx::IntAttribute("linear_before_reset", 1)}}},
              {RandomInitializer("W", {1, 9, 4}), RandomInitializer("R", {1, 9, 3}),
               RandomInitializer("B", {1, 18})});
  model.graph.outputs.insert(model.graph.outputs.begin(), {"h"});
  return model;
}

TEST(OnnxWriter, CasesReadBackWithTheirParametersAndDoNotGrow) {
  for (const std::string& name : CaseNames()) {
    SCOPED_TRACE(name);
    const Graph once = RoundTrip(Load(CaseModel(name), false));
    ExpectGolden(once, name);
    const auto node_count = [](const Graph& graph) {
      return onnx::Parse(Written(graph)).graph.nodes.size();
    };
    EXPECT_LE(node_count(RoundTrip(once)), node_count(once));
  }
}

TEST(OnnxWriter, KeepsTheSignatureAndTheMetadata) {
  ModelProto source = BatchFirstGru();
  source.graph.inputs[0].shape->front().name = "batch";
  source.graph.inputs.push_back(Declared("unread", {}, DType::kInt32));
  source.metadata = {
      {onnx::kDescriptionKey, "Gestures"}, {"labels", "up,down"}, {onnx::kVersionKey, "3"}};
  const ModelProto saved = onnx::Parse(Written(Load(source)));

  std::vector<std::string> lines;
  for (const auto* ports : {&saved.graph.inputs, &saved.graph.outputs}) {
    for (const onnx::ValueInfo& port : *ports) {
      lines.push_back(port.name + " " + NameOf(onnx::DecodeType(port.element_type)));
      for (const onnx::Dimension& dim : port.shape.value())
        lines.back() += " " + std::to_string(dim.size) + dim.name;
    }
  }
  for (const onnx::KeyValue& entry : saved.metadata) lines.push_back(entry.key + "=" + entry.value);
  EXPECT_THAT(lines,
              ::testing::ElementsAre("x float32 -1batch 5 4", "unread int32", "h float32 -1 1 3",
                                     "y float32 -1 5 1 3", "onnx.doc_string=Gestures",
                                     "labels=up,down", "onnx.model_version=3"));
}

TEST(OnnxWriter, WritesTheBatchFirstLayoutAsTransposes) {
  const Result<Graph> graph = Load(BatchFirstGru());
  RoundTrip(graph);
  for (const onnx::NodeProto& node : onnx::Parse(Written(graph)).graph.nodes) {
    for (const onnx::Attribute& attribute : node.attributes) EXPECT_NE(attribute.name, "layout");
  }
}

TEST(OnnxWriter, AnAbsentBiasStaysAbsent) {
  Result<Graph> graph = Load(BatchFirstGru());
  ASSERT_OK(graph);
  graph->main().nodes[0].inputs[RecurrentInput::kRecurrentBias] = kNone;
  graph->parameters.pop_back();
  EXPECT_EQ(RoundTrip(graph).parameters.size(), 3U);
}

TEST(OnnxWriter, AWeightThatIsReadInTwoLayoutsIsStoredOnce) {
  const Result<Graph> graph = Load(ModelOf({Declared("x", {1, 3}, DType::kInt64)},
                                           {{"Gather", {"table", "x"}, {"rows"}},
                                            {"Transpose", {"table"}, {"tied"}},
                                            {"MatMul", {"rows", "tied"}, {"y"}}},
                                           {RandomInitializer("table", {5, 2})}));
  EXPECT_EQ(RoundTrip(graph).parameters.size(), 1U);
}

TEST(OnnxWriter, OutputsMayBeInputsConstantsOrEachOther) {
  ModelProto model = ModelOf(
      {Declared("x", {2})},
      {{"Relu", {"x"}, {"y"}}, {"Identity", {"y"}, {"twin"}}, {"Identity", {"x"}, {"copy"}}},
      {RandomInitializer("w", {2})});
  model.graph.outputs = {{"y"}, {"twin"}, {"copy"}, {"w"}, {"x"}};
  EXPECT_EQ(RoundTrip(Load(model)).file.outputs[2].name, "copy");
}

TEST(OnnxWriter, WritesEachLowering) {
  const Result<Graph> fused = Load(BatchFirstGru());
  ASSERT_OK(fused);
  for (const Lowering lowering : {Lowering::kLoop, Lowering::kUnrolled, Lowering::kConv}) {
    Graph lowered = *fused;
    ASSERT_OK(LowerRecurrent(lowered, lowering));
    const Result<Graph> again = Load(Written(lowered), false);
    ASSERT_OK(again);
    EXPECT_EQ(CountOps(*again, OpCode::kGru), 0);
    Random random(3);
    ExpectSameOutputs(*again, *fused, {RandomTensor(random, {2, 5, 4})});
  }
}

TEST(OnnxWriter, ALoopOverADynamicTimeAxisFusesAgain) {
  Result<Graph> graph = Load(CaseModel("loop_dynamic"), true);
  ASSERT_OK(graph);
  ASSERT_OK(LowerRecurrent(*graph, Lowering::kLoop));
  const Result<Graph> again = Load(Written(graph), true);
  ASSERT_OK(again);
  EXPECT_EQ(CountOps(*again, OpCode::kGru), 2);
  ExpectGolden(*again, "loop_dynamic");
}

TEST(OnnxWriter, IndicesThatTheSourceComputesAreNotStored) {
  const Result<Graph> graph =
      Load(ModelOf({Declared("x", {2})},
                   {{"Expand", {"one", "size"}, {"ones"}},
                    {"Neg", {"ones"}, {"indices"}},
                    {"Gather", {"x", "indices"}, {"y"}}},
                   {onnx::EncodeTensor("one", Vector<std::int64_t>({1})),
                    onnx::EncodeTensor("size", Vector<std::int64_t>({1000}))}));
  EXPECT_LT(Written(graph).size(), 1000U);
}

TEST(OnnxWriter, RefusesModelsFromOtherFormats) {
  TestGraph g;
  EXPECT_ERROR(WriteOnnx(g.Finish({g.Input({1})})), "came from ONNX");
}

}  // namespace
}  // namespace rondo::testing
