// NumPy's .npy files.

#ifndef RONDO_LOADERS_NPY_NPY_H_
#define RONDO_LOADERS_NPY_NPY_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "base/bytes.h"
#include "loaders/npy/array.h"
#include "loaders/npy/stored_array.h"
#include "rondo/shape.h"
#include "rondo/status.h"

namespace rondo {

// Whether the file starts as a .npy file does, or as a .npz archive, which OpenNpy refuses by name.
bool IsNpy(std::span<const std::byte> file);

// Reads bools, integers and floats of up to 64 bits. uint16 becomes int32, and uint32 and uint64
// become int64. Any other type in C order and this machine's byte order stays in the file, which
// may therefore be larger than memory.
Result<StoredArray> OpenNpy(const std::shared_ptr<ByteSource>& file);
// The same for a file in memory.
Result<Array> ReadNpy(const Bytes& file);

// What precedes the elements in a .npy file. NumPy has no bfloat16: that is declared as raw pairs
// of bytes.
std::vector<std::byte> NpyHeader(DType type, std::span<const std::int64_t> shape);

}  // namespace rondo

#endif  // RONDO_LOADERS_NPY_NPY_H_
