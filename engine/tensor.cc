#include "engine/tensor.h"

namespace rondo {

Tensor MakeConstant(DType type, const Shape& shape, Bytes data) {
  Tensor tensor{
      .type = type, .storage = Storage::kConstant, .shape = shape, .data = std::move(data)};
  assert(tensor.data.size() == tensor.byte_size());
  return tensor;
}

std::vector<std::int64_t> IntsOf(const Tensor& tensor) {
  assert(IsIndex(tensor.type));
  std::vector<std::int64_t> ints(tensor.data.size() / SizeOf(tensor.type));
  for (std::size_t i = 0; i < ints.size(); ++i) {
    ints[i] = tensor.type == DType::kInt32 ? tensor.values<std::int32_t>()[i]
                                           : tensor.values<std::int64_t>()[i];
  }
  return ints;
}

std::string Describe(const Tensor& tensor) { return NameOf(tensor.type) + tensor.shape.ToString(); }

}  // namespace rondo
