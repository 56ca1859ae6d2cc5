#include "ops/graph/editor.h"

#include <algorithm>
#include <utility>

#include "base/error.h"

namespace rondo {
namespace {

TensorId FirstOutput(const Node& node) {
  for (const TensorId id : node.outputs) {
    if (id != kNone) return id;
  }
  return kNone;
}

}  // namespace

Editor::Editor(Graph& graph)
    : Emitter(graph, pending_), Links(graph), last_(graph.blocks.size(), kNone) {
  for (int block = 0; block < std::ssize(last_); ++block) {
    for (std::size_t i = 0; i < nodes(block).size(); ++i) {
      previous_.push_back(std::exchange(last_[block], static_cast<int>(homes_.size())));
      homes_.push_back(block);
    }
  }
  if (!nodes(0).empty()) next_ = 0;
}

// Of the node, or of the one that has taken over from it. kNone if it has no output.
int Editor::IndexOf(const Node& node) const {
  for (const TensorId id : node.outputs) {
    if (writer_index(id) != kNone) return writer_index(id);
  }
  return kNone;
}

int Editor::block_of(const Node& node) const {
  const int index = IndexOf(node);
  return index == kNone ? 0 : homes_[index];
}

Editor& Editor::EmitAt(const Node& node) {
  EmitAtEnd(block_of(node));
  next_ = IndexOf(node);
  if (next_ != kNone) set_name(graph().tensors[FirstOutput(node)].name);
  return *this;
}

Editor& Editor::EmitAtEnd(int block) {
  PlacePending();
  block_ = block;
  next_ = kNone;
  return *this;
}

void Editor::PlacePending() {
  writers_.resize(graph().tensors.size(), kNone);
  for (Node& node : pending_) {
    changed_ |= IndexOf(node) != kNone;
    const int index = static_cast<int>(linked_.size());
    const int previous = std::exchange(next_ == kNone ? last_[block_] : previous_[next_], index);
    previous_.push_back(previous);
    homes_.push_back(block_);
    ++emitted_count_;
    linked_.push_back(&emitted_.emplace_front(std::move(node)));
    LinkOutputs(index);
  }
  pending_.clear();
}

void Editor::Replace(TensorId original, TensorId replacement) {
  if (original == replacement) return;
  replacements_.resize(graph().tensors.size(), kNone);
  replacements_[original] = replacement;
}

TensorId Editor::Resolve(TensorId id) {
  TensorId last = id;
  while (last != kNone && last < std::ssize(replacements_) && replacements_[last] != kNone)
    last = replacements_[last];
  // Shortens the way, so that a long chain of replacements is walked only once.
  while (id != last) id = std::exchange(replacements_[id], last);
  return last;
}

Node& Editor::Modify(const Node& node) {
  changed_ = true;
  // The graph, or the editor, owns it.
  return const_cast<Node&>(node);
}

void Editor::Note(const Node& node, const std::string& reason) {
  std::vector<std::string>& notes = graph().notes;
  std::string note = Format("%s node '%s' is left as it is: %s", NameOf(node.op),
                            graph().tensors[FirstOutput(node)].name.c_str(), reason.c_str());
  if (std::find(notes.begin(), notes.end(), note) == notes.end()) notes.push_back(std::move(note));
}

bool Editor::has_edits() {
  PlacePending();
  return changed_ || !replacements_.empty();
}

void Editor::Discard() { replacements_.clear(); }

Editor::Schedule Editor::MakeSchedule() {
  PlacePending();
  // A modified node may have other outputs by now.
  for (int index = 0; index < std::ssize(linked_); ++index) LinkOutputs(index);
  Schedule schedule{.needed = std::vector<bool>(writers_.size())};

  enum State : int { kDead, kLive, kOpen, kDone };
  std::vector<int> states(linked_.size(), kDead);
  std::vector<int> stack;
  const auto need = [&](const std::vector<TensorId>& ids) {
    for (const TensorId read : ids) {
      const TensorId id = Resolve(read);
      if (id == kNone) continue;
      schedule.needed[id] = true;
      const int index = writers_[id];
      if (index != kNone && std::exchange(states[index], kLive) == kDead) stack.push_back(index);
    }
  };
  for (std::size_t block = 0; block < last_.size(); ++block) need(graph().blocks[block].outputs);
  while (!stack.empty()) {
    const Node* node = linked_[stack.back()];
    stack.pop_back();
    need(node->inputs);
  }

  // Depth first, from each live node in its place. A block's first node is on top.
  for (const int last : last_) {
    for (int index = last; index != kNone; index = previous_[index]) {
      if (states[index] == kLive) stack.push_back(index);
    }
  }
  std::vector<int> inputs_seen(linked_.size());
  while (!stack.empty()) {
    const int index = stack.back();
    const std::vector<TensorId>& inputs = linked_[index]->inputs;
    if (inputs_seen[index] == std::ssize(inputs)) {
      if (std::exchange(states[index], kDone) != kDone) schedule.order.push_back(index);
      stack.pop_back();
      continue;
    }
    states[index] = kOpen;
    const int source = writer_index(Resolve(inputs[inputs_seen[index]++]));
    if (source == kNone) continue;
    schedule.has_cycle |= states[source] == kOpen;
    if (states[source] == kLive) stack.push_back(source);
  }
  return schedule;
}

std::optional<std::vector<bool>> Editor::Preview() {
  Schedule schedule = MakeSchedule();
  if (schedule.has_cycle) return std::nullopt;
  return std::move(schedule.needed);
}

void Editor::Commit() {
  const Schedule schedule = MakeSchedule();
  assert(!schedule.has_cycle);
  std::vector<std::vector<Node>> lists(last_.size());
  for (const int index : schedule.order) {
    std::vector<Node>& list = lists[homes_[index]];
    list.push_back(std::move(Modify(*linked_[index])));
    Node& node = list.back();
    for (TensorId& id : node.inputs) id = Resolve(id);
    for (TensorId& id : node.outputs) {
      if (writer_index(id) != index || (node.blocks.empty() && !schedule.needed[id])) id = kNone;
    }
  }
  for (std::size_t i = 0; i < lists.size(); ++i) {
    Block& block = graph().blocks[i];
    block.nodes = std::move(lists[i]);
    for (TensorId& id : block.outputs) id = Resolve(id);
  }
}

}  // namespace rondo
