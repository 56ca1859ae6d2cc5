// Compares two models that should compute the same, on seeded random inputs.

#ifndef RONDO_SDK_HOST_CONVERT_COMPARE_H_
#define RONDO_SDK_HOST_CONVERT_COMPARE_H_

#include <vector>

#include "rondo/model.h"

namespace rondo {

bool HasDynamicAxes(const Model& model);
std::vector<Shape> ExampleShapes(const Model& model);

// The example's input shapes, then a few with other sizes on the dynamic axes: the least, and ones
// that are no multiple of the example's. The model may reject some.
std::vector<std::vector<Shape>> ShapesToCompare(const Model& model);

// The largest difference between their outputs over several calls, relative to the output's largest
// magnitude if that is above 1. Each model's final states feed its next call: its variables if
// `stream`, and any output that is shaped like one of the later inputs. It is NaN if the reference
// rejects the inputs, and an error if only the other does.
Result<double> LargestDifference(const Model& reference, const Model& other,
                                 const std::vector<Shape>& shapes, bool stream = false);

}  // namespace rondo

#endif  // RONDO_SDK_HOST_CONVERT_COMPARE_H_
