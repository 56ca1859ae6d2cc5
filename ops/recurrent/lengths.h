// The check of a recurrent op's lengths, which are data.

#ifndef RONDO_OPS_RECURRENT_LENGTHS_H_
#define RONDO_OPS_RECURRENT_LENGTHS_H_

#include "engine/runtime/frame.h"
#include "ops/attributes.h"
#include "ops/common/element.h"

namespace rondo::recurrent {

// Fails the run, and returns false, if one of the first `count` lengths is not within the steps.
inline bool CheckLengths(Frame& frame, bool wide, int count, int steps) {
  constexpr int kInput = RecurrentInput::kLengths;
  for (int i = 0; i < count; ++i) {
    const std::int64_t length =
        wide ? frame.input<std::int64_t>(kInput)[i] : frame.input<std::int32_t>(kInput)[i];
    if (length >= 0 && length <= steps) continue;
    frame.Fail(Fault::kLengthOutOfRange, SaturateToInt(length), steps);
    return false;
  }
  return true;
}

}  // namespace rondo::recurrent

#endif  // RONDO_OPS_RECURRENT_LENGTHS_H_
