// Mutations that leave a model's container sound. Nearly all changes to random bytes either hit a
// weight or are refused before any op is looked at.

#ifndef RONDO_TESTS_FUZZ_MUTATORS_H_
#define RONDO_TESTS_FUZZ_MUTATORS_H_

#include <cstddef>
#include <cstdint>
#include <iterator>
#include <vector>

#include "base/random.h"

namespace rondo::fuzz {

// Each makes one change, or returns false if it found none to make.
bool MutateCircle(std::vector<std::byte>& file, Random& random);
bool MutateOnnx(std::vector<std::byte>& file, Random& random);

// Of a range that is not empty.
template <class Range>
auto& Pick(Range& range, Random& random) {
  return range[random.Below(std::size(range))];
}

// A number near `old`, a small one, or one at the edge of a type or a limit.
inline std::int64_t MutateNumber(std::int64_t old, Random& random) {
  static constexpr std::int64_t kEdges[] = {127,       128,        255,        256,       1000,
                                            32767,     46341,      65536,      1 << 20,   1 << 28,
                                            1 << 30,   0x7f800000, 0x7fc00000, INT32_MAX, INT32_MIN,
                                            1LL << 32, INT64_MAX,  INT64_MIN};
  const auto bits = static_cast<std::uint64_t>(old);  // So that overflow wraps.
  switch (random.Below(8)) {
    case 0:
      return Pick(kEdges, random);
    case 1:
      return static_cast<std::int64_t>(random.Below(2) == 0 ? -bits : 2 * bits);
    case 2:
    case 3:
      return static_cast<std::int64_t>(bits + random.Below(7) - 3);
    case 4:
      return 0;
    default:
      return std::int64_t{random.Below(14)} - 3;
  }
}

}  // namespace rondo::fuzz

#endif  // RONDO_TESTS_FUZZ_MUTATORS_H_
