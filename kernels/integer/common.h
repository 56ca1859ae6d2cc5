// What the integer kernels include before they compile themselves for each target.

#ifndef RONDO_KERNELS_INTEGER_COMMON_H_
#define RONDO_KERNELS_INTEGER_COMMON_H_

#include <concepts>
#include <cstring>

#include "kernels/integer/fixed_point.h"
#include "kernels/integer/format.h"

// The vector extension of the Cortex-M55 and M85, and the DSP extension of the M4, M7 and M33.
#if defined(__ARM_FEATURE_MVE) && (__ARM_FEATURE_MVE & 1)
#define RONDO_HELIUM_INTS 1
#include <arm_mve.h>
#else
#define RONDO_HELIUM_INTS 0
#endif
#if defined(__ARM_FEATURE_SIMD32) && defined(__thumb2__) && !defined(__ARM_BIG_ENDIAN)
#define RONDO_DSP_INTS 1
#include <arm_acle.h>
#else
#define RONDO_DSP_INTS 0
#endif

namespace rondo::kernels {

// Copies fewer than 2 kPiece bytes, without a call.
template <int kPiece>
[[gnu::always_inline]] inline void CopyFew(void* to, const void* from, int bytes) {
  const int done = bytes & kPiece;
  if (done != 0) std::memcpy(to, from, kPiece);
  if constexpr (kPiece > 1) {
    CopyFew<kPiece / 2>(static_cast<std::byte*>(to) + done,
                        static_cast<const std::byte*>(from) + done, bytes);
  }
}

}  // namespace rondo::kernels

#endif  // RONDO_KERNELS_INTEGER_COMMON_H_
