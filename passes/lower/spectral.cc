// Fourier transforms for TFLite, which has no STFT, and one DFT: that of reals, in a power of two.

#include <algorithm>
#include <bit>
#include <numbers>
#include <optional>

#include "passes/lower/lower.h"
#include "passes/lower/nodes.h"

namespace rondo {
namespace {

// The length of the node's transform, if it is the same at all sizes.
std::optional<int> FixedLength(const Graph& graph, const Node& node) {
  const bool slides = node.op == OpCode::kStft;
  if (const TensorId given = node.input(slides ? 3 : 1); given != kNone) {
    if (!graph.tensors[given].is_constant()) return std::nullopt;
    return static_cast<int>(IntsOf(graph.tensors[given])[0]);
  }
  const bool windowed = node.input(2) != kNone;
  const Tensor& source = graph.tensors[node.inputs[windowed ? 2 : 0]];
  const int axis = windowed ? 0 : source.shape.rank() - 2;
  if (source.is_dynamic(axis)) return std::nullopt;
  const auto form = node.attributes.as<DftAttributes>();
  return form.onesided && form.inverse ? 2 * (source.shape[axis] - 1) : source.shape[axis];
}

TensorId CountTo(Emitter& emit, TensorId limit, int step = 1) {
  return emit.Op(OpCode::kRange, {emit.Int(0), limit, emit.Int(step)});
}

// Gathers the frames, and gives them to a DFT.
TensorId LowerStft(const Node& node, int length, int step, Emitter& emit) {
  const TensorId x = node.inputs[0];
  TensorId limit = emit.Int(emit.graph().tensors[x].shape[1] - length + 1);
  if (emit.graph().tensors[x].is_dynamic(1)) {
    const TensorId samples = emit.Op(OpCode::kGather, {emit.Op(OpCode::kShape, {x}), emit.Int(1)});
    limit = emit.Op(OpCode::kSub, {samples, emit.Int(length - 1)});
  }
  const TensorId starts = emit.ExpandDims(CountTo(emit, limit, step), 1);
  const TensorId positions = emit.Op(OpCode::kAdd, {starts, CountTo(emit, emit.Int(length))});
  TensorId frames = emit.Op(OpCode::kGather, {x, positions}, GatherAttributes{.axis = 1});
  if (node.input(2) != kNone)
    frames = emit.Op(OpCode::kMul, {frames, emit.ExpandDims(node.inputs[2], 1)});
  return emit.Op(OpCode::kDft, {frames, emit.Int(length)}, node.attributes);
}

// A product with the transform's matrix. That is computed in the file: stored, it would be large,
// and would come back as weights to train. From part c of position n to part d of position k it is
//   scale[n] cos(sign 2 pi k n / N + (c - d) pi / 2)
// Returns kNone if it would be too large.
TensorId LowerDftToProduct(const Node& node, int length, Emitter& emit) {
  constexpr std::int64_t kLargestMatrix = 1 << 26;
  const auto [inverse, onesided] = node.attributes.as<DftAttributes>();
  TensorId x = node.inputs[0];
  const Shape from = emit.graph().tensors[x].shape;
  const Shape to = emit.graph().tensors[node.outputs[0]].shape;
  const int axis = from.rank() - 2, bins = to[axis];
  const int taken = std::min(from[axis], onesided && inverse ? length / 2 + 1 : length);
  if (emit.graph().tensors[x].is_dynamic(axis) || taken == 0 ||
      std::int64_t{bins} * to.back() * taken * from.back() > kLargestMatrix)
    return kNone;

  std::vector<float> phases, scales;
  for (int d = 0; d < to.back(); ++d) {
    for (int c = 0; c < from.back(); ++c)
      phases.push_back(static_cast<float>(c - d) * std::numbers::pi_v<float> / 2);
  }
  for (int n = 0; n < taken; ++n)
    scales.push_back((onesided && n > 0 && 2 * n < length ? 2.0F : 1.0F) /
                     static_cast<float>(length));
  const TensorId products =
      emit.Op(OpCode::kMul, {emit.Reshape(CountTo(emit, emit.Int(bins)), {bins, 1, 1, 1}),
                             emit.Reshape(CountTo(emit, emit.Int(taken)), {taken, 1})});
  const TensorId steps =
      emit.Op(OpCode::kCast, {emit.Op(OpCode::kFloorMod, {products, emit.Int(length)})},
              TypeAttributes{DType::kFloat32});
  const auto step = static_cast<float>((inverse ? 2 : -2) * std::numbers::pi / length);
  const TensorId angles =
      emit.Op(OpCode::kAdd, {emit.Op(OpCode::kMul, {steps, emit.Float(step)}),
                             emit.Constant(MakeConstant({to.back(), 1, from.back()}, phases))});
  TensorId matrix = emit.Op(OpCode::kCos, {angles});
  if (inverse)
    matrix = emit.Op(OpCode::kMul, {matrix, emit.Constant(MakeConstant({taken, 1}, scales))});

  std::vector<int> sizes(from.rank(), -1);
  sizes[axis] = taken;
  if (taken < from[axis])
    x = emit.Op(OpCode::kSlice, {x, emit.Ints(std::vector<int>(from.rank())), emit.Ints(sizes)});
  const TensorId y =
      emit.Op(OpCode::kDense, {x, emit.Reshape(matrix, {bins * to.back(), taken * from.back()})},
              DenseAttributes{false});
  if (emit.graph().tensors[node.inputs[0]].dynamic_axes == 0)
    return emit.Reshape(y, {to.begin(), to.end()});
  const TensorId outer =
      emit.Op(OpCode::kSlice, {emit.Op(OpCode::kShape, {x}), emit.Ints({0}), emit.Ints({axis})});
  return emit.Op(OpCode::kReshape,
                 {y, emit.Op(OpCode::kConcat, {outer, emit.Ints({bins, to.back()})})});
}

}  // namespace

Status LowerTransforms(Graph& graph) {
  for (const OpCode op : {OpCode::kStft, OpCode::kDft}) {
    RONDO_TRY(LowerNodes(graph, [&](const Node& node, Editor& emit) {
      std::vector<TensorId> none;
      const std::optional<int> length = node.op == op ? FixedLength(graph, node) : std::nullopt;
      if (!length) return none;
      if (op == OpCode::kStft) {
        if (!graph.tensors[node.inputs[1]].is_constant()) return none;
        const auto step = static_cast<int>(IntsOf(graph.tensors[node.inputs[1]])[0]);
        return std::vector{LowerStft(node, *length, step, emit)};
      }
      const auto form = node.attributes.as<DftAttributes>();
      if (form.onesided && !form.inverse && *length >= 2 &&
          std::has_single_bit(static_cast<unsigned>(*length)))
        return std::vector{emit.Op(op, {node.inputs[0], emit.Int(*length)}, form)};
      const TensorId y = LowerDftToProduct(node, *length, emit);
      return y == kNone ? none : std::vector{y};
    }));
  }
  return {};
}

}  // namespace rondo
