#include "loaders/onnx/float_pair.h"

#include <cfloat>

namespace rondo::onnx {

using enum OpCode;

TensorId PairArithmetic::Plus(TensorId x, TensorId y) const {
  return x == kNone ? y : y == kNone ? x : Apply(kAdd, x, y);
}

TensorId PairArithmetic::Times(TensorId x, TensorId y) const {
  return x == kNone || y == kNone ? kNone : Apply(kMul, x, y);
}

TensorId PairArithmetic::Filled(TensorId like, float value) const {
  return Apply(kFill, b_.Dims(like), b_.Scalar(value));
}

TensorId PairArithmetic::LowOrZeros(FloatPair x) const {
  return x.low != kNone ? x.low : Filled(x.high, 0);
}

FloatPair PairArithmetic::WithSignOf(FloatPair x, FloatPair sign) const {
  const TensorId factor = b_.Op(kSign, {sign.high});
  return {Times(x.high, factor), Times(x.low, factor)};
}

// Beside an infinity the correction is not finite, and is dropped.
FloatPair PairArithmetic::Corrected(TensorId rough, TensorId correction) const {
  const TensorId finite = Apply(kLess, b_.Op(kAbs, {correction}), b_.Scalar(FLT_MAX));
  const auto if_finite = [&](TensorId x) { return b_.Op(kSelect, {finite, x, b_.Scalar(0)}); };
  const TensorId high = Plus(rough, if_finite(correction));
  return {high, if_finite(Apply(kSub, correction, Apply(kSub, high, rough)))};
}

FloatPair PairArithmetic::Neg(FloatPair x) const {
  return {b_.Op(kNeg, {x.high}), x.low == kNone ? kNone : b_.Op(kNeg, {x.low})};
}

// Knuth's two-sum: what each operand has lost is its difference from its share of the sum.
FloatPair PairArithmetic::Add(FloatPair x, FloatPair y) const {
  const TensorId sum = Plus(x.high, y.high);
  const TensorId of_y = Apply(kSub, sum, x.high);
  const TensorId of_x = Apply(kSub, sum, of_y);
  const TensorId lost = Plus(Apply(kSub, x.high, of_x), Apply(kSub, y.high, of_y));
  return Corrected(sum, Plus(lost, Plus(x.low, y.low)));
}

// Dekker's product: halves of 12 bits multiply exactly.
FloatPair PairArithmetic::Mul(FloatPair x, FloatPair y) const {
  const auto halves = [&](TensorId whole) {
    const TensorId shifted = Times(whole, b_.Scalar(0x1p12 + 1));
    const TensorId upper = Apply(kSub, shifted, Apply(kSub, shifted, whole));
    return FloatPair{upper, Apply(kSub, whole, upper)};
  };
  const FloatPair u = halves(x.high), v = halves(y.high);
  const TensorId product = Times(x.high, y.high);
  TensorId lost = Apply(kSub, Times(u.high, v.high), product);
  for (const TensorId term : {Times(u.high, v.low), Times(u.low, v.high), Times(u.low, v.low),
                              Times(x.high, y.low), Times(x.low, y.high)})
    lost = Plus(lost, term);
  return Corrected(product, lost);
}

FloatPair PairArithmetic::Div(FloatPair x, FloatPair y) const {
  const TensorId quotient = Apply(kDiv, x.high, y.high);
  return Corrected(quotient, Apply(kDiv, Sub(x, Mul({quotient}, y)).high, y.high));
}

FloatPair PairArithmetic::Sqrt(FloatPair x) const {
  const TensorId root = b_.Op(kSqrt, {x.high});
  return Corrected(root, Apply(kDiv, Sub(x, Mul({root}, {root})).high, Plus(root, root)));
}

FloatPair PairArithmetic::Floor(FloatPair x) const {
  const TensorId whole = b_.Op(kFloor, {x.high});
  if (x.low == kNone) return {whole};
  return Corrected(
      whole, b_.Op(kSelect, {Apply(kEqual, whole, x.high), b_.Op(kFloor, {x.low}), b_.Scalar(0)}));
}

FloatPair PairArithmetic::Reduce(const Node& node, FloatPair x) const {
  const TensorId axes = node.inputs[1];
  const auto reduced = [&](TensorId values) {
    return b_.Op(node.op == kMean ? kSum : node.op, {values, axes}, node.attributes);
  };
  const auto in_place = [&](OpCode op, TensorId values) {
    return b_.Op(op, {values, axes}, ReduceAttributes{true});
  };
  if (node.op == kReduceMax || node.op == kReduceMin) {
    if (x.low == kNone) return {node.outputs[0]};
    const TensorId is_chosen = Apply(kEqual, x.high, in_place(node.op, x.high));
    const TensorId never = b_.Scalar(node.op == kReduceMax ? -FLT_MAX : FLT_MAX);
    return Corrected(node.outputs[0], reduced(b_.Op(kSelect, {is_chosen, x.low, never})));
  }
  // Adding and taking away a bound on all partial sums rounds the terms to a grid on which they add
  // exactly. What that leaves of them is small.
  const TensorId half = in_place(kSum, b_.Op(kAbs, {x.high}));
  const TensorId bound =
      b_.Op(kSelect, {Apply(kLess, half, b_.Scalar(FLT_MAX / 4)), Plus(half, half), b_.Scalar(0)});
  const TensorId coarse = Apply(kSub, Plus(x.high, bound), bound);
  const FloatPair sum =
      Corrected(reduced(coarse), reduced(Plus(Apply(kSub, x.high, coarse), x.low)));
  return node.op == kMean ? Div(sum, {reduced(Filled(x.high, 1))}) : sum;
}

TensorId PairArithmetic::Log(FloatPair x) const {
  return Corrected(b_.Op(kLog, {x.high}), Apply(kDiv, LowOrZeros(x), x.high)).high;
}

TensorId PairArithmetic::Sin(FloatPair x) const {
  const TensorId low = LowOrZeros(x);
  return Plus(Times(b_.Op(kSin, {x.high}), b_.Op(kCos, {low})),
              Times(b_.Op(kCos, {x.high}), b_.Op(kSin, {low})));
}

TensorId PairArithmetic::Cos(FloatPair x) const {
  const TensorId low = LowOrZeros(x);
  return Apply(kSub, Times(b_.Op(kCos, {x.high}), b_.Op(kCos, {low})),
               Times(b_.Op(kSin, {x.high}), b_.Op(kSin, {low})));
}

Ids PairArithmetic::Comparable(FloatPair x, FloatPair y) const {
  const TensorId tied = Apply(kEqual, x.high, y.high);
  return {b_.Op(kSelect, {tied, LowOrZeros(x), x.high}),
          b_.Op(kSelect, {tied, LowOrZeros(y), y.high})};
}

}  // namespace rondo::onnx
