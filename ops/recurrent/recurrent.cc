// GRU, LSTM and RNN. They are one op (ops/recurrent/), and differ only in their cell's kernels.

#include "ops/define_op.h"
#include "ops/recurrent/slice.h"

namespace rondo {
namespace {

template <class T>
struct Recurrent {
  using Params = recurrent::Plan;

#if RONDO_COMPILER
  static constexpr OpTraits Traits(OpCode /*op*/) {
    OpTraits traits = {.tiny = Tiny::kDrowns};
    traits.roles[RecurrentInput::kInputWeights] = Role::kWeights;
    traits.roles[RecurrentInput::kRecurrentWeights] = Role::kRecurrentWeights;
    traits.roles[RecurrentInput::kInputBias] = Role::kBias;
    traits.roles[RecurrentInput::kRecurrentBias] = Role::kRecurrentBias;
    traits.roles[RecurrentInput::kPeepholes] = Role::kPeepholes;
    return traits;
  }

  static Status Infer(InferContext& context) { return recurrent::Infer(context); }

  static Work WorkOf(const NodeView& node) {
    const Shape& x = node.input(RecurrentInput::kX).shape;
    const Shape& u = node.input(RecurrentInput::kRecurrentWeights).shape;
    // A row is one step of one sample, and a gate ends in an activation.
    const Work gate = kElementWork + x[2] + u[1];
    return WorkWithProducts(node, (gate * u[0] + kStepWork) * x[0] * x[1]);
  }

  static Status Prepare(PrepareContext& context, Params& plan) {
    recurrent::MakePlan<T>(context, plan);
#ifndef __OPTIMIZE_SIZE__
    if constexpr (std::is_same_v<T, float>) {
      if (plan.is_one_step()) context.UseForward<&ForwardOneStep>();
    }
#endif
    return {};
  }
#endif  // RONDO_COMPILER

  static void Pack(Frame& frame) { recurrent::Pack<T>(frame); }

  static void Forward(Frame& frame) { recurrent::Forward<T>(frame); }

  static void ForwardOneStep(Frame& frame) { recurrent::ForwardOneStep<T>(frame); }

  static void Backward(Frame& frame) { recurrent::Backward<T>(frame); }
};

}  // namespace

RONDO_DEFINE_OP(Gru, Recurrent);
RONDO_DEFINE_OP(Lstm, Recurrent);
RONDO_DEFINE_OP(Rnn, Recurrent);

}  // namespace rondo
