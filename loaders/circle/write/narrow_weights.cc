// What becomes of DEQUANTIZE in a TFLite file.
//
// The weights of a hybrid layer go back into it. TFLite Micro refuses such a layer. But it runs
// DEQUANTIZE, and reads only the first scale, so codes with a scale per channel are widened with a
// scale of 1 and a MUL applies theirs: to a layer's few results if it can, else to the weights.

#include <algorithm>

#include "loaders/circle/write/model.h"
#include "ops/common/element.h"

namespace rondo::circle {
namespace {

template <class T>
bool AreAllAlike(const std::vector<T>& values) {
  return std::count(values.begin(), values.end(), values[0]) == std::ssize(values);
}

bool IsSymmetricInt8(const Tensor& codes) {
  return codes.type == DType::kInt8 && codes.quantization &&
         codes.quantization->zero_points[0] == 0 && AreAllAlike(codes.quantization->zero_points);
}

bool HasChannels(const Tensor& codes) {
  return codes.quantization && codes.quantization->scales.size() > 1;
}

int ChannelAxisOf(const Tensor& codes) {
  const int axis = codes.quantization->axis;
  return axis < 0 ? axis + codes.shape.rank() : axis;
}

// The axis of a layer's weights that counts its outputs, or -1 for another operator.
int OutputAxisIn(Code code) {
  if (code == Code::kDepthwiseConv) return 3;
  return code == Code::kFullyConnected || code == Code::kConv ? 0 : -1;
}

bool LiteRtDequantizes(DType type) {
  return type == DType::kInt8 || type == DType::kUInt8 || type == DType::kInt16 ||
         type == DType::kFloat16;
}

Tensor Bfloat16AsFloat(const Tensor& constant) {
  std::vector<float> values;
  for (const std::uint16_t bits : constant.values<std::uint16_t>())
    values.push_back(WidenHalf(bits, constant.type));
  Tensor wide = MakeConstant(constant.shape, values);
  wide.name = constant.name;
  return wide;
}

}  // namespace

void SubgraphWriter::SpellOutWidening() {
  std::vector<FileOperator> operators = std::exchange(subgraph_.operators, {});
  Widenings widenings;
  bool has_hybrid = false;
  for (FileOperator& op : operators) {
    if (op.code == Code::kDequantize && tensor(op.inputs[0]).is_constant())
      widenings[op.outputs[0]] = op.inputs[0];
    has_hybrid |= MakeHybrid(op, widenings);
  }

  std::map<TensorId, TensorId> plain;  // From widened codes to the same before their scales.
  for (FileOperator& op : operators) {
    trainable_ = op.trainable;
    frozen_ = op.frozen;
    if (op.code == Code::kGather) MakeLookup(op, widenings, has_hybrid);
    for (TensorId& id : op.inputs) {
      const auto stored = widenings.find(id);
      if (stored != widenings.end() && tensor(stored->second).type == DType::kBFloat16)
        id = shared_.float_weights[stored->second];
    }
    const int axis = OutputAxisIn(op.code);
    if (op.code == Code::kDequantize) {
      const TensorId unscaled = WidenInSteps(op);
      if (unscaled != kNone && widenings.contains(op.outputs[0])) plain[op.outputs[0]] = unscaled;
    } else if (axis >= 0 && plain.contains(op.inputs[1]) &&
               ChannelAxisOf(tensor(widenings[op.inputs[1]])) == axis) {
      ScaleAfterLayer(op, widenings[op.inputs[1]], plain[op.inputs[1]]);
    } else {
      Emit(std::move(op));
    }
  }
}

bool SubgraphWriter::MakeHybrid(FileOperator& op, const Widenings& widenings) const {
  const bool convolves =
      op.code == Code::kConv || op.code == Code::kDepthwiseConv || op.code == Code::kTransposeConv;
  const int count = op.code == Code::kSequenceLstm  ? LstmOperand::kBiases - 1
                    : op.code == Code::kSequenceRnn ? 2
                                                    : 1;
  if (!convolves && count == 1 && op.code != Code::kFullyConnected && op.code != Code::kBatchMatMul)
    return false;
  std::vector<TensorId> inputs = op.inputs;
  InputRounding rounding = InputRounding::kExact;
  for (int i = 1; i <= count; ++i) {
    if (inputs[i] == kNone) continue;
    const auto stored = widenings.find(inputs[i]);
    if (stored == widenings.end() || !IsSymmetricInt8(tensor(stored->second))) return false;
    const Quantization& codes = *tensor(stored->second).quantization;
    rounding = codes.input_rounding;
    if (rounding == InputRounding::kExact || (count > 1 && codes.scales.size() > 1) ||
        (convolves && rounding != RoundingOfConvolution(op.code, codes))) {
      return false;
    }
    inputs[i] = stored->second;
  }
  // TFLite Micro would read an LSTM's codes as floats, but refuses the older, shorter form.
  if (op.code == Code::kSequenceLstm) inputs.resize(LstmOperand::kLayerNorm);
  op.inputs = std::move(inputs);
  op.options.asymmetric_inputs = rounding == InputRounding::kAsymmetric;
  return true;
}

// EMBEDDING_LOOKUP widens only the rows that it takes. TFLite Micro's reads only the first scale,
// so one per row is for a subgraph that it refuses anyway.
void SubgraphWriter::MakeLookup(FileOperator& op, const Widenings& widenings,
                                bool any_scales) const {
  const auto stored = widenings.find(op.inputs[0]);
  if (stored == widenings.end()) return;
  const Tensor& table = tensor(stored->second);
  const Tensor& indices = tensor(op.inputs[1]);
  if (op.options.attributes.as<GatherAttributes>().axis != 0 || indices.type != DType::kInt32 ||
      indices.shape.rank() != 1 || table.shape.rank() < 2 || !IsSymmetricInt8(table) ||
      (HasChannels(table) && (!any_scales || ChannelAxisOf(table) != 0))) {
    return;
  }
  op.code = Code::kEmbeddingLookup;
  op.inputs = {op.inputs[1], stored->second};
  op.options = {};
}

// Emits a DEQUANTIZE. If that takes a MUL by the scales, returns what is multiplied.
TensorId SubgraphWriter::WidenInSteps(const FileOperator& op) {
  const TensorId codes = op.inputs[0];
  const TensorId wide = op.outputs[0];
  const Tensor x = tensor(codes);
  const Options cast = {.input_type = FileTypeOf(x.type),
                        .output_type = FileTypeOf(DType::kFloat32)};
  if (LiteRtDequantizes(x.type) && !HasChannels(x)) {
    Emit(op);
    return kNone;
  }
  if (x.type == DType::kBFloat16 && x.is_constant()) {
    if (!shared_.float_weights.contains(codes))
      shared_.float_weights[codes] = Add(Bfloat16AsFloat(x));
    Emit({Code::kReshape, {shared_.float_weights[codes], ShapeOf(codes)}, {wide}});
    return kNone;
  }
  if (x.quantization == nullptr) {
    Emit({Code::kCast, {codes}, {wide}, cast});
    return kNone;
  }

  const std::vector<int>& zeros = x.quantization->zero_points;
  const int rank = HasChannels(x) ? x.shape.rank() - ChannelAxisOf(x) : 0;
  const int zero = LiteRtDequantizes(x.type) && AreAllAlike(zeros) ? zeros[0] : 0;
  TensorId value = kNone;
  if (LiteRtDequantizes(x.type)) {
    if (x.is_constant() && !shared_.plain_codes.contains(codes))
      shared_.plain_codes[codes] = Add(x);
    const TensorId relabelled = x.is_constant() ? shared_.plain_codes[codes] : Copy(codes);
    tensor(relabelled).quantization =
        std::make_shared<const Quantization>(Quantization{{1}, {zero}});
    value = Compute(Code::kDequantize, {relabelled}, wide);
  } else {
    value = Compute(Code::kCast, {codes}, wide, cast);
  }
  const TensorId scales = ScalesOf(codes, rank);
  if (zeros[0] != zero || !AreAllAlike(zeros)) {
    const Tensor offsets =
        MakeConstant(tensor(scales).shape, std::vector<float>(zeros.begin(), zeros.end()));
    value = Compute(Code::kSub, {value, Add(offsets)}, wide);
  }
  Emit({Code::kMul, {value, scales}, {wide}});
  return HasChannels(x) ? value : kNone;
}

// layer(x, plain) scales + bias
void SubgraphWriter::ScaleAfterLayer(FileOperator layer, TensorId codes, TensorId plain) {
  const TensorId output = layer.outputs[0];
  const TensorId scales = ScalesOf(codes, 1);
  const Shape channels = tensor(scales).shape;
  const Options last = {.activation = std::exchange(layer.options.activation, 0)};
  TensorId bias = std::exchange(layer.inputs[2], kNone);
  if (bias != kNone && tensor(bias).shape != channels) {
    const TensorId vector = AddLike(bias, channels);
    Emit({Code::kReshape, {bias, Ints({channels[0]})}, {vector}});
    bias = vector;
  }
  if (layer.code != Code::kFullyConnected) {
    TensorId& zeros = shared_.zero_biases[layer.inputs[1]];
    if (zeros == kNone) zeros = Add(MakeConstant(channels, std::vector<float>(channels[0])));
    layer.inputs[2] = zeros;
  }
  layer.inputs[1] = plain;
  const TensorId sums = Compute(layer.code, layer.inputs, output, layer.options);
  if (bias == kNone) return Emit({Code::kMul, {sums, scales}, {output}, last});
  const TensorId products = Compute(Code::kMul, {sums, scales}, output);
  Emit({Code::kAdd, {products, bias}, {output}, last});
}

// A constant of shape [channels, 1...].
TensorId SubgraphWriter::ScalesOf(TensorId codes, int rank) {
  const auto [entry, is_new] = shared_.scales.try_emplace({codes, rank}, kNone);
  if (!is_new) return entry->second;
  const std::vector<float>& values = tensor(codes).quantization->scales;
  Shape shape;
  for (int i = 0; i < rank; ++i) shape.push_back(i == 0 ? static_cast<int>(values.size()) : 1);
  Tensor scales = MakeConstant(shape, values);
  scales.name = "scales";
  return entry->second = Add(std::move(scales));
}

}  // namespace rondo::circle
