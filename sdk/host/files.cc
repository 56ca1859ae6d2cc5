#include "sdk/host/files.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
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

class InputFile {
 public:
  explicit InputFile(const std::string& path)
      : path_(path), descriptor_(open(path.c_str(), O_RDONLY | O_CLOEXEC)) {}

  Result<Bytes> Load(bool map) const {
    struct stat info = {};
    if (!descriptor_ || fstat(*descriptor_, &info) != 0) return SystemError("open", path_);
    const std::size_t size = S_ISREG(info.st_mode) ? info.st_size : 0;
    void* const mapping =
        map && size > 0 ? mmap(nullptr, size, PROT_READ, MAP_PRIVATE, *descriptor_, 0) : MAP_FAILED;
    if (mapping == MAP_FAILED) return Read(size);
    return Bytes({static_cast<const std::byte*>(mapping), size},
                 std::shared_ptr<void>(mapping, [size](void* address) { munmap(address, size); }));
  }

 private:
  Result<Bytes> Read(std::size_t expected) const {
    std::vector<std::byte> bytes;
    std::size_t size = 0;
    while (true) {
      if (std::max(size, expected) >= kMaxReadBytes)
        return OutOfMemory("'%s' is above the limit of 2 GiB", path_.c_str());
      if (size == bytes.size())
        bytes.resize(
            std::min(std::max({expected + 1, 2 * size, std::size_t{4096}}), kMaxReadBytes));
      const ssize_t count = read(*descriptor_, bytes.data() + size, bytes.size() - size);
      if (count == 0) break;
      if (count < 0 && errno != EINTR) return SystemError("read", path_);
      if (count > 0) size += count;
    }
    bytes.resize(size);
    return Bytes::Own(std::move(bytes));
  }

  const std::string& path_;
  FileDescriptor descriptor_;
};

}  // namespace

std::string ExtensionOf(const std::string& path) {
  std::string extension = std::filesystem::path(path).extension();
  std::transform(extension.begin(), extension.end(), extension.begin(),
                 [](unsigned char c) { return std::tolower(c); });
  return extension;
}

Result<Bytes> ReadFile(const std::string& path) { return InputFile(path).Load(/*map=*/false); }

Result<Bytes> MapFile(const std::string& path) { return InputFile(path).Load(/*map=*/true); }

Status SystemError(const char* action, const std::string& path) {
  // A shell expands no ~ after an equals sign.
  const bool tilde = errno == ENOENT && path.starts_with("~/");
  return IoError("cannot %s '%s': %s%s", action, path.c_str(), std::strerror(errno),
                 tilde ? "; write $HOME in place of ~" : "");
}

FileDescriptor::~FileDescriptor() {
  if (number_ >= 0) close(number_);
}

}  // namespace rondo
