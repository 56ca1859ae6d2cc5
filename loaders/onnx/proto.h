// The messages of an ONNX file, reduced to the fields that carry meaning, and their wire format.

#ifndef RONDO_LOADERS_ONNX_PROTO_H_
#define RONDO_LOADERS_ONNX_PROTO_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "engine/tensor.h"

namespace rondo::onnx {

using Int64s = std::vector<std::int64_t>;

struct KeyValue {
  std::string key;
  std::string value;
};

struct TensorProto {
  std::string name;
  int element_type = 0;
  Int64s dims;
  // The elements are in one of these four. `raw` also takes the float and double lists.
  Bytes raw;
  Int64s ints;
  bool is_external = false;
  std::vector<KeyValue> external;
};

struct Dimension {
  std::int64_t size = -1;  // Negative if dynamic.
  std::string name;
};

struct ValueInfo {
  std::string name;
  int element_type = 0;                         // 0 if it is not declared.
  std::optional<std::vector<Dimension>> shape;  // Absent if even the rank is unknown.
  bool is_container = false;                    // Declared to be a sequence, a map or the like.
};

enum class AttributeType : int {
  kFloat = 1,
  kInt = 2,
  kString = 3,
  kTensor = 4,
  kGraph = 5,
  kFloats = 6,
  kInts = 7,
  kStrings = 8,
};

struct GraphProto;

// A single value is a list of one.
struct Attribute {
  std::string name;
  AttributeType type = {};
  std::vector<float> floats;
  Int64s ints;
  std::vector<std::string> strings;
  std::vector<TensorProto> tensors;
  std::vector<GraphProto> graphs;
  std::string reference;  // In a function, the attribute of the call whose value this one takes.
};

struct NodeProto {
  std::string op_type;
  std::vector<std::string> inputs;  // An empty name is an absent operand.
  std::vector<std::string> outputs;
  std::vector<Attribute> attributes;
  std::string domain;      // Empty for the standard ops.
  std::string overload;    // Tells apart functions of one name.
  std::int64_t opset = 0;  // That of the function that it comes from. 0 stands for the model's.
};

inline constexpr char kOnnxRuntimeDomain[] = "com.microsoft";

// "Relu", or "com.microsoft.FusedConv".
inline std::string QualifiedType(const NodeProto& node) {
  return node.domain.empty() ? node.op_type : node.domain + "." + node.op_type;
}

struct GraphProto {
  std::string name;
  std::vector<ValueInfo> inputs;
  std::vector<ValueInfo> outputs;
  std::vector<TensorProto> initializers;
  std::vector<NodeProto> nodes;
};

struct FunctionProto {
  std::string domain;
  std::string name;
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::vector<NodeProto> nodes;
  std::vector<Attribute> defaults;
  std::string overload;
  std::int64_t opset = 0;
};

struct ModelProto {
  std::int64_t ir_version = 0;
  std::int64_t opset = 0;  // Of the standard ops, or 0 if it names other domains only.
  GraphProto graph;
  // With the model's description, domain and version under the keys below.
  std::vector<KeyValue> metadata;
  std::vector<FunctionProto> functions;
};

inline constexpr char kDescriptionKey[] = "onnx.doc_string";
inline constexpr char kDomainKey[] = "onnx.domain";
inline constexpr char kVersionKey[] = "onnx.model_version";

// The tensors share `file`. Throws a Refusal.
ModelProto Parse(const Bytes& file);
std::vector<std::byte> Serialize(const ModelProto& model);

Attribute IntAttribute(std::string name, std::int64_t value);
Attribute IntsAttribute(std::string name, Int64s values);
Attribute FloatAttribute(std::string name, float value);
Attribute FloatsAttribute(std::string name, std::vector<float> values);
Attribute StringAttribute(std::string name, std::string value);
Attribute StringsAttribute(std::string name, std::vector<std::string> values);
Attribute GraphAttribute(std::string name, GraphProto graph);

}  // namespace rondo::onnx

#endif  // RONDO_LOADERS_ONNX_PROTO_H_
