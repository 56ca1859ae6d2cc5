// Which instruction set the float kernels run on, and the floating-point mode they like.

#ifndef RONDO_KERNELS_DISPATCH_H_
#define RONDO_KERNELS_DISPATCH_H_

#include <atomic>
#include <cstdint>

#include "base/float_mode.h"

namespace rondo::kernels {

// From slowest to fastest. kPortable is plain C++, a float at a time.
enum class Target : std::uint8_t { kUndecided, kPortable, kNeon, kSse4, kAvx2, kAvx512 };

inline constexpr Target kTargets[] = {Target::kPortable, Target::kNeon, Target::kSse4,
                                      Target::kAvx2, Target::kAvx512};

#if RONDO_COMPILER
// Whether this build has kernels for the target and this machine can run them.
bool IsSupported(Target target);

// For tests and benchmarks: switches to a supported target, or with kUndecided back to the best.
// Whatever was packed or prepared before must not be used afterwards.
void UseTarget(Target target);

// The environment variable RONDO_ISA may name a target to take in place of the best. This returns
// its value if that is no supported target, and otherwise null.
const char* RefusedRequest();

namespace internal {
extern std::atomic<Target> active_target;
[[gnu::cold]] Target ChooseTarget();
}  // namespace internal

inline Target ActiveTarget() {
  const Target target = internal::active_target.load(std::memory_order_relaxed);
  return target != Target::kUndecided ? target : internal::ChooseTarget();
}

// Of the active target: "AVX-512", "AVX2", "SSE4", "NEON" or "portable".
const char* InstructionSet();

// The elements in one vector of the active target. Only float is vectorised.
template <class T>
int Lanes() {
  constexpr int kFloatLanes[] = {1, 1, 4, 4, 8, 16};
  return sizeof(T) == sizeof(float) ? kFloatLanes[static_cast<int>(ActiveTarget())] : 1;
}

#endif  // RONDO_COMPILER

// The mode that the kernels like, for a caller that is not the executor.
struct FlushDenormals : FloatMode {
  FlushDenormals() : FloatMode(true) {}
};

}  // namespace rondo::kernels

#endif  // RONDO_KERNELS_DISPATCH_H_
