// Which microcontroller core the compiler is building for.

#ifndef RONDO_KERNELS_COMPACT_CORES_H_
#define RONDO_KERNELS_COMPACT_CORES_H_

// Helium with its float instructions: a Cortex-M52, M55 or M85.
#if defined(__ARM_FEATURE_MVE) && (__ARM_FEATURE_MVE & 2)
#define RONDO_HELIUM 1
namespace rondo::kernels {
using Lanes4 [[gnu::vector_size(16)]] = float;
using Lanes4InMemory [[gnu::aligned(4)]] = Lanes4;
}  // namespace rondo::kernels
// For the clobbers of assembly that predicates. Clang has no name for that register.
#ifdef __clang__
#define RONDO_PREDICATE "cc"
#else
#define RONDO_PREDICATE "p0"
#endif
#else
#define RONDO_HELIUM 0
#endif

// Any Cortex-M with an FPU, from the M4 on.
#if defined(__thumb2__) && defined(__ARM_FEATURE_FMA) && __ARM_ARCH_PROFILE == 'M'
#define RONDO_CORTEX_FPU 1
#else
#define RONDO_CORTEX_FPU 0
#endif

#endif  // RONDO_KERNELS_COMPACT_CORES_H_
