#include "autograd/paths.h"

#include <algorithm>

#include "base/built_ops.h"
#include "ops/common/element.h"
#include "ops/op_code.h"

namespace rondo {
namespace {

class PathFinder {
 public:
  PathFinder(const Graph& graph, OpSet ops)
      : graph_(graph), ops_(ops), reached_(graph.tensors.size()), wanted_(graph.tensors.size()) {}

  std::vector<bool> Find(const BackwardOptions& options) && {
    const Block& main = graph_.main();
    for (const Parameter& parameter : graph_.parameters) reached_[parameter.tensor] = true;
    for (const TensorId id : main.inputs)
      reached_[id] = options.input_gradients && IsReal(graph_.tensors[id].type);
    Reach(main);
    for (int i = 0; i < options.output_count; ++i) Mark(main.outputs[i], wanted_);
    Want(main);
    for (std::size_t id = 0; id < wanted_.size(); ++id) wanted_[id] = wanted_[id] && reached_[id];
    return std::move(wanted_);
  }

 private:
  void Mark(TensorId id, std::vector<bool>& flags) const {
    if (id != kNone && !IsIndex(graph_.tensors[id].type) && graph_.tensors[id].type != DType::kBool)
      flags[id] = true;
  }

  // Marks the first `count` of `to` like those of `from`. Returns whether that changed any.
  bool Pass(const std::vector<TensorId>& from, const std::vector<TensorId>& to, std::size_t count,
            std::vector<bool>& flags) const {
    bool changed = false;
    for (std::size_t i = 0; i < count; ++i) {
      if (!flags[from[i]] || flags[to[i]]) continue;
      Mark(to[i], flags);
      changed |= flags[to[i]];
    }
    return changed;
  }

  // A path may take several rows to get from one carried value to another.
  void ReachThroughScan(const Node& scan) {
    const Block& body = graph_.blocks[scan.blocks[0]];
    Pass(scan.inputs, body.inputs, body.inputs.size(), reached_);
    do {
      Reach(body);
    } while (
        Pass(body.outputs, body.inputs, scan.attributes.as<ScanAttributes>().carried, reached_));
    Pass(body.outputs, scan.outputs, scan.outputs.size(), reached_);
    Pass(scan.inputs, scan.outputs, scan.attributes.as<ScanAttributes>().carried, reached_);
  }

  void WantThroughScan(const Node& scan) {
    const Block& body = graph_.blocks[scan.blocks[0]];
    Pass(scan.outputs, body.outputs, scan.outputs.size(), wanted_);
    do {
      Want(body);
    } while (
        Pass(body.inputs, body.outputs, scan.attributes.as<ScanAttributes>().carried, wanted_));
    Pass(body.inputs, scan.inputs, body.inputs.size(), wanted_);
    if (RowCount(graph_, scan) == 0)
      Pass(scan.outputs, scan.inputs, scan.attributes.as<ScanAttributes>().carried, wanted_);
  }

  void Reach(const Block& block) {
    for (const Node& node : block.nodes) {
      if (kHasScans && ops_[node.op].kind == OpKind::kScan) {
        ReachThroughScan(node);
        continue;
      }
      bool reaches_all = ops_[node.op].kind != OpKind::kBranch && AnyOf(node.inputs, reached_);
      for (const int index : node.blocks) {
        const Block& inner = graph_.blocks[index];
        Reach(inner);
        if (ops_[node.op].kind == OpKind::kLoop) reaches_all |= AnyOf(inner.outputs, reached_);
        for (std::size_t i = 0; i < inner.outputs.size() && i < node.outputs.size(); ++i) {
          if (reached_[inner.outputs[i]]) Mark(node.outputs[i], reached_);
        }
      }
      for (const TensorId id : node.outputs) {
        if (reaches_all) Mark(id, reached_);
      }
    }
  }

  void Want(const Block& block) {
    for (auto node = block.nodes.rbegin(); node != block.nodes.rend(); ++node) {
      if (!AnyOf(node->outputs, wanted_)) continue;
      if (kHasScans && ops_[node->op].kind == OpKind::kScan) {
        WantThroughScan(*node);
        continue;
      }
      if (ops_[node->op].kind != OpKind::kBranch) {
        for (const TensorId id : node->inputs) Mark(id, wanted_);
        continue;
      }
      for (const int index : node->blocks) {
        const Block& arm = graph_.blocks[index];
        for (std::size_t i = 0; i < arm.outputs.size(); ++i) {
          if (wanted_[node->outputs[i]]) Mark(arm.outputs[i], wanted_);
        }
        Want(arm);
      }
    }
  }

  const Graph& graph_;
  OpSet ops_;
  std::vector<bool> reached_;  // From a parameter.
  std::vector<bool> wanted_;   // By an output.
};

// Whether the tensor is a real that a cast has narrowed for the moment. Its gradient is a real of
// either width, which the casts pass straight through.
bool IsRounded(const Graph& graph, TensorId id) {
  const std::vector<TensorId>& outputs = graph.main().outputs;
  return IsHalf(graph.tensors[id].type) && std::count(outputs.begin(), outputs.end(), id) == 0;
}

}  // namespace

bool AnyOf(const std::vector<TensorId>& ids, const std::vector<bool>& flags) {
  return std::any_of(ids.begin(), ids.end(), [&](TensorId id) { return id != kNone && flags[id]; });
}

std::vector<bool> FindGradientPaths(const Graph& graph, OpSet ops, const BackwardOptions& options) {
  return PathFinder(graph, ops).Find(options);
}

Status CheckDifferentiable(const Graph& graph, OpSet ops, BackwardLookup backward,
                           const std::vector<bool>& on_path) {
  for (const Block& block : graph.blocks) {
    for (const Node& node : block.nodes) {
      if (!AnyOf(node.outputs, on_path)) continue;
      const bool real = std::all_of(node.outputs.begin(), node.outputs.end(), [&](TensorId id) {
        return id == kNone || !on_path[id] || IsReal(graph.tensors[id].type) ||
               (node.op == OpCode::kCast && IsRounded(graph, id));
      });
      const OpKind kind = ops[node.op].kind;
      if (real && (kind == OpKind::kBranch || kind == OpKind::kScan || backward(node.op))) continue;
      return Unsupported("%s has no gradient%s; train only the layers after it",
                         DescribeNode(graph.tensors, node, ops).c_str(),
                         kind == OpKind::kLoop ? ", because its trips depend on the data" : "");
    }
  }
  return {};
}

}  // namespace rondo
