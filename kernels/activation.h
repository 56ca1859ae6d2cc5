// Activation functions on arrays of n elements, for T = float or double. NaN gives NaN. In float
// they are within a few units in the last place. `y` may be `x`.

#ifndef RONDO_KERNELS_ACTIVATION_H_
#define RONDO_KERNELS_ACTIVATION_H_

#include "base/activation.h"

namespace rondo::kernels {

// y = f(x)
template <class T>
void Activate(const Activation& f, const T* x, T* y, int n);

// dx += f'(x) dy. At a corner, f' is that of the flat side, or else of the left one.
template <class T>
void ActivateBackward(const Activation& f, const T* x, const T* dy, T* dx, int n);

// y = exp(x)
template <class T>
void Exp(const T* x, T* y, int n);

// Each row of y [rows,columns] is exp(beta x) over its sum. There is at least one column.
template <class T>
void Softmax(const T* x, T beta, T* y, int rows, int columns);

}  // namespace rondo::kernels

#endif  // RONDO_KERNELS_ACTIVATION_H_
