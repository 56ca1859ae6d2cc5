// The vocabulary of lanes-inl.h, which includes this once for each target, for plain integers.

RONDO_BEGIN_TARGET
namespace integer {

// What cannot be told apart by its arguments is a member of this.
template <class I>
struct Lanes {
  static constexpr int kCount = 1;
  static RONDO_INLINE I Spread(std::int32_t x) { return static_cast<I>(x); }
  // From elements of I's own width, or of a narrower one.
  template <class T>
  static RONDO_INLINE I Load(const T* from, int /*count*/ = kCount) {
    return *from;
  }
  // Keeps the low bits.
  template <class T>
  static RONDO_INLINE void Store(I v, T* to, int /*count*/ = kCount) {
    *to = static_cast<T>(v);
  }
};

using kernels::FractionProduct;

template <std::integral T>
RONDO_INLINE T Min(T a, T b) {
  return b < a ? b : a;
}
template <std::integral T>
RONDO_INLINE T Max(T a, T b) {
  return a < b ? b : a;
}
template <std::integral T>
RONDO_INLINE T ShiftLeftSame(T x, int bits) {
  return static_cast<T>(x << bits);
}
template <std::integral T>
RONDO_INLINE T ShiftRightSame(T x, int bits) {
  return static_cast<T>(x >> bits);
}
template <int kBits>
RONDO_INLINE std::int32_t ShiftRight(std::int32_t x) {
  return x >> kBits;
}
RONDO_INLINE std::int32_t Abs(std::int32_t x) { return x < 0 ? -x : x; }
template <std::integral T>
RONDO_INLINE T IfNegative(T x, T yes, T no) {
  return x < 0 ? yes : no;
}
template <std::integral T>
RONDO_INLINE T SaturatedAdd(T a, T b) {
  T sum;
  if (!__builtin_add_overflow(a, b, &sum)) return sum;
  return b < 0 ? std::numeric_limits<T>::min() : std::numeric_limits<T>::max();
}
// Of numbers that fit 16 bits.
RONDO_INLINE std::int32_t ShortProduct(std::int32_t a, std::int32_t b) { return a * b; }

}  // namespace integer
RONDO_END_TARGET
