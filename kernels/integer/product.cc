// The products that read the weights where they lie. packed-inl.h has the others.

#include "kernels/integer/product.h"

#include "kernels/integer/common.h"
#if RONDO_COMPILER
#include "kernels/integer/packing.h"
#endif  // RONDO_COMPILER

#define RONDO_KERNEL_FILE "kernels/integer/product.cc"
#include "kernels/foreach_target.h"
#include "kernels/integer/lanes-inl.h"
#if RONDO_COMPILER
#include "kernels/integer/packed-inl.h"
#endif  // RONDO_COMPILER

RONDO_BEGIN_TARGET
namespace integer {

inline void WidenCodes(const void* codes, const CodeFormat format, int count, std::int16_t* steps) {
#if RONDO_HELIUM_INTS
  for (int i = 0; i < count; i += Lanes<Ints>::kCount) {
    const Ints code = LoadCodes<Ints>(format.type, codes, i, count - i);
    Lanes<Ints>::Store(code - Spread<Ints>(format.zero), steps + i);
  }
#else
  const auto widen = [&](const auto* from) RONDO_LAMBDA {
    for (int i = 0; i < count; ++i) steps[i] = static_cast<std::int16_t>(from[i] - format.zero);
  };
  if (format.is_wide()) return widen(static_cast<const std::int16_t*>(codes));
  if (format.type == CodeType::kInt8) return widen(static_cast<const std::int8_t*>(codes));
  widen(static_cast<const std::uint8_t*>(codes));
#endif
}

// Adds the products over `count` steps. Several rows share each load of x, and the loop is in the
// form that compilers turn into widening multiply-adds.
template <int kRows, class Weight, class Sum>
RONDO_INLINE void AddBlock(const std::int16_t* x, const Weight* weights, std::int16_t zero,
                           std::ptrdiff_t stride, int count, Sum* sums) {
  std::int32_t partial[kRows] = {};
  for (int i = 0; i < count; ++i) {
    RONDO_UNROLLED for (int row = 0; row < kRows; ++row) {
      partial[row] += x[i] * static_cast<std::int16_t>(weights[row * stride + i] - zero);
    }
  }
  RONDO_UNROLLED for (int row = 0; row < kRows; ++row) sums[row] += partial[row];
}

template <class Weight, class Sum>
RONDO_INLINE void AddRows(const std::int16_t* x, const Weight* weights, std::int16_t zero,
                          std::ptrdiff_t stride, int count, int outputs, Sum* sums) {
  constexpr int kBlock = 4;
  int row = 0;
  for (; row + kBlock <= outputs; row += kBlock)
    AddBlock<kBlock>(x, weights + row * stride, zero, stride, count, sums + row);
  for (; row < outputs; ++row)
    AddBlock<1>(x, weights + row * stride, zero, stride, count, sums + row);
}

#if RONDO_HELIUM_INTS
// Holds up to kVectors vectors of x in registers, and passes every row of the weights by them.
template <int kVectors, bool kAdds>
inline void PassRows(const std::int16_t* x, int count, const std::int8_t* weights, int depth,
                     int outputs, std::int32_t* sums) {
  constexpr int kLast = kVectors - 1;
  const mve_pred16_t last_lanes = vctp16q(count - 8 * kLast);
  Words steps[kVectors];
  RONDO_UNROLLED for (int i = 0; i < kVectors; ++i) steps[i] = vldrhq_s16(x + 8 * i);
  for (const std::int32_t* end = sums + outputs; sums != end; weights += depth) {
    const Words last = vldrbq_z_s16(weights + 8 * kLast, last_lanes);
    std::int32_t sum =
        kAdds ? vmladavaq_s16(*sums, last, steps[kLast]) : vmladavq_s16(last, steps[kLast]);
    RONDO_UNROLLED for (int i = 0; i < kLast; ++i) {
      sum = vmladavaq_s16(sum, vldrbq_s16(weights + 8 * i), steps[i]);
    }
    *sums++ = sum;
  }
}

inline void MultiplyRow(std::int16_t* x, const std::int8_t* weights, int depth, int outputs,
                        std::int32_t* sums) {
  // What is left over comes first, so that every later pass is whole.
  constexpr int kPass = 32;
  const int first = depth - (depth - 1) / kPass * kPass;
  (first <= 8    ? PassRows<1, false>
   : first <= 16 ? PassRows<2, false>
   : first <= 24 ? PassRows<3, false>
                 : PassRows<4, false>)(x, first, weights, depth, outputs, sums);
  for (int i = first; i < depth; i += kPass)
    PassRows<4, true>(x + i, kPass, weights + i, depth, outputs, sums);
}
#elif RONDO_DSP_INTS
// For a quad of two adjacent rows. One word has four weights: those at even places are widened to a
// pair, and so are the others. Left to itself, a compiler interleaves these until it runs out of
// registers.
[[gnu::always_inline]] inline void AddQuads(std::int32_t& first, std::int32_t& second,
                                            const std::int8_t*& weights, int depth,
                                            std::int32_t even_steps, std::int32_t odd_steps) {
  std::int32_t word, even;
  asm volatile(
      "ldr %[word], [%[weights], %[depth]]\n"
      "sxtb16 %[even], %[word]\n"
      "sxtb16 %[word], %[word], ror #8\n"
      "smlad %[second], %[even], %[even_steps], %[second]\n"
      "smlad %[second], %[word], %[odd_steps], %[second]\n"
      "ldr %[word], [%[weights]], #4\n"
      "sxtb16 %[even], %[word]\n"
      "sxtb16 %[word], %[word], ror #8\n"
      "smlad %[first], %[even], %[even_steps], %[first]\n"
      "smlad %[first], %[word], %[odd_steps], %[first]"
      : [first] "+&r"(first), [second] "+&r"(second), [weights] "+&r"(weights), [word] "=&r"(word),
        [even] "=&r"(even)
      : [depth] "r"(depth), [even_steps] "r"(even_steps), [odd_steps] "r"(odd_steps)
      : "memory");
}

[[gnu::always_inline]] inline void MultiplyFourRows(const std::int16_t* x, const std::int16_t* end,
                                                    const std::int8_t* upper, int depth,
                                                    std::int32_t* sums) {
  const std::int8_t* lower = upper + 2 * depth;
  std::int32_t a = 0, b = 0, c = 0, d = 0;
  do {
    std::int32_t even, odd;
    asm volatile("ldrd %0, %1, [%2], #8" : "=&r"(even), "=&r"(odd), "+r"(x) : : "memory");
    AddQuads(a, b, upper, depth, even, odd);
    AddQuads(c, d, lower, depth, even, odd);
  } while (x != end);
  sums[0] = a, sums[1] = b, sums[2] = c, sums[3] = d;
}

[[gnu::noinline]] inline void MultiplyRow(std::int16_t* x, const std::int8_t* weights, int depth,
                                          int outputs, std::int32_t* sums) {
  const int padded = Padded(depth, 4);
  for (int i = 1; i < 4; ++i) {
    if (padded - i >= depth) x[padded - i] = 0;
  }
  for (int i = 0; i < padded; i += 4) std::swap(x[i + 1], x[i + 2]);
  // A row's last word may reach into the rows after it, so the last ones go a weight at a time.
  const int by_words = depth > 0 ? outputs - (padded - 1) / depth : 0;
  int row = 0;
  for (; by_words >= 4 && row < by_words; row += 4) {
    row = std::min(row, by_words - 4);
    MultiplyFourRows(x, x + padded, weights + row * depth, depth, sums + row);
  }
  for (; row < outputs; ++row) {
    std::int32_t sum = 0;
    for (int i = 0; i < depth; ++i)
      sum += x[(i & ~3) | (i & 1) << 1 | (i & 2) >> 1] * weights[row * depth + i];
    sums[row] = sum;
  }
}
#else
inline void MultiplyRow(std::int16_t* x, const std::int8_t* weights, int depth, int outputs,
                        std::int32_t* sums) {
  std::fill_n(sums, outputs, 0);
  AddRows(x, weights, 0, depth, depth, outputs, sums);
}
#endif

inline void MultiplyInPlace(const CodeProduct& p) {
  const int outputs = p.matrix.sums_stride();
  for (std::ptrdiff_t row = 0; row < p.rows; ++row) {
    WidenCodes(p.format.At(p.codes, row * p.codes_stride), p.format, p.matrix.depth, p.operands);
    MultiplyRow(p.operands, static_cast<const std::int8_t*>(p.weights), p.matrix.depth, outputs,
                p.sums + row * outputs);
  }
}

}  // namespace integer

template <class V>
void MultiplyCodes(const CodeProduct& product) {
#if RONDO_HIGHWAY_INTS
  if constexpr (!OneLane<V>) {
    if (product.matrix.lanes > 0) return integer::MultiplyPacked(product);
  }
#endif
  integer::MultiplyInPlace(product);
}

template <class V>
void MultiplyCodesWide(const void* codes, const CodeFormat& format, int depth, const void* weights,
                       const CodeFormat& weight_format, int outputs, std::int16_t* operands,
                       std::int64_t* sums) {
  integer::WidenCodes(codes, format, depth, operands);
  std::fill_n(sums, outputs, 0);
  const auto zero = static_cast<std::int16_t>(weight_format.zero);
  for (int first = 0; first < depth; first += kSafeTerms) {
    const auto add = [&](const auto* typed) RONDO_LAMBDA {
      integer::AddRows(operands + first, typed + first, zero, depth,
                       std::min(kSafeTerms, depth - first), outputs, sums);
    };
    weight_format.type == CodeType::kInt8 ? add(static_cast<const std::int8_t*>(weights))
                                          : add(static_cast<const std::uint8_t*>(weights));
  }
}

RONDO_END_TARGET

#if RONDO_ONCE
namespace rondo::kernels {

void MultiplyCodes(const CodeProduct& product) { RONDO_DISPATCH(float, MultiplyCodes)(product); }

void MultiplyCodesWide(const void* codes, const CodeFormat& format, int depth, const void* weights,
                       const CodeFormat& weight_format, int outputs, std::int16_t* operands,
                       std::int64_t* sums) {
  const auto kernel = RONDO_DISPATCH(float, MultiplyCodesWide);
  kernel(codes, format, depth, weights, weight_format, outputs, operands, sums);
}

}  // namespace rondo::kernels
#endif  // RONDO_ONCE
