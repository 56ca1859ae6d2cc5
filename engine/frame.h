// What a kernel sees while it runs.

#ifndef RONDO_ENGINE_FRAME_H_
#define RONDO_ENGINE_FRAME_H_

#include <cstddef>
#include <cstdint>

#include "rondo/status.h"

namespace rondo {

// A count of operations, each about as long as one multiply-add of a matrix product. Counts are
// multiplied and may be absurd, so they are reals.
using Work = double;

class Frame;
using Kernel = void (*)(Frame& frame);

// An address relative to one of a run's base pointers, so that a program is immutable and any
// number of threads can run it, each on memory of its own.
struct Operand {
  std::size_t offset = 0;
  std::uint32_t call_stride = 0;  // Bytes from one call to the next; 0 if all calls share it.
  std::uint32_t base = 0;         // Base 0 is the null pointer: an absent operand.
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
  int input_count = 0;
  int output_count = 0;
  int buffer_count = 0;
  CallMode mode = CallMode::kEach;
  bool flushes = false;  // Whether it takes denormal numbers for zero (base/float_mode.h).
  int label = 0;         // Where the node's description starts in the program's labels.
  int operand_count = 0;
  int rows = 1;  // Each call of the run is this many of the step: the rows of a scan without state.
};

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
  const Params& params() const {
    return *static_cast<const Params*>(step_->params);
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
  void Fail(Status status) {
    status_ = std::move(status);
    interrupted_ = true;
  }
  // Continues this many steps further on. For the engine's loops and branches. `work` is
  // that of the trip that the jump ends.
  void Jump(int steps, Work work) {
    jump_ = steps;
    loop_work_ += work;
    interrupted_ = true;
  }

 private:
  friend class Executor;

  int gradients() const { return input_count() + output_count() + step_->buffer_count; }

  template <class T>
  T* At(int index) const {
    return reinterpret_cast<T*>(addresses_[index]);
  }

  const Step* step_ = nullptr;
  std::byte* const* addresses_ = nullptr;  // Of the step's operands, for the call in hand.
  Work loop_work_ = 0;
  int calls_ = 1;
  int jump_ = 0;
  bool interrupted_ = false;
  bool odd_run_ = false;
  Status status_;
};

}  // namespace rondo

#endif  // RONDO_ENGINE_FRAME_H_
