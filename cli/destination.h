// Tries a file that the command is to write, before any work is done.

#ifndef RONDO_CLI_DESTINATION_H_
#define RONDO_CLI_DESTINATION_H_

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "rondo/status.h"

namespace rondo::cli {

// Whether the paths lead to one place, which need not exist yet.
bool IsSamePath(const std::string& a, const std::string& b);

// Refuses a path that cannot be written, or that is one of those `taken` for other purposes. An
// empty path, a device and a pipe pass.
Status CheckDestination(const std::string& path, const std::vector<std::string>& taken);

// Refuses a path that holds something else than a `kind`, which `is_kind` tells by its contents.
Status CheckReplaces(const std::string& path, const char* kind,
                     bool (*is_kind)(std::span<const std::byte>));

}  // namespace rondo::cli

#endif  // RONDO_CLI_DESTINATION_H_
