#include "ops/quantized/layer.h"

#if RONDO_COMPILER
#include "ops/common/loop_nest.h"
#include "ops/op_code.h"

namespace rondo::quantized {

bool Layer::Suits(const NodeView& node, int axis) {
  const Codes codes = Codes::Of(node.input(kX));
  return (!codes.is_wide() || codes.zero == 0) && AreWeightCodes(node.input(kWeights), axis) &&
         (!node.has_input(kBias) || IsIndex(node.input(kBias).type));
}

void Layer::Prepare(PrepareContext& context) {
  const Codes codes = Codes::Of(context.input(kX));
  x = codes.format();
  weights = Codes::Of(context.input(kWeights)).format();
  wide_bias = context.has_input(kBias) && context.input(kBias).type == DType::kInt64;
  wide_sums = x.is_wide() && (wide_bias || !context.has_input(kBias));
  const float result_scale = sink.Prepare(context).scale;
  const std::vector<float>& scales = context.input(kWeights).quantization->scales;
  // The reference kernels that know only one scale round the product to float.
  const bool rounds =
      scales.size() == 1 && (context.op() == OpCode::kDense || context.op() == OpCode::kMatMul ||
                             codes.type == DType::kUInt8);
  std::vector<Multiplier> list;
  for (const double scale : scales) {
    const double product = codes.scale * scale;
    list.push_back(Multiplier::Of((rounds ? codes.scale * scales[0] : product) / result_scale));
  }
  multipliers = Multipliers::Of(context, list);
}

int Layer::TakeCalls(PrepareContext& context) {
  const bool all =
      !context.per_call(kWeights) && !context.per_call(kBias) && TryTakeAllCalls(context);
  return all ? context.max_calls() : 1;
}

void ProductLayer::Prepare(PrepareContext& context, int groups, int group_outputs, int depth,
                           std::int64_t rows, bool packs) {
  layer.Prepare(context);
  fits = AreSymmetric(context.input(Layer::kWeights)) &&
         SumsFit(Codes::Of(context.input(Layer::kX)), depth);
  matrices = {{group_outputs, depth}, Layer::kWeights, 0, groups};
  if (fits && packs) matrices = Matrices::Of(context, Layer::kWeights, matrices.matrix, 0, groups);
  const std::size_t row_bytes =
      matrices.matrix.sums_stride() * (fits ? sizeof(std::int32_t) : sizeof(std::int64_t));
  rows_at_once = RowsAtOnce(context, rows, static_cast<std::int64_t>(row_bytes) + 2 * depth);
  operands = matrices.AddOperands(context, rows_at_once);
  sums = context.AddBuffer(BufferKind::kScratch, SaturatingMultiply(row_bytes, rows_at_once));
}

}  // namespace rondo::quantized
#endif  // RONDO_COMPILER
