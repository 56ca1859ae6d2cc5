#include <cstring>
#include <protozero/pbf_reader.hpp>

#include "base/limits.h"
#include "loaders/onnx/fields.h"
#include "loaders/onnx/proto.h"
#include "loaders/onnx/refusal.h"

namespace rondo::onnx {
namespace {

using protozero::pbf_wire_type;

// A cursor over a message's fields. protozero only asserts wire types, so this checks them.
class Fields {
 public:
  explicit Fields(std::span<const std::byte> bytes)
      : reader_(reinterpret_cast<const char*>(bytes.data()), bytes.size()) {}

  bool Next() { return reader_.next(); }
  std::uint32_t number() const { return reader_.tag(); }
  void Skip() { reader_.skip(); }

  std::span<const std::byte> View() {
    Expect(pbf_wire_type::length_delimited);
    const protozero::data_view view = reader_.get_view();
    return std::as_bytes(std::span(view.data(), view.size()));
  }
  Fields Message() { return Fields(View()); }
  std::string String() {
    Expect(pbf_wire_type::length_delimited);
    return reader_.get_string();
  }
  std::int64_t Int() {
    Expect(pbf_wire_type::varint);
    return reader_.get_int64();
  }

  // Lists of numbers come packed or one element a field.
  void AppendInts(Int64s& values) {
    if (!is_packed()) return values.push_back(Int());
    for (const std::int64_t value : reader_.get_packed_int64()) values.push_back(value);
  }
  void AppendFloats(std::vector<float>& values) {
    if (is_packed()) return AppendPacked(values);
    Expect(pbf_wire_type::fixed32);
    values.push_back(reader_.get_float());
  }
  void AppendDoubles(std::vector<double>& values) {
    if (is_packed()) return AppendPacked(values);
    Expect(pbf_wire_type::fixed64);
    values.push_back(reader_.get_double());
  }

 private:
  bool is_packed() const { return reader_.has_wire_type(pbf_wire_type::length_delimited); }

  void Expect(pbf_wire_type type) const {
    if (!reader_.has_wire_type(type)) throw protozero::unknown_pbf_wire_type_exception();
  }

  template <class T>
  void AppendPacked(std::vector<T>& values) {
    const std::span<const std::byte> bytes = View();
    if (bytes.size() % sizeof(T) != 0) throw protozero::invalid_length_exception();
    if (bytes.empty()) return;
    const std::size_t before = values.size();
    values.resize(before + bytes.size() / sizeof(T));
    std::memcpy(&values[before], bytes.data(), bytes.size());
  }

  protozero::pbf_reader reader_;
};

std::string CanonicalDomain(std::string domain) { return domain == "ai.onnx" ? "" : domain; }

KeyValue ParseKeyValue(Fields fields) {
  KeyValue entry;
  while (fields.Next()) {
    if (fields.number() == KeyValueField::kKey) {
      entry.key = fields.String();
    } else if (fields.number() == KeyValueField::kValue) {
      entry.value = fields.String();
    } else {
      fields.Skip();
    }
  }
  return entry;
}

TensorProto ParseTensor(Fields fields, const Bytes& file) {
  TensorProto tensor;
  std::vector<float> floats;
  std::vector<double> doubles;
  while (fields.Next()) {
    switch (fields.number()) {
      case TensorField::kDims:
        fields.AppendInts(tensor.dims);
        break;
      case TensorField::kElementType:
        tensor.element_type = static_cast<int>(fields.Int());
        break;
      case TensorField::kSegment:
        Refuse(Unsupported("tensors stored in segments are not supported"));
      case TensorField::kFloats:
        fields.AppendFloats(floats);
        break;
      case TensorField::kDoubles:
        fields.AppendDoubles(doubles);
        break;
      case TensorField::kInt32s:
      case TensorField::kInt64s:
        fields.AppendInts(tensor.ints);
        break;
      case TensorField::kName:
        tensor.name = fields.String();
        break;
      case TensorField::kRaw:
        tensor.raw = file.Slice(fields.View(), 1);
        break;
      case TensorField::kExternal:
        tensor.external.push_back(ParseKeyValue(fields.Message()));
        break;
      case TensorField::kLocation:
        tensor.is_external = fields.Int() != 0;
        break;
      default:
        fields.Skip();
    }
  }
  if (!floats.empty()) tensor.raw = Bytes::Copy(std::as_bytes(std::span(floats)));
  if (!doubles.empty()) tensor.raw = Bytes::Copy(std::as_bytes(std::span(doubles)));
  return tensor;
}

// Advances to the next field with this number.
bool Seek(Fields& fields, std::uint32_t number) {
  while (fields.Next()) {
    if (fields.number() == number) return true;
    fields.Skip();
  }
  return false;
}

Dimension ParseDimension(Fields fields) {
  Dimension dimension;
  while (fields.Next()) {
    if (fields.number() == ValueField::kDimensionSize) {
      dimension.size = fields.Int();
    } else if (fields.number() == ValueField::kDimensionName) {
      dimension.name = fields.String();
    } else {
      fields.Skip();
    }
  }
  return dimension;
}

void ParseType(Fields type, ValueInfo& value) {
  value.is_container = Fields(type).Next();
  if (!Seek(type, ValueField::kTensor)) return;
  value.is_container = false;
  for (Fields fields = type.Message(); fields.Next();) {
    if (fields.number() == ValueField::kElementType) {
      value.element_type = static_cast<int>(fields.Int());
    } else if (fields.number() == ValueField::kTensorShape) {
      value.shape.emplace();
      for (Fields shape = fields.Message(); Seek(shape, ValueField::kDimension);) {
        value.shape->push_back(ParseDimension(shape.Message()));
      }
    } else {
      fields.Skip();
    }
  }
}

ValueInfo ParseValueInfo(Fields fields) {
  ValueInfo value;
  while (fields.Next()) {
    if (fields.number() == ValueField::kName) {
      value.name = fields.String();
    } else if (fields.number() == ValueField::kType) {
      ParseType(fields.Message(), value);
    } else {
      fields.Skip();
    }
  }
  return value;
}

GraphProto ParseGraph(Fields fields, const Bytes& file, int depth);

Attribute ParseAttribute(Fields fields, const Bytes& file, int depth) {
  Attribute attribute;
  while (fields.Next()) {
    switch (fields.number()) {
      case AttributeField::kName:
        attribute.name = fields.String();
        break;
      case AttributeField::kType:
        attribute.type = static_cast<AttributeType>(fields.Int());
        break;
      case AttributeField::kReference:
        attribute.reference = fields.String();
        break;
      case AttributeField::kFloat:
      case AttributeField::kFloats:
        fields.AppendFloats(attribute.floats);
        break;
      case AttributeField::kInt:
      case AttributeField::kInts:
        fields.AppendInts(attribute.ints);
        break;
      case AttributeField::kString:
      case AttributeField::kStrings:
        attribute.strings.push_back(fields.String());
        break;
      case AttributeField::kTensor:
        attribute.tensors.push_back(ParseTensor(fields.Message(), file));
        break;
      case AttributeField::kGraph:
        attribute.graphs.push_back(ParseGraph(fields.Message(), file, depth + 1));
        break;
      default:
        fields.Skip();
    }
  }
  return attribute;
}

NodeProto ParseNode(Fields fields, const Bytes& file, int depth) {
  NodeProto node;
  while (fields.Next()) {
    switch (fields.number()) {
      case NodeField::kInput:
        node.inputs.push_back(fields.String());
        break;
      case NodeField::kOutput:
        node.outputs.push_back(fields.String());
        break;
      case NodeField::kOpType:
        node.op_type = fields.String();
        break;
      case NodeField::kAttribute:
        node.attributes.push_back(ParseAttribute(fields.Message(), file, depth));
        break;
      case NodeField::kOverload:
        node.overload = fields.String();
        break;
      case NodeField::kDomain:
        node.domain = CanonicalDomain(fields.String());
        break;
      default:
        fields.Skip();
    }
  }
  if (node.op_type.empty()) Refuse(InvalidFile("a node has no op type"));
  return node;
}

GraphProto ParseGraph(Fields fields, const Bytes& file, int depth) {
  if (depth > kMaxNesting) {
    Refuse(OutOfMemory("nesting is above the limit of %d (RONDO_MAX_NESTING)", kMaxNesting));
  }
  GraphProto graph;
  while (fields.Next()) {
    switch (fields.number()) {
      case GraphField::kNode:
        graph.nodes.push_back(ParseNode(fields.Message(), file, depth));
        break;
      case GraphField::kName:
        graph.name = fields.String();
        break;
      case GraphField::kInitializer:
        graph.initializers.push_back(ParseTensor(fields.Message(), file));
        break;
      case GraphField::kInput:
        graph.inputs.push_back(ParseValueInfo(fields.Message()));
        break;
      case GraphField::kOutput:
        graph.outputs.push_back(ParseValueInfo(fields.Message()));
        break;
      case GraphField::kSparseInitializer:
        Refuse(Unsupported("sparse initializers are not supported"));
      default:
        fields.Skip();
    }
  }
  return graph;
}

// Sets `opset` if this is the entry of the standard ops.
void ParseOpset(Fields fields, std::int64_t& opset) {
  std::string domain;
  std::int64_t version = 0;
  while (fields.Next()) {
    if (fields.number() == OpsetField::kDomain) {
      domain = CanonicalDomain(fields.String());
    } else if (fields.number() == OpsetField::kVersion) {
      version = fields.Int();
    } else {
      fields.Skip();
    }
  }
  if (domain.empty()) opset = version;
}

FunctionProto ParseFunction(Fields fields, const Bytes& file) {
  FunctionProto function;
  while (fields.Next()) {
    switch (fields.number()) {
      case FunctionField::kName:
        function.name = fields.String();
        break;
      case FunctionField::kInput:
        function.inputs.push_back(fields.String());
        break;
      case FunctionField::kOutput:
        function.outputs.push_back(fields.String());
        break;
      case FunctionField::kNode:
        function.nodes.push_back(ParseNode(fields.Message(), file, 0));
        break;
      case FunctionField::kOpset:
        ParseOpset(fields.Message(), function.opset);
        break;
      case FunctionField::kDomain:
        function.domain = CanonicalDomain(fields.String());
        break;
      case FunctionField::kDefault:
        function.defaults.push_back(ParseAttribute(fields.Message(), file, 0));
        break;
      case FunctionField::kOverload:
        function.overload = fields.String();
        break;
      default:
        fields.Skip();
    }
  }
  return function;
}

ModelProto ParseModel(const Bytes& file) {
  ModelProto model;
  const auto describe = [&](const char* key, std::string value) {
    if (!value.empty()) model.metadata.push_back({key, std::move(value)});
  };
  int graphs = 0;
  int opsets = 0;
  for (Fields fields(file.view()); fields.Next();) {
    switch (fields.number()) {
      case ModelField::kIrVersion:
        model.ir_version = fields.Int();
        break;
      case ModelField::kDomain:
        describe(kDomainKey, fields.String());
        break;
      case ModelField::kVersion:
        if (const std::int64_t version = fields.Int())
          describe(kVersionKey, std::to_string(version));
        break;
      case ModelField::kDescription:
        describe(kDescriptionKey, fields.String());
        break;
      case ModelField::kGraph:
        model.graph = ParseGraph(fields.Message(), file, 0);
        ++graphs;
        break;
      case ModelField::kOpset:
        ParseOpset(fields.Message(), model.opset);
        ++opsets;
        break;
      case ModelField::kFunction:
        model.functions.push_back(ParseFunction(fields.Message(), file));
        break;
      case ModelField::kMetadata:
        model.metadata.push_back(ParseKeyValue(fields.Message()));
        break;
      default:
        fields.Skip();
    }
  }
  if (graphs != 1 || opsets == 0) {
    Refuse(InvalidFile("the file is truncated or is no ONNX model: it has %s",
                       graphs == 0  ? "no graph"
                       : graphs > 1 ? "several graphs"
                                    : "no opset"));
  }
  return model;
}

}  // namespace

ModelProto Parse(const Bytes& file) {
  try {
    return ParseModel(file);
  } catch (const protozero::end_of_buffer_exception&) {
    Refuse(InvalidFile("the file is truncated or is no ONNX model: a field runs past its end"));
  } catch (const protozero::exception&) {
    Refuse(InvalidFile("the file is damaged or is no ONNX model: a field is malformed"));
  }
}

}  // namespace rondo::onnx
