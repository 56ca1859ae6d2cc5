// Runs a program's steps on given memory, without allocating.

#ifndef RONDO_ENGINE_EXECUTOR_H_
#define RONDO_ENGINE_EXECUTOR_H_

#include <vector>

#include "engine/program.h"

namespace rondo {

// A fault in words.
Status StatusOf(const Failure& failure);

// One per thread. The program must outlive it and stay in place.
class Executor {
 public:
  struct Memory {
    std::byte* shared = nullptr;
    std::byte* local = nullptr;
    void* weights = nullptr;
    void* gradients = nullptr;
    void* optimizer = nullptr;
    void* progress = nullptr;
  };

  Executor() = default;
  Executor(const Program& program, const Memory& memory);

  // Comes before kForward. Inputs are read in place, by kBackward too, and never written.
  void BindInput(int index, const void* data) {
    bases_[kFirstInputBase + index] = static_cast<std::byte*>(const_cast<void*>(data));
  }

  // `calls` is at most the program's max_calls.
  Status Run(Phase phase, int calls = 1);

  template <class T = std::byte>
  T* At(const Operand& operand, std::size_t call = 0) const {
    return reinterpret_cast<T*>(bases_[operand.base] + operand.offset + call * operand.call_stride);
  }

  // Runs a step that belongs to no program, for one call. `addresses` take the place of
  // Step::operands, which is not read.
  static Status RunAlone(const Step& step, std::byte** addresses);

 private:
  const Program* program_ = nullptr;
  std::vector<std::byte*> bases_;
  // The first call's address for each of the program's operands, so that a kernel finds one with a
  // single load. Those in the model's inputs are renewed by each forward run.
  std::vector<std::byte*> addresses_;
  std::vector<int> input_operands_;
  bool odd_run_ = false;
};

}  // namespace rondo

#endif  // RONDO_ENGINE_EXECUTOR_H_
