#include "cli/destination.h"

#include <filesystem>

#include "base/error.h"
#include "sdk/host/files.h"

namespace rondo::cli {

bool IsSamePath(const std::string& a, const std::string& b) {
  std::error_code error;
  const auto resolved = [&](const std::string& name) {
    return std::filesystem::weakly_canonical(std::filesystem::absolute(name, error), error);
  };
  // The log is written in place, and so through a hard link too.
  return std::filesystem::equivalent(a, b, error) ||
         (!resolved(a).empty() && resolved(a) == resolved(b));
}

Status CheckDestination(const std::string& path, const std::vector<std::string>& taken) {
  std::error_code ignored;
  if (path.empty() || std::filesystem::is_other(path, ignored)) return {};
  for (const std::string& other : taken) {
    if (!other.empty() && IsSamePath(other, path))
      return InvalidArgument("'%s' is named for two purposes", path.c_str());
  }
  return ReplacementFile().Open(path);
}

Status CheckReplaces(const std::string& path, const char* kind,
                     bool (*is_kind)(std::span<const std::byte>)) {
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(path, ignored)) return {};
  RONDO_ASSIGN(const Bytes file, MapFile(path));
  if (file.size() == 0 || is_kind(file.view())) return {};
  return InvalidArgument("%s: not a %s, so it is not replaced; delete it or name another file",
                         path.c_str(), kind);
}

}  // namespace rondo::cli
