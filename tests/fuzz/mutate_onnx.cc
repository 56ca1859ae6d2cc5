// Parses the messages, changes one, and writes them again.

#include <algorithm>
#include <cstring>
#include <set>

#include "loaders/onnx/proto.h"
#include "loaders/onnx/reader.h"
#include "loaders/onnx/refusal.h"
#include "tests/fuzz/mutators.h"

namespace rondo::fuzz {
namespace {

using onnx::GraphProto;
using onnx::NodeProto;

constexpr int kInt64Elements = 7;
constexpr int kElementTypes[] = {1, 2, 3, 4, 5, 6, 7, 9, 10, 11, 16, 21, 22};
constexpr const char* kIntAttributes[] = {"axis",
                                          "keepdims",
                                          "to",
                                          "layout",
                                          "group",
                                          "ceil_mode",
                                          "transA",
                                          "transB",
                                          "start",
                                          "end",
                                          "new_axis",
                                          "num_outputs",
                                          "hidden_size",
                                          "linear_before_reset",
                                          "allowzero",
                                          "batch_dims",
                                          "noop_with_empty_axes",
                                          "select_last_index",
                                          "count_include_pad",
                                          "exclusive",
                                          "fmod",
                                          "onesided",
                                          "inverse",
                                          "block_size",
                                          "blocksize",
                                          "channels_last",
                                          "bits",
                                          "N",
                                          "K",
                                          "num_groups",
                                          "q_num_heads",
                                          "kv_num_heads",
                                          "opset"};
constexpr const char* kListAttributes[] = {"axes",
                                           "perm",
                                           "pads",
                                           "strides",
                                           "dilations",
                                           "split",
                                           "kernel_shape",
                                           "output_padding",
                                           "output_shape",
                                           "starts",
                                           "ends",
                                           "scan_input_axes",
                                           "scan_output_axes"};

void CollectGraphs(GraphProto& graph, std::vector<GraphProto*>& graphs) {
  graphs.push_back(&graph);
  for (NodeProto& node : graph.nodes) {
    for (onnx::Attribute& attribute : node.attributes) {
      for (GraphProto& inner : attribute.graphs) CollectGraphs(inner, graphs);
    }
  }
}

// Changes, adds or drops an element. `draw` makes a new one from an old one.
template <class T, class Draw>
bool ChangeElement(std::vector<T>& list, Random& random, const Draw& draw) {
  const auto place = list.begin() + random.Below(list.size());
  if (list.empty() || random.Below(8) == 0) {
    list.insert(list.begin() + random.Below(list.size() + 1), draw(T()));
  } else if (random.Below(8) == 0) {
    list.erase(place);
  } else {
    *place = draw(*place);
  }
  return true;
}

bool ChangeNumbers(onnx::Int64s& list, Random& random) {
  return ChangeElement(list, random, [&](std::int64_t old) { return MutateNumber(old, random); });
}

// Keeps the data as long as the shape needs.
bool ChangeTensor(onnx::TensorProto& tensor, Random& random) {
  const auto count = [&] {
    double product = 1;
    for (const std::int64_t dim : tensor.dims) product *= static_cast<double>(dim);
    return product >= 0 && product <= 1024 ? static_cast<std::size_t>(product) : 0;
  };
  if (random.Below(16) == 0) {
    tensor.element_type = Pick(kElementTypes, random);
    return true;
  }
  std::vector<std::byte> raw(tensor.raw.view().begin(), tensor.raw.view().end());
  const std::size_t width = tensor.element_type == kInt64Elements ? 8
                            : count() > 0 ? std::clamp<std::size_t>(raw.size() / count(), 1, 8)
                                          : 4;
  if (raw.size() >= width && random.Below(3) > 0) {
    std::byte* element = &raw[width * random.Below(raw.size() / width)];
    std::int64_t value = 0;
    std::memcpy(&value, element, width);
    value = MutateNumber(value, random);
    std::memcpy(element, &value, width);
  } else {
    ChangeNumbers(tensor.dims, random);
    raw.resize(count() * width);
    tensor.ints.clear();
  }
  tensor.raw = Bytes::Own(std::move(raw));
  return true;
}

bool ChangeAttribute(NodeProto& node, Random& random) {
  if (node.attributes.empty() || random.Below(4) == 0) {
    const std::int64_t value = MutateNumber(1, random);
    node.attributes.push_back(random.Below(2) == 0
                                  ? onnx::IntAttribute(Pick(kIntAttributes, random), value)
                                  : onnx::IntsAttribute(Pick(kListAttributes, random),
                                                        onnx::Int64s(random.Below(5), value)));
    return true;
  }
  const auto attribute = node.attributes.begin() + random.Below(node.attributes.size());
  if (random.Below(8) == 0) {
    node.attributes.erase(attribute);
    return true;
  }
  if (!attribute->tensors.empty()) return ChangeTensor(attribute->tensors[0], random);
  if (!attribute->floats.empty()) {
    return ChangeElement(attribute->floats, random,
                         [&](float) { return static_cast<float>(MutateNumber(1, random)); });
  }
  return !attribute->ints.empty() && ChangeNumbers(attribute->ints, random);
}

bool ChangeOp(NodeProto& node, Random& random) {
  static const std::vector<std::string_view> ops = ReadableOnnxOps();
  const std::string_view name = Pick(ops, random);
  const std::size_t dot = name.rfind('.');
  node.domain = dot == name.npos ? "" : name.substr(0, dot);
  node.op_type = name.substr(dot + 1);
  if (random.Below(2) == 0) node.attributes.clear();
  return true;
}

bool ChangeInput(onnx::ValueInfo& input, Random& random) {
  if (!input.shape || random.Below(4) == 0) {
    input.element_type = Pick(kElementTypes, random);
    return true;
  }
  return ChangeElement(*input.shape, random, [&](const onnx::Dimension& old) {
    return onnx::Dimension{MutateNumber(old.size, random)};
  });
}

// Leaves only what `name` is computed from, which makes a smaller model of a larger one.
bool EndAt(const std::string& name, GraphProto& graph) {
  graph.outputs = {{name}};
  std::set<std::string> needed = {name};
  for (auto node = graph.nodes.end(); node != graph.nodes.begin();) {
    --node;
    if (std::none_of(node->outputs.begin(), node->outputs.end(),
                     [&](const std::string& output) { return needed.contains(output); })) {
      node = graph.nodes.erase(node);
      continue;
    }
    GraphProto alone{.nodes = {*node}};
    std::vector<GraphProto*> graphs;
    CollectGraphs(alone, graphs);
    for (const GraphProto* inner : graphs) {
      for (const NodeProto& user : inner->nodes)
        needed.insert(user.inputs.begin(), user.inputs.end());
    }
  }
  std::erase_if(graph.initializers,
                [&](const onnx::TensorProto& tensor) { return !needed.contains(tensor.name); });
  return true;
}

bool ChangeModel(onnx::ModelProto& model, Random& random) {
  std::vector<GraphProto*> graphs;
  CollectGraphs(model.graph, graphs);
  GraphProto& graph = *Pick(graphs, random);
  if (graph.nodes.empty()) return false;
  NodeProto& node = Pick(graph.nodes, random);
  std::vector<std::string> earlier = {""};
  for (const onnx::ValueInfo& input : graph.inputs) earlier.push_back(input.name);
  for (const onnx::TensorProto& tensor : graph.initializers) earlier.push_back(tensor.name);
  for (const NodeProto* other = graph.nodes.data(); other != &node; ++other)
    earlier.insert(earlier.end(), other->outputs.begin(), other->outputs.end());
  const auto any_earlier = [&](const std::string&) { return Pick(earlier, random); };

  switch (random.Below(16)) {
    case 0:
      model.opset = 7 + random.Below(24);
      return true;
    case 1:
      return EndAt(Pick(earlier, random), model.graph);
    case 2:
      return ChangeElement(graph.outputs, random, [&](const onnx::ValueInfo&) {
        return onnx::ValueInfo{Pick(earlier, random)};
      });
    case 3:
      return ChangeElement(node.outputs, random, [&](const std::string&) {
        return random.Below(2) == 0 ? "" : std::to_string(random.Below(1000));
      });
    case 4:
    case 5:
      return ChangeOp(node, random);
    case 6:
    case 7:
      return ChangeElement(node.inputs, random, any_earlier);
    case 8:
    case 9:
    case 10:
      return ChangeAttribute(node, random);
    case 11:
    case 12:
      return !graph.inputs.empty() && ChangeInput(Pick(graph.inputs, random), random);
    default:
      return !graph.initializers.empty() && ChangeTensor(Pick(graph.initializers, random), random);
  }
}

}  // namespace

bool MutateOnnx(std::vector<std::byte>& file, Random& random) {
  try {
    onnx::ModelProto model = onnx::Parse(Bytes::Copy(file));
    if (!ChangeModel(model, random)) return false;
    file = onnx::Serialize(model);
    return true;
  } catch (const onnx::Refusal&) {
    return false;
  }
}

}  // namespace rondo::fuzz
