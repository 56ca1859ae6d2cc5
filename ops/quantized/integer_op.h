// How an op on codes is written:
//
//   struct Pool {                                   // Plain numbers: the op's parameters.
//     static bool Suits(const NodeView& node);      // Otherwise the node computes in float.
//     Status Prepare(PrepareContext& context);
//     static void Pack(Frame& frame);               // Optional, and for the compiler alone.
//     static void Forward(Frame& frame);
//   };
//   RONDO_DEFINE_INTEGER_OP(Pool);                  // Defines kPoolOp.
//
// It has no shape rule, since the real op's serves. A node that gets here is valid: its scales are
// positive, its zero points are codes, and its data input and its outputs have one scale each.

#ifndef RONDO_OPS_QUANTIZED_INTEGER_OP_H_
#define RONDO_OPS_QUANTIZED_INTEGER_OP_H_

#include <new>

#include "engine/runtime/frame.h"
#include "kernels/integer/codes.h"
#include "ops/attributes.h"
#include "ops/quantized/codes.h"

namespace rondo::quantized {

using kernels::CodeFormat;
using kernels::CodeRange;
using kernels::Multiplier;

// The elements that an op holds on its stack.
inline constexpr int kStretch = 64;

inline int StretchAt(std::ptrdiff_t first, std::ptrdiff_t total) {
  return total - first < kStretch ? static_cast<int>(total - first) : kStretch;
}

// codes[first + i] = multiplier steps[i]
inline void StoreSteps(const std::int32_t* steps, int count, const Multiplier& multiplier,
                       const CodeRange& range, void* codes, std::ptrdiff_t first) {
  kernels::Requantize({.columns = count,
                       .sums = steps,
                       .scaling = ScalingBy(multiplier),
                       .range = range,
                       .codes = range.format.At(codes, first)});
}

#if RONDO_COMPILER
// This many codes of any type add up within 32 bits.
inline constexpr std::int64_t kSafeCodes = 1 << 15;

struct IntegerOp {
  bool (*suits)(const NodeView& node);
  Status (*prepare)(PrepareContext& context, void* params);
  std::size_t params_size;
};

// `File` gives the path of the op's source.
template <class Op, class File>
constexpr IntegerOp MakeIntegerOp(File /*file*/) {
  return {&Op::Suits,
          [](PrepareContext& context, void* params) {
            context.UseRoutine(RoutineOf<&Op::Forward, Op>(File()()));
            if constexpr (requires { &Op::Pack; }) context.UsePack(&Op::Pack);
            return (new (params) Op{})->Prepare(context);
          },
          sizeof(Op)};
}

#define RONDO_DEFINE_INTEGER_OP(Name) \
  constinit const IntegerOp k##Name##Op = MakeIntegerOp<Name>([] { return __FILE__; })

extern const IntegerOp kBinaryOp, kConcatOp, kConvOp, kDenseOp, kDepthwiseOp, kDequantizeOp, kGruOp,
    kLookupOp, kLstmOp, kMatMulOp, kPoolOp, kQuantizeOp, kRequantizeOp, kSoftmaxOp, kSumOp,
    kWideGruOp;
#endif  // RONDO_COMPILER

}  // namespace rondo::quantized

#endif  // RONDO_OPS_QUANTIZED_INTEGER_OP_H_
