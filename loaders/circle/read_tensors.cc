// Buffers, tensors, and the bookkeeping that makes each tensor be written once before it is read.

#include <cstring>

#include "loaders/circle/subgraph_reader.h"

namespace rondo::circle {
namespace {

Status ReadQuantization(const fb::Tensor& source, Tensor& tensor) {
  const fb::Quantization& stored = *source.quantization();
  const int count = Length(stored.scales());
  const int zero_count = Length(stored.zero_points());
  // Converters leave a convolution's channel axis on its bias.
  const int axis = count == 1 || Length(source.shape()) == 1 ? 0 : stored.axis();
  Quantization quantization{std::vector<float>(count), std::vector<int>(count), axis};
  bool valid = (zero_count <= 1 || zero_count == count) &&
               (count == 1 ||
                (axis >= 0 && axis < Length(source.shape()) && source.shape()->Get(axis) == count));
  for (int i = 0; valid && i < count; ++i) {
    std::int64_t zero = 0;  // The verifier lets a list of int64 be misaligned.
    if (zero_count > 0) {
      std::memcpy(&zero, stored.zero_points()->Data() + (i % zero_count) * sizeof(zero),
                  sizeof(zero));
    }
    const float scale = stored.scales()->Get(i);
    valid = IsStorableScale(scale) && IsStorableZeroPoint(zero);
    quantization.scales[i] = scale;
    quantization.zero_points[i] = static_cast<int>(zero);
  }
  if (!valid) return InvalidFile("tensor '%s' has invalid quantisation", tensor.name.c_str());
  tensor.quantization = std::make_unique<const Quantization>(std::move(quantization));
  return {};
}

}  // namespace

Status FileReader::Spend(std::size_t bytes) {
  if (bytes > budget) return OutOfMemory("the model unfolds to far more than its file's size");
  budget -= bytes;
  return {};
}

Result<std::span<const std::byte>> FileReader::BufferAt(std::uint32_t index) const {
  const fb::Buffer* buffer = At(model.buffers(), index);
  if (buffer == nullptr && index != 0) {
    return InvalidFile("buffer %u does not exist", static_cast<unsigned>(index));
  }
  if (buffer != nullptr && buffer->data() != nullptr && buffer->data()->size() > 0) {
    return std::as_bytes(std::span(buffer->data()->data(), buffer->data()->size()));
  }
  if (buffer == nullptr || buffer->position() <= 1) return std::span<const std::byte>();
  if (buffer->position() > file.size() || buffer->length() > file.size() - buffer->position()) {
    return InvalidFile("the file is truncated: buffer %u lies past its end",
                       static_cast<unsigned>(index));
  }
  return file.view().subspan(buffer->position(), buffer->length());
}

Result<Tensor> FileReader::Declare(const fb::Tensor& source) {
  const fb::Quantization* quantization = source.quantization();
  const int scales = quantization == nullptr ? 0 : Length(quantization->scales());
  const std::string_view name = Text(source.name());
  RONDO_TRY(Spend(sizeof(Tensor) + name.size() + std::size_t{8} * scales));
  Tensor tensor;
  tensor.name = name.empty() ? Format("tensor_%d", static_cast<int>(graph.tensors.size()))
                             : std::string(name);
  if (source.sparsity() != nullptr || source.compression() != 0 ||
      (quantization != nullptr && quantization->scheme() != 0)) {
    return Unsupported("tensor '%s' is sparse, compressed or quantised in blocks",
                       tensor.name.c_str());
  }
  if (source.type() == kListType || (kFullReader && source.type() == kComplexType)) return tensor;
  const std::optional<DType> type = TypeFromFile(source.type());
  if (!type) {
    return Unsupported("tensor '%s' has type %d; expected a float, int8 to int64, uint8 or bool",
                       tensor.name.c_str(), source.type());
  }
  tensor.type = *type;
  if (scales > 0 && MayHoldCodes(*type)) {
    RONDO_TRY(ReadQuantization(source, tensor));
  }
  return tensor;
}

Result<Tensor> FileReader::DeclareWithShape(const fb::Tensor& source) {
  RONDO_ASSIGN(Tensor tensor, Declare(source));
  if (kFullReader && source.type() == kComplexType)
    return Unsupported("the input or constant '%s' is complex", tensor.name.c_str());
  const int rank = Length(source.shape());
  if (rank > Shape::kMaxRank) {
    return Unsupported("tensor '%s' has rank %d; the most is %d", tensor.name.c_str(), rank,
                       Shape::kMaxRank);
  }
  const bool has_signature = Length(source.dynamic_shape()) == rank;
  for (int axis = 0; axis < rank; ++axis) {
    const int dim = source.shape()->Get(axis);
    tensor.shape.push_back(dim == -1 ? 1 : dim);
    if (dim == -1 || (has_signature && source.dynamic_shape()->Get(axis) == -1)) {
      tensor.dynamic_axes |= 1 << axis;
    }
  }
  RONDO_TRY(WithContext(CheckShape(tensor.shape), "tensor '%s'", tensor.name.c_str()));
  return tensor;
}

Status SubgraphReader::CheckIndices(const Ints* indices, int lowest) const {
  for (int i = 0; i < Length(indices); ++i) {
    const int index = indices->Get(i);
    if (index < lowest || index >= std::ssize(slots_)) {
      return InvalidFile("tensor %d does not exist", index);
    }
  }
  return file_.Spend(sizeof(Node) + sizeof(TensorId) * Length(indices));
}

// Returns kNone for a tensor that has no value yet.
Result<TensorId> SubgraphReader::Use(int index) {
  Slot& slot = slots_[index];
  if (slot.id != kNone) return slot.id;
  const fb::Tensor& source = *subgraph_->tensors()->Get(index);
  RONDO_ASSIGN(Tensor constant, file_.DeclareWithShape(source));
  RONDO_ASSIGN(const std::span<const std::byte> data, file_.BufferAt(source.buffer()));
  constant.storage = Storage::kConstant;
  constant.dynamic_axes = 0;
  if (kFullReader && source.is_state()) return AddStateTensor(index, std::move(constant));
  if (data.empty()) {
    if (constant.byte_size() == 0) slot.id = file_.graph.AddTensor(std::move(constant));
    return slot.id;
  }
  if (data.size() != constant.byte_size()) {
    return InvalidFile("constant '%s' is %s, but its buffer has %u bytes", constant.name.c_str(),
                       Describe(constant).c_str(), static_cast<unsigned>(data.size()));
  }

  // A file cannot share a tensor between subgraphs, so it repeats the name and the buffer. Any
  // other tensors on one buffer are merely equal, and train separately.
  FileReader::Constant& last = file_.constants[source.buffer()];
  if (kFullReader && last.source != nullptr && last.subgraph != subgraph_ &&
      !Text(source.name()).empty()) {
    const Tensor& other = tensor(last.id);
    const Quantization* a = other.quantization.get();
    const Quantization* b = constant.quantization.get();
    const bool same_codes =
        a != nullptr && b != nullptr
            ? a->scales == b->scales && a->zero_points == b->zero_points && a->axis == b->axis
            : a == b;
    if (other.name == constant.name && other.type == constant.type &&
        other.shape == constant.shape && same_codes) {
      return slot.id = last.id;
    }
  }
  if (last.source == &source) return slot.id = last.id;

  if (kFullReader && source.buffer() < file_.input_roundings.size() && constant.quantization) {
    auto hybrid = std::make_shared<Quantization>(*constant.quantization);
    hybrid->input_rounding = static_cast<InputRounding>(file_.input_roundings[source.buffer()]);
    constant.quantization = std::move(hybrid);
  }
  constant.data = file_.file.Slice(data, SizeOf(constant.type));
  if (constant.data.data() != data.data()) RONDO_TRY(file_.Spend(data.size()));
  slot.id = file_.graph.AddTensor(std::move(constant));
  last = {&source, subgraph_, slot.id, last.codes, last.scaled};
  return slot.id;
}

Result<TensorId> SubgraphReader::Define(int index, bool with_shape) {
  const fb::Tensor& source = *subgraph_->tensors()->Get(index);
  RONDO_ASSIGN(Tensor computed,
               with_shape ? file_.DeclareWithShape(source) : file_.Declare(source));
  if (slots_[index].id != kNone) {
    return InvalidFile("tensor '%s' is written twice, or after it is read", computed.name.c_str());
  }
  return slots_[index].id = file_.graph.AddTensor(std::move(computed));
}

// State starts at a real value of zero.
Result<TensorId> SubgraphReader::AddStateTensor(int index, Tensor tensor) {
  RONDO_TRY(file_.Spend(tensor.byte_size()));
  const bool offset = tensor.quantization && SizeOf(tensor.type) == 1;
  const auto fill = static_cast<std::byte>(offset ? tensor.quantization->zero_points[0] : 0);
  tensor.data = Bytes::Own(std::vector<std::byte>(tensor.byte_size(), fill));
  const auto id = static_cast<TensorId>(file_.graph.tensors.size());
  slots_[index] = {.id = id, .state = static_cast<int>(file_.states.size())};
  file_.states.push_back({tensor.name, id, id, role_ != Role::kMain});
  return file_.graph.AddTensor(std::move(tensor));
}

const fb::Tensor* SubgraphReader::Declared(int input) const {
  if (input >= Length(operator_->inputs())) return nullptr;
  return At(subgraph_->tensors(), operator_->inputs()->Get(input));
}

int SubgraphReader::DeclaredRank(int input) const {
  const fb::Tensor* declared = Declared(input);
  return declared == nullptr ? -1 : Length(declared->shape());
}

Result<int> SubgraphReader::ConstantInt(TensorId id) const {
  if (id != kNone && tensor(id).is_constant() && IsIndex(tensor(id).type) &&
      tensor(id).shape.size() == 1) {
    const std::int64_t value = IntsOf(tensor(id))[0];
    if (value == static_cast<int>(value)) return static_cast<int>(value);
  }
  return Unsupported("its axis or count is not one constant integer");
}

}  // namespace rondo::circle
