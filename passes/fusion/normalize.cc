// Shapes are unknown here and nothing has been validated, so every match is on constants and on
// the identity of tensors. Whatever does not match is left for the shape rules to refuse.

#include "passes/fusion/normalize.h"

#include <algorithm>
#include <unordered_map>

#include "ops/graph/editor.h"

namespace rondo {
namespace {

// A loop whose blocks take and return as many values as it does.
bool IsWellFormedLoop(const Graph& graph, const Node& node) {
  if (node.op != OpCode::kWhile || node.blocks.size() != 2) return false;
  const std::size_t count = node.inputs.size();
  const Block& body = graph.blocks[node.blocks[1]];
  return node.outputs.size() == count && graph.blocks[node.blocks[0]].inputs.size() == count &&
         body.inputs.size() == count && body.outputs.size() == count &&
         std::count(node.inputs.begin(), node.inputs.end(), kNone) == 0;
}

// The tensor's writer, if it is `op` with `count` inputs.
const Node* WriterWith(const Editor& editor, TensorId id, OpCode op, int count) {
  const Node* node = editor.writer(id, op);
  return node != nullptr && std::ssize(node->inputs) == count ? node : nullptr;
}

// Empty unless the tensor is an integer constant.
std::vector<std::int64_t> StatedInts(const Editor& editor, TensorId id) {
  if (id == kNone) return {};
  const Tensor& tensor = editor.graph().tensors[id];
  return tensor.is_constant() && IsIndex(tensor.type) ? IntsOf(tensor)
                                                      : std::vector<std::int64_t>();
}

bool IsAll(const Editor& editor, TensorId id, int value) {
  if (const Node* fill = WriterWith(editor, id, OpCode::kFill, 2)) id = fill->inputs[1];
  const std::vector<std::int64_t> ints = StatedInts(editor, id);
  return !ints.empty() && std::count(ints.begin(), ints.end(), value) == std::ssize(ints);
}

// Looks through casts, and through reshapes too if `reshapes`.
TensorId BeforeCasts(const Editor& editor, TensorId id, bool reshapes = false) {
  for (int hops = 0; hops < 8; ++hops) {
    const Node* node = editor.writer(id);
    const bool reshape = node != nullptr && reshapes &&
                         (node->op == OpCode::kReshape || node->op == OpCode::kExpandDims);
    if (node == nullptr || (node->op != OpCode::kCast && !reshape)) break;
    id = node->input(0);
  }
  return id;
}

bool HasOneRow(const Editor& editor, TensorId id) {
  const Node* node = editor.writer(BeforeCasts(editor, id));
  if (node == nullptr) return false;
  if (node->op == OpCode::kExpandDims) return node->attributes.as<AxisAttributes>().axis == 0;
  const std::vector<std::int64_t> dims = StatedInts(editor, node->input(1));
  return node->op == OpCode::kReshape && !dims.empty() && dims[0] == 1;
}

bool IsSuccessor(const Editor& editor, TensorId next, TensorId index) {
  const Node* add =
      WriterWith(editor, BeforeCasts(editor, next, /*reshapes=*/true), OpCode::kAdd, 2);
  if (add == nullptr) return false;
  const int one = IsAll(editor, add->inputs[1], 1) ? 1 : 0;
  return IsAll(editor, add->inputs[one], 1) &&
         BeforeCasts(editor, add->inputs[1 - one], /*reshapes=*/true) ==
             BeforeCasts(editor, index, /*reshapes=*/true);
}

// CONCATENATION(rows[:t], row, rows[t + 1:]), where the slices' bounds are [t, -1...] and
// [t + 1, 0...]. It becomes an update of that row.
void RewriteAccumulator(Editor& editor, const Node& node) {
  if (node.op != OpCode::kConcat || node.inputs.size() != 3 ||
      node.attributes.as<AxisAttributes>().axis != 0) {
    return;
  }
  const Node* before = WriterWith(editor, BeforeCasts(editor, node.inputs[0]), OpCode::kSlice, 3);
  const Node* after = WriterWith(editor, BeforeCasts(editor, node.inputs[2]), OpCode::kSlice, 3);
  if (before == nullptr || after == nullptr ||
      BeforeCasts(editor, before->inputs[0]) != BeforeCasts(editor, after->inputs[0]))
    return;
  const Node* size = WriterWith(editor, before->inputs[2], OpCode::kConcat, 2);
  const Node* begin = WriterWith(editor, after->inputs[1], OpCode::kConcat, 2);
  if (size == nullptr || begin == nullptr || !IsAll(editor, before->inputs[1], 0) ||
      !IsAll(editor, size->inputs[1], -1) || !IsAll(editor, begin->inputs[1], 0) ||
      !IsAll(editor, after->inputs[2], -1) || !HasOneRow(editor, node.inputs[1]) ||
      !IsSuccessor(editor, begin->inputs[0], size->inputs[0])) {
    return;
  }
  const TensorId start = editor.Op(OpCode::kConcat, {size->inputs[0], begin->inputs[1]});
  editor.Add({OpCode::kUpdateSlice, {before->inputs[0], node.inputs[1], start}, node.outputs});
}

// Emits, ahead of a loop, a tensor with the shape that `id` has in the loop's first trip.
TensorId EmitFirstTrip(Emitter& emit, const Node& loop, TensorId id) {
  const Block& body = emit.graph().blocks[loop.blocks[1]];
  const auto carried = std::find(body.outputs.begin(), body.outputs.end(), id);
  if (carried != body.outputs.end()) return loop.inputs[carried - body.outputs.begin()];

  // Only the shape of these copies is read, so they never run.
  std::unordered_map<TensorId, TensorId> copies;
  for (std::size_t i = 0; i < body.inputs.size(); ++i) copies[body.inputs[i]] = loop.inputs[i];
  const auto copy_of = [&](TensorId of) { return copies.contains(of) ? copies[of] : of; };
  for (Node node : body.nodes) {
    for (TensorId& input : node.inputs) input = copy_of(input);
    for (TensorId& output : node.outputs) {
      if (output != kNone) output = copies[output] = emit.Constant(emit.graph().tensors[output]);
    }
    emit.Add(std::move(node));
    if (copies.contains(id)) break;
  }
  return copy_of(id);
}

// Zeros of shape [count, element shape...].
TensorId EmitZeroRows(Emitter& emit, const Node& reserve, TensorId element_shape) {
  const DType type = reserve.attributes.as<TypeAttributes>().type;
  const TensorId zero =
      emit.Constant(MakeConstant(type, {}, Bytes::Own(std::vector<std::byte>(SizeOf(type)))));
  const TensorId count = emit.Reshape(reserve.input(1), {1});
  return emit.Op(OpCode::kFill, {emit.Op(OpCode::kConcat, {count, element_shape}), zero});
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
void RewriteReservedLists(Editor& editor, const Node& node) {
  Graph& graph = editor.graph();
  for (int i = 0; i < std::ssize(node.inputs); ++i) {
    const Node* reserve = editor.writer(node.inputs[i], OpCode::kListReserve);
    if (reserve == nullptr) continue;
    TensorId element = node.op == OpCode::kListSet ? node.input(2) : kNone;
    if (IsWellFormedLoop(graph, node)) {
      const Block& body = graph.blocks[node.blocks[1]];
      element = FindElement(body, body.inputs[i]);
      if (element != kNone) element = EmitFirstTrip(editor, node, element);
    }
    const TensorId shape =
        element == kNone ? reserve->input(0) : editor.Op(OpCode::kShape, {element});
    const TensorId zeros = EmitZeroRows(editor, *reserve, shape);
    graph.tensors[zeros].name = graph.tensors[node.inputs[i]].name;
    editor.Modify(node).inputs[i] = zeros;
  }
}

void RewriteListAccess(Editor& editor, const Node& node) {
  if (node.op == OpCode::kListGet) {
    editor.Add({OpCode::kGather, {node.input(0), node.input(1)}, node.outputs});
  } else if (node.op == OpCode::kListSet) {
    const TensorId shape = editor.Op(OpCode::kShape, {node.input(2)});
    const TensorId zeros = editor.Op(OpCode::kSub, {shape, shape});
    const TensorId start = editor.Op(OpCode::kConcat, {editor.Reshape(node.input(1), {1}), zeros});
    const TensorId row = editor.ExpandDims(node.input(2), 0);
    editor.Add({OpCode::kUpdateSlice, {node.input(0), row, start}, node.outputs});
  } else if (node.op == OpCode::kListStack || node.op == OpCode::kListFromTensor) {
    // Broadcasting to [1] changes nothing, and the output keeps its name.
    editor.Add({OpCode::kBroadcastTo, {node.input(0), editor.Ints({1})}, node.outputs});
  }
}

// Takes the constants that a loop returns unchanged out of its values.
void ReadConstantsDirectly(Editor& editor, Node& loop) {
  Graph& graph = editor.graph();
  Block& condition = graph.blocks[loop.blocks[0]];
  Block& body = graph.blocks[loop.blocks[1]];
  for (int i = static_cast<int>(loop.inputs.size()) - 1; i >= 0; --i) {
    // An outer loop may have passed it on.
    const TensorId constant = editor.Resolve(loop.inputs[i]);
    if (!graph.tensors[constant].is_constant() || body.outputs[i] != body.inputs[i]) continue;
    for (const TensorId id : {condition.inputs[i], body.inputs[i], loop.outputs[i]}) {
      if (id != kNone) editor.Replace(id, constant);
    }
    for (auto* ids : {&loop.inputs, &loop.outputs, &condition.inputs, &body.inputs, &body.outputs})
      ids->erase(ids->begin() + i);
  }
}

// Shows `rule` each node, with the editor at its place, and commits.
template <class Rule>
void EditEachNode(Graph& graph, const Rule& rule) {
  Editor editor(graph);
  for (const Block& block : graph.blocks) {
    for (const Node& node : block.nodes) {
      editor.EmitAt(node).set_name("");
      rule(editor, node);
    }
  }
  editor.Commit();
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
  for (const auto rule : {RewriteAccumulator, RewriteReservedLists, RewriteListAccess})
    EditEachNode(graph, rule);
  const std::vector<int> uses = CountBlockUses(graph);
  EditEachNode(graph, [&](Editor& editor, const Node& node) {
    if (IsWellFormedLoop(graph, node) && uses[node.blocks[0]] == 1 && uses[node.blocks[1]] == 1)
      ReadConstantsDirectly(editor, editor.Modify(node));
  });
  return {};
}

}  // namespace rondo
