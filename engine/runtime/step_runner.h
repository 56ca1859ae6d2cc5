// The loop over a program's steps, on a workstation and in compiled firmware alike.

#ifndef RONDO_ENGINE_RUNTIME_STEP_RUNNER_H_
#define RONDO_ENGINE_RUNTIME_STEP_RUNNER_H_

#include "base/built_ops.h"
#include "base/float_mode.h"
#include "engine/runtime/frame.h"

namespace rondo {

class StepRunner {
 public:
  struct Outcome {
    Failure failure;
    const Step* step = nullptr;  // The one that failed.
  };

  struct Options {
    int calls = 1;
    bool odd_run = false;
    std::int64_t max_loop_work = 0;  // Of all trips.
  };

  // locate(step) gives the addresses of the step's operands in the first call. They are changed
  // while it runs, and put back.
  template <class Locate>
  [[gnu::always_inline]] static Outcome Run(std::span<const Step> steps, const Options& options,
                                            Locate locate) {
    Frame frame;
    frame.odd_run_ = options.odd_run;
    FloatMode float_mode;
    for (const Step *step = steps.data(), *end = step + steps.size(); step != end;) {
      std::byte** const addresses = locate(*step);
      frame.step_ = step;
      frame.addresses_ = addresses;
      float_mode.SetFlush(step->flushes);
      if (const int all = kHasScans ? options.calls * step->rows : options.calls; all == 1) {
        step->kernel(frame);
      } else {
        RunCalls(*step, all, addresses, frame);
      }
      if (!frame.interrupted_) [[likely]] {
        ++step;
        continue;
      }
      if (frame.failure_.fault != Fault::kOk) return {frame.failure_, step};
      if (kHasLoops && frame.loop_work_ > options.max_loop_work)
        return {{Fault::kEndlessLoop}, step};
      frame.interrupted_ = false;
      step += frame.jump_;
    }
    return {};
  }

 private:
  [[gnu::noinline]] static void RunCalls(const Step& step, int calls, std::byte** addresses,
                                         Frame& frame) {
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
};

}  // namespace rondo

#endif  // RONDO_ENGINE_RUNTIME_STEP_RUNNER_H_
