// Arithmetic on arrays of n elements, for T = float or double. An output may be one of the inputs,
// but may not overlap one in any other way.

#ifndef RONDO_KERNELS_VECTOR_H_
#define RONDO_KERNELS_VECTOR_H_

namespace rondo::kernels {

// y = a + b
template <class T>
void Add(const T* a, const T* b, T* y, int n);

// y = a - b
template <class T>
void Subtract(const T* a, const T* b, T* y, int n);

// y = a b
template <class T>
void Multiply(const T* a, const T* b, T* y, int n);

// y = a / b
template <class T>
void Divide(const T* a, const T* b, T* y, int n);

// y = a b + c
template <class T>
void MultiplyAdd(const T* a, const T* b, const T* c, T* y, int n);

// y = scale x + shift
template <class T>
void Affine(const T* x, T scale, T shift, T* y, int n);

// y += scale x
template <class T>
void AddScaled(const T* x, T scale, T* y, int n);

template <class T>
T Sum(const T* x, int n);

template <class T>
T Dot(const T* a, const T* b, int n);

}  // namespace rondo::kernels

#endif  // RONDO_KERNELS_VECTOR_H_
