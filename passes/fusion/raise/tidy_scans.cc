#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "passes/fusion/raise/raise.h"
#include "passes/fusion/raise/scan_builder.h"
#include "passes/fusion/rearrange.h"

namespace rondo::fusion {
namespace {

void KeepWhere(std::vector<TensorId>& ids, const std::vector<bool>& kept) {
  std::size_t index = 0;
  std::vector<TensorId> rest;
  for (const TensorId id : ids) {
    if (kept[index++]) rest.push_back(id);
  }
  ids = std::move(rest);
}

// The tensors of a body that some output of the SCAN depends on, in any step.
std::unordered_set<TensorId> FindNeeded(const Editor& editor, const Node& scan, const Block& body) {
  std::unordered_map<TensorId, TensorId> nexts;
  for (int i = 0; i < scan.attributes.as<ScanAttributes>().carried; ++i)
    nexts[body.inputs[i]] = body.outputs[i];
  std::vector<TensorId> pending;
  for (std::size_t i = 0; i < scan.outputs.size(); ++i) {
    if (editor.use_count(scan.outputs[i]) > 0) pending.push_back(body.outputs[i]);
  }
  std::unordered_set<TensorId> needed;
  while (!pending.empty()) {
    const TensorId id = pending.back();
    pending.pop_back();
    if (!needed.insert(id).second) continue;
    if (const Node* node = editor.writer(id)) {
      pending.insert(pending.end(), node->inputs.begin(), node->inputs.end());
    } else if (const auto next = nexts.find(id); next != nexts.end()) {
      pending.push_back(next->second);
    }
  }
  return needed;
}

bool DropUnread(Editor& editor, const Node& scan) {
  Block& body = editor.graph().blocks[scan.blocks[0]];
  auto attributes = scan.attributes.as<ScanAttributes>();
  const std::unordered_set<TensorId> needed = FindNeeded(editor, scan, body);
  std::vector<bool> inputs;
  std::vector<bool> outputs;
  for (const TensorId id : body.inputs) inputs.push_back(needed.contains(id));
  for (const TensorId id : scan.outputs) outputs.push_back(editor.use_count(id) > 0);
  for (int i = 0; i < attributes.carried; ++i) inputs[i] = outputs[i] = inputs[i] || outputs[i];
  const auto rows = inputs.begin() + attributes.carried;
  // One is needed for the number of steps.
  if (std::count(rows, rows + attributes.scanned, true) == 0) *rows = true;
  if (std::count(inputs.begin(), inputs.end(), false) == 0 &&
      std::count(outputs.begin(), outputs.end(), false) == 0) {
    return false;
  }
  attributes.scanned = static_cast<int>(std::count(rows, rows + attributes.scanned, true));
  attributes.carried = static_cast<int>(std::count(inputs.begin(), rows, true));
  Node& node = editor.Modify(scan);
  node.attributes = attributes;
  KeepWhere(node.inputs, inputs);
  KeepWhere(body.inputs, inputs);
  KeepWhere(node.outputs, outputs);
  KeepWhere(body.outputs, outputs);
  return true;
}

// The state that the body reads, and whose next value has the elements of an output, or kNone.
int FindState(const Editor& editor, const Node& scan, int output) {
  const Block& body = editor.graph().blocks[scan.blocks[0]];
  const TensorId source = BeforeReshapes(editor, body.outputs[output]);
  for (int i = 0; i < scan.attributes.as<ScanAttributes>().carried; ++i) {
    if (editor.use_count(body.inputs[i]) > 0 && BeforeReshapes(editor, body.outputs[i]) == source)
      return i;
  }
  return kNone;
}

// The state whose next value is what `state` was before the step, or kNone.
int FindDelayOf(const Editor& editor, const Node& scan, int state) {
  const Block& body = editor.graph().blocks[scan.blocks[0]];
  for (int i = 0; i < scan.attributes.as<ScanAttributes>().carried; ++i) {
    if (body.outputs[i] == body.inputs[state]) return i;
  }
  return kNone;
}

bool ReplaceByState(Editor& editor, TensorId id, const Node& scan, int state) {
  if (state == kNone || scan.outputs[state] == id) return false;
  editor.EmitAt(*editor.writer(id));
  const TensorId value = Reshape(editor, scan.outputs[state], editor.layout(id));
  if (value != kNone) editor.Replace(id, value);
  return value != kNone;
}

// A value that is carried only to be given at the end may be a copy of a state.
bool MergeStates(Editor& editor, const Node& scan) {
  bool merged = false;
  for (int i = 0; i < scan.attributes.as<ScanAttributes>().carried; ++i) {
    if (editor.use_count(editor.graph().blocks[scan.blocks[0]].inputs[i]) == 0)
      merged |= ReplaceByState(editor, scan.outputs[i], scan, FindState(editor, scan, i));
  }
  return merged;
}

// The last row that a SCAN has written is its state, however views pick it. The row before is
// the state that lags a step behind that one, if there is one.
bool UseLastStates(Editor& editor, Tracer& tracer, const Node& scan) {
  const auto attributes = scan.attributes.as<ScanAttributes>();
  bool replaced = false;
  for (int output = attributes.carried; output < std::ssize(scan.outputs); ++output) {
    const TensorId stack = scan.outputs[output];
    const int state = FindState(editor, scan, output);
    if (state == kNone || !IsTraceable(editor.fact(stack))) continue;
    const Shape& shape = editor.fact(stack).shape;
    const int size = Product(shape, 1, shape.rank());
    const auto from_end = [&](int steps) {
      const int row = attributes.reverse ? steps : shape[0] - 1 - steps;
      return Elements{stack, Locate({{size}, {1}, row * size})};
    };
    const Elements last = from_end(0);
    const bool has_two = shape[0] > 1 && !editor.layout(stack).is_dynamic(0);
    const int delay = has_two ? FindDelayOf(editor, scan, state) : kNone;
    for (std::vector<TensorId> pending = {stack}; !pending.empty();) {
      const TensorId id = pending.back();
      pending.pop_back();
      if (id != stack && static_cast<int>(editor.fact(id).shape.size()) == size) {
        const auto source = tracer.Trace(tracer.Whole(id));
        if (source == last) {
          replaced |= ReplaceByState(editor, id, scan, state);
        } else if (delay != kNone && source == from_end(1)) {
          replaced |= ReplaceByState(editor, id, scan, delay);
        }
        continue;
      }
      for (const Node* reader : editor.readers(id)) {
        if (KindOf(reader->op) != OpKind::kView && reader->op != OpCode::kGather) continue;
        for (const TensorId view : reader->outputs) {
          if (view != kNone && reader->inputs[0] == id) pending.push_back(view);
        }
      }
    }
  }
  return replaced;
}

// The reversals that this puts after the SCAN cancel those that were there.
void AbsorbReversal(Editor& editor, const Node& scan) {
  auto attributes = scan.attributes.as<ScanAttributes>();
  Node turned = scan;
  for (TensorId& id : std::span(turned.inputs).subspan(attributes.carried, attributes.scanned)) {
    const Node* reverse = editor.writer(id, OpCode::kReverse);
    if (reverse == nullptr || !editor.is_known(reverse->inputs[1]) ||
        IntsOf(editor.fact(reverse->inputs[1])) != std::vector<std::int64_t>{0}) {
      return;
    }
    id = reverse->inputs[0];
  }
  attributes.reverse = !attributes.reverse;
  turned.attributes = attributes;
  editor.EmitAt(scan);
  for (TensorId& id : turned.outputs) id = editor.graph().AddTensor({.name = editor.fact(id).name});
  editor.Add(turned);
  for (int i = 0; i < std::ssize(scan.outputs); ++i) {
    const TensorId id = turned.outputs[i];
    editor.Replace(scan.outputs[i], i < attributes.carried
                                        ? id
                                        : editor.Op(OpCode::kReverse, {id, editor.Ints({0})}));
  }
}

}  // namespace

void TidyScans(Editor& editor) {
  Tracer tracer(editor);
  for (const int block : editor.blocks()) {
    for (const Node& node : editor.nodes(block)) {
      // Each of these outdates what the next would look up.
      if (node.op == OpCode::kScan && !DropUnread(editor, node) && !MergeStates(editor, node) &&
          !UseLastStates(editor, tracer, node)) {
        AbsorbReversal(editor, node);
      }
    }
  }
}

}  // namespace rondo::fusion
