// Running a test on every instruction set that the machine has.

#ifndef RONDO_TESTS_KERNELS_EACH_TARGET_H_
#define RONDO_TESTS_KERNELS_EACH_TARGET_H_

#include <gtest/gtest.h>

#include <vector>

#include "base/random.h"
#include "kernels/dispatch.h"

namespace rondo::testing {

template <class Body>
void ForEachTarget(const Body& body) {
  for (const kernels::Target target : kernels::kTargets) {
    if (!kernels::IsSupported(target)) continue;
    kernels::UseTarget(target);
    SCOPED_TRACE(kernels::InstructionSet());
    body();
  }
  kernels::UseTarget(kernels::Target::kUndecided);
}

// Exactly `count` elements long, so that the address sanitizer sees any access past the end.
inline std::vector<float> RandomFloats(Random& random, int count, float low = -1, float high = 1) {
  std::vector<float> values(count);
  for (float& value : values) value = random.Uniform(low, high);
  return values;
}

}  // namespace rondo::testing

#endif  // RONDO_TESTS_KERNELS_EACH_TARGET_H_
