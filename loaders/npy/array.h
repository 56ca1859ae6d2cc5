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

// Consecutive elements of an array, which keep the indices that they have in the whole of it. It is
// a view, and need not be aligned.
struct Elements {
  DType type;
  std::span<const std::int64_t> shape;  // Of the whole array.
  std::size_t first;
  std::span<const std::byte> bytes;

  std::size_t end() const { return first + bytes.size() / SizeOf(type); }
  // Element `index` in row-major order. Integers beyond 2^53 are rounded.
  double operator[](std::size_t index) const;
};

// Row-major, aligned and in this machine's byte order. A data set may have more elements than a
// Shape allows.
struct Array {
  DType type = DType::kFloat32;
  std::vector<std::int64_t> shape;
  Bytes data;

  std::size_t size() const { return data.size() / SizeOf(type); }
  Elements elements() const { return {type, shape, 0, data.view()}; }
  double operator[](std::size_t index) const { return elements()[index]; }
};

// "[1,60,3]"
std::string DimsToString(std::span<const std::int64_t> dims);
// The coordinates of element `index`, as "[7,0,2]".
std::string PositionOf(std::span<const std::int64_t> shape, std::size_t index);

// Converts the elements into `out`, which need not be aligned, or names the first one that `type`
// cannot hold. A value may be rounded to the nearest of a floating type; nothing else may change
// it.
Status ConvertElements(const Elements& elements, DType type, std::span<std::byte> out);

}  // namespace rondo

#endif  // RONDO_LOADERS_NPY_ARRAY_H_
