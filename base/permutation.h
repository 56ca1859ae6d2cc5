// A seeded shuffle that takes no memory, however many items there are.

#ifndef RONDO_BASE_PERMUTATION_H_
#define RONDO_BASE_PERMUTATION_H_

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>

#include "base/random.h"

namespace rondo {

// A Feistel network permutes the numbers below a power of four. Applying it again until the result
// is below `size` permutes those. Checkpoints rely on this order, so it must never change.
class Permutation {
 public:
  Permutation() = default;  // The identity.
  Permutation(std::size_t size, std::uint64_t seed)
      : size_(size), seed_(seed), half_bits_(std::max<int>(2, (std::bit_width(size) + 1) / 2)) {}

  std::size_t operator[](std::size_t index) const {
    if (size_ == 0) return index;
    const std::uint64_t mask = (std::uint64_t{1} << half_bits_) - 1;
    std::uint64_t value = index;
    do {
      Random keys(seed_);
      for (int round = 0; round < kRounds; ++round) {
        const std::uint64_t low = value & mask;
        value =
            low << half_bits_ | ((value >> half_bits_ ^ Random(keys.Next() ^ low).Next()) & mask);
      }
    } while (value >= size_);
    return static_cast<std::size_t>(value);
  }

 private:
  static constexpr int kRounds = 8;

  std::size_t size_ = 0;
  std::uint64_t seed_ = 0;
  int half_bits_ = 0;
};

}  // namespace rondo

#endif  // RONDO_BASE_PERMUTATION_H_
