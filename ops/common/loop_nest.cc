#include "ops/common/loop_nest.h"

#include <climits>
#include <utility>

namespace rondo {

#if RONDO_COMPILER
bool LoopNest::Continues(const Strides& strides) const {
  if (rank == 0) return false;
  const Axis& last = axes[rank - 1];
  for (int i = 0; i < kMaxOperands; ++i) {
    if (strides[i] != last.size * last.strides[i]) return false;
  }
  return true;
}

void LoopNest::Enclose(int size, const Strides& strides) {
  if (size == 1) return;
  if (Continues(strides)) {
    axes[rank - 1].size *= size;
  } else {
    assert(rank < Shape::kMaxRank);
    axes[rank++] = {size, strides};
  }
}

void LoopNest::EncloseInCalls(const Strides& strides) {
  if (!Continues(strides)) axes[rank++] = {1, strides};
  call_axis = rank - 1;
}

void LoopNest::BringInward(int operand) {
  for (int axis = 2; axis < rank; ++axis) {
    if (axes[axis].strides[operand] == 1) std::swap(axes[1], axes[axis]);
  }
}

bool TryTakeAllCalls(PrepareContext& context) {
  if (context.max_calls() == 1) return false;
  const std::size_t limit = INT_MAX / context.max_calls();
  for (int i = 0; i < context.input_count(); ++i) {
    if (context.per_call(i) && context.input(i).shape.size() > limit) return false;
  }
  for (int i = 0; i < context.output_count(); ++i) {
    if (context.has_output(i) && context.output(i).shape.size() > limit) return false;
  }
  context.TakeAllCalls();
  return true;
}

Shape BroadcastStrides(const Shape& shape, int rank) {
  const Shape dense = StridesOf(shape);
  Shape strides;
  for (int axis = shape.rank() - rank; axis < shape.rank(); ++axis) {
    strides.push_back(axis < 0 || shape[axis] == 1 ? 0 : dense[axis]);
  }
  return strides;
}

int CallStride(const PrepareContext& context, int input) {
  return context.per_call(input) ? static_cast<int>(context.input(input).shape.size()) : 0;
}

LoopNest BroadcastNest(PrepareContext& context) {
  const Shape& shape = context.output(0).shape;
  std::array<Shape, LoopNest::kMaxOperands> operands = {StridesOf(shape)};
  LoopNest::Strides call_strides = {static_cast<int>(shape.size())};
  for (int i = 0; i < context.input_count(); ++i) {
    operands[i + 1] = BroadcastStrides(context.input(i).shape, shape.rank());
    call_strides[i + 1] = CallStride(context, i);
  }
  LoopNest nest;
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    LoopNest::Strides strides = {};
    for (int i = 0; i <= context.input_count(); ++i) strides[i] = operands[i][axis];
    nest.Enclose(shape[axis], strides);
  }
  if (TryTakeAllCalls(context)) nest.EncloseInCalls(call_strides);
  return nest;
}
#endif  // RONDO_COMPILER

bool Walk::Advance() {
  for (int axis = inner_axes_; axis < nest_.rank; ++axis) {
    const std::ptrdiff_t steps = indices_[axis] + 1 < size(axis) ? 1 : -indices_[axis];
    indices_[axis] += steps;
    for (int i = 0; i < LoopNest::kMaxOperands; ++i) offsets_[i] += steps * stride(i, axis);
    if (steps > 0) return true;
  }
  return false;
}

}  // namespace rondo
