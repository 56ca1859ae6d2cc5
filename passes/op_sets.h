#ifndef RONDO_PASSES_OP_SETS_H_
#define RONDO_PASSES_OP_SETS_H_

#include <algorithm>
#include <initializer_list>

#include "ops/op_code.h"

namespace rondo {

inline bool IsOneOf(OpCode op, std::initializer_list<OpCode> ops) {
  return std::find(ops.begin(), ops.end(), op) != ops.end();
}

}  // namespace rondo

#endif  // RONDO_PASSES_OP_SETS_H_
