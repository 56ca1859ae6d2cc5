// Files from onnxruntime's quantiser (tests/data/onnx/make_quantized.py).

#include <algorithm>
#include <set>

#include "loaders/onnx/tensor_data.h"
#include "ops/op_code.h"
#include "passes/training/logits.h"
#include "rondo/gradcheck.h"
#include "rondo/host.h"
#include "rondo/runner.h"
#include "rondo/trainer.h"
#include "tests/onnx/models.h"

namespace rondo::testing {
namespace {

constexpr const char* kQuantizedCases[] = {"dynamic_by_channel", "dynamic_optimised",
                                           "integer_operators"};

Result<Model> QuantizedModel(const Bytes& file) {
  return DecodeModel(file, "", {.input_shapes = {{1, 7, 4}}});
}

Result<Bytes> SavedAs(const Model& model, FileFormat format) {
  RONDO_ASSIGN(std::vector<std::byte> file, EncodeModel(model, format));
  return Bytes::Own(std::move(file));
}

// Only a runner has the kernels that round an LSTM's state.
Result<std::vector<float>> OutputFor(const Bytes& file, const std::string& name) {
  RONDO_ASSIGN(const Model model, QuantizedModel(file));
  RONDO_ASSIGN(Runner runner, Runner::Prepare(model));
  std::vector<float> y(runner.outputs()[0].shape.size());
  const Tensor x = CaseArray(name, "input_0");
  RONDO_TRY(runner.Run(x.values<float>(), y));
  return y;
}

std::multiset<std::string> OpTypesIn(const Bytes& file) {
  std::multiset<std::string> types;
  for (const onnx::NodeProto& node : onnx::Parse(file).graph.nodes) types.insert(node.op_type);
  return types;
}

TEST(OnnxQuantized, RunsAsInOnnxRuntimeAlsoWhenSaved) {
  for (const std::string name : kQuantizedCases) {
    SCOPED_TRACE(name);
    const Result<Model> model = QuantizedModel(CaseModel(name));
    ASSERT_OK(model);
    const Tensor golden = CaseArray(name, "output_0");
    for (const Result<Bytes>& file :
         {Result<Bytes>(CaseModel(name)), SavedAs(*model, FileFormat::kOnnx),
          SavedAs(*model, FileFormat::kCircle)}) {
      ASSERT_OK(file);
      const Result<std::vector<float>> y = OutputFor(*file, name);
      ASSERT_OK(y);
      ExpectValues(Vector(*y), golden.shape, ValuesOf(golden), 1e-4);
    }
  }
}

TEST(OnnxQuantized, EveryLayerHasASoundGradient) {
  for (const std::string name : kQuantizedCases) {
    SCOPED_TRACE(name);
    const Result<Model> model = QuantizedModel(CaseModel(name));
    ASSERT_OK(model);
    const Result<GradcheckReport> report = Gradcheck(*model, {.samples = 1});
    ASSERT_OK(report);
    EXPECT_EQ(report->gradients.size(), 14U);
    EXPECT_EQ(report->failed, 0);
    EXPECT_EQ(report->unreached, 0);
  }
}

TEST(OnnxQuantized, TunedWeightsAreSavedInTheSameIntegerOps) {
  for (const std::string name : {"dynamic_by_channel", "dynamic_optimised"}) {
    SCOPED_TRACE(name);
    const Result<Model> model = QuantizedModel(CaseModel(name));
    ASSERT_OK(model);
    Result<Trainer> trainer = Trainer::Prepare(*model);
    ASSERT_OK(trainer);
    std::vector<float> weights(12 * 3);
    ASSERT_OK(model->ReadParameter("lstm_1/recurrent_weights", weights));
    for (float& weight : weights) weight *= -2;
    ASSERT_OK(trainer->WriteParameter("lstm_1/recurrent_weights", weights));
    const Result<Model> tuned = trainer->ToModel();
    ASSERT_OK(tuned);
    const Result<Bytes> file = SavedAs(*tuned, FileFormat::kOnnx);
    ASSERT_OK(file);
    const std::multiset<std::string> types = OpTypesIn(*file);
    EXPECT_EQ(types.count("ConvInteger"), 1U);
    EXPECT_EQ(types.count("DynamicQuantizeLSTM"), 2U);
    EXPECT_EQ(types.count("MatMulInteger"), 2U);
    EXPECT_EQ(types.count("DequantizeLinear"), 0U);
    const Result<Model> again = QuantizedModel(*file);
    ASSERT_OK(again);
    std::vector<float> saved(weights.size());
    ASSERT_OK(again->ReadParameter("lstm_1/recurrent_weights", saved));
    EXPECT_THAT(saved, ::testing::Pointwise(::testing::FloatNear(0.01F), weights));
  }
}

TEST(OnnxQuantized, RoundedProbabilitiesAreNotTakenForLogits) {
  const Result<Graph> graph =
      Load(ModelOf({Declared("x", {1, 3})},
                   {{"Softmax", {"x"}, {"p"}},
                    {"QuantizeLinear", {"p", "scale"}, {"codes"}},
                    {"DequantizeLinear", {"codes", "scale"}, {"y"}}},
                   {onnx::EncodeTensor("scale", MakeConstant<float>({}, {1.0F / 256}))}));
  ASSERT_OK(graph);
  EXPECT_EQ(FinalActivation(*graph, graph->main().outputs[0]), OpCode::kSoftmax);
}

onnx::TensorProto Packed(const char* name, int type, onnx::Int64s dims, onnx::Int64s words) {
  return {.name = name, .element_type = type, .dims = std::move(dims), .ints = std::move(words)};
}

onnx::TensorProto Scale(float value) {
  return onnx::EncodeTensor("scale", MakeConstant<float>({}, {value}));
}

void ExpectResult(const onnx::ModelProto& model, const Tensor& x, const Shape& shape,
                  const std::vector<double>& expected) {
  const Result<Graph> graph = Load(model);
  ASSERT_OK(graph);
  const Result<std::vector<Tensor>> y = RunGraph(*graph, {x});
  ASSERT_OK(y);
  ExpectValues(y->front(), shape, expected);
}

TEST(OnnxQuantized, CodesOfUInt16KeepTheirRange) {
  onnx::ModelProto model = ModelOf({Declared("x", {3})},
                                   {{"QuantizeLinear", {"x", "scale", "zero"}, {"codes"}},
                                    {"DequantizeLinear", {"codes", "scale", "zero"}, {"rounded"}},
                                    {"DequantizeLinear", {"stored", "scale", "zero"}, {"offset"}},
                                    {"Add", {"rounded", "offset"}, {"y"}}},
                                   {Scale(0.5), Packed("zero", onnx::kUInt16Type, {}, {10}),
                                    Packed("stored", onnx::kUInt16Type, {3}, {10, 40010, 10})});
  ExpectResult(model, Vector<float>({-100, 1.3F, 1e6}), {3}, {-5, 20001.5, 32762.5});
  model.graph.nodes[1] = {"Cast", {"codes"}, {"rounded"}, {onnx::IntAttribute("to", 1)}};
  EXPECT_ERROR(Load(model), "uint16 is not supported");
}

TEST(OnnxQuantized, StoredCodesMayHaveFourBits) {
  const auto scaled = [](int type) {
    return ModelOf({Declared("x", {3})},
                   {{"DequantizeLinear", {"w", "scale"}, {"real"}}, {"Mul", {"x", "real"}, {"y"}}},
                   {Scale(0.5), Packed("w", type, {3}, {0xf7, 0x08})});
  };
  ExpectResult(scaled(onnx::kInt4Type), Vector<float>({2, 2, 2}), {3}, {7, -1, -8});
  ExpectResult(scaled(onnx::kUInt4Type), Vector<float>({2, 2, 2}), {3}, {7, 15, 8});

  const onnx::ModelProto table =
      ModelOf({Declared("x", {1}, DType::kInt64)},
              {{"GatherBlockQuantized",
                {"w", "x", "scales"},
                {"y"},
                {onnx::IntAttribute("block_size", 2)},
                onnx::kOnnxRuntimeDomain}},
              {Packed("w", onnx::kInt4Type, {2, 4}, {0, 0, 0x21, 0xf3}),
               onnx::EncodeTensor("scales", MakeConstant<float>({2, 2}, {1, 1, 2, 10}))});
  ExpectResult(table, Vector<std::int64_t>({1}), {1, 4}, {2, 4, 30, -10});

  // Rounding to them would clamp at another place.
  EXPECT_ERROR(Load(ModelOf({Declared("x", {3})},
                            {{"QuantizeLinear", {"x", "scale", "zero"}, {"codes"}},
                             {"DequantizeLinear", {"codes", "scale", "zero"}, {"y"}}},
                            {Scale(1), Packed("zero", onnx::kInt4Type, {}, {0})})),
               "int4 is not supported");
}

TEST(OnnxQuantized, WeightsOnAnyGridSurviveSaving) {
  const auto scaled = [](float scale, int zero_point) {
    return ModelOf(
        {Declared("x", {2})},
        {{"DequantizeLinear", {"w", "scale", "zero"}, {"real"}}, {"Mul", {"x", "real"}, {"y"}}},
        {Scale(scale), onnx::EncodeTensor("zero", MakeConstant<int>({}, {zero_point})),
         onnx::EncodeTensor("w", MakeConstant<int>({2}, {3, -4}))});
  };
  const std::pair<onnx::ModelProto, std::vector<float>> cases[] = {
      {scaled(-0.5, 0), {-1.5, 2}}, {scaled(1, 100000), {-99997, -100004}}};
  for (const auto& [proto, expected] : cases) {
    const Result<Model> model = DecodeModel(Bytes::Own(onnx::Serialize(proto)), "", {});
    ASSERT_OK(model);
    for (const FileFormat format : {FileFormat::kCircle, FileFormat::kOnnx}) {
      const Result<Bytes> file = SavedAs(*model, format);
      ASSERT_OK(file);
      const Result<Model> saved = DecodeModel(*file, "", {});
      ASSERT_OK(saved);
      Result<Runner> runner = Runner::Prepare(*saved);
      ASSERT_OK(runner);
      const std::vector<float> ones = {1, 1};
      std::vector<float> y(2);
      ASSERT_OK(runner->Run(ones, y));
      EXPECT_EQ(y, expected);
    }
  }
  EXPECT_ERROR(Load(scaled(INFINITY, 0)), "scale is not finite");
}

TEST(OnnxQuantized, AScaleMustBeFinite) {
  EXPECT_ERROR(Load(ModelOf({Declared("x", {3})}, {{"QuantizeLinear", {"x", "scale"}, {"y"}}},
                            {Scale(INFINITY)})),
               "scale is not finite");
}

// The table's extremes lie on the clamp behind it, and the output is float16.
TEST(OnnxQuantized, GradcheckStepsOffAClampAndBeforeARounding) {
  onnx::ModelProto proto =
      ModelOf({Declared("x", {1, 8}, DType::kInt64)},
              {{"Gather", {"table", "x"}, {"rows"}},
               {"QuantizeLinear", {"rows", "scale"}, {"codes"}},
               {"DequantizeLinear", {"codes", "scale"}, {"y"}}},
              {Scale(0.25),
               onnx::EncodeTensor("table", MakeConstant<float>({2, 2}, {63.75, 1, 2, 63.75}))});
  proto.graph.outputs[0].element_type = onnx::EncodeType(DType::kFloat16);
  const Result<Model> model = DecodeModel(Bytes::Own(onnx::Serialize(proto)), "", {});
  ASSERT_OK(model);
  const Result<GradcheckReport> report = Gradcheck(*model);
  ASSERT_OK(report);
  EXPECT_EQ(report->gradients.size(), 1U);
  EXPECT_EQ(report->failed + report->unreached, 0);
}

TEST(OnnxQuantized, CodesThatTwoProductsReadAreOneParameter) {
  const auto product = [](const char* x, const char* y) {
    return onnx::NodeProto{
        "DynamicQuantizeMatMul", {x, "w", "scale"}, {y}, {}, onnx::kOnnxRuntimeDomain};
  };
  const Result<Graph> graph =
      Load(ModelOf({Declared("x", {1, 2})}, {product("x", "h"), product("h", "y")},
                   {onnx::EncodeTensor("w", MakeConstant<std::int8_t>({2, 2}, {1, 2, 3, 4})),
                    onnx::EncodeTensor("scale", MakeConstant<float>({}, {0.5}))}));
  ASSERT_OK(graph);
  ASSERT_EQ(graph->parameters.size(), 1U);
  EXPECT_EQ(graph->tensors[graph->parameters[0].tensor].type, DType::kInt8);
}

}  // namespace
}  // namespace rondo::testing
