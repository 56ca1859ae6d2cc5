// Just enough of the zip format to carry an appended archive from one file to another.

#include <algorithm>
#include <cstring>

#include "loaders/circle/metadata.h"

namespace rondo::circle {
namespace {

// The record that ends an archive without a comment.
constexpr std::uint32_t kEndSignature = 0x06054b50;
constexpr std::size_t kEndBytes = 22;
constexpr std::size_t kDirectorySizeField = 12;
constexpr std::size_t kDirectoryPositionField = 16;
// An entry of the directory, which three parts of variable length follow.
constexpr std::size_t kEntryBytes = 46;
constexpr std::size_t kFirstLengthField = 28;
constexpr std::size_t kPositionField = 42;

template <class T>
T Load(std::span<const std::byte> bytes, std::size_t at) {
  T value = 0;
  std::memcpy(&value, &bytes[at], sizeof(value));
  return value;
}

// Calls visit(at) for each field that holds a position, the directory's own coming last.
template <class Visit>
void VisitPositions(std::span<const std::byte> bytes, const Visit& visit) {
  const std::size_t end = bytes.size() - kEndBytes;
  std::size_t entry = end - Load<std::uint32_t>(bytes, end + kDirectorySizeField);
  while (entry + kEntryBytes <= end) {
    visit(entry + kPositionField);
    const std::size_t lengths = entry + kFirstLengthField;
    entry += kEntryBytes;
    for (std::size_t i = 0; i < 3; ++i) entry += Load<std::uint16_t>(bytes, lengths + 2 * i);
  }
  visit(end + kDirectoryPositionField);
}

// The position that the archive gives for its own first byte.
std::uint32_t StatedStart(std::span<const std::byte> bytes) {
  std::uint32_t start = UINT32_MAX;
  VisitPositions(bytes,
                 [&](std::size_t at) { start = std::min(start, Load<std::uint32_t>(bytes, at)); });
  return start;
}

}  // namespace

std::span<const std::byte> FindArchive(std::span<const std::byte> file) {
  if (file.size() < kEndBytes) return {};
  const std::size_t end = file.size() - kEndBytes;
  const auto directory_size = Load<std::uint32_t>(file, end + kDirectorySizeField);
  if (Load<std::uint32_t>(file, end) != kEndSignature || directory_size > end) return {};
  const std::uint32_t members_size =
      Load<std::uint32_t>(file, end + kDirectoryPositionField) - StatedStart(file);
  if (members_size > end - directory_size) return {};
  return file.subspan(end - directory_size - members_size);
}

void AppendArchive(std::span<const std::byte> archive, std::vector<std::byte>& file) {
  const std::size_t start = file.size();
  const std::uint32_t shift = static_cast<std::uint32_t>(start) - StatedStart(archive);
  file.insert(file.end(), archive.begin(), archive.end());
  VisitPositions(archive, [&](std::size_t at) {
    const std::uint32_t position = Load<std::uint32_t>(archive, at) + shift;
    std::memcpy(&file[start + at], &position, sizeof(position));
  });
}

}  // namespace rondo::circle
