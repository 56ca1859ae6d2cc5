// What a compiled model knows of all its nodes of one kind.

#ifndef RONDO_ENGINE_RUNTIME_ALWAYS_H_
#define RONDO_ENGINE_RUNTIME_ALWAYS_H_

namespace rondo {

// True only in a compiled model, and there only if test(params) holds for all its parameters of
// this type. It is a constant, so the code for the other case drops out. The test is a lambda that
// captures nothing and calls only constexpr functions.
template <class Params, class Test>
[[gnu::always_inline]] inline bool Always(Test test);
#if RONDO_COMPILER
template <class Params, class Test>
inline bool Always(Test /*test*/) {
  return false;
}
#endif  // RONDO_COMPILER

}  // namespace rondo

#endif  // RONDO_ENGINE_RUNTIME_ALWAYS_H_
