// What the ops that take an adapter (ops/linear/low_rank.h) ask of its two inputs.

#ifndef RONDO_OPS_LINEAR_LOW_RANK_OPERANDS_H_
#define RONDO_OPS_LINEAR_LOW_RANK_OPERANDS_H_

#if RONDO_COMPILER
#include "engine/op.h"
#include "ops/linear/low_rank.h"

namespace rondo {

// The rank of the adapter whose `down` is this input, or 0 without one.
inline int AdapterRank(const NodeView& node, int down) {
  if (!kHasAdapters || !node.has_input(down)) return 0;
  const Shape& shape = node.input(down).shape;
  return shape.rank() == 2 ? shape[0] : 0;
}

// The adapter is absent, or fits weights [out,in].
inline Status ExpectAdapter(const NodeView& node, int down, int out, int in) {
  if (!node.has_input(down) && !node.has_input(down + 1)) return {};
  const int rank = AdapterRank(node, down);
  if (rank < 1 || rank > kMaxAdapterRank || !node.has_input(down + 1))
    return InvalidFile("an adapter must be two matrices, of rank 1 to %d", kMaxAdapterRank);
  for (const int index : {down, down + 1}) RONDO_TRY(node.ExpectType(index, DType::kFloat32));
  RONDO_TRY(node.ExpectShape(down, {rank, in}));
  return node.ExpectShape(down + 1, {out, rank});
}

}  // namespace rondo
#endif  // RONDO_COMPILER

#endif  // RONDO_OPS_LINEAR_LOW_RANK_OPERANDS_H_
