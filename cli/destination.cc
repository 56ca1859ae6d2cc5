#include "cli/destination.h"

#include <filesystem>

#include "base/error.h"
#include "sdk/host/files.h"

namespace rondo::cli {

Status CheckDestination(const std::string& path, const std::vector<std::string>& taken) {
  std::error_code ignored;
  if (path.empty() || std::filesystem::is_other(path, ignored)) return {};
  const auto resolved = [&](const std::string& name) {
    return std::filesystem::weakly_canonical(std::filesystem::absolute(name, ignored), ignored);
  };
  for (const std::string& other : taken) {
    if (!other.empty() && resolved(other) == resolved(path))
      return InvalidArgument("'%s' is named for two purposes", path.c_str());
  }
  return ReplacementFile().Open(path);
}

}  // namespace rondo::cli
