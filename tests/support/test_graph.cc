#include "tests/support/test_graph.h"

#include "base/error.h"

namespace rondo::testing {
namespace {

template <class T>
std::vector<double> Widen(const Tensor& tensor) {
  return {tensor.values<T>().begin(), tensor.values<T>().end()};
}

}  // namespace

Tensor RandomTensor(Random& random, const Shape& shape, float low, float high) {
  std::vector<float> values(shape.size());
  for (float& value : values) value = random.Uniform(low, high);
  return MakeConstant(shape, values);
}

std::vector<double> ValuesOf(const Tensor& tensor) {
  switch (tensor.type) {
    case DType::kFloat32:
      return Widen<float>(tensor);
    case DType::kFloat64:
      return Widen<double>(tensor);
    case DType::kInt8:
      return Widen<std::int8_t>(tensor);
    case DType::kInt16:
      return Widen<std::int16_t>(tensor);
    case DType::kInt32:
      return Widen<std::int32_t>(tensor);
    case DType::kInt64:
      return Widen<std::int64_t>(tensor);
    case DType::kFloat16:
    case DType::kBFloat16:
      return Widen<std::uint16_t>(tensor);
    default:
      return Widen<std::uint8_t>(tensor);
  }
}

TensorId TestGraph::Input(const Shape& shape, DType type, int dynamic_axes) {
  const std::string name = Format("input_%d", graph().input_count());
  const TensorId id = graph().AddTensor({.name = name,
                                         .type = type,
                                         .dynamic_axes = static_cast<std::uint8_t>(dynamic_axes),
                                         .shape = shape});
  graph().main().inputs.push_back(id);
  graph().file.inputs.push_back({name});
  return id;
}

TensorId TestGraph::Weights(const Shape& shape, float low, float high) {
  const TensorId id = Constant(RandomTensor(random_, shape, low, high));
  const int index = static_cast<int>(graph().parameters.size());
  graph().parameters.push_back({Format("weights_%d", index), id, index});
  return id;
}

Graph TestGraph::Finish(const std::vector<TensorId>& outputs) const {
  Graph result = graph_under_test;
  result.main().nodes = main_nodes;
  result.main().outputs = outputs;
  for (int i = 0; i < result.output_count(); ++i)
    result.file.outputs.push_back({Format("output_%d", i)});
  return result;
}

}  // namespace rondo::testing
