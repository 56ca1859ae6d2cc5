// The gates of the integer GRU. The state has 16 bits that are all fraction. The gates and their
// arguments have 16 bits after the point, and both activations come from one table of tanh.

#ifndef RONDO_KERNELS_INTEGER_GRU_H_
#define RONDO_KERNELS_INTEGER_GRU_H_

#include "kernels/integer/fixed_point.h"
#include "kernels/integer/format.h"

namespace rondo::kernels {

inline constexpr int kGruGateBits = 16;
inline constexpr int kGruStateBits = 15;

// A row's term of a gate's argument is multiplier.TimesWide(sum) + bias. This is that in two words
// and in 32-bit arithmetic:
//
//   ((sum 2^left fraction >> 16 + right) + 2 bias + 1) >> 1
struct GruTerm {
#if RONDO_COMPILER
  // Whether no sum up to `largest_sum` in magnitude overflows, here or in the gates.
  static bool Holds(const Multiplier& multiplier, std::int32_t bias, std::int64_t largest_sum);
  static GruTerm Of(const Multiplier& multiplier, std::int32_t bias);
#endif  // RONDO_COMPILER

  // A table of them has 12 rows of words for each kMostLanes units. This is where the scale of a
  // unit's term is. Terms 0 to 2 are those of the input for z, r and n, and 3 to 5 those of the
  // state. The offset follows kMostLanes later.
  static constexpr int PlaceOf(int unit, int term) {
    return unit + 11 * (unit & -kMostLanes) + 2 * term * kMostLanes;
  }

  std::int32_t scale;   // From the top: 16 bits of fraction, 8 of right and 8 of left.
  std::int32_t offset;  // 2 bias + 1
};

// All arrays are padded, and the table of terms with zeros.
struct GruGates {
  int units = 0;
  int gate_stride = 0;  // In the sums.
  bool reset_after = true;
  bool update_admits = false;
  const std::int32_t* terms = nullptr;
  const std::int32_t* from_x = nullptr;  // The sums of products, for z, r and n.
  const std::int32_t* from_h = nullptr;
  std::int16_t* h = nullptr;
};

// Writes r h, for a cell that resets before its product. It reads no sums for n.
void ResetGruState(const GruGates& gates, std::int16_t* reset_state);
void UpdateGruState(const GruGates& gates);

// tanh(x / 2^bits), in units of the state, for kGruGateBits or one more. It reaches 1, which is one
// more than a state holds.
std::int32_t InterpolatedTanh(std::int64_t x, int bits);

}  // namespace rondo::kernels

#endif  // RONDO_KERNELS_INTEGER_GRU_H_
