// Arithmetic on two broadcast inputs. Integers wrap around.

#include <algorithm>
#include <cmath>

#include "ops/common/element.h"
#include "ops/elementwise/binary.h"

namespace rondo {
namespace {

using Int = std::int64_t;
using kernels::Combination;

template <SlopesRead kRead, TypeSet kInputTypes = kNumberTypes>
struct BinaryFunction {
  static constexpr SlopesRead kSlopesRead = kRead;
  static constexpr TypeSet kTypes = kInputTypes;
};

struct Add : BinaryFunction<SlopesRead::kNothing> {
  static constexpr Combination kCombination = Combination::kAdd;
  static IntegerResult Integer(Int a, Int b) { return WrappingAdd(a, b); }
  template <class T>
  static BinarySlopes<T> Slopes(T /*a*/, T /*b*/) {
    return {1, 1};
  }
};

struct Sub : BinaryFunction<SlopesRead::kNothing> {
  static constexpr Combination kCombination = Combination::kSubtract;
  static IntegerResult Integer(Int a, Int b) { return WrappingSubtract(a, b); }
  template <class T>
  static BinarySlopes<T> Slopes(T /*a*/, T /*b*/) {
    return {1, -1};
  }
};

struct Mul : BinaryFunction<SlopesRead::kOtherInput> {
  static constexpr Combination kCombination = Combination::kMultiply;
  static IntegerResult Integer(Int a, Int b) { return WrappingMultiply(a, b); }
  template <class T>
  static BinarySlopes<T> Slopes(T a, T b) {
    return {b, a};
  }
};

// Integers round towards zero.
struct Div : BinaryFunction<SlopesRead::kBothInputs> {
  static constexpr Combination kCombination = Combination::kDivide;
  static IntegerResult Integer(Int a, Int b) {
    if (b == 0) return std::nullopt;
    return b == -1 ? WrappingSubtract(0, a) : a / b;
  }
  template <class T>
  static BinarySlopes<T> Slopes(T a, T b) {
    return {1 / b, -a / b / b};
  }
};

// The remainder has the sign of b.
struct FloorMod : BinaryFunction<SlopesRead::kBothInputs> {
  template <class T>
  static T WithSignOf(T b, T remainder) {
    return remainder != 0 && (remainder < 0) != (b < 0) ? remainder + b : remainder;
  }
  static auto Real(auto a, auto b) { return WithSignOf(b, std::fmod(a, b)); }
  static IntegerResult Integer(Int a, Int b) {
    if (b == 0) return std::nullopt;
    return b == -1 ? 0 : WithSignOf(b, a % b);
  }
  template <class T>
  static BinarySlopes<T> Slopes(T a, T b) {
    return {1, -std::floor(a / b)};
  }
};

struct FloorDiv : BinaryFunction<SlopesRead::kNothing> {
  static auto Real(auto a, auto b) { return std::floor(a / b); }
  static IntegerResult Integer(Int a, Int b) {
    if (b == 0 || b == -1) return Div::Integer(a, b);
    return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
  }
  template <class T>
  static BinarySlopes<T> Slopes(T /*a*/, T /*b*/) {
    return {0, 0};
  }
};

// NaN wins. A tie's gradient goes to a, as in TensorFlow.
template <bool kLarger>
struct Extreme : BinaryFunction<SlopesRead::kBothInputs> {
#if RONDO_COMPILER
  static constexpr OpTraits kTraits = {.keeps_scale = true, .tiny = Tiny::kPasses};
#endif  // RONDO_COMPILER
  static constexpr Combination kCombination =
      kLarger ? Combination::kMaximum : Combination::kMinimum;
  static IntegerResult Integer(Int a, Int b) { return kLarger ? std::max(a, b) : std::min(a, b); }
  template <class T>
  static BinarySlopes<T> Slopes(T a, T b) {
    if (kLarger ? b > a : b < a) return {0, 1};
    return {1, 0};
  }
};

struct Pow : BinaryFunction<SlopesRead::kBothInputs> {
  static auto Real(auto a, auto b) { return std::pow(a, b); }
  static IntegerResult Integer(Int a, Int b) {
    // 1 / a^-b, rounded towards zero.
    if (b < 0) return Div::Integer(1, a == -1 && b % 2 == 0 ? 1 : a);
    Int power = 1;
    for (; b > 0; b /= 2, a = WrappingMultiply(a, a)) {
      if (b % 2 != 0) power = WrappingMultiply(power, a);
    }
    return power;
  }
  template <class T>
  static BinarySlopes<T> Slopes(T a, T b) {
    const bool flat = b == 0 || (a == 0 && b > 0 && b < 1);  // As SQRT is at 0.
    return {flat ? 0 : b * std::pow(a, b - 1), a > 0 ? std::pow(a, b) * std::log(a) : 0};
  }
};

// The angle of the point (b, a). At the origin and at infinity it has no gradient.
struct Atan2 : BinaryFunction<SlopesRead::kBothInputs, kRealTypes> {
  static auto Real(auto a, auto b) { return std::atan2(a, b); }
  template <class T>
  static BinarySlopes<T> Slopes(T a, T b) {
    const T radius = std::hypot(a, b);
    if (radius == 0 || std::isinf(radius)) return {0, 0};
    return {b / radius / radius, -a / radius / radius};
  }
};

struct Prelu : BinaryFunction<SlopesRead::kBothInputs, kRealTypes> {
  static constexpr Combination kCombination = Combination::kPrelu;
  template <class T>
  static BinarySlopes<T> Slopes(T a, T b) {
    const T by_sign[] = {b, 1};  // A branch on the sign would be guessed wrong half the time.
    return {by_sign[a > 0], std::min(a, T{0})};
  }
};

struct SquaredDifference : BinaryFunction<SlopesRead::kBothInputs> {
#if RONDO_COMPILER
  static constexpr OpTraits kTraits = {.tiny = Tiny::kPasses};
#endif  // RONDO_COMPILER
  static auto Real(auto a, auto b) { return (a - b) * (a - b); }
  static IntegerResult Integer(Int a, Int b) {
    return WrappingMultiply(WrappingSubtract(a, b), WrappingSubtract(a, b));
  }
  template <class T>
  static BinarySlopes<T> Slopes(T a, T b) {
    return {2 * (a - b), 2 * (b - a)};
  }
};

}  // namespace

RONDO_DEFINE_OP(Add, Arithmetic, Add);
RONDO_DEFINE_OP(Atan2, Arithmetic, Atan2);
RONDO_DEFINE_OP(Div, Arithmetic, Div);
RONDO_DEFINE_OP(FloorDiv, Arithmetic, FloorDiv);
RONDO_DEFINE_OP(FloorMod, Arithmetic, FloorMod);
RONDO_DEFINE_OP(Maximum, Arithmetic, Extreme<true>);
RONDO_DEFINE_OP(Minimum, Arithmetic, Extreme<false>);
RONDO_DEFINE_OP(Mul, Arithmetic, Mul);
RONDO_DEFINE_OP(Pow, Arithmetic, Pow);
RONDO_DEFINE_OP(Prelu, Arithmetic, Prelu);
RONDO_DEFINE_OP(SquaredDifference, Arithmetic, SquaredDifference);
RONDO_DEFINE_OP(Sub, Arithmetic, Sub);

}  // namespace rondo
