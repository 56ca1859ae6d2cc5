#include "kernels/dispatch.h"

#include <strings.h>

#include <cassert>
#include <cstdlib>

#include "kernels/core.h"
#include "kernels/targets.h"

#if RONDO_X86_TARGETS
#include <cpuid.h>
#endif

#if RONDO_COMPILER
namespace rondo::kernels {
namespace {

constexpr const char* kTargetNames[] = {"", "portable", "NEON", "SSE4", "AVX2", "AVX-512"};

const char* Request() {
  const char* name = kForLargeCores ? std::getenv("RONDO_ISA") : nullptr;
  return name != nullptr && *name != '\0' ? name : nullptr;
}

// kUndecided if the request names no supported target.
Target RequestedTarget() {
  for (const Target target : kTargets) {
    const auto is = [](const char* name) { return strcasecmp(Request(), name) == 0; };
    const bool named =
        is(kTargetNames[static_cast<int>(target)]) || (target == Target::kAvx512 && is("avx512"));
    if (named && IsSupported(target)) return target;
  }
  return Target::kUndecided;
}

}  // namespace

// Each test covers all that Highway compiles the target with (HWY_TARGET_STR). A virtual machine
// can hide any one feature.
bool IsSupported(Target target) {
#if RONDO_X86_TARGETS
  __builtin_cpu_init();  // We may be called from a static constructor.
  [[maybe_unused]] const bool sse4 =
      __builtin_cpu_supports("sse3") && __builtin_cpu_supports("ssse3") &&
      __builtin_cpu_supports("sse4.1") && __builtin_cpu_supports("sse4.2") &&
      __builtin_cpu_supports("popcnt");
  // Clang's builtin has no name for F16C.
  unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
  const bool f16c = __get_cpuid(1, &eax, &ebx, &ecx, &edx) != 0 && (ecx & bit_F16C) != 0;
  [[maybe_unused]] const bool avx2 =
      sse4 && f16c && __builtin_cpu_supports("avx") && __builtin_cpu_supports("avx2") &&
      __builtin_cpu_supports("fma") && __builtin_cpu_supports("bmi") &&
      __builtin_cpu_supports("bmi2");
  [[maybe_unused]] const bool avx512 =
      avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") &&
      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw");
#endif
  RONDO_IF_SSE4(if (target == Target::kSse4) return sse4;)
  RONDO_IF_AVX2(if (target == Target::kAvx2) return avx2;)
  RONDO_IF_AVX512(if (target == Target::kAvx512) return avx512;)
  RONDO_IF_NEON(if (target == Target::kNeon) return true;)
  return target == Target::kPortable;
}

namespace internal {

constinit std::atomic<Target> active_target = Target::kUndecided;

Target ChooseTarget() {
  Target best = Target::kPortable;
  for (const Target target : kTargets) {
    if (IsSupported(target)) best = target;
  }
  if (Request() != nullptr && RefusedRequest() == nullptr) best = RequestedTarget();
  UseTarget(best);
  return best;
}

}  // namespace internal

void UseTarget(Target target) {
  assert(target == Target::kUndecided || IsSupported(target));
  internal::active_target.store(target, std::memory_order_relaxed);
}

const char* RefusedRequest() {
  return Request() != nullptr && RequestedTarget() == Target::kUndecided ? Request() : nullptr;
}

const char* InstructionSet() { return kTargetNames[static_cast<int>(ActiveTarget())]; }

}  // namespace rondo::kernels
#endif  // RONDO_COMPILER
