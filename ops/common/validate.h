// Checks that many ops share, beyond those of NodeView.

#ifndef RONDO_OPS_COMMON_VALIDATE_H_
#define RONDO_OPS_COMMON_VALIDATE_H_

#include <cstdint>
#include <vector>

#include "engine/op.h"

namespace rondo {

// A bit per DType.
using TypeSet = unsigned;
constexpr TypeSet TypeBit(DType type) { return 1U << static_cast<int>(type); }
inline constexpr TypeSet kRealTypes = TypeBit(DType::kFloat32);
inline constexpr TypeSet kIndexTypes = TypeBit(DType::kInt32) | TypeBit(DType::kInt64);
inline constexpr TypeSet kNumberTypes = kRealTypes | kIndexTypes;
inline constexpr TypeSet kBoolType = TypeBit(DType::kBool);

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

// The error for a run-time index that is not in [-size, size).
Status IndexOutOfRange(std::int64_t index, int size);

}  // namespace rondo

#endif  // RONDO_OPS_COMMON_VALIDATE_H_
