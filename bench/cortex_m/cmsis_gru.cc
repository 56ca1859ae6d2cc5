// A GRU classifier as one would write it over CMSIS-DSP, behind the calls of a compiled model.
// weights.h has the sizes and the arrays, with the gates in the order z, r, n.

#include <algorithm>
#include <numeric>

#include "arm_math.h"
#include "kernels/s_curve.h"
#include "net.h"
#include "weights.h"

namespace {

// y = w x + bias
void Affine(const float* w, const float* bias, int rows, int columns, const float* x, float* y) {
  const arm_matrix_instance_f32 matrix = {static_cast<uint16_t>(rows),
                                          static_cast<uint16_t>(columns), const_cast<float*>(w)};
  arm_mat_vec_mult_f32(&matrix, x, y);
  arm_add_f32(y, bias, y, rows);
}

// x = 1 / (1 + exp(-scale x))
void Sigmoid(float scale, float* x, int n) {
#ifdef ARM_MATH_MVEF
  arm_scale_f32(x, -scale, x, n);
  arm_vexp_f32(x, x, n);
  for (int i = 0; i < n; ++i) x[i] = 1 / (1 + x[i]);
#else
  // Here the library would call expf, which takes much longer than Rondo's own fit.
  constexpr auto &p = rondo::kernels::kSigmoidCurve.p, &q = rondo::kernels::kSigmoidCurve.q;
  for (int i = 0; i < n; ++i) {
    const float a = std::clamp(scale * x[i], -18.0F, 18.0F), s = a * a;
    x[i] = 0.5F + a * (p[0] + s * (p[1] + s * (p[2] + s * (p[3] + s * p[4])))) /
                      (q[0] + s * (q[1] + s * (q[2] + s * (q[3] + s * q[4]))));
  }
#endif
}

}  // namespace

void net_init(void* /*arena*/) {}

int net_run(void* /*arena*/, const float* x, float* scores) {
  float h[kUnits] = {}, gates[3 * kUnits], from_state[3 * kUnits];
  float *const z = gates, *const r = z + kUnits, *const n = r + kUnits;
  for (int step = 0; step < kSteps; ++step, x += kFeatures) {
    Affine(kInputWeights, kInputBias, 3 * kUnits, kFeatures, x, gates);
    Affine(kRecurrentWeights, kRecurrentBias, 3 * kUnits, kUnits, h, from_state);
    arm_add_f32(gates, from_state, gates, 2 * kUnits);
    Sigmoid(1, gates, 2 * kUnits);
    arm_mult_f32(r, from_state + 2 * kUnits, r, kUnits);
    arm_add_f32(n, r, n, kUnits);
    Sigmoid(2, n, kUnits);  // tanh(a) = 2 sigmoid(2 a) - 1
    arm_scale_f32(n, 2, n, kUnits);
    arm_offset_f32(n, -1, n, kUnits);
    arm_sub_f32(h, n, h, kUnits);  // h = n + z (h - n)
    arm_mult_f32(z, h, h, kUnits);
    arm_add_f32(n, h, h, kUnits);
  }
  Affine(kDenseWeights, kDenseBias, kClasses, kUnits, h, scores);
  arm_offset_f32(scores, -*std::max_element(scores, scores + kClasses), scores, kClasses);
  arm_vexp_f32(scores, scores, kClasses);
  arm_scale_f32(scores, 1 / std::accumulate(scores, scores + kClasses, 0.0F), scores, kClasses);
  return 0;
}
