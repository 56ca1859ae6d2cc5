#include "sdk/host/files.h"

#include <fcntl.h>
#include <sys/file.h>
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

Status SystemError(const char* action, const std::string& path) {
  // A shell expands no ~ in --flag=~/file.
  const bool tilde = errno == ENOENT && path.starts_with("~/");
  return IoError("cannot %s '%s': %s%s", action, path.c_str(), std::strerror(errno),
                 tilde ? "; write $HOME in place of ~" : "");
}

class InputFile {
 public:
  explicit InputFile(const std::string& path)
      : path_(path), descriptor_(open(path.c_str(), O_RDONLY | O_CLOEXEC)) {}
  InputFile(const InputFile&) = delete;
  InputFile& operator=(const InputFile&) = delete;
  ~InputFile() {
    if (descriptor_ >= 0) close(descriptor_);
  }

  Result<Bytes> Load(bool map) const {
    struct stat info = {};
    if (descriptor_ < 0 || fstat(descriptor_, &info) != 0) return SystemError("open", path_);
    const std::size_t size = S_ISREG(info.st_mode) ? info.st_size : 0;
    void* const mapping =
        map && size > 0 ? mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor_, 0) : MAP_FAILED;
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
      const ssize_t count = read(descriptor_, bytes.data() + size, bytes.size() - size);
      if (count == 0) break;
      if (count < 0 && errno != EINTR) return SystemError("read", path_);
      if (count > 0) size += count;
    }
    bytes.resize(size);
    return Bytes::Own(std::move(bytes));
  }

  const std::string& path_;
  int descriptor_;
};

// A rename lasts only once its folder is synced. Some file systems cannot, which is no failure.
void SyncFolderOf(const std::string& path) {
  const std::filesystem::path folder = std::filesystem::path(path).parent_path();
  const int descriptor =
      open(folder.empty() ? "." : folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (descriptor < 0) return;
  fsync(descriptor);
  close(descriptor);
}

}  // namespace

std::string ExtensionOf(const std::string& path) {
  std::string extension = std::filesystem::path(path).extension();
  std::transform(extension.begin(), extension.end(), extension.begin(),
                 [](unsigned char c) { return std::tolower(c); });
  return extension;
}

Result<Bytes> ReadFile(const std::string& path) { return InputFile(path).Load(/*map=*/false); }

Result<Bytes> MapFile(const std::string& path) { return InputFile(path).Load(/*map=*/true); }

ReplacementFile::~ReplacementFile() {
  if (!partial_.empty()) unlink(partial_.c_str());
  if (descriptor_ >= 0) close(descriptor_);
}

Status ReplacementFile::Open(const std::string& path) {
  path_ = path;
  struct stat existing = {};
  const bool exists = stat(path.c_str(), &existing) == 0;
  if (path.empty() || (exists && !S_ISREG(existing.st_mode))) {
    descriptor_ = open(path.c_str(), O_WRONLY | O_CLOEXEC);
    return descriptor_ >= 0 ? Status() : SystemError("write", path_);
  }
  std::error_code error;
  target_ = std::filesystem::canonical(path, error);
  if (error) target_ = path;

  const std::string partial = target_ + ".partial";
  descriptor_ = open(partial.c_str(), O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0666);
  if (descriptor_ < 0) return SystemError("write", path_);
  // The file that we locked may be one that another writer has just renamed.
  const bool busy = flock(descriptor_, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
  struct stat opened = {};
  struct stat named = {};
  if (busy || fstat(descriptor_, &opened) != 0 || stat(partial.c_str(), &named) != 0 ||
      opened.st_ino != named.st_ino) {
    return IoError("cannot write '%s': it is being written already", path_.c_str());
  }
  partial_ = partial;
  if (ftruncate(descriptor_, 0) != 0) return SystemError("write", path_);
  if (exists) fchmod(descriptor_, (existing.st_mode & 0777) | S_IWUSR);
  return {};
}

Status ReplacementFile::Write(std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t count = write(descriptor_, bytes.data(), bytes.size());
    if (count < 0 && errno != EINTR) return SystemError("write", path_);
    if (count > 0) bytes = bytes.subspan(count);
  }
  return {};
}

Status ReplacementFile::Sync() {
  return partial_.empty() || fsync(descriptor_) == 0 ? Status() : SystemError("write", path_);
}

Status ReplacementFile::Commit() {
  if (partial_.empty()) return {};
  RONDO_TRY(Sync());
  if (rename(partial_.c_str(), target_.c_str()) != 0) return SystemError("replace", path_);
  partial_.clear();
  SyncFolderOf(target_);
  return {};
}

Status ReplaceFile(const std::string& path, std::span<const std::byte> bytes) {
  ReplacementFile file;
  RONDO_TRY(file.Open(path));
  RONDO_TRY(file.Write(bytes));
  return file.Commit();
}

}  // namespace rondo
