// A canonical graph as a listing and as a drawing.

#include <map>

#include "base/error.h"
#include "ops/attributes.h"
#include "ops/merged_activation.h"
#include "rondo/inspect.h"
#include "sdk/model_access.h"

namespace rondo {
namespace {

std::string TypeOf(const Tensor& tensor) { return TypeText(InfoOf("", tensor)); }

// So that a name from a file can neither start a line nor drive a terminal.
std::string WithoutControls(const std::string& name) {
  std::string text;
  for (const unsigned char c : name)
    text += c < 0x20 || c == 0x7f ? Format("\\x%02x", c) : std::string(1, static_cast<char>(c));
  return text;
}

const char* ActivationName(const Activation& activation) {
  constexpr const char* kNames[] = {
      "linear",     "sigmoid",          "tanh",        "relu", "hard sigmoid", "clamp",   "affine",
      "leaky relu", "thresholded relu", "scaled tanh", "elu",  "softsign",     "softplus"};
  return kNames[static_cast<int>(activation.kind)];
}

// What sets a node apart from the usual one of its op.
std::string DetailsOf(const Graph& graph, const Node& node) {
  if (const std::optional<MergedActivation> merged = MergedActivationOf({graph.tensors, node})) {
    std::string text;
    for (const OpCode op : {merged->clamp, merged->function.op}) {
      if (op != kNoOp) text += Format(text.empty() ? "table of %s" : " then %s", NameOf(op));
    }
    return text;
  }
  if (node.op == OpCode::kScan) {
    const auto scan = node.attributes.as<ScanAttributes>();
    return Format("%d carried, %d scanned%s", scan.carried, scan.scanned,
                  scan.reverse ? ", reverse" : "");
  }
  if (!IsRecurrent(node.op)) return "";
  const auto attributes = node.attributes.as<RecurrentAttributes>();
  const RecurrentAttributes usual;
  std::string text =
      Format("%d units", graph.tensors[node.inputs[RecurrentInput::kRecurrentWeights]].shape[1]);
  if (node.op == OpCode::kGru && !attributes.reset_after) text += ", reset before";
  if (attributes.reverse) text += ", reverse";
  if (node.op != OpCode::kRnn && attributes.gate != usual.gate)
    text += Format(", %s gates", ActivationName(attributes.gate));
  if (attributes.candidate != usual.candidate)
    text += Format(", %s", ActivationName(attributes.candidate));
  if (node.input(RecurrentInput::kMask) != kNone || node.input(RecurrentInput::kLengths) != kNone)
    text += ", masked";
  return text;
}

class Lister {
 public:
  explicit Lister(const Graph& graph) : graph_(graph) {
    for (const Parameter& parameter : graph.parameters)
      names_[parameter.tensor] = WithoutControls(parameter.name);
  }

  std::string List(const Block& block, const std::string& indent) {
    std::string text = indent + "takes " + Join(block.inputs, true) + "\n";
    for (const Node& node : block.nodes) {
      const std::string details = DetailsOf(graph_, node);
      text += indent + Join(node.outputs, true) + " = " + NameOf(node.op);
      std::vector<TensorId> inputs = node.inputs;
      if (MergedActivationOf({graph_.tensors, node})) inputs.pop_back();
      text += "(" + Join(inputs, false) + ")" + (details.empty() ? "" : "  " + details) + "\n";
      for (const int inner : node.blocks) text += List(graph_.blocks[inner], indent + "    ");
    }
    return text + indent + "gives " + Join(block.outputs, false) + "\n";
  }

 private:
  std::string Join(const std::vector<TensorId>& ids, bool with_types) {
    std::string text;
    for (const TensorId id : ids) {
      if (id == kNone) continue;
      text += (text.empty() ? "" : ", ") + NameFor(id) +
              (with_types ? " " + TypeOf(graph_.tensors[id]) : "");
    }
    return text;
  }

  std::string NameFor(TensorId id) {
    const Tensor& tensor = graph_.tensors[id];
    if (names_.contains(id)) return names_[id];
    if (!tensor.is_constant()) return names_[id] = Format("%%%d", count_++);
    if (tensor.type == DType::kFloat32 && tensor.shape.size() == 1)
      return Format("%g", tensor.values<float>()[0]);
    if (!IsIndex(tensor.type) || tensor.shape.size() > Shape::kMaxRank) return TypeOf(tensor);
    std::string text;
    for (const std::int64_t value : IntsOf(tensor))
      text += (text.empty() ? "" : ",") + std::to_string(value);
    return tensor.shape.rank() == 0 ? text : "[" + text + "]";
  }

  const Graph& graph_;
  std::map<TensorId, std::string> names_;
  int count_ = 0;
};

// For the inside of a quoted DOT string, where entities count too.
std::string ForDot(const std::string& name) {
  std::string text;
  for (const char c : WithoutControls(name))
    text += c == '&' ? "&amp;" : c == '"' || c == '\\' ? std::string{'\\', c} : std::string{c};
  return text;
}

class Drawer {
 public:
  explicit Drawer(const Graph& graph) : graph_(graph) {
    for (const Parameter& parameter : graph.parameters)
      parameters_[parameter.tensor] = ForDot(parameter.name);
  }

  std::string Draw() {
    text_ =
        "digraph model {\n  node [shape=box, style=rounded, fontname=Helvetica];\n  edge "
        "[fontname=Helvetica, fontsize=10];\n";
    DrawBlock(0);
    return text_ + edges_ + "}\n";
  }

 private:
  int AddVertex(const std::string& label, const char* style) {
    text_ += Format("  n%d [label=\"%s\"%s];\n", count_, label.c_str(), style);
    return count_++;
  }

  void Connect(TensorId id, int to) {
    if (sources_.contains(id))
      edges_ += Format("  n%d -> n%d [label=\" %s\"];\n", sources_[id], to,
                       TypeOf(graph_.tensors[id]).c_str());
  }

  std::string PortName(int block, const std::vector<Port>& ports, std::size_t index) const {
    if (block != 0) return Format("%zu", index);
    return ForDot(index < ports.size() ? ports[index].name
                                       : graph_.variables[index - ports.size()].name);
  }

  // Returns the block's first vertex.
  int DrawBlock(int index) {
    const int first = count_;
    const Block& block = graph_.blocks[index];
    for (std::size_t i = 0; i < block.inputs.size(); ++i)
      sources_[block.inputs[i]] =
          AddVertex(PortName(index, graph_.file.inputs, i), ", shape=ellipse");
    for (const Node& node : block.nodes) DrawNode(node);
    for (std::size_t i = 0; i < block.outputs.size(); ++i)
      Connect(block.outputs[i],
              AddVertex(PortName(index, graph_.file.outputs, i), ", shape=ellipse"));
    return first;
  }

  void DrawNode(const Node& node) {
    std::string label = NameOf(node.op);
    if (const std::string details = DetailsOf(graph_, node); !details.empty())
      label += "\\n" + details;
    bool trains = false;
    for (const TensorId id : node.inputs) {
      if (!parameters_.contains(id)) continue;
      label += "\\n" + parameters_[id] + " " + graph_.tensors[id].shape.ToString();
      trains = true;
    }
    const int vertex =
        AddVertex(label, trains ? ", style=\"rounded,filled\", fillcolor=lightblue" : "");
    for (const TensorId id : node.inputs) Connect(id, vertex);
    for (const TensorId id : node.outputs) {
      if (id != kNone) sources_[id] = vertex;
    }
    for (const int inner : node.blocks) {
      text_ += Format("  subgraph cluster_%d {\n", inner);
      const int first = DrawBlock(inner);
      text_ += "  }\n";
      edges_ += Format("  n%d -> n%d [style=dashed];\n", vertex, first);
    }
  }

  const Graph& graph_;
  std::map<TensorId, std::string> parameters_;
  std::map<TensorId, int> sources_;
  std::string text_;
  std::string edges_;
  int count_ = 0;
};

}  // namespace

std::string TypeText(const TensorInfo& tensor) {
  std::string text = Format("%s[", NameOf(tensor.type));
  for (int axis = 0; axis < tensor.shape.rank(); ++axis) {
    const bool dynamic = (tensor.dynamic_axes >> axis & 1) != 0;
    text += (axis > 0 ? "," : "") + (dynamic ? "?" : std::to_string(tensor.shape[axis]));
  }
  return text + "]";
}

std::string ListGraph(const Model& model) {
  const Graph& graph = ModelAccess::GraphOf(model);
  return Lister(graph).List(graph.main(), "  ");
}

std::string DrawGraph(const Model& model) { return Drawer(ModelAccess::GraphOf(model)).Draw(); }

}  // namespace rondo
