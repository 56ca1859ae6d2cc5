// Runs a program's steps on given memory, without allocating.

#ifndef RONDO_ENGINE_EXECUTOR_H_
#define RONDO_ENGINE_EXECUTOR_H_

#include <vector>

#include "engine/program.h"

namespace rondo {

// One per thread. The program must outlive it and stay in place.
class Executor {
 public:
  struct Memory {
    std::byte* shared = nullptr;
    std::byte* local = nullptr;
    void* weights = nullptr;
    void* gradients = nullptr;
  };

  Executor() = default;
  Executor(const Program& program, const Memory& memory);

  // Inputs are read in place, by kBackward too, and never written.
  void BindInput(int index, const void* data) {
    bases_[kFirstInputBase + index] = static_cast<std::byte*>(const_cast<void*>(data));
  }

  // `calls` is at most the program's max_calls.
  Status Run(Phase phase, int calls = 1);

  template <class T = std::byte>
  T* At(const Operand& operand, std::size_t call = 0) const {
    return reinterpret_cast<T*>(bases_[operand.base] + operand.offset + call * operand.call_stride);
  }
  // Copies an output of the first `calls` calls, back to back.
  void CopyOutput(int index, int calls, void* destination) const;

  // Runs a step that belongs to no program, for one call.
  static Status RunAlone(const Step& step, std::byte* const* bases);

 private:
  const Program* program_ = nullptr;
  std::vector<std::byte*> bases_;
};

}  // namespace rondo

#endif  // RONDO_ENGINE_EXECUTOR_H_
