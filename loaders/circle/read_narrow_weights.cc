// Integer weights of layers that compute in float: the inverse of write/narrow_weights.cc.

#include <algorithm>
#include <cmath>
#include <utility>

#include "loaders/circle/subgraph_reader.h"

namespace rondo::circle {
namespace {

bool IsAllZeroBytes(const Tensor& tensor) {
  const std::span<const std::byte> bytes = tensor.data.view();
  return tensor.is_constant() &&
         std::count(bytes.begin(), bytes.end(), std::byte{0}) == std::ssize(bytes);
}

}  // namespace

void SubgraphReader::NoteHybridWeights(Code code, TensorId weights) {
  if (weights == kNone) return;
  Tensor& codes = tensor(weights);
  if (!codes.is_constant() || SizeOf(codes.type) != 1 || codes.quantization == nullptr ||
      codes.quantization->zero_points[0] != 0) {
    return;
  }
  codes.type = DType::kInt8;  // Early converters stored signed weights under the type uint8.
  // A lookup has no input to round, and ONE's runtimes widen the weights instead.
  if (code == Code::kEmbeddingLookup || file_.graph.file.format != FileFormat::kTflite) return;
  const bool convolves =
      code == Code::kConv || code == Code::kDepthwiseConv || code == Code::kTransposeConv;
  const InputRounding rounding = convolves ? RoundingOfConvolution(code, *codes.quantization)
                                 : options_.asymmetric_inputs ? InputRounding::kAsymmetric
                                                              : InputRounding::kSymmetric;
  if (codes.quantization->input_rounding != InputRounding::kExact) return;
  auto hybrid = std::make_shared<Quantization>(*codes.quantization);
  hybrid->input_rounding = rounding;
  codes.quantization = std::move(hybrid);
}

// Widens the narrow weights, operand 1, of a layer that computes in float.
void SubgraphReader::DequantizeWeights(Code code) {
  const TensorId weights = node_.input(1);
  if (weights == kNone || tensor(weights).type == DType::kFloat32) return;
  TensorId& wide = slots_[operator_->inputs()->Get(1)].dequantized;
  if (wide == kNone) {
    NoteHybridWeights(code, weights);
    wide = emit_.Op(OpCode::kDequantize, {weights});
  }
  node_.inputs[1] = wide;
}

// A MUL by one constant per channel, of codes that were widened with a scale of 1 or of a layer's
// products with them, gives those codes their scales. What it stood on stays for other readers.
Status SubgraphReader::AbsorbScales() {
  if (node_.inputs.size() != 2 || node_.inputs[1] == kNone) return {};
  const Shape shape = tensor(node_.inputs[1]).shape;
  if (const TensorId codes = slots_[operator_->inputs()->Get(0)].codes; codes != kNone) {
    RONDO_ASSIGN(const TensorId scaled,
                 WithScales(codes, tensor(codes).shape.rank() - shape.rank()));
    if (scaled != kNone) node_ = {OpCode::kDequantize, {scaled}, node_.outputs};
    return {};
  }

  if (shape.rank() != 1 || block_.nodes.empty() || Length(previous_operator_->inputs()) < 2 ||
      previous_operator_->inputs()->Get(1) < 0) {
    return {};
  }
  const Slot& weights = slots_[previous_operator_->inputs()->Get(1)];
  if (weights.codes == kNone) return {};
  Node layer = block_.nodes.back();
  const bool depthwise = layer.op == OpCode::kDepthwiseConv;
  if ((layer.op != OpCode::kDense && layer.op != OpCode::kConv && !depthwise) ||
      layer.output(0) != node_.inputs[0] || layer.input(1) != weights.id ||
      (layer.input(2) != kNone && !IsAllZeroBytes(tensor(layer.inputs[2])))) {
    return {};
  }
  RONDO_ASSIGN(const TensorId scaled, WithScales(weights.codes, depthwise ? 3 : 0));
  if (scaled == kNone) return {};
  // The steps of an unrolled layer share one widening.
  Slot& scales = slots_[operator_->inputs()->Get(1)];
  if (std::exchange(scales.scaled, scaled) != scaled)
    scales.dequantized = emit_.Op(OpCode::kDequantize, {scaled});
  node_ = {layer.op, {layer.inputs[0], scales.dequantized}, node_.outputs, layer.attributes};
  scaled_product_ = node_.outputs[0];
  scaled_channels_ = shape[0];
  return {};
}

// The codes with the MUL's second operand as the scales of `axis`, or kNone if that does not fit.
Result<TensorId> SubgraphReader::WithScales(TensorId codes, int axis) {
  const Tensor& factors = tensor(node_.inputs[1]);
  const Tensor& plain = tensor(codes);
  if (plain.quantization == nullptr || plain.quantization->scales != std::vector{1.0F} ||
      !factors.is_constant() || factors.type != DType::kFloat32 || factors.shape.size() < 2 ||
      axis < 0 || axis >= plain.shape.rank() || factors.shape[0] != plain.shape[axis] ||
      factors.shape[0] != static_cast<int>(factors.shape.size())) {
    return kNone;
  }
  // A variable is a constant too until the file is read, but has no buffer of its own.
  const std::uint32_t buffer = Declared(1)->buffer();
  if (buffer >= file_.constants.size() || file_.constants[buffer].id != node_.inputs[1])
    return kNone;
  FileReader::Constant& known = file_.constants[buffer];
  if (known.codes == codes && tensor(known.scaled).quantization->axis == axis) return known.scaled;

  RONDO_TRY(file_.Spend(sizeof(Tensor) + plain.name.size() + 2 * factors.byte_size()));
  const std::span<const float> scales = factors.values<float>();
  if (!std::all_of(scales.begin(), scales.end(),
                   [](float scale) { return std::isfinite(scale) && scale >= 0; })) {
    return kNone;
  }
  Tensor scaled = plain;
  scaled.quantization = std::make_shared<const Quantization>(
      Quantization{{scales.begin(), scales.end()},
                   std::vector<int>(scales.size(), plain.quantization->zero_points[0]),
                   axis});
  file_.has_dead_nodes = true;
  known.codes = codes;
  return known.scaled = file_.graph.AddTensor(std::move(scaled));
}

// An ADD of one number per channel, right after such a MUL, is the layer's bias.
void SubgraphReader::AbsorbBias() {
  if (node_.inputs[0] != scaled_product_ || node_.inputs.size() != 2 || DeclaredRank(1) != 1)
    return;
  const Node& layer = block_.nodes.back();
  if (layer.output(0) != scaled_product_ || layer.inputs.size() != 2 ||
      Declared(1)->shape()->Get(0) != scaled_channels_) {
    return;
  }
  node_ = {layer.op,
           {layer.inputs[0], layer.inputs[1], node_.inputs[1]},
           node_.outputs,
           layer.attributes};
}

}  // namespace rondo::circle
