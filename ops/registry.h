// The tables of ops. A program links only those that it names.

#ifndef RONDO_OPS_REGISTRY_H_
#define RONDO_OPS_REGISTRY_H_

#include "engine/op.h"

namespace rondo {

OpSet Float32Ops();
Routine Float32Backward(OpCode op);

// For the gradient checker.
OpSet Float64Ops();
Routine Float64Backward(OpCode op);

}  // namespace rondo

#endif  // RONDO_OPS_REGISTRY_H_
