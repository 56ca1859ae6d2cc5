#include "engine/executor.h"

#include <cstring>

#include "base/error.h"
#include "base/limits.h"

namespace rondo {

Executor::Executor(const Program& program, const Memory& memory)
    : program_(&program),
      bases_(kFirstInputBase + program.inputs.size() + program.constants.size()) {
  bases_[kSharedBase] = memory.shared;
  bases_[kLocalBase] = memory.local;
  bases_[kWeightsBase] = static_cast<std::byte*>(memory.weights);
  bases_[kGradientsBase] = static_cast<std::byte*>(memory.gradients);
  int index = static_cast<int>(program.inputs.size());
  for (const Bytes& constant : program.constants) BindInput(index++, constant.data());
}

Status Executor::Run(Phase phase, int calls) {
  const std::vector<Step>& steps = program_->steps[static_cast<int>(phase)];
  const Step* const end = steps.data() + steps.size();
  Frame frame;
  frame.bases_ = bases_.data();
  int trips = 0;
  for (const Step* step = steps.data(); step != end;) {
    frame.step_ = step;
    if (calls == 1) {
      step->kernel(frame);
    } else {
      frame.calls_ = step->mode == CallMode::kAll ? calls : 1;
      const std::size_t invocations = step->mode == CallMode::kEach ? calls : 1;
      for (frame.call_ = 0; frame.call_ < invocations && !frame.interrupted_; ++frame.call_)
        step->kernel(frame);
      frame.call_ = 0;
    }
    if (!frame.interrupted_) [[likely]] {
      ++step;
      continue;
    }
    const Step* const target = steps.data() + frame.jump_;
    if (frame.status_.ok() && target <= step && ++trips > kMaxLoopTrips) {
      frame.status_ = OutOfMemory("the loop has not ended after %d trips (RONDO_MAX_LOOP_TRIPS)",
                                  kMaxLoopTrips);
    }
    if (!frame.status_.ok())
      return WithContext(frame.status_, "%s", program_->labels.c_str() + step->label);
    frame.interrupted_ = false;
    step = target;
  }
  return {};
}

void Executor::CopyOutput(int index, int calls, void* destination) const {
  const ProgramPort& port = program_->outputs[index];
  if (port.bytes == 0) return;
  for (int call = 0; call < calls; ++call) {
    // An output may be a view of an input that the caller passes as the destination too.
    std::memmove(static_cast<std::byte*>(destination) + call * port.bytes, At(port.value, call),
                 port.bytes);
  }
}

Status Executor::RunAlone(const Step& step, std::byte* const* bases) {
  Frame frame;
  frame.step_ = &step;
  frame.bases_ = bases;
  step.kernel(frame);
  return std::move(frame.status_);
}

}  // namespace rondo
