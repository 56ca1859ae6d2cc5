// The exponential and the reciprocal in fixed point, rounded as TFLite's reference kernels round.
// W is int32_t, int16_t or a vector of int16. A *fraction* has all but its sign bit after the
// point, and its largest value stands for 1.

#if defined(RONDO_KERNELS_INTEGER_CURVES_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef RONDO_KERNELS_INTEGER_CURVES_INL_H_
#undef RONDO_KERNELS_INTEGER_CURVES_INL_H_
#else
#define RONDO_KERNELS_INTEGER_CURVES_INL_H_
#endif

#include "kernels/integer/lanes-inl.h"

RONDO_BEGIN_TARGET
namespace integer {

template <class W>
struct Curves {
  static constexpr int kBits = std::is_same_v<W, std::int32_t> ? 31 : 15;
  static constexpr auto kOne = static_cast<std::int32_t>((std::int64_t{1} << kBits) - 1);
  static constexpr std::int32_t kHalf = kOne / 2 + 1;
  static constexpr std::int32_t kWideOne = kHalf / 2;  // With two integer bits.

  static constexpr std::int32_t Fixed(double value, int integer_bits = 0) {
    const double scaled = value * static_cast<double>(std::int64_t{1} << (kBits - integer_bits));
    return static_cast<std::int32_t>(scaled + (value < 0 ? -0.5 : 0.5));
  }
  static RONDO_INLINE W Plus(W a, W b) { return static_cast<W>(a + b); }
  static RONDO_INLINE W Minus(W a, W b) { return static_cast<W>(a - b); }
  static RONDO_INLINE W Times(W a, std::int32_t fraction) {
    return FractionProduct(a, Spread<W>(fraction));
  }
  // x is not negative.
  static RONDO_INLINE W Shifted(W x, int bits) {
    return ShiftRightSame(Plus(x, Spread<W>(1 << (bits - 1))), bits);
  }

  // For x in [-1/4, 0): the Taylor series around -1/8, to the fourth power.
  static RONDO_INLINE W ExpNearZero(W x) {
    constexpr std::int32_t kAtCentre = Fixed(0.8824969025845955);
    constexpr std::int32_t kThird = Fixed(1.0 / 3);
    const W d = Plus(x, Spread<W>(kHalf / 4));
    const W d2 = FractionProduct(d, d);
    const W high = Plus(Shifted(FractionProduct(d2, d2), 2), FractionProduct(d2, d));
    const W rest = Shifted(Plus(Times(high, kThird), d2), 1);
    return SaturatedAdd(Spread<W>(kAtCentre), Times(Plus(d, rest), kAtCentre));
  }

  // x, which is not positive, is a rest in [-1/4, 0) less a whole number of quarters.
  static RONDO_INLINE W RestOf(W x, int integer_bits) {
    const std::int32_t quarter = std::int32_t{1} << (kBits - integer_bits - 2);
    return Minus(static_cast<W>(x & Spread<W>(quarter - 1)), Spread<W>(quarter));
  }
  static RONDO_INLINE W ExpOfRest(W x, int integer_bits) {
    return ExpNearZero(ShiftLeftSame(RestOf(x, integer_bits), integer_bits));
  }
  // From y = ExpOfRest(x): each bit of the number of quarters is one factor.
  static RONDO_INLINE W Exp(W x, int integer_bits, W y) {
    static constexpr std::int32_t kFactors[] = {
        Fixed(0.7788007830714049),   Fixed(0.6065306597126334),  Fixed(0.36787944117144233),
        Fixed(0.1353352832366127),   Fixed(0.01831563888873418), Fixed(3.3546262790251185e-4),
        Fixed(1.1253517471925912e-7)};
    constexpr int kFactorCount = sizeof(kFactors) / sizeof(kFactors[0]);
    const W quarters = ShiftRightSame(Minus(RestOf(x, integer_bits), x), kBits - integer_bits - 2);
    RONDO_UNROLLED for (int bit = 0; bit < kFactorCount; ++bit) {
      if (bit < integer_bits + 2)
        y = IfNegative(ShiftLeftSame(quarters, kBits - bit), Times(y, kFactors[bit]), y);
    }
    if (integer_bits + 2 > kFactorCount)
      y = IfNegative(Minus(quarters, Spread<W>(1 << kFactorCount)), y, Spread<W>(0));
    return IfNegative(x, y, Spread<W>(kOne));
  }

  // 2 / (1 + fraction) with two integer bits, by Newton's method from the best linear guess.
  static RONDO_INLINE W TwoOverOnePlus(W fraction) {
    const W half = Plus(ShiftRightSame(fraction, 1), Spread<W>(kHalf));
    constexpr std::int32_t kStart = Fixed(48.0 / 17, 2), kSlope = Fixed(-32.0 / 17, 2);
    W y = Plus(Spread<W>(kStart), Times(half, kSlope));
    for (int i = 0; i < 3; ++i) {
      const W residual = Minus(Spread<W>(kWideOne), FractionProduct(half, y));
      y = Plus(y, ShiftLeftSame(FractionProduct(y, residual), 2));
    }
    return y;
  }
  static RONDO_INLINE W Doubled(W x) { return SaturatedAdd(x, x); }

  // In place, on one vector of each part: tanh where its bit of kTanhs is set, and otherwise the
  // logistic function. Each is one long chain, and a core that runs out of order overlaps several
  // only if their stages alternate.
  //
  //   logistic |x| = 1 / (1 + exp(-|x|))      tanh |x| = 2 / (1 + exp(-2 |x|)) - 1
  template <int kParts, unsigned kTanhs>
  static RONDO_INLINE void Apply(std::int16_t* first, std::ptrdiff_t stride, int integer_bits) {
    const auto each = [&](const auto& stage) RONDO_LAMBDA {
      RONDO_UNROLLED for (int i = 0; i < kParts; ++i) stage(i, static_cast<int>(kTanhs >> i & 1));
    };
    const W zero = Spread<W>(0);
    W below[kParts], y[kParts];
    each([&](int i, int tanh) RONDO_LAMBDA {
      const W x = Lanes<W>::Load(first + i * stride);
      below[i] = Min(x, Minus(zero, x));
      y[i] = ExpOfRest(below[i], integer_bits + tanh);
    });
    each([&](int i, int tanh) RONDO_LAMBDA { y[i] = Exp(below[i], integer_bits + tanh, y[i]); });
    each([&](int i, int /*tanh*/) RONDO_LAMBDA { y[i] = TwoOverOnePlus(y[i]); });
    each([&](int i, int tanh) RONDO_LAMBDA {
      const W above = Doubled(tanh != 0 ? Doubled(Minus(y[i], Spread<W>(kWideOne))) : y[i]);
      const W mirrored = Minus(tanh != 0 ? zero : Spread<W>(kOne), above);
      const W result = IfNegative(Lanes<W>::Load(first + i * stride), mirrored, above);
      Lanes<W>::Store(IfNegative(below[i], result, tanh != 0 ? zero : Spread<W>(kHalf)),
                      first + i * stride);
    });
  }
};

}  // namespace integer
RONDO_END_TARGET

#endif  // RONDO_KERNELS_INTEGER_CURVES_INL_H_
