// Checks that many ops share, beyond those of NodeView.

#ifndef RONDO_OPS_COMMON_VALIDATE_H_
#define RONDO_OPS_COMMON_VALIDATE_H_

#if RONDO_COMPILER
#include <cstdint>
#include <vector>

#include "engine/op.h"
#include "ops/common/element.h"

namespace rondo {

// Passes for an absent input.
Status ExpectTypeIn(const NodeView& node, int index, TypeSet types);
// Refuses a type attribute that is not in the set.
Status ExpectOutputTypeIn(DType type, TypeSet types);
// Passes if the same bits mean the same value in both inputs, so that they can be mixed by copying.
Status ExpectSameEncoding(const NodeView& node, int index, int reference);

// For an output's rank, before its shape is built.
Status CheckRank(int rank);
Status ExpectRank(const NodeView& node, int index, int lowest, int highest = Shape::kMaxRank);
// Passes for an absent input.
Status ExpectElements(const NodeView& node, int index, int count);

// A constant input of exactly `count` integers.
Result<std::vector<std::int64_t>> CountedInts(const NodeView& node, int index, int count);
// A constant input that lists axes of input 0, as a bit per axis.
Result<unsigned> AxesOf(const NodeView& node, int index);

}  // namespace rondo
#endif  // RONDO_COMPILER

#endif  // RONDO_OPS_COMMON_VALIDATE_H_
