// GRU, LSTM and RNN. They are one op (ops/recurrent/), and differ only in their cell's kernels.

#include "kernels/cells.h"
#include "ops/define_op.h"
#include "ops/recurrent/slice.h"

namespace rondo {
namespace {

template <class T, OpCode kOp>
struct Recurrent {
  using Params = recurrent::Params<T>;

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

  static Status Prepare(PrepareContext& context, Params& params) {
    recurrent::MakePlan<T>(context, params.plan);
    if constexpr (kOp == OpCode::kLstm) {
      params.kernels = {kernels::LstmStep<T>()};
    } else if constexpr (kOp == OpCode::kRnn) {
      params.kernels = {kernels::RnnStep<T>()};
    } else if (params.plan.stage_count == 1) {
      params.kernels = {kernels::GruStep<T>()};
    } else {
      params.kernels = {kernels::GruResetStep<T>(), kernels::GruBlendStep<T>()};
    }
#ifndef __OPTIMIZE_SIZE__
    if constexpr (std::is_same_v<T, float>) {
      if (params.plan.is_one_step()) context.UseForward(recurrent::ForwardOneStep<T>);
    }
#endif
    return {};
  }

  static void Pack(Frame& frame) { recurrent::Pack<T>(frame); }

  static void Forward(Frame& frame) { recurrent::Forward<T>(frame); }

  static void Backward(Frame& frame) {
    if constexpr (kOp == OpCode::kLstm) {
      recurrent::Backward<T>(frame, {kernels::LstmBackward<T>()});
    } else if constexpr (kOp == OpCode::kRnn) {
      recurrent::Backward<T>(frame, {kernels::RnnBackward<T>()});
    } else if (frame.params<Params>().plan.stage_count == 1) {
      recurrent::Backward<T>(frame, {kernels::GruBackward<T>()});
    } else {
      recurrent::Backward<T>(frame,
                             {kernels::GruResetBackward<T>(), kernels::GruBlendBackward<T>()});
    }
  }
};

}  // namespace

RONDO_DEFINE_OP(Gru, Recurrent, OpCode::kGru);
RONDO_DEFINE_OP(Lstm, Recurrent, OpCode::kLstm);
RONDO_DEFINE_OP(Rnn, Recurrent, OpCode::kRnn);

}  // namespace rondo
