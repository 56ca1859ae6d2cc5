// An array of numbers as a data file holds it, and its conversion to another element type.

#ifndef RONDO_LOADERS_NPY_ARRAY_H_
#define RONDO_LOADERS_NPY_ARRAY_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "base/bytes.h"
#include "rondo/shape.h"
#include "rondo/status.h"

namespace rondo {

// Row-major, aligned and in this machine's byte order. A data set may have more elements than a
// Shape allows.
struct Array {
  DType type = DType::kFloat32;
  std::vector<std::int64_t> shape;
  Bytes data;

  std::size_t size() const { return data.size() / SizeOf(type); }
  // Element `index` in row-major order. Integers beyond 2^53 are rounded.
  double operator[](std::size_t index) const;
};

// "[1,60,3]"
std::string DimsToString(std::span<const std::int64_t> dims);
// The coordinates of element `index`, as "[7,0,2]".
std::string PositionOf(std::span<const std::int64_t> shape, std::size_t index);

// Converts the elements, or names the first one that `type` cannot hold. A value may be rounded to
// the nearest float32 or float64; nothing else may change it. An array that has the type is shared.
Result<Array> ConvertArray(const Array& array, DType type);

// The same for as many elements from `first` on as fill `out`, which need not be aligned.
Status ConvertElements(const Array& array, std::size_t first, DType type, std::span<std::byte> out);

}  // namespace rondo

#endif  // RONDO_LOADERS_NPY_ARRAY_H_
