// Whether a model expects NaN, for a reading that is missing.

#ifndef RONDO_SDK_HOST_DATA_MISSING_VALUES_H_
#define RONDO_SDK_HOST_DATA_MISSING_VALUES_H_

#include <cstddef>

#include "rondo/model.h"

namespace rondo {

// Whether the input's elements reach a test for equality or a choice, before any layer mixes them.
// In any other model a NaN is a mistake, which an activation or a maximum may well hide.
bool MayFillIn(const Model& model, std::size_t input);

}  // namespace rondo

#endif  // RONDO_SDK_HOST_DATA_MISSING_VALUES_H_
