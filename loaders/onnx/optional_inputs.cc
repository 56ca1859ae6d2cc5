#include "loaders/onnx/optional_inputs.h"

#include <algorithm>
#include <map>
#include <set>
#include <string_view>

#include "loaders/onnx/cell.h"

namespace rondo::onnx {
namespace {

using Names = std::set<std::string_view>;

// The values that reach the weights of a layer, and those that reach an initial state, through
// nodes that only move them.
struct Uses {
  Names weights;
  Names states;
};

void FindUses(const GraphProto& graph, const Names& stored, Uses& uses) {
  static const Names layers = {"BatchNormalization",
                               "Conv",
                               "ConvTranspose",
                               "Einsum",
                               "Gemm",
                               "InstanceNormalization",
                               "MatMul",
                               "LayerNormalization",
                               "ConvInteger",
                               "DynamicQuantizeMatMul",
                               "FusedConv",
                               "FusedGemm",
                               "MatMulInteger",
                               "QGemm",
                               "QLinearConv",
                               "QLinearMatMul"};
  static const Names moves = {
      "Cast",  "Concat", "DequantizeLinear", "Expand", "Gather",    "Identity", "Reshape",
      "Slice", "Split",  "Squeeze",          "Tile",   "Transpose", "Unsqueeze"};
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    for (const Attribute& attribute : node->attributes) {
      for (const GraphProto& inner : attribute.graphs) FindUses(inner, stored, uses);
    }
    const std::vector<std::string>& inputs = node->inputs;
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (IsCellType(node->op_type) && i > 0 && i != 4)  // Operand 4 is the lengths.
        (i == 5 || i == 6 ? uses.states : uses.weights).insert(inputs[i]);
      // The matrix of a product may be on the left.
      if (layers.contains(node->op_type) && (i > 0 || !stored.contains(inputs.back())))
        uses.weights.insert(inputs[i]);
      if (!moves.contains(node->op_type) || (i > 0 && node->op_type != "Concat")) continue;
      for (Names* names : {&uses.weights, &uses.states}) {
        const auto is_used = [&](const std::string& name) { return names->contains(name); };
        if (std::any_of(node->outputs.begin(), node->outputs.end(), is_used))
          names->insert(inputs[i]);
      }
    }
  }
}

}  // namespace

std::vector<OptionalInput> FindOptionalInputs(const ModelProto& model) {
  if (model.ir_version < 4) return {};
  std::map<std::string_view, const TensorProto*> values;
  Names stored;
  for (const TensorProto& initializer : model.graph.initializers) {
    values.emplace(initializer.name, &initializer);
    stored.insert(initializer.name);
  }
  std::vector<OptionalInput> listed;
  for (const ValueInfo& input : model.graph.inputs) {
    if (const auto value = values.extract(input.name)) listed.push_back({&input, value.mapped()});
  }
  if (listed.empty()) return {};

  Uses uses;
  FindUses(model.graph, stored, uses);
  const auto is_weight = [&](const OptionalInput& entry) {
    return uses.weights.contains(entry.input->name);
  };
  if (std::any_of(listed.begin(), listed.end(), is_weight)) {
    std::erase_if(listed, [&](const OptionalInput& entry) {
      return !uses.states.contains(entry.input->name);
    });
  }
  return listed;
}

}  // namespace rondo::onnx
