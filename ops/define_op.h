// How an op is written: a class template on the real type, one macro, and a line in op_list.inc.
//
//   template <class T>
//   struct Softmax {
//     struct Params { ... };                                  // Plain numbers (engine/layout.h).
//     static Status Infer(InferContext& context);             // Validates; states the outputs.
//     static Status Prepare(PrepareContext& context, Params& params);
//     static Work WorkOf(const NodeView& node);               // Optional; see engine/work.h.
//     static void Pack(Frame& frame);                         // Optional; fills kPacked buffers.
//     static void Forward(Frame& frame);
//     static void Backward(Frame& frame);                     // Optional.
//     static constexpr OpTraits Traits(OpCode op);            // Optional; see ops/traits.h.
//     static Result<AxisMap> MapAxis(const NodeView& node, const AxisQuery& query);  // Likewise.
//   };
//   RONDO_DEFINE_OP(Softmax, Softmax);
//
// T is float, or double for the gradient checker. Pack runs before the first run and again after
// any trainable input has changed. Kernels never allocate. A node whose outputs have no elements
// is never run.
//
// The macro makes separate objects, so a program that uses only the float32 forward table links no
// backward, no float64 code and no traits. Nothing that Prepare or Forward names may refer to them.
//
// `rondo compile` writes an op's file into firmware, without the parts that stand under
// `#if RONDO_COMPILER`. Those hold all but Params, Pack, Forward, Backward and what they call.

#ifndef RONDO_OPS_DEFINE_OP_H_
#define RONDO_OPS_DEFINE_OP_H_

#include "ops/attributes.h"

#if RONDO_COMPILER
#include <new>
#include <type_traits>

#include "engine/op.h"
#include "engine/work.h"
#include "ops/traits.h"

namespace rondo {

template <class Op>
Status PrepareOp(PrepareContext& context, void* params) {
  using Params = typename Op::Params;
  static_assert(std::is_trivially_destructible_v<Params>);
  return Op::Prepare(context, *new (params) Params{});
}

// Only the float instance can be compiled into firmware, so the other one carries no text.
template <class Op, class Rule, Kernel kKernel>
constexpr Routine RoutineOfOp(const char* file) {
  if constexpr (std::is_same_v<Op, Rule>) return RoutineOf<kKernel, typename Op::Params>(file);
  return {kKernel};
}

// `Rule` is the float instance, whose shape rule serves both types.
template <class Op, class Rule>
constexpr OpDef MakeOpDef(const char* file) {
  OpDef def = {&Rule::Infer, &PrepareOp<Op>, sizeof(typename Op::Params)};
  def.forward = RoutineOfOp<Op, Rule, &Op::Forward>(file);
  if constexpr (requires { &Op::Pack; }) def.pack = RoutineOfOp<Op, Rule, &Op::Pack>(file);
  if constexpr (kCountsWork && requires { &Rule::WorkOf; }) def.work = &Rule::WorkOf;
  return def;
}

template <class Op, class Rule>
constexpr Routine BackwardOf([[maybe_unused]] const char* file) {
  if constexpr (requires { &Op::Backward; }) return RoutineOfOp<Op, Rule, &Op::Backward>(file);
  return {};
}

template <class Op>
constexpr OpTraits StatedTraits([[maybe_unused]] OpCode op) {
  if constexpr (requires { &Op::Traits; }) return Op::Traits(op);
  return {};
}

template <class Op>
constexpr AxisRule StatedAxisRule() {
  if constexpr (requires { &Op::MapAxis; }) return &Op::MapAxis;
  return nullptr;
}

}  // namespace rondo

// In namespace rondo. Further arguments follow T: RONDO_DEFINE_OP(Abs, Unary, AbsFunction).
#define RONDO_DEFINE_OP(id, Op, ...)                              \
  RONDO_DEFINE_TABLES(id, (Op<float __VA_OPT__(, ) __VA_ARGS__>), \
                      (Op<double __VA_OPT__(, ) __VA_ARGS__>))
#define RONDO_BARE(...) __VA_ARGS__
#define RONDO_DEFINE_TABLES(id, Narrow, Wide)                                                     \
  extern constinit const OpDef k##id##Float32 =                                                   \
      MakeOpDef<RONDO_BARE Narrow, RONDO_BARE Narrow>(__FILE__);                                  \
  extern constinit const OpDef k##id##Float64 =                                                   \
      MakeOpDef<RONDO_BARE Wide, RONDO_BARE Narrow>(__FILE__);                                    \
  extern constinit const OpTraits k##id##Traits = StatedTraits<RONDO_BARE Narrow>(OpCode::k##id); \
  extern constinit const AxisRule k##id##AxisRule = StatedAxisRule<RONDO_BARE Narrow>();          \
  extern constinit const Routine k##id##Float32Backward =                                         \
      BackwardOf<RONDO_BARE Narrow, RONDO_BARE Narrow>(__FILE__);                                 \
  extern constinit const Routine k##id##Float64Backward =                                         \
      BackwardOf<RONDO_BARE Wide, RONDO_BARE Narrow>(__FILE__)
#endif  // RONDO_COMPILER

#endif  // RONDO_OPS_DEFINE_OP_H_
