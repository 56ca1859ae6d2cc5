// Reads an array, and converts it to each type that a model can take.

#include "loaders/npy/npy.h"

#include <cmath>
#include <vector>

#include "base/error.h"
#include "tests/fuzz/targets.h"

namespace rondo::fuzz {

Status TryNpy(const Bytes& file) {
  RONDO_ASSIGN(const Array array, ReadNpy(file));
  std::size_t count = 1;
  for (const std::int64_t dim : array.shape) count *= dim;
  Expect(array.data.size() == count * SizeOf(array.type), "an array fills its shape");

  for (const DType type : {DType::kFloat32, DType::kFloat16, DType::kInt8, DType::kUInt8,
                           DType::kInt16, DType::kInt32, DType::kInt64, DType::kBool}) {
    std::vector<std::byte> bytes(count * SizeOf(type));
    if (!ConvertElements(array.elements(), type, bytes).ok()) continue;
    const Elements converted{type, array.shape, 0, bytes};
    for (std::size_t i = 0; i < count && type != DType::kFloat32 && type != DType::kFloat16; ++i) {
      Expect(converted[i] == array[i] || (std::isnan(array[i]) && std::isnan(converted[i])),
             "only a conversion to a float rounds", NameOf(type));
    }
  }
  return {};
}

}  // namespace rondo::fuzz
