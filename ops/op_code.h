// The ops by name. Nothing here links a kernel.

#ifndef RONDO_OPS_OP_CODE_H_
#define RONDO_OPS_OP_CODE_H_

#if RONDO_COMPILER
#include <cstdint>

#include "engine/op.h"

namespace rondo {

// The numbers change as ops are added: files hold names.
enum class OpCode : std::uint8_t {
#define RONDO_OP(id, name, kind) k##id,
#define RONDO_ENGINE_OP RONDO_OP
#include "ops/op_list.inc"
#undef RONDO_OP
#undef RONDO_ENGINE_OP
  kCount
};

const char* NameOf(OpCode op);
OpKind KindOf(OpCode op);
inline bool OnlyMoves(OpCode op) { return OnlyMoves(KindOf(op)); }

constexpr bool IsRecurrent(OpCode op) {
  return op == OpCode::kGru || op == OpCode::kLstm || op == OpCode::kRnn;
}

}  // namespace rondo
#endif  // RONDO_COMPILER

#endif  // RONDO_OPS_OP_CODE_H_
