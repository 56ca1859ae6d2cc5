// Tries a file that the command is to write, before any work is done.

#ifndef RONDO_CLI_DESTINATION_H_
#define RONDO_CLI_DESTINATION_H_

#include <string>
#include <vector>

#include "rondo/status.h"

namespace rondo::cli {

// Refuses a path that cannot be written, or that is one of those `taken` for other purposes. An
// empty path, a device and a pipe pass.
Status CheckDestination(const std::string& path, const std::vector<std::string>& taken);

}  // namespace rondo::cli

#endif  // RONDO_CLI_DESTINATION_H_
