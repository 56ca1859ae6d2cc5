// A program in the making: steps in order, and buffers whose lifetimes follow from the steps that
// use them. It knows nothing of graphs.

#ifndef RONDO_ENGINE_SCHEDULE_H_
#define RONDO_ENGINE_SCHEDULE_H_

#include <algorithm>
#include <new>
#include <string>
#include <vector>

#include "base/built_ops.h"
#include "engine/op.h"
#include "engine/planner.h"
#include "engine/program.h"

namespace rondo {

// As the runtime counts it. Two of the largest still add up without overflow.
inline std::int64_t WholeWork(Work work) { return static_cast<std::int64_t>(std::min(work, 1e18)); }

// An operand before planning.
struct Place {
  std::uint32_t base = kNullBase;
  int buffer = -1;  // With kLocalBase.
  std::size_t offset = 0;
  std::size_t call_stride = 0;

  bool is_absent() const { return base == kNullBase; }
};

struct StepSpec {
  Routine routine;
  int params = 0;               // From Schedule::AddParams.
  std::vector<Place> operands;  // As in Step.
  int input_count = 0;
  int output_count = 0;
  int buffer_count = 0;
  CallMode mode = CallMode::kOnce;
  int label = 0;  // From Schedule::AddLabel.
  bool flushes = true;
  int rows = 1;
  // If the step may jump back, by how many steps. What those read from before them has to last.
  int repeats = 0;
};

// Forward steps that are set aside, to be added any number of times.
struct Recording {
  std::vector<StepSpec> steps;
  int first_buffer = 0;  // Those that were added meanwhile.
  int end_buffer = 0;
};

// Moves a recording to buffers of its own. Their lifetimes are then apart from those of any other
// copy, so that the planner can reuse them.
struct Relocation {
  int first_buffer = 0;
  int end_buffer = 0;
  int shift = 0;

  Place operator()(Place place) const {
    if (place.buffer >= first_buffer && place.buffer < end_buffer) place.buffer += shift;
    return place;
  }
};

// All steps of Phase::kForward must be added before any of Phase::kBackward.
class Schedule {
 public:
  Schedule(int max_calls, int input_count);

  int max_calls() const { return program_.max_calls; }

  Place AddLocal(std::size_t bytes, bool per_call);
  // For what a step of kSetup or of kUpdate writes.
  Place AddShared(Phase phase, std::size_t bytes);
  Place AddConstant(const Tensor& tensor, bool in_flash);
  Place AddConstant(Constant constant);
  int AddLabel(const std::string& label);
  int AddParams(std::size_t bytes);
  template <class Params>
  int AddParamsOf(const Params& value) {
    const int index = AddParams(sizeof(value));
    new (params(index)) Params(value);
    return index;
  }
  // Valid until the next AddParams.
  void* params(int index) { return &program_.params[index]; }

  void AddStep(Phase phase, const StepSpec& spec);
  void AddCopy(Phase phase, const Place& from, const Place& to, std::size_t bytes);
  void AddZero(Phase phase, const Place& place, std::size_t bytes);
  // Keeps a buffer alive until after the latest step.
  void KeepAlive(const Place& place);

  // Control flow, which all calls share.
  struct Jump {
    int params;
    int position;
  };
  int position(Phase phase) const;
  // Jumps unless the condition holds; always, if it is absent. Land says where to.
  Jump AddJump(Phase phase, const Place& condition);
  // Makes the next step the jump's target. Its params start with the int that says how far it is.
  void Land(Phase phase, const Jump& jump);
  // Ends a trip of a forward loop that starts at `head`, and counts that trip's work.
  void AddJumpBack(int head, int label, Work work);
  // A forward step that ends the run with the label as its error.
  void AddFailure(int label);

  // Forward steps go to the recording until it stops. Recordings nest.
  void StartRecording();
  Recording StopRecording();
  Relocation Relocate(const Recording& recording);
  void Replay(Phase phase, const Recording& recording, const Relocation& relocation = {});

  struct Port {
    const Tensor* tensor;
    Place value;
    Place gradient;
  };
  // Plans the memory and resolves every place.
  Result<Program> Finish(const std::vector<Port>& inputs, const std::vector<Port>& outputs) &&;

 private:
  struct Pending {
    int params;
    int first_operand;
    int time;
  };

  bool Records(Phase phase) const {
    return kHasScans && phase == Phase::kForward && !recordings_.empty();
  }
  void Touch(const Place& place);
  Operand Resolve(const Place& place) const;

  Program program_;
  int input_count_;
  int time_ = 0;
  std::array<std::vector<Pending>, kPhaseCount> pending_;  // Parallel to the program's steps.
  std::vector<Place> places_;                              // Parallel to its operands.
  std::vector<PlannedBuffer> buffers_;
  std::vector<Recording> recordings_;
};

}  // namespace rondo

#endif  // RONDO_ENGINE_SCHEDULE_H_
