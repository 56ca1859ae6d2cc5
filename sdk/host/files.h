// Reading and mapping files. Errors name the path. To write one, see Destination in rondo/host.h.

#ifndef RONDO_SDK_HOST_FILES_H_
#define RONDO_SDK_HOST_FILES_H_

#include <sys/stat.h>

#include <string>
#include <utility>

#include "base/bytes.h"
#include "rondo/status.h"

namespace rondo {

// How deep a folder of data is read. Links may form a cycle.
inline constexpr int kDeepestFolder = 16;

// In lower case, with its dot.
std::string ExtensionOf(const std::string& path);

// Whether the paths lead, by any kind of link, to one file, which need not exist yet.
bool IsSameFile(const std::string& a, const std::string& b);

// The whole of a file, or an error if it changed while it was being read.
Result<Bytes> ReadFile(const std::string& path);

// Pages come in as they are read, so the file may be larger than memory. What cannot be mapped,
// such as a pipe, is read.
Result<Bytes> MapFile(const std::string& path);

// "cannot <action> '<path>': <what errno says>"
Status SystemError(const char* action, const std::string& path);

Status ChangedInUse(const std::string& path);

// Whether a file's size and time of change are as they were.
bool IsSameVersion(const struct stat& a, const struct stat& b);

// Closes what `open` returned.
class FileDescriptor {
 public:
  FileDescriptor() = default;
  explicit FileDescriptor(int number) : number_(number) {}
  FileDescriptor(FileDescriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  FileDescriptor& operator=(FileDescriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~FileDescriptor();

  explicit operator bool() const { return number_ >= 0; }
  int operator*() const { return number_; }

 private:
  int number_ = -1;
};

}  // namespace rondo

#endif  // RONDO_SDK_HOST_FILES_H_
