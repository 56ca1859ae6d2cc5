// Emits ONNX nodes. Changes of layout are put off until a node reads the result, so that those
// that meet cancel, and those of constants are done here instead of in the file.

#ifndef RONDO_LOADERS_ONNX_NODE_WRITER_H_
#define RONDO_LOADERS_ONNX_NODE_WRITER_H_

#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "engine/graph.h"
#include "loaders/onnx/axis_map.h"
#include "loaders/onnx/proto.h"
#include "loaders/onnx/refusal.h"
#include "ops/attributes.h"
#include "ops/graph/links.h"

namespace rondo::onnx {

// A tensor of the file, or one that is yet to be put there. By default, an absent operand.
struct Value {
  // Its name in the file. For a constant, a key that is equal only for the same stored elements.
  std::string name;
  // A narrow one is widened when it is read.
  std::optional<Tensor> constant;
  std::vector<TensorId> sources;  // The graph's constants that `constant` is made of.
  // If set, the value is `name`, of this rank, rearranged.
  std::optional<AxisMap> map;
  int rank = 0;
  bool from_window = false;  // Whether `name` has the layout of a convolution's output.

  bool absent() const { return name.empty(); }
};

using Values = std::vector<Value>;

// The uint8 codes of an activation, and what they were made from.
struct ActivationCodes {
  Value source;
  Value codes;
  Value scale;
  Value zero_point;
};

class NodeWriter {
 public:
  // The constants in `verbatim` are stored as they are, and any other layout is made by nodes.
  NodeWriter(const Graph& graph, int opset, const std::set<TensorId>& verbatim);

  const Graph& graph() const { return graph_; }
  const Tensor& tensor(TensorId id) const { return graph_.tensors[id]; }
  int opset() const { return opset_; }

  Value Get(TensorId id);
  // As int64, which is what ONNX takes for sizes and most indices.
  Value GetLongs(TensorId id);
  // The integers of a constant. Refuses anything else.
  Int64s ConstantInts(TensorId id) const;
  // The node that writes a tensor, or null.
  const Node* Producer(TensorId id) const { return links_.writer(id); }
  // The one node that reads its elements, or null.
  const Node* SoleReader(TensorId id) const { return links_.sole_reader(id); }
  void Set(TensorId id, Value value);

  Value Op(const char* op_type, const Values& inputs, std::vector<Attribute> attributes = {});
  // An output that is not wanted is absent. `op_type` is as QualifiedType gives it.
  Values Ops(const char* op_type, const Values& inputs, const std::vector<bool>& wanted,
             std::vector<Attribute> attributes = {});

  // The next three serve write_quantized.h. `x` is such codes dequantised, in any layout.
  void SetCodes(const Value& x, ActivationCodes codes) { codes_[x.name] = std::move(codes); }
  const ActivationCodes* FindCodes(const Value& x) const;
  // The scale and the zero point of quantised codes, as scalars or vectors.
  static std::pair<Value, Value> GridOf(const Tensor& tensor);

  static Value Constant(Tensor tensor);
  static Value Longs(const Int64s& values);
  static Value Float(float value);
  Value Cast(const Value& x, DType type);
  Value Fill(const Value& dims, const Tensor& element);
  Value Rearrange(Value x, int rank, const AxisMap& map);
  Value Reshape(Value x, const Shape& shape);
  // To sizes that may be computed. `example` is a shape that they come to.
  Value ReshapeBy(const Value& x, const Value& dims, const Shape& example);
  // Takes blocks of `rows` rows in the given order.
  Value TakeRows(Value x, std::span<const int> blocks, int rows);
  Value Join(const Value& first, const Value& second);  // Along axis 0.

  // Puts the value into the file, if it is not there yet.
  std::string Name(const Value& value);
  std::string NewName(const std::string& hint);

  // Nodes go to the graph that was entered last, and initializers always to the main graph.
  void EnterSubgraph();
  GraphProto LeaveSubgraph();
  GraphProto& main() { return levels_.front().graph; }

  // The parameters that were stored more than once, in different layouts.
  std::set<TensorId> SplitParameters() const;

 private:
  struct Level {
    GraphProto graph;
    std::map<std::string, std::string> made;  // From a description of a value to its name.
  };

  const std::string* FindMade(const std::string& key) const;
  std::string Store(const Value& value);
  Value Widen(const Value& narrow, const Tensor& tensor);

  const Graph& graph_;
  int opset_;
  const std::set<TensorId>& verbatim_;
  Values values_;  // Indexed like the graph's tensors.
  Links links_;
  std::map<TensorId, std::string> parameter_names_;
  std::vector<Level> levels_;
  std::map<std::string, std::string> stored_;  // From a constant's key to its initializer.
  std::map<TensorId, int> layouts_;
  std::map<std::string, ActivationCodes> codes_;
  std::set<std::string> names_;
};

// Each returns one value per output of the node, or none if the op is not its to write.
Values WriteElementwise(NodeWriter& w, const Node& node);
Values WriteMovement(NodeWriter& w, const Node& node);
Values WriteLayer(NodeWriter& w, const Node& node);
Values WriteSpectral(NodeWriter& w, const Node& node);
Values WriteRecurrent(NodeWriter& w, const Node& node);
Values WriteControl(NodeWriter& w, const Node& node);

// Writes the block's nodes, and returns its outputs.
Values WriteBlock(NodeWriter& w, const Block& block, const Values& inputs);

}  // namespace rondo::onnx

#endif  // RONDO_LOADERS_ONNX_NODE_WRITER_H_
