// Small ONNX models for tests: built in memory, or from the cases in tests/data/onnx.

#ifndef RONDO_TESTS_ONNX_MODELS_H_
#define RONDO_TESTS_ONNX_MODELS_H_

#include <string>
#include <vector>

#include "loaders/onnx/proto.h"
#include "loaders/onnx/reader.h"
#include "tests/support/checks.h"

namespace rondo::testing {

// A negative size is a dynamic axis.
onnx::ValueInfo Declared(std::string name, const onnx::Int64s& dims, DType type = DType::kFloat32);
// Seeded by its name.
onnx::TensorProto RandomInitializer(const std::string& name, const Shape& shape);
template <class T>
Tensor Vector(const std::vector<T>& values) {
  return MakeConstant({static_cast<int>(values.size())}, values);
}

// A model with one output, "y", whose type is left open.
onnx::ModelProto ModelOf(std::vector<onnx::ValueInfo> inputs, std::vector<onnx::NodeProto> nodes,
                         std::vector<onnx::TensorProto> initializers = {});

Result<Graph> Read(const onnx::ModelProto& model, const OnnxOptions& options = {});
// The canonical graph of a file, with its parameters.
Result<Graph> Load(const Bytes& file, bool fuse);
Result<Graph> Load(const onnx::ModelProto& model);

// The names of all the float cases.
std::vector<std::string> CaseNames();
Bytes CaseModel(const std::string& name);
Tensor CaseArray(const std::string& name, const std::string& stem);
// The graph gives the case's golden output for its input.
void ExpectGolden(const Graph& graph, const std::string& name);

}  // namespace rondo::testing

#endif  // RONDO_TESTS_ONNX_MODELS_H_
