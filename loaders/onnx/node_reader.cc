#include "loaders/onnx/node_reader.h"

#include <algorithm>
#include <queue>
#include <set>

#include "loaders/onnx/tensor_data.h"

namespace rondo::onnx {
namespace {

std::string DescribeNode(const NodeProto& node) {
  const auto named = std::find_if(node.outputs.begin(), node.outputs.end(),
                                  [](const std::string& name) { return !name.empty(); });
  return node.op_type + " node '" + (named == node.outputs.end() ? "" : *named) + "'";
}

// The nodes in an order in which they can run, which is the file's if that is one.
std::vector<int> SortNodes(const std::vector<NodeProto>& nodes) {
  const int count = static_cast<int>(nodes.size());
  std::unordered_map<std::string_view, int> producers;
  for (int i = 0; i < count; ++i) {
    for (const std::string& name : nodes[i].outputs) {
      if (!name.empty()) producers.emplace(name, i);
    }
  }
  std::vector<std::vector<int>> readers(count);
  std::vector<int> missing(count);
  std::priority_queue<int, std::vector<int>, std::greater<>> ready;
  for (int i = 0; i < count; ++i) {
    std::set<std::string_view> reads;
    CollectReads(nodes[i], reads);
    for (const std::string_view name : reads) {
      if (const auto producer = producers.find(name); producer != producers.end()) {
        readers[producer->second].push_back(i);
        ++missing[i];
      }
    }
    if (missing[i] == 0) ready.push(i);
  }
  std::vector<int> order;
  while (!ready.empty()) {
    order.push_back(ready.top());
    ready.pop();
    for (const int reader : readers[order.back()]) {
      if (--missing[reader] == 0) ready.push(reader);
    }
  }
  for (int i = 0; i < count; ++i) {
    if (missing[i] > 0)
      Refuse(InvalidFile("%s depends on a cycle", DescribeNode(nodes[i]).c_str()));
  }
  return order;
}

[[noreturn]] void RefuseAttribute(std::string_view name, const char* problem) {
  Refuse(InvalidFile("the attribute '%s' %s", std::string(name).c_str(), problem));
}

template <class T>
const T& Single(const std::vector<T>& values, std::string_view name) {
  if (values.size() != 1) RefuseAttribute(name, "does not hold one value");
  return values[0];
}

// The type that an op computes in when its data has this one. Our ops have no arithmetic on
// integers of 8 or 16 bits, but a wider result, cut down again, wraps around just as theirs would.
DType WorkingType(const std::string& op_type, DType type) {
  constexpr std::string_view kOnIntegers =
      " Abs Add Clip Div Equal Greater GreaterOrEqual Less LessOrEqual Max Min Mod Mul Neg "
      "ReduceMax ReduceMin Sign Sub TopK ";
  constexpr std::string_view kOnReals = " MaxPool Relu Resize ";
  if (type != DType::kInt8 && type != DType::kUInt8 && type != DType::kInt16) return type;
  const auto is_in = [&](std::string_view list) {
    return list.find(" " + op_type + " ") != list.npos;
  };
  return is_in(kOnIntegers) ? DType::kInt32 : is_in(kOnReals) ? DType::kFloat32 : type;
}

}  // namespace

void CollectReads(const NodeProto& node, std::set<std::string_view>& reads) {
  reads.insert(node.inputs.begin(), node.inputs.end());
  for (const Attribute& attribute : node.attributes) {
    for (const GraphProto& graph : attribute.graphs) {
      std::set<std::string_view> outer;
      for (const ValueInfo& output : graph.outputs) outer.insert(output.name);
      for (const NodeProto& inner : graph.nodes) CollectReads(inner, outer);
      for (const ValueInfo& input : graph.inputs) outer.erase(input.name);
      for (const TensorProto& initializer : graph.initializers) outer.erase(initializer.name);
      for (const NodeProto& inner : graph.nodes) {
        for (const std::string& name : inner.outputs) outer.erase(name);
      }
      reads.merge(outer);
    }
  }
}

const std::map<std::string_view, Translation>& Translations() {
  static const std::map<std::string_view, Translation> all = [] {
    std::map<std::string_view, Translation> map;
    for (const std::span<const Translation> table :
         {AttentionTranslations(), ControlTranslations(), FusedTranslations(),
          QuantizedTranslations(), RunningTranslations(), TranscendentalTranslations(),
          ElementwiseTranslations(), IndexingTranslations(), ProductTranslations(),
          RecurrentTranslations(), ReductionTranslations(), ResizeTranslations(),
          SequenceTranslations(), ShapeTranslations(), SpectralTranslations(),
          WindowTranslations()}) {
      for (const Translation& translation : table) map.emplace(translation.op_type, translation);
    }
    return map;
  }();
  return all;
}

GraphReader GraphReader::Nested() const {
  GraphReader nested(builder_, opset_, folder_);
  nested.outer_ = this;
  return nested;
}

void GraphReader::Bind(const std::string& name, TensorId id) { Bind(name, Stated{id}); }

void GraphReader::Bind(const std::string& name, Stated value) {
  if (!values_.emplace(name, std::move(value)).second)
    Refuse(InvalidFile("'%s' is defined twice", name.c_str()));
}

const Stated& GraphReader::Lookup(const std::string& name) const {
  const auto found = values_.find(name);
  if (found == values_.end()) {
    if (outer_ == nullptr) Refuse(InvalidFile("nothing defines '%s'", name.c_str()));
    return outer_->Lookup(name);
  }
  if (found->second.id == kNone) {
    Refuse(Unsupported("'%s' is an output of its op that is not supported", name.c_str()));
  }
  return found->second;
}

Ids GraphReader::Read(const GraphProto& graph, const std::set<std::string_view>& defaults) {
  for (const TensorProto& initializer : graph.initializers) {
    if (defaults.contains(initializer.name)) continue;
    builder_.set_name(initializer.name);
    Bind(initializer.name, StatedConstant(builder_, DecodeExactly(initializer, folder_)));
  }
  for (const int index : SortNodes(graph.nodes)) {
    try {
      ReadNode(graph.nodes[index]);
    } catch (const Refusal& refusal) {
      Refuse(WithContext(refusal.status, "%s", DescribeNode(graph.nodes[index]).c_str()));
    }
  }
  Ids outputs;
  for (const ValueInfo& output : graph.outputs) {
    if (output.name.empty()) Refuse(InvalidFile("an output has no name"));
    outputs.push_back(Lookup(output.name).id);
  }
  return outputs;
}

void GraphReader::ReadNode(const NodeProto& node) {
  std::vector<Stated> inputs;
  for (const std::string& name : node.inputs)
    inputs.push_back(name.empty() ? Stated() : Lookup(name));
  const auto named = std::find_if(node.outputs.begin(), node.outputs.end(),
                                  [](const std::string& name) { return !name.empty(); });
  builder_.set_name(named == node.outputs.end() ? "" : *named);

  const std::vector<Stated> outputs =
      ReadPrecisely(builder_, node, std::move(inputs), folder_,
                    [&](const Ids& ids) { return NodeReader(*this, node, ids).Translate(); });
  for (std::size_t i = 0; i < node.outputs.size(); ++i) {
    if (!node.outputs[i].empty()) Bind(node.outputs[i], i < outputs.size() ? outputs[i] : Stated());
  }
}

NodeReader::NodeReader(const GraphReader& graph, const NodeProto& node, Ids inputs)
    : graph_(graph), node_(node), inputs_(std::move(inputs)), read_(node.attributes.size()) {}

Ids NodeReader::Translate() {
  const Translation& translation = Translations().at(QualifiedType(node_));
  if (input_count() > translation.max_inputs)
    Refuse(
        InvalidFile("has %d inputs, but takes at most %d", input_count(), translation.max_inputs));
  Builder& b = graph_.builder();
  // An arm that the example does not take may have operands of no known type.
  const bool typed = OptionalInput(0) != kNone && b.HasExample(inputs_[0]);
  const DType type = typed ? b.Type(inputs_[0]) : DType::kFloat32;
  const DType working = WorkingType(op_type(), type);
  for (TensorId& id : inputs_) {
    if (working != type && id != kNone && b.Type(id) == type) id = b.Cast(id, working);
  }
  Ids outputs = translation.read(b, *this);
  RefuseUnreadAttributes();
  if (working != type && b.Type(outputs[0]) == working) outputs[0] = b.Cast(outputs[0], type);
  return outputs;
}

Ids NodeReader::As(std::string op_type, Ids inputs) {
  NodeProto other{.op_type = std::move(op_type), .outputs = node_.outputs, .opset = opset()};
  for (std::size_t i = 0; i < read_.size(); ++i) {
    if (!read_[i]) other.attributes.push_back(node_.attributes[i]);
    read_[i] = true;
  }
  return NodeReader(graph_, other, std::move(inputs)).Translate();
}

TensorId NodeReader::Call(std::string op_type, Ids inputs, std::vector<Attribute> attributes,
                          std::int64_t at_opset) const {
  const NodeProto other{.op_type = std::move(op_type),
                        .attributes = std::move(attributes),
                        .opset = at_opset > 0 ? at_opset : opset()};
  return NodeReader(graph_, other, std::move(inputs)).Translate()[0];
}

TensorId NodeReader::Input(int index) const {
  if (OptionalInput(index) == kNone) Refuse(InvalidFile("lacks input %d", index));
  return inputs_[index];
}

Ids NodeReader::Inputs() const {
  Ids inputs = {Input(0)};
  for (int i = 1; i < input_count(); ++i) inputs.push_back(Input(i));
  return inputs;
}

bool NodeReader::Has(std::string_view name) const {
  return std::any_of(node_.attributes.begin(), node_.attributes.end(),
                     [&](const Attribute& attribute) { return attribute.name == name; });
}

const Attribute* NodeReader::Find(std::string_view name, AttributeType type) {
  for (std::size_t i = 0; i < read_.size(); ++i) {
    const Attribute& attribute = node_.attributes[i];
    if (attribute.name != name) continue;
    if (attribute.type != type) RefuseAttribute(name, "has the wrong type");
    read_[i] = true;
    return &attribute;
  }
  return nullptr;
}

// Writers that follow proto3 leave out a value of zero.
std::int64_t NodeReader::Int(std::string_view name, std::optional<std::int64_t> fallback) {
  const Attribute* attribute = Find(name, AttributeType::kInt);
  if (attribute != nullptr) return attribute->ints.empty() ? 0 : Single(attribute->ints, name);
  if (!fallback) RefuseAttribute(name, "is missing");
  return *fallback;
}

float NodeReader::Float(std::string_view name, float fallback) {
  const Attribute* attribute = Find(name, AttributeType::kFloat);
  if (attribute == nullptr) return fallback;
  return attribute->floats.empty() ? 0 : Single(attribute->floats, name);
}

std::string NodeReader::String(std::string_view name, std::string_view fallback) {
  const Attribute* attribute = Find(name, AttributeType::kString);
  if (attribute == nullptr) return std::string(fallback);
  return attribute->strings.empty() ? "" : Single(attribute->strings, name);
}

Int64s NodeReader::Ints(std::string_view name) {
  const Attribute* attribute = Find(name, AttributeType::kInts);
  return attribute == nullptr ? Int64s() : attribute->ints;
}

std::vector<float> NodeReader::Floats(std::string_view name) {
  const Attribute* attribute = Find(name, AttributeType::kFloats);
  return attribute == nullptr ? std::vector<float>() : attribute->floats;
}

std::vector<std::string> NodeReader::Strings(std::string_view name) {
  const Attribute* attribute = Find(name, AttributeType::kStrings);
  return attribute == nullptr ? std::vector<std::string>() : attribute->strings;
}

Tensor NodeReader::TensorValue(std::string_view name) {
  const Attribute* attribute = Find(name, AttributeType::kTensor);
  if (attribute == nullptr) RefuseAttribute(name, "is missing");
  Tensor tensor = DecodeTensor(Single(attribute->tensors, name), graph_.folder());
  if (HasOutput(0)) tensor.name = node_.outputs[0];
  return tensor;
}

const GraphProto& NodeReader::Subgraph(std::string_view name) {
  const Attribute* attribute = Find(name, AttributeType::kGraph);
  if (attribute == nullptr) RefuseAttribute(name, "is missing");
  return Single(attribute->graphs, name);
}

int NodeReader::Axis(int rank, std::optional<std::int64_t> fallback) {
  return Require(ResolveAxis(Int("axis", fallback), rank));
}

TensorId NodeReader::InputOrInts(int index, std::string_view name) {
  if (OptionalInput(index) != kNone || !Has(name)) return OptionalInput(index);
  return graph_.builder().Longs(Ints(name));
}

std::vector<int> NodeReader::Axes(TensorId axes, int rank) const {
  const Builder& b = graph_.builder();
  if (!IsIndex(b.Type(axes))) Refuse(InvalidFile("its axes are %s", NameOf(b.Type(axes))));
  if (!b.HasFixedValue(axes)) Refuse(Unsupported("its axes depend on the model's inputs"));
  std::vector<int> resolved;
  for (const std::int64_t entry : IntsOf(b.Example(axes))) {
    const int axis = Require(ResolveAxis(entry, rank));
    if (std::count(resolved.begin(), resolved.end(), axis) > 0) {
      Refuse(InvalidFile("names axis %d twice", axis));
    }
    resolved.push_back(axis);
  }
  return resolved;
}

void NodeReader::ExpectInt(std::string_view name, std::int64_t value) {
  if (const std::int64_t found = Int(name, value); found != value) {
    Refuse(Unsupported("%s=%s is not supported", std::string(name).c_str(),
                       std::to_string(found).c_str()));
  }
}

void NodeReader::Disregard(std::string_view name) {
  for (std::size_t i = 0; i < read_.size(); ++i) {
    if (node_.attributes[i].name == name) read_[i] = true;
  }
}

void NodeReader::RefuseUnreadAttributes() const {
  for (std::size_t i = 0; i < read_.size(); ++i) {
    if (read_[i]) continue;
    Refuse(Unsupported("the attribute '%s' is not supported", node_.attributes[i].name.c_str()));
  }
}

}  // namespace rondo::onnx
