// A claim is an flock, which the system lifts when its process ends, however it ends. It lies on
// the partial file and, once that has been renamed, on the file itself. A rival must get both.

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>
#ifdef __linux__
#include <sys/xattr.h>
#endif

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <cstring>
#include <filesystem>

#include "base/error.h"
#include "rondo/host.h"
#include "sdk/host/files.h"

namespace rondo {
namespace {

// The number of the open descriptor that a path such as /dev/fd/1 names, or -1.
int DescriptorAt(const std::filesystem::path& path) {
  std::error_code ignored;
  const std::string name = path.filename();
  int number = -1;
  if (std::filesystem::equivalent(path.parent_path(), "/dev/fd", ignored))
    std::from_chars(name.data(), name.data() + name.size(), number);
  return number;
}

// Follows links up to a file, a name that is free, or an open descriptor.
std::filesystem::path FollowLinks(const std::string& path) {
  constexpr int kMaxLinks = 40;
  std::error_code error;
  std::filesystem::path place = std::filesystem::absolute(path, error);
  for (int links = 0; links < kMaxLinks && DescriptorAt(place) < 0; ++links) {
    const std::filesystem::path next = std::filesystem::read_symlink(place, error);
    if (error) break;
    place = place.parent_path() / next;
  }
  return place;
}

bool StillNames(const std::string& path, const FileDescriptor& file) {
  struct stat opened = {};
  struct stat named = {};
  return fstat(*file, &opened) == 0 && stat(path.c_str(), &named) == 0 &&
         opened.st_ino == named.st_ino;
}

// Access control lists are among these. One that we may not set is no failure.
void CopyExtendedAttributes([[maybe_unused]] const char* from, [[maybe_unused]] int to) {
#ifdef __linux__
  constexpr std::size_t kMaxBytes = 1 << 16;  // Linux's limit, for the list and for a value.
  std::vector<char> names(kMaxBytes);
  std::vector<char> value(kMaxBytes);
  const char* const end =
      names.data() + std::max<ssize_t>(listxattr(from, names.data(), kMaxBytes), 0);
  for (const char* name = names.data(); name < end; name += std::strlen(name) + 1) {
    const ssize_t size = getxattr(from, name, value.data(), kMaxBytes);
    if (size >= 0) fsetxattr(to, name, value.data(), size, 0);
  }
#endif
}

// Whether `folder` is one, and the existing file is in it by any name. A job that reads a folder
// reads all of it.
bool IsInFolder(const std::string& path, const std::string& folder) {
  namespace fs = std::filesystem;
  std::error_code error, ignored;
  for (fs::recursive_directory_iterator entry(
           folder, fs::directory_options::follow_directory_symlink, error);
       !error && entry != end(entry) && entry.depth() <= kDeepestFolder; entry.increment(error)) {
    if (fs::equivalent(path, entry->path(), ignored)) return true;
  }
  return false;
}

}  // namespace

bool IsSameFile(const std::string& a, const std::string& b) {
  std::error_code ignored;
  const std::filesystem::path first = FollowLinks(a);
  const std::filesystem::path second = FollowLinks(b);
  return std::filesystem::equivalent(a, b, ignored) ||
         (first.filename() == second.filename() &&
          std::filesystem::equivalent(first.parent_path(), second.parent_path(), ignored));
}

struct Destination::Impl {
  ~Impl() { Discard(); }

  Status Failure() const { return SystemError("write", path); }
  Status Busy() const {
    return IoError("cannot write '%s': another run is using it", path.c_str());
  }

  // Makes `file` ready for writing. A pipe is opened this late because opening waits for a reader.
  Status Open() {
    if (file) return {};
    if (!partial.empty()) return CreatePartial();
    const int number = DescriptorAt(target);
    file = FileDescriptor(number >= 0 ? fcntl(number, F_DUPFD_CLOEXEC, 0)
                                      : open(path.c_str(), O_WRONLY | O_CLOEXEC));
    return file ? Status() : Failure();
  }

  Status CreatePartial() {
    while (!file) {
      FileDescriptor made(open(partial.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
      const bool is_new = static_cast<bool>(made);
      if (!is_new && errno != EEXIST) return Failure();
      if (!is_new) made = FileDescriptor(open(partial.c_str(), O_WRONLY | O_NOFOLLOW | O_CLOEXEC));
      if (!made && errno == ENOENT) continue;
      if (!made) return SystemError("write", partial);
      // Once the file is ours, a rival holds the partial one only until it finds that out.
      if (flock(*made, committed ? LOCK_EX : LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
        return Busy();
      if (!StillNames(partial, made)) continue;
      if (is_new) file = std::move(made);
      // Otherwise a run that was killed left it.
      if (!is_new && unlink(partial.c_str()) != 0) return SystemError("remove", partial);
    }
    Status status = TakeOverAttributes();
    if (!status.ok()) Discard();
    return status;
  }

  Status TakeOverAttributes() const {
    struct stat old = {};
    struct stat own = {};
    if (stat(target.c_str(), &old) != 0) return {};
    // Renaming would ignore the file's permissions, and so does root.
    if ((old.st_mode & 0222) == 0)
      return IoError("cannot write '%s': it is read-only", path.c_str());
    if (access(target.c_str(), W_OK) != 0 || fstat(*file, &own) != 0) return Failure();
    if (old.st_uid != own.st_uid && fchown(*file, old.st_uid, own.st_gid) != 0) {
      return IoError("cannot replace '%s' and keep its owner, who is another user", path.c_str());
    }
    // Another group gets no more than everybody does.
    if (old.st_gid != own.st_gid && fchown(*file, old.st_uid, old.st_gid) != 0)
      old.st_mode = (old.st_mode & 0707) | (old.st_mode & 07) << 3;
    CopyExtendedAttributes(target.c_str(), *file);
    fchmod(*file, old.st_mode & 07777);  // Some file systems have no modes.
    return {};
  }

  Status WriteTo(const FileDescriptor& to, std::span<const std::byte> bytes) const {
    while (!bytes.empty()) {
      const ssize_t count = write(*to, bytes.data(), bytes.size());
      if (count < 0 && errno != EINTR) return Failure();
      if (count > 0) bytes = bytes.subspan(count);
    }
    return {};
  }

  void Discard() {
    if (file && !partial.empty()) unlink(partial.c_str());
    file = {};
  }

  std::string path;              // As the caller gave it.
  std::filesystem::path target;  // Where its links lead.
  std::string partial;           // Empty for what is written directly.
  FileDescriptor file;           // Takes the writes.
  FileDescriptor committed;      // The target, once it is our work.
};

Result<Destination> Destination::Claim(const std::string& path,
                                       std::span<const std::string> others) {
  if (path.empty()) return InvalidArgument("the name of a file to write is empty");
  auto impl = std::make_unique<Impl>();
  impl->path = path;
  impl->target = FollowLinks(path);
  struct stat info = {};
  const bool exists = stat(path.c_str(), &info) == 0;
  if (!exists && errno != ENOENT) return impl->Failure();
  if (exists && S_ISDIR(info.st_mode))
    return IoError("cannot write '%s': it is a folder", path.c_str());
  const bool is_file = !exists || S_ISREG(info.st_mode);
  for (const std::string& other : others) {
    if (is_file && !other.empty() &&
        (IsSameFile(path, other) || (exists && IsInFolder(path, other)))) {
      return InvalidArgument("'%s' is named for two purposes: the job reads or writes '%s' already",
                             path.c_str(), other.c_str());
    }
  }

  if (const int number = DescriptorAt(impl->target); number >= 0) {
    if (!exists || (fcntl(number, F_GETFL) & O_ACCMODE) == O_RDONLY)
      return IoError("cannot write '%s': it is not open for writing", path.c_str());
  } else if (!is_file) {
    if (access(path.c_str(), W_OK) != 0) return impl->Failure();
  } else {
    constexpr std::size_t kMaxStem = 240;  // A name has at most 255 bytes.
    const std::string stem = impl->target.filename().string().substr(0, kMaxStem);
    impl->partial = impl->target.parent_path() / ("." + stem + ".partial");
    RONDO_TRY(impl->CreatePartial());
    const FileDescriptor old(open(path.c_str(), O_RDONLY | O_CLOEXEC));
    if (old && flock(*old, LOCK_SH | LOCK_NB) != 0 && errno == EWOULDBLOCK) return impl->Busy();
  }
  return Destination(std::move(impl));
}

Destination::Destination(std::unique_ptr<Impl> impl) : impl_(std::move(impl)) {}
Destination::Destination(Destination&& other) noexcept = default;
Destination& Destination::operator=(Destination&& other) noexcept = default;
Destination::~Destination() = default;

const std::string& Destination::path() const { return impl_->path; }

bool Destination::replaces() const {
  struct stat info = {};
  return !impl_->partial.empty() && stat(impl_->target.c_str(), &info) == 0 && info.st_size > 0;
}

Status Destination::Write(std::span<const std::byte> bytes) {
  RONDO_TRY(impl_->Open());
  Status status = impl_->WriteTo(impl_->file, bytes);
  if (!status.ok()) impl_->Discard();  // A second try starts afresh.
  return status;
}

Status Destination::Sync() {
  RONDO_TRY(impl_->Open());
  return impl_->partial.empty() || fsync(*impl_->file) == 0 ? Status() : impl_->Failure();
}

Status Destination::Commit() {
  Impl& impl = *impl_;
  RONDO_TRY(Sync());
  if (impl.partial.empty()) {
    impl.file = {};  // A pipe's reader is waiting for the end.
    return {};
  }
  RONDO_TRY(impl.TakeOverAttributes());  // They may have changed since the claim.
  if (rename(impl.partial.c_str(), impl.target.c_str()) != 0)
    return SystemError("replace", impl.path);
  impl.committed = std::exchange(impl.file, {});
  // A rename lasts only once its folder is synced. Some file systems cannot, which is no failure.
  const FileDescriptor folder(open(impl.target.parent_path().c_str(), O_RDONLY | O_CLOEXEC));
  if (folder) fsync(*folder);
  return {};
}

Status Destination::Replace(std::span<const std::byte> bytes) {
  RONDO_TRY(Write(bytes));
  return Commit();
}

Status Destination::Append(std::span<const std::byte> bytes) {
  if (impl_->partial.empty()) return Write(bytes);
  return impl_->committed ? impl_->WriteTo(impl_->committed, bytes) : Replace(bytes);
}

}  // namespace rondo
