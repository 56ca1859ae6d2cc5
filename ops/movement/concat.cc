// CONCATENATION joins tensors along an axis that they have, and PACK along a new one.

#include "ops/common/element.h"
#include "ops/common/validate.h"
#include "ops/define_op.h"
#include "ops/movement/copy.h"

namespace rondo {
namespace {

#if RONDO_COMPILER
Result<int> JoinedAxis(const NodeView& node) {
  const int rank = node.input(0).shape.rank() + (node.op() == OpCode::kPack ? 1 : 0);
  RONDO_TRY(CheckRank(rank));
  return ResolveAxis(node.attributes<AxisAttributes>().axis, rank);
}

Shape PartShape(const NodeView& node, int index, int axis) {
  const Shape& shape = node.input(index).shape;
  return node.op() == OpCode::kPack ? WithAxis(shape, axis, 1) : shape;
}
#endif  // RONDO_COMPILER

template <class T>
struct Join : CopyingOp<T> {
#if RONDO_COMPILER
  static constexpr OpTraits Traits(OpCode /*op*/) {
    return {.family = Family::kJoin, .data_inputs = OpTraits::kAllInputs};
  }

  static Result<AxisMap> MapAxis(const NodeView& node, const AxisQuery& query) {
    RONDO_ASSIGN(const int joined, JoinedAxis(node));
    const bool moved = node.op() == OpCode::kPack && query.axis >= joined;
    return AxisMap{AxisMap::kKept, query.axis + (moved ? 1 : 0)};
  }

  static Status Infer(InferContext& context) {
    RONDO_TRY(context.ExpectInputs(context.input_count() > 0 ? context.input_count() : 1));
    RONDO_ASSIGN(const int axis, JoinedAxis(context));
    const Shape& first = context.input(0).shape;
    Shape shape = PartShape(context, 0, axis);
    std::int64_t total = 0;
    for (int i = 0; i < context.input_count(); ++i) {
      RONDO_TRY(ExpectSameEncoding(context, i, 0));
      RONDO_TRY(ExpectRank(context, i, first.rank(), first.rank()));
      const Shape part = PartShape(context, i, axis);
      if (WithoutAxis(part, axis) != WithoutAxis(shape, axis)) {
        return InvalidFile("cannot join %s and %s along axis %d", first.ToString().c_str(),
                           context.input(i).shape.ToString().c_str(), axis);
      }
      total += part[axis];
    }
    shape[axis] = SaturateToInt(total);
    return context.SetOutput(0, context.input(0).type, shape);
  }

  static Status Prepare(PrepareContext& context, CopyPlan& plan) {
    RONDO_ASSIGN(const int axis, JoinedAxis(context));
    if (context.input_count() == 1 && context.AliasInput(0, 0)) return {};
    CopyPlanner planner(context);
    View window = WholeOf(context.output(0).shape);
    for (int i = 0; i < context.input_count(); ++i) {
      window.shape = PartShape(context, i, axis);
      planner.Add(0, window, i, WholeOf(window.shape));
      window.offset += window.shape[axis] * window.strides[axis];
    }
    plan = planner.Finish();
    return {};
  }
#endif  // RONDO_COMPILER
};

}  // namespace

RONDO_DEFINE_OP(Concat, Join);
RONDO_DEFINE_OP(Pack, Join);

}  // namespace rondo
