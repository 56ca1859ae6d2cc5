#include "loaders/onnx/tensor_data.h"
#include "sdk/host/model_files.h"
#include "sdk/model_access.h"
#include "tests/onnx/models.h"

namespace rondo::testing {
namespace {

onnx::TensorProto StoredCount(const char* name, std::int64_t value) {
  return onnx::EncodeTensor(name, MakeConstant<std::int64_t>({}, {value}));
}
onnx::TensorProto StoredReal(const char* name, float value) {
  return onnx::EncodeTensor(name, MakeConstant<float>({}, {value}));
}

void ExpectSpectralOutput(const onnx::ModelProto& model, const std::vector<Tensor>& inputs,
                          const Shape& shape, const std::vector<double>& expected) {
  Result<Model> loaded = DecodeModel(Bytes::Own(onnx::Serialize(model)), "", {});
  for (int round = 0; round < 2; ++round) {
    ASSERT_OK(loaded);
    const Graph& graph = ModelAccess::GraphOf(*loaded);
    EXPECT_TRUE(graph.parameters.empty()) << "windows and filters are no weights";
    const Result<std::vector<Tensor>> outputs = RunGraph(graph, inputs);
    ASSERT_OK(outputs);
    ExpectValues((*outputs)[0], shape, expected, 1e-5);
    Result<std::vector<std::byte>> saved = EncodeModel(*loaded, FileFormat::kOnnx);
    ASSERT_OK(saved);
    loaded = DecodeModel(Bytes::Own(*std::move(saved)), "", {});
  }
}

TEST(OnnxSpectral, Windows) {
  const struct {
    const char* op;
    int periodic;
    std::vector<double> values;
  } cases[] = {{"HannWindow", 1, {0, 0.5, 1, 0.5}},
               {"HannWindow", 0, {0, 0.75, 0.75, 0}},
               {"HammingWindow", 1, {4.0 / 46, 25.0 / 46, 1, 25.0 / 46}},
               {"BlackmanWindow", 1, {0, 0.34, 1, 0.34}}};
  for (const auto& c : cases) {
    const onnx::ModelProto model =
        ModelOf({Declared("x", {4})},
                {{c.op, {"size"}, {"w"}, {onnx::IntAttribute("periodic", c.periodic)}},
                 {"Mul", {"x", "w"}, {"y"}}},
                {StoredCount("size", 4)});
    ExpectSpectralOutput(model, {Vector<float>({1, 1, 1, 1})}, {4}, c.values);
  }
}

// The filters are onnxruntime's for these operands.
TEST(OnnxSpectral, MelFilters) {
  const onnx::ModelProto model =
      ModelOf({Declared("x", {1, 9})},
              {{"MelWeightMatrix", {"bands", "length", "rate", "low", "high"}, {"w"}},
               {"MatMul", {"x", "w"}, {"y"}}},
              {StoredCount("bands", 3), StoredCount("length", 16), StoredCount("rate", 8000),
               StoredReal("low", 0), StoredReal("high", 4000)});
  ExpectSpectralOutput(model, {MakeConstant<float>({1, 9}, {1, 2, 4, 8, 16, 32, 64, 128, 256})},
                       {1, 3}, {1, 4, 18});
}

TEST(OnnxSpectral, TransformsAlongAnyAxisAndOfPlainSignals) {
  const Tensor x = MakeConstant<float>({2, 2, 1}, {1, 2, 3, 5});
  ExpectSpectralOutput(
      ModelOf({Declared("x", {2, 2, 1})}, {{"DFT", {"x"}, {"y"}, {onnx::IntAttribute("axis", 0)}}}),
      {x}, {2, 2, 2}, {4, 0, 7, 0, -2, 0, -3, 0});

  const onnx::ModelProto magnitudes =
      ModelOf({Declared("x", {1, -1})},
              {{"STFT", {"x", "step", "", "length"}, {"z"}},
               {"Transpose", {"z"}, {"t"}, {onnx::IntsAttribute("perm", {0, 2, 1, 3})}},
               {"ReduceL2",
                {"t"},
                {"y"},
                {onnx::IntsAttribute("axes", {-1}), onnx::IntAttribute("keepdims", 0)}}},
              {StoredCount("step", 2), StoredCount("length", 4)});
  ExpectSpectralOutput(magnitudes, {MakeConstant<float>({1, 6}, {3, 4, 0, 0, 0, 0})}, {1, 3, 2},
                       {7, 0, 5, 0, 1, 0});
  EXPECT_EQ(CountOps(*Read(magnitudes), OpCode::kComplexAbs), 1);
}

}  // namespace
}  // namespace rondo::testing
