// -tanh, in units of 2^-15, at 64 points per unit. Between them a line is within 2.4e-5 of it. It
// is negated because -1 fits 16 bits and 1 does not.

#ifndef RONDO_KERNELS_INTEGER_TANH_TABLE_H_
#define RONDO_KERNELS_INTEGER_TANH_TABLE_H_

#include <array>
#include <cstdint>

namespace rondo::kernels {

inline constexpr int kTanhEntryBits = 6;

alignas(64) inline constexpr auto kTanhTable = [] {
  constexpr double kGrowth = 1.0317434074991028;  // exp(2 / 64)
  std::array<std::int16_t, 6 << kTanhEntryBits> table = {};
  double power = 1;
  for (std::int16_t& entry : table) {
    const double halves = (power - 1) / (power + 1) * 0x1p16;
    entry = static_cast<std::int16_t>(-((static_cast<int>(halves) + 1) / 2));
    power *= kGrowth;
  }
  return table;
}();

// From here on, tanh rounds to 1.
inline constexpr int kLastTanhEntry = kTanhTable.size() - 2;
static_assert(kTanhTable[kLastTanhEntry] == INT16_MIN);

}  // namespace rondo::kernels

#endif  // RONDO_KERNELS_INTEGER_TANH_TABLE_H_
