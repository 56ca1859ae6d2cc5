// Ops that are a fixed list of strided copies: views, joins, tiles and constant padding. They share
// one forward kernel for all element types, and one backward.

#ifndef RONDO_OPS_MOVEMENT_COPY_H_
#define RONDO_OPS_MOVEMENT_COPY_H_

#include <array>
#include <span>
#include <vector>

#include "ops/common/loop_nest.h"
#include "ops/movement/view.h"

namespace rondo {

// In these two, operand 0 of the nest is `to` and operand 1 is `from`.
void CopyStrided(const LoopNest& nest, int calls, int element_size, const std::byte* from,
                 std::byte* to);
// The copy's backward: adds the gradient of what was written to that of what was read.
template <class T>
void AddStridedGradient(const LoopNest& nest, int calls, T* from, const T* to);

#if RONDO_COMPILER
// The nest of a copy between two views of one shape, without their offsets.
LoopNest NestOf(const View& to, const View& from);

inline Shape ZerosOfRank(int rank) { return BroadcastStrides({}, rank); }

// All of a dense tensor, and the part of it that starts at `begin`.
View WholeOf(const Shape& shape);
View WindowOf(const Shape& shape, const Shape& begin, const Shape& size);
// One element, repeated.
View RepeatedOver(const Shape& shape);
// Disjoint windows that cover whatever this one leaves out.
std::vector<View> WindowsAround(const Shape& shape, const Shape& begin, const Shape& size);
#endif  // RONDO_COMPILER

struct CopyPlan {
  // Stands for an input: the element that encodes zero.
  static constexpr int kZero = -1;

  struct Copy {
    int output;
    int input;
    int output_offset;
    int input_offset;
    LoopNest nest;
  };

  Table<Copy> copies;
  int element_size = 0;
  std::int64_t zero = 0;
};

#if RONDO_COMPILER
// Each element of each output must be written once, so that gradients flow back by the same list.
class CopyPlanner {
 public:
  // Tries to take all calls.
  explicit CopyPlanner(PrepareContext& context)
      : context_(context), all_calls_(TryTakeAllCalls(context)) {}

  // Ignores an empty copy.
  void Add(int output, const View& to, int input, const View& from);
  void Add(CopyPlan::Copy copy);
  CopyPlan Finish();

 private:
  PrepareContext& context_;
  bool all_calls_;
  std::vector<CopyPlan::Copy> copies_;
};
#endif  // RONDO_COMPILER

void RunCopies(const CopyPlan& plan, Frame& frame);
template <class T>
void RunCopiesBackward(const CopyPlan& plan, Frame& frame);

// The kernels of an op whose Prepare makes a plan.
template <class T>
struct CopyingOp {
  using Params = CopyPlan;

  static void Forward(Frame& frame) { RunCopies(frame.params<CopyPlan>(), frame); }
  static void Backward(Frame& frame) { RunCopiesBackward<T>(frame.params<CopyPlan>(), frame); }
};

#if RONDO_COMPILER
// Starts with the bytes of the element that stands for zero in this tensor, which may be quantised.
// The low bytes come first on every processor that Rondo runs on.
std::int64_t ZeroOf(const Tensor& tensor);
#endif  // RONDO_COMPILER

}  // namespace rondo

#endif  // RONDO_OPS_MOVEMENT_COPY_H_
