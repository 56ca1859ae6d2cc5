#include <cstdlib>
#include <protozero/pbf_writer.hpp>
#include <set>

#include "loaders/onnx/fields.h"
#include "loaders/onnx/proto.h"

namespace rondo::onnx {
namespace {

// Messages are built as strings, because protozero's nested writers drop an empty message, and an
// empty shape is a scalar's.
class Message {
 public:
  void Int(std::uint32_t field, std::int64_t value) { Writer().add_int64(field, value); }
  void Float(std::uint32_t field, float value) { Writer().add_float(field, value); }
  void Text(std::uint32_t field, std::string_view text) {
    Writer().add_bytes(field, text.empty() ? "" : text.data(), text.size());
  }
  void Child(std::uint32_t field, const Message& child) { Text(field, child.bytes_); }

  std::span<const std::byte> bytes() const { return std::as_bytes(std::span(bytes_)); }

 private:
  protozero::pbf_writer Writer() { return protozero::pbf_writer(bytes_); }

  std::string bytes_;
};

Message Encode(const GraphProto& graph);

Message Encode(const KeyValue& entry) {
  Message message;
  message.Text(KeyValueField::kKey, entry.key);
  message.Text(KeyValueField::kValue, entry.value);
  return message;
}

Message Encode(const TensorProto& tensor) {
  Message message;
  for (const std::int64_t dim : tensor.dims) message.Int(TensorField::kDims, dim);
  message.Int(TensorField::kElementType, tensor.element_type);
  message.Text(TensorField::kName, tensor.name);
  for (const KeyValue& entry : tensor.external) {
    message.Child(TensorField::kExternal, Encode(entry));
  }
  for (const std::int64_t value : tensor.ints) message.Int(TensorField::kInt64s, value);
  if (tensor.is_external) {
    message.Int(TensorField::kLocation, 1);
  } else if (tensor.ints.empty()) {
    message.Text(TensorField::kRaw,
                 {reinterpret_cast<const char*>(tensor.raw.data()), tensor.raw.size()});
  }
  return message;
}

Message Encode(const ValueInfo& value) {
  Message tensor;
  tensor.Int(ValueField::kElementType, value.element_type);
  if (value.shape) {
    Message shape;
    for (const Dimension& dim : *value.shape) {
      Message dimension;
      if (dim.size >= 0) dimension.Int(ValueField::kDimensionSize, dim.size);
      if (!dim.name.empty()) dimension.Text(ValueField::kDimensionName, dim.name);
      shape.Child(ValueField::kDimension, dimension);
    }
    tensor.Child(ValueField::kTensorShape, shape);
  }
  Message type;
  type.Child(ValueField::kTensor, tensor);
  Message message;
  message.Text(ValueField::kName, value.name);
  message.Child(ValueField::kType, type);
  return message;
}

Message Encode(const Attribute& attribute) {
  const bool list = attribute.type >= AttributeType::kFloats;
  Message message;
  message.Text(AttributeField::kName, attribute.name);
  for (const float value : attribute.floats) {
    message.Float(list ? AttributeField::kFloats : AttributeField::kFloat, value);
  }
  for (const std::int64_t value : attribute.ints) {
    message.Int(list ? AttributeField::kInts : AttributeField::kInt, value);
  }
  for (const std::string& value : attribute.strings) {
    message.Text(list ? AttributeField::kStrings : AttributeField::kString, value);
  }
  for (const TensorProto& value : attribute.tensors) {
    message.Child(AttributeField::kTensor, Encode(value));
  }
  for (const GraphProto& value : attribute.graphs) {
    message.Child(AttributeField::kGraph, Encode(value));
  }
  if (!attribute.reference.empty()) message.Text(AttributeField::kReference, attribute.reference);
  message.Int(AttributeField::kType, static_cast<int>(attribute.type));
  return message;
}

Message Encode(const NodeProto& node) {
  Message message;
  for (const std::string& name : node.inputs) message.Text(NodeField::kInput, name);
  for (const std::string& name : node.outputs) message.Text(NodeField::kOutput, name);
  message.Text(NodeField::kOpType, node.op_type);
  for (const Attribute& attribute : node.attributes) {
    message.Child(NodeField::kAttribute, Encode(attribute));
  }
  if (!node.domain.empty()) message.Text(NodeField::kDomain, node.domain);
  return message;
}

Message Encode(const GraphProto& graph) {
  Message message;
  for (const NodeProto& node : graph.nodes) message.Child(GraphField::kNode, Encode(node));
  message.Text(GraphField::kName, graph.name);
  for (const TensorProto& tensor : graph.initializers) {
    message.Child(GraphField::kInitializer, Encode(tensor));
  }
  for (const ValueInfo& value : graph.inputs) message.Child(GraphField::kInput, Encode(value));
  for (const ValueInfo& value : graph.outputs) message.Child(GraphField::kOutput, Encode(value));
  return message;
}

Message EncodeOpset(const std::string& domain, std::int64_t version) {
  Message message;
  message.Text(OpsetField::kDomain, domain);
  message.Int(OpsetField::kVersion, version);
  return message;
}

Message Encode(const FunctionProto& function) {
  Message message;
  message.Text(FunctionField::kName, function.name);
  for (const std::string& name : function.inputs) message.Text(FunctionField::kInput, name);
  for (const std::string& name : function.outputs) message.Text(FunctionField::kOutput, name);
  for (const NodeProto& node : function.nodes) message.Child(FunctionField::kNode, Encode(node));
  message.Child(FunctionField::kOpset, EncodeOpset("", function.opset));
  message.Text(FunctionField::kDomain, function.domain);
  for (const Attribute& value : function.defaults)
    message.Child(FunctionField::kDefault, Encode(value));
  return message;
}

void CollectDomains(const GraphProto& graph, std::set<std::string>& domains) {
  for (const NodeProto& node : graph.nodes) {
    if (!node.domain.empty()) domains.insert(node.domain);
    for (const Attribute& attribute : node.attributes) {
      for (const GraphProto& inner : attribute.graphs) CollectDomains(inner, domains);
    }
  }
}

}  // namespace

std::vector<std::byte> Serialize(const ModelProto& model) {
  Message message;
  message.Int(ModelField::kIrVersion, model.ir_version);
  message.Text(ModelField::kProducer, "rondo");
  for (const KeyValue& entry : model.metadata) {
    if (entry.key == kDescriptionKey) {
      message.Text(ModelField::kDescription, entry.value);
    } else if (entry.key == kDomainKey) {
      message.Text(ModelField::kDomain, entry.value);
    } else if (entry.key == kVersionKey) {
      message.Int(ModelField::kVersion, std::strtoll(entry.value.c_str(), nullptr, 10));
    } else {
      message.Child(ModelField::kMetadata, Encode(entry));
    }
  }
  message.Child(ModelField::kGraph, Encode(model.graph));
  for (const FunctionProto& function : model.functions)
    message.Child(ModelField::kFunction, Encode(function));
  std::set<std::string> domains;
  CollectDomains(model.graph, domains);
  for (const std::string& domain : domains)
    message.Child(ModelField::kOpset, EncodeOpset(domain, 1));
  // Last, so that a file that is cut short anywhere is invalid.
  if (model.opset > 0) message.Child(ModelField::kOpset, EncodeOpset("", model.opset));
  return {message.bytes().begin(), message.bytes().end()};
}

Attribute IntAttribute(std::string name, std::int64_t value) {
  return {.name = std::move(name), .type = AttributeType::kInt, .ints = {value}};
}

Attribute IntsAttribute(std::string name, Int64s values) {
  return {.name = std::move(name), .type = AttributeType::kInts, .ints = std::move(values)};
}

Attribute FloatAttribute(std::string name, float value) {
  return {.name = std::move(name), .type = AttributeType::kFloat, .floats = {value}};
}

Attribute FloatsAttribute(std::string name, std::vector<float> values) {
  return {.name = std::move(name), .type = AttributeType::kFloats, .floats = std::move(values)};
}

Attribute StringAttribute(std::string name, std::string value) {
  return {.name = std::move(name), .type = AttributeType::kString, .strings = {std::move(value)}};
}

Attribute StringsAttribute(std::string name, std::vector<std::string> values) {
  return {.name = std::move(name), .type = AttributeType::kStrings, .strings = std::move(values)};
}

Attribute GraphAttribute(std::string name, GraphProto graph) {
  Attribute attribute{.name = std::move(name), .type = AttributeType::kGraph};
  attribute.graphs.push_back(std::move(graph));
  return attribute;
}

}  // namespace rondo::onnx
