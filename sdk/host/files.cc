#include "sdk/host/files.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <cerrno>
#include <cstring>
#include <filesystem>

#include "base/error.h"

namespace rondo {
namespace {

// The most that is read into memory: FlatBuffers and protobuf both end at 2 GiB.
constexpr std::size_t kMaxReadBytes = (std::size_t{1} << 31) - 1;

Result<Bytes> ReadToEnd(const FileDescriptor& file, const std::string& path, std::size_t expected) {
  std::vector<std::byte> bytes;
  std::size_t size = 0;
  while (true) {
    if (std::max(size, expected) >= kMaxReadBytes)
      return OutOfMemory("'%s' is above the limit of 2 GiB", path.c_str());
    if (size == bytes.size())
      bytes.resize(std::min(std::max({expected + 1, 2 * size, std::size_t{4096}}), kMaxReadBytes));
    const ssize_t count = read(*file, bytes.data() + size, bytes.size() - size);
    if (count == 0) break;
    if (count < 0 && errno != EINTR) return SystemError("read", path);
    if (count > 0) size += count;
  }
  bytes.resize(size);
  return Bytes::Own(std::move(bytes));
}

Result<Bytes> ReadOrMap(const std::string& path, bool map) {
  const FileDescriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  struct stat before = {};
  struct stat after = {};
  if (!file || fstat(*file, &before) != 0) return SystemError("open", path);
  if (!S_ISREG(before.st_mode)) return ReadToEnd(file, path, 0);
  const std::size_t size = before.st_size;
  void* const mapping =
      map && size > 0 ? mmap(nullptr, size, PROT_READ, MAP_PRIVATE, *file, 0) : MAP_FAILED;
  if (mapping != MAP_FAILED) {
    return Bytes({static_cast<const std::byte*>(mapping), size},
                 std::shared_ptr<void>(mapping, [size](void* address) { munmap(address, size); }));
  }
  Result<Bytes> bytes = ReadToEnd(file, path, size);
  if (bytes.ok() && (fstat(*file, &after) != 0 || !IsSameVersion(before, after)))
    return ChangedInUse(path);
  return bytes;
}

}  // namespace

std::string ExtensionOf(const std::string& path) {
  std::string extension = std::filesystem::path(path).extension();
  std::transform(extension.begin(), extension.end(), extension.begin(),
                 [](unsigned char c) { return std::tolower(c); });
  return extension;
}

Result<Bytes> ReadFile(const std::string& path) { return ReadOrMap(path, /*map=*/false); }

Result<Bytes> MapFile(const std::string& path) { return ReadOrMap(path, /*map=*/true); }

Status SystemError(const char* action, const std::string& path) {
  // A shell expands no ~ after an equals sign.
  const bool tilde = errno == ENOENT && path.starts_with("~/");
  return IoError("cannot %s '%s': %s%s", action, path.c_str(), std::strerror(errno),
                 tilde ? "; write $HOME in place of ~" : "");
}

Status ChangedInUse(const std::string& path) {
  return IoError("'%s' was changed while it was in use", path.c_str());
}

bool IsSameVersion(const struct stat& a, const struct stat& b) {
  return a.st_ino == b.st_ino && a.st_size == b.st_size && a.st_mtim.tv_sec == b.st_mtim.tv_sec &&
         a.st_mtim.tv_nsec == b.st_mtim.tv_nsec;
}

FileDescriptor::~FileDescriptor() {
  if (number_ >= 0) close(number_);
}

}  // namespace rondo
