// Tries a file that the command is to write, before any work is done.

#ifndef RONDO_CLI_DESTINATION_H_
#define RONDO_CLI_DESTINATION_H_

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "rondo/status.h"

namespace rondo::cli {

// Refuses a path that holds something else than a `kind`, which `is_kind` tells by its contents.
Status CheckReplaces(const std::string& path, const char* kind,
                     bool (*is_kind)(std::span<const std::byte>));

}  // namespace rondo::cli

#endif  // RONDO_CLI_DESTINATION_H_
