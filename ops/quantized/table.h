// Functions of one 8-bit code, as tables.

#ifndef RONDO_OPS_QUANTIZED_TABLE_H_
#define RONDO_OPS_QUANTIZED_TABLE_H_

#include <array>

#include "ops/merged_activation.h"
#include "ops/quantized/codes.h"

namespace rondo::quantized {

// Indexed by a code's byte.
using Table = std::array<std::uint8_t, 256>;

// Each entry is clamp(round(f(from.scale (code - from.zero)) / to.scale + to.zero)), with ties away
// from zero. Where f is not defined, it is the code of 0.
Table MakeTable(const UnaryFunction& f, const Codes& from, const Codes& to);
Table MakeTable(const MergedActivation& activation, const Codes& from, const Codes& to);

}  // namespace rondo::quantized

#endif  // RONDO_OPS_QUANTIZED_TABLE_H_
