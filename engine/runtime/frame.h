// What a kernel sees while it runs.

#ifndef RONDO_ENGINE_RUNTIME_FRAME_H_
#define RONDO_ENGINE_RUNTIME_FRAME_H_

#include <cstddef>
#include <cstdint>
#include <span>

#include "engine/runtime/fault.h"

namespace rondo {

class Frame;
using Kernel = void (*)(Frame& frame);

// The pointers that operands are relative to. The model's inputs and then its constants follow.
enum Base : std::uint32_t {
  kNullBase,       // An absent operand.
  kPreparedBase,   // Written by Phase::kSetup only. Compiled firmware has it in flash.
  kPackedBase,     // Written by Phase::kUpdate only. Threads share these two.
  kLocalBase,      // Activations and scratch. Nothing in it outlasts a run.
  kWeightsBase,    // The trainable weights, back to back in the order of Graph::parameters.
  kGradientsBase,  // Their gradients, laid out alike. Phase::kBackward adds to them.
  kOptimizerBase,  // The optimizer's moments.
  kProgressBase,   // What else it keeps from step to step.
  kFirstInputBase,
};

// An address relative to one of a run's base pointers, so that a program is immutable and any
// number of threads can run it, each on memory of its own.
struct Operand {
  std::size_t offset = 0;
  std::uint32_t call_stride = 0;  // Bytes from one call to the next; 0 if all calls share it.
  std::uint32_t base = kNullBase;
};

enum class CallMode : std::uint8_t {
  kEach,  // One invocation per call.
  kAll,   // One invocation for all calls.
  kOnce,  // One invocation, whose result all calls share.
};

struct Step {
  Kernel kernel = nullptr;
  const void* params = nullptr;
  // Inputs, outputs and buffers; in a backward step, then the gradients of inputs and of outputs.
  const Operand* operands = nullptr;
  int operand_count = 0;
  int input_count = 0;
  int output_count = 0;
  int buffer_count = 0;
  CallMode mode = CallMode::kEach;
  bool flushes = false;  // Whether it takes denormal numbers for zero (base/float_mode.h).
  int rows = 1;  // Each call of the run is this many of the step: the rows of a scan without state.
};

// A part of an op's parameters whose size is not fixed. Frame::table gives its entries.
template <class T>
struct Table {
  int buffer = -1;
  int size = 0;
};

// Returns its argument. But if a compiled model has only one value of a type of parameters, this
// returns that very constant, and the compiler fits the kernels to it.
template <class Params>
[[gnu::always_inline]] inline const Params& Known(const Params& params);
#if RONDO_COMPILER
template <class Params>
inline const Params& Known(const Params& params) {
  return params;
}
#endif  // RONDO_COMPILER

// A run evaluates the graph for several independent calls at once. Each tensor that differs between
// calls has one copy per call, back to back. A kernel is invoked once per call, with pointers to
// that call's copies, unless its op has asked to take all calls in one invocation.
//
// Pointers are aligned for their element type and no further. Outputs, scratch and saved buffers
// start out as garbage. Outputs never overlap inputs, unless the op has offered to overwrite one.
class Frame {
 public:
  // The number of calls behind the pointers: 1 unless the op takes all calls.
  int calls() const { return calls_; }
  // Flips from one forward run to the next. It may steer the order of work, never a result.
  bool odd_run() const { return odd_run_; }
  int input_count() const { return step_->input_count; }
  int output_count() const { return step_->output_count; }

  template <class Params>
  [[gnu::always_inline]] const Params& params() const {
    return Known(*static_cast<const Params*>(step_->params));
  }

  // Null if absent. In a backward step, also null unless the op asked to keep the tensor.
  template <class T>
  const T* input(int index) const {
    return index < input_count() ? At<T>(index) : nullptr;
  }
  template <class T>
  T* output(int index) const {
    return index < output_count() ? At<T>(input_count() + index) : nullptr;
  }
  // `index` is what PrepareContext::AddBuffer returned; a negative one gives null.
  template <class T>
  T* buffer(int index) const {
    return index >= 0 ? At<T>(input_count() + output_count() + index) : nullptr;
  }
  template <class T>
  std::span<const T> table(const Table<T>& entries) const {
    return {buffer<const T>(entries.buffer), static_cast<std::size_t>(entries.size)};
  }

  // Backward steps only. Null if not wanted. A kernel adds to it and never overwrites it. Two
  // inputs have the same gradient buffer when they are the same tensor.
  template <class T>
  T* input_gradient(int index) const {
    return index < input_count() ? At<T>(gradients() + index) : nullptr;
  }
  // Backward steps only. Null stands for zeros, which only ops with several outputs meet.
  template <class T>
  const T* output_gradient(int index) const {
    return index < output_count() ? At<T>(gradients() + input_count() + index) : nullptr;
  }

  // Ends the run once this kernel returns. For faults in the data, such as an index out of range.
  void Fail(Fault fault, int found = 0, int limit = 0) {
    failure_ = {fault, found, limit};
    interrupted_ = true;
  }
  // Continues this many steps further on. For the engine's loops and branches. `work` is
  // that of the trip that the jump ends.
  void Jump(int steps, std::int64_t work) {
    jump_ = steps;
    loop_work_ += work;
    interrupted_ = true;
  }

 private:
  friend class StepRunner;

  int gradients() const { return input_count() + output_count() + step_->buffer_count; }

  template <class T>
  T* At(int index) const {
    return reinterpret_cast<T*>(addresses_[index]);
  }

  const Step* step_ = nullptr;
  std::byte* const* addresses_ = nullptr;  // Of the step's operands, for the call in hand.
  std::int64_t loop_work_ = 0;
  int calls_ = 1;
  int jump_ = 0;
  bool interrupted_ = false;
  bool odd_run_ = false;
  Failure failure_;
};

}  // namespace rondo

#endif  // RONDO_ENGINE_RUNTIME_FRAME_H_
