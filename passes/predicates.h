// Questions that several passes ask of ops and constants.

#ifndef RONDO_PASSES_PREDICATES_H_
#define RONDO_PASSES_PREDICATES_H_

#include <algorithm>
#include <initializer_list>

#include "engine/tensor.h"
#include "ops/traits.h"

namespace rondo {

inline bool IsOneOf(OpCode op, std::initializer_list<OpCode> ops) {
  return std::find(ops.begin(), ops.end(), op) != ops.end();
}

// Whether the tensor is a constant whose numbers, or codes, are all zero.
inline bool IsAllZero(const Tensor& tensor) {
  const auto all_zero = [](auto values) {
    return std::all_of(values.begin(), values.end(),
                       [](auto value) { return value == decltype(value){}; });
  };
  return tensor.is_constant() && (tensor.type == DType::kFloat32 ? all_zero(tensor.values<float>())
                                                                 : all_zero(tensor.data.view()));
}

}  // namespace rondo

#endif  // RONDO_PASSES_PREDICATES_H_
