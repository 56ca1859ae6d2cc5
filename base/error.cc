#include "base/error.h"

#include <algorithm>
#include <cstdarg>
#include <cstdio>

#include "base/plain_format.h"

namespace rondo {
namespace {

std::string FormatList(const char* format, va_list arguments) {
#ifdef _NANO_FORMATTED_IO  // newlib-nano, whose vsnprintf would take 2 KiB more.
  return FormatPlain(format, arguments);
#else
  va_list copy;
  va_copy(copy, arguments);
  std::string text(std::max(std::vsnprintf(nullptr, 0, format, copy), 0), '\0');
  va_end(copy);
  std::vsnprintf(text.data(), text.size() + 1, format, arguments);
  return text;
#endif
}

}  // namespace

// Declares `text` from the enclosing function's `format, ...`.
#define RONDO_FORMAT_TEXT()                               \
  va_list arguments;                                      \
  va_start(arguments, format);                            \
  const std::string text = FormatList(format, arguments); \
  va_end(arguments)

std::string Format(const char* format, ...) {
  RONDO_FORMAT_TEXT();
  return text;
}

Status InvalidArgument(const char* format, ...) {
  RONDO_FORMAT_TEXT();
  return {StatusCode::kInvalidArgument, text};
}

Status InvalidFile(const char* format, ...) {
  RONDO_FORMAT_TEXT();
  return {StatusCode::kInvalidFile, text};
}

Status Unsupported(const char* format, ...) {
  RONDO_FORMAT_TEXT();
  return {StatusCode::kUnsupported, text};
}

Status OutOfMemory(const char* format, ...) {
  RONDO_FORMAT_TEXT();
  return {StatusCode::kOutOfMemory, text};
}

Status IoError(const char* format, ...) {
  RONDO_FORMAT_TEXT();
  return {StatusCode::kIoError, text};
}

Status WithContext(const Status& status, const char* format, ...) {
  if (status.ok()) return {};
  RONDO_FORMAT_TEXT();
  return {status.code(), text + ": " + status.message()};
}

}  // namespace rondo
