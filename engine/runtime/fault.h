// What can go wrong while a program runs. engine/executor.cc has the words for each.

#ifndef RONDO_ENGINE_RUNTIME_FAULT_H_
#define RONDO_ENGINE_RUNTIME_FAULT_H_

#include <cstdint>

namespace rondo {

// A compiled model's header gives these numbers to its callers.
enum class Fault : std::uint8_t {
  kOk = 0,
  kIndexOutOfRange = 1,   // The index, and the size of its axis.
  kLengthOutOfRange = 2,  // The length, and the steps.
  kDivisionByZero = 3,
  kUnsuitedArm = 4,  // A branch that the inputs' shapes rule out.
  kEndlessLoop = 5,
  kNotFinite = 6,
  kLabelOutOfRange = 7,   // The label, and the classes.
  kTargetOutOfRange = 8,  // Its index.
  kStorageFailed = 9,     // Only a compiled model has these two.
  kNoCheckpoint = 10,
};

struct Failure {
  Fault fault = Fault::kOk;
  int found = 0;
  int limit = 0;
};

}  // namespace rondo

#endif  // RONDO_ENGINE_RUNTIME_FAULT_H_
