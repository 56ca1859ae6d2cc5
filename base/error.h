// Making errors and passing them up.
//
// A message says what was found, what was expected and any remedy. It starts in lower case and
// has no full stop, because callers put the node and the file in front of it.
//
// Code that firmware links keeps to %s, %d, %u and %lu, which is all that FormatPlain knows.

#ifndef RONDO_BASE_ERROR_H_
#define RONDO_BASE_ERROR_H_

#include <string>

#include "rondo/status.h"
#include "rondo/try.h"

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

#endif  // RONDO_BASE_ERROR_H_
