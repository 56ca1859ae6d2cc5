#include "engine/executor.h"

#include "base/built_ops.h"
#include "base/error.h"
#include "base/float_mode.h"
#include "base/limits.h"

namespace rondo {

Executor::Executor(const Program& program, const Memory& memory)
    : program_(&program),
      bases_(kFirstInputBase + program.inputs.size() + program.constants.size()),
      addresses_(program.operands.size()) {
  bases_[kSharedBase] = memory.shared;
  bases_[kLocalBase] = memory.local;
  bases_[kWeightsBase] = static_cast<std::byte*>(memory.weights);
  bases_[kGradientsBase] = static_cast<std::byte*>(memory.gradients);
  int index = static_cast<int>(program.inputs.size());
  for (const Bytes& constant : program.constants) BindInput(index++, constant.data());
  for (int i = 0; i < std::ssize(program.operands); ++i) {
    const Operand& operand = program.operands[i];
    if (operand.base >= kFirstInputBase && operand.base < kFirstInputBase + program.inputs.size()) {
      input_operands_.push_back(i);
    } else if (bases_[operand.base] != nullptr) {
      addresses_[i] = At(operand);
    }
  }
}

void Executor::RunCalls(const Step& step, int calls, std::byte** addresses, Frame& frame) {
  frame.calls_ = step.mode == CallMode::kAll ? calls : 1;
  step.kernel(frame);
  frame.calls_ = 1;
  if (step.mode != CallMode::kEach) return;
  const auto advance = [&](std::ptrdiff_t by) {
    for (int i = 0; i < step.operand_count; ++i)
      addresses[i] += by * static_cast<std::ptrdiff_t>(step.operands[i].call_stride);
  };
  int call = 1;
  for (; call < calls && !frame.interrupted_; ++call) {
    advance(1);
    step.kernel(frame);
  }
  advance(1 - call);
}

Status Executor::Run(Phase phase, int calls) {
  const Operand* const operands = program_->operands.data();
  if (phase == Phase::kForward) {
    for (const int index : input_operands_) addresses_[index] = At(operands[index]);
    odd_run_ = !odd_run_;
  }
  const std::vector<Step>& steps = program_->steps[static_cast<int>(phase)];
  const Step* const end = steps.data() + steps.size();
  Frame frame;
  frame.odd_run_ = odd_run_;
  FloatMode float_mode;
  for (const Step* step = steps.data(); step != end;) {
    std::byte** const addresses = addresses_.data() + (step->operands - operands);
    frame.step_ = step;
    frame.addresses_ = addresses;
    float_mode.SetFlush(step->flushes);
    if (const int all = kHasScans ? calls * step->rows : calls; all == 1) {
      step->kernel(frame);
    } else {
      RunCalls(*step, all, addresses, frame);
    }
    if (!frame.interrupted_) [[likely]] {
      ++step;
      continue;
    }
    if (kHasLoops && frame.status_.ok() && frame.loop_work_ > program_->max_loop_work) {
      frame.status_ = OutOfMemory(
          "the loop has not ended within the limit of %d million operations "
          "(RONDO_MAX_LOOP_WORK_MILLIONS)",
          RONDO_MAX_LOOP_WORK_MILLIONS);
    }
    if (!frame.status_.ok())
      return WithContext(frame.status_, "%s", program_->labels.c_str() + step->label);
    frame.interrupted_ = false;
    step += frame.jump_;
  }
  return {};
}

Status Executor::RunAlone(const Step& step, std::byte* const* addresses) {
  const FloatMode float_mode(step.flushes);
  Frame frame;
  frame.step_ = &step;
  frame.addresses_ = addresses;
  step.kernel(frame);
  return std::move(frame.status_);
}

}  // namespace rondo
