// Passing an error up, in a function that returns a Status or a Result.

#ifndef RONDO_TRY_H_
#define RONDO_TRY_H_

#include <utility>

#include "rondo/status.h"

// Returns the Status if it is an error.
#define RONDO_TRY(...)                            \
  do {                                            \
    ::rondo::Status rondo_status = (__VA_ARGS__); \
    if (!rondo_status.ok()) [[unlikely]] {        \
      return rondo_status;                        \
    }                                             \
  } while (false)

// RONDO_ASSIGN(const Shape shape, Broadcast(a, b)) takes a Result's value or returns its error.
#define RONDO_ASSIGN(target, ...) \
  RONDO_ASSIGN_VIA(RONDO_JOIN(rondo_result_, __LINE__), target, __VA_ARGS__)
#define RONDO_ASSIGN_VIA(result, target, ...) \
  auto result = (__VA_ARGS__);                \
  if (!result.ok()) [[unlikely]] {            \
    return result.status();                   \
  }                                           \
  target = *std::move(result)
#define RONDO_JOIN(a, b) RONDO_JOIN_EXPANDED(a, b)
#define RONDO_JOIN_EXPANDED(a, b) a##b

#endif  // RONDO_TRY_H_
