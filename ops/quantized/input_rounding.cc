#include "ops/quantized/input_rounding.h"

#include <algorithm>
#include <cmath>

namespace rondo::quantized {

float RoundInput(InputRounding rounding, std::span<const float> x, float* rounded) {
  // Within these, neither the scale nor its inverse leaves the normal numbers.
  constexpr float kLeastRange = 1e-30F;
  constexpr float kMostRange = 1e30F;
  float low = 0;
  float high = 0;
  bool finite = true;
  for (const float value : x) {
    low = std::min(low, value);
    high = std::max(high, value);
    finite &= std::abs(value) < kMostRange;
  }
  if (!finite || high - low < kLeastRange) {
    std::copy(x.begin(), x.end(), rounded);
    return 0;
  }
  const bool symmetric = rounding == InputRounding::kSymmetric;
  const double scale = symmetric ? std::max(-low, high) / 127.0 : (double{high} - low) / 255;
  const int zero = symmetric ? 0 : static_cast<int>(std::round(-128 - low / scale));
  const auto unit = static_cast<float>(scale);
  const float inverse = 1 / unit;
  for (std::size_t i = 0; i < x.size(); ++i) {
    const float exact = x[i] * inverse + static_cast<float>(zero);
    const int code = std::clamp(static_cast<int>(exact + std::copysign(0.5F, exact)), -128, 127);
    rounded[i] = static_cast<float>(code - zero) * unit;
  }
  return unit;
}

}  // namespace rondo::quantized
