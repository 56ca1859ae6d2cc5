#include "passes/running/hoist.h"

#include <algorithm>
#include <map>

#include "base/built_ops.h"
#include "ops/common/element.h"
#include "ops/graph/editor.h"
#include "ops/op_code.h"

namespace rondo {
namespace {

using Ids = std::vector<TensorId>;

// Larger rows make wide products by themselves, and a sequence of them would leave the cache.
constexpr std::size_t kMostRowBytes = 16 << 10;
constexpr std::size_t kMostSequenceBytes = 64 << 20;

// Where a node of the body goes. Each part reads only the parts before it.
enum class Part : std::uint8_t { kOutside, kBefore, kLoop, kAfter };

// By tensor: whether it may differ between the calls of a run.
std::vector<bool> FindPerCall(const Graph& graph) {
  std::vector<bool> per_call(graph.tensors.size());
  const auto walk = [&](const auto& self, const Block& block) -> void {
    for (const TensorId id : block.inputs) per_call[id] = true;
    for (const Node& node : block.nodes) {
      for (const int inner : node.blocks) self(self, graph.blocks[inner]);
      const bool differs = !node.blocks.empty() ||
                           std::any_of(node.inputs.begin(), node.inputs.end(),
                                       [&](TensorId id) { return id != kNone && per_call[id]; });
      for (const TensorId id : node.outputs) {
        if (id != kNone) per_call[id] = differs;
      }
    }
  };
  walk(walk, graph.main());
  return per_call;
}

class ScanSplitter {
 public:
  ScanSplitter(Editor& editor, Graph& graph, const Node& scan, const std::vector<bool>& per_call)
      : editor_(editor),
        graph_(graph),
        scan_(scan),
        body_(graph.blocks[scan.blocks[0]]),
        attributes_(scan.attributes.as<ScanAttributes>()),
        per_call_(per_call),
        parts_(body_.nodes.size()) {}

  // Returns whether it has replaced the scan.
  bool Split(bool whole_sequences) {
    if (attributes_.carried == 0 || RowCount(graph_, scan_) == 0) return false;
    Assign(whole_sequences, whole_sequences);
    const bool before = Pays(Part::kBefore);
    Assign(before, whole_sequences);
    Assign(before, Pays(Part::kAfter));
    if (std::count(parts_.begin(), parts_.end(), Part::kLoop) == std::ssize(parts_)) return false;

    editor_.EmitAt(scan_);
    for (std::size_t i = attributes_.carried; i < body_.inputs.size(); ++i)
      stacks_[body_.inputs[i]] = scan_.inputs[i];
    for (std::size_t i = 0; i < parts_.size(); ++i) {
      if (parts_[i] == Part::kOutside) editor_.Add(Copy(body_.nodes[i], outside_));
    }
    for (const Part part : {Part::kBefore, Part::kLoop, Part::kAfter}) Emit(part);
    for (std::size_t i = attributes_.carried; i < body_.outputs.size(); ++i)
      editor_.Replace(scan_.outputs[i], stacks_.at(body_.outputs[i]));
    return true;
  }

 private:
  Part PartOf(TensorId id) const {
    const auto found = made_in_.find(id);
    return found == made_in_.end() ? Part::kOutside : found->second;
  }

  // Whether the node could take all rows at once (Compiler::TakesAllRows).
  bool IsRowWise(const Node& node) const {
    const auto is_narrow = [&](TensorId id) {
      return id != kNone && !graph_.tensors[id].is_constant() && IsHalf(graph_.tensors[id].type);
    };
    const auto is_obstacle = [&](TensorId id) {
      return is_narrow(id) || (id != kNone && PartOf(id) == Part::kOutside && per_call_[id]);
    };
    return node.blocks.empty() &&
           std::none_of(node.inputs.begin(), node.inputs.end(), is_obstacle) &&
           std::none_of(node.outputs.begin(), node.outputs.end(), is_narrow);
  }

  void Place(std::size_t index, Part part) {
    parts_[index] = part;
    for (const TensorId id : body_.nodes[index].outputs) made_in_[id] = part;
    made_in_.erase(kNone);
  }

  void Assign(bool before, bool after) {
    for (int i = 0; i < std::ssize(body_.inputs); ++i)
      made_in_[body_.inputs[i]] = i < attributes_.carried ? Part::kLoop : Part::kBefore;
    for (std::size_t i = 0; i < parts_.size(); ++i) {
      const Node& node = body_.nodes[i];
      Part part = node.blocks.empty() ? Part::kOutside : Part::kLoop;
      for (const TensorId id : node.inputs) part = std::max(part, PartOf(id));
      Place(i, part == Part::kBefore && !(before && IsRowWise(node)) ? Part::kLoop : part);
    }
    // For each tensor, the first part that reads it.
    std::map<TensorId, Part> needed_in;
    for (int i = 0; i < attributes_.carried; ++i) needed_in[body_.outputs[i]] = Part::kLoop;
    for (std::size_t i = parts_.size(); i-- > 0;) {
      const Node& node = body_.nodes[i];
      Part first = Part::kAfter;
      for (const TensorId id : node.outputs) {
        if (needed_in.contains(id)) first = std::min(first, needed_in[id]);
      }
      if (parts_[i] == Part::kLoop && first == Part::kAfter && after && IsRowWise(node))
        Place(i, Part::kAfter);
      // One row is cut into gates more cheaply than the whole sequence is.
      if (parts_[i] == Part::kBefore && first == Part::kLoop && KindOf(node.op) == OpKind::kView)
        Place(i, Part::kLoop);
      for (const TensorId id : node.inputs) {
        Part& earliest = needed_in.try_emplace(id, parts_[i]).first->second;
        earliest = std::min(earliest, parts_[i]);
      }
      needed_in.erase(kNone);
    }
  }

  bool Pays(Part part) const {
    std::size_t bytes = 0;
    bool computes = false;
    for (std::size_t i = 0; i < parts_.size(); ++i) {
      if (parts_[i] != part) continue;
      computes |= !OnlyMoves(KindOf(body_.nodes[i].op));
      for (const TensorId id : body_.nodes[i].outputs)
        bytes += id == kNone ? 0 : graph_.tensors[id].byte_size();
    }
    return computes && bytes <= kMostRowBytes &&
           SaturatingMultiply(bytes, RowCount(graph_, scan_)) <= kMostSequenceBytes;
  }

  using Names = std::map<TensorId, TensorId>;

  TensorId AddLike(TensorId id) {
    Tensor tensor = graph_.tensors[id];
    tensor.storage = Storage::kComputed;
    tensor.data = {};
    return graph_.AddTensor(std::move(tensor));
  }

  // Also within the node's blocks, which read the body's tensors directly.
  void RenameReads(Node& node, const Names& names) {
    const auto rename = [&](Ids& ids) {
      for (TensorId& id : ids) id = names.contains(id) ? names.at(id) : id;
    };
    rename(node.inputs);
    for (const int index : node.blocks) {
      for (Node& inner : graph_.blocks[index].nodes) RenameReads(inner, names);
      rename(graph_.blocks[index].outputs);
    }
  }

  Node Copy(Node node, Names& names) {
    RenameReads(node, names);
    for (TensorId& id : node.outputs) {
      if (id != kNone) id = names[id] = AddLike(id);
    }
    return node;
  }

  // The tensors that leave the part as stacks. The loop also takes care of those from outside.
  Ids ResultsOf(Part part) const {
    Ids results;
    const auto add = [&](TensorId id, bool is_output) {
      const bool own =
          PartOf(id) == part || (is_output && part == Part::kLoop && PartOf(id) == Part::kOutside);
      if (own && !stacks_.contains(id) && std::count(results.begin(), results.end(), id) == 0)
        results.push_back(id);
    };
    for (int i = 0; i < std::ssize(body_.outputs); ++i) {
      if (i >= attributes_.carried || part == Part::kBefore) add(body_.outputs[i], true);
    }
    for (std::size_t i = 0; i < parts_.size(); ++i) {
      for (const TensorId id : body_.nodes[i].inputs) {
        if (parts_[i] > part) add(id, false);
      }
    }
    return results;
  }

  void Emit(Part part) {
    const int carried = part == Part::kLoop ? attributes_.carried : 0;
    const Ids stacked = ResultsOf(part);
    if (carried == 0 && stacked.empty()) return;
    Node scan{OpCode::kScan, {scan_.inputs.begin(), scan_.inputs.begin() + carried}};
    Block block;
    Names names = outside_;
    Ids invariant;
    for (int i = 0; i < carried; ++i)
      block.inputs.push_back(names[body_.inputs[i]] = AddLike(body_.inputs[i]));
    const auto read = [&](TensorId id) {
      if (id == kNone || graph_.tensors[id].is_constant()) return;
      if (PartOf(id) == Part::kOutside) {
        invariant.push_back(names.contains(id) ? names[id] : id);
      } else if (!names.contains(id)) {
        scan.inputs.push_back(stacks_.at(id));
        block.inputs.push_back(names[id] = AddLike(id));
      }
    };
    for (std::size_t i = 0; i < parts_.size(); ++i) {
      if (parts_[i] != part) continue;
      for (const TensorId id : body_.nodes[i].inputs) read(id);
      block.nodes.push_back(Copy(body_.nodes[i], names));
    }
    Ids results(body_.outputs.begin(), body_.outputs.begin() + carried);
    results.insert(results.end(), stacked.begin(), stacked.end());
    for (const TensorId id : results) {
      read(id);
      block.outputs.push_back(names.contains(id) ? names[id] : id);
      scan.outputs.push_back(
          AddLike(std::ssize(scan.outputs) < carried ? scan_.outputs[scan.outputs.size()] : id));
    }
    // Something has to say how many rows there are.
    if (std::ssize(block.inputs) == carried) read(body_.inputs[attributes_.carried]);

    for (int i = 0; i < std::ssize(results); ++i) {
      if (i < carried) {
        editor_.Replace(scan_.outputs[i], scan.outputs[i]);
        continue;
      }
      Shape& shape = graph_.tensors[scan.outputs[i]].shape;
      shape = WithAxis(shape, 0, RowCount(graph_, scan_));
      stacks_[results[i]] = scan.outputs[i];
    }
    scan.attributes = ScanAttributes{carried, static_cast<int>(block.inputs.size()) - carried,
                                     attributes_.reverse};
    scan.inputs.insert(scan.inputs.end(), invariant.begin(), invariant.end());
    scan.blocks = {static_cast<int>(graph_.blocks.size())};
    graph_.blocks.push_back(std::move(block));
    editor_.Add(std::move(scan));
  }

  Editor& editor_;
  Graph& graph_;
  const Node& scan_;
  const Block body_;
  const ScanAttributes attributes_;
  const std::vector<bool>& per_call_;
  std::vector<Part> parts_;  // By node of the body.
  std::map<TensorId, Part> made_in_;
  Names outside_;  // From the body's tensors to their copies ahead of the scan.
  Names stacks_;   // From the body's tensors to the stacks of their rows.
};

void HoistIn(Graph& graph, int block, bool whole_sequences) {
  const std::vector<Node> nodes = graph.blocks[block].nodes;
  for (const Node& node : nodes) {
    for (const int inner : node.blocks) HoistIn(graph, inner, whole_sequences);
    if (node.op != OpCode::kScan) continue;
    // An editor knows only the blocks that it starts with, so each scan gets its own.
    Editor editor(graph);
    const auto scan = std::find_if(editor.nodes(block).begin(), editor.nodes(block).end(),
                                   [&](const Node& other) { return other.blocks == node.blocks; });
    if (scan == editor.nodes(block).end() ||
        !ScanSplitter(editor, graph, *scan, FindPerCall(graph)).Split(whole_sequences))
      continue;
    editor.Commit();
    graph.blocks[node.blocks[0]] = {};
  }
}

}  // namespace

void HoistFromScans(Graph& graph, bool whole_sequences) {
  if (kHasScans && graph.blocks.size() > 1) HoistIn(graph, 0, whole_sequences);
}

}  // namespace rondo
