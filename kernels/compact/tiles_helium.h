// The tiles of kernels/compact/matmul.h for Helium. They are assembly, because GCC emits neither
// tail-predicated loops nor, reliably, those without overhead. Loads and multiplications alternate,
// which lets the core overlap them.

#ifndef RONDO_KERNELS_COMPACT_TILES_HELIUM_H_
#define RONDO_KERNELS_COMPACT_TILES_HELIUM_H_

#include <cstddef>

#include "kernels/compact/cores.h"

#if RONDO_HELIUM
namespace rondo::kernels::compact {

// clang-format off
// line(j) for each of the sums q0-q3, or for the first alone.
#define RONDO_FOUR_SUMS(line) line(0) line(1) line(2) line(3)
#define RONDO_ONE_SUM(line) line(0)

#define RONDO_LOAD_SUM(j) "vldrw.u32 q" #j ", [%[from], #16 * " #j "]\n"
#define RONDO_STORE_SUM(j) "vstrw.32 q" #j ", [%[to], #16 * " #j "]\n"
#define RONDO_DOT_START(j) "vldrw.u32 q5, [%[b" #j "]], #16\n" "vmul.f32 q" #j ", %q[a0], q5\n"
#define RONDO_DOT_SECOND(j) "vldrw.u32 q5, [%[b" #j "]], #16\n" "vfma.f32 q" #j ", %q[a1], q5\n"
#define RONDO_DOT_TERM(j) "vldrw.u32 q5, [%[b" #j "]], #16\n" "vfma.f32 q" #j ", q4, q5\n"
#define RONDO_GATHERED_TERM(j) \
  "vldrw.u32 q5, [%[b" #j "], %q[offsets], uxtw #2]\n" "vfma.f32 q" #j ", q5, %[x]\n"
#define RONDO_STRIP_TERM(j) "vldrw.u32 q5, [%[b], #16 * " #j "]\n" "vfma.f32 q" #j ", q5, %[x]\n"

#define RONDO_HELIUM_CLOBBERS "q0", "q1", "q2", "q3", "q5", "lr", "cc", "memory"

using Offsets [[gnu::vector_size(16)]] = int;

#define RONDO_GATHERED_DOTS(sums)                  \
  sums(RONDO_LOAD_SUM)                             \
  "dls lr, %[depth]\n"                             \
  "1: ldr %[x], [%[a]], #4\n"                      \
  sums(RONDO_GATHERED_TERM)                        \
  "vadd.i32 %q[offsets], %q[offsets], %q[one]\n"   \
  "le lr, 1b\n"                                    \
  sums(RONDO_STORE_SUM)

// Short dots would be mostly sums across lanes, so each gets one lane, and b is gathered.
inline void ShortDotTiles(const float* a, const float* b, std::ptrdiff_t b_stride,
                                            int depth, const float* from, int from_step, float* to,
                                            int columns) {
  Offsets offsets = Offsets{0, 1, 2, 3} * b_stride;  // Of each lane's next element.
  const Offsets one = {1, 1, 1, 1};
  int x;
  for (; columns >= 16; columns -= 16, to += 16, from += 16 * from_step) {
    const float* next_a = a;
    asm volatile(RONDO_GATHERED_DOTS(RONDO_FOUR_SUMS)
        : [a] "+&r"(next_a), [x] "=&r"(x), [offsets] "+&w"(offsets)
        : [b0] "r"(b), [b1] "r"(b + 4 * b_stride), [b2] "r"(b + 8 * b_stride),
          [b3] "r"(b + 12 * b_stride), [one] "w"(one), [depth] "r"(depth), [from] "r"(from),
          [to] "r"(to)
        : RONDO_HELIUM_CLOBBERS);
    offsets += 16 * b_stride - depth;
  }
  for (; columns > 0; columns -= 4, to += 4, from += 4 * from_step) {
    const float* next_a = a;
    asm volatile(RONDO_GATHERED_DOTS(RONDO_ONE_SUM)
        : [a] "+&r"(next_a), [x] "=&r"(x), [offsets] "+&w"(offsets)
        : [b0] "r"(b), [one] "w"(one), [depth] "r"(depth), [from] "r"(from), [to] "r"(to)
        : RONDO_HELIUM_CLOBBERS);
    offsets += 4 * b_stride - depth;
  }
}

// The least depth that DotTiles takes.
inline constexpr int kLongDot = 12;

inline void DotTiles(const float* a, const float* b, std::ptrdiff_t b_stride, int depth,
                     const float* from, int from_step, float* to, int columns) {
  const float* const end = to + columns;
  const float *b0 = b, *b1 = b0 + b_stride, *b2 = b1 + b_stride, *b3 = b2 + b_stride;
  const std::ptrdiff_t skip = 4 * b_stride - ((depth + 3) & -4);
  // There are registers to spare for the first two vectors of a.
  const Lanes4 a0 = *reinterpret_cast<const Lanes4InMemory*>(a);
  const Lanes4 a1 = *reinterpret_cast<const Lanes4InMemory*>(a + 4);
  for (; to != end; from += 4 * from_step) {
    const float* next_a = a + 8;
    asm volatile(
        RONDO_FOUR_SUMS(RONDO_DOT_START)
        RONDO_FOUR_SUMS(RONDO_DOT_SECOND)
        "dlstp.32 lr, %[rest]\n"
        "1: vldrw.u32 q4, [%[a]], #16\n" RONDO_FOUR_SUMS(RONDO_DOT_TERM)
        "letp lr, 1b\n"
        // A complex addition of a vector to itself leaves the sums of its pairs in lanes 1 and 3.
        "vcadd.f32 q4, q0, q0, #90\n"
        "vcadd.f32 q5, q1, q1, #90\n"
        "vadd.f32 s0, s17, s19\n"
        "vadd.f32 s1, s21, s23\n"
        "vcadd.f32 q4, q2, q2, #90\n"
        "vcadd.f32 q5, q3, q3, #90\n"
        "vadd.f32 s2, s17, s19\n"
        "vadd.f32 s3, s21, s23\n"
        "vldrw.u32 q1, [%[from]]\n"
        "vadd.f32 q0, q0, q1\n"
        "vstrw.32 q0, [%[to]], #16\n"
        : [a] "+&r"(next_a), [b0] "+&r"(b0), [b1] "+&r"(b1), [b2] "+&r"(b2), [b3] "+&r"(b3),
          [to] "+&r"(to)
        : [from] "r"(from), [rest] "r"(depth - 8), [a0] "w"(a0), [a1] "w"(a1)
        : "q4", RONDO_HELIUM_CLOBBERS);
    b0 += skip, b1 += skip, b2 += skip, b3 += skip;
  }
}

#define RONDO_STRIP_ROW(sums) sums(RONDO_STRIP_TERM) "add %[b], %[b], %[b_stride], lsl #2\n"
// An odd row goes first, and the others in pairs.
#define RONDO_STRIP(sums)                                                          \
  asm volatile(                                                                    \
      sums(RONDO_LOAD_SUM)                                                         \
      "lsrs lr, %[depth], #1\n"                                                    \
      "bcc 1f\n"                                                                   \
      "ldr %[x], [%[a]]\n"                                                         \
      "add %[a], %[a], %[a_step], lsl #2\n" RONDO_STRIP_ROW(sums)                  \
      "1: wls lr, lr, 3f\n"                                                        \
      "2: ldr %[x], [%[a]]\n" RONDO_STRIP_ROW(sums)                                \
      "ldr %[x], [%[a], %[a_step], lsl #2]\n"                                      \
      "add %[a], %[a], %[a_step], lsl #3\n" RONDO_STRIP_ROW(sums)                  \
      "le lr, 2b\n"                                                                \
      "3:\n" sums(RONDO_STORE_SUM)                                                 \
      : [a] "+&r"(a), [b] "+&r"(b), [x] "=&r"(x)                                   \
      : [a_step] "r"(a_step), [b_stride] "r"(b_stride), [depth] "r"(depth),        \
        [from] "r"(from), [to] "r"(to)                                             \
      : RONDO_HELIUM_CLOBBERS)

template <int kWidth>
inline void StripTile(const float* a, std::ptrdiff_t a_step, const float* b,
                      std::ptrdiff_t b_stride, int depth, const float* from, float* to) {
  int x;
  if constexpr (kWidth == 16) {
    RONDO_STRIP(RONDO_FOUR_SUMS);
  } else {
    RONDO_STRIP(RONDO_ONE_SUM);
  }
}
// clang-format on

}  // namespace rondo::kernels::compact
#endif  // RONDO_HELIUM

#endif  // RONDO_KERNELS_COMPACT_TILES_HELIUM_H_
