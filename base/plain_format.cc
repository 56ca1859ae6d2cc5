#include "base/plain_format.h"

namespace rondo {
namespace {

void AppendDigits(unsigned long number, std::string& text) {
  if (number >= 10) AppendDigits(number / 10, text);
  const char digit = static_cast<char>('0' + number % 10);
  text.append(&digit, 1);
}

}  // namespace

std::string FormatPlain(const char* format, va_list arguments) {
  std::string text;
  for (const char* at = format; *at != '\0'; ++at) {
    if (*at != '%') {
      text.append(at, 1);
      continue;
    }
    ++at;
    if (*at == 's') {
      text.append(va_arg(arguments, const char*));
    } else if (*at == 'd') {
      const int number = va_arg(arguments, int);
      const auto bits = static_cast<unsigned>(number);
      if (number < 0) text.append("-");
      AppendDigits(number < 0 ? 0U - bits : bits, text);
    } else if (*at == 'u') {
      const unsigned number = va_arg(arguments, unsigned);
      AppendDigits(number, text);
    } else if (*at == 'l' && at[1] == 'u') {
      ++at;
      AppendDigits(va_arg(arguments, unsigned long), text);
    } else {
      text.append(at - 1);
      break;
    }
  }
  return text;
}

}  // namespace rondo
