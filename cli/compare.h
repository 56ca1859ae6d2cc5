// Compares two models that should compute the same, on seeded random inputs.

#ifndef RONDO_CLI_COMPARE_H_
#define RONDO_CLI_COMPARE_H_

#include "rondo/model.h"

namespace rondo::cli {

// The largest difference between their outputs over several calls, relative to the output's largest
// magnitude if that is above 1. Each model's final states feed its next call: its variables if
// `stream`, and any output that is shaped like one of the later inputs. It is NaN if both models
// reject the inputs.
Result<double> LargestDifference(const Model& reference, const Model& other, bool stream);

}  // namespace rondo::cli

#endif  // RONDO_CLI_COMPARE_H_
