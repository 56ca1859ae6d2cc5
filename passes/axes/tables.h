// Constants with an entry for each step of a window, which an exporter leaves where it has folded
// the number of steps. Some of them go on beyond the window in an evident way.

#ifndef RONDO_PASSES_AXES_TABLES_H_
#define RONDO_PASSES_AXES_TABLES_H_

#include "engine/tensor.h"

namespace rondo {

// Whether the tensor is a constant that is the same at every index of the axis.
bool IsUniformAlong(const Tensor& tensor, int axis);

// Whether it is a float32 constant of just n, 2n, 3n, ... along the axis, for a whole number n.
bool CountsAlong(const Tensor& tensor, int axis);

}  // namespace rondo

#endif  // RONDO_PASSES_AXES_TABLES_H_
