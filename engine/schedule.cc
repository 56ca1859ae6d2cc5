#include "engine/schedule.h"

#include <algorithm>

#include "engine/runtime/control.h"

namespace rondo {

using control::JumpParams;
using control::Size;

constexpr Routine kJump = kControl<control::Jump, JumpParams>;

Schedule::Schedule(int max_calls, int input_count) : input_count_(input_count) {
  program_.max_calls = max_calls;
  AddLabel("");
}

Place Schedule::AddLocal(std::size_t bytes, bool per_call) {
  buffers_.push_back({.bytes = SaturatingMultiply(bytes, per_call ? max_calls() : 1), .first = -1});
  return {kLocalBase, static_cast<int>(buffers_.size()) - 1, 0, per_call ? bytes : 0};
}

Place Schedule::AddShared(Phase phase, std::size_t bytes) {
  const bool once = phase == Phase::kSetup;
  std::size_t& end = once ? program_.prepared_bytes : program_.packed_bytes;
  const Place place{.base = once ? kPreparedBase : kPackedBase, .offset = end};
  end = SaturatingAdd(end, SaturatingRoundUp(bytes, kArenaAlignment));
  return place;
}

Place Schedule::AddConstant(Constant constant) {
  program_.constants.push_back(std::move(constant));
  return {.base = kFirstInputBase + input_count_ +
                  static_cast<std::uint32_t>(program_.constants.size() - 1)};
}

Place Schedule::AddConstant(const Tensor& tensor, bool in_flash) {
  if (tensor.byte_size() == 0) return AddShared(Phase::kSetup, 0);
  const Place original =
      AddConstant({tensor.data, tensor.type, nullptr, RONDO_EMITS ? AddLabel(tensor.name) : 0});
  if (in_flash || tensor.storage != Storage::kFolded) return original;
  // It is not part of the model, so it counts as working memory.
  program_.folded_constants.push_back(static_cast<int>(program_.constants.size()) - 1);
  const Place copy = AddShared(Phase::kSetup, tensor.byte_size());
  AddCopy(Phase::kSetup, original, copy, tensor.byte_size());
  return copy;
}

int Schedule::AddLabel(const std::string& label) {
  const int start = static_cast<int>(program_.labels.size());
  program_.labels.append(label.c_str(), label.size() + 1);
  return start;
}

int Schedule::AddParams(std::size_t bytes) {
  const std::size_t index = program_.params.size();
  program_.params.resize(index + (bytes + sizeof(std::max_align_t) - 1) / sizeof(std::max_align_t));
  return static_cast<int>(index);
}

void Schedule::Touch(const Place& place) {
  if (place.base != kLocalBase) return;
  PlannedBuffer& buffer = buffers_[place.buffer];
  if (buffer.first < 0) buffer.first = time_;
  buffer.last = time_;
}

void Schedule::AddStep(Phase phase, const StepSpec& spec) {
  if (Records(phase)) return recordings_.back().steps.push_back(spec);
  ++time_;
  program_.steps[static_cast<int>(phase)].push_back(
      {spec.routine.kernel, nullptr, nullptr, static_cast<int>(spec.operands.size()),
       spec.input_count, spec.output_count, spec.buffer_count, spec.mode, spec.flushes, spec.rows});
  program_.origins[static_cast<int>(phase)].push_back({spec.routine, spec.label});
  pending_[static_cast<int>(phase)].push_back(
      {spec.params, static_cast<int>(places_.size()), time_});
  for (const Place& place : spec.operands) {
    Touch(place);
    places_.push_back(place);
  }
  if (!(kHasLoops || kHasScans) || spec.repeats == 0) return;
  const Pending& head = pending_[static_cast<int>(phase)].end()[-1 - spec.repeats];
  for (std::size_t i = head.first_operand; i < places_.size(); ++i) {
    if (places_[i].base == kLocalBase && buffers_[places_[i].buffer].first < head.time)
      Touch(places_[i]);
  }
}

void Schedule::AddCopy(Phase phase, const Place& from, const Place& to, std::size_t bytes) {
  const CallMode mode = to.call_stride > 0 ? CallMode::kEach : CallMode::kOnce;
  const Size size = {static_cast<std::uint32_t>(bytes)};
  if (bytes > 0)
    AddStep(phase, {kControl<control::Copy, Size>, AddParamsOf(size), {from, to}, 1, 1, 0, mode});
}

void Schedule::AddZero(Phase phase, const Place& place, std::size_t bytes) {
  AddStep(phase, {kControl<control::Zero, Size>,
                  AddParamsOf(Size{static_cast<std::uint32_t>(bytes)}),
                  {place},
                  0,
                  1,
                  0,
                  place.call_stride > 0 ? CallMode::kAll : CallMode::kOnce});
}

void Schedule::KeepAlive(const Place& place) { Touch(place); }

int Schedule::position(Phase phase) const {
  return static_cast<int>(Records(phase) ? recordings_.back().steps.size()
                                         : pending_[static_cast<int>(phase)].size());
}

void Schedule::AddFailure(int label) {
  AddStep(Phase::kForward,
          {.routine = kControl<control::Refuse, int>, .params = AddParamsOf(0), .label = label});
}

Schedule::Jump Schedule::AddJump(Phase phase, const Place& condition) {
  const Jump jump = {AddParamsOf(JumpParams{}), position(phase)};
  AddStep(phase, {kJump, jump.params, {condition}, 1});
  return jump;
}

void Schedule::Land(Phase phase, const Jump& jump) {
  *static_cast<int*>(params(jump.params)) = position(phase) - jump.position;
}

void Schedule::AddJumpBack(int head, int label, Work work) {
  const int steps = position(Phase::kForward) - head;
  AddStep(Phase::kForward, {.routine = kJump,
                            .params = AddParamsOf(JumpParams{-steps, WholeWork(work)}),
                            .label = label,
                            .repeats = steps});
}

void Schedule::StartRecording() {
  recordings_.push_back({.first_buffer = static_cast<int>(buffers_.size())});
}

Recording Schedule::StopRecording() {
  Recording recording = std::move(recordings_.back());
  recordings_.pop_back();
  recording.end_buffer = static_cast<int>(buffers_.size());
  return recording;
}

Relocation Schedule::Relocate(const Recording& recording) {
  const int shift = static_cast<int>(buffers_.size()) - recording.first_buffer;
  for (int i = recording.first_buffer; i < recording.end_buffer; ++i)
    buffers_.push_back({.bytes = buffers_[i].bytes, .first = -1});
  return {recording.first_buffer, recording.end_buffer, shift};
}

void Schedule::Replay(Phase phase, const Recording& recording, const Relocation& relocation) {
  for (StepSpec step : recording.steps) {
    for (Place& place : step.operands) place = relocation(place);
    AddStep(phase, step);
  }
}

Operand Schedule::Resolve(const Place& place) const {
  const std::size_t start = place.base == kLocalBase ? buffers_[place.buffer].offset : 0;
  return {start + place.offset, static_cast<std::uint32_t>(place.call_stride), place.base};
}

Result<Program> Schedule::Finish(const std::vector<Port>& inputs,
                                 const std::vector<Port>& outputs) && {
  for (PlannedBuffer& buffer : buffers_) {
    if (buffer.first < 0) buffer = {};
  }
  program_.local_bytes = PlanBuffers(buffers_);
  if (program_.local_bytes == SIZE_MAX || program_.shared_bytes() == SIZE_MAX) {
    return OutOfMemory("the arena would not fit in the address space");
  }
  program_.operands.reserve(places_.size());
  for (const Place& place : places_) program_.operands.push_back(Resolve(place));
  for (int phase = 0; phase < kPhaseCount; ++phase) {
    for (std::size_t i = 0; i < pending_[phase].size(); ++i) {
      program_.steps[phase][i].params = params(pending_[phase][i].params);
      program_.steps[phase][i].operands =
          program_.operands.data() + pending_[phase][i].first_operand;
    }
  }
  for (const auto* ports : {&inputs, &outputs}) {
    for (const Port& port : *ports) {
      (ports == &inputs ? program_.inputs : program_.outputs)
          .push_back({port.tensor->type, port.tensor->shape, port.tensor->byte_size(),
                      Resolve(port.value), Resolve(port.gradient)});
    }
  }
  return std::move(program_);
}

}  // namespace rondo
