#include "ops/registry.h"

#include "base/built_ops.h"
#include "ops/op_code.h"
#include "ops/quantized/overlay.h"
#include "ops/traits.h"

namespace rondo {
namespace {

template <const OpEntry* kEntries>
OpSet WithQuantizedOps() {
#if RONDO_QUANTIZED
  return quantized::Over<kEntries>();
#else
  return OpSet(kEntries);
#endif
}

}  // namespace

#define RONDO_OP(id, name, kind)                     \
  extern const OpDef k##id##Float32, k##id##Float64; \
  extern const OpTraits k##id##Traits;               \
  extern const AxisRule k##id##AxisRule;             \
  extern const Routine k##id##Float32Backward, k##id##Float64Backward;
#define RONDO_ENGINE_OP(id, name, kind)
#include "ops/op_list.inc"
#undef RONDO_OP
#undef RONDO_ENGINE_OP

#define RONDO_ENGINE_OP(id, name, kind) {name, OpKind::kind, nullptr},

OpSet Float32Ops() {
  static constexpr OpEntry kEntries[] = {
#define RONDO_OP(id, name, kind) {name, OpKind::kind, IsBuilt(name) ? &k##id##Float32 : nullptr},
#include "ops/op_list.inc"
#undef RONDO_OP
  };
  return WithQuantizedOps<kEntries>();
}

OpSet Float64Ops() {
  static constexpr OpEntry kEntries[] = {
#define RONDO_OP(id, name, kind) {name, OpKind::kind, IsBuilt(name) ? &k##id##Float64 : nullptr},
#include "ops/op_list.inc"
#undef RONDO_OP
  };
  return WithQuantizedOps<kEntries>();
}

#undef RONDO_ENGINE_OP
#define RONDO_ENGINE_OP(id, name, kind)

// Unlike a table, these take no flash for the ops that a build leaves out.
#define RONDO_RETURN_IF_BUILT(id, name, part)        \
  case OpCode::k##id:                                \
    if constexpr (IsBuilt(name)) return k##id##part; \
    break;

Routine Float32Backward(OpCode op) {
  switch (op) {
#define RONDO_OP(id, name, kind) RONDO_RETURN_IF_BUILT(id, name, Float32Backward)
#include "ops/op_list.inc"
#undef RONDO_OP
    default:
      break;
  }
  return {};
}

Routine Float64Backward(OpCode op) {
  switch (op) {
#define RONDO_OP(id, name, kind) RONDO_RETURN_IF_BUILT(id, name, Float64Backward)
#include "ops/op_list.inc"
#undef RONDO_OP
    default:
      break;
  }
  return {};
}

const OpTraits& TraitsOf(OpCode op) {
  static constexpr OpTraits kUnstated;
  switch (op) {
#define RONDO_OP(id, name, kind) RONDO_RETURN_IF_BUILT(id, name, Traits)
#include "ops/op_list.inc"
#undef RONDO_OP
    default:
      break;
  }
  return kUnstated;
}

AxisRule AxisRuleOf(OpCode op) {
  switch (op) {
#define RONDO_OP(id, name, kind) RONDO_RETURN_IF_BUILT(id, name, AxisRule)
#include "ops/op_list.inc"
#undef RONDO_OP
    default:
      break;
  }
  return nullptr;
}

#undef RONDO_RETURN_IF_BUILT
#undef RONDO_ENGINE_OP

}  // namespace rondo
