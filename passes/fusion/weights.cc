#include "passes/fusion/weights.h"

#include <cstring>

#include "engine/provenance.h"

namespace rondo::fusion {
namespace {

// Appends the scale and zero point of each row of `length` codes. False if a row mixes several.
bool AppendRowScales(const Tensor& source, const std::vector<int>& indices, std::size_t length,
                     Quantization& rows) {
  const Quantization& from = *source.quantization;
  const int count = static_cast<int>(from.scales.size());
  rows.input_rounding = from.input_rounding;
  const int stride = count == 1 ? 1 : StridesOf(source.shape)[from.axis];
  for (std::size_t i = 0; i < indices.size(); ++i) {
    const int channel = indices[i] / stride % count;
    if (i % length == 0) {
      rows.scales.push_back(from.scales[channel]);
      rows.zero_points.push_back(from.zero_points[channel]);
    }
    if (rows.scales.back() != from.scales[channel] ||
        rows.zero_points.back() != from.zero_points[channel]) {
      return false;
    }
  }
  return true;
}

}  // namespace

std::optional<Tensor> WeightStore::JoinNarrow(const std::vector<Piece>& stored,
                                              const Shape& shape) const {
  const Tensor* first = nullptr;
  for (const Piece& piece : stored) {
    if (first == nullptr && piece.tensor != kNone) first = &editor_.fact(piece.tensor);
  }
  if (first == nullptr || first->type == DType::kFloat32) return std::nullopt;
  const bool quantized = first->type > DType::kBFloat16;
  const std::size_t width = SizeOf(first->type);
  std::vector<std::byte> bytes(shape.size() * width);
  std::byte* next = bytes.data();
  Quantization rows;
  for (const Piece& piece : stored) {
    const std::vector<int>& indices = piece.indices;
    if (piece.tensor == kNone) {
      if (quantized) return std::nullopt;
      next += indices.size() * width;
      continue;
    }
    const Tensor& source = editor_.fact(piece.tensor);
    if (source.type != first->type || !source.is_constant()) return std::nullopt;
    if (quantized && (source.quantization == nullptr ||
                      !AppendRowScales(source, indices, shape.size() / shape[0], rows))) {
      return std::nullopt;
    }
    for (const int index : indices) {
      std::memcpy(next, source.data.data() + index * width, width);
      next += width;
    }
  }
  Tensor joined = MakeConstant(first->type, shape, Bytes::Own(std::move(bytes)));
  if (quantized) joined.quantization = std::make_shared<Quantization>(std::move(rows));
  return joined;
}

TensorId WeightStore::Store(const std::vector<Piece>& pieces, const std::vector<Piece>& stored,
                            const Shape& shape) {
  Elements all{stored[0].tensor};
  for (const Piece& piece : stored) {
    if (piece.tensor != all.tensor) all.tensor = kNone;
    all.indices.insert(all.indices.end(), piece.indices.begin(), piece.indices.end());
  }
  if (all.tensor != kNone && editor_.graph().tensors[all.tensor].is_constant() &&
      editor_.fact(all.tensor).shape == shape && tracer_.IsWhole(all)) {
    return all.tensor;
  }
  Tensor joined = JoinNarrow(stored, shape).value_or(Tensor());
  if (!joined.is_constant()) joined = JoinFloats(pieces, shape);
  Provenance provenance;
  for (const Piece& piece : stored) {
    for (const int index : piece.indices) {
      provenance.Append(piece.tensor == kNone
                            ? FileElement()
                            : FileElementAt(editor_.graph().tensors[piece.tensor], index));
    }
  }
  joined.provenance = std::make_shared<Provenance>(std::move(provenance));
  return editor_.Constant(std::move(joined));
}

Tensor WeightStore::JoinFloats(const std::vector<Piece>& pieces, const Shape& shape) const {
  std::vector<float> values;
  values.reserve(shape.size());
  for (const Piece& piece : pieces) {
    if (piece.tensor == kNone) {
      values.resize(values.size() + piece.indices.size());
      continue;
    }
    const std::span<const float> source = editor_.fact(piece.tensor).values<float>();
    for (const int index : piece.indices) values.push_back(source[index]);
  }
  return MakeConstant(shape, values);
}

TensorId WeightStore::Assemble(const std::vector<Piece>& pieces, const Shape& shape) {
  std::vector<Piece> stored = pieces;
  for (Piece& piece : stored) {
    if (piece.tensor != kNone) piece = tracer_.Trace(std::move(piece), Through::kWidening);
  }
  const auto [entry, is_new] = constants_.try_emplace(
      {std::move(stored), std::vector<int>(shape.begin(), shape.end())}, kNone);
  if (is_new) entry->second = Store(pieces, entry->first.first, shape);
  const TensorId constant = entry->second;
  if (editor_.graph().tensors[constant].type == DType::kFloat32) return constant;

  TensorId& wide = widened_.try_emplace({constant, editor_.current_block()}, kNone).first->second;
  if (wide == kNone) wide = editor_.Op(OpCode::kDequantize, {constant});
  return wide;
}

}  // namespace rondo::fusion
