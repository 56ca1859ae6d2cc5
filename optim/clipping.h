// Clipping gradients by their global norm.

#ifndef RONDO_OPTIM_CLIPPING_H_
#define RONDO_OPTIM_CLIPPING_H_

#include <span>

namespace rondo::optim {

// The Euclidean norm. It is finite exactly if every gradient is: it stops at the largest float.
float GlobalNorm(std::span<const float> gradients);

// The factor that brings gradients of this norm within `max_norm`, as torch's clip_grad_norm_
// computes it. It is 1 if `max_norm` is not positive.
float ClipScale(float norm, float max_norm);

}  // namespace rondo::optim

#endif  // RONDO_OPTIM_CLIPPING_H_
