#include "sdk/host/stable_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdint>
#include <functional>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "base/shape_math.h"
#include "sdk/host/files.h"

namespace rondo {
namespace {

// The first read of a block trusts the file's size and time of change. Later ones compare its hash,
// which also shows a write that left no time, and lets a long run survive a mere `touch`.
class PagedFile final : public ByteSource {
 public:
  PagedFile(std::string path, FileDescriptor file, const struct stat& opened)
      : path_(std::move(path)),
        file_(std::move(file)),
        opened_(opened),
        hashes_(RoundUp(opened.st_size, kBlockBytes) / kBlockBytes, kUnread) {}

  std::size_t size() const override { return opened_.st_size; }

  Result<std::span<const std::byte>> Read(std::size_t offset, std::size_t count) override {
    if (offset < start_ || offset + count > end_) {
      start_ = end_ = offset / kBlockBytes * kBlockBytes;
      RONDO_TRY(Load(std::min(RoundUp(offset + count, kBlockBytes), size()) - start_));
    }
    return std::span<const std::byte>(window_).subspan(offset - start_, count);
  }

 private:
  static constexpr std::size_t kBlockBytes = 4096;
  static constexpr std::uint32_t kUnread = 0;

  Status Load(std::size_t count) {
    if (window_.size() < count) window_.resize(count);
    for (std::size_t done = 0; done < count;) {
      const ssize_t got =
          pread(*file_, window_.data() + done, count - done, static_cast<off_t>(start_ + done));
      if (got == 0) return ChangedInUse(path_);
      if (got < 0 && errno != EINTR) return SystemError("read", path_);
      if (got > 0) done += got;
    }
    const std::string_view bytes(reinterpret_cast<const char*>(window_.data()), count);
    bool trusted = false;
    for (std::size_t at = 0; at < count; at += kBlockBytes) {
      const std::size_t full = std::hash<std::string_view>()(bytes.substr(at, kBlockBytes));
      const std::uint32_t hash = std::max(static_cast<std::uint32_t>(full), kUnread + 1);
      std::uint32_t& known = hashes_[(start_ + at) / kBlockBytes];
      if (known == kUnread && !trusted) {
        struct stat now = {};
        trusted = fstat(*file_, &now) == 0 && IsSameVersion(now, opened_);
      }
      if (known == kUnread && trusted) known = hash;
      if (known != hash) return ChangedInUse(path_);
    }
    end_ = start_ + count;
    return {};
  }

  std::string path_;
  FileDescriptor file_;
  struct stat opened_;
  std::vector<std::uint32_t> hashes_;
  std::vector<std::byte> window_;  // The file's bytes from start_ to end_.
  std::size_t start_ = 0;
  std::size_t end_ = 0;
};

}  // namespace

Result<std::shared_ptr<ByteSource>> OpenStableFile(const std::string& path, std::size_t most_held) {
  struct stat info = {};
  if (stat(path.c_str(), &info) != 0 || !S_ISREG(info.st_mode) ||
      static_cast<std::size_t>(info.st_size) <= most_held) {
    RONDO_ASSIGN(Bytes bytes, ReadFile(path));
    return std::shared_ptr<ByteSource>(std::make_shared<MemorySource>(std::move(bytes)));
  }
  FileDescriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file || fstat(*file, &info) != 0) return SystemError("open", path);
  return std::shared_ptr<ByteSource>(std::make_shared<PagedFile>(path, std::move(file), info));
}

}  // namespace rondo
