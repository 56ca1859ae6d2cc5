// Arithmetic on numbers that are the sum of two float32 tensors, which has about 46 bits. It rests
// on the rounding error of a sum or a product being a float32 that further float32 ops can find.

#ifndef RONDO_LOADERS_ONNX_FLOAT_PAIR_H_
#define RONDO_LOADERS_ONNX_FLOAT_PAIR_H_

#include "loaders/onnx/builder.h"

namespace rondo::onnx {

// `high` is the value rounded, and `low` the rest, in the same shape; kNone stands for zeros.
struct FloatPair {
  TensorId high = kNone;
  TensorId low = kNone;
};

class PairArithmetic {
 public:
  explicit PairArithmetic(Builder& b) : b_(b) {}

  TensorId LowOrZeros(FloatPair x) const;

  FloatPair Neg(FloatPair x) const;
  FloatPair Abs(FloatPair x) const { return WithSignOf(x, x); }
  FloatPair Add(FloatPair x, FloatPair y) const;
  FloatPair Sub(FloatPair x, FloatPair y) const { return Add(x, Neg(y)); }
  FloatPair Mul(FloatPair x, FloatPair y) const;
  FloatPair Div(FloatPair x, FloatPair y) const;
  FloatPair Sqrt(FloatPair x) const;
  FloatPair Floor(FloatPair x) const;
  FloatPair Trunc(FloatPair x) const { return WithSignOf(Floor(Abs(x)), x); }
  // `node` is the SUM, CUMSUM, MEAN, REDUCE_MAX or REDUCE_MIN of x.high.
  FloatPair Reduce(const Node& node, FloatPair x) const;

  // These take in all of x, and have float32's precision.
  TensorId Log(FloatPair x) const;
  TensorId Sin(FloatPair x) const;
  TensorId Cos(FloatPair x) const;
  // Two tensors that compare as x and y do.
  Ids Comparable(FloatPair x, FloatPair y) const;

 private:
  TensorId Apply(OpCode op, TensorId x, TensorId y) const { return b_.Op(op, {x, y}); }
  TensorId Plus(TensorId x, TensorId y) const;
  TensorId Times(TensorId x, TensorId y) const;
  TensorId Filled(TensorId like, float value) const;
  FloatPair WithSignOf(FloatPair x, FloatPair sign) const;
  FloatPair Corrected(TensorId rough, TensorId correction) const;

  Builder& b_;
};

}  // namespace rondo::onnx

#endif  // RONDO_LOADERS_ONNX_FLOAT_PAIR_H_
