#include "loaders/onnx/node_writer.h"

#include <algorithm>

#include "loaders/onnx/tensor_data.h"
#include "ops/common/element.h"

namespace rondo::onnx {
namespace {

template <class Range>
std::string Listed(const Range& numbers) {
  std::string text = "[";
  for (const auto number : numbers) text += std::to_string(number) + ",";
  return text + "]";
}

bool IsPerAxis(const Tensor& tensor) {
  return tensor.quantization != nullptr && tensor.quantization->scales.size() > 1;
}

// Runs of `run` bytes, from these offsets in runs.
Bytes Picked(const Bytes& data, const std::vector<int>& offsets, std::size_t run) {
  std::vector<std::byte> bytes;
  bytes.reserve(offsets.size() * run);
  for (const int offset : offsets) {
    bytes.insert(bytes.end(), data.data() + offset * run, data.data() + (offset + 1) * run);
  }
  return Bytes::Own(std::move(bytes));
}

Tensor Rearranged(Tensor tensor, const AxisMap& map) {
  const Shape strides = StridesOf(tensor.shape);
  Shape shape;
  std::vector<int> offsets = {0};
  for (const int axis : map) {
    shape.push_back(axis == kNewAxis ? 1 : tensor.shape[axis]);
    if (axis == kNewAxis) continue;
    std::vector<int> finer;
    for (const int offset : offsets) {
      for (int i = 0; i < shape.back(); ++i) finer.push_back(offset + i * strides[axis]);
    }
    offsets = std::move(finer);
  }
  if (IsPerAxis(tensor)) {
    Quantization turned = *tensor.quantization;
    turned.axis = static_cast<int>(std::find(map.begin(), map.end(), turned.axis) - map.begin());
    tensor.quantization = std::make_shared<Quantization>(std::move(turned));
  }
  tensor.data = Picked(tensor.data, offsets, SizeOf(tensor.type));
  tensor.shape = shape;
  return tensor;
}

// Runtimes join a layer with its DequantizeLinear nodes, and then take an int32 bias's scale to be
// that of the products, which training may have changed. They quantise a float32 one themselves.
Tensor WidenedBias(const Tensor& codes) {
  const Quantization& grid = *codes.quantization;
  const int run = IsPerAxis(codes) ? StridesOf(codes.shape)[grid.axis] : 1;
  std::vector<float> values;
  for (const std::int64_t code : IntsOf(codes)) {
    const std::size_t channel = values.size() / run % grid.scales.size();
    values.push_back(grid.scales[channel] * static_cast<float>(code - grid.zero_points[channel]));
  }
  return MakeConstant(codes.shape, values);
}

}  // namespace

NodeWriter::NodeWriter(const Graph& graph, int opset, const std::set<TensorId>& verbatim)
    : graph_(graph),
      opset_(opset),
      verbatim_(verbatim),
      values_(graph.tensors.size()),
      links_(graph),
      levels_(1) {
  for (const Parameter& parameter : graph.parameters) {
    parameter_names_[parameter.tensor] = parameter.name;
  }
  for (const Port& port : graph.file.inputs) names_.insert(port.name);
  for (const Port& port : graph.file.outputs) names_.insert(port.name);
  for (const Variable& variable : graph.variables) names_.insert(variable.name);
}

Value NodeWriter::Get(TensorId id) {
  if (id == kNone) return {};
  if (!tensor(id).is_constant()) return values_[id];
  // Equal constants are stored once, unless they may be weights.
  const bool plain = tensor(id).quantization == nullptr && !parameter_names_.contains(id) &&
                     (tensor(id).type > DType::kBFloat16 || tensor(id).shape.rank() == 0);
  if (plain) return Constant(tensor(id));
  const Value value = {"#" + std::to_string(id), tensor(id), {id}};
  return verbatim_.contains(id) ? Value{Name(value)} : value;
}

Value NodeWriter::GetLongs(TensorId id) {
  if (tensor(id).is_constant()) return Constant(MakeConstant(tensor(id).shape, IntsOf(tensor(id))));
  return tensor(id).type == DType::kInt64 ? Get(id) : Cast(Get(id), DType::kInt64);
}

Int64s NodeWriter::ConstantInts(TensorId id) const {
  if (!tensor(id).is_constant())
    Refuse(Unsupported("ONNX needs its axes and bounds to be constants"));
  return IntsOf(tensor(id));
}

void NodeWriter::Set(TensorId id, Value value) {
  if (id != kNone) values_[id] = std::move(value);
}

Value NodeWriter::Op(const char* op_type, const Values& inputs, std::vector<Attribute> attributes) {
  return Ops(op_type, inputs, {true}, std::move(attributes))[0];
}

Values NodeWriter::Ops(const char* op_type, const Values& inputs, const std::vector<bool>& wanted,
                       std::vector<Attribute> attributes) {
  NodeProto node{.op_type = op_type, .attributes = std::move(attributes)};
  if (const std::size_t dot = node.op_type.rfind('.'); dot != std::string::npos) {
    node.domain = node.op_type.substr(0, dot);
    node.op_type.erase(0, dot + 1);
  }
  for (const Value& input : inputs) node.inputs.push_back(Name(input));
  Values outputs;
  for (const bool is_wanted : wanted) {
    outputs.push_back({node.outputs.emplace_back(is_wanted ? NewName("") : "")});
  }
  for (std::vector<std::string>* names : {&node.inputs, &node.outputs}) {
    while (!names->empty() && names->back().empty()) names->pop_back();
  }
  levels_.back().graph.nodes.push_back(std::move(node));
  return outputs;
}

Value NodeWriter::Constant(Tensor tensor) {
  std::string key = Describe(tensor);
  if (tensor.data.size() > 0) {
    key.append(reinterpret_cast<const char*>(tensor.data.data()), tensor.data.size());
  }
  return {std::move(key), std::move(tensor)};
}

Value NodeWriter::Longs(const Int64s& values) {
  return Constant(MakeConstant({static_cast<int>(values.size())}, values));
}

Value NodeWriter::Float(float value) { return Constant(MakeConstant<float>({}, {value})); }

Value NodeWriter::Cast(const Value& x, DType type) {
  return Op("Cast", {x}, {IntAttribute("to", EncodeType(type))});
}

Value NodeWriter::Fill(const Value& dims, const Tensor& element) {
  Attribute value{.name = "value", .type = AttributeType::kTensor};
  value.tensors.push_back(EncodeTensor("", MakeConstant(element.type, {1}, element.data)));
  return Op("ConstantOfShape", {dims}, {value});
}

Value NodeWriter::Rearrange(Value x, int rank, const AxisMap& map) {
  if (x.absent()) return x;
  if (!x.map) x.rank = rank;
  x.map = x.map ? Compose(*x.map, map) : map;
  if (x.map == IdentityMap(x.rank)) x.map.reset();
  return x;
}

// Without allowzero, a 0 in the shape would keep the size of that axis.
Value NodeWriter::ReshapeBy(const Value& x, const Value& dims, const Shape& example) {
  if (example.size() > 0) return Op("Reshape", {x, dims});
  return Op("Reshape", {x, dims}, {IntAttribute("allowzero", 1)});
}

Value NodeWriter::Reshape(Value x, const Shape& shape) {
  if (!x.constant || IsPerAxis(*x.constant))
    return ReshapeBy(x, Longs({shape.begin(), shape.end()}), shape);
  Tensor tensor = x.map ? Rearranged(*x.constant, *x.map) : *x.constant;
  tensor.shape = shape;
  return {x.name + Listed(x.map.value_or(AxisMap())) + "as" + Listed(shape), tensor, x.sources};
}

Value NodeWriter::TakeRows(Value x, std::span<const int> blocks, int rows) {
  if (x.absent()) return x;
  if (!x.constant || x.map || IsPerAxis(*x.constant)) {
    Int64s indices;
    for (const int block : blocks) {
      for (int row = 0; row < rows; ++row) indices.push_back(block * rows + row);
    }
    return Op("Gather", {x, Longs(indices)});
  }
  Bytes& data = x.constant->data;
  data = Picked(data, {blocks.begin(), blocks.end()}, data.size() / blocks.size());
  x.name += "rows" + Listed(blocks);
  return x;
}

Value NodeWriter::Join(const Value& first, const Value& second) {
  const auto is_plain = [](const Value& x) {
    return x.constant && !x.map && x.constant->quantization == nullptr;
  };
  if (!is_plain(first) || !is_plain(second) || first.constant->type != second.constant->type) {
    return Op("Concat", {first, second}, {IntAttribute("axis", 0)});
  }
  Value joined = {"(" + first.name + "+" + second.name + ")", first.constant};
  std::vector<std::byte> bytes;
  for (const Value* part : {&first, &second}) {
    const std::span<const std::byte> data = part->constant->data.view();
    bytes.insert(bytes.end(), data.begin(), data.end());
    joined.sources.insert(joined.sources.end(), part->sources.begin(), part->sources.end());
  }
  joined.constant->data = Bytes::Own(std::move(bytes));
  joined.constant->shape[0] += second.constant->shape[0];
  return joined;
}

const std::string* NodeWriter::FindMade(const std::string& key) const {
  for (const Level& level : levels_) {
    if (const auto found = level.made.find(key); found != level.made.end()) return &found->second;
  }
  return nullptr;
}

std::string NodeWriter::Name(const Value& value) {
  if (value.constant) return Store(value);
  if (!value.map) return value.name;
  const std::string key = Listed(*value.map) + value.name;
  if (const std::string* name = FindMade(key)) return *name;
  const AxisSteps steps = Decompose(*value.map, value.rank);
  const auto longs = [](const std::vector<int>& axes) { return Int64s(axes.begin(), axes.end()); };
  Value x = {value.name};
  if (!steps.squeeze.empty()) x = Op("Squeeze", {x, Longs(longs(steps.squeeze))});
  if (!steps.transpose.empty()) {
    x = Op("Transpose", {x}, {IntsAttribute("perm", longs(steps.transpose))});
  }
  if (!steps.unsqueeze.empty()) x = Op("Unsqueeze", {x, Longs(longs(steps.unsqueeze))});
  return levels_.back().made[key] = x.name;
}

std::string NodeWriter::Store(const Value& value) {
  const std::string key =
      "=" + Listed(value.map.value_or(AxisMap{value.constant->shape.rank()})) + value.name;
  if (const std::string* name = FindMade(key)) return *name;
  Tensor tensor = value.map ? Rearranged(*value.constant, *value.map) : *value.constant;
  if (tensor.type == DType::kInt32 && tensor.quantization != nullptr) tensor = WidenedBias(tensor);
  const auto [entry, added] = stored_.try_emplace(key);
  if (added) {
    std::string hint;
    for (const TensorId source : value.sources) {
      ++layouts_[source];
      if (hint.empty() && parameter_names_.contains(source)) hint = parameter_names_[source];
    }
    // Any other constant keeps its name, by which it can be trained again.
    if (hint.empty() && value.sources.size() == 1) hint = graph_.tensors[value.sources[0]].name;
    entry->second = NewName(hint);
    main().initializers.push_back(EncodeTensor(entry->second, tensor));
  }
  const std::string name = Widen({entry->second}, tensor).name;
  return levels_.back().made[key] = name;
}

Value NodeWriter::Widen(const Value& narrow, const Tensor& tensor) {
  if (IsHalf(tensor.type)) return Cast(narrow, DType::kFloat32);
  if (tensor.quantization == nullptr) return narrow;
  const auto [scales, zero_points] = GridOf(tensor);
  return Op("DequantizeLinear", {narrow, scales, zero_points},
            {IntAttribute("axis", tensor.quantization->axis)});
}

const ActivationCodes* NodeWriter::FindCodes(const Value& x) const {
  const auto found = codes_.find(x.name);
  return found == codes_.end() ? nullptr : &found->second;
}

std::pair<Value, Value> NodeWriter::GridOf(const Tensor& tensor) {
  const Quantization& grid = *tensor.quantization;
  const Shape shape = IsPerAxis(tensor) ? Shape{static_cast<int>(grid.scales.size())} : Shape{};
  std::vector<std::byte> zero_points;
  for (const int& zero_point : grid.zero_points) {
    const auto low_bytes = std::as_bytes(std::span(&zero_point, 1)).first(SizeOf(tensor.type));
    zero_points.insert(zero_points.end(), low_bytes.begin(), low_bytes.end());
  }
  return {Constant(MakeConstant(shape, grid.scales)),
          Constant(MakeConstant(tensor.type, shape, Bytes::Own(std::move(zero_points))))};
}

std::string NodeWriter::NewName(const std::string& hint) {
  std::string name = hint;
  for (std::size_t number = names_.size(); name.empty() || !names_.insert(name).second; ++number) {
    name = hint + "_" + std::to_string(number);
  }
  return name;
}

void NodeWriter::EnterSubgraph() { levels_.emplace_back().graph.name = NewName("subgraph"); }

GraphProto NodeWriter::LeaveSubgraph() {
  GraphProto graph = std::move(levels_.back().graph);
  levels_.pop_back();
  return graph;
}

std::set<TensorId> NodeWriter::SplitParameters() const {
  std::set<TensorId> split;
  for (const auto& [id, count] : layouts_) {
    if (count > 1 && parameter_names_.contains(id)) split.insert(id);
  }
  return split;
}

}  // namespace rondo::onnx
