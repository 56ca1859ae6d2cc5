// DROPOUT, which only a trainer makes. Its mask is a function of its key, which is an input, and of
// its node. So it is never saved, and is the same in a recomputation and on any thread.

#ifndef RONDO_OPS_ELEMENTWISE_DROPOUT_H_
#define RONDO_OPS_ELEMENTWISE_DROPOUT_H_

#include <cstdint>

#include "base/random.h"

namespace rondo {

struct DropoutAttributes {
  float rate = 0;
  int node = 0;  // Tells apart the nodes that share a key.
};

// The key with which the op gives its input as it is.
inline constexpr std::int32_t kNoDropout = 0;

// The key of the call that starts with this sample of this step.
inline std::int32_t DropoutKey(std::uint64_t seed, std::uint64_t step, std::uint64_t sample) {
  const std::uint64_t bits = Random(Random(Random(seed).Next() + step).Next() + sample).Next();
  return static_cast<std::int32_t>(bits >> 33) | 1;
}

}  // namespace rondo

#endif  // RONDO_OPS_ELEMENTWISE_DROPOUT_H_
