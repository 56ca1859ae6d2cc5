// Reads a file that another program may rewrite or truncate meanwhile. A mapping would show the new
// bytes, or end the process with SIGBUS.

#ifndef RONDO_SDK_HOST_STABLE_FILE_H_
#define RONDO_SDK_HOST_STABLE_FILE_H_

#include <cstddef>
#include <memory>
#include <string>

#include "loaders/npy/stored_array.h"

namespace rondo {

// Every read gives what the file held when it was opened, or an error. A pipe, and a file of up to
// `most_held` bytes, is read at once and held in memory. A larger one takes 1/1024 of its size.
Result<std::shared_ptr<ByteSource>> OpenStableFile(const std::string& path,
                                                   std::size_t most_held = std::size_t{16} << 20);

}  // namespace rondo

#endif  // RONDO_SDK_HOST_STABLE_FILE_H_
