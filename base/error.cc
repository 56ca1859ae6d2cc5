#include "base/error.h"

#include <algorithm>
#include <cstdarg>
#include <cstdio>

namespace rondo {
namespace {

[[maybe_unused]] std::string Printf(const char* format, va_list arguments) {
  va_list copy;
  va_copy(copy, arguments);
  std::string text(std::max(std::vsnprintf(nullptr, 0, format, copy), 0), '\0');
  va_end(copy);
  std::vsnprintf(text.data(), text.size() + 1, format, arguments);
  return text;
}

// Appends the argument of the conversion at `format`, if that is %s, %d, %u or %lu. The device
// library uses no others, so firmware links no printf.
bool AppendArgument(std::string& text, const char*& format, va_list* arguments) {
  unsigned long number = 0;
  if (*format == 's') {
    text += va_arg(*arguments, const char*);
    return true;
  }
  if (*format == 'd') {
    const int value = va_arg(*arguments, int);
    if (value < 0) text += '-';
    number = value < 0 ? 0U - static_cast<unsigned>(value) : static_cast<unsigned>(value);
  } else if (*format == 'u') {
    number = va_arg(*arguments, unsigned);
  } else if (*format == 'l' && *++format == 'u') {
    number = va_arg(*arguments, unsigned long);
  } else {
    return false;
  }
  unsigned long unit = 1;
  while (number / unit >= 10) unit *= 10;
  for (; unit > 0; unit /= 10) text += static_cast<char>('0' + number / unit % 10);
  return true;
}

std::string FormatList(const char* format, va_list arguments) {
  std::string text;
  va_list rest;
  va_copy(rest, arguments);
  const char* next = format;
  bool simple = true;
  for (; simple && *next != '\0'; ++next) {
    if (*next == '%') {
      simple = AppendArgument(text, ++next, &rest);
    } else {
      text += *next;
    }
  }
  va_end(rest);
  if (simple) return text;
  if constexpr (RONDO_CONVERSION) return Printf(format, arguments);
  return format;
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
