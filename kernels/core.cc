#include "kernels/core.h"

#include "kernels/dispatch.h"
#include "kernels/targets.h"

#if RONDO_HAS_VECTORS
#include <unistd.h>
#endif

#if RONDO_COMPILER
namespace rondo::kernels {

Core HostCore() {
  Core core = {Lanes<float>(), RONDO_HAS_VECTORS && Lanes<float>() > 1};
#if RONDO_HAS_VECTORS && defined(_SC_LEVEL2_CACHE_SIZE)
  // Asking is slow in a virtual machine, and not every system knows.
  static const auto first = sysconf(_SC_LEVEL1_DCACHE_SIZE);
  static const auto second = sysconf(_SC_LEVEL2_CACHE_SIZE);
  if (first > 0) core.first_cache_bytes = static_cast<int>(first);
  if (second > 0) core.second_cache_bytes = static_cast<int>(second);
#endif
  return core;
}

bool IsSupported(Operands operands) {
#if RONDO_X86_TARGETS
  const bool wide = ActiveTarget() == Target::kAvx512;
  if (operands == Operands::kBfloat16) return wide && __builtin_cpu_supports("avx512bf16");
  if (operands == Operands::kInt16)
    return wide ? __builtin_cpu_supports("avx512vnni") : ActiveTarget() == Target::kAvx2;
#endif
  return operands == Operands::kFloat32;
}

Operands FastestOperands() {
#if RONDO_X86_TARGETS
  // AMD's cores multiply both as fast, and bfloat16 needs no scales. Intel's give it half the
  // units.
  if (IsSupported(Operands::kBfloat16) && __builtin_cpu_is("amd")) return Operands::kBfloat16;
#endif
  return IsSupported(Operands::kInt16) ? Operands::kInt16 : Operands::kFloat32;
}

}  // namespace rondo::kernels
#endif  // RONDO_COMPILER
