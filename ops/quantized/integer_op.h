// How an op on codes is written:
//
//   struct Pool {                                   // Trivially copyable: the op's parameters.
//     static bool Suits(const NodeView& node);      // Otherwise the node computes in float.
//     Status Prepare(PrepareContext& context);
//     void Forward(Frame& frame) const;
//   };
//   constinit const IntegerOp kPoolOp = MakeIntegerOp<Pool>();
//
// It has no shape rule, since the real op's serves. A node that gets here is valid: its scales are
// positive, its zero points are codes, and its data input and its outputs have one scale each.

#ifndef RONDO_OPS_QUANTIZED_INTEGER_OP_H_
#define RONDO_OPS_QUANTIZED_INTEGER_OP_H_

#include <new>
#include <type_traits>

#include "ops/attributes.h"
#include "ops/quantized/codes.h"
#include "ops/quantized/fixed_point.h"

namespace rondo::quantized {

struct IntegerOp {
  bool (*suits)(const NodeView& node);
  // `params` has room for a pointer.
  Status (*prepare)(PrepareContext& context, void* params);
};

template <class Op>
constexpr IntegerOp MakeIntegerOp() {
  static_assert(std::is_trivially_copyable_v<Op>);
  return {&Op::Suits, [](PrepareContext& context, void* params) -> Status {
            Op op = {};
            RONDO_TRY(op.Prepare(context));
            new (params) const Op*(context.AddTable<Op>({&op, 1}).data());
            context.UseForward([](Frame& frame) { frame.params<const Op*>()->Forward(frame); });
            return {};
          }};
}

extern const IntegerOp kBinaryOp, kConcatOp, kConvOp, kDenseOp, kDepthwiseOp, kGruOp, kLookupOp,
    kLstmOp, kMatMulOp, kPoolOp, kRequantizeOp, kSoftmaxOp, kSumOp;

}  // namespace rondo::quantized

#endif  // RONDO_OPS_QUANTIZED_INTEGER_OP_H_
