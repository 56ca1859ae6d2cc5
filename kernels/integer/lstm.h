// The gates of the integer LSTM. Their arguments have 16 bits, 3 of them before the point; the
// gates are 16-bit fractions; the cell has 16 bits and a power of two as its scale.

#ifndef RONDO_KERNELS_INTEGER_LSTM_H_
#define RONDO_KERNELS_INTEGER_LSTM_H_

#include "kernels/integer/fixed_point.h"
#include "kernels/integer/format.h"

namespace rondo::kernels {

inline constexpr int kLstmArgumentBits = 3;

// The gates are i, f, g and o. Only the bias and the peepholes need not be padded.
struct LstmGates {
  // The room that `arguments` needs.
  static constexpr int ArgumentCount(int units) { return 4 * Padded(units, 2 * kMostLanes); }

  int units = 0;
  int gate_stride = 0;  // In the sums.
  const std::int32_t* from_x = nullptr;
  const std::int32_t* from_h = nullptr;
  const std::int32_t* bias = nullptr;  // Optional, for from_x.
  Scaling input_scaling;               // [4 units]
  Scaling state_scaling;
  const std::int16_t* peepholes = nullptr;  // Optional, for i, f and o.
  Scaling peephole_scaling;
  bool coupled = false;  // i = 1 - f
  int cell_bits = 0;     // Before the point.
  int cell_limit = 0;    // If positive.
  Multiplier to_state;
  CodeRange state_range;
  std::int16_t* arguments = nullptr;  // Scratch.
  std::int16_t* cell = nullptr;
  void* state = nullptr;
};
void UpdateLstmState(const LstmGates& gates);

// In place, from x with `integer_bits` before the point to fractions. x is padded to a multiple of
// 2 kMostLanes.
void ApplyLogistic(std::int16_t* x, int count, int integer_bits);
void ApplyTanh(std::int16_t* x, int count, int integer_bits);

}  // namespace rondo::kernels

#endif  // RONDO_KERNELS_INTEGER_LSTM_H_
