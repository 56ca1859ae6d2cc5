// The ops without state that TFLite lacks, in terms of those that it has.

#include <limits>
#include <numeric>

#include "ops/elementwise/fake_quant.h"
#include "passes/lower/lower.h"
#include "passes/lower/nodes.h"

namespace rondo {
namespace {

using Ids = std::vector<TensorId>;

constexpr int kMaxSquaredDifferenceRank = 4;

TensorId LowerNorm(const Node& node, Editor& emit) {
  const auto norm = node.attributes.as<NormAttributes>();
  const TensorId x = node.inputs[0];
  const Shape shape = emit.graph().tensors[x].shape;
  const int axis = norm.axis < 0 ? norm.axis + shape.rank() : norm.axis;
  const bool by_layer = node.op == OpCode::kLayerNorm;
  std::vector<int> reduced;
  Shape weights;  // Lines up with x from `axis` on.
  for (int i = 0; i < shape.rank(); ++i) {
    if (by_layer ? i >= axis : i > 0 && i != axis) reduced.push_back(i);
    if (i >= axis) weights.push_back(by_layer || i == axis ? shape[i] : 1);
  }

  const TensorId axes = emit.Ints(reduced);
  const auto mean = [&](TensorId id) {
    return emit.Op(OpCode::kMean, {id, axes}, ReduceAttributes{true});
  };
  const TensorId centred = emit.Op(OpCode::kSub, {x, mean(x)});
  const TensorId variance = mean(emit.Op(OpCode::kSquare, {centred}));
  const TensorId epsilon = emit.Float(norm.epsilon);
  TensorId y = kNone;
  if (norm.epsilon_outside_root) {
    const TensorId deviation = emit.Op(OpCode::kSqrt, {variance});
    y = emit.Op(OpCode::kDiv, {centred, emit.Op(OpCode::kAdd, {deviation, epsilon})});
  } else {
    const TensorId padded = emit.Op(OpCode::kAdd, {variance, epsilon});
    y = emit.Op(OpCode::kMul, {centred, emit.Op(OpCode::kRsqrt, {padded})});
  }
  for (const int input : {1, 2}) {
    TensorId operand = node.input(input);
    if (operand == kNone) continue;
    if (emit.graph().tensors[operand].shape.size() > 1) {
      operand = TakeRows(emit, emit, operand, 0, weights);
    }
    y = emit.Op(input == 1 ? OpCode::kMul : OpCode::kAdd, {y, operand});
  }
  return y;
}

// max(x, 0) + log(1 + exp(-|x|)), which cannot overflow.
TensorId LowerSoftplus(TensorId x, Emitter& emit) {
  const TensorId decay =
      emit.Op(OpCode::kExp, {emit.Op(OpCode::kNeg, {emit.Op(OpCode::kAbs, {x})})});
  const TensorId rest = emit.Op(OpCode::kLog, {emit.Op(OpCode::kAdd, {decay, emit.Float(1)})});
  return emit.Op(OpCode::kAdd, {emit.Op(OpCode::kRelu, {x}), rest});
}

// Abramowitz and Stegun's formula 7.1.26, whose error is about that of float32:
//   erf(x) = sign(x) (1 - polynomial(t) exp(-x^2)),  t = 1 / (1 + p |x|)
TensorId LowerErf(TensorId x, Emitter& emit) {
  constexpr float kP = 0.3275911F;
  constexpr float kHighestCoefficient = 1.061405429F;
  constexpr float kLowerCoefficients[] = {-1.453152027F, 1.421413741F, -0.284496736F, 0.254829592F};
  const TensorId one = emit.Float(1);
  const TensorId scaled = emit.Op(OpCode::kMul, {emit.Op(OpCode::kAbs, {x}), emit.Float(kP)});
  const TensorId t = emit.Op(OpCode::kDiv, {one, emit.Op(OpCode::kAdd, {scaled, one})});
  TensorId polynomial = emit.Op(OpCode::kMul, {t, emit.Float(kHighestCoefficient)});
  for (const float coefficient : kLowerCoefficients) {
    const TensorId sum = emit.Op(OpCode::kAdd, {polynomial, emit.Float(coefficient)});
    polynomial = emit.Op(OpCode::kMul, {sum, t});
  }
  const TensorId bell =
      emit.Op(OpCode::kExp, {emit.Op(OpCode::kNeg, {emit.Op(OpCode::kSquare, {x})})});
  const TensorId magnitude =
      emit.Op(OpCode::kSub, {one, emit.Op(OpCode::kMul, {polynomial, bell})});
  return emit.Op(OpCode::kMul, {emit.Op(OpCode::kSign, {x}), magnitude});
}

// scale clamp(round(x / scale), lowest, highest)
TensorId RoundToSteps(TensorId x, TensorId scale, TensorId lowest, TensorId highest,
                      Emitter& emit) {
  const TensorId steps = emit.Op(OpCode::kRound, {emit.Op(OpCode::kDiv, {x, scale})});
  const TensorId held =
      emit.Op(OpCode::kMinimum, {emit.Op(OpCode::kMaximum, {steps, lowest}), highest});
  return emit.Op(OpCode::kMul, {held, scale});
}

TensorId LowerFakeQuant(const Node& node, Emitter& emit) {
  const auto grid = node.attributes.as<GridAttributes>();
  const TensorId scale = emit.Float(grid.scale);
  const TensorId lowest = emit.Float(static_cast<float>(grid.lowest - grid.zero_point));
  const TensorId highest = emit.Float(static_cast<float>(grid.highest - grid.zero_point));
  return RoundToSteps(node.inputs[0], scale, lowest, highest, emit);
}

TensorId LowerDynamicFakeQuant(TensorId x, Emitter& emit) {
  std::vector<int> all(emit.graph().tensors[x].shape.rank());
  std::iota(all.begin(), all.end(), 0);
  const TensorId axes = emit.Ints(all);
  const TensorId zero = emit.Float(0);
  const TensorId span = emit.Float(255);
  const TensorId low = emit.Op(OpCode::kMinimum, {emit.Op(OpCode::kReduceMin, {x, axes}), zero});
  const TensorId high = emit.Op(OpCode::kMaximum, {emit.Op(OpCode::kReduceMax, {x, axes}), zero});
  const TensorId step = emit.Op(OpCode::kDiv, {emit.Op(OpCode::kSub, {high, low}), span});
  const TensorId scale =
      emit.Op(OpCode::kMaximum, {step, emit.Float(std::numeric_limits<float>::min())});
  const TensorId lowest = emit.Op(OpCode::kRound, {emit.Op(OpCode::kDiv, {low, scale})});
  return RoundToSteps(x, scale, lowest, emit.Op(OpCode::kAdd, {lowest, span}), emit);
}

// The builtin does not broadcast.
Ids LowerAtan2(const Node& node, Emitter& emit) {
  const auto rank = [&](TensorId id) { return emit.graph().tensors[id].shape.rank(); };
  if (rank(node.inputs[1]) > 0 || rank(node.inputs[0]) == 0) return {};
  const TensorId dims = emit.Op(OpCode::kShape, {node.inputs[0]});
  return {
      emit.Op(OpCode::kAtan2, {node.inputs[0], emit.Op(OpCode::kFill, {dims, node.inputs[1]})})};
}

}  // namespace

Status LowerToStandardOps(Graph& graph) {
  RONDO_TRY(LowerTransforms(graph));
  return LowerNodes(graph, [&](const Node& node, Editor& emit) -> Result<Ids> {
    if (node.output(0) == kNone || graph.tensors[node.outputs[0]].type != DType::kFloat32) {
      return Ids();
    }
    switch (node.op) {
      case OpCode::kInstanceNorm:
      case OpCode::kLayerNorm:
        return Ids{LowerNorm(node, emit)};
      case OpCode::kSoftplus:
        return Ids{LowerSoftplus(node.inputs[0], emit)};
      case OpCode::kErf:
        return Ids{LowerErf(node.inputs[0], emit)};
      case OpCode::kFakeQuant:
        return Ids{LowerFakeQuant(node, emit)};
      case OpCode::kDynamicFakeQuant:
        return Ids{LowerDynamicFakeQuant(node.inputs[0], emit)};
      case OpCode::kAtan2:
        return LowerAtan2(node, emit);
      case OpCode::kSquaredDifference:
        if (graph.tensors[node.outputs[0]].shape.rank() <= kMaxSquaredDifferenceRank) return Ids();
        return Ids{emit.Op(OpCode::kSquare, {emit.Op(OpCode::kSub, node.inputs)})};
      default:
        return Ids();
    }
  });
}

}  // namespace rondo
