// The functions that a model defines for itself.

#ifndef RONDO_LOADERS_ONNX_FUNCTIONS_H_
#define RONDO_LOADERS_ONNX_FUNCTIONS_H_

#include "loaders/onnx/proto.h"

namespace rondo::onnx {

// Replaces each call with the function's nodes, so that nothing else need know of functions.
void InlineFunctions(ModelProto& model);

}  // namespace rondo::onnx

#endif  // RONDO_LOADERS_ONNX_FUNCTIONS_H_
