#include "cli/destination.h"

#include <filesystem>

#include "base/error.h"
#include "sdk/host/files.h"

namespace rondo::cli {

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
