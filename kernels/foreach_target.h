// Compiles a source file once for each instruction set, and picks among the results at run time.
//
// A kernel is a template on V, the type that it computes with (kernels/simd-inl.h). The same source
// thus gives the vector code, the portable float code and the double code:
//
//   #include "kernels/negate.h"  // And all other ordinary headers.
//
//   #define RONDO_KERNEL_FILE "kernels/negate.cc"
//   #include "kernels/foreach_target.h"
//   #include "kernels/simd-inl.h"
//
//   RONDO_BEGIN_TARGET
//   template <class V, class T = Scalar<V>>
//   void Negate(const T* x, T* y, int n) {
//     ForEach<V>(n, [=](auto at) RONDO_LAMBDA { at.Store(Splat<V>(0) - at.Load(x), y); });
//   }
//   RONDO_END_TARGET
//
//   #if RONDO_ONCE
//   template <class T>
//   void Negate(const T* x, T* y, int n) { RONDO_DISPATCH(T, Negate)(x, y, n); }
//   // Then instantiate it for float and double.
//   #endif
//
// Each kernel is dispatched on its own, so the linker drops the ones that a program never calls.

#ifndef RONDO_KERNELS_FOREACH_TARGET_H_
#define RONDO_KERNELS_FOREACH_TARGET_H_

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <type_traits>
#include <utility>

#include "kernels/compact/cores.h"
#include "kernels/dispatch.h"
#include "kernels/targets.h"

#if RONDO_X86_TARGETS || RONDO_NEON_TARGET
#define RONDO_BEGIN_TARGET \
  HWY_BEFORE_NAMESPACE();  \
  namespace rondo::kernels::HWY_NAMESPACE {
#define RONDO_END_TARGET \
  }                      \
  HWY_AFTER_NAMESPACE();
#define RONDO_TARGET HWY_NAMESPACE
#define RONDO_ONCE HWY_ONCE
#define RONDO_LAMBDA HWY_ATTR RONDO_ALWAYS_INLINE
#define RONDO_BASELINE(name) HWY_STATIC_DISPATCH(name)
#else
#define RONDO_BEGIN_TARGET namespace rondo::kernels::plain {
#define RONDO_END_TARGET }
#define RONDO_TARGET plain
#define RONDO_ONCE 1
#define RONDO_LAMBDA RONDO_ALWAYS_INLINE
#define RONDO_BASELINE(name) plain::name
#endif

// Vectors must stay in registers. A build for size has none, and under a sanitizer every inlined
// copy would get checks of its own, which take minutes to compile.
// Unoptimised, each would also keep its own stack, of which a microcontroller has little.
#if defined(RONDO_SANITIZED) || (!defined(__OPTIMIZE__) && RONDO_CORTEX_FPU) || \
    (defined(__OPTIMIZE_SIZE__) && !RONDO_HAS_VECTORS && !RONDO_HELIUM)
#define RONDO_ALWAYS_INLINE
#else
#define RONDO_ALWAYS_INLINE __attribute__((always_inline))
#endif
#define RONDO_INLINE inline RONDO_ALWAYS_INLINE
#define RONDO_UNROLLED _Pragma("GCC unroll 16")

// A pointer to the instance of the kernel template `name` for T on the active target.
#if RONDO_X86_TARGETS || RONDO_NEON_TARGET
#define RONDO_DISPATCH(T, name)                                           \
  [] {                                                                    \
    if constexpr (std::is_same_v<T, float> && RONDO_HAS_VECTORS) {        \
      [[maybe_unused]] const Target target = ActiveTarget();              \
      RONDO_IF_AVX2(RONDO_RETURN_IF_ACTIVE(kAvx2, N_AVX2::, name))        \
      RONDO_IF_AVX512(RONDO_RETURN_IF_ACTIVE(kAvx512, N_AVX3::, name))    \
      RONDO_IF_SSE4(RONDO_RETURN_IF_ACTIVE(kSse4, N_SSE4::, name))        \
      RONDO_IF_NEON(RONDO_RETURN_IF_ACTIVE(kNeon, HWY_NAMESPACE::, name)) \
    }                                                                     \
    return &RONDO_BASELINE(name)<T>;                                      \
  }()
#define RONDO_RETURN_IF_ACTIVE(id, scope, name) \
  if (target == Target::id) return &scope name<scope Vector>;
#else
#define RONDO_DISPATCH(T, name) (&RONDO_BASELINE(name) < T >)
#endif

#if RONDO_X86_TARGETS
#define HWY_TARGET_INCLUDE RONDO_KERNEL_FILE
#include <hwy/foreach_target.h>
#endif

#endif  // RONDO_KERNELS_FOREACH_TARGET_H_
