#include "passes/lower/step.h"

#include "passes/lower/nodes.h"

namespace rondo {

namespace In = RecurrentInput;

StepEmitter::StepEmitter(const Editor& editor, Emitter& emit, const Node& node, int features,
                         int units, bool as_convolutions)
    : editor_(editor),
      emit_(emit),
      op_(node.op),
      cell_(node.attributes.as<RecurrentAttributes>()),
      units_(units),
      as_convolutions_(as_convolutions) {
  // Matrices take all gates in one product and split it. Convolutions need no split.
  const int gates = GateCount(op_);
  for (int gate = 0; gate < gates; gate += of_x_.back().gates) {
    of_x_.push_back(
        Cut(node, In::kInputWeights, In::kInputBias, gate, as_convolutions ? 1 : gates, features));
  }
  const int direct = op_ == OpCode::kGru && !cell_.reset_after ? gates - 1 : gates;
  for (int gate = 0; gate < direct; gate += of_h_.back().gates) {
    of_h_.push_back(Cut(node, In::kRecurrentWeights, In::kRecurrentBias, gate,
                        as_convolutions ? 1 : direct, units));
  }
  if (direct < gates) {
    of_reset_h_ = {Cut(node, In::kRecurrentWeights, In::kRecurrentBias, direct, 1, units)};
  }
  for (int i = 0; i < std::ssize(peepholes_); ++i) {
    peepholes_[i] = TakeRows(editor_, emit_, node.input(In::kPeepholes), i * units,
                             as_convolutions ? Shape{1, 1, 1, units} : Shape{units});
  }
}

StepEmitter::Projection StepEmitter::Cut(const Node& node, int weights, int bias, int first_gate,
                                         int gates, int columns) {
  const int first = first_gate * units_;
  const int rows = gates * units_;
  const Shape shape = as_convolutions_ ? Shape{rows, 1, 1, columns} : Shape{rows, columns};
  return {gates, TakeRows(editor_, emit_, node.input(weights), first, shape),
          TakeRows(editor_, emit_, node.input(bias), first, {rows}),
          as_convolutions_ ? TakeRows(editor_, emit_, node.input(bias), first, {1, 1, 1, rows})
                           : kNone};
}

StepEmitter::Ids StepEmitter::Project(const std::vector<Projection>& projections, TensorId x) {
  Ids gates;
  for (const Projection& projection : projections) {
    const Ids inputs = {x, projection.weights, projection.bias};
    if (as_convolutions_) {
      gates.push_back(x == kNone ? projection.bias_alone : emit_.Op(OpCode::kConv, inputs));
      continue;
    }
    const TensorId all = emit_.Op(OpCode::kDense, inputs);
    gates = projection.gates == 1
                ? Ids{all}
                : emit_.Ops(OpCode::kSplit, {all}, projection.gates, AxisAttributes{1});
  }
  return gates;
}

StepState StepEmitter::Step(TensorId x, TensorId mask, const StepState& before) {
  const Ids from_x = Project(of_x_, x);
  StepState after;
  if (op_ == OpCode::kGru) {
    after = Gru(from_x, before.h);
  } else if (op_ == OpCode::kLstm) {
    after = Lstm(from_x, before);
  } else {
    after.h = Candidate(Add(from_x[0], Project(of_h_, before.h)[0]));
  }
  const bool repeats = cell_.masked_output == MaskedOutput::kPrevious;
  return {.h = Select(mask, after.h, before.h),
          .cell = Select(mask, after.cell, before.cell),
          .output = Select(mask, after.h, repeats ? before.output : kNone)};
}

StepState StepEmitter::Gru(const Ids& from_x, TensorId h) {
  const Ids from_h = Project(of_h_, h);
  const TensorId z = Gate(Add(from_x[0], from_h[0]));
  const TensorId r = Gate(Add(from_x[1], from_h[1]));
  // Even with h at zero, r scales the recurrent bias if it resets after the product.
  const TensorId recurrent =
      cell_.reset_after ? Mul(r, from_h[2]) : Project(of_reset_h_, Mul(r, h))[0];
  const TensorId n = Candidate(Add(from_x[2], recurrent));
  if (cell_.update_admits) {
    const TensorId admitted = Mul(z, n);
    return {.h = h == kNone ? admitted : Add(Mul(OneMinus(z), h), admitted)};
  }
  const TensorId kept = Mul(z, h);
  return {.h = Add(kept, Mul(OneMinus(z), n))};
}

StepState StepEmitter::Lstm(const Ids& from_x, const StepState& before) {
  const Ids from_h = Project(of_h_, before.h);
  const auto gate = [&](int index, TensorId peephole, TensorId cell) {
    const TensorId sum = Add(from_x[index], from_h[index]);
    return Gate(Add(sum, Mul(peephole, cell)));
  };
  TensorId i = gate(0, peepholes_[0], before.cell);
  TensorId f = gate(1, peepholes_[1], before.cell);
  if (cell_.coupling == GateCoupling::kForgetFromInput) f = OneMinus(i);
  if (cell_.coupling == GateCoupling::kInputFromForget) i = OneMinus(f);
  const TensorId kept = Mul(f, before.cell);
  const TensorId cell =
      Clip(Add(kept, Mul(i, Candidate(Add(from_x[2], from_h[2])))), cell_.cell_clip);
  const TensorId o = gate(3, peepholes_[2], cell);
  return {.h = Mul(o, Activate(cell_.output, cell)), .cell = cell};
}

TensorId StepEmitter::Activate(const Activation& activation, TensorId x) {
  const float alpha = activation.alpha;
  const float beta = activation.beta;
  const auto affine = [&] {
    const TensorId scaled = Mul(x, Scalar(alpha));
    return Add(scaled, Scalar(beta));
  };
  switch (activation.kind) {
    case ActivationKind::kLinear:
      break;
    case ActivationKind::kSigmoid:
      return emit_.Op(OpCode::kLogistic, {x});
    case ActivationKind::kTanh:
      return emit_.Op(OpCode::kTanh, {x});
    case ActivationKind::kRelu:
      return emit_.Op(OpCode::kRelu, {x});
    case ActivationKind::kHardSigmoid:
      return Clamp(affine(), 0, 1);
    case ActivationKind::kClamp:
      return Clamp(x, alpha, beta);
    case ActivationKind::kAffine:
      return affine();
    case ActivationKind::kLeakyRelu:
      return emit_.Op(OpCode::kLeakyRelu, {x}, LeakyReluAttributes{alpha});
    case ActivationKind::kThresholdedRelu:
      return Select(emit_.Op(OpCode::kGreater, {x, Scalar(alpha)}), x, kNone);
    case ActivationKind::kScaledTanh: {
      const TensorId tanh = emit_.Op(OpCode::kTanh, {Mul(x, Scalar(beta))});
      return Mul(tanh, Scalar(alpha));
    }
    case ActivationKind::kElu: {
      if (alpha == 1) return emit_.Op(OpCode::kElu, {x});
      const TensorId below = emit_.Op(OpCode::kElu, {emit_.Op(OpCode::kMinimum, {x, Scalar(0)})});
      const TensorId scaled = Mul(below, Scalar(alpha));
      return Add(emit_.Op(OpCode::kRelu, {x}), scaled);
    }
    case ActivationKind::kSoftsign: {
      const TensorId magnitude = emit_.Op(OpCode::kAbs, {x});
      return emit_.Op(OpCode::kDiv, {x, Add(magnitude, Scalar(1))});
    }
    case ActivationKind::kSoftplus:
      return emit_.Op(OpCode::kSoftplus, {x});
  }
  return x;
}

TensorId StepEmitter::Clip(TensorId x, float limit) {
  return limit > 0 ? Clamp(x, -limit, limit) : x;
}

TensorId StepEmitter::Clamp(TensorId x, float low, float high) {
  if (low == 0 && high == 6) return emit_.Op(OpCode::kRelu6, {x});
  const TensorId capped = emit_.Op(OpCode::kMinimum, {x, Scalar(high)});
  return low == 0 ? emit_.Op(OpCode::kRelu, {capped})
                  : emit_.Op(OpCode::kMaximum, {capped, Scalar(low)});
}

TensorId StepEmitter::OneMinus(TensorId x) {
  const TensorId one = Scalar(1);
  return as_convolutions_ ? Add(Mul(x, Scalar(-1)), one) : emit_.Op(OpCode::kSub, {one, x});
}

TensorId StepEmitter::Add(TensorId a, TensorId b) {
  if (a == kNone || b == kNone) return a == kNone ? b : a;
  return emit_.Op(OpCode::kAdd, {a, b});
}

TensorId StepEmitter::Mul(TensorId a, TensorId b) {
  return a == kNone || b == kNone ? kNone : emit_.Op(OpCode::kMul, {a, b});
}

TensorId StepEmitter::Select(TensorId mask, TensorId taken, TensorId otherwise) {
  if (mask == kNone || taken == kNone) return taken;
  return emit_.Op(OpCode::kSelect, {mask, taken, otherwise == kNone ? Scalar(0) : otherwise});
}

TensorId StepEmitter::Scalar(float value) {
  for (const auto& [known, id] : scalars_) {
    if (known == value) return id;
  }
  const Shape shape = as_convolutions_ ? Shape{1, 1, 1, 1} : Shape{};
  return scalars_.emplace_back(value, emit_.Constant(MakeConstant<float>(shape, {value}))).second;
}

}  // namespace rondo
