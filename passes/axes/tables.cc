#include "passes/axes/tables.h"

#include <cmath>
#include <cstring>

namespace rondo {

bool IsUniformAlong(const Tensor& tensor, int axis) {
  if (!tensor.is_constant() || tensor.shape.size() == 0) return false;
  if (tensor.quantization != nullptr && tensor.quantization->scales.size() > 1) return false;
  const std::size_t entry = StridesOf(tensor.shape)[axis] * SizeOf(tensor.type);
  const std::size_t line = entry * tensor.shape[axis];
  for (std::size_t at = 0; at < tensor.byte_size(); at += line) {
    const std::byte* first = tensor.data.data() + at;
    if (std::memcmp(first, first + entry, line - entry) != 0) return false;
  }
  return true;
}

bool CountsAlong(const Tensor& tensor, int axis) {
  if (!tensor.is_constant() || tensor.type != DType::kFloat32 || tensor.shape.size() == 0)
    return false;
  const std::span<const float> values = tensor.values<float>();
  const std::size_t stride = StridesOf(tensor.shape)[axis];
  for (std::size_t i = 0; i < values.size(); ++i) {
    const std::size_t count = i / stride % tensor.shape[axis] + 1;
    if (values[i] != values[0] * static_cast<float>(count)) return false;
  }
  return values[0] >= 1 && values[0] == std::floor(values[0]);
}

}  // namespace rondo
