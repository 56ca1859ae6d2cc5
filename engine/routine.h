// A kernel, with what it takes to name it and its parameters in generated source.

#ifndef RONDO_ENGINE_ROUTINE_H_
#define RONDO_ENGINE_ROUTINE_H_

#include "engine/layout.h"
#include "engine/runtime/frame.h"

// A build that only loads and runs models keeps none of that text.
#ifndef RONDO_EMITS
#define RONDO_EMITS 1
#endif

namespace rondo {

// The compiler's own words for a type or a function: text in which "kNamed = " or "Named = " is
// followed by its name. sdk/host/compile reads them.
template <class Named>
constexpr const char* SignatureWith() {
  return __PRETTY_FUNCTION__;
}
template <auto kNamed>
constexpr const char* SignatureWith() {
  return __PRETTY_FUNCTION__;
}

struct TypeSource {
  const char* signature;
  const char* layout;  // engine/layout.h
};

template <class T>
inline constexpr TypeSource kSourceOfType = {SignatureWith<T>(), kLayoutOf<T>.data()};

template <class T>
constexpr const TypeSource* SourceOfType() {
  if constexpr (RONDO_EMITS) return &kSourceOfType<T>;
  return nullptr;
}

struct Routine {
  explicit constexpr operator bool() const { return kernel != nullptr; }

  Kernel kernel = nullptr;
#if RONDO_EMITS
  const char* signature = nullptr;
  const TypeSource* params = nullptr;
  const char* file = nullptr;  // Ends in the path of the source file that defines the kernel.
#endif
};

// The kernel is a plain function or a static member. Clang does not name a function template's
// arguments.
template <Kernel kKernel, class Params>
constexpr Routine RoutineOf([[maybe_unused]] const char* file = __builtin_FILE()) {
#if RONDO_EMITS
  return {kKernel, SignatureWith<kKernel>(), SourceOfType<Params>(), file};
#else
  return {kKernel};
#endif
}

// For the kernels of engine/runtime/control.h.
template <Kernel kKernel, class Params>
inline constexpr Routine kControl = RoutineOf<kKernel, Params>("engine/runtime/control.h");

}  // namespace rondo

#endif  // RONDO_ENGINE_ROUTINE_H_
