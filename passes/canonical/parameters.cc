#include "passes/canonical/parameters.h"

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <map>
#include <set>
#include <utility>

#include "base/error.h"
#include "engine/metadata.h"
#include "engine/provenance.h"
#include "ops/graph/editor.h"
#include "passes/canonical/roles.h"

namespace rondo {
namespace {

constexpr int kRoleCount = static_cast<int>(Role::kCount);

const Node& NodeOf(const Graph& graph, const NodeRoles& entry) {
  return graph.blocks[entry.block].nodes[entry.position];
}

// A bit per Role.
using RoleSet = std::uint8_t;

RoleSet RolesOfOutputs(const Node& node, const std::vector<RoleSet>& sets) {
  RoleSet set = 0;
  for (const TensorId id : node.outputs) set |= id == kNone ? 0 : sets[id];
  return set;
}

// The roles in which each tensor is read, directly or through nodes that pass it on.
std::vector<RoleSet> RolesOfTensors(const Graph& graph, const std::vector<NodeRoles>& entries) {
  std::vector<RoleSet> sets(graph.tensors.size());
  for (const Block& block : graph.blocks) {
    for (const TensorId id : block.outputs) sets[id] = 1;
  }
  for (auto entry = entries.rbegin(); entry != entries.rend(); ++entry) {
    const Node& node = NodeOf(graph, *entry);
    const RoleSet passed = entry->passed_inputs > 0 ? RolesOfOutputs(node, sets) : 0;
    for (const TensorId id : node.outputs) {
      if (id != kNone) sets[id] |= passed;
    }
    for (int i = 0; i < std::ssize(node.inputs); ++i) {
      if (node.inputs[i] == kNone) continue;
      sets[node.inputs[i]] |=
          i < entry->passed_inputs ? passed : 1 << static_cast<int>(entry->roles[i]);
    }
  }
  return sets;
}

// Gives each role of a constant its own tensor, and its own copies of the nodes that pass it on.
// The first role keeps the originals. Returns whether there was any such constant.
bool Unshare(Graph& graph, const std::vector<NodeRoles>& entries) {
  const std::vector<RoleSet> sets = RolesOfTensors(graph, entries);
  std::vector<TensorId> copies(sets.size(), kNone);  // The first of a tensor's consecutive copies.
  for (TensorId id = 0; id < std::ssize(sets); ++id) {
    for (int count = std::popcount(sets[id]); count > 1; --count) {
      const TensorId copy = graph.AddTensor(graph.tensors[id]);
      if (copies[id] == kNone) copies[id] = copy;
    }
  }
  if (graph.tensors.size() == sets.size()) return false;

  const auto choose = [&](TensorId& id, int role) {
    const int earlier = id == kNone ? 0 : std::popcount(sets[id] & ((1U << role) - 1));
    if (earlier > 0) id = copies[id] + earlier - 1;
  };
  Editor editor(graph);
  for (const NodeRoles& entry : entries) {
    const Node& original = NodeOf(graph, entry);
    const RoleSet passed = entry.passed_inputs > 0 ? RolesOfOutputs(original, sets) : 1;
    for (int role = 0; role < kRoleCount; ++role) {
      if ((passed >> role & 1) == 0) continue;
      Node node = original;
      for (int i = 0; i < std::ssize(node.inputs); ++i)
        choose(node.inputs[i], i < entry.passed_inputs ? role : static_cast<int>(entry.roles[i]));
      for (TensorId& id : node.outputs) choose(id, role);
      editor.EmitAt(original).Add(std::move(node));
    }
  }
  editor.Commit();
  return true;
}

// The op that stands for the kind of a node's layer: SQRT for a normalisation that is spelled out.
OpCode LayerKindOf(OpCode op) {
  if (IsMatrixProduct(op)) return OpCode::kDense;
  if (IsConvolution(op)) return OpCode::kConv;
  const bool has_roles = op == OpCode::kGather || TraitsOf(op).roles != OpTraits().roles;
  return has_roles ? op : OpCode::kSqrt;
}

// Programs and checkpoints hold these names.
std::string NameOfLayerKind(OpCode kind) {
  if (kind == OpCode::kDense) return "dense";
  if (kind == OpCode::kConv) return "conv";
  if (kind == OpCode::kGather) return "embedding";
  if (kind == OpCode::kSqrt) return "norm";
  std::string name = NameOf(kind);
  for (char& c : name) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  return name;
}

const char* NameOf(Role role, bool recurrent) {
  constexpr const char* kNames[kRoleCount] = {
      "", "weights", "recurrent_weights", "bias", "recurrent_bias", "peepholes", "scale", "shift"};
  if (recurrent && role == Role::kWeights) return "input_weights";
  return recurrent && role == Role::kBias ? "input_bias" : kNames[static_cast<int>(role)];
}

// A model's metadata under this name lists its layers in execution order, as in "gru_0,dense_2,".
constexpr std::string_view kLayersEntry = "rondo.layers";

// Lists the stored constants behind each role, named by the kind and count of their layer, or else
// from a list.
class Namer {
 public:
  Namer(Graph& graph, const std::vector<NodeRoles>& entries, std::string_view list)
      : graph_(graph),
        entries_(entries),
        list_(list),
        writers_(graph.tensors.size(), kNone),
        seen_(graph.tensors.size()),
        layers_(entries.size()) {}

  // Returns whether the list had these very kinds of layers.
  bool Run() {
    graph_.parameters.clear();
    for (int index = 0; index < std::ssize(entries_); ++index) {
      const NodeRoles& entry = entries_[index];
      const Node& node = NodeOf(graph_, entry);
      for (const TensorId id : node.outputs) {
        if (id != kNone) writers_[id] = index;
      }
      for (int i = 0; i < std::ssize(node.inputs); ++i) {
        if (entry.runs && entry.roles[i] != Role::kNoParameter)
          Collect(node.inputs[i], entry.roles[i], entry.owner);
      }
    }
    return fits_list_ && list_.empty();
  }

 private:
  struct Layer {
    int index = kNone;
    int number = 0;  // Among the layers of its kind.
    std::array<int, kRoleCount> counts = {};
  };

  void Collect(TensorId operand, Role role, int owner) {
    std::vector<TensorId> pending = {operand};
    while (!pending.empty()) {
      const TensorId id = pending.back();
      pending.pop_back();
      if (seen_[id]) continue;
      seen_[id] = true;
      const Tensor& tensor = graph_.tensors[id];
      if (writers_[id] != kNone) {
        const NodeRoles& writer = entries_[writers_[id]];
        for (int i = writer.passed_inputs - 1; i >= 0; --i)
          pending.push_back(NodeOf(graph_, writer).inputs[i]);
      } else if (tensor.type <= DType::kBFloat16 || tensor.quantization != nullptr) {
        Add(id, role, owner);
      }
    }
  }

  int NextNumber(OpCode kind) {
    int number = kind_counts_[static_cast<int>(kind)]++;
    const std::string prefix = Format("%s_", NameOfLayerKind(kind).c_str());
    const char* const end = list_.data() + list_.size();
    const char* comma = end;
    if (list_.starts_with(prefix))
      comma = std::from_chars(list_.data() + prefix.size(), end, number).ptr;
    fits_list_ &= comma != end && *comma == ',';
    if (comma != end) list_ = {comma + 1, end};
    return number;
  }

  void Add(TensorId id, Role role, int owner) {
    const OpCode op = NodeOf(graph_, entries_[owner]).op;
    const OpCode kind = LayerKindOf(op);
    Layer& layer = layers_[owner];
    if (layer.index == kNone) {
      layer.number = NextNumber(kind);
      const bool joins = latest_ != kNone && AreOneLayer(entries_[latest_], entries_[owner]);
      layer.index = joins ? layers_[latest_].index : layer_count_++;
      latest_ = owner;
    }
    std::string name = Format("%s_%d/%s", NameOfLayerKind(kind).c_str(), layer.number,
                              NameOf(role, IsRecurrent(op)));
    const int earlier = layer.counts[static_cast<int>(role)]++;
    if (earlier > 0) name += Format("_%d", earlier);
    graph_.parameters.push_back({std::move(name), id, layer.index});
  }

  // The nodes of one loop are, and so are the two directions of a bidirectional layer.
  bool AreOneLayer(const NodeRoles& first, const NodeRoles& second) const {
    if (first.loop != kNone) return first.loop == second.loop;
    const Node& a = NodeOf(graph_, first);
    const Node& b = NodeOf(graph_, second);
    if (!IsRecurrent(a.op) || !IsRecurrent(b.op)) return false;
    bool opposed = false;
    const TensorId source = SourceOf(a, opposed);
    return source == SourceOf(b, opposed) && opposed;
  }

  // The sequence behind the views that a recurrent node reads. Each reversal flips `reversed`.
  TensorId SourceOf(const Node& recurrent, bool& reversed) const {
    reversed ^= recurrent.attributes.as<RecurrentAttributes>().reverse;
    TensorId id = recurrent.inputs[RecurrentInput::kX];
    while (id != kNone && writers_[id] != kNone) {
      const Node& node = NodeOf(graph_, entries_[writers_[id]]);
      if (KindOf(node.op) != OpKind::kView) break;
      reversed ^= node.op == OpCode::kReverse;
      id = node.input(0);
    }
    return id;
  }

  Graph& graph_;
  const std::vector<NodeRoles>& entries_;
  std::string_view list_;  // What is left of it.
  bool fits_list_ = true;
  std::vector<int> writers_;
  std::vector<bool> seen_;
  std::vector<Layer> layers_;  // Indexed like the entries.
  std::array<int, static_cast<int>(OpCode::kCount)> kind_counts_ = {};
  int layer_count_ = 0;
  int latest_ = kNone;
};

struct AbsentBias {
  NodeRoles entry;
  int input;
  int first;  // The earliest in the list with the same weights, whose bias it shares.
};

std::vector<AbsentBias> FindAbsentBiases(const Graph& graph) {
  std::vector<AbsentBias> absent;
  std::vector<int> firsts(graph.tensors.size(), kNone);
  for (const NodeRoles& entry : FindRoles(graph)) {
    const Node& node = NodeOf(graph, entry);
    if (!entry.runs || node.inputs.size() < 2 || entry.roles[1] != Role::kWeights ||
        node.inputs[0] == kNone || graph.tensors[node.inputs[0]].type != DType::kFloat32 ||
        graph.tensors[node.inputs[1]].shape.rank() < 2) {
      continue;
    }
    const auto add = [&](int input, int weights) {
      int& first = firsts[node.inputs[weights]];
      if (first == kNone) first = static_cast<int>(absent.size());
      absent.push_back({entry, input, first});
    };
    if (IsRecurrent(node.op) && node.input(RecurrentInput::kRecurrentWeights) != kNone) {
      const bool two =
          node.op == OpCode::kGru && node.attributes.as<RecurrentAttributes>().reset_after;
      const bool lacks_recurrent = node.input(RecurrentInput::kRecurrentBias) == kNone;
      if (node.input(RecurrentInput::kInputBias) == kNone && (two || lacks_recurrent))
        add(RecurrentInput::kInputBias, RecurrentInput::kInputWeights);
      if (two && lacks_recurrent)
        add(RecurrentInput::kRecurrentBias, RecurrentInput::kRecurrentWeights);
    } else if (TraitsOf(node.op).role(2) == Role::kBias && !entry.has_bias) {
      add(2, 1);
    }
  }
  return absent;
}

}  // namespace

Status FindParameters(Graph& graph) {
  std::vector<NodeRoles> entries = FindRoles(graph);
  if (Unshare(graph, entries)) entries = FindRoles(graph);
  // A file that was saved with its layers spelled out may list others than it has.
  const Metadata* entry = FindMetadata(graph, kLayersEntry);
  const std::string_view list = entry != nullptr ? TextOf(*entry) : "";
  if (!Namer(graph, entries, list).Run() && !list.empty()) Namer(graph, entries, {}).Run();
  return {};
}

bool KeepLayerNames(Graph& graph, const Graph& former) {
  // A layer is known by its first parameter: its kind, its role and its elements.
  const auto split = [](const Parameter& parameter) {
    const std::size_t slash = parameter.name.rfind('/');
    const std::size_t number = parameter.name.rfind('_', slash) + 1;
    return std::array{parameter.name.substr(0, number), parameter.name.substr(0, slash),
                      parameter.name.substr(slash)};
  };
  const auto key_of = [&](const Graph& owner, const Parameter& parameter) {
    const auto [kind, layer, role] = split(parameter);
    const Tensor& tensor = owner.tensors[parameter.tensor];
    const FileElement first = FileElementAt(tensor, 0);
    return Format("%s%s%s%d:%s", kind.c_str(), role.c_str(), tensor.shape.ToString().c_str(),
                  first.index, first.tensor != nullptr ? first.tensor->name.c_str() : "");
  };
  std::multimap<std::string, std::string> known;
  std::set<std::string> taken;
  bool differs = graph.parameters.size() != former.parameters.size();
  for (std::size_t i = 0; i < former.parameters.size(); ++i) {
    const Parameter& parameter = former.parameters[i];
    const std::string key = key_of(former, parameter);
    if (taken.insert(split(parameter)[1]).second) known.emplace(key, split(parameter)[1]);
    differs = differs || key != key_of(graph, graph.parameters[i]);
  }
  if (!differs) return false;

  std::string list;
  std::set<std::string> seen;
  std::map<std::string, int> counts;
  for (const Parameter& parameter : graph.parameters) {
    const auto [kind, layer, role] = split(parameter);
    if (!seen.insert(layer).second) continue;
    const auto [same, end] = known.equal_range(key_of(graph, parameter));
    std::string name;
    if (same != end) {
      name = known.extract(same).mapped();
    } else {
      do {
        name = Format("%s%d", kind.c_str(), counts[kind]++);
      } while (taken.contains(name));
    }
    list += name + ",";
  }
  SetMetadata(graph, kLayersEntry, list);
  return true;
}

int CountAbsentBiases(const Graph& graph) {
  const std::vector<AbsentBias> absent = FindAbsentBiases(graph);
  int count = 0;
  for (int i = 0; i < std::ssize(absent); ++i) count += absent[i].first == i ? 1 : 0;
  return count;
}

Status AddBiases(Graph& graph) {
  std::vector<TensorId> biases;
  for (const AbsentBias& bias : FindAbsentBiases(graph)) {
    Node& node = graph.blocks[bias.entry.block].nodes[bias.entry.position];
    if (bias.first < std::ssize(biases)) {
      biases.push_back(biases[bias.first]);
    } else {
      const Shape& weights = graph.tensors[node.inputs[1]].shape;
      const int size = TraitsOf(node.op).channels_last ? weights.back() : weights[0];
      biases.push_back(graph.AddTensor(MakeConstant({size}, std::vector<float>(size))));
    }
    if (std::ssize(node.inputs) <= bias.input) node.inputs.resize(bias.input + 1, kNone);
    node.inputs[bias.input] = biases.back();
  }
  return FindParameters(graph);
}

}  // namespace rondo
