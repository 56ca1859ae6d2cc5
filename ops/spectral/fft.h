// Fourier transforms of any length, in N log N steps, on memory that the caller gives.
//
// A kernel may not allocate, has to run in float64 too, and goes into firmware as source text. The
// FFT libraries keep their plans on the heap, so this is written here.

#ifndef RONDO_OPS_SPECTRAL_FFT_H_
#define RONDO_OPS_SPECTRAL_FFT_H_

#include <cmath>
#include <cstdint>

namespace rondo {

// Unlike std::complex, its product is four multiplications and no call.
template <class T>
struct Complex {
  T re;
  T im;

  Complex operator+(Complex z) const { return {re + z.re, im + z.im}; }
  Complex operator-(Complex z) const { return {re - z.re, im - z.im}; }
  Complex operator*(Complex z) const { return {re * z.re - im * z.im, re * z.im + im * z.re}; }
  Complex operator*(T factor) const { return {re * factor, im * factor}; }
  Complex conjugate() const { return {re, -im}; }
  Complex times_i() const { return {-im, re}; }
};

// The radix of the first pass over `size` points. A 2 or a 4 is kept for the last, so that bin N/2
// is a plain alternating sum, and comes out real for a real signal.
constexpr int FftRadix(int size) {
  if (size % 8 == 0) return 4;
  const int odd = size / (size % 4 == 0 ? 4 : size % 2 == 0 ? 2 : 1);
  for (int factor = 3; factor * factor <= odd; factor += 2) {
    if (odd % factor == 0) return factor;
  }
  return odd > 1 ? odd : size;
}

struct FftPlan {
  // A pass takes `radix` products for each point. Above this, a convolution is cheaper.
  static constexpr int kLargestRadix = 61;

  std::int32_t length;
  // Of the complex transform behind it: half the length, if pairs of reals are taken as one number.
  std::int32_t points;
  // What the passes run over: `points`, or the power of two that Bluestein's convolution needs.
  std::int32_t size;

  // With `real`, the plan serves ToHalfSpectrum and FromHalfSpectrum; without, Transform.
  static constexpr FftPlan For(int length, bool real) {
    const int points = real && length % 2 == 0 ? length / 2 : length;
    int rest = points;
    while (rest > 1 && FftRadix(rest) <= kLargestRadix) rest /= FftRadix(rest);
    if (rest == 1) return {length, points, points};
    int size = 1;
    while (size < 2 * points - 1) size *= 2;
    return {length, points, size};
  }

  constexpr bool halves() const { return points != length; }
  constexpr bool convolves() const { return size != points; }
  // These two count complex numbers.
  constexpr int table_size() const {
    return size + (halves() ? points : 0) + (convolves() ? points + 2 * size : 0);
  }
  constexpr int work_size() const { return 2 * size; }
};

// No transform is scaled. `load(i)` gives element i of the operand, and `store(i, value)` takes
// that of the result.
template <class T>
class Fft {
 public:
  using Z = Complex<T>;

  // The table holds the roots of `size`; then those that part a real signal's two halves; then
  // Bluestein's chirp, and the spectrum of its conjugate with room to compute that.
  static void FillTable(const FftPlan& plan, Z* table) {
    const auto [length, points, size] = plan;
    for (int i = 0; i < size; ++i) table[i] = Root(i, size);
    Z* next = table + size;
    for (int i = 0; plan.halves() && i < points; ++i) *next++ = Root(i, length);
    if (!plan.convolves()) return;
    Z* filter = next + points;
    for (int i = 0; i < size; ++i) filter[i] = {0, 0};
    for (int i = 0; i < points; ++i) {
      next[i] = Root(static_cast<int>(std::int64_t{i} * i % (2 * points)), 2 * points);
      filter[i] = filter[(size - i) % size] = next[i].conjugate();
    }
    const Z* spectrum = Passes(size, table, filter, filter + size);
    for (int i = 0; i < size; ++i) filter[i] = spectrum[i] * (T{1} / static_cast<T>(size));
  }

  Fft(const FftPlan& plan, const Z* table, Z* work) : plan_(plan), table_(table), work_(work) {}

  // y[k] = sum of x[n] exp(-2 pi i k n / N), with the other sign if `inverse`.
  template <class Load, class Store>
  void Transform(bool inverse, Load load, Store store) const {
    const auto turned = [inverse](Z z) { return inverse ? z.conjugate() : z; };
    for (int n = 0; n < plan_.points; ++n) work_[n] = turned(load(n));
    const Z* y = Run();
    for (int k = 0; k < plan_.points; ++k) store(k, turned(y[k]));
  }

  // The bins 0 to N/2 of a real signal.
  template <class Load, class Store>
  void ToHalfSpectrum(Load load, Store store) const {
    const int half = plan_.length / 2;
    for (int n = 0; n < plan_.points; ++n)
      work_[n] = plan_.halves() ? Z{load(2 * n), load(2 * n + 1)} : Z{load(n), 0};
    const Z* z = Run();
    if (!plan_.halves()) {
      for (int k = 0; k <= half; ++k) store(k, z[k]);
      return;
    }
    store(0, Z{z[0].re + z[0].im, 0});
    store(half, Z{z[0].re - z[0].im, 0});
    for (int k = 1; k < half; ++k) {
      const Z mirror = z[half - k].conjugate();
      store(k, (z[k] + mirror - (z[k] - mirror).times_i() * table_[plan_.size + k]) * T{0.5});
    }
  }

  // The inverse transform of the spectrum that has these bins 0 to N/2, and their conjugates above.
  template <class Load, class Store>
  void FromHalfSpectrum(Load load, Store store) const {
    const int half = plan_.length / 2;
    if (!plan_.halves()) {
      work_[0] = {load(0).re, 0};
      for (int k = 1; k <= half; ++k) {
        work_[plan_.length - k] = load(k);
        work_[k] = work_[plan_.length - k].conjugate();
      }
      const Z* y = Run();
      for (int n = 0; n < plan_.length; ++n) store(n, y[n].re);
      return;
    }
    work_[0] = {load(0).re + load(half).re, load(half).re - load(0).re};
    for (int k = 1; k < half; ++k) {
      const Z bin = load(k).conjugate(), mirror = load(half - k);
      work_[k] = bin + mirror - (bin - mirror).times_i() * table_[plan_.size + k];
    }
    const Z* y = Run();
    for (int n = 0; n < half; ++n) {
      store(2 * n, y[n].re);
      store(2 * n + 1, -y[n].im);
    }
  }

 private:
  // exp(-2 pi i index / count)
  static Z Root(int index, int count) {
    const double angle = -6.283185307179586477 * index / count;
    return {static_cast<T>(std::cos(angle)), static_cast<T>(std::sin(angle))};
  }

  // Stockham's passes, which go back and forth between x and y. Returns the one with the result.
  // Each parts `stride` interleaved transforms into `radix` times as many, of `count` points.
  static Z* Passes(int size, const Z* roots, Z* x, Z* y) {
    for (int stride = 1; stride < size;) {
      const int radix = FftRadix(size / stride), count = size / stride / radix;
      for (int j = 0; j < count; ++j) {
        const Z* from = x + j * stride;
        Z* to = y + radix * j * stride;
        if (radix == 4) {
          Butterflies(from, size / 4, to, stride, roots, j * stride);
        } else {
          Sums(from, radix, size, to, stride, roots, j * stride);
        }
      }
      stride *= radix;
      Z* const done = y;
      y = x;
      x = done;
    }
    return x;
  }

  static void Butterflies(const Z* __restrict x, int apart, Z* __restrict y, int stride,
                          const Z* roots, int turn) {
    const Z w1 = roots[turn], w2 = roots[2 * turn], w3 = roots[3 * turn];
    for (int q = 0; q < stride; ++q) {
      const Z a = x[q], b = x[q + apart], c = x[q + 2 * apart], d = x[q + 3 * apart];
      const Z even = a + c, odd = b + d, real = a - c, imaginary = (b - d).times_i();
      y[q] = even + odd;
      y[q + stride] = (real - imaginary) * w1;
      y[q + 2 * stride] = (even - odd) * w2;
      y[q + 3 * stride] = (real + imaginary) * w3;
    }
  }

  // The same for any radix, as a small transform written out.
  static void Sums(const Z* __restrict x, int radix, int size, Z* __restrict y, int stride,
                   const Z* roots, int turn) {
    const int apart = size / radix;
    for (int k = 0; k < radix; ++k, y += stride) {
      int root = k * turn;
      for (int q = 0; q < stride; ++q) y[q] = x[q] * roots[root];
      for (int r = 1; r < radix; ++r) {
        root += k * apart - (root + k * apart >= size ? size : 0);
        for (int q = 0; q < stride; ++q) y[q] = y[q] + x[q + r * apart] * roots[root];
      }
    }
  }

  // Transforms the first `points` of the work space.
  const Z* Run() const {
    const int points = plan_.points, size = plan_.size;
    if (!plan_.convolves()) return Passes(size, table_, work_, work_ + size);
    // k n = (k^2 + n^2 - (k - n)^2) / 2, which makes the sum a convolution with a chirp.
    const Z* chirp = table_ + size + (plan_.halves() ? points : 0);
    const Z* filter = chirp + points;
    for (int i = 0; i < size; ++i) work_[i] = i < points ? work_[i] * chirp[i] : Z{0, 0};
    const Z* spectrum = Passes(size, table_, work_, work_ + size);
    for (int i = 0; i < size; ++i) work_[i] = (spectrum[i] * filter[i]).conjugate();
    Z* y = Passes(size, table_, work_, work_ + size);
    for (int i = 0; i < points; ++i) y[i] = y[i].conjugate() * chirp[i];
    return y;
  }

  FftPlan plan_;
  const Z* table_;
  Z* work_;
};

}  // namespace rondo

#endif  // RONDO_OPS_SPECTRAL_FFT_H_
