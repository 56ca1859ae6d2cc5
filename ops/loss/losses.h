// What the loss ops share. Only a trainer makes them, and no file holds one.
//
// Their inputs hold the samples of a call back to back, and their output has a loss per sample.
// The forward step also saves each loss's slope by z, which it has nearly in hand, so one backward
// kernel serves them all. No gradient goes to the targets or the weights.

#ifndef RONDO_OPS_LOSS_LOSSES_H_
#define RONDO_OPS_LOSS_LOSSES_H_

#include <algorithm>
#include <cstdint>

#include "kernels/vector.h"
#include "ops/common/loop_nest.h"
#include "ops/traits.h"

namespace rondo {

// As a class index, a binary target or the start of a row of probabilities: there is no label.
inline constexpr int kUnlabelled = -1;

// With z the logits or outputs, y the targets, w the class weights and s the sigmoid:
enum class LossKind : std::uint8_t {
  kSparseCrossEntropy,  // -w[y] log softmax(z)[y] for each row; y is int32
  kCrossEntropy,        // -sum w y log softmax(z) for each row
  kBinaryCrossEntropy,  // -w[1] y log s(z) - w[0] (1 - y) log(1 - s(z)) for each element
  kMse,                 // (z - y)^2
  kMae,                 // |z - y|
  kHuber,               // (z - y)^2 / 2 up to a distance of 1, then |z - y| - 1/2
};

struct LossAttributes {
  LossKind kind = LossKind::kMse;  // LOSS only, as is the next.
  float smoothing = 0;             // This share of each label is spread evenly over the classes.
  int samples = 1;
  int columns = 1;        // A sample's z is [rows,columns]. 1 for the losses of single elements.
  int rows_per_step = 1;  // With lengths, so many rows count for each step.
};

// Only the trainer makes these nodes, and it has checked what goes into them. So a build of some
// ops, which has little flash, does not check again.
#ifdef RONDO_OPS
#if RONDO_COMPILER
inline constexpr bool kChecksLossNodes = false;
#endif  // RONDO_COMPILER
#else
#if RONDO_COMPILER
inline constexpr bool kChecksLossNodes = true;
#endif  // RONDO_COMPILER
#endif

namespace LossInput {
enum : int {
  kValues,        // z
  kTargets,       // y
  kLengths,       // Optional: int32 [samples]
  kClassWeights,  // Optional, for LOSS: [classes]
};
}

template <class T>
struct LossOp {
  struct Params {
    LossAttributes loss;
    int rows;     // Of one sample,
    int targets;  // and so are these.
    int slopes;   // Buffers.
    int scratch;
  };

#if RONDO_COMPILER
  static constexpr OpTraits Traits(OpCode /*op*/) { return {.tiny = Tiny::kDrowns}; }

  // Checks all but the targets and the weights.
  static Status InferLosses(InferContext& context, int optional_inputs) {
    const auto loss = context.attributes<LossAttributes>();
    if (!kChecksLossNodes) return context.SetOutput(0, DType::kFloat32, {loss.samples});
    RONDO_TRY(context.ExpectInputs(2, optional_inputs));
    RONDO_TRY(context.ExpectType(LossInput::kValues, DType::kFloat32));
    RONDO_TRY(context.ExpectType(LossInput::kLengths, DType::kInt32));
    RONDO_TRY(context.ExpectShape(LossInput::kLengths, {loss.samples}));
    const std::size_t size = context.input(LossInput::kValues).shape.size();
    if (std::min({loss.samples, loss.columns, loss.rows_per_step}) < 1 ||
        size % loss.samples != 0 || size / loss.samples % loss.columns != 0)
      return Misfit();
    return context.SetOutput(0, DType::kFloat32, {loss.samples});
  }
  static Status Misfit() { return InvalidArgument("its operands do not fit its samples"); }

  static Status Prepare(PrepareContext& context, Params& params) {
    if (kChecksLossNodes && (context.needs_gradient(LossInput::kTargets) ||
                             context.needs_gradient(LossInput::kClassWeights)))
      return Unsupported("its targets have no gradient");
    const auto loss = context.attributes<LossAttributes>();
    const auto size = static_cast<int>(context.input(LossInput::kValues).shape.size());
    const auto targets = static_cast<int>(context.input(LossInput::kTargets).shape.size());
    params = {loss, size / loss.samples / loss.columns, targets / loss.samples, -1, -1};
    bool in_step = true;
    for (int i = 0; i < context.input_count(); ++i)
      in_step &= !context.has_input(i) || context.per_call(i) == (i != LossInput::kClassWeights);
    const bool at_once = in_step && TryTakeAllCalls(context);
    if (context.has_backward()) {
      params.slopes = context.AddBuffer(at_once ? BufferKind::kSaved : BufferKind::kSavedPerCall,
                                        sizeof(T) * size * (at_once ? context.max_calls() : 1));
    }
    return {};
  }
#endif  // RONDO_COMPILER

  // Sets each sample's loss to loss_of(z, its first target, the rows that count, its slopes). The
  // slopes start as zeros, and are null without a backward.
  template <class LossOf>
  static void ForEachSample(Frame& frame, LossOf loss_of) {
    const auto& params = frame.params<Params>();
    const int samples = params.loss.samples * frame.calls();
    const int size = params.rows * params.loss.columns;
    const auto* const lengths = frame.input<std::int32_t>(LossInput::kLengths);
    T* const slopes = frame.buffer<T>(params.slopes);
    if (slopes != nullptr) std::fill_n(slopes, samples * size, T{0});
    for (int i = 0; i < samples; ++i) {
      const int per_step = params.loss.rows_per_step;
      const int rows = lengths == nullptr
                           ? params.rows
                           : std::clamp<int>(lengths[i], 0, params.rows / per_step) * per_step;
      frame.output<T>(0)[i] =
          loss_of(frame.input<T>(LossInput::kValues) + i * size, i * params.targets, rows,
                  slopes != nullptr ? slopes + i * size : nullptr);
    }
  }

  static void Backward(Frame& frame) {
    const auto& params = frame.params<Params>();
    const int size = params.rows * params.loss.columns;
    const T* const slopes = frame.buffer<T>(params.slopes);
    for (int i = 0; i < params.loss.samples * frame.calls(); ++i) {
      kernels::AddScaled<T>(slopes + i * size, frame.output_gradient<T>(0)[i],
                            frame.input_gradient<T>(LossInput::kValues) + i * size, size);
    }
  }
};

}  // namespace rondo

#endif  // RONDO_OPS_LOSS_LOSSES_H_
