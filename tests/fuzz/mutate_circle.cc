// Scalars change in place. FlatBuffers' offsets point forward, so a list or a table is replaced by
// appending the new one to the file.

#include <algorithm>
#include <cstring>

#include "base/shape_math.h"
#include "circle_generated.h"
#include "loaders/circle/builtins.h"
#include "tests/fuzz/mutators.h"

namespace rondo::fuzz {
namespace {

class CircleMutator {
 public:
  CircleMutator(std::vector<std::byte>& file, Random& random)
      : file_(file), original_(file), random_(random) {}

  bool Mutate() {
    flatbuffers::Verifier verifier(start(), original_.size());
    if (!verifier.VerifyBuffer<fb::Model>(nullptr)) return false;
    const fb::Model& model = *flatbuffers::GetRoot<fb::Model>(start());
    const fb::Subgraph* subgraph = Any(model.subgraphs());
    if (subgraph == nullptr) return false;
    const fb::Tensor* tensor = Any(subgraph->tensors());
    const fb::Operator* op = Any(subgraph->operators());
    if (tensor == nullptr || op == nullptr) return false;
    const int tensors = static_cast<int>(subgraph->tensors()->size());
    const fb::Tensor* input = Any(subgraph->inputs(), subgraph->tensors());
    const fb::Quantization* codes = tensor->quantization();
    switch (random_.Below(16)) {
      case 0:
        return ChangeList(
            subgraph, random_.Below(4) == 0 ? fb::Subgraph::VT_INPUTS : fb::Subgraph::VT_OUTPUTS,
            tensors);
      case 1:
        return ChangeList(op, fb::Operator::VT_OUTPUTS, tensors);
      case 2:
      case 3:
        return ChangeList(op, fb::Operator::VT_INPUTS, tensors);
      case 4:
      case 5:
        return ChangeOptions(*op);
      case 6:
        return ChangeCode(model, *op);
      case 7:
        return ChangeBytes(op->custom_options()) || ChangeOptions(*op);
      case 8:
        return ChangeList(tensor, fb::Tensor::VT_SHAPE);
      case 9:
        return ChangeList(input, fb::Tensor::VT_DYNAMIC_SHAPE) || Retype(*subgraph, *tensor);
      case 10:
      case 11:
        return ChangeList(input, fb::Tensor::VT_SHAPE);
      case 12:
        return Set<std::int8_t>(Field(tensor, fb::Tensor::VT_TYPE), random_.Below(11));
      case 13:
        return codes != nullptr && (random_.Below(2) == 0 ? ChangeBytes(codes->scales())
                                                          : ChangeBytes(codes->zero_points()));
      default:
        return ChangeConstant(model, Any(op->inputs(), subgraph->tensors()));
    }
  }

 private:
  template <class T>
  using Tables = flatbuffers::Vector<flatbuffers::Offset<T>>;

  const std::uint8_t* start() const {
    return reinterpret_cast<const std::uint8_t*>(original_.data());
  }

  template <class T>
  const T* Any(const Tables<T>* list) {
    return list == nullptr || list->size() == 0 ? nullptr : list->Get(random_.Below(list->size()));
  }
  template <class T>
  const T* Any(const flatbuffers::Vector<int>* indices, const Tables<T>* list) {
    if (indices == nullptr || indices->size() == 0) return nullptr;
    const std::uint32_t index = indices->Get(random_.Below(indices->size()));
    return index < list->size() ? list->Get(index) : nullptr;
  }

  // A position in the file, or 0 if the table leaves the field out.
  std::size_t Field(const void* table, flatbuffers::voffset_t slot) const {
    if (table == nullptr) return 0;
    const std::uint8_t* field = static_cast<const flatbuffers::Table*>(table)->GetAddressOf(slot);
    return field == nullptr ? 0 : field - start();
  }

  template <class T>
  T Get(std::size_t at) const {
    T value = 0;
    if (at != 0 && at + sizeof(T) <= file_.size()) std::memcpy(&value, &file_[at], sizeof(T));
    return value;
  }
  template <class T>
  bool Set(std::size_t at, std::int64_t value) {
    if (at == 0 || at + sizeof(T) > file_.size()) return false;
    std::memcpy(&file_[at], &value, sizeof(T));
    return true;
  }
  template <class T>
  std::size_t Append(std::int64_t value) {
    const std::size_t at = RoundUp(file_.size(), sizeof(T));
    file_.resize(at + sizeof(T));
    Set<T>(at, value);
    return at;
  }

  // Changes, adds or drops an element. With a `count`, the elements are indices below it.
  bool ChangeList(const void* table, flatbuffers::voffset_t slot, int count = 0) {
    const std::size_t field = Field(table, slot);
    if (field == 0) return false;
    const std::size_t list = field + Get<std::uint32_t>(field);
    std::vector<std::int64_t> values(Get<std::uint32_t>(list));
    for (std::size_t i = 0; i < values.size(); ++i) values[i] = Get<int>(list + 4 + 4 * i);
    const auto draw = [&](std::int64_t old) {
      return count > 0 ? std::int64_t{random_.Below(count + 1)} - 1 : MutateNumber(old, random_);
    };
    const std::size_t index = random_.Below(values.size() + 1);
    if (index < values.size() && random_.Below(4) > 0)
      return Set<int>(list + 4 + 4 * index, draw(values[index]));
    if (index < values.size() && random_.Below(2) == 0) {
      values.erase(values.begin() + index);
    } else {
      values.insert(values.begin() + index, count == 0 && random_.Below(2) == 0 ? 1 : draw(1));
    }
    Set<int>(field, Append<int>(values.size()) - field);
    for (const std::int64_t value : values) Append<int>(value);
    return true;
  }

  template <class T>
  bool ChangeBytes(const flatbuffers::Vector<T>* list, bool wide = sizeof(T) == 8) {
    const std::size_t width = wide ? 8 : 4;
    const std::size_t count = list == nullptr ? 0 : list->size() * sizeof(T) / width;
    if (count == 0) return false;
    const std::size_t at = list->Data() - start() + width * random_.Below(count);
    return wide ? Set<std::int64_t>(at, MutateNumber(Get<std::int64_t>(at), random_))
                : Set<int>(at, MutateNumber(Get<int>(at), random_));
  }

  bool ChangeConstant(const fb::Model& model, const fb::Tensor* tensor) {
    if (tensor == nullptr || model.buffers() == nullptr) return false;
    return tensor->buffer() < model.buffers()->size() &&
           ChangeBytes(model.buffers()->Get(tensor->buffer())->data(),
                       tensor->type() == circle::FileTypeOf(DType::kInt64));
  }

  // Gives all tensors of one type another.
  bool Retype(const fb::Subgraph& subgraph, const fb::Tensor& example) {
    const int type = random_.Below(11);
    bool changed = false;
    for (const fb::Tensor* tensor : *subgraph.tensors()) {
      if (tensor->type() == example.type())
        changed |= Set<std::int8_t>(Field(tensor, fb::Tensor::VT_TYPE), type);
    }
    return changed;
  }

  // A table leaves out the fields that have their defaults, so this writes a new one.
  bool ChangeOptions(const fb::Operator& op) {
    constexpr int kFields = 7;
    const std::size_t field = Field(&op, fb::Operator::VT_OPTIONS);
    if (field == 0) return false;
    const int changed = std::min(random_.Below(kFields), random_.Below(kFields));
    const auto old = [&](int id) {
      return Field(op.options(), flatbuffers::FieldIndexToOffset(id));
    };
    const std::size_t layout = Append<std::uint16_t>(4 + 2 * kFields);
    Append<std::uint16_t>(4 + 4 * kFields);
    for (int id = 0; id < kFields; ++id)
      Append<std::uint16_t>(id == changed || old(id) != 0 ? 4 + 4 * id : 0);
    const std::size_t table = Append<int>(0);
    Set<int>(table, table - layout);
    for (int id = 0; id < kFields; ++id)
      Append<int>(id == changed ? MutateNumber(Get<int>(old(id)), random_) : Get<int>(old(id)));
    return Set<int>(field, table - field);
  }

  bool ChangeCode(const fb::Model& model, const fb::Operator& op) {
    if (model.codes() == nullptr || op.code_index() >= model.codes()->size()) return false;
    int code = 0;
    do {
      code = static_cast<int>(random_.Below(256)) - 16;
    } while (circle::FindBuiltin(code) == nullptr);
    for (const fb::Subgraph* subgraph : *model.subgraphs()) {
      if (subgraph->operators() == nullptr) continue;
      for (const fb::Operator* other : *subgraph->operators()) {
        if (other->code_index() != op.code_index()) continue;
        Set<std::uint8_t>(Field(other, fb::Operator::VT_OPTIONS_KIND),
                          circle::FindBuiltin(code)->options_kind);
      }
    }
    const fb::OperatorCode* entry = model.codes()->Get(op.code_index());
    Set<std::int8_t>(Field(entry, fb::OperatorCode::VT_SHORT_CODE),
                     std::min(code, circle::kLongCode));
    Set<int>(Field(entry, fb::OperatorCode::VT_CODE), code);
    return true;
  }

  std::vector<std::byte>& file_;
  const std::vector<std::byte> original_;  // What the tables point into, while `file_` grows.
  Random& random_;
};

}  // namespace

bool MutateCircle(std::vector<std::byte>& file, Random& random) {
  return CircleMutator(file, random).Mutate();
}

}  // namespace rondo::fuzz
