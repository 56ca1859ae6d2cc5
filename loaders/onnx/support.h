// Whether we know all the ops of a model, at its opset.

#ifndef RONDO_LOADERS_ONNX_SUPPORT_H_
#define RONDO_LOADERS_ONNX_SUPPORT_H_

#include "loaders/onnx/proto.h"

namespace rondo::onnx {

// Refuses a model, whose functions are inlined, with the names of all the ops that we lack.
void CheckSupport(const ModelProto& model);

}  // namespace rondo::onnx

#endif  // RONDO_LOADERS_ONNX_SUPPORT_H_
