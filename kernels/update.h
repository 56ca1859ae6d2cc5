// The element-wise part of the optimizers. Each is one pass over n weights.

#ifndef RONDO_KERNELS_UPDATE_H_
#define RONDO_KERNELS_UPDATE_H_

namespace rondo::kernels {

// With g = gradient_scale gradient + decay w, and each line only if its array is present:
//   square = square_keep square + square_gain g g
//   mean   = mean_keep mean + mean_gain d         and from then on, d = mean
//   w      = shrink w - rate d
// d starts as g, and is divided by root_scale sqrt(square) + epsilon either before or after it is
// averaged. The gradients are left zero.
struct UpdateRule {
  float gradient_scale = 1;
  float decay = 0;
  float square_keep = 0;
  float square_gain = 0;
  float root_scale = 1;
  float epsilon = 0;
  bool divide_first = false;
  float mean_keep = 0;
  float mean_gain = 1;
  float shrink = 1;
  float rate = 0;
};

void UpdateWeights(const UpdateRule& rule, float* weights, float* gradients, float* means,
                   float* squares, int n);

}  // namespace rondo::kernels

#endif  // RONDO_KERNELS_UPDATE_H_
