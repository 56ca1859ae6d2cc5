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
#define RONDO_ENGINE_OP(id, name, kind) nullptr,

Routine Float32Backward(OpCode op) {
  static constexpr const Routine* kRoutines[] = {
#define RONDO_OP(id, name, kind) IsBuilt(name) ? &k##id##Float32Backward : nullptr,
#include "ops/op_list.inc"
#undef RONDO_OP
  };
  const Routine* routine = kRoutines[static_cast<int>(op)];
  return routine != nullptr ? *routine : Routine{};
}

Routine Float64Backward(OpCode op) {
  static constexpr const Routine* kRoutines[] = {
#define RONDO_OP(id, name, kind) IsBuilt(name) ? &k##id##Float64Backward : nullptr,
#include "ops/op_list.inc"
#undef RONDO_OP
  };
  const Routine* routine = kRoutines[static_cast<int>(op)];
  return routine != nullptr ? *routine : Routine{};
}

const OpTraits& TraitsOf(OpCode op) {
  static constexpr OpTraits kUnstated;
  static constexpr const OpTraits* kTraits[] = {
#define RONDO_OP(id, name, kind) IsBuilt(name) ? &k##id##Traits : nullptr,
#include "ops/op_list.inc"
#undef RONDO_OP
  };
  const OpTraits* traits = op < OpCode::kCount ? kTraits[static_cast<int>(op)] : nullptr;
  return traits != nullptr ? *traits : kUnstated;
}

AxisRule AxisRuleOf(OpCode op) {
  static constexpr const AxisRule* kRules[] = {
#define RONDO_OP(id, name, kind) IsBuilt(name) ? &k##id##AxisRule : nullptr,
#include "ops/op_list.inc"
#undef RONDO_OP
  };
  const AxisRule* rule = kRules[static_cast<int>(op)];
  return rule != nullptr ? *rule : nullptr;
}

#undef RONDO_ENGINE_OP

}  // namespace rondo
