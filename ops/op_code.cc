#include "ops/op_code.h"

namespace rondo {
namespace {

constexpr OpEntry kEntries[] = {
#define RONDO_OP(id, name, kind) {name, OpKind::kind, nullptr},
#define RONDO_ENGINE_OP RONDO_OP
#include "ops/op_list.inc"
#undef RONDO_OP
#undef RONDO_ENGINE_OP
};

}  // namespace

const char* NameOf(OpCode op) { return kEntries[static_cast<int>(op)].name; }

OpKind KindOf(OpCode op) { return kEntries[static_cast<int>(op)].kind; }

}  // namespace rondo
