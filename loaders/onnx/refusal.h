// protozero reports errors by throwing, so this folder does too. ReadOnnx and WriteOnnx turn
// whatever is thrown back into a Status.

#ifndef RONDO_LOADERS_ONNX_REFUSAL_H_
#define RONDO_LOADERS_ONNX_REFUSAL_H_

#include <utility>

#include "base/error.h"

namespace rondo::onnx {

struct Refusal {
  Status status;
};

[[noreturn]] inline void Refuse(Status status) { throw Refusal{std::move(status)}; }

inline void Require(Status status) {
  if (!status.ok()) Refuse(std::move(status));
}

template <class T>
T Require(Result<T> result) {
  Require(result.status());
  return *std::move(result);
}

}  // namespace rondo::onnx

#endif  // RONDO_LOADERS_ONNX_REFUSAL_H_
