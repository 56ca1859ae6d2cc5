// How exactly a runner or a trainer multiplies matrices.

#ifndef RONDO_PRECISION_H_
#define RONDO_PRECISION_H_

#include <cstdint>

namespace rondo {

enum class Precision : std::uint8_t {
  kFloat32 = 0,
  // Large products round their factors to bfloat16 or int16, whichever the core multiplies faster.
  // Results, weights and the optimizer stay float32. A core that has neither computes in float32.
  kMixed = 1,
};

}  // namespace rondo

#endif  // RONDO_PRECISION_H_
