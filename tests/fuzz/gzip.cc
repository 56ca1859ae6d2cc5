// Unpacks a file, and reads it in and out of order.

#include "loaders/gzip/gzip.h"

#include <algorithm>
#include <vector>

#include "tests/fuzz/targets.h"

namespace rondo::fuzz {

Status TryGzip(const Bytes& file) {
  RONDO_ASSIGN(const std::shared_ptr<ByteSource> source,
               OpenGzip(std::make_shared<MemorySource>(file), std::size_t{1} << 18));
  const std::size_t size = source->size();
  const std::span<const std::byte> all =
      ExpectValue(source->Read(0, size), "an opened file can be read");
  const std::vector<std::byte> whole(all.begin(), all.end());
  for (const std::size_t offset : {size / 3, size / 2, size, std::size_t{0}, size - size / 5}) {
    const std::size_t count = std::min(size - offset, size / 7 + 1);
    const std::span<const std::byte> part =
        ExpectValue(source->Read(offset, count), "so can any part");
    Expect(part.size() == count && std::equal(part.begin(), part.end(), whole.data() + offset),
           "a part is that of the whole");
  }
  return {};
}

}  // namespace rondo::fuzz
