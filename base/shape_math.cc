#include "base/shape_math.h"

#include <algorithm>
#include <climits>

#include "base/error.h"

namespace rondo {
namespace {

int ClampToInt(std::int64_t value) {
  return static_cast<int>(std::clamp<std::int64_t>(value, INT_MIN, INT_MAX));
}

}  // namespace

Result<Shape> MakeShape(std::span<const std::int64_t> dims) {
  if (dims.size() > Shape::kMaxRank) {
    return Unsupported("rank %d is above the limit of %d", static_cast<int>(dims.size()),
                       Shape::kMaxRank);
  }
  Shape shape;
  for (const std::int64_t dim : dims) shape.push_back(ClampToInt(dim));
  RONDO_TRY(CheckShape(shape));
  return shape;
}

Status CheckShape(const Shape& shape) {
  std::int64_t elements = 1;
  for (const int dim : shape) {
    if (dim < 0) return InvalidFile("shape %s has a negative dimension", shape.ToString().c_str());
    // An empty axis counts as 1, so that the strides of an empty tensor fit an int too.
    elements *= std::max(dim, 1);
    if (elements > kMaxElements) {
      return Unsupported("shape %s is above the limit of %d elements", shape.ToString().c_str(),
                         static_cast<int>(kMaxElements));
    }
  }
  return {};
}

int Product(const Shape& shape, int first, int last) {
  int product = 1;
  for (int axis = first; axis < last; ++axis) product *= shape[axis];
  return product;
}

Shape StridesOf(const Shape& shape) {
  Shape strides = shape;
  int stride = 1;
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    strides[axis] = stride;
    stride *= shape[axis];
  }
  return strides;
}

Shape WithoutAxis(const Shape& shape, int axis) {
  Shape result;
  for (int i = 0; i < shape.rank(); ++i) {
    if (i != axis) result.push_back(shape[i]);
  }
  return result;
}

Shape WithoutOnes(const Shape& shape) {
  Shape result;
  for (const int dim : shape) {
    if (dim != 1) result.push_back(dim);
  }
  return result;
}

Shape WithAxis(const Shape& shape, int axis, int dim) {
  Shape result;
  for (int i = 0; i <= shape.rank(); ++i) result.push_back(i == axis ? dim : shape[i - (i > axis)]);
  return result;
}

Result<Shape> Broadcast(const Shape& a, const Shape& b) {
  Shape result = a.rank() >= b.rank() ? a : b;
  const Shape& shorter = a.rank() >= b.rank() ? b : a;
  for (int axis = 0; axis < shorter.rank(); ++axis) {
    int& dim = result[result.rank() - shorter.rank() + axis];
    if (dim == 1) {
      dim = shorter[axis];
    } else if (shorter[axis] != 1 && shorter[axis] != dim) {
      return InvalidFile("shapes %s and %s do not broadcast", a.ToString().c_str(),
                         b.ToString().c_str());
    }
  }
  RONDO_TRY(CheckShape(result));
  return result;
}

Result<int> ResolveAxis(std::int64_t axis, int rank) {
  if (axis < -rank || axis >= rank) {
    return InvalidFile("axis %d is outside a tensor of rank %d", ClampToInt(axis), rank);
  }
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

}  // namespace rondo
