// Subgraphs, and the builtin operators that have no state.

#include <algorithm>
#include <utility>

#include "base/limits.h"
#include "loaders/circle/subgraph_reader.h"

namespace rondo::circle {
namespace {

// Reads an options table, verifying each field as it goes.
class TableCodec final : public FieldCodec {
 public:
  TableCodec(const fb::AnyTable* table, const flatbuffers::Verifier& verifier)
      : table_(reinterpret_cast<const flatbuffers::Table*>(table)), verifier_(verifier) {}

  bool has_fields() const { return next_id_ > 0; }

 private:
  int Field(int /*value*/, int bytes, int fallback) override {
    const flatbuffers::voffset_t slot = flatbuffers::FieldIndexToOffset(next_id_++);
    if (table_ == nullptr) return fallback;
    if (bytes == 1 && table_->VerifyField<std::uint8_t>(verifier_, slot, 1)) {
      return table_->GetField<std::uint8_t>(slot, fallback);
    }
    if (bytes == 4 && table_->VerifyField<std::int32_t>(verifier_, slot, 4)) {
      return table_->GetField<std::int32_t>(slot, fallback);
    }
    Fail();
    return fallback;
  }

  const flatbuffers::Table* table_;
  const flatbuffers::Verifier& verifier_;
  flatbuffers::voffset_t next_id_ = 0;
};

std::vector<int> ToVector(const Ints* list) {
  std::vector<int> values(Length(list));
  for (int i = 0; i < Length(list); ++i) values[i] = list->Get(i);
  return values;
}

}  // namespace

Status NotInSmallReader(int code) {
  return Unsupported("this build leaves out operator %d (RONDO_SMALL_READER)", code);
}

int CodeOf(const fb::OperatorCode& code) {
  // Old files have the short field alone, and some writers fill only the long one.
  return code.short_code() == kLongCode || code.short_code() == 0 ? code.code() : code.short_code();
}

Result<Block> SubgraphReader::Read(int index) {
  subgraph_ = At(file_.model.subgraphs(), index);
  if (subgraph_ == nullptr) return InvalidFile("subgraph %d does not exist", index);
  int depth = 0;
  for (const SubgraphReader* outer = parent_; kFullReader && outer != nullptr;
       outer = outer->parent_) {
    if (outer->subgraph_ == subgraph_) return InvalidFile("subgraph %d calls itself", index);
    if (++depth > kMaxNesting)
      return OutOfMemory("nesting is above the limit of %d (RONDO_MAX_NESTING)", kMaxNesting);
  }
  if (file_.graph.file.format == FileFormat::kCircle && subgraph_->channels_first() != 0) {
    return Unsupported("subgraph %d has its channels first", index);
  }
  RONDO_TRY(file_.Spend(sizeof(Slot) * Length(subgraph_->tensors())));
  slots_ = std::vector<Slot>(Length(subgraph_->tensors()));
  RONDO_TRY(CheckIndices(subgraph_->inputs(), 0));
  RONDO_TRY(CheckIndices(subgraph_->outputs(), 0));
  if (kFullReader && (IsComplex(subgraph_->inputs()) || IsComplex(subgraph_->outputs())))
    return Unsupported("subgraph %d takes or gives complex numbers", index);

  for (int i = 0; i < Length(subgraph_->inputs()); ++i) {
    RONDO_ASSIGN(const TensorId id, Define(subgraph_->inputs()->Get(i), role_ == Role::kMain));
    block_.inputs.push_back(id);
  }
  for (int i = 0; i < Length(subgraph_->operators()); ++i) {
    previous_operator_ = std::exchange(operator_, subgraph_->operators()->Get(i));
    RONDO_TRY(WithContext(ReadOperator(), "operator %d of subgraph %d", i, index));
    if (kFullReader && role_ == Role::kMain) {
      file_.operator_ends.push_back(static_cast<TensorId>(file_.graph.tensors.size()));
    }
  }
  for (int i = 0; i < Length(subgraph_->outputs()); ++i) {
    RONDO_ASSIGN(const TensorId id, Use(subgraph_->outputs()->Get(i)));
    if (id == kNone) return InvalidFile("nothing writes output %d of subgraph %d", i, index);
    block_.outputs.push_back(id);
  }
  return std::move(block_);
}

Status SubgraphReader::ReadOperator() {
  const fb::OperatorCode* code = At(file_.model.codes(), operator_->code_index());
  if (code == nullptr) return InvalidFile("its operator code does not exist");
  if (!IsKnown(*code)) return Unsupported("its code, %d, is unknown", CodeOf(*code));
  RONDO_TRY(CheckIndices(operator_->inputs(), -1));
  RONDO_TRY(CheckIndices(operator_->outputs(), -1));
  options_ = {};
  node_ = {};
  const Builtin* builtin = FindBuiltin(CodeOf(*code));
  const bool complex =
      kFullReader && (IsComplex(operator_->inputs()) || IsComplex(operator_->outputs()));
  if (complex && (builtin == nullptr || builtin->op == OpCode::kCount || IsRecurrent(builtin->op)))
    return Unsupported("it is not supported with complex numbers");
  if (builtin == nullptr) return ReadCustom(*code);

  RONDO_TRY(ReadOptions(*builtin));
  if (builtin->op == OpCode::kCount) {
    return kFullReader ? ReadVariableOperator(builtin->code) : NotInSmallReader(CodeOf(*code));
  }
  node_.op = builtin->op;
  node_.attributes = options_.attributes;
  RONDO_TRY(ReadOperands(builtin->code == Code::kGru));
  if (node_.output(0) == kNone && node_.op != OpCode::kWhile && node_.op != OpCode::kIf) {
    return InvalidFile("it has no output");
  }
  if (builtin->code == Code::kGru) return ReadGru({1, 3, 2, 4, 5}, true);
  if (IsRecurrent(node_.op)) {
    return kFullReader ? ReadCells(builtin->code) : NotInSmallReader(CodeOf(*code));
  }
  RONDO_TRY(ReadBuiltin(builtin->code));
  if (complex) RONDO_TRY(ReadComplex(builtin->code));
  return Finish();
}

Status SubgraphReader::ReadOptions(const Builtin& builtin) {
  const bool matches = operator_->options_kind() == builtin.options_kind;
  TableCodec codec(matches ? operator_->options() : nullptr, file_.verifier);
  VisitBuiltinOptions(builtin.code, options_, codec);
  if (!codec.ok() || (codec.has_fields() && !matches && operator_->options_kind() != 0)) {
    return InvalidFile("its options are damaged");
  }
  if (options_.variant != 0 || options_.activation > kFusedTanh) {
    return Unsupported("this form of %s, with variant %d and activation %d, is not supported",
                       NameOf(builtin.op), options_.variant, options_.activation);
  }
  return {};
}

// The list that is the one option of RESHAPE and SQUEEZE, or null.
Result<const Ints*> SubgraphReader::IntsOption() const {
  const auto* table = reinterpret_cast<const flatbuffers::Table*>(operator_->options());
  if (table == nullptr || operator_->options_kind() != FindBuiltin(node_.op)->options_kind) {
    return nullptr;
  }
  const flatbuffers::voffset_t slot = flatbuffers::FieldIndexToOffset(0);
  if (table->VerifyOffset(file_.verifier, slot)) {
    const auto* list = table->GetPointer<const Ints*>(slot);
    if (file_.verifier.VerifyVector(list) && Length(list) <= Shape::kMaxRank) return list;
  }
  return InvalidFile("its options are damaged");
}

Status SubgraphReader::ReadOperands(bool tolerate_unset) {
  for (const int index : ToVector(operator_->inputs())) {
    RONDO_ASSIGN(const TensorId id, index < 0 ? kNone : Use(index));
    if (index >= 0 && id == kNone && !tolerate_unset) {
      if (!kFullReader && subgraph_->tensors()->Get(index)->is_state())
        return Unsupported("this build leaves out variables (RONDO_SMALL_READER)");
      return InvalidFile("it reads tensor %d, which has no data and no earlier writer", index);
    }
    node_.inputs.push_back(id);
  }
  for (const int index : ToVector(operator_->outputs())) {
    RONDO_ASSIGN(const TensorId id, index < 0 ? kNone : Define(index));
    node_.outputs.push_back(id);
  }
  if (node_.output(0) != kNone) emit_.set_name(tensor(node_.outputs[0]).name);
  return {};
}

Status SubgraphReader::ReadBuiltin(Code code) {
  if (code == Code::kWhile || code == Code::kIf) {
    return kFullReader ? ReadBlocks() : NotInSmallReader(static_cast<int>(code));
  }
  if (node_.input(0) == kNone) return InvalidFile("it has no input");
  const DType output_type = tensor(node_.outputs[0]).type;
  switch (code) {
    case Code::kCast:
    case Code::kQuantize:
    case Code::kShape:
      node_.attributes = TypeAttributes{output_type};
      return {};
    case Code::kArgMax:
    case Code::kArgMin:
    case Code::kExpandDims: {
      RONDO_ASSIGN(const int axis, ConstantInt(node_.input(1)));
      node_.attributes = code == Code::kExpandDims ? Attributes(AxisAttributes{axis})
                                                   : Attributes(ArgAttributes{axis, output_type});
      node_.inputs.resize(1);
      return {};
    }
    case Code::kSplit:
    case Code::kSplitV: {
      RONDO_ASSIGN(const int axis, ConstantInt(node_.input(code == Code::kSplit ? 0 : 2)));
      node_.attributes = AxisAttributes{axis};
      node_.inputs.erase(node_.inputs.begin() + (code == Code::kSplit ? 0 : 2));
      return {};
    }
    case Code::kReshape:
      return ReadReshape();
    case Code::kSqueeze: {
      RONDO_ASSIGN(const Ints* axes, IntsOption());
      if (Length(axes) > 0) node_.inputs.push_back(emit_.Ints(ToVector(axes)));
      return {};
    }
    case Code::kInstanceNorm: {
      auto norm = node_.attributes.as<NormAttributes>();
      norm.axis = DeclaredRank(0) == 3 ? 1 : -1;
      node_.attributes = norm;
      return {};
    }
    case Code::kTransposeConv:
      node_.inputs = {node_.input(2), node_.input(1), node_.input(3), node_.input(0)};
      [[fallthrough]];
    case Code::kFullyConnected:
    case Code::kBatchMatMul:
    case Code::kConv:
    case Code::kDepthwiseConv:
      if (kFullReader && output_type == DType::kFloat32) DequantizeWeights(code);
      return {};
    case Code::kDequantize:
      if (kFullReader && tensor(node_.inputs[0]).is_constant())
        slots_[operator_->outputs()->Get(0)].codes = node_.inputs[0];
      return {};
    case Code::kMul:
      return kFullReader ? AbsorbScales() : Status();
    case Code::kAdd:
      if (kFullReader) AbsorbBias();
      return {};
    case Code::kComplexAbs:
    case Code::kImag:
    case Code::kReal:
    case Code::kRfft2d:
      if (!kFullReader) return NotInSmallReader(static_cast<int>(code));
      return IsComplex(code == Code::kRfft2d ? operator_->outputs() : operator_->inputs())
                 ? Status()
                 : InvalidFile("none of its operands is complex");
    case Code::kAddN:
    case Code::kEmbeddingLookup:
    case Code::kL2Pool:
    case Code::kOneHot:
    case Code::kRank:
    case Code::kRmsNorm:
    case Code::kSelect:
    case Code::kZerosLike:
      return kFullReader ? Decompose(code) : NotInSmallReader(static_cast<int>(code));
    default:
      return {};
  }
}

// The shape is the second operand if that is a vector, else an option, else the declared one.
Status SubgraphReader::ReadReshape() {
  if (DeclaredRank(1) == 1) return {};
  RONDO_ASSIGN(const Ints* dims, IntsOption());
  if (dims == nullptr) dims = subgraph_->tensors()->Get(operator_->outputs()->Get(0))->shape();
  if (Length(dims) > Shape::kMaxRank) return Unsupported("its output has too high a rank");
  if (Length(dims) == 1 && dims->Get(0) == 0) dims = nullptr;  // How old files say "scalar".
  node_.inputs = {node_.inputs[0], emit_.Ints(ToVector(dims))};
  return {};
}

Status SubgraphReader::ReadBlocks() {
  const std::size_t arguments = node_.inputs.size() - (node_.op == OpCode::kIf ? 1 : 0);
  for (const int index : options_.subgraphs) {
    RONDO_ASSIGN(Block block, SubgraphReader(file_, this, Role::kNested).Read(index));
    const bool is_condition = node_.op == OpCode::kWhile && node_.blocks.empty();
    if (block.inputs.size() != arguments ||
        block.outputs.size() != (is_condition ? 1 : node_.outputs.size()) ||
        (node_.op == OpCode::kWhile && node_.outputs.size() != arguments) ||
        std::count(node_.inputs.begin(), node_.inputs.end(), kNone) > 0 ||
        std::count(node_.outputs.begin(), node_.outputs.end(), kNone) > 0) {
      return InvalidFile("its operands do not match those of subgraph %d", index);
    }
    node_.blocks.push_back(static_cast<int>(file_.graph.blocks.size()));
    file_.graph.blocks.push_back(std::move(block));
  }
  return {};
}

// Leaves the last node of the decomposition in `node_`. The engine checks the operands later.
Status SubgraphReader::Decompose(Code code) {
  const TensorId x = node_.inputs[0];
  const TensorId second = node_.input(1);
  const auto end_with = [this](OpCode op, std::initializer_list<TensorId> inputs) {
    node_.op = op;
    node_.inputs = inputs;
    node_.attributes = {};
    return Status();
  };
  switch (code) {
    case Code::kSelect:  // A vector of conditions picks along the first axis.
      if (DeclaredRank(0) == 1 && DeclaredRank(1) > 1 && DeclaredRank(1) <= Shape::kMaxRank) {
        std::vector<int> dims(DeclaredRank(1), 1);
        dims[0] = -1;
        node_.inputs[0] = emit_.Reshape(x, dims);
      }
      return {};
    case Code::kAddN: {
      RONDO_TRY(file_.Spend(SaturatingMultiply(
          sizeof(Tensor) + tensor(node_.outputs[0]).name.size(), node_.inputs.size())));
      TensorId sum = x;
      for (std::size_t i = 1; i + 1 < node_.inputs.size(); ++i) {
        sum = emit_.Op(OpCode::kAdd, {sum, node_.inputs[i]});
      }
      return end_with(OpCode::kAdd, {sum, second == kNone ? kNone : node_.inputs.back()});
    }
    case Code::kZerosLike: {
      const DType type = tensor(node_.outputs[0]).type;
      const TensorId zero =
          emit_.Constant(MakeConstant(type, {}, Bytes::Own(std::vector<std::byte>(SizeOf(type)))));
      return end_with(OpCode::kFill, {emit_.Op(OpCode::kShape, {x}), zero});
    }
    case Code::kRank: {
      const TensorId rank = emit_.Op(OpCode::kShape, {emit_.Op(OpCode::kShape, {x})});
      return end_with(OpCode::kSqueeze, {rank});
    }
    case Code::kEmbeddingLookup:
      node_.inputs = {x, second};
      if (tensor(node_.outputs[0]).type == DType::kFloat32) DequantizeWeights(code);
      return end_with(OpCode::kGather, {node_.inputs[1], x});
    case Code::kOneHot: {
      const int axis = node_.attributes.as<AxisAttributes>().axis;
      if (axis != -1 && axis != DeclaredRank(0)) return Unsupported("ONE_HOT has an inner axis");
      const TensorId classes = emit_.Op(OpCode::kRange, {emit_.Int(0), second, emit_.Int(1)});
      const TensorId labels = emit_.ExpandDims(emit_.Op(OpCode::kCast, {x}), -1);
      return end_with(OpCode::kSelect, {emit_.Op(OpCode::kEqual, {labels, classes}), node_.input(2),
                                        node_.input(3)});
    }
    case Code::kL2Pool: {
      const TensorId squares = emit_.Op(OpCode::kSquare, {x});
      return end_with(OpCode::kSqrt, {emit_.Op(OpCode::kAveragePool, {squares}, node_.attributes)});
    }
    case Code::kRmsNorm: {
      if (node_.inputs.size() != 2) return Unsupported("RMS_NORM has other than two operands");
      const TensorId squares = emit_.Op(OpCode::kSquare, {x});
      const TensorId power =
          emit_.Op(OpCode::kMean, {squares, emit_.Ints({-1})}, ReduceAttributes{true});
      const TensorId epsilon = emit_.Float(node_.attributes.as<NormAttributes>().epsilon);
      const TensorId scale = emit_.Op(OpCode::kRsqrt, {emit_.Op(OpCode::kAdd, {power, epsilon})});
      return end_with(OpCode::kMul, {emit_.Op(OpCode::kMul, {x, scale}), second});
    }
    default:
      return {};
  }
}

Status SubgraphReader::Finish() {
  if (options_.activation == 0) {
    emit_.Add(std::move(node_));
    return {};
  }
  // The value before the activation has the output's name and quantisation.
  const TensorId output = node_.outputs[0];
  const TensorId linear = node_.outputs[0] = file_.graph.AddTensor(tensor(output));
  emit_.Add(std::move(node_));
  emit_.Add({kFusedActivations[options_.activation - 1], {linear}, {output}});
  return {};
}

}  // namespace rondo::circle
