#include "passes/fusion/editor.h"

#include <algorithm>

#include "base/error.h"

namespace rondo::fusion {
namespace {

bool OnlyMovesOrWidens(const Node& node) {
  return OnlyMoves(node.op) || node.op == OpCode::kDequantize || node.op == OpCode::kCast;
}

TensorId FirstOutput(const Node& node) {
  const auto found = std::find_if(node.outputs.begin(), node.outputs.end(),
                                  [](TensorId id) { return id != kNone; });
  return found == node.outputs.end() ? kNone : *found;
}

}  // namespace

void Layout::push_back(int dim, bool dynamic) {
  if (dynamic) dynamic_axes |= 1U << shape.rank();
  shape.push_back(dim);
}

Editor::Editor(Graph& graph, Facts facts, OpSet ops)
    : graph_(graph),
      facts_(std::move(facts)),
      links_(graph.tensors.size()),
      blocks_{0},
      emitter_(graph, added_) {
  for (std::size_t id = 0; id < links_.size(); ++id)
    links_[id].stored = graph.tensors[id].is_constant();
  std::vector<int> uses(graph.blocks.size());
  uses[0] = 1;
  for (const Block& block : graph.blocks) {
    for (const Node& node : block.nodes) {
      for (const int inner : node.blocks) ++uses[inner];
    }
  }
  Link(0, uses, ops);
}

void Editor::Link(int block, const std::vector<int>& uses, OpSet ops) {
  for (const TensorId id : graph_.blocks[block].outputs) links_[id].output = true;
  for (const Node& node : nodes(block)) {
    bool stored = OnlyMovesOrWidens(node);
    for (const TensorId id : node.inputs) {
      if (id == kNone) continue;
      links_[id].readers.push_back(&node);
      stored &= links_[id].stored || IsIndex(fact(id).type);
    }
    for (const TensorId id : node.outputs) {
      if (id == kNone) continue;
      links_[id].writer = &node;
      links_[id].block = block;
      links_[id].stored = stored && is_known(id);
    }
    // The facts of a block that two nodes share are those of its last use only.
    if (node.op != OpCode::kWhile || node.blocks.size() != 2 || uses[node.blocks[0]] > 1 ||
        uses[node.blocks[1]] > 1 || !HasFixedShapes(node, ops)) {
      continue;
    }
    const Block& body = graph_.blocks[node.blocks[1]];
    blocks_.push_back(node.blocks[1]);
    for (const int inner : node.blocks) {
      for (std::size_t i = 0; i < node.inputs.size(); ++i) {
        if (body.outputs[i] != body.inputs[i]) continue;
        Links& input = links_[graph_.blocks[inner].inputs[i]];
        input.outer = node.inputs[i];
        input.stored = is_stored(input.outer) && is_known(graph_.blocks[inner].inputs[i]);
      }
      Link(inner, uses, ops);
    }
  }
}

bool Editor::HasFixedShapes(const Node& loop, OpSet ops) {
  const auto alike = [&](TensorId a, TensorId b) {
    return a != kNone && fact(a).type == fact(b).type &&
           (fact(a).shape == fact(b).shape ||
            (fact(a).shape.size() == 1 && fact(b).shape.size() == 1));
  };
  const Block& condition = graph_.blocks[loop.blocks[0]];
  const Block& body = graph_.blocks[loop.blocks[1]];
  for (const std::vector<TensorId>* ids : {&condition.inputs, &body.inputs, &body.outputs}) {
    if (!std::equal(loop.inputs.begin(), loop.inputs.end(), ids->begin(), ids->end(), alike))
      return false;
  }
  // A shape that follows a counter fails its rule here, where the counter is unknown.
  const auto infers = [&](const Node& node) {
    if (!node.blocks.empty()) return true;
    InferContext context(facts_.tensors, node);
    return ops[node.op].def != nullptr && ops[node.op].def->infer(context).ok();
  };
  return condition.outputs.size() == 1 && loop.outputs.size() == loop.inputs.size() &&
         std::all_of(condition.nodes.begin(), condition.nodes.end(), infers) &&
         std::all_of(body.nodes.begin(), body.nodes.end(), infers);
}

const Node* Editor::writer(TensorId id, OpCode op) const {
  return id != kNone && writer(id) != nullptr && writer(id)->op == op ? writer(id) : nullptr;
}

const Node* Editor::sole_reader(TensorId id) const {
  if (is_output(id)) return nullptr;
  const Node* found = nullptr;
  for (const Node* reader : readers(id)) {
    if (reader->op == OpCode::kShape) continue;
    if (found != nullptr) return nullptr;
    found = reader;
  }
  return found;
}

int Editor::block_of(const Node& node) const {
  for (const TensorId id : node.outputs) {
    if (id != kNone && id < std::ssize(links_)) return links_[id].block;
  }
  return 0;
}

Layout Editor::layout(TensorId id) const {
  const Tensor& tensor = id < std::ssize(links_) ? fact(id) : graph_.tensors[id];
  return {tensor.shape, tensor.dynamic_axes};
}

TensorId Editor::Describe(TensorId id, const Layout& layout) {
  graph_.tensors[id].shape = layout.shape;
  graph_.tensors[id].dynamic_axes = static_cast<std::uint8_t>(layout.dynamic_axes);
  return id;
}

Emitter& Editor::EmitAt(const Node& node) {
  PlaceEmittedNodes();
  const int block = block_of(node);
  place_ = {block, static_cast<int>(&node - nodes(block).data())};
  emitter_.set_name(graph_.tensors[FirstOutput(node)].name);
  return emitter_;
}

void Editor::Replace(TensorId original, TensorId replacement) {
  if (original == replacement) return;
  links_[original].replacement = replacement;
  replaced_.push_back(original);
}

Node& Editor::Modify(const Node& node) {
  modified_ = true;
  std::vector<Node>& list = graph_.blocks[block_of(node)].nodes;
  return list[&node - list.data()];
}

void Editor::Note(const Node& node, const std::string& reason) {
  std::string note = Format("%s node '%s' is left as it is: %s", NameOf(node.op),
                            graph_.tensors[FirstOutput(node)].name.c_str(), reason.c_str());
  if (std::find(graph_.notes.begin(), graph_.notes.end(), note) == graph_.notes.end())
    graph_.notes.push_back(std::move(note));
}

void Editor::Discard() {
  for (const TensorId id : replaced_) links_[id].replacement = kNone;
  replaced_.clear();
}

TensorId Editor::Resolve(TensorId id) const {
  while (id != kNone && id < std::ssize(links_) && links_[id].replacement != kNone)
    id = links_[id].replacement;
  return id;
}

// The nodes that the block's outputs need, each after its inputs and otherwise in its own place.
std::optional<std::vector<const Node*>> Editor::Schedule(int block,
                                                         std::vector<bool>& needed) const {
  std::vector<std::pair<int, const Node*>> placed;
  for (std::size_t i = 0; i < added_.size(); ++i) {
    if (places_[i].block == block) placed.emplace_back(places_[i].position, &added_[i]);
  }
  for (int i = 0; i < std::ssize(nodes(block)); ++i) placed.emplace_back(i, &nodes(block)[i]);
  std::stable_sort(placed.begin(), placed.end(),
                   [](const auto& a, const auto& b) { return a.first < b.first; });
  std::vector<int> writers(graph_.tensors.size(), kNone);
  for (int i = 0; i < std::ssize(placed); ++i) {
    for (const TensorId id : placed[i].second->outputs) {
      if (id != kNone) writers[id] = i;
    }
  }

  enum class State : std::uint8_t { kDead, kLive, kOpen, kDone };
  std::vector<State> states(nodes(block).size() + added_.size());
  std::vector<TensorId> pending = graph_.blocks[block].outputs;
  while (!pending.empty()) {
    const TensorId id = Resolve(pending.back());
    pending.pop_back();
    if (id == kNone) continue;
    needed[id] = true;
    if (writers[id] == kNone || states[writers[id]] == State::kLive) continue;
    states[writers[id]] = State::kLive;
    const std::vector<TensorId>& inputs = placed[writers[id]].second->inputs;
    pending.insert(pending.end(), inputs.begin(), inputs.end());
  }

  std::vector<const Node*> order;
  std::vector<std::pair<int, int>> stack;  // A node, and its next input to look at.
  for (int root = 0; root < std::ssize(placed); ++root) {
    if (states[root] == State::kLive) stack.emplace_back(root, 0);
    while (!stack.empty()) {
      const int index = stack.back().first;
      const Node* node = placed[index].second;
      states[index] = State::kOpen;
      if (stack.back().second == std::ssize(node->inputs)) {
        states[index] = State::kDone;
        order.push_back(node);
        stack.pop_back();
        continue;
      }
      const TensorId id = Resolve(node->inputs[stack.back().second++]);
      if (id == kNone || writers[id] == kNone || states[writers[id]] == State::kDone) continue;
      if (states[writers[id]] == State::kOpen) return std::nullopt;
      stack.emplace_back(writers[id], 0);
    }
  }
  return order;
}

std::optional<std::vector<bool>> Editor::Preview() {
  PlaceEmittedNodes();
  std::vector<bool> needed(graph_.tensors.size());
  for (const int block : blocks_) {
    if (!Schedule(block, needed)) return std::nullopt;
  }
  return needed;
}

void Editor::Commit() {
  PlaceEmittedNodes();
  std::vector<bool> needed(graph_.tensors.size());
  for (const int index : blocks_) {
    const std::optional<std::vector<const Node*>> order = Schedule(index, needed);
    assert(order.has_value());
    std::vector<Node> list;
    list.reserve(order->size());
    for (const Node* node : *order) {
      for (TensorId& id : list.emplace_back(*node).inputs) id = Resolve(id);
    }
    Block& block = graph_.blocks[index];
    block.nodes = std::move(list);
    for (TensorId& id : block.outputs) id = Resolve(id);
  }
}

}  // namespace rondo::fusion
