// Growing a classifier's last layer.

#include <algorithm>
#include <cstring>

#include "base/error.h"
#include "ops/attributes.h"
#include "passes/canonical/master_weights.h"
#include "rondo/adapt.h"
#include "sdk/model_access.h"

namespace rondo {
namespace {

constexpr int kMostNewClasses = 4096;

// The stored constant that the tensor is, or is widened from. kNone if it is computed otherwise.
TensorId StoredSource(const Graph& graph, TensorId id) {
  for (const Node& node : graph.main().nodes) {
    if ((node.op == OpCode::kDequantize || node.op == OpCode::kCast) && node.output(0) == id)
      return StoredSource(graph, node.inputs[0]);
  }
  return graph.tensors[id].is_constant() ? id : kNone;
}

// Appends rows of zeros to the constant, and to `values` what it is to hold: its own rows and then
// their mean. A new class's logit is thus the mean of the others', and never the largest.
Status AppendMeanRows(Tensor& tensor, int classes, int count, std::vector<float>& values) {
  RONDO_ASSIGN(const Tensor wide, Widened(tensor));
  const std::span<const float> old = wide.values<float>();
  const std::size_t width = old.size() / classes;
  std::vector<double> sums(width);
  for (std::size_t i = 0; i < old.size(); ++i) sums[i % width] += old[i];
  values.insert(values.end(), old.begin(), old.end());
  for (std::size_t i = 0; i < count * width; ++i)
    values.push_back(static_cast<float>(sums[i % width] / classes));

  std::vector<std::byte> bytes(tensor.data.view().begin(), tensor.data.view().end());
  const int axis = tensor.shape[0] == classes ? 0 : tensor.shape.rank() - 1;
  tensor.shape[axis] += count;
  bytes.resize(tensor.byte_size());
  tensor.data = Bytes::Own(std::move(bytes));
  tensor.provenance = nullptr;
  if (tensor.quantization == nullptr || tensor.quantization->scales.size() == 1) return {};
  Quantization codes = *tensor.quantization;
  if (codes.axis != axis) return {};
  codes.scales.resize(classes + count, *std::max_element(codes.scales.begin(), codes.scales.end()));
  codes.zero_points.resize(classes + count);
  tensor.quantization = std::make_shared<const Quantization>(std::move(codes));
  return {};
}

Status CannotGrow() {
  return Unsupported(
      "`new_classes` needs a model whose first output is a dense layer with a row for each class, "
      "and perhaps a softmax");
}

}  // namespace

Result<Model> WithNewClasses(const Model& model, int count) {
  if (count < 0 || count > kMostNewClasses)
    return InvalidArgument("`new_classes` is %d, expected 0 to %d", count, kMostNewClasses);
  if (count == 0) return model;
  Graph graph = ModelAccess::GraphOf(model);
  if (model.outputs().empty() || model.outputs()[0].shape.rank() == 0) return CannotGrow();
  const int classes = model.outputs()[0].shape.back();

  // Back from the output along the nodes' data. What needs the old size fails the shape rules
  // below.
  TensorId id = graph.main().outputs[0];
  Node* head = nullptr;
  std::vector<Node>& nodes = graph.main().nodes;
  for (auto node = nodes.rbegin(); node != nodes.rend() && head == nullptr; ++node) {
    if (node->output(0) != id || node->inputs.empty()) continue;
    if (node->op == OpCode::kDense) head = &*node;
    if (node->op == OpCode::kReshape && graph.tensors[node->inputs[1]].is_constant()) {
      std::vector<std::int64_t> sizes = IntsOf(graph.tensors[node->inputs[1]]);
      if (!sizes.empty() && sizes.back() == classes) sizes.back() += count;
      node->inputs[1] = graph.AddTensor(MakeConstant({static_cast<int>(sizes.size())},
                                                     std::vector<int>(sizes.begin(), sizes.end())));
    }
    id = node->inputs[0];
  }
  if (head == nullptr || classes < 2) return CannotGrow();

  std::vector<Parameter> grown;
  std::vector<float> values;
  for (const int input : {1, 2}) {
    if (head->input(input) == kNone) continue;
    const TensorId stored = StoredSource(graph, head->inputs[input]);
    if (stored == kNone) return CannotGrow();
    const Shape shape = graph.tensors[stored].shape;
    if (input == 1 ? shape[0] != classes : WithoutOnes(shape) != Shape{classes})
      return CannotGrow();
    RONDO_TRY(AppendMeanRows(graph.tensors[stored], classes, count, values));
    grown.push_back({.tensor = stored});
  }
  RONDO_TRY(StoreParameters(graph, grown, values));
  Result<Model> result = FinishModel(std::move(graph), ModelAccess::PassOf(model));
  if (!result.ok() || result->outputs()[0].shape.back() != classes + count) return CannotGrow();
  return result;
}

}  // namespace rondo
