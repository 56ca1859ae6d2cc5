#include "engine/scan_steps.h"

#include <algorithm>

#include "base/shape_math.h"
#include "engine/runtime/control.h"

namespace rondo {
namespace {

using control::CountParams;
using control::TransferParams;

// `lasting` are the buffers that the loop fills row by row. Naming them ahead of it keeps the
// planner from lending their memory to the body.
Place AddCounter(Schedule& schedule, Phase phase, int value, const Place& other,
                 const std::vector<Place>& lasting) {
  const Place counter = schedule.AddLocal(sizeof(int), false);
  StepSpec step{kControl<control::Start, int>, schedule.AddParamsOf(value), {other, counter}, 1, 1};
  step.operands.insert(step.operands.end(), lasting.begin(), lasting.end());
  schedule.AddStep(phase, step);
  return counter;
}

void AddCount(Schedule& schedule, Phase phase, int head, const Place& counter, int step, int last,
              const Place& other = {}) {
  const int steps = schedule.position(phase) - head;
  schedule.AddStep(phase, {.routine = kControl<control::Count, CountParams>,
                           .params = schedule.AddParamsOf(CountParams{-steps, step, last}),
                           .operands = {other, counter},
                           .input_count = 1,
                           .output_count = 1,
                           .repeats = steps});
}

}  // namespace

void AddTransfer(Schedule& schedule, Phase phase, const Place& from, const Place& to,
                 std::size_t bytes, const Row& row, const Routine& transfer) {
  if (bytes == 0) return;
  const TransferParams params = {static_cast<std::uint32_t>(bytes),
                                 static_cast<std::uint32_t>(from.call_stride),
                                 static_cast<std::uint32_t>(to.call_stride),
                                 row.count,
                                 row.divisor,
                                 row.from_end,
                                 row.of_target};
  const bool per_call = from.call_stride > 0 || to.call_stride > 0;
  schedule.AddStep(
      phase,
      {transfer ? transfer : kControl<control::Transfer<control::Assign>::Run, TransferParams>,
       schedule.AddParamsOf(params),
       {from, row.counter, to},
       2,
       1,
       0,
       per_call ? CallMode::kAll : CallMode::kOnce});
}

void AddAssignments(Schedule& schedule, Phase phase, std::vector<Assignment> assignments) {
  const auto shares = [](const Place& from, const Assignment& other) {
    return from.base == kLocalBase && from.buffer == other.to.buffer;
  };
  std::erase_if(assignments, [&](const Assignment& own) { return shares(own.from, own); });
  for (Assignment& own : assignments) {
    if (std::none_of(assignments.begin(), assignments.end(),
                     [&](const Assignment& other) { return shares(own.from, other); }))
      continue;
    const Place aside = schedule.AddLocal(own.bytes, true);
    schedule.AddCopy(phase, own.from, aside, own.bytes);
    own.from = aside;
  }
  for (const Assignment& own : assignments) schedule.AddCopy(phase, own.from, own.to, own.bytes);
}

void ScanSteps::AddBody(Schedule& schedule, Phase phase, const Place& counter,
                        const Relocation& at) const {
  for (const Rows& input : scanned)
    AddTransfer(schedule, phase, input.all, at(input.row), input.bytes,
                {counter, rows, 1, reverse});
  schedule.Replay(phase, body, at);
}

void ScanSteps::AddCarry(Schedule& schedule, Phase phase, const Relocation& at) const {
  std::vector<Assignment> assignments;
  for (const Carried& value : carried)
    assignments.push_back({at(value.next), at(value.current), value.bytes});
  AddAssignments(schedule, phase, std::move(assignments));
}

std::vector<Place> ScanSteps::AddForward(Schedule& schedule) const {
  constexpr Phase kPhase = Phase::kForward;
  const Relocation at = schedule.Relocate(body);
  std::vector<Place> lasts;
  std::vector<Place> lasting;
  for (const Carried& value : carried) {
    lasts.push_back(at(value.current));
    schedule.AddCopy(kPhase, value.first, lasts.back(), value.bytes);
    lasting.push_back(value.saved);
  }
  for (const Rows& output : stacked) lasting.push_back(output.all);
  const Place counter = AddCounter(schedule, kPhase, 0, {}, lasting);
  if (rows == 0) return lasts;

  const int head = schedule.position(kPhase);
  for (const Carried& value : carried) {
    if (value.saved.is_absent()) continue;
    AddTransfer(schedule, kPhase, at(value.current), value.saved, value.bytes,
                SavedRow(counter).AsTarget());
  }
  AddBody(schedule, kPhase, counter, at);
  for (const Rows& output : stacked)
    AddTransfer(schedule, kPhase, at(output.row), output.all, output.bytes,
                {counter, rows, 1, reverse, true});
  AddCarry(schedule, kPhase, at);
  AddCount(schedule, kPhase, head, counter, 1, rows - 1);
  return lasts;
}

// On entering a stretch from its end, fills `kept` with the carried values of each of its rows.
void ScanSteps::AddStretch(Schedule& schedule, const Place& counter,
                           const std::vector<Place>& kept) const {
  constexpr Phase kPhase = Phase::kBackward;
  const Schedule::Jump skip = {schedule.AddParamsOf(CountParams{0, stretch, rows - 1}),
                               schedule.position(kPhase)};
  schedule.AddStep(kPhase,
                   {kControl<control::WithinStretch, CountParams>, skip.params, {counter}, 1});
  const Relocation at = schedule.Relocate(body);
  for (const Carried& value : carried)
    AddTransfer(schedule, kPhase, value.saved, at(value.current), value.bytes, SavedRow(counter));
  const Place row = AddCounter(schedule, kPhase, stretch, counter, {});
  const int head = schedule.position(kPhase);
  for (std::size_t i = 0; i < carried.size(); ++i)
    AddTransfer(schedule, kPhase, at(carried[i].current), kept[i], carried[i].bytes,
                Row{row, stretch}.AsTarget());
  AddBody(schedule, kPhase, row, at);
  AddCarry(schedule, kPhase, at);
  AddCount(schedule, kPhase, head, row, 1, 0, counter);
  schedule.Land(kPhase, skip);
}

ReverseLoop ScanSteps::StartReverse(Schedule& schedule) const {
  constexpr Phase kPhase = Phase::kBackward;
  std::vector<Place> kept;
  for (const Carried& value : carried) {
    kept.push_back(stretch == 1
                       ? value.saved
                       : schedule.AddLocal(SaturatingMultiply(value.bytes, stretch), true));
  }
  const Place counter = AddCounter(schedule, kPhase, rows - 1, {}, kept);
  const ReverseLoop loop = {{counter, rows, 1, reverse}, schedule.position(kPhase)};
  if (stretch > 1) AddStretch(schedule, counter, kept);
  for (std::size_t i = 0; i < carried.size(); ++i) {
    AddTransfer(schedule, kPhase, kept[i], carried[i].current, carried[i].bytes,
                {counter, stretch == 1 ? rows : stretch});
  }
  AddBody(schedule, kPhase, counter, {});
  return loop;
}

void ScanSteps::FinishReverse(Schedule& schedule, const ReverseLoop& loop) {
  AddCount(schedule, Phase::kBackward, loop.head, loop.row.counter, -1, 0);
}

}  // namespace rondo
