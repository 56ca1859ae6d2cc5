// Runs a compiled model's constant tables on the caller's arena. It keeps no pointer there, so an
// arena may be moved to any address that is aligned alike.

#ifndef RONDO_SDK_FIRMWARE_MACHINE_H_
#define RONDO_SDK_FIRMWARE_MACHINE_H_

#include <cstring>

#include "engine/runtime/step_runner.h"

// Each compiled model has its own two.
#if RONDO_COMPILER
#define RONDO_MOST_INPUTS 1
#define RONDO_MOST_OPERANDS 1
#endif  // RONDO_COMPILER

namespace rondo::firmware {

inline constexpr std::uint32_t kFirstConstantBase = kFirstInputBase + RONDO_MOST_INPUTS;
inline constexpr std::size_t kAlignment = 16;

struct Image {
  const void* const* constants = nullptr;
  // Offsets into the arena.
  std::uint32_t local = 0;
  std::uint32_t weights = 0;
  std::uint32_t gradients = 0;
  std::uint32_t optimizer = 0;
  std::uint32_t progress = 0;
};

// What is carried from call to call. A trainer has one copy for each call of a batch.
struct State {
  std::uint32_t offset;  // In the arena.
  std::uint32_t bytes;
  const void* initial;  // Null for zeros.
  Operand next;
  bool is_float;
};

struct Output {
  Operand value;
  std::uint32_t bytes;
};

class Machine {
 public:
  Machine(const Image& image, void* arena)
      : constants_(image.constants),
        start_(static_cast<std::byte*>(arena) +
               (0 - reinterpret_cast<std::uintptr_t>(arena)) % kAlignment) {
    bases_[kNullBase] = nullptr;
    bases_[kLocalBase] = start_ + image.local;
    bases_[kWeightsBase] = start_ + image.weights;
    bases_[kGradientsBase] = start_ + image.gradients;
    bases_[kOptimizerBase] = start_ + image.optimizer;
    bases_[kProgressBase] = start_ + image.progress;
  }

  template <class T = std::byte>
  T* InArena(std::size_t offset) const {
    return reinterpret_cast<T*>(start_ + offset);
  }

  template <class T = std::byte>
  T* At(const Operand& operand) const {
    const void* base = operand.base < kFirstConstantBase
                           ? bases_[operand.base]
                           : constants_[operand.base - kFirstConstantBase];
    return reinterpret_cast<T*>(static_cast<std::byte*>(const_cast<void*>(base)) + operand.offset);
  }

  // Inputs are read in place, and never written.
  void BindInput(std::size_t index, const void* data) { bases_[kFirstInputBase + index] = data; }

  [[gnu::noinline]] Fault Run(std::span<const Step> steps, std::int64_t max_loop_work) const {
    std::byte* addresses[RONDO_MOST_OPERANDS];
    const auto locate = [&](const Step& step) {
      for (int i = 0; i < step.operand_count; ++i) addresses[i] = At(step.operands[i]);
      return addresses;
    };
    return StepRunner::Run(steps, {.max_loop_work = max_loop_work}, locate).failure.fault;
  }

  void Reset(std::span<const State> states, std::size_t copies) const {
    for (const State& state : states) {
      for (std::size_t i = 0; i < copies; ++i) {
        std::byte* const values = InArena(state.offset + i * state.bytes);
        if (state.initial != nullptr) {
          std::memcpy(values, state.initial, state.bytes);
        } else {
          std::memset(values, 0, state.bytes);
        }
      }
    }
  }

 private:
  const void* const* constants_;
  std::byte* start_;
  const void* bases_[kFirstConstantBase];
};

struct Inference {
  std::span<const Step> steps;
  std::span<const Output> outputs;
  std::span<const State> states;
  std::int64_t max_loop_work;
};

// After a fault, the outputs and the states are as they were.
inline Fault Infer(Machine& machine, const Inference& program, std::span<const void* const> inputs,
                   void* const* outputs) {
  std::size_t next = 0;
  for (const void* input : inputs) machine.BindInput(next++, input);
  for (const State& state : program.states)
    machine.BindInput(next++, machine.InArena(state.offset));
  const Fault fault = machine.Run(program.steps, program.max_loop_work);
  if (fault != Fault::kOk) return fault;
  for (const State& state : program.states)
    std::memcpy(machine.InArena(state.offset), machine.At(state.next), state.bytes);
  for (const Output& output : program.outputs) {
    if (void* to = *outputs++) std::memcpy(to, machine.At(output.value), output.bytes);
  }
  return Fault::kOk;
}

}  // namespace rondo::firmware

#endif  // RONDO_SDK_FIRMWARE_MACHINE_H_
