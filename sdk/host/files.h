// Reading, mapping and replacing files. Errors name the path.

#ifndef RONDO_SDK_HOST_FILES_H_
#define RONDO_SDK_HOST_FILES_H_

#include <span>
#include <string>

#include "base/bytes.h"
#include "rondo/trainer.h"

namespace rondo {

// In lower case, with its dot.
std::string ExtensionOf(const std::string& path);

Result<Bytes> ReadFile(const std::string& path);

// Pages come in as they are read, so the file may be larger than memory. What cannot be mapped,
// such as a pipe, is read.
Result<Bytes> MapFile(const std::string& path);

// New contents for a path, which take its place only on Commit. Until then they are in
// "<path>.partial", which the destructor removes and a later writer reuses. A device or a pipe
// cannot be replaced, and is written to directly.
class ReplacementFile final : public ByteSink {
 public:
  ReplacementFile() = default;
  ReplacementFile(const ReplacementFile&) = delete;
  ReplacementFile& operator=(const ReplacementFile&) = delete;
  ~ReplacementFile();

  Status Open(const std::string& path);
  Status Write(std::span<const std::byte> bytes) override;
  // Gets the contents onto the disk. To replace several files, sync all before committing any.
  Status Sync();
  Status Commit();

 private:
  std::string path_;     // As the caller gave it.
  std::string target_;   // With links resolved.
  std::string partial_;  // Empty when writing directly.
  int descriptor_ = -1;
};

Status ReplaceFile(const std::string& path, std::span<const std::byte> bytes);

}  // namespace rondo

#endif  // RONDO_SDK_HOST_FILES_H_
