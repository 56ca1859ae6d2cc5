// Small helpers for what the command reads and prints.

#ifndef RONDO_CLI_TEXT_H_
#define RONDO_CLI_TEXT_H_

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "rondo/status.h"

namespace rondo::cli {

[[gnu::format(printf, 1, 2)]] std::string Format(const char* format, ...);
// The error of a flag or an argument that is wrong.
[[gnu::format(printf, 1, 2)]] Status InvalidArgument(const char* format, ...);

// Empty text has no parts. Otherwise empty parts are kept.
std::vector<std::string> Split(std::string_view text, char separator);

// With control characters escaped, so that a name from a file cannot drive the terminal.
std::string Printable(std::string_view text);

std::string Counted(std::size_t count, const char* noun);  // "1 epoch", "2 epochs"
std::string HumanBytes(std::size_t bytes);                 // "14.9 KiB"
std::string HumanSeconds(double seconds);                  // "2m 05s"

}  // namespace rondo::cli

#endif  // RONDO_CLI_TEXT_H_
