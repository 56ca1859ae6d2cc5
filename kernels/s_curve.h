// The coefficients of tanh and of the sigmoid. kernels/math-inl.h evaluates them.

#ifndef RONDO_KERNELS_S_CURVE_H_
#define RONDO_KERNELS_S_CURVE_H_

namespace rondo::kernels {

// The curve (top - middle) tanh(rate x) + middle, whose top is 1. In float it is computed as
// x P(x^2) / Q(x^2) + middle, with tanh within 4e-7 of its value. It reaches both of its bounds and
// never passes them.
struct SCurve {
  constexpr SCurve(float rate_of_x, float middle_of_y)
      : rate(rate_of_x),
        middle(middle_of_y),
        bottom(2 * middle - 1),
        last_square(90 / (rate * rate)),
        calm_square(49 / (rate * rate)) {
    float power = 1;
    for (int i = 0; i < kTerms; ++i, power *= rate * rate) {
      p[i] *= (1 - middle) * rate * power;
      q[i] *= power;
    }
  }

  static constexpr int kTerms = 5;
  float rate, middle, bottom;
  float last_square;  // Where the fit ends. From there it goes on as a line, outside the bounds.
  float calm_square;  // Up to here, it stays inside them by more than its error.
  float p[kTerms] = {1, 0.133839801F, 3.49899614e-3F, 2.0661264e-5F, 1.34198253e-8F};
  float q[kTerms] = {1, 0.46717301F, 2.58902069e-2F, 3.29103845e-4F, 7.80473044e-7F};
};
inline constexpr SCurve kTanhCurve(1, 0);
inline constexpr SCurve kSigmoidCurve(0.5F, 0.5F);

}  // namespace rondo::kernels

#endif  // RONDO_KERNELS_S_CURVE_H_
