// For control::Transfer: adds one gradient to another.

#ifndef RONDO_ENGINE_RUNTIME_ACCUMULATE_H_
#define RONDO_ENGINE_RUNTIME_ACCUMULATE_H_

#include "engine/runtime/control.h"
#include "kernels/vector.h"

namespace rondo::control {

template <class T>
struct Accumulate {
  static void Move(const std::byte* from, std::byte* to, std::size_t bytes) {
    kernels::AddScaled<T>(reinterpret_cast<const T*>(from), 1, reinterpret_cast<T*>(to),
                          static_cast<int>(bytes / sizeof(T)));
  }
};

}  // namespace rondo::control

#endif  // RONDO_ENGINE_RUNTIME_ACCUMULATE_H_
