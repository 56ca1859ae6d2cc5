// Reductions, and the normalisations and losses that are built on them.

#include <algorithm>

#include "loaders/onnx/node_reader.h"

namespace rondo::onnx {
namespace {

using enum OpCode;

// The axes from `first` on.
std::vector<int> TrailingAxes(int first, int rank) {
  std::vector<int> axes;
  for (int axis = first; axis < rank; ++axis) axes.push_back(axis);
  return axes;
}

struct Reduction {
  Reduction(Builder& b, NodeReader& node) : builder(b), keep_dims(node.Flag("keepdims", true)) {
    const int rank = b.Rank(node.Input(0));
    const TensorId listed = node.InputOrInts(1, "axes");
    if (listed != kNone) axes = node.Axes(listed, rank);
    if (!node.Flag("noop_with_empty_axes") && axes.empty()) axes = IdentityMap(rank);
  }

  TensorId operator()(OpCode op, TensorId x) const { return Apply(op, x, keep_dims); }
  TensorId Apply(OpCode op, TensorId x, bool keep) const {
    return axes.empty() ? x : builder.Op(op, {x, builder.Ints(axes)}, ReduceAttributes{keep});
  }

  Builder& builder;
  bool keep_dims;
  std::vector<int> axes;
};

template <OpCode op, OpCode on_bools = op>
Ids Reduce(Builder& b, NodeReader& node) {
  const TensorId x = node.Input(0);
  return {Reduction(b, node)(b.Type(x) == DType::kBool ? on_bools : op, x)};
}

// The sum of a function of each element.
template <OpCode op>
Ids SumOf(Builder& b, NodeReader& node) {
  return {Reduction(b, node)(kSum, b.Op(op, {node.Input(0)}))};
}

// A spectrum's magnitudes are an op of their own.
Ids ReduceL2(Builder& b, NodeReader& node) {
  const TensorId x = node.Input(0);
  const Reduction reduce(b, node);
  if (reduce.axes != std::vector{b.Rank(x) - 1} || !IsSpectrum(b, x))
    return {b.Op(kSqrt, {reduce(kSum, b.Op(kSquare, {x}))})};
  const TensorId y = b.Op(kComplexAbs, {x});
  return {reduce.keep_dims ? b.Unsqueeze(y, reduce.axes[0]) : y};
}

Ids ReduceLogSum(Builder& b, NodeReader& node) { return {b.Op(kLog, Reduce<kSum>(b, node))}; }

// The largest element is taken out first, so that the exponentials cannot overflow.
Ids ReduceLogSumExp(Builder& b, NodeReader& node) {
  const TensorId x = node.Input(0);
  const Reduction reduce(b, node);
  // It is kept finite, since an infinity less itself would be NaN.
  constexpr float kMost = 0x1.fffffep127F;
  const TensorId largest = b.Op(
      kMinimum,
      {b.Op(kMaximum, {reduce.Apply(kReduceMax, x, true), b.Scalar(-kMost)}), b.Scalar(kMost)});
  const TensorId sum = reduce.Apply(kSum, b.Op(kExp, {b.Op(kSub, {x, largest})}), true);
  const TensorId y = b.Op(kAdd, {b.Op(kLog, {sum}), largest});
  return {reduce.keep_dims ? y : b.Rearrange(y, SqueezeMap(b.Rank(y), reduce.axes))};
}

template <OpCode op>
Ids GlobalPool(Builder& b, NodeReader& node) {
  const TensorId x = node.Input(0);
  return {b.Op(op, {x, b.Ints(TrailingAxes(2, b.Rank(x)))}, ReduceAttributes{true})};
}

template <OpCode op>
Ids Arg(Builder& b, NodeReader& node) {
  const TensorId x = node.Input(0);
  const int axis = node.Axis(b.Rank(x), 0);
  const bool last = node.Flag("select_last_index");
  TensorId y = b.Op(op, {last ? b.Op(kReverse, {x, b.Ints({axis})}) : x}, ArgAttributes{axis});
  if (last) y = b.Op(kSub, {b.Op(kSub, {b.Dim(x, axis), b.Scalar(1, DType::kInt64)}), y});
  return {node.Flag("keepdims", true) ? b.Unsqueeze(y, axis) : y};
}

// Before opset 13, the axes from `axis` on count as one. ARG_MAX stands for Hardmax.
template <OpCode op>
Ids Softmax(Builder& b, NodeReader& node) {
  const auto along_last = [&](TensorId rows) {
    if (op != kArgMax) return b.Op(op, {rows});
    const TensorId best = b.Unsqueeze(b.Op(op, {rows}, ArgAttributes{-1}), b.Rank(rows) - 1);
    return b.Cast(b.Op(kEqual, {best, b.Iota(b.Dim(rows, -1))}), DType::kFloat32);
  };
  const TensorId x = node.Input(0);
  const int rank = b.Rank(x);
  const int axis = node.Axis(rank, node.opset() < 13 ? 1 : -1);
  if (node.opset() < 13 && axis < rank - 1) {
    const TensorId rows = b.Op(kReshape, {x, b.Concat({b.Dims(x, 0, axis), b.Longs({-1})})});
    return {b.Op(kReshape, {along_last(rows), b.Dims(x)})};
  }
  const TensorId y = along_last(b.Rearrange(x, MoveAxis(rank, axis, rank - 1)));
  return {b.Rearrange(y, MoveAxis(rank, rank - 1, axis))};
}

// A vector with an entry per channel, made to broadcast against x [N,C,...].
TensorId PerChannel(Builder& b, TensorId values, TensorId x) {
  if (b.Rank(values) != 1) Refuse(InvalidFile("its statistics, scale and bias must be vectors"));
  return b.Rearrange(values, AlongAxis(b.Rank(x), 1));
}

Ids BatchNormalization(Builder& b, NodeReader& node) {
  node.Disregard("momentum");
  node.ExpectInt("spatial", 1);
  node.ExpectInt("training_mode", 0);
  if (node.HasOutput(1)) Refuse(Unsupported("it is in training mode; export it for inference"));
  const TensorId x = node.Input(0);
  const TensorId variance = b.Op(kAdd, {node.Input(4), b.Scalar(node.Float("epsilon", 1e-5F))});
  const TensorId factor = b.Bake(b.Op(kDiv, {node.Input(1), b.Op(kSqrt, {variance})}));
  const TensorId offset = b.Bake(b.Op(kSub, {node.Input(2), b.Op(kMul, {node.Input(3), factor})}));
  return {b.Op(kAdd, {b.Op(kMul, {x, PerChannel(b, factor, x)}), PerChannel(b, offset, x)})};
}

// ONNX requires a scale, so exporters give a layer without one a constant of ones, and a shift of
// zeros. Training must leave those alone. A real parameter is known by its name.
std::pair<TensorId, TensorId> ScaleAndShift(Builder& b, TensorId scale, TensorId shift) {
  const Tensor& example = b.Example(scale);
  const bool zeros = shift == kNone || b.IsZeros(shift);
  const Node* fill = b.Producer(scale);
  bool ones = fill != nullptr && fill->op == kFill && b.ConstantFloat(fill->inputs[1]) == 1;
  if (zeros && b.IsStored(scale) && example.type == DType::kFloat32) {
    const std::span<const float> values = example.values<float>();
    const std::string& name = b.graph().tensors[scale].name;
    ones = std::count(values.begin(), values.end(), 1.0F) == std::ssize(values) &&
           !name.ends_with("weight") && !name.ends_with("gamma") && !name.ends_with("scale");
  }
  const bool shifts = shift != kNone && !(zeros && (ones || !b.IsStored(shift)));
  return {ones ? kNone : scale, shifts ? shift : kNone};
}

Ids InstanceNormalization(Builder& b, NodeReader& node) {
  const auto [scale, shift] = ScaleAndShift(b, node.Input(1), node.Input(2));
  return {b.Op(kInstanceNorm, {node.Input(0), scale, shift},
               NormAttributes{.axis = 1, .epsilon = node.Float("epsilon", 1e-5F)})};
}

// 1 / sqrt(mean(x^2) + epsilon), over the axes from `axis` on.
TensorId InverseRms(Builder& b, TensorId x, int axis, float epsilon) {
  const TensorId axes = b.Ints(TrailingAxes(axis, b.Rank(x)));
  const TensorId power = b.Op(kMean, {b.Op(kSquare, {x}), axes}, ReduceAttributes{true});
  return b.Op(kRsqrt, {b.Op(kAdd, {power, b.Scalar(epsilon)})});
}

// Whether the tensor has one element for each position of x's axes from `axis` on.
bool CoversAxes(Builder& b, TensorId values, TensorId x, int axis) {
  if (values == kNone) return true;
  const Shape shape = b.ExampleShape(values);
  const Shape whole = b.ExampleShape(x);
  const int count = whole.rank() - axis;
  return shape.rank() >= count && shape.rank() <= whole.rank() &&
         std::equal(whole.begin() + axis, whole.end(), shape.end() - count) &&
         Product(shape, 0, shape.rank() - count) == 1;
}

Ids LayerNormalization(Builder& b, NodeReader& node) {
  node.Disregard("stash_type");
  const TensorId x = node.Input(0);
  const NormAttributes norm{node.Axis(b.Rank(x), -1), node.Float("epsilon", 1e-5F)};
  const auto [scale, shift] = ScaleAndShift(b, node.Input(1), node.OptionalInput(2));
  TensorId y = kNone;
  if (CoversAxes(b, scale, x, norm.axis) && CoversAxes(b, shift, x, norm.axis)) {
    y = b.Op(kLayerNorm, {x, scale, shift}, norm);
  } else {
    y = b.Op(kLayerNorm, {x}, norm);
    if (scale != kNone) y = b.Op(kMul, {y, scale});
    if (shift != kNone) y = b.Op(kAdd, {y, shift});
  }
  if (!node.HasOutput(1) && !node.HasOutput(2)) return {y};
  const TensorId axes = b.Ints(TrailingAxes(norm.axis, b.Rank(x)));
  const TensorId mean = b.Op(kMean, {x, axes}, ReduceAttributes{true});
  return {y, mean, InverseRms(b, b.Op(kSub, {x, mean}), norm.axis, norm.epsilon)};
}

Ids RmsNormalization(Builder& b, NodeReader& node) {
  node.Disregard("stash_type");
  const TensorId x = node.Input(0);
  const TensorId factor = InverseRms(b, x, node.Axis(b.Rank(x), -1), node.Float("epsilon", 1e-5F));
  return {b.Op(kMul, {b.Op(kMul, {x, factor}), node.Input(1)})};
}

// The scale and the bias are per group before opset 21, and per channel from then on.
Ids GroupNormalization(Builder& b, NodeReader& node) {
  node.Disregard("stash_type");
  const TensorId x = node.Input(0);
  const TensorId grouped = b.Concat({b.Dims(x, 0, 1), b.Longs({node.Int("num_groups"), -1})});
  TensorId y = b.Op(kLayerNorm, {b.Op(kReshape, {x, grouped})},
                    NormAttributes{.axis = 2, .epsilon = node.Float("epsilon", 1e-5F)});
  if (node.opset() >= 21) y = b.Op(kReshape, {y, b.Dims(x)});
  y = b.Op(kAdd,
           {b.Op(kMul, {y, PerChannel(b, node.Input(1), y)}), PerChannel(b, node.Input(2), y)});
  return {node.opset() >= 21 ? y : b.Op(kReshape, {y, b.Dims(x)})};
}

Ids MeanVarianceNormalization(Builder& b, NodeReader& node) {
  const TensorId x = node.Input(0);
  std::vector<int> listed =
      node.Axes(b.Longs(node.Has("axes") ? node.Ints("axes") : Int64s{0, 2, 3}), b.Rank(x));
  const TensorId axes = b.Ints(listed.empty() ? IdentityMap(b.Rank(x)) : listed);
  const auto mean = [&](TensorId values) {
    return b.Op(kMean, {values, axes}, ReduceAttributes{true});
  };
  const TensorId centred = b.Op(kSub, {x, mean(x)});
  const TensorId deviation = b.Op(kSqrt, {mean(b.Op(kSquare, {centred}))});
  return {b.Op(kDiv, {centred, b.Op(kAdd, {deviation, b.Scalar(node.Float("epsilon", 1e-9F))})})};
}

// A vector of zeros stays as it is.
Ids LpNormalization(Builder& b, NodeReader& node) {
  const TensorId x = node.Input(0);
  const TensorId axes = b.Ints({node.Axis(b.Rank(x), -1)});
  const std::int64_t order = node.Int("p", 2);
  if (order != 1 && order != 2) Refuse(InvalidFile("p must be 1 or 2"));
  TensorId norm =
      b.Op(kSum, {b.Op(order == 1 ? kAbs : kSquare, {x}), axes}, ReduceAttributes{true});
  norm = b.Op(kMaximum, {norm, b.Scalar(0x1p-126)});
  return {b.Op(kDiv, {x, order == 1 ? norm : b.Op(kSqrt, {norm})})};
}

// The same labels, but a negative one fails the run, where GATHER would count it from the end. No
// op asserts, so a lookup goes out of range, and its name tells why.
TensorId RefuseNegative(Builder& b, TensorId labels) {
  const DType type = b.Type(labels);
  const TensorId negative = b.Cast(b.Op(kLess, {labels, b.Scalar(0, type)}), type);
  const TensorId zeros = b.Op(kGather, {b.Cast(b.Longs({0}), type), negative});
  b.graph().tensors[zeros].name = "a negative label must be ignore_index";
  return b.Op(kAdd, {labels, zeros});
}

// -weights[label] x[label] for log probabilities x [N,...,C], or 0 where the label is ignored. The
// mean divides by the sum of those weights.
TensorId LossOfLabels(Builder& b, NodeReader& node, TensorId x) {
  TensorId labels = node.Input(1);
  const int rank = b.Rank(labels);
  if (b.Rank(x) != rank + 1) Refuse(InvalidFile("its labels must have one axis fewer than x"));
  const DType type = b.Type(labels);
  const TensorId ignored = b.Cast(b.Longs({node.Int("ignore_index", INT32_MIN)}), type);
  const TensorId counts = b.Op(kNotEqual, {labels, ignored});
  labels = RefuseNegative(b, b.Op(kSelect, {counts, labels, b.Scalar(0, type)}));
  const auto masked = [&](TensorId values) { return b.Op(kSelect, {counts, values, b.Scalar(0)}); };
  const TensorId table = node.OptionalInput(2);
  const TensorId weights = masked(table == kNone ? b.Scalar(1) : b.Op(kGather, {table, labels}));
  const TensorId chosen = b.Op(kGather, {x, labels}, GatherAttributes{rank, rank});
  const TensorId losses = b.Op(kMul, {masked(b.Op(kNeg, {chosen})), weights});

  const auto sum = [&](TensorId values) {
    return b.Op(kSum, {values, b.Ints(IdentityMap(rank))}, ReduceAttributes{false});
  };
  const std::string reduction = node.String("reduction", "mean");
  if (reduction == "none") return losses;
  if (reduction == "sum") return sum(losses);
  if (reduction != "mean") Refuse(InvalidFile("the reduction '%s' is unknown", reduction.c_str()));
  return b.Op(kDiv, {sum(losses), sum(weights)});
}

TensorId ClassesLast(Builder& b, TensorId x) {
  if (b.Rank(x) < 2) Refuse(InvalidFile("its scores must be [N,C,...]"));
  return b.Rearrange(x, MoveAxis(b.Rank(x), 1, b.Rank(x) - 1));
}

Ids NegativeLogLikelihoodLoss(Builder& b, NodeReader& node) {
  return {LossOfLabels(b, node, ClassesLast(b, node.Input(0)))};
}

Ids SoftmaxCrossEntropyLoss(Builder& b, NodeReader& node) {
  const TensorId x = b.Op(kLogSoftmax, {ClassesLast(b, node.Input(0))});
  const TensorId loss = LossOfLabels(b, node, x);
  if (!node.HasOutput(1)) return {loss};
  return {loss, b.Rearrange(x, MoveAxis(b.Rank(x), b.Rank(x) - 1, 1))};
}

constexpr Translation kReductionTranslations[] = {
    {"ArgMax", 1, &Arg<kArgMax>},
    {"ArgMin", 1, &Arg<kArgMin>},
    {"BatchNormalization", 5, &BatchNormalization},
    {"GlobalAveragePool", 1, &GlobalPool<kMean>},
    {"GlobalMaxPool", 1, &GlobalPool<kReduceMax>},
    {"GroupNormalization", 3, &GroupNormalization},
    {"Hardmax", 1, &Softmax<kArgMax>},
    {"InstanceNormalization", 3, &InstanceNormalization},
    {"LayerNormalization", 3, &LayerNormalization},
    {"LogSoftmax", 1, &Softmax<kLogSoftmax>},
    {"LpNormalization", 1, &LpNormalization},
    {"MeanVarianceNormalization", 1, &MeanVarianceNormalization},
    {"NegativeLogLikelihoodLoss", 3, &NegativeLogLikelihoodLoss},
    {"RMSNormalization", 2, &RmsNormalization},
    {"ReduceL1", 2, &SumOf<kAbs>},
    {"ReduceL2", 2, &ReduceL2},
    {"ReduceLogSum", 2, &ReduceLogSum},
    {"ReduceLogSumExp", 2, &ReduceLogSumExp},
    {"ReduceMax", 2, &Reduce<kReduceMax, kReduceAny>},
    {"ReduceMean", 2, &Reduce<kMean>},
    {"ReduceMin", 2, &Reduce<kReduceMin, kReduceAll>},
    {"ReduceProd", 2, &Reduce<kReduceProd>},
    {"ReduceSum", 2, &Reduce<kSum>},
    {"ReduceSumSquare", 2, &SumOf<kSquare>},
    {"Softmax", 1, &Softmax<kSoftmax>},
    {"SoftmaxCrossEntropyLoss", 3, &SoftmaxCrossEntropyLoss},
};

}  // namespace

std::span<const Translation> ReductionTranslations() { return kReductionTranslations; }

}  // namespace rondo::onnx
