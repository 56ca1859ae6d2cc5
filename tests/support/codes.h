// Quantised tensors in tests.

#ifndef RONDO_TESTS_SUPPORT_CODES_H_
#define RONDO_TESTS_SUPPORT_CODES_H_

#include <memory>
#include <vector>

#include "ops/common/element.h"
#include "tests/support/checks.h"

namespace rondo::testing {

inline std::shared_ptr<const Quantization> Scale(float scale, int zero = 0) {
  return std::make_shared<const Quantization>(Quantization{{scale}, {zero}});
}

// A constant whose codes are code(0), code(1) and so on.
template <class Code>
Tensor MakeCodes(DType type, const Shape& shape, std::shared_ptr<const Quantization> quantization,
                 Code code) {
  std::vector<std::byte> bytes(shape.size() * SizeOf(type));
  for (int i = 0; i < static_cast<int>(shape.size()); ++i)
    StoreInteger(bytes.data(), type, i, code(i));
  Tensor tensor = MakeConstant(type, shape, Bytes::Own(std::move(bytes)));
  tensor.quantization = std::move(quantization);
  return tensor;
}

// Any codes of the type; for a bias, small ones.
inline Tensor RandomCodes(Random& random, DType type, const Shape& shape,
                          std::shared_ptr<const Quantization> quantization) {
  return MakeCodes(type, shape, std::move(quantization), [&](int /*index*/) {
    return static_cast<int>(random.Below(1 << 16)) / (IsIndex(type) ? 16 : 1) - 2048;
  });
}

inline TensorId WithScale(TestGraph& g, TensorId id, std::shared_ptr<const Quantization> scale) {
  g.graph().tensors[id].quantization = std::move(scale);
  return id;
}

inline TensorId InputLike(TestGraph& g, const Tensor& codes) {
  return WithScale(g, g.Input(codes.shape, codes.type), codes.quantization);
}

}  // namespace rondo::testing

#endif  // RONDO_TESTS_SUPPORT_CODES_H_
