#include "optim/clipping.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "kernels/vector.h"

namespace rondo::optim {
namespace {

// For gradients whose squares overflow: the norm relative to the largest of them.
float NormOfHuge(std::span<const float> gradients) {
  float largest = 0;
  for (const float gradient : gradients) {
    if (!std::isfinite(gradient)) return std::abs(gradient);
    largest = std::max(largest, std::abs(gradient));
  }
  float sum = 0;
  for (const float gradient : gradients) sum += (gradient / largest) * (gradient / largest);
  return std::min(largest * std::sqrt(sum), std::numeric_limits<float>::max());
}

}  // namespace

float GlobalNorm(std::span<const float> gradients) {
  constexpr std::size_t kBlock = 4096;  // Summing in blocks keeps the rounding error small.
  float sum = 0;
  for (std::size_t i = 0; i < gradients.size(); i += kBlock) {
    const float* block = gradients.data() + i;
    sum += kernels::Dot(block, block, static_cast<int>(std::min(kBlock, gradients.size() - i)));
  }
  return std::isfinite(sum) ? std::sqrt(sum) : NormOfHuge(gradients);
}

float ClipScale(float norm, float max_norm) {
  return max_norm > 0 ? std::min(1.0F, max_norm / (norm + 1e-6F)) : 1;
}

}  // namespace rondo::optim
