#include "tests/onnx/models.h"

#include <numeric>

#include "engine/analysis.h"
#include "loaders/npy/npy.h"
#include "loaders/onnx/tensor_data.h"
#include "ops/registry.h"
#include "passes/canonical/compact.h"
#include "passes/canonical/parameters.h"
#include "passes/fusion/fuse.h"
#include "passes/fusion/normalize.h"

namespace rondo::testing {

Tensor CaseArray(const std::string& name, const std::string& stem) {
  const Result<Array> array =
      ReadNpy(ReadSourceFile("tests/data/onnx/" + name + "/" + stem + ".npy"));
  return MakeConstant(array->type, *MakeShape(array->shape), array->data);
}

onnx::ValueInfo Declared(std::string name, const onnx::Int64s& dims, DType type) {
  std::vector<onnx::Dimension> shape;
  for (const std::int64_t size : dims) shape.push_back({size});
  return {std::move(name), onnx::EncodeType(type), shape};
}

onnx::TensorProto RandomInitializer(const std::string& name, const Shape& shape) {
  Random random(std::accumulate(name.begin(), name.end(), 0));
  return onnx::EncodeTensor(name, RandomTensor(random, shape));
}

onnx::ModelProto ModelOf(std::vector<onnx::ValueInfo> inputs, std::vector<onnx::NodeProto> nodes,
                         std::vector<onnx::TensorProto> initializers) {
  return {.ir_version = 8,
          .opset = 17,
          .graph = {"test", std::move(inputs), {{"y"}}, std::move(initializers), std::move(nodes)}};
}

Result<Graph> Read(const onnx::ModelProto& model, const OnnxOptions& options) {
  return ReadOnnx(Bytes::Own(onnx::Serialize(model)), Float32Ops(), options);
}

Result<Graph> Load(const Bytes& file, bool fuse) {
  RONDO_ASSIGN(Graph graph, ReadOnnx(file, Float32Ops()));
  RONDO_TRY(Normalize(graph));
  RONDO_TRY(InferShapes(graph, Float32Ops()));
  if (fuse) RONDO_TRY(Fuse(graph));
  Compact(graph);
  RONDO_TRY(InferShapes(graph, Float32Ops()));
  RONDO_TRY(FindParameters(graph));
  return graph;
}

Result<Graph> Load(const onnx::ModelProto& model) {
  return Load(Bytes::Own(onnx::Serialize(model)), false);
}

std::vector<std::string> CaseNames() {
  return {"loop_bidirectional_lstm",
          "loop_dynamic",
          "loop_masked",
          "loop_sequence",
          "loop_wake_word",
          "ops_cells",
          "ops_control",
          "ops_indexing",
          "ops_onnxruntime",
          "ops_products",
          "ops_recent",
          "ops_spelled",
          "ops_windows"};
}

Bytes CaseModel(const std::string& name) {
  return ReadSourceFile("tests/data/onnx/" + name + "/model.onnx");
}

void ExpectGolden(const Graph& graph, const std::string& name) {
  const Result<std::vector<Tensor>> outputs = RunGraph(graph, {CaseArray(name, "input_0")});
  ASSERT_OK(outputs);
  const Tensor golden = CaseArray(name, "output_0");
  ExpectValues(outputs->front(), golden.shape, ValuesOf(golden), 1e-5);
}

}  // namespace rondo::testing
