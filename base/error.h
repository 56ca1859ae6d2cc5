// Making errors and passing them up.
//
// A message says what was found, what was expected and any remedy. It starts in lower case and
// has no full stop, because callers put the node and the file in front of it.
//
// Code that firmware links keeps to %s, %d, %u and %lu: a small C library has no %zu and no reals.

#ifndef RONDO_BASE_ERROR_H_
#define RONDO_BASE_ERROR_H_

#include <string>

#include "rondo/status.h"

#define RONDO_PRINTF(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))

namespace rondo {

RONDO_PRINTF(1) std::string Format(const char* format, ...);

[[gnu::cold]] RONDO_PRINTF(1) Status InvalidArgument(const char* format, ...);
[[gnu::cold]] RONDO_PRINTF(1) Status InvalidFile(const char* format, ...);
[[gnu::cold]] RONDO_PRINTF(1) Status Unsupported(const char* format, ...);
[[gnu::cold]] RONDO_PRINTF(1) Status OutOfMemory(const char* format, ...);
[[gnu::cold]] RONDO_PRINTF(1) Status IoError(const char* format, ...);

// The same error as "<context>: <message>". Success stays success.
RONDO_PRINTF(2) Status WithContext(const Status& status, const char* format, ...);

}  // namespace rondo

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

#endif  // RONDO_BASE_ERROR_H_
