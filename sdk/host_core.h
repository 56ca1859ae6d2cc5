// The core that runners and trainers are planned for.

#ifndef RONDO_SDK_HOST_CORE_H_
#define RONDO_SDK_HOST_CORE_H_

#include "base/error.h"
#include "kernels/core.h"
#include "kernels/dispatch.h"
#include "rondo/precision.h"

namespace rondo {

// A request for an instruction set must not pass for granted.
inline Status CheckInstructionSet() {
  if constexpr (kernels::kForLargeCores) {
    if (const char* name = kernels::RefusedRequest()) {
      return InvalidArgument(
          "RONDO_ISA is '%s', expected one of portable, neon, sse4, avx2 and avx512 that this "
          "machine can run; its best is %s",
          name, kernels::InstructionSet());
    }
  }
  return {};
}

inline kernels::Core HostCoreAt(Precision precision) {
  kernels::Core core = kernels::HostCore();
  if (kernels::kForLargeCores && precision == Precision::kMixed)
    core.operands = kernels::FastestOperands();
  return core;
}

}  // namespace rondo

#endif  // RONDO_SDK_HOST_CORE_H_
