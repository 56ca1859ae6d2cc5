#include "ops/op_code.h"

namespace rondo {

#define RONDO_ENGINE_OP RONDO_OP

const char* NameOf(OpCode op) {
  static constexpr const char* kNames[] = {
#define RONDO_OP(id, name, kind) name,
#include "ops/op_list.inc"
#undef RONDO_OP
  };
  return kNames[static_cast<int>(op)];
}

OpKind KindOf(OpCode op) {
  static constexpr OpKind kKinds[] = {
#define RONDO_OP(id, name, kind) OpKind::kind,
#include "ops/op_list.inc"
#undef RONDO_OP
  };
  return kKinds[static_cast<int>(op)];
}

#undef RONDO_ENGINE_OP

}  // namespace rondo
