#include "ops/registry.h"

#include "base/built_ops.h"
#include "ops/op_code.h"
#include "ops/quantized/overlay.h"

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
  extern const Kernel k##id##Float32Backward, k##id##Float64Backward;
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

Kernel Float32Backward(OpCode op) {
  static constexpr const Kernel* kKernels[] = {
#define RONDO_OP(id, name, kind) IsBuilt(name) ? &k##id##Float32Backward : nullptr,
#include "ops/op_list.inc"
#undef RONDO_OP
  };
  const Kernel* kernel = kKernels[static_cast<int>(op)];
  return kernel != nullptr ? *kernel : nullptr;
}

Kernel Float64Backward(OpCode op) {
  static constexpr const Kernel* kKernels[] = {
#define RONDO_OP(id, name, kind) IsBuilt(name) ? &k##id##Float64Backward : nullptr,
#include "ops/op_list.inc"
#undef RONDO_OP
  };
  const Kernel* kernel = kKernels[static_cast<int>(op)];
  return kernel != nullptr ? *kernel : nullptr;
}

#undef RONDO_ENGINE_OP

}  // namespace rondo
