// Nested loops over several strided operands: the skeleton of broadcasting, reducing and copying.

#ifndef RONDO_OPS_COMMON_LOOP_NEST_H_
#define RONDO_OPS_COMMON_LOOP_NEST_H_

#include <array>
#include <cstddef>

#include "engine/op.h"
#include "ops/common/dims.h"

namespace rondo {

// Axis 0 is the innermost. Axes of size 1 are dropped, and neighbours that every operand walks as
// one are merged, so that most nests end up with one or two loops.
struct LoopNest {
  static constexpr int kMaxOperands = 4;
  using Strides = std::array<int, kMaxOperands>;  // In elements.

  struct Axis {
    int size = 1;
    Strides strides = {};
  };

#if RONDO_COMPILER
  // Wraps a loop around the others. There is room for Shape::kMaxRank that do not merge.
  void Enclose(int size, const Strides& strides);
  // Wraps the loop over a run's calls around all. Comes last.
  void EncloseInCalls(const Strides& strides);

  // Makes the loop that walks this operand in order the second innermost, if it lies further out.
  // The two inner loops of a permutation are then a transpose.
  void BringInward(int operand);

  bool Continues(const Strides& strides) const;
#endif  // RONDO_COMPILER

  int rank = 0;
  int call_axis = -1;  // Its size is multiplied by the number of calls.
  std::array<Axis, Dims::kMaxRank + 1> axes;
};

#if RONDO_COMPILER
// The strides with which a tensor of `shape` is read when it is broadcast to `rank` axes.
Shape BroadcastStrides(const Shape& shape, int rank);

// The elements from one call's copy of an input to the next: 0 if the calls share it.
int CallStride(const PrepareContext& context, int input);

// Takes all calls if there are several and an int can still index every tensor, as the numeric
// kernels need. Returns whether it did.
bool TryTakeAllCalls(PrepareContext& context);

// Tries to take all calls. Operand 0 is the node's output, and operand i + 1 its broadcast input i.
LoopNest BroadcastNest(PrepareContext& context);
#endif  // RONDO_COMPILER

// Steps through the outer axes of a nest that is not empty, and leaves the inner ones to its user:
//
//   Walk walk(nest, frame.calls());
//   do {
//     for (std::ptrdiff_t i = 0; i < walk.size(); ++i) y[walk.at(0, i)] = x[walk.at(1, i)];
//   } while (walk.Next());
class Walk {
 public:
  Walk(const LoopNest& nest, int calls, int inner_axes = 1)
      : nest_(nest), calls_(calls), inner_axes_(inner_axes) {}

  std::ptrdiff_t size(int axis = 0) const {
    return std::ptrdiff_t{nest_.axes[axis].size} * (axis == nest_.call_axis ? calls_ : 1);
  }
  std::ptrdiff_t stride(int operand, int axis = 0) const {
    return nest_.axes[axis].strides[operand];
  }
  // Where an operand's element is, `index` steps along axis 0.
  std::ptrdiff_t at(int operand, std::ptrdiff_t index = 0) const {
    return offsets_[operand] + index * stride(operand);
  }

  bool Next() { return inner_axes_ < nest_.rank && Advance(); }

 private:
  bool Advance();

  const LoopNest& nest_;
  int calls_;
  int inner_axes_;
  std::array<std::ptrdiff_t, LoopNest::kMaxOperands> offsets_ = {};
  std::array<std::ptrdiff_t, Dims::kMaxRank + 1> indices_ = {};
};

}  // namespace rondo

#endif  // RONDO_OPS_COMMON_LOOP_NEST_H_
