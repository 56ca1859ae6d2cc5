// Translating one ONNX graph, node by node.

#ifndef RONDO_LOADERS_ONNX_NODE_READER_H_
#define RONDO_LOADERS_ONNX_NODE_READER_H_

#include <set>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "loaders/onnx/builder.h"
#include "loaders/onnx/precision.h"

namespace rondo::onnx {

// The names of one ONNX graph, which can see those of the graphs around it.
class GraphReader {
 public:
  GraphReader(Builder& builder, std::int64_t opset, const std::string& folder)
      : builder_(builder), opset_(opset), folder_(folder) {}

  // For a subgraph.
  GraphReader Nested() const;
  void Bind(const std::string& name, TensorId id);
  // Translates the graph, whose inputs are bound, into the builder's current block. Returns its
  // outputs. The initializers in `defaults` are those of inputs, and so are not read.
  Ids Read(const GraphProto& graph, const std::set<std::string_view>& defaults = {});

  Builder& builder() const { return builder_; }
  std::int64_t opset() const { return opset_; }
  const std::string& folder() const { return folder_; }

 private:
  void Bind(const std::string& name, Stated value);
  const Stated& Lookup(const std::string& name) const;
  void ReadNode(const NodeProto& node);

  Builder& builder_;
  std::int64_t opset_;
  const std::string& folder_;
  const GraphReader* outer_ = nullptr;
  std::unordered_map<std::string, Stated> values_;  // kNone for an output that we do not make.
};

// One node's operands and attributes. An attribute that its translation never asks for is refused.
class NodeReader {
 public:
  NodeReader(const GraphReader& graph, const NodeProto& node, Ids inputs);

  const GraphReader& graph() const { return graph_; }
  std::int64_t opset() const { return node_.opset > 0 ? node_.opset : graph_.opset(); }
  const std::string& op_type() const { return node_.op_type; }

  int input_count() const { return static_cast<int>(inputs_.size()); }
  TensorId Input(int index) const;
  TensorId OptionalInput(int index) const { return index < input_count() ? inputs_[index] : kNone; }
  Ids Inputs() const;
  int output_count() const { return static_cast<int>(node_.outputs.size()); }
  bool HasOutput(int index) const {
    return index < output_count() && !node_.outputs[index].empty();
  }

  bool Has(std::string_view name) const;
  // Without a fallback, the attribute is required.
  std::int64_t Int(std::string_view name, std::optional<std::int64_t> fallback = std::nullopt);
  bool Flag(std::string_view name, bool fallback = false) { return Int(name, fallback) != 0; }
  float Float(std::string_view name, float fallback);
  std::string String(std::string_view name, std::string_view fallback);
  // Empty if absent.
  Int64s Ints(std::string_view name);
  std::vector<float> Floats(std::string_view name);
  std::vector<std::string> Strings(std::string_view name);
  Tensor TensorValue(std::string_view name);
  const GraphProto& Subgraph(std::string_view name);

  // An attribute as an axis in [0, rank).
  int Axis(int rank, std::optional<std::int64_t> fallback);
  // An int64 operand that older opsets have as an attribute. kNone if it is neither.
  TensorId InputOrInts(int index, std::string_view name);
  // The distinct axes in [0, rank) that a tensor lists. They may not change with a dynamic axis.
  std::vector<int> Axes(TensorId axes, int rank) const;
  // Refuses any value but this one.
  void ExpectInt(std::string_view name, std::int64_t value);
  // For an attribute that cannot change the result.
  void Disregard(std::string_view name);
  void RefuseUnreadAttributes() const;

  // The node's outputs, or only the first of them.
  Ids Translate();
  // Translates a standard op in this node's place, with the attributes that are unread so far.
  Ids As(std::string op_type, Ids inputs);
  // The first output of a standard op with these attributes. An opset of 0 is this node's.
  TensorId Call(std::string op_type, Ids inputs, std::vector<Attribute> attributes = {},
                std::int64_t at_opset = 0) const;

 private:
  const Attribute* Find(std::string_view name, AttributeType type);

  const GraphReader& graph_;
  const NodeProto& node_;
  Ids inputs_;
  std::vector<bool> read_;
};

struct Translation {
  std::string_view op_type;  // As QualifiedType gives it.
  int max_inputs;
  // Returns the node's outputs, or only the first of them.
  Ids (*read)(Builder& b, NodeReader& node);
};

inline constexpr int kAnyCount = INT32_MAX;

// Each comes from the file of its name.
std::span<const Translation> AttentionTranslations();
std::span<const Translation> ControlTranslations();
std::span<const Translation> ElementwiseTranslations();
std::span<const Translation> FusedTranslations();
std::span<const Translation> IndexingTranslations();
std::span<const Translation> ProductTranslations();
std::span<const Translation> QuantizedTranslations();
std::span<const Translation> RecurrentTranslations();
std::span<const Translation> ReductionTranslations();
std::span<const Translation> ResizeTranslations();
std::span<const Translation> RunningTranslations();
std::span<const Translation> SequenceTranslations();
std::span<const Translation> ShapeTranslations();
std::span<const Translation> TranscendentalTranslations();
std::span<const Translation> SpectralTranslations();
std::span<const Translation> WindowTranslations();

// Whether x holds the complex results of a Fourier transform, perhaps rearranged
// (read_spectral.cc).
bool IsSpectrum(const Builder& b, TensorId x);

// For loops that append to a sequence (read_sequence.cc).
TensorId EmptySequence(Builder& b);
TensorId JoinSequences(Builder& b, TensorId first, TensorId second);

// Adds the names that a node reads, also from within its subgraphs.
void CollectReads(const NodeProto& node, std::set<std::string_view>& reads);

// All translations, by op type.
const std::map<std::string_view, Translation>& Translations();

}  // namespace rondo::onnx

#endif  // RONDO_LOADERS_ONNX_NODE_READER_H_
