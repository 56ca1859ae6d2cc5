#include "kernels/dispatch.h"

#include <cassert>

#include "kernels/targets.h"

#ifdef __SSE__
#include <xmmintrin.h>
#endif

namespace rondo::kernels {
namespace {

#if defined(__SSE__)
constexpr std::uint64_t kFlushBits = 0x8040;  // MXCSR: flush to zero, denormals are zero.
std::uint64_t ReadMode() { return _mm_getcsr(); }
void WriteMode(std::uint64_t mode) { _mm_setcsr(static_cast<unsigned>(mode)); }
#elif defined(__aarch64__)
constexpr std::uint64_t kFlushBits = 1U << 24;  // FPCR.FZ
std::uint64_t ReadMode() {
  std::uint64_t mode = 0;
  asm volatile("mrs %0, fpcr" : "=r"(mode));
  return mode;
}
void WriteMode(std::uint64_t mode) { asm volatile("msr fpcr, %0" : : "r"(mode)); }
#else
constexpr std::uint64_t kFlushBits = 0;  // A microcontroller's FPU takes denormals at full speed.
std::uint64_t ReadMode() { return 0; }
void WriteMode(std::uint64_t /*mode*/) {}
#endif

}  // namespace

bool IsSupported(Target target) {
#if RONDO_X86_TARGETS
  __builtin_cpu_init();  // We may be called from a static constructor.
  [[maybe_unused]] const bool sse4 = __builtin_cpu_supports("sse4.2");
  [[maybe_unused]] const bool avx2 = __builtin_cpu_supports("avx2") &&
                                     __builtin_cpu_supports("fma") &&
                                     __builtin_cpu_supports("bmi2");
  [[maybe_unused]] const bool avx512 = avx2 && __builtin_cpu_supports("avx512vl") &&
                                       __builtin_cpu_supports("avx512dq") &&
                                       __builtin_cpu_supports("avx512bw");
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
  UseTarget(best);
  return best;
}

}  // namespace internal

void UseTarget(Target target) {
  assert(target == Target::kUndecided || IsSupported(target));
  internal::active_target.store(target, std::memory_order_relaxed);
}

const char* InstructionSet() {
  static constexpr const char* kNames[] = {"", "portable", "NEON", "SSE4", "AVX2", "AVX-512"};
  return kNames[static_cast<int>(ActiveTarget())];
}

FlushDenormals::FlushDenormals() : callers_mode_(ReadMode()) {
  if ((callers_mode_ & kFlushBits) != kFlushBits) WriteMode(callers_mode_ | kFlushBits);
}

FlushDenormals::~FlushDenormals() {
  if ((callers_mode_ & kFlushBits) != kFlushBits) WriteMode(callers_mode_);
}

}  // namespace rondo::kernels
