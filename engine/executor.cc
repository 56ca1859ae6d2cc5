#include "engine/executor.h"

#include "base/error.h"
#include "base/limits.h"
#include "engine/runtime/step_runner.h"

namespace rondo {

Status StatusOf(const Failure& failure) {
  const auto [fault, found, limit] = failure;
  switch (fault) {
    case Fault::kOk:
    case Fault::kStorageFailed:
    case Fault::kNoCheckpoint:
      break;
    case Fault::kIndexOutOfRange:
      return InvalidArgument("index %d is outside an axis of size %d", found, limit);
    case Fault::kLengthOutOfRange:
      return InvalidArgument("a sequence has a length of %d, expected 0 to %d", found, limit);
    case Fault::kDivisionByZero:
      return InvalidArgument("integer division by zero");
    case Fault::kUnsuitedArm:
      if (!kHasBranches) break;
      return InvalidArgument("the inputs select this arm, but their shapes do not suit it");
    case Fault::kEndlessLoop:
      if (!kHasLoops) break;
      return OutOfMemory(
          "the loop has not ended within the limit of %d million operations "
          "(RONDO_MAX_LOOP_WORK_MILLIONS)",
          RONDO_MAX_LOOP_WORK_MILLIONS);
    case Fault::kNotFinite:
      return {StatusCode::kNotFinite, "not finite"};
    case Fault::kLabelOutOfRange:
      return InvalidArgument("label %d is outside the model's %d classes", found, limit);
    case Fault::kTargetOutOfRange:
      return InvalidArgument("target %d is outside the binary cross-entropy's range of 0 to 1",
                             found);
  }
  return {};
}

Executor::Executor(const Program& program, const Memory& memory)
    : program_(&program),
      bases_(kFirstInputBase + program.inputs.size() + program.constants.size()),
      addresses_(program.operands.size()) {
  bases_[kPreparedBase] = memory.shared;
  bases_[kPackedBase] = memory.shared + program.prepared_bytes;
  bases_[kLocalBase] = memory.local;
  bases_[kWeightsBase] = static_cast<std::byte*>(memory.weights);
  bases_[kGradientsBase] = static_cast<std::byte*>(memory.gradients);
  bases_[kOptimizerBase] = static_cast<std::byte*>(memory.optimizer);
  bases_[kProgressBase] = static_cast<std::byte*>(memory.progress);
  int index = static_cast<int>(program.inputs.size());
  for (const Constant& constant : program.constants) BindInput(index++, constant.data.data());
  for (int i = 0; i < std::ssize(program.operands); ++i) {
    const Operand& operand = program.operands[i];
    if (operand.base >= kFirstInputBase && operand.base < kFirstInputBase + program.inputs.size()) {
      input_operands_.push_back(i);
    } else if (bases_[operand.base] != nullptr) {
      addresses_[i] = At(operand);
    }
  }
}

Status Executor::Run(Phase phase, int calls) {
  const Operand* const operands = program_->operands.data();
  if (phase == Phase::kForward) {
    for (const int index : input_operands_) addresses_[index] = At(operands[index]);
    odd_run_ = !odd_run_;
  }
  const std::vector<Step>& steps = program_->steps[static_cast<int>(phase)];
  const auto [failure, failed] = StepRunner::Run(
      steps, {calls, odd_run_, program_->max_loop_work},
      [&](const Step& step) { return addresses_.data() + (step.operands - operands); });
  if (failed == nullptr) [[likely]]
    return {};
  const int label = program_->origins[static_cast<int>(phase)][failed - steps.data()].label;
  return WithContext(StatusOf(failure), "%s", program_->labels.c_str() + label);
}

Status Executor::RunAlone(const Step& step, std::byte** addresses) {
  return StatusOf(StepRunner::Run({&step, 1}, {}, [&](const Step&) { return addresses; }).failure);
}

}  // namespace rondo
