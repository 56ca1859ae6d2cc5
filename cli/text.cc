#include "cli/text.h"

#include <algorithm>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <new>

namespace rondo::cli {
namespace {

std::string FormatList(const char* format, va_list arguments) {
  char* text = nullptr;
  if (vasprintf(&text, format, arguments) < 0) throw std::bad_alloc();
  return std::unique_ptr<char, void (*)(void*)>(text, std::free).get();
}

}  // namespace

std::string Format(const char* format, ...) {
  va_list arguments;
  va_start(arguments, format);
  std::string text = FormatList(format, arguments);
  va_end(arguments);
  return text;
}

Status InvalidArgument(const char* format, ...) {
  va_list arguments;
  va_start(arguments, format);
  const std::string text = FormatList(format, arguments);
  va_end(arguments);
  return {StatusCode::kInvalidArgument, text};
}

std::vector<std::string> Split(std::string_view text, char separator) {
  std::vector<std::string> parts;
  for (std::size_t start = 0; !text.empty() && start <= text.size();) {
    const std::size_t end = std::min(text.find(separator, start), text.size());
    parts.emplace_back(text.substr(start, end - start));
    start = end + 1;
  }
  return parts;
}

std::string Printable(std::string_view text) {
  std::string result;
  for (const unsigned char c : text)
    result += c < 0x20 || c == 0x7f ? Format("\\x%02x", c) : std::string(1, static_cast<char>(c));
  return result;
}

std::string Counted(std::size_t count, const char* noun) {
  return Format("%zu %s%s", count, noun, count == 1 ? "" : "s");
}

std::string HumanBytes(std::size_t bytes) {
  if (bytes < 1 << 10) return Format("%zu B", bytes);
  if (bytes < 1 << 20) return Format("%.1f KiB", static_cast<double>(bytes) / (1 << 10));
  return Format("%.1f MiB", static_cast<double>(bytes) / (1 << 20));
}

std::string HumanSeconds(double seconds) {
  if (seconds < 59.5) return Format(seconds < 10 ? "%.2fs" : "%.0fs", seconds);
  const auto whole = static_cast<long>(std::min(seconds + 0.5, 1e9));
  return whole < 3600 ? Format("%ldm %02lds", whole / 60, whole % 60)
                      : Format("%ldh %02ldm", whole / 3600, whole / 60 % 60);
}

}  // namespace rondo::cli
