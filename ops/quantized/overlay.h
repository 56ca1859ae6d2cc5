// Lays the ops on quantised tensors over a table of real ones. Nothing else names them, so a build
// without RONDO_QUANTIZED links none.

#ifndef RONDO_OPS_QUANTIZED_OVERLAY_H_
#define RONDO_OPS_QUANTIZED_OVERLAY_H_

#include <array>

#include "ops/op_code.h"

namespace rondo::quantized {

// Whether the node computes on codes. Moving them about is the real ops' work.
bool ComputesOnCodes(const NodeView& node);
// For such nodes.
Status Infer(InferContext& context);
// For any node. `real` is its op's own definition.
Status Prepare(PrepareContext& context, void* params, const OpDef& real);

// A copy of a table whose shape rules and preparations are the given two.
class Overlay {
 public:
  Overlay(const OpEntry* real, decltype(OpDef::infer) infer, decltype(OpDef::prepare) prepare);

  OpSet ops() const { return OpSet(entries_.data()); }

 private:
  static constexpr int kCount = static_cast<int>(OpCode::kCount);

  std::array<OpEntry, kCount> entries_ = {};
  std::array<OpDef, kCount> defs_ = {};
};

template <const OpEntry* kReal>
OpSet Over() {
  static const Overlay overlay(
      kReal,
      [](InferContext& context) {
        if (ComputesOnCodes(context)) return Infer(context);
        return OpSet{kReal}[context.op()].def->infer(context);
      },
      [](PrepareContext& context, void* params) {
        return Prepare(context, params, *OpSet{kReal}[context.op()].def);
      });
  return overlay.ops();
}

}  // namespace rondo::quantized

#endif  // RONDO_OPS_QUANTIZED_OVERLAY_H_
