// The functions of one number that we have no op for, spelled so that they keep their relative
// precision near 0, their limits, and their gradients.

#include "loaders/onnx/node_reader.h"

namespace rondo::onnx {
namespace {

using enum OpCode;

TensorId OnePlus(Builder& b, TensorId x) { return b.Op(kAdd, {x, b.Scalar(1)}); }
TensorId OneMinus(Builder& b, TensorId x) { return b.Op(kSub, {b.Scalar(1), x}); }
TensorId Halved(Builder& b, TensorId x) { return b.Op(kMul, {x, b.Scalar(0.5)}); }

// log(1 + x), and to first order what rounding 1 + x has lost. That is 0 at the ends of the
// clamp, beyond which it does not matter and could be NaN.
TensorId Log1pOf(Builder& b, TensorId x) {
  const TensorId small = b.Op(kMinimum, {b.Op(kMaximum, {x, b.Scalar(-0.5)}), b.Scalar(1)});
  const TensorId sum = OnePlus(b, small);
  const TensorId lost = b.Op(kAdd, {small, OneMinus(b, sum)});
  return b.Op(kAdd, {b.Op(kLog, {OnePlus(b, x)}), b.Op(kDiv, {lost, sum})});
}

// e^x - 1 = tanh(x / 2) (e^x + 1)
TensorId Expm1Of(Builder& b, TensorId x) {
  return b.Op(kMul, {b.Op(kTanh, {Halved(b, x)}), OnePlus(b, b.Op(kExp, {x}))});
}

TensorId AtanOf(Builder& b, TensorId x) { return b.Op(kAtan2, {x, b.Scalar(1)}); }

TensorId AsinOf(Builder& b, TensorId x) {
  const TensorId cosine = b.Op(kSqrt, {b.Op(kMul, {OneMinus(b, x), OnePlus(b, x)})});
  return AtanOf(b, b.Op(kDiv, {x, cosine}));
}

TensorId AcosOf(Builder& b, TensorId x) {
  const TensorId half = AtanOf(b, b.Op(kSqrt, {b.Op(kDiv, {OneMinus(b, x), OnePlus(b, x)})}));
  return b.Op(kMul, {half, b.Scalar(2)});
}

TensorId CoshOf(Builder& b, TensorId x) {
  return Halved(b, b.Op(kAdd, {b.Op(kExp, {x}), b.Op(kExp, {b.Op(kNeg, {x})})}));
}

TensorId SinhOf(Builder& b, TensorId x) { return b.Op(kMul, {b.Op(kTanh, {x}), CoshOf(b, x)}); }

TensorId AtanhOf(Builder& b, TensorId x) {
  return Halved(b, b.Op(kSub, {Log1pOf(b, x), Log1pOf(b, b.Op(kNeg, {x}))}));
}

// Above this, asinh and acosh grow as the logarithm does, and their formulas would overflow.
constexpr double kLogarithmicFrom = 0x1p60;

TensorId PlusLogOfExcess(Builder& b, TensorId y, TensorId x) {
  const TensorId excess =
      b.Op(kMaximum, {b.Op(kMul, {x, b.Scalar(1 / kLogarithmicFrom)}), b.Scalar(1)});
  return b.Op(kAdd, {y, b.Op(kLog, {excess})});
}

// For a = |x|, log1p(a (1 + a / (1 + sqrt(1 + a^2)))).
TensorId AsinhOf(Builder& b, TensorId x) {
  const TensorId sign = b.Op(kSelect, {b.Op(kLess, {x, b.Scalar(0)}), b.Scalar(-1), b.Scalar(1)});
  const TensorId size = b.Op(kMul, {x, sign});
  const TensorId held = b.Op(kMinimum, {size, b.Scalar(kLogarithmicFrom)});
  const TensorId root = b.Op(kSqrt, {OnePlus(b, b.Op(kSquare, {held}))});
  const TensorId factor = OnePlus(b, b.Op(kDiv, {held, OnePlus(b, root)}));
  return b.Op(kMul, {PlusLogOfExcess(b, Log1pOf(b, b.Op(kMul, {held, factor})), size), sign});
}

TensorId AcoshOf(Builder& b, TensorId x) {
  const TensorId held = b.Op(kMinimum, {x, b.Scalar(kLogarithmicFrom)});
  const TensorId above = b.Op(kSub, {held, b.Scalar(1)});
  const TensorId root = b.Op(kMul, {b.Op(kSqrt, {above}), b.Op(kSqrt, {OnePlus(b, held)})});
  return PlusLogOfExcess(b, Log1pOf(b, b.Op(kAdd, {above, root})), x);
}

template <TensorId (*spell)(Builder&, TensorId)>
Ids Spelled(Builder& b, NodeReader& node) {
  return {spell(b, node.Input(0))};
}

constexpr Translation kTranscendentalTranslations[] = {
    {"Acos", 1, &Spelled<AcosOf>},   {"Acosh", 1, &Spelled<AcoshOf>},
    {"Asin", 1, &Spelled<AsinOf>},   {"Asinh", 1, &Spelled<AsinhOf>},
    {"Atan", 1, &Spelled<AtanOf>},   {"Atanh", 1, &Spelled<AtanhOf>},
    {"Cosh", 1, &Spelled<CoshOf>},   {"Expm1", 1, &Spelled<Expm1Of>},
    {"Log1p", 1, &Spelled<Log1pOf>}, {"Sinh", 1, &Spelled<SinhOf>},
};

}  // namespace

std::span<const Translation> TranscendentalTranslations() { return kTranscendentalTranslations; }

}  // namespace rondo::onnx
