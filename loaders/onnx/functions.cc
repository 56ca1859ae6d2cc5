#include "loaders/onnx/functions.h"

#include <map>
#include <tuple>

#include "base/limits.h"
#include "loaders/onnx/refusal.h"

namespace rondo::onnx {
namespace {

// Far above the depth of any network's modules.
constexpr int kMaxCallDepth = 64;

// Calls multiply, so a small file could ask for any number of copies.
class CopyBudget {
 public:
  void Spend(std::size_t bytes) {
    bytes_ += bytes;
    if (bytes_ > kMaxFoldedBytes) {
      Refuse(OutOfMemory("its functions expand to more than %zu MiB (RONDO_MAX_FOLDED_MIB)",
                         kMaxFoldedBytes >> 20));
    }
  }
  void Spend(const std::string& text) { Spend(sizeof(std::string) + text.size()); }
  void Spend(const KeyValue& entry) {
    Spend(sizeof(entry) + entry.key.size() + entry.value.size());
  }
  void Spend(const Dimension& dim) { Spend(sizeof(dim) + dim.name.size()); }
  void Spend(const ValueInfo& value) {
    Spend(sizeof(value) + value.name.size());
    if (value.shape) SpendAll(*value.shape);
  }
  // Copies share `raw`.
  void Spend(const TensorProto& tensor) {
    Spend(sizeof(tensor) + tensor.name.size() +
          sizeof(std::int64_t) * (tensor.dims.size() + tensor.ints.size()));
    SpendAll(tensor.external);
  }
  void Spend(const Attribute& attribute) {
    Spend(sizeof(attribute) + attribute.name.size() + attribute.reference.size() +
          sizeof(std::int64_t) * (attribute.floats.size() + attribute.ints.size()));
    SpendAll(attribute.strings, attribute.tensors, attribute.graphs);
  }
  void Spend(const NodeProto& node) {
    Spend(sizeof(node) + node.op_type.size() + node.domain.size() + node.overload.size());
    SpendAll(node.inputs, node.outputs, node.attributes);
  }
  void Spend(const GraphProto& graph) {
    Spend(sizeof(graph) + graph.name.size());
    SpendAll(graph.inputs, graph.outputs, graph.initializers, graph.nodes);
  }
  template <class... Lists>
  void SpendAll(const Lists&... lists) {
    const auto spend = [this](const auto& list) {
      for (const auto& item : list) this->Spend(item);
    };
    (spend(lists), ...);
  }

 private:
  std::size_t bytes_ = 0;
};

// Puts a function's nodes into the terms of one call.
class CallBinding {
 public:
  CallBinding(const FunctionProto& function, const NodeProto& call, std::string prefix,
              CopyBudget& budget)
      : function_(function), call_(call), prefix_(std::move(prefix)), budget_(budget) {
    for (const std::vector<Attribute>* list : {&call.attributes, &function.defaults}) {
      for (const Attribute& attribute : *list) arguments_.emplace(attribute.name, &attribute);
    }
  }

  std::vector<NodeProto> Nodes() {
    if (call_.inputs.size() > function_.inputs.size() ||
        call_.outputs.size() > function_.outputs.size()) {
      Refuse(InvalidFile("a call of the function '%s' has too many inputs or outputs",
                         function_.name.c_str()));
    }
    budget_.SpendAll(function_.inputs, function_.outputs, function_.defaults, function_.nodes);
    for (std::size_t i = 0; i < function_.inputs.size(); ++i)
      names_.emplace(function_.inputs[i], i < call_.inputs.size() ? call_.inputs[i] : "");
    std::vector<NodeProto> copies;  // Of results that have a name already.
    for (std::size_t i = 0; i < call_.outputs.size(); ++i) {
      if (call_.outputs[i].empty()) continue;
      const auto [entry, added] = names_.emplace(function_.outputs[i], call_.outputs[i]);
      if (!added) copies.push_back({"Identity", {entry->second}, {call_.outputs[i]}});
    }
    std::vector<NodeProto> nodes = function_.nodes;
    for (NodeProto& node : nodes) Bind(node);
    nodes.insert(nodes.end(), copies.begin(), copies.end());
    return nodes;
  }

 private:
  void Rename(std::string& name) {
    if (name.empty()) return;
    const auto found = names_.find(name);
    name = found != names_.end() ? found->second : prefix_ + name;
    budget_.Spend(name.size());
  }

  void Bind(GraphProto& graph) {
    for (ValueInfo& input : graph.inputs) Rename(input.name);
    for (ValueInfo& output : graph.outputs) Rename(output.name);
    for (TensorProto& initializer : graph.initializers) Rename(initializer.name);
    for (NodeProto& node : graph.nodes) Bind(node);
  }

  void Bind(NodeProto& node) {
    node.opset = function_.opset;
    for (std::string& name : node.inputs) Rename(name);
    for (std::string& name : node.outputs) Rename(name);
    // An attribute that the call does not give takes its op's default.
    std::erase_if(node.attributes, [&](const Attribute& attribute) {
      return !attribute.reference.empty() && !arguments_.contains(attribute.reference);
    });
    for (Attribute& attribute : node.attributes) {
      if (attribute.reference.empty()) {
        for (GraphProto& graph : attribute.graphs) Bind(graph);
        continue;
      }
      Attribute argument = *arguments_.at(attribute.reference);
      budget_.Spend(argument);
      argument.name = attribute.name;
      attribute = std::move(argument);
    }
  }

  const FunctionProto& function_;
  const NodeProto& call_;
  std::string prefix_;
  CopyBudget& budget_;
  std::map<std::string, std::string> names_;
  std::map<std::string, const Attribute*> arguments_;
};

class Inliner {
 public:
  explicit Inliner(const std::vector<FunctionProto>& functions) {
    for (const FunctionProto& function : functions) {
      if (!functions_.emplace(Key(function.domain, function.name, function.overload), &function)
               .second)
        Refuse(InvalidFile("the function '%s' is defined twice", function.name.c_str()));
    }
  }

  void Inline(GraphProto& graph, int calls, int nesting) {
    if (nesting > kMaxNesting)
      Refuse(OutOfMemory("nesting is above the limit of %d (RONDO_MAX_NESTING)", kMaxNesting));
    std::vector<NodeProto> inlined;
    for (NodeProto& node : graph.nodes) Append(std::move(node), calls, nesting, inlined);
    graph.nodes = std::move(inlined);
  }

 private:
  using Key = std::tuple<std::string, std::string, std::string>;

  void Append(NodeProto node, int calls, int nesting, std::vector<NodeProto>& inlined) {
    const auto found = functions_.find(Key(node.domain, node.op_type, node.overload));
    if (found == functions_.end()) {
      for (Attribute& attribute : node.attributes) {
        for (GraphProto& graph : attribute.graphs) Inline(graph, calls, nesting + 1);
      }
      inlined.push_back(std::move(node));
      return;
    }
    if (calls == kMaxCallDepth) {
      Refuse(InvalidFile("the function '%s' calls itself, or lies more than %d calls deep",
                         node.op_type.c_str(), kMaxCallDepth));
    }
    const std::string prefix = node.op_type + "#" + std::to_string(count_++) + "/";
    for (NodeProto& inner : CallBinding(*found->second, node, prefix, budget_).Nodes())
      Append(std::move(inner), calls + 1, nesting, inlined);
  }

  std::map<Key, const FunctionProto*> functions_;
  CopyBudget budget_;
  int count_ = 0;
};

}  // namespace

void InlineFunctions(ModelProto& model) {
  if (!model.functions.empty()) Inliner(model.functions).Inline(model.graph, 0, 0);
  model.functions.clear();
}

}  // namespace rondo::onnx
