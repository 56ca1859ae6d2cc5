// Which vector targets this build compiles. They are few, to keep the code small and the build
// quick.

#ifndef RONDO_KERNELS_TARGETS_H_
#define RONDO_KERNELS_TARGETS_H_

#if defined(RONDO_HIGHWAY) && defined(__x86_64__)
#define RONDO_X86_TARGETS 1
#define RONDO_NEON_TARGET 0
#define HWY_DISABLED_TARGETS (~(HWY_AVX3 | HWY_AVX2 | HWY_SSE4 | HWY_EMU128 | HWY_SCALAR))
#define HWY_DISABLE_PCLMUL_AES
#elif defined(RONDO_HIGHWAY) && defined(__aarch64__)
#define RONDO_X86_TARGETS 0
#define RONDO_NEON_TARGET 1
#define HWY_DISABLED_TARGETS (HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128)
#define HWY_COMPILE_ONLY_STATIC
#else
#define RONDO_X86_TARGETS 0
#define RONDO_NEON_TARGET 0
#endif

#if RONDO_X86_TARGETS || RONDO_NEON_TARGET
#define RONDO_HAS_VECTORS true
#define HWY_IS_DEBUG_BUILD 0  // Highway's assertions would need its library.
#include <hwy/base.h>
#include <hwy/detect_targets.h>
#else
#define RONDO_HAS_VECTORS false
#endif

// Each keeps its arguments only if the target is compiled. Highway leaves out those that the
// compiler's flags supersede.
#if RONDO_X86_TARGETS && (HWY_TARGETS & HWY_AVX3)
#define RONDO_IF_AVX512(...) __VA_ARGS__
#else
#define RONDO_IF_AVX512(...)
#endif
#if RONDO_X86_TARGETS && (HWY_TARGETS & HWY_AVX2)
#define RONDO_IF_AVX2(...) __VA_ARGS__
#else
#define RONDO_IF_AVX2(...)
#endif
#if RONDO_X86_TARGETS && (HWY_TARGETS & HWY_SSE4)
#define RONDO_IF_SSE4(...) __VA_ARGS__
#else
#define RONDO_IF_SSE4(...)
#endif
#if RONDO_NEON_TARGET
#define RONDO_IF_NEON(...) __VA_ARGS__
#else
#define RONDO_IF_NEON(...)
#endif

#endif  // RONDO_KERNELS_TARGETS_H_
