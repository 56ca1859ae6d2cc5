#include "loaders/onnx/reader.h"

#include <algorithm>
#include <cctype>
#include <filesystem>
#include <map>
#include <set>

#include "engine/analysis.h"
#include "loaders/onnx/cell.h"
#include "loaders/onnx/codes.h"
#include "loaders/onnx/fields.h"
#include "loaders/onnx/foreign_codes.h"
#include "loaders/onnx/functions.h"
#include "loaders/onnx/node_reader.h"
#include "loaders/onnx/optional_inputs.h"
#include "loaders/onnx/support.h"
#include "loaders/onnx/tensor_data.h"
#include "ops/common/element.h"

namespace rondo {
namespace onnx {
namespace {

using Inputs = std::vector<const ValueInfo*>;

// Those without an initializer.
Inputs RequiredInputs(const GraphProto& graph) {
  std::set<std::string_view> constants;
  for (const TensorProto& initializer : graph.initializers) constants.insert(initializer.name);
  Inputs inputs;
  for (const ValueInfo& input : graph.inputs) {
    if (!constants.contains(input.name)) inputs.push_back(&input);
  }
  return inputs;
}

std::string Lowercase(std::string text) {
  for (char& c : text) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return text;
}

// The axis of an input that holds the batch, or -1. A file does not say, so this goes by a
// recurrent node that reads the input, then by the axes' names, and then by convention.
int BatchAxis(const GraphProto& graph, const ValueInfo& input) {
  for (const NodeProto& node : graph.nodes) {
    if (!IsCellType(node.op_type)) continue;
    const bool batch_first =
        std::any_of(node.attributes.begin(), node.attributes.end(), [](const Attribute& attribute) {
          return attribute.name == "layout" && attribute.ints == Int64s{1};
        });
    for (const std::size_t operand : {0, 5, 6}) {  // X and the initial states.
      if (operand < node.inputs.size() && node.inputs[operand] == input.name) {
        return batch_first ? 0 : 1;
      }
    }
  }
  const std::vector<Dimension>& dims = *input.shape;
  for (int axis = 0; axis < std::ssize(dims); ++axis) {
    const std::string name = Lowercase(dims[axis].name);
    if (name.find("batch") != std::string::npos || name == "b" || name == "bs") return axis;
  }
  const std::string first = dims.empty() ? "" : Lowercase(dims[0].name);
  for (const char* word : {"time", "seq", "step", "frame", "len"}) {
    if (first.find(word) != std::string::npos) return -1;
  }
  return first == "t" ? -1 : 0;
}

Port PortOf(const ValueInfo& value) {
  Port port{.name = value.name};
  const auto named = [](const Dimension& dim) { return !dim.name.empty(); };
  if (value.shape && std::any_of(value.shape->begin(), value.shape->end(), named)) {
    for (const Dimension& dim : *value.shape) port.dim_names.push_back(dim.name);
  }
  return port;
}

// `given` is null if the caller has no shape for it. The sizes of dynamic axes are then 1.
Tensor InputTensor(const ValueInfo& input, const Shape* given) {
  if (input.element_type == 0) Refuse(Unsupported("it is not a tensor"));
  Tensor tensor{.name = input.name, .type = DecodeType(input.element_type)};
  if (tensor.type == DType::kFloat64) Refuse(Unsupported("float64 is not supported"));
  if (!input.shape && given == nullptr) {
    Refuse(InvalidArgument("the file does not state its rank; give `input_shape`"));
  }
  const std::vector<Dimension> dims =
      input.shape ? *input.shape : std::vector<Dimension>(given->rank());
  Int64s sizes;
  for (const Dimension& dim : dims) sizes.push_back(dim.size < 0 ? 1 : dim.size);
  tensor.shape = Require(MakeShape(sizes));
  for (int axis = 0; axis < tensor.shape.rank(); ++axis) {
    if (dims[axis].size >= 0) continue;
    tensor.dynamic_axes |= 1 << axis;
    if (given != nullptr && axis < given->rank()) tensor.shape[axis] = (*given)[axis];
  }
  if (given != nullptr && tensor.shape != *given) {
    std::string declared;
    for (const Dimension& dim : dims) {
      declared += (declared.empty() ? "" : ",") + (dim.size < 0 ? "?" : std::to_string(dim.size));
    }
    Refuse(InvalidArgument("the shape %s does not fit the model's [%s]", given->ToString().c_str(),
                           declared.c_str()));
  }
  return tensor;
}

// Marks the dynamic axes that are not the batch. Axes of one name go together.
void MarkUnsettledAxes(const GraphProto& proto, const Inputs& inputs, Graph& graph) {
  std::vector<int> batch_axes;
  std::set<std::string> batch_names;
  for (const ValueInfo* input : inputs) {
    const int axis = batch_axes.emplace_back(BatchAxis(proto, *input));
    if (axis >= 0 && axis < std::ssize(*input->shape))
      batch_names.insert((*input->shape)[axis].name);
  }
  batch_names.erase("");
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const std::vector<Dimension>& dims = *inputs[i]->shape;
    for (int axis = 0; axis < std::ssize(dims); ++axis) {
      if (dims[axis].size < 0 && axis != batch_axes[i] && !batch_names.contains(dims[axis].name)) {
        graph.file.inputs[i].unsettled_axes |= 1 << axis;
      }
    }
  }
}

// A graph with the model's inputs and its description, and no nodes yet.
Graph Outline(const ModelProto& model, const std::vector<Shape>& shapes) {
  const Inputs inputs = RequiredInputs(model.graph);
  if (!shapes.empty() && shapes.size() != inputs.size()) {
    Refuse(InvalidArgument("got shapes for %zu inputs, but the model has %zu", shapes.size(),
                           inputs.size()));
  }
  Graph graph;
  graph.file.format = FileFormat::kOnnx;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    try {
      const Tensor tensor = InputTensor(*inputs[i], shapes.empty() ? nullptr : &shapes[i]);
      graph.main().inputs.push_back(graph.AddTensor(tensor));
    } catch (const Refusal& refusal) {
      Refuse(WithContext(refusal.status, "input '%s'", inputs[i]->name.c_str()));
    }
    graph.file.inputs.push_back(PortOf(*inputs[i]));
  }
  if (shapes.empty()) MarkUnsettledAxes(model.graph, inputs, graph);
  for (const ValueInfo& output : model.graph.outputs) graph.file.outputs.push_back(PortOf(output));
  for (const KeyValue& entry : model.metadata) {
    graph.file.metadata.push_back({entry.key, Bytes::Copy(std::as_bytes(std::span(entry.value)))});
  }
  return graph;
}

void AddOptionalInput(const OptionalInput& optional, const std::string& folder, Graph& graph) {
  const Tensor value = DecodeTensor(*optional.value, folder);
  Tensor input = InputTensor(*optional.input, &value.shape);
  if (input.type != value.type) Refuse(InvalidFile("an input's default is of another type"));
  graph.variables.push_back({input.name, value});
  graph.main().inputs.push_back(graph.AddTensor(std::move(input)));
}

// Between its inputs and outputs, a float16 model computes in float32.
Graph Translate(const ModelProto& model, Graph graph, OpSet ops, const OnnxOptions& options) {
  Builder b(graph, ops, options.literally);
  GraphReader reader(b, model.opset, options.folder);
  for (const TensorId id : graph.main().inputs) {
    const std::string name = graph.tensors[id].name;
    b.set_name(name);
    reader.Bind(name, IsHalf(b.Type(id)) ? b.Cast(id, DType::kFloat32) : id);
  }
  std::set<std::string_view> defaults;
  for (const Variable& variable : graph.variables) defaults.insert(variable.name);
  Ids outputs = reader.Read(model.graph, defaults);
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    const ValueInfo& declared = model.graph.outputs[i];
    const DType found = b.Type(outputs[i]);
    const DType type = declared.element_type == 0 ? found : DecodeType(declared.element_type);
    if (type != found && !(IsHalf(type) && found == DType::kFloat32)) {
      Refuse(Unsupported("output '%s' is declared %s, but computed as %s", declared.name.c_str(),
                         NameOf(type), NameOf(found)));
    }
    b.set_name(declared.name);
    outputs[i] = b.Cast(outputs[i], type);
    std::vector<std::string>& dim_names = graph.file.outputs[i].dim_names;
    if (std::ssize(dim_names) != b.Rank(outputs[i])) dim_names.clear();
  }
  b.Finish(outputs);
  return graph;
}

// The outline at each of the sizes to try for the axes that the file leaves open. Those of the
// later inputs may be a batch after all, as in a state [layers,batch,units].
std::vector<Graph> Guesses(const Graph& outline) {
  const auto is_open = [](const Port& port) { return port.unsettled_axes != 0; };
  const std::vector<Port>& ports = outline.file.inputs;
  if (std::none_of(ports.begin(), ports.end(), is_open)) return {outline};
  std::vector<Graph> guesses;
  for (const bool first_only : {false, true}) {
    if (first_only && std::none_of(ports.begin() + 1, ports.end(), is_open)) break;
    for (const int size : kGuessedSizes) {
      Graph& guess = guesses.emplace_back(outline);
      for (std::size_t i = 0; i < ports.size(); ++i) {
        std::uint8_t& axes = guess.file.inputs[i].unsettled_axes;
        if (first_only && i > 0) axes = 0;
        Shape& shape = guess.tensors[guess.main().inputs[i]].shape;
        for (int axis = 0; axis < shape.rank(); ++axis) {
          if ((axes >> axis & 1) != 0) shape[axis] = size;
        }
      }
    }
  }
  return guesses;
}

// Translating needs sizes at which all of the model is valid. The caller's may suit only one arm of
// an If, such as that for their sample rate, and then a guess stands in for them.
Graph TranslateAtAnySizes(const ModelProto& model, std::span<const OptionalInput> optional,
                          OpSet ops, const OnnxOptions& options) {
  const Graph outline = Outline(model, options.input_shapes);
  std::vector<Graph> attempts = Guesses(outline);
  const auto is_branch = [](const NodeProto& node) { return node.op_type == "If"; };
  const auto has_rank = [](const ValueInfo* input) { return input->shape.has_value(); };
  const Inputs required = RequiredInputs(model.graph);
  if (!options.input_shapes.empty() && std::all_of(required.begin(), required.end(), has_rank) &&
      std::any_of(model.graph.nodes.begin(), model.graph.nodes.end(), is_branch)) {
    for (Graph& guess : Guesses(Outline(model, {}))) attempts.push_back(std::move(guess));
  }

  Status first_failure;
  for (Graph& attempt : attempts) {
    try {
      for (const OptionalInput& input : optional) AddOptionalInput(input, options.folder, attempt);
      Graph graph = Translate(model, std::move(attempt), ops, options);
      if (options.input_shapes.empty()) return graph;
      graph.file.inputs = outline.file.inputs;
      std::copy(outline.tensors.begin(), outline.tensors.end(), graph.tensors.begin());
      return graph;
    } catch (const Refusal& refusal) {
      if (first_failure.ok()) first_failure = refusal.status;
      if (refusal.status.code() == StatusCode::kOutOfMemory) break;
    }
  }
  if (!options.input_shapes.empty() || attempts.size() == 1) Refuse(first_failure);
  Refuse({first_failure.code(),
          Format("%s (with %d guessed for the dynamic axes; `input_shape` gives their sizes)",
                 first_failure.message(), kGuessedSizes[0])});
}

void ListExternal(GraphProto& graph, std::vector<TensorProto*>& found) {
  const auto list = [&](std::vector<TensorProto>& tensors) {
    for (TensorProto& tensor : tensors) {
      if (tensor.is_external) found.push_back(&tensor);
    }
  };
  list(graph.initializers);
  for (NodeProto& node : graph.nodes) {
    for (Attribute& attribute : node.attributes) {
      list(attribute.tensors);
      for (GraphProto& nested : attribute.graphs) ListExternal(nested, found);
    }
  }
}

using FileVersion = std::pair<std::filesystem::file_time_type, std::uintmax_t>;

FileVersion VersionOf(const std::string& path) {
  std::error_code ignored;
  return {std::filesystem::last_write_time(path, ignored),
          std::filesystem::file_size(path, ignored)};
}

// Gives the external tensors their elements, from `data` if it has them and otherwise from their
// files, which must not change in between. Returns those files.
std::vector<std::string> FetchExternal(GraphProto& graph, const std::string& folder,
                                       const std::string& store, std::vector<Bytes>& data) {
  std::vector<TensorProto*> tensors;
  ListExternal(graph, tensors);
  std::map<std::string, FileVersion> versions;
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    TensorProto& tensor = *tensors[i];
    for (const KeyValue& entry : tensor.external) {
      const std::string path = folder + "/" + entry.value;
      if (entry.key == "location") versions.try_emplace(path, VersionOf(path));
    }
    try {
      if (i == data.size()) data.push_back(StoredBytes(tensor, folder, store));
    } catch (const Refusal&) {
      if (!store.empty()) throw;  // The translation does not look there.
      data.emplace_back();        // It stays external, and is refused if the translation needs it.
    }
    if (data[i].size() > 0) tensor = {tensor.name, tensor.element_type, tensor.dims, data[i]};
  }
  std::vector<std::string> paths;
  for (const auto& [path, version] : versions) {
    if (VersionOf(path) != version)
      Refuse(IoError("its data file '%s' was changed while it was in use", path.c_str()));
    paths.push_back(path);
  }
  return paths;
}

Graph Read(const Bytes& file, OpSet ops, const OnnxOptions& options) {
  ModelProto model = Parse(file);
  InlineFunctions(model);
  CheckSupport(model);
  JoinScalesToProducts(model.graph);
  std::vector<Bytes> unkept;
  std::vector<std::string> paths =
      FetchExternal(model.graph, options.folder, options.store,
                    options.external != nullptr ? *options.external : unkept);
  RecodeForeignTypes(model.graph, options.folder);
  const std::vector<OptionalInput> optional = FindOptionalInputs(model);
  Graph graph;
  try {
    graph = TranslateAtAnySizes(model, optional, ops, options);
  } catch (const Refusal&) {
    // A value that settles a shape cannot be left open.
    if (optional.empty()) throw;
    graph = TranslateAtAnySizes(model, {}, ops, options);
  }
  graph.file.paths = std::move(paths);
  return graph;
}

}  // namespace
}  // namespace onnx

// Writers put fields in order, so a model starts with its IR version, a small integer.
bool LooksLikeOnnx(std::span<const std::byte> file) {
  constexpr std::byte kKey{onnx::ModelField::kIrVersion << 3};
  return file.size() >= 2 && file[0] == kKey && file[1] > std::byte{0} && file[1] < std::byte{32};
}

Result<Graph> ReadOnnx(const Bytes& file, OpSet ops, const OnnxOptions& options) {
  try {
    return onnx::Read(file, ops, options);
  } catch (const onnx::Refusal& refusal) {
    return refusal.status;
  } catch (const std::bad_alloc&) {
    return OutOfMemory("the model does not fit into memory");
  }
}

std::vector<std::string_view> ReadableOnnxOps() {
  std::vector<std::string_view> names;
  for (const auto& entry : onnx::Translations()) names.push_back(entry.first);
  return names;
}

}  // namespace rondo
