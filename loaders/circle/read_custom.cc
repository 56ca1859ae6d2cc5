// CUSTOM operators: Rondo's own, the GRUs of early Circle drafts, and a few of TensorFlow's.

#include <cstring>

#include "loaders/circle/subgraph_reader.h"

namespace rondo::circle {
namespace {

struct ForeignOperator {
  const char* name;
  OpCode op;
  std::uint8_t inputs;  // Later operands only repeat what these imply.
};

constexpr ForeignOperator kForeignOperators[] = {
    {"CircleGru", OpCode::kGru, 6},
    {"CUSTOM_GRU", OpCode::kGru, 6},
    {"custom_gru", OpCode::kGru, 6},
    {"FlexTensorListReserve", OpCode::kListReserve, 2},
    {"FlexTensorListFromTensor", OpCode::kListFromTensor, 1},
    {"FlexTensorListGetItem", OpCode::kListGet, 2},
    {"FlexTensorListSetItem", OpCode::kListSet, 3},
    {"FlexTensorListStack", OpCode::kListStack, 1},
    {"FlexErf", OpCode::kErf, 1},
    {"FlexSoftplus", OpCode::kSoftplus, 1},
};

const ForeignOperator* FindForeign(std::string_view name) {
  for (const ForeignOperator& foreign : kForeignOperators) {
    if (name == foreign.name) return &foreign;
  }
  return nullptr;
}

const OpCode* FindOwn(std::string_view name) {
  if (!name.starts_with(kCustomPrefix)) return nullptr;
  name.remove_prefix(std::strlen(kCustomPrefix));
  for (const OpCode& op : kCustomOps) {
    if (name == NameOf(op)) return &op;
  }
  return nullptr;
}

std::string_view CustomOptionsOf(const fb::Operator& source) {
  const auto* options = source.custom_options();
  if (options == nullptr) return {};
  return {reinterpret_cast<const char*>(options->data()), options->size()};
}

// Reads consecutive 32-bit words.
class WordCodec final : public FieldCodec {
 public:
  explicit WordCodec(std::string_view bytes) : rest_(bytes) {}

  std::size_t bytes_left() const { return rest_.size(); }

 private:
  int Field(int value, int /*bytes*/, int /*fallback*/) override {
    if (rest_.size() < sizeof(value)) {
      Fail();
      return value;
    }
    std::memcpy(&value, rest_.data(), sizeof(value));
    rest_.remove_prefix(sizeof(value));
    return value;
  }

  std::string_view rest_;
};

}  // namespace

bool IsKnown(const fb::OperatorCode& code) {
  if (CodeOf(code) != static_cast<int>(Code::kCustom)) return FindBuiltin(CodeOf(code)) != nullptr;
  const std::string_view name = Text(code.custom_name());
  return (kFullReader && FindForeign(name) != nullptr) || FindOwn(name) != nullptr;
}

Status SubgraphReader::ReadCustom(const fb::OperatorCode& code) {
  const std::string_view name = Text(code.custom_name());
  if (const OpCode* own = FindOwn(name)) return ReadOwnCustom(*own, code.version());

  if (!kFullReader) return NotInSmallReader(CodeOf(code));
  const ForeignOperator& foreign = *FindForeign(name);
  node_.op = foreign.op;
  RONDO_TRY(ReadOperands(foreign.op == OpCode::kGru));
  if (node_.inputs.size() < foreign.inputs || node_.output(0) == kNone) {
    return InvalidFile("%s lacks an operand", foreign.name);
  }
  node_.inputs.resize(foreign.inputs);
  if (name == "custom_gru") return ReadGru({1, 2, 3, 4, 5}, false);
  if (foreign.op == OpCode::kGru) return ReadGru({2, 1, 4, 3, 5}, true);
  if (foreign.op == OpCode::kListReserve) RONDO_TRY(ReadListType());
  return Finish();
}

Status SubgraphReader::ReadOwnCustom(OpCode op, int version) {
  if (version < 1 || version > NewestCustomVersion(op)) {
    return Unsupported("%s%s has version %d, and this Rondo reads version %d; update Rondo",
                       kCustomPrefix, NameOf(op), version, NewestCustomVersion(op));
  }
  WordCodec codec(CustomOptionsOf(*operator_));
  int count = 0;
  codec.Int(count);
  node_.op = op;
  VisitCustomOptions(op, version, node_.attributes, codec);
  if (KnowsCustomOptions(op) && (!codec.ok() || codec.bytes_left() != kCustomTrailerBytes)) {
    return InvalidFile("its options are damaged");
  }
  RONDO_TRY(ReadOperands(false));
  return Finish();
}

// The options embed a TensorFlow NodeDef, in which this one attribute has a fixed encoding.
Status SubgraphReader::ReadListType() {
  constexpr std::string_view kKey = "element_dtype\x12\x02\x30";
  constexpr std::pair<char, DType> kTensorFlowTypes[] = {
      {1, DType::kFloat32}, {3, DType::kInt32}, {9, DType::kInt64}, {10, DType::kBool}};
  const std::string_view options = CustomOptionsOf(*operator_);
  RONDO_TRY(file_.Spend(options.size()));
  const std::size_t key = options.find(kKey);
  if (key != std::string_view::npos && key + kKey.size() < options.size()) {
    for (const auto& [number, type] : kTensorFlowTypes) {
      if (options[key + kKey.size()] != number) continue;
      node_.attributes = TypeAttributes{type};
      return {};
    }
  }
  return Unsupported("the list's elements are not float32, int32, int64 or bool");
}

}  // namespace rondo::circle
