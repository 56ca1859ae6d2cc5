// The tiles of kernels/compact/matmul.h for a Cortex-M with an FPU and no Helium. VLDM loads n
// floats in n + 1 cycles, and no compiler emits it, so the loops are assembly.
//
// The registers form three banks of eight, s0-s7, s10-s17 and s20-s27, so that pasting a digit
// names the same place in each.

#ifndef RONDO_KERNELS_COMPACT_TILES_FPU_H_
#define RONDO_KERNELS_COMPACT_TILES_FPU_H_

#include <cstddef>

#include "kernels/compact/cores.h"

#if RONDO_CORTEX_FPU && !RONDO_HELIUM
namespace rondo::kernels::compact {

// clang-format off
// line(digit, ...) for the digits from 0 up to the one in the name.
#define RONDO_UP_TO_0(line, ...) line(0, __VA_ARGS__)
#define RONDO_UP_TO_1(line, ...) RONDO_UP_TO_0(line, __VA_ARGS__) line(1, __VA_ARGS__)
#define RONDO_UP_TO_3(line, ...) RONDO_UP_TO_1(line, __VA_ARGS__) line(2, __VA_ARGS__) \
  line(3, __VA_ARGS__)
#define RONDO_UP_TO_7(line, ...) RONDO_UP_TO_3(line, __VA_ARGS__) line(4, __VA_ARGS__) \
  line(5, __VA_ARGS__) line(6, __VA_ARGS__) line(7, __VA_ARGS__)

#define RONDO_DOT_PAIR(k, sum, other_sum)          \
  "vfma.f32 " sum ", s" #k ", s1" #k "\n"          \
  "vfma.f32 " other_sum ", s" #k ", s2" #k "\n"
// Adds the next `last` + 1 terms to each of the sums s28-s31. `list(bank)` names as many registers.
#define RONDO_DOT_TERMS(last, list)                \
  "vldm %[a]!, " list("s") "\n"                    \
  "vldm %[b0]!, " list("s1") "\n"                  \
  "vldm %[b1]!, " list("s2") "\n"                  \
  RONDO_UP_TO_##last(RONDO_DOT_PAIR, "s28", "s29") \
  "vldm %[b2]!, " list("s1") "\n"                  \
  "vldm %[b3]!, " list("s2") "\n"                  \
  RONDO_UP_TO_##last(RONDO_DOT_PAIR, "s30", "s31")
#define RONDO_EIGHT(bank) "{" bank "0-" bank "7}"
#define RONDO_FOUR(bank) "{" bank "0-" bank "3}"
#define RONDO_TWO(bank) "{" bank "0-" bank "1}"
#define RONDO_ONE(bank) "{" bank "0}"

#define RONDO_STRIP_TERM(j, bank) "vfma.f32 " bank #j ", s8, s" #j "\n"

#define RONDO_THREE_BANKS                                                                      \
  "s0", "s1", "s2", "s3", "s4", "s5", "s6", "s7", "s10", "s11", "s12", "s13", "s14", "s15",    \
  "s16", "s17", "s20", "s21", "s22", "s23", "s24", "s25", "s26", "s27"

inline void DotTiles(const float* a, const float* b, std::ptrdiff_t b_stride, int depth,
                     const float* from, int from_step, float* to, int columns) {
  const float *b0 = b, *b1 = b0 + b_stride, *b2 = b1 + b_stride, *b3 = b2 + b_stride;
  const std::ptrdiff_t skip = 4 * b_stride - depth;
  for (const float* end = to + columns; to != end; from += 4 * from_step) {
    // Unless it optimises, GCC finds no more than seven registers by itself.
    register const float* next_a asm("r8") = a;
    asm volatile(
        "vldm %[from], {s28-s31}\n"
        "lsrs lr, %[depth], #3\n"
        "beq 2f\n"
        "1:\n" RONDO_DOT_TERMS(7, RONDO_EIGHT)
        "subs lr, #1\n"
        "bne 1b\n"
        "2: lsls lr, %[depth], #30\n"  // Bit 2 is now the carry, and bit 1 the sign.
        "bcc 3f\n" RONDO_DOT_TERMS(3, RONDO_FOUR)
        "3: beq 5f\n"
        "bpl 4f\n" RONDO_DOT_TERMS(1, RONDO_TWO)
        "lsls lr, #1\n"
        "beq 5f\n"
        "4:\n" RONDO_DOT_TERMS(0, RONDO_ONE)
        "5: vstm %[to]!, {s28-s31}\n"
        : [a] "+&r"(next_a), [b0] "+&r"(b0), [b1] "+&r"(b1), [b2] "+&r"(b2), [b3] "+&r"(b3),
          [to] "+&r"(to)
        : [from] "r"(from), [depth] "r"(depth)
        : RONDO_THREE_BANKS, "s28", "s29", "s30", "s31", "lr", "cc", "memory");
    b0 += skip, b1 += skip, b2 += skip, b3 += skip;
  }
}

template <int kWidth>
inline void StripTile(const float* a, std::ptrdiff_t a_step, const float* b,
                      std::ptrdiff_t b_stride, int depth, const float* from, float* to) {
  if constexpr (kWidth == 16) {
    asm volatile(
        "vldm %[from]!, {s10-s17}\n"
        "vldm %[from], {s20-s27}\n"
        "1: vldr s8, [%[a]]\n"
        "vldm %[b]!, {s0-s7}\n"
        "add %[a], %[a], %[a_step], lsl #2\n"
        RONDO_UP_TO_7(RONDO_STRIP_TERM, "s1")
        "vldm %[b], {s0-s7}\n"
        "add %[b], %[b], %[skip], lsl #2\n"
        RONDO_UP_TO_7(RONDO_STRIP_TERM, "s2")
        "subs %[depth], #1\n"
        "bne 1b\n"
        "vstm %[to]!, {s10-s17}\n"
        "vstm %[to], {s20-s27}\n"
        : [a] "+&r"(a), [b] "+&r"(b), [depth] "+&r"(depth), [from] "+&r"(from), [to] "+&r"(to)
        : [a_step] "r"(a_step), [skip] "r"(b_stride - 8)
        : RONDO_THREE_BANKS, "s8", "cc", "memory");
  } else {
    asm volatile(
        "vldm %[from], {s10-s13}\n"
        "1: vldr s8, [%[a]]\n"
        "vldm %[b], {s0-s3}\n"
        "add %[a], %[a], %[a_step], lsl #2\n"
        "add %[b], %[b], %[b_stride], lsl #2\n"
        RONDO_UP_TO_3(RONDO_STRIP_TERM, "s1")
        "subs %[depth], #1\n"
        "bne 1b\n"
        "vstm %[to], {s10-s13}\n"
        : [a] "+&r"(a), [b] "+&r"(b), [depth] "+&r"(depth)
        : [a_step] "r"(a_step), [b_stride] "r"(b_stride), [from] "r"(from), [to] "r"(to)
        : "s0", "s1", "s2", "s3", "s8", "s10", "s11", "s12", "s13", "cc", "memory");
  }
}
// clang-format on

}  // namespace rondo::kernels::compact
#endif  // RONDO_CORTEX_FPU && !RONDO_HELIUM

#endif  // RONDO_KERNELS_COMPACT_TILES_FPU_H_
