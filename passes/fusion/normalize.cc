// Shapes are unknown here and nothing has been validated, so every match is on constants and on
// the identity of tensors. Whatever does not match is left for the shape rules to refuse.

#include "passes/fusion/normalize.h"

#include <algorithm>
#include <numeric>

#include "ops/emitter.h"

namespace rondo {
namespace {

void Substitute(Block& block, TensorId from, TensorId to) {
  for (Node& node : block.nodes) std::replace(node.inputs.begin(), node.inputs.end(), from, to);
  std::replace(block.outputs.begin(), block.outputs.end(), from, to);
}

// A loop whose blocks take and return as many values as it does.
bool IsWellFormedLoop(const Graph& graph, const Node& node) {
  if (node.op != OpCode::kWhile || node.blocks.size() != 2) return false;
  const std::size_t count = node.inputs.size();
  const Block& body = graph.blocks[node.blocks[1]];
  return node.outputs.size() == count && graph.blocks[node.blocks[0]].inputs.size() == count &&
         body.inputs.size() == count && body.outputs.size() == count &&
         std::count(node.inputs.begin(), node.inputs.end(), kNone) == 0;
}

// Finds the node that writes a tensor. Lasts while no block's list of nodes is resized.
class Writers {
 public:
  explicit Writers(const Graph& graph) : graph_(graph), nodes_(graph.tensors.size()) {
    for (const Block& block : graph.blocks) {
      for (const Node& node : block.nodes) {
        for (const TensorId id : node.outputs) {
          if (id != kNone) nodes_[id] = &node;
        }
      }
    }
  }

  const Node* Find(TensorId id) const { return id == kNone ? nullptr : nodes_[id]; }

  // The writer, if it is `op` with `count` inputs.
  const Node* Find(TensorId id, OpCode op, int count) const {
    const Node* node = Find(id);
    return node != nullptr && node->op == op && std::ssize(node->inputs) == count ? node : nullptr;
  }

  // Empty unless the tensor is an integer constant.
  std::vector<std::int64_t> Ints(TensorId id) const {
    if (id == kNone) return {};
    const Tensor& tensor = graph_.tensors[id];
    return tensor.is_constant() && IsIndex(tensor.type) ? IntsOf(tensor)
                                                        : std::vector<std::int64_t>();
  }

  bool IsAll(TensorId id, int value) const {
    if (const Node* fill = Find(id, OpCode::kFill, 2)) id = fill->inputs[1];
    const std::vector<std::int64_t> ints = Ints(id);
    return !ints.empty() && std::count(ints.begin(), ints.end(), value) == std::ssize(ints);
  }

  // Looks through casts, and through reshapes too if `reshapes`.
  TensorId Source(TensorId id, bool reshapes = false) const {
    for (int hops = 0; hops < 8; ++hops) {
      const Node* node = Find(id);
      const bool reshape = node != nullptr && reshapes &&
                           (node->op == OpCode::kReshape || node->op == OpCode::kExpandDims);
      if (node == nullptr || (node->op != OpCode::kCast && !reshape)) break;
      id = node->input(0);
    }
    return id;
  }

 private:
  const Graph& graph_;
  std::vector<const Node*> nodes_;
};

bool HasOneRow(const Writers& writers, TensorId id) {
  const Node* node = writers.Find(writers.Source(id));
  if (node == nullptr) return false;
  if (node->op == OpCode::kExpandDims) return node->attributes.as<AxisAttributes>().axis == 0;
  const std::vector<std::int64_t> dims = writers.Ints(node->input(1));
  return node->op == OpCode::kReshape && !dims.empty() && dims[0] == 1;
}

bool IsSuccessor(const Writers& writers, TensorId next, TensorId index) {
  const Node* add = writers.Find(writers.Source(next, /*reshapes=*/true), OpCode::kAdd, 2);
  if (add == nullptr) return false;
  const int one = writers.IsAll(add->inputs[1], 1) ? 1 : 0;
  return writers.IsAll(add->inputs[one], 1) &&
         writers.Source(add->inputs[1 - one], /*reshapes=*/true) ==
             writers.Source(index, /*reshapes=*/true);
}

// CONCATENATION(rows[:t], row, rows[t + 1:]), where the slices' bounds are [t, -1...] and
// [t + 1, 0...]. Returns the nodes that replace it, if it is one.
std::vector<Node> RowUpdateFor(Graph& graph, const Writers& writers, const Node& node) {
  if (node.op != OpCode::kConcat || node.inputs.size() != 3 ||
      node.attributes.as<AxisAttributes>().axis != 0) {
    return {};
  }
  const Node* before = writers.Find(writers.Source(node.inputs[0]), OpCode::kSlice, 3);
  const Node* after = writers.Find(writers.Source(node.inputs[2]), OpCode::kSlice, 3);
  if (before == nullptr || after == nullptr ||
      writers.Source(before->inputs[0]) != writers.Source(after->inputs[0]))
    return {};
  const Node* size = writers.Find(before->inputs[2], OpCode::kConcat, 2);
  const Node* begin = writers.Find(after->inputs[1], OpCode::kConcat, 2);
  if (size == nullptr || begin == nullptr || !writers.IsAll(before->inputs[1], 0) ||
      !writers.IsAll(size->inputs[1], -1) || !writers.IsAll(begin->inputs[1], 0) ||
      !writers.IsAll(after->inputs[2], -1) || !HasOneRow(writers, node.inputs[1]) ||
      !IsSuccessor(writers, begin->inputs[0], size->inputs[0])) {
    return {};
  }
  std::vector<Node> nodes;
  Emitter emit(graph, nodes);
  const TensorId start = emit.Op(OpCode::kConcat, {size->inputs[0], begin->inputs[1]});
  emit.Add({OpCode::kUpdateSlice, {before->inputs[0], node.inputs[1], start}, node.outputs});
  return nodes;
}

void RewriteAccumulators(Graph& graph) {
  const Writers writers(graph);
  std::vector<std::vector<Node>> rewritten;
  for (const Block& block : graph.blocks) {
    std::vector<Node>& nodes = rewritten.emplace_back();
    for (const Node& node : block.nodes) {
      const std::vector<Node> update = RowUpdateFor(graph, writers, node);
      if (update.empty()) nodes.push_back(node);
      nodes.insert(nodes.end(), update.begin(), update.end());
    }
  }
  for (std::size_t i = 0; i < rewritten.size(); ++i)
    graph.blocks[i].nodes = std::move(rewritten[i]);
}

// Emits, ahead of a loop, a tensor with the shape that `id` has in the loop's first trip.
TensorId EmitFirstTrip(Emitter& emit, const Node& loop, TensorId id) {
  const Block& body = emit.graph().blocks[loop.blocks[1]];
  const auto carried = std::find(body.outputs.begin(), body.outputs.end(), id);
  if (carried != body.outputs.end()) return loop.inputs[carried - body.outputs.begin()];

  // Only the shape of these copies is read, so they never run.
  std::vector<TensorId> copy(emit.graph().tensors.size());
  std::iota(copy.begin(), copy.end(), 0);
  for (std::size_t i = 0; i < body.inputs.size(); ++i) copy[body.inputs[i]] = loop.inputs[i];
  for (Node node : body.nodes) {
    for (TensorId& input : node.inputs) {
      if (input != kNone) input = copy[input];
    }
    for (TensorId& output : node.outputs) {
      if (output != kNone) output = copy[output] = emit.Constant(emit.graph().tensors[output]);
    }
    emit.Add(std::move(node));
    if (copy[id] != id) break;
  }
  return copy[id];
}

// Zeros of shape [count, element shape...].
Node EmitZeroRows(Emitter& emit, const Node& reserve, TensorId element_shape) {
  const DType type = reserve.attributes.as<TypeAttributes>().type;
  const TensorId zero =
      emit.Constant(MakeConstant(type, {}, Bytes::Own(std::vector<std::byte>(SizeOf(type)))));
  const TensorId count = emit.Reshape(reserve.input(1), {1});
  return {OpCode::kFill, {emit.Op(OpCode::kConcat, {count, element_shape}), zero}};
}

// The element that a block writes into `list`.
TensorId FindElement(const Block& block, TensorId list) {
  for (const Node& node : block.nodes) {
    if (node.input(0) != list) continue;
    if (node.op == OpCode::kListSet) return node.input(2);
    if (node.op == OpCode::kCast && node.output(0) != kNone) list = node.outputs[0];
  }
  return kNone;
}

// A reserved list learns the shape of its elements from the first node that writes one, so its
// zeros are made just ahead of that node.
void RewriteReservedLists(Graph& graph, int block) {
  std::vector<Node> nodes;
  std::vector<Node> reserves;
  Emitter emit(graph, nodes);
  for (Node node : graph.blocks[block].nodes) {
    for (int i = 0; i < std::ssize(node.inputs); ++i) {
      const auto reserve = std::find_if(reserves.begin(), reserves.end(), [&](const Node& other) {
        return other.output(0) == node.inputs[i];
      });
      if (reserve == reserves.end()) continue;
      TensorId element = node.op == OpCode::kListSet ? node.input(2) : kNone;
      if (IsWellFormedLoop(graph, node)) {
        const Block& body = graph.blocks[node.blocks[1]];
        element = FindElement(body, body.inputs[i]);
        if (element != kNone) element = EmitFirstTrip(emit, node, element);
      }
      const TensorId shape =
          element == kNone ? reserve->input(0) : emit.Op(OpCode::kShape, {element});
      Node zeros = EmitZeroRows(emit, *reserve, shape);
      node.inputs[i] = graph.AddTensor({.name = graph.tensors[node.inputs[i]].name});
      zeros.outputs = {node.inputs[i]};
      emit.Add(std::move(zeros));
    }
    if (node.op == OpCode::kListReserve && node.output(0) != kNone) reserves.push_back(node);
    emit.Add(std::move(node));
  }
  graph.blocks[block].nodes = std::move(nodes);
}

void RewriteListAccesses(Graph& graph, Block& block) {
  std::vector<Node> nodes;
  Emitter emit(graph, nodes);
  for (Node& node : block.nodes) {
    if (node.op == OpCode::kListGet) {
      node = {OpCode::kGather, {node.input(0), node.input(1)}, node.outputs};
    } else if (node.op == OpCode::kListSet) {
      const TensorId shape = emit.Op(OpCode::kShape, {node.input(2)});
      const TensorId zeros = emit.Op(OpCode::kSub, {shape, shape});
      const TensorId start = emit.Op(OpCode::kConcat, {emit.Reshape(node.input(1), {1}), zeros});
      const TensorId row = emit.ExpandDims(node.input(2), 0);
      node = {OpCode::kUpdateSlice, {node.input(0), row, start}, node.outputs};
    } else if (node.op == OpCode::kListStack || node.op == OpCode::kListFromTensor) {
      // Broadcasting to [1] changes nothing, and the output keeps its name.
      node = {OpCode::kBroadcastTo, {node.input(0), emit.Ints({1})}, node.outputs};
    }
    emit.Add(std::move(node));
  }
  block.nodes = std::move(nodes);
}

// Takes the constants that a loop returns unchanged out of its values.
void ReadConstantsDirectly(Graph& graph, Block& block, Node& loop) {
  Block& condition = graph.blocks[loop.blocks[0]];
  Block& body = graph.blocks[loop.blocks[1]];
  for (int i = static_cast<int>(loop.inputs.size()) - 1; i >= 0; --i) {
    const TensorId constant = loop.inputs[i];
    if (!graph.tensors[constant].is_constant() || body.outputs[i] != body.inputs[i]) continue;
    Substitute(condition, condition.inputs[i], constant);
    Substitute(body, body.inputs[i], constant);
    if (loop.outputs[i] != kNone) Substitute(block, loop.outputs[i], constant);
    for (auto* ids : {&loop.inputs, &loop.outputs, &condition.inputs, &body.inputs, &body.outputs})
      ids->erase(ids->begin() + i);
  }
}

bool HasOpOfKind(const Graph& graph, OpKind kind) {
  for (const Block& block : graph.blocks) {
    for (const Node& node : block.nodes) {
      if (KindOf(node.op) == kind) return true;
    }
  }
  return false;
}

}  // namespace

Status Normalize(Graph& graph) {
  if (!HasOpOfKind(graph, OpKind::kLoop) && !HasOpOfKind(graph, OpKind::kTransient)) return {};
  RewriteAccumulators(graph);
  RemoveDeadNodes(graph);
  for (int block = 0; block < std::ssize(graph.blocks); ++block) RewriteReservedLists(graph, block);
  for (Block& block : graph.blocks) RewriteListAccesses(graph, block);

  std::vector<int> uses(graph.blocks.size());
  uses[0] = 1;
  for (const Block& block : graph.blocks) {
    for (const Node& node : block.nodes) {
      for (const int child : node.blocks) ++uses[child];
    }
  }
  for (Block& block : graph.blocks) {
    for (Node& node : block.nodes) {
      if (IsWellFormedLoop(graph, node) && uses[node.blocks[0]] == 1 && uses[node.blocks[1]] == 1)
        ReadConstantsDirectly(graph, block, node);
    }
  }
  RemoveDeadNodes(graph);
  return {};
}

}  // namespace rondo
