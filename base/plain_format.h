// The part of printf that firmware's messages use, in a tenth of the flash of newlib-nano's.

#ifndef RONDO_BASE_PLAIN_FORMAT_H_
#define RONDO_BASE_PLAIN_FORMAT_H_

#include <cstdarg>
#include <string>

namespace rondo {

// Knows %s, %d, %u and %lu. From any other conversion on, the format is copied as it stands.
std::string FormatPlain(const char* format, va_list arguments);

}  // namespace rondo

#endif  // RONDO_BASE_PLAIN_FORMAT_H_
