// The compiler's part for the nodes that have blocks.

#include <algorithm>
#include <utility>

#include "engine/compiler.h"
#include "engine/work.h"

namespace rondo {

// The loop's values live in its outputs, which both blocks read as their inputs.
Status Compiler::AddLoop(const Node& node) {
  const Block& condition = graph_.blocks[node.blocks[0]];
  const Block& body = graph_.blocks[node.blocks[1]];
  std::vector<Assignment> values;
  for (std::size_t i = 0; i < node.outputs.size(); ++i) {
    const std::size_t bytes = graph_.tensors[node.outputs[i]].byte_size();
    const Place value = schedule_.AddLocal(bytes, true);
    schedule_.AddCopy(Phase::kForward, PlaceOf(node.inputs[i]), value, bytes);
    values.push_back({{}, value, bytes});
    for (const TensorId id : {node.outputs[i], condition.inputs[i], body.inputs[i]})
      PlacePerCall(id, value);
    // Filling a row of an accumulator then costs a row, and not the whole of it. What a body reads
    // from outside is among the loop's inputs too, so it has two readers and no trip overwrites it.
    setting_.expendable[body.inputs[i]] = readers_[body.inputs[i]] == 1;
  }

  const int head = schedule_.position(Phase::kForward);
  RONDO_TRY(AddBlock(node.blocks[0]));
  const Schedule::Jump exit = schedule_.AddJump(Phase::kForward, PlaceOf(condition.outputs[0]));
  RONDO_TRY(AddBlock(node.blocks[1]));
  for (std::size_t i = 0; i < values.size(); ++i) values[i].from = PlaceOf(body.outputs[i]);
  AddAssignments(schedule_, Phase::kForward, std::move(values));
  schedule_.AddJumpBack(head, schedule_.AddLabel(DescribeNode(graph_.tensors, node, ops_)),
                        WorkOfBlocks(graph_, node, ops_));
  schedule_.Land(Phase::kForward, exit);
  return {};
}

Status Compiler::AddBranch(const Node& node) {
  for (const TensorId id : node.outputs)
    PlacePerCall(id, schedule_.AddLocal(graph_.tensors[id].byte_size(), true));
  // Each arm starts with a jump over itself: the first if the condition fails, the second always.
  Schedule::Jump skip = schedule_.AddJump(Phase::kForward, PlaceOf(node.inputs[0]));
  for (int arm = 0; arm < 2; ++arm) {
    const Block& block = graph_.blocks[node.blocks[arm]];
    if (!block.failure.empty()) schedule_.AddFailure(schedule_.AddLabel("IF: " + block.failure));
    RONDO_TRY(AddBlock(node.blocks[arm]));
    for (std::size_t i = 0; i < block.outputs.size(); ++i) {
      schedule_.AddCopy(Phase::kForward, PlaceOf(block.outputs[i]), places_[node.outputs[i]],
                        graph_.tensors[node.outputs[i]].byte_size());
    }
    const Schedule::Jump pending = skip;
    if (arm == 0) skip = schedule_.AddJump(Phase::kForward, {});
    schedule_.Land(Phase::kForward, pending);
  }
  return {};
}

Status Compiler::AddScan(const Node& node) {
  if (TakesAllRows(node)) return AddAllRows(node);
  const auto attributes = node.attributes.as<ScanAttributes>();
  const Block& body = graph_.blocks[node.blocks[0]];
  const auto bytes = [&](TensorId id) { return graph_.tensors[id].byte_size(); };
  ScanSteps scan{.node = &node, .rows = RowCount(graph_, node), .reverse = attributes.reverse};
  const bool has_backward = PrepareContext(graph_.tensors, node, setting_).has_backward();
  if (has_backward && scan.rows == 0) return Unsupported("has no rows to train on");
  if (setting_.policy.stretch < scan.rows) scan.stretch = std::max(setting_.policy.stretch, 1);

  schedule_.StartRecording();
  for (const TensorId id : body.inputs) PlacePerCall(id, schedule_.AddLocal(bytes(id), true));
  RONDO_TRY(AddBlock(node.blocks[0]));
  scan.body = schedule_.StopRecording();

  for (int i = 0; i < attributes.carried; ++i) {
    const TensorId id = body.inputs[i];
    const std::size_t saved = SaturatingMultiply(bytes(id), (scan.rows - 1) / scan.stretch + 1);
    scan.carried.push_back({PlaceOf(node.inputs[i]), places_[id], PlaceOf(body.outputs[i]),
                            bytes(id), has_backward ? schedule_.AddLocal(saved, true) : Place{}});
  }
  for (std::size_t i = attributes.carried; i < body.inputs.size(); ++i)
    scan.scanned.push_back(
        {PlaceOf(node.inputs[i]), places_[body.inputs[i]], bytes(body.inputs[i])});
  for (std::size_t i = attributes.carried; i < body.outputs.size(); ++i) {
    const TensorId stack = node.outputs[i];
    PlacePerCall(stack, schedule_.AddLocal(bytes(stack), true));
    if (readers_[stack] > 0)
      scan.stacked.push_back({places_[stack], PlaceOf(body.outputs[i]), bytes(body.outputs[i])});
  }
  const std::vector<Place> lasts = scan.AddForward(schedule_);
  for (int i = 0; i < attributes.carried; ++i) PlacePerCall(node.outputs[i], lasts[i]);
  if (has_backward) scans_.push_back(std::move(scan));
  return {};
}

const ScanSteps* Compiler::StepsOf(const Node& scan) const {
  const auto found = std::find_if(scans_.begin(), scans_.end(),
                                  [&](const ScanSteps& steps) { return steps.node == &scan; });
  return found == scans_.end() ? nullptr : &*found;
}

// Without state, the rows of all calls are just more calls, provided that they lie back to back:
// whatever differs between calls must also differ between rows, and the reverse.
bool Compiler::TakesAllRows(const Node& scan) const {
  const Block& body = graph_.blocks[scan.blocks[0]];
  const std::size_t rows = static_cast<std::size_t>(RowCount(graph_, scan)) * setting_.max_calls;
  if (scan.attributes.as<ScanAttributes>().carried > 0 || rows == 0) return false;
  for (std::size_t i = 0; i < scan.inputs.size(); ++i) {
    if (per_call(scan.inputs[i]) != (i < body.inputs.size())) return false;
  }
  std::vector<bool> per_row(graph_.tensors.size());
  const auto is_per_row = [&](TensorId id) { return id != kNone && per_row[id]; };
  for (const TensorId id : body.inputs) per_row[id] = true;
  for (const Node& node : body.nodes) {
    if (!node.blocks.empty()) return false;
    for (const TensorId id : node.outputs) {
      if (id == kNone) continue;
      if (SaturatingMultiply(graph_.tensors[id].shape.size(), rows) > kMaxElements) return false;
      per_row[id] = std::any_of(node.inputs.begin(), node.inputs.end(), is_per_row);
    }
  }
  return std::all_of(body.outputs.begin(), body.outputs.end(), is_per_row);
}

Status Compiler::AddAllRows(const Node& scan) {
  const Block& body = graph_.blocks[scan.blocks[0]];
  const auto view = [&](TensorId id, TensorId of) {
    Place place = places_[of];
    place.call_stride = graph_.tensors[id].byte_size();
    PlacePerCall(id, place);
    owners_[id] = owners_[of];
  };
  for (std::size_t i = 0; i < body.inputs.size(); ++i) view(body.inputs[i], scan.inputs[i]);
  rows_.resize(graph_.tensors.size(), 1);
  current_rows_ = RowCount(graph_, scan);
  setting_.max_calls *= current_rows_;
  RONDO_TRY(AddBlock(scan.blocks[0]));
  setting_.max_calls /= std::exchange(current_rows_, 1);
  for (std::size_t i = 0; i < body.outputs.size(); ++i) view(scan.outputs[i], body.outputs[i]);
  return {};
}

}  // namespace rondo
