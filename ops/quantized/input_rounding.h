// The rounding of a hybrid layer's inputs, as LiteRT's builtin kernels do it.

#ifndef RONDO_OPS_QUANTIZED_INPUT_ROUNDING_H_
#define RONDO_OPS_QUANTIZED_INPUT_ROUNDING_H_

#include <span>

#include "base/hybrid.h"

namespace rondo::quantized {

// Writes, for each element of x, the nearest of the values that 8-bit codes over its range stand
// for. Those are the multiples of the number returned. That is 0, and x is merely copied, if it is
// all but zero or holds a value that is not finite.
float RoundInput(InputRounding rounding, std::span<const float> x, float* rounded);

}  // namespace rondo::quantized

#endif  // RONDO_OPS_QUANTIZED_INPUT_ROUNDING_H_
