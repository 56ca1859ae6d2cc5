// The contents of a gzip file, unpacked as they are read.

#ifndef RONDO_LOADERS_GZIP_GZIP_H_
#define RONDO_LOADERS_GZIP_GZIP_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "loaders/npy/stored_array.h"

namespace rondo {

bool IsGzip(std::span<const std::byte> start);

// Unpacks the whole file once, to check it and to learn its size, which may be up to `most_bytes`.
// The source holds only the range that was last read: a read that goes back starts from the top.
Result<std::shared_ptr<ByteSource>> OpenGzip(const std::shared_ptr<ByteSource>& file,
                                             std::size_t most_bytes);

}  // namespace rondo

#endif  // RONDO_LOADERS_GZIP_GZIP_H_
