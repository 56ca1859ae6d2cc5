#include "loaders/onnx/writer.h"

#include <algorithm>

#include "loaders/onnx/node_writer.h"
#include "loaders/onnx/tensor_data.h"
#include "loaders/onnx/write_quantized.h"
#include "ops/elementwise/fake_quant.h"

namespace rondo {
namespace onnx {
namespace {

// Whether ceil_mode could add a window that starts past the input. Opsets before 22 count it.
bool MayDropWindow(const WindowAttributes& pool) {
  const auto along = [&](int i) {
    return pool.pad_after[i] + pool.stride[i] > (pool.size[i] - 1) * pool.dilation[i] + 1;
  };
  return pool.ceil_mode && (along(0) || along(1));
}

// The oldest opset that has all of the graph's ops, and no older than LayerNormalization.
int OpsetFor(const Graph& graph) {
  using enum OpCode;
  int opset = 17;
  for (const Block& block : graph.blocks) {
    for (const Node& node : block.nodes) {
      const TensorId sizes = node.op == kSplit ? node.input(1) : kNone;
      if (sizes != kNone && !graph.tensors[sizes].is_constant()) opset = std::max(opset, 18);
      if (node.op == kAveragePool &&
          node.attributes.as<WindowAttributes>().dilation != WindowAttributes().dilation) {
        opset = std::max(opset, 19);
      }
      if ((node.op == kAveragePool || node.op == kMaxPool) &&
          MayDropWindow(node.attributes.as<WindowAttributes>()))
        opset = 22;
      if (node.op == kFakeQuant && node.attributes.as<GridAttributes>().highest > UINT8_MAX)
        opset = std::max(opset, 21);
      if (node.op == kGelu || node.op == kReduceAll || node.op == kReduceAny)
        opset = std::max(opset, 20);
    }
  }
  const auto is_int16 = [](const Tensor& t) { return t.quantization && t.type == DType::kInt16; };
  return std::any_of(graph.tensors.begin(), graph.tensors.end(), is_int16) ? std::max(opset, 21)
                                                                           : opset;
}

// A name that the source gave an axis is kept, unless unrolling has since fixed that input's axis.
ValueInfo Declare(const Port& port, const Tensor& tensor,
                  const std::set<std::string>& fixed_names) {
  ValueInfo value{port.name, EncodeType(tensor.type), std::vector<Dimension>()};
  for (int axis = 0; axis < tensor.shape.rank(); ++axis) {
    const std::string name = axis < std::ssize(port.dim_names) ? port.dim_names[axis] : "";
    const bool open = tensor.is_dynamic(axis) || (!name.empty() && !fixed_names.contains(name));
    value.shape->push_back(open ? Dimension{.name = name} : Dimension{tensor.shape[axis]});
  }
  return value;
}

void Rename(GraphProto& graph, const std::map<std::string, std::string>& names) {
  for (NodeProto& node : graph.nodes) {
    for (std::vector<std::string>* list : {&node.inputs, &node.outputs}) {
      for (std::string& name : *list) {
        if (const auto found = names.find(name); found != names.end()) name = found->second;
      }
    }
    for (Attribute& attribute : node.attributes) {
      for (GraphProto& inner : attribute.graphs) Rename(inner, names);
    }
  }
}

// Removes the nodes whose work a translation found a better way to do. Names are unique across all
// graphs.
void Prune(GraphProto& graph, std::set<std::string>& read) {
  for (const ValueInfo& output : graph.outputs) read.insert(output.name);
  const auto is_read = [&](const std::string& name) {
    return !name.empty() && read.contains(name);
  };
  std::vector<NodeProto> kept;
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    if (std::none_of(node->outputs.begin(), node->outputs.end(), is_read)) continue;
    read.insert(node->inputs.begin(), node->inputs.end());
    for (Attribute& attribute : node->attributes) {
      for (GraphProto& inner : attribute.graphs) Prune(inner, read);
    }
    kept.push_back(std::move(*node));
  }
  std::reverse(kept.begin(), kept.end());
  graph.nodes = std::move(kept);
  std::erase_if(graph.initializers,
                [&](const TensorProto& tensor) { return !is_read(tensor.name); });
}

void WriteMain(NodeWriter& w) {
  const Graph& graph = w.graph();
  std::set<std::string> fixed_names;
  Values inputs;
  for (const Port& port : graph.file.inputs) {
    const Tensor& tensor = w.tensor(graph.main().inputs[inputs.size()]);
    for (int axis = 0; axis < std::ssize(port.dim_names); ++axis) {
      if (!tensor.is_dynamic(axis)) fixed_names.insert(port.dim_names[axis]);
    }
    w.main().inputs.push_back(Declare(port, tensor, fixed_names));
    inputs.push_back({port.name});
  }
  for (const Variable& variable : graph.variables) {
    const Tensor& tensor = w.tensor(graph.main().inputs[inputs.size()]);
    w.main().inputs.push_back(Declare({variable.name}, tensor, fixed_names));
    inputs.push_back({variable.name});
  }
  Values outputs = WriteBlock(w, graph.main(), inputs);
  outputs.resize(graph.output_count());

  // The node that computes an output gives it the output's name.
  std::map<std::string, std::string> names;
  std::set<std::string> named;  // An output with an input's name is that input.
  for (const Port& port : graph.file.inputs) named.insert(port.name);
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    const Port& port = graph.file.outputs[i];
    w.main().outputs.push_back(Declare(port, w.tensor(graph.main().outputs[i]), fixed_names));
    std::string name = w.Name(outputs[i]);
    if (name == port.name || !named.insert(port.name).second) continue;
    const auto writes = [&](const NodeProto& node) {
      return std::count(node.outputs.begin(), node.outputs.end(), name) > 0;
    };
    if (names.contains(name) ||
        std::none_of(w.main().nodes.rbegin(), w.main().nodes.rend(), writes)) {
      name = w.Op("Identity", {{name}}).name;
    }
    names[name] = port.name;
  }
  Rename(w.main(), names);
  std::set<std::string> read;
  Prune(w.main(), read);
  for (const Variable& variable : graph.variables)
    w.main().initializers.push_back(EncodeTensor(variable.name, variable.initial));
  w.main().name = "main";
}

std::vector<std::byte> Write(const Graph& graph) {
  if (graph.file.format != FileFormat::kOnnx || graph.HasState() ||
      std::ssize(graph.file.inputs) != graph.input_count() ||
      std::ssize(graph.file.outputs) != graph.output_count()) {
    Refuse(Unsupported("only a model that came from ONNX can be saved as ONNX"));
  }
  ModelProto model{.opset = OpsetFor(graph)};
  model.ir_version = model.opset < 19 ? 8 : model.opset < 21 ? 9 : 10;
  // A parameter that is read in two layouts must still be stored once, which takes a second try.
  std::set<TensorId> verbatim;
  for (bool settled = false; !settled;) {
    NodeWriter w(graph, static_cast<int>(model.opset), verbatim);
    WriteMain(w);
    model.graph = std::move(w.main());
    const std::size_t before = verbatim.size();
    verbatim.merge(w.SplitParameters());
    settled = verbatim.size() == before;
  }
  for (const Metadata& entry : graph.file.metadata) {
    const auto* text = reinterpret_cast<const char*>(entry.data.data());
    model.metadata.push_back({entry.name, {text, text + entry.data.size()}});
  }
  std::vector<std::byte> file = Serialize(model);
  if (file.size() > INT32_MAX) Refuse(Unsupported("the model is above protobuf's limit of 2 GiB"));
  return file;
}

Values WriteNode(NodeWriter& w, const Node& node) {
  for (const TensorId id : node.outputs) {
    if (id != kNone && w.tensor(id).quantization != nullptr) {
      Refuse(Unsupported("integer arithmetic cannot be saved as ONNX; use Circle"));
    }
  }
  for (const auto write : {&WriteControl, &WriteRecurrent, &WriteRounding, &WriteElementwise,
                           &WriteMovement, &WriteLayer, &WriteSpectral}) {
    Values outputs = write(w, node);
    if (!outputs.empty()) return outputs;
  }
  Refuse(Unsupported("ONNX has no counterpart of it"));
}

}  // namespace

Values WriteBlock(NodeWriter& w, const Block& block, const Values& inputs) {
  for (std::size_t i = 0; i < inputs.size(); ++i) w.Set(block.inputs[i], inputs[i]);
  for (const Node& node : block.nodes) {
    try {
      const Values outputs = WriteNode(w, node);
      for (std::size_t i = 0; i < outputs.size(); ++i) w.Set(node.outputs[i], outputs[i]);
    } catch (const Refusal& refusal) {
      const TensorId id = *std::max_element(node.outputs.begin(), node.outputs.end());
      Refuse(WithContext(refusal.status, "%s node '%s'", NameOf(node.op),
                         id == kNone ? "" : w.tensor(id).name.c_str()));
    }
  }
  Values outputs;
  for (const TensorId id : block.outputs) outputs.push_back(w.Get(id));
  return outputs;
}

}  // namespace onnx

Result<std::vector<std::byte>> WriteOnnx(const Graph& graph) {
  try {
    return onnx::Write(graph);
  } catch (const onnx::Refusal& refusal) {
    return refusal.status;
  } catch (const std::bad_alloc&) {
    return OutOfMemory("the model does not fit into memory");
  }
}

}  // namespace rondo
