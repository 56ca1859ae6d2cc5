#include "loaders/circle/write/writer.h"

#include <algorithm>
#include <cstring>

#include "base/built_ops.h"
#include "circle_generated.h"
#include "engine/analysis.h"
#include "loaders/circle/metadata.h"
#include "loaders/circle/write/model.h"
#include "ops/merged_activation.h"
#include "ops/registry.h"

namespace rondo {
namespace circle {
namespace {

using flatbuffers::Offset;
// Not the same type as std::vector<int> where int32_t is long.
using Int32s = std::vector<std::int32_t>;

constexpr std::size_t kDataAlignment = 16;
constexpr std::uint32_t kTfliteVersion = 3;
// FlatBuffers' positions have 31 bits. The rest is room for the tables.
constexpr std::size_t kMaxDataBytes = std::size_t{15} << 27;

Int32s ToInt32s(const std::vector<int>& values) { return {values.begin(), values.end()}; }

class FieldCollector final : public FieldCodec {
 public:
  struct Value {
    int value, bytes, fallback;
  };
  const std::vector<Value>& values() const { return values_; }

 private:
  int Field(int value, int bytes, int fallback) override {
    values_.push_back({value, bytes, fallback});
    return value;
  }

  std::vector<Value> values_;
};

std::vector<std::uint8_t> EncodeCustomOptions(const FileOperator& op) {
  FieldCollector fields;
  Attributes attributes = op.options.attributes;
  VisitCustomOptions(op.custom_op, CustomVersionFor(op.custom_op, attributes), attributes, fields);
  std::vector<int> words = {static_cast<int>(fields.values().size())};
  for (const auto& field : fields.values()) words.push_back(field.value);
  std::vector<std::uint8_t> bytes(words.size() * sizeof(int));
  std::memcpy(bytes.data(), words.data(), bytes.size());
  // FlexBuffers' root: the distance back to the first element, its type, and its own width.
  constexpr std::uint8_t kVectorOfInt32 = 11 << 2 | 2;
  const auto distance = static_cast<std::uint8_t>(bytes.size() - sizeof(int));
  for (const std::uint8_t byte : {distance, kVectorOfInt32, std::uint8_t{1}}) bytes.push_back(byte);
  return bytes;
}

// Calls visit(id) for each use of a tensor, with a reference to the id.
template <class Visit>
void VisitTensors(FileSubgraph& subgraph, const Visit& visit) {
  const auto visit_all = [&](std::vector<TensorId>& ids) {
    for (TensorId& id : ids) {
      if (id != kNone) visit(id);
    }
  };
  visit_all(subgraph.inputs);
  for (FileOperator& op : subgraph.operators) {
    visit_all(op.inputs);
    visit_all(op.intermediates);
    visit_all(op.outputs);
  }
  visit_all(subgraph.outputs);
}

using Keyed = std::pair<std::string, TensorId>;

// Makes equal axes, shapes and indices one tensor. Real constants stay apart, as they may train.
void MergeIndexConstants(FileModel& model) {
  constexpr std::size_t kMaxMergedBytes = 64;
  std::vector<Keyed> constants;
  std::vector<TensorId> merged(model.tensors.size());
  for (TensorId id = 0; id < std::ssize(merged); ++id) {
    merged[id] = id;
    const Tensor& tensor = model.tensors[id];
    if (!tensor.is_constant() || !IsIndex(tensor.type) || tensor.quantization ||
        tensor.data.size() > kMaxMergedBytes) {
      continue;
    }
    std::string key = Describe(tensor);
    for (const std::byte byte : tensor.data.view()) key += static_cast<char>(byte);
    constants.emplace_back(std::move(key), id);
  }
  std::sort(constants.begin(), constants.end());
  for (std::size_t i = 1; i < constants.size(); ++i) {
    if (constants[i].first != constants[i - 1].first) continue;
    merged[constants[i].second] = merged[constants[i - 1].second];
  }
  for (FileSubgraph& subgraph : model.subgraphs) {
    VisitTensors(subgraph, [&](TensorId& id) { id = merged[id]; });
  }
}

// Inputs and outputs keep their names. Any other tensor whose name is empty or taken gets "#n".
void MakeNamesUnique(FileModel& model) {
  std::vector<bool> seen(model.tensors.size());
  std::vector<TensorId> order;
  const auto see = [&](TensorId id) {
    if (!seen[id]) order.push_back(id);
    seen[id] = true;
  };
  for (const TensorId id : model.subgraphs[0].inputs) see(id);
  for (const TensorId id : model.subgraphs[0].outputs) see(id);
  const int ports = static_cast<int>(order.size());
  for (FileSubgraph& subgraph : model.subgraphs) VisitTensors(subgraph, see);

  std::vector<Keyed> names;
  for (int i = 0; i < std::ssize(order); ++i) {
    const std::string& name = model.tensors[order[i]].name;
    names.emplace_back(i < ports ? name : name.substr(0, name.find('#')), i);
  }
  std::sort(names.begin(), names.end());
  int repeats = 0;
  for (std::size_t i = 0; i < names.size(); ++i) {
    const auto& [name, position] = names[i];
    repeats = i > 0 && name == names[i - 1].first ? repeats + 1 : 0;
    const bool keeps = position < ports || (repeats == 0 && !name.empty());
    model.tensors[order[position]].name = keeps ? name : name + Format("#%d", repeats);
  }
}

// From the first operator that trains to the end, which is what onert-micro assumes, less those
// whose parameters are frozen.
std::vector<int> ListTrainableOperators(const FileSubgraph& main) {
  const auto trains = [](const FileOperator& op) {
    constexpr Code kPreparing[] = {Code::kDequantize, Code::kPad, Code::kReshape};
    return op.trainable && std::count(std::begin(kPreparing), std::end(kPreparing), op.code) == 0;
  };
  // An empty list would mean all, so with nothing to train it holds those without parameters.
  bool started = std::none_of(main.operators.begin(), main.operators.end(), trains);
  std::vector<int> positions;
  for (int i = 0; i < std::ssize(main.operators); ++i) {
    const FileOperator& op = main.operators[i];
    started |= trains(op);
    if (started && (op.trainable || !op.frozen)) positions.push_back(i);
  }
  return positions;
}

class Serializer {
 public:
  Serializer(const Graph& graph, FileModel& model)
      : graph_(graph), model_(model), buffer_of_(model.tensors.size()) {
    buffers_.push_back(fb::CreateBuffer(builder_));
  }

  Result<std::vector<std::byte>> Run() {
    std::vector<Offset<fb::Subgraph>> subgraphs;
    std::vector<Offset<fb::Signature>> signatures;
    for (FileSubgraph& subgraph : model_.subgraphs) {
      const bool is_main = subgraphs.empty();
      subgraphs.push_back(WriteSubgraph(subgraph, static_cast<int>(subgraphs.size())));
      if (is_main && !graph_.file.signature_key.empty()) {
        const auto inputs = WritePorts(graph_.file.inputs, subgraph.inputs);
        const auto outputs = WritePorts(graph_.file.outputs, subgraph.outputs);
        const auto key = builder_.CreateString(graph_.file.signature_key);
        signatures.push_back(fb::CreateSignature(builder_, inputs, outputs, key));
      }
    }
    RONDO_ASSIGN(const std::vector<Offset<fb::Metadata>> metadata, WriteMetadata());
    if (data_bytes_ > kMaxDataBytes) return Unsupported("the model is too large for one file");

    std::vector<Offset<fb::OperatorCode>> codes;
    for (const Kind& kind : kinds_) {
      const int code = static_cast<int>(kind.code);
      const std::string name = kCustomPrefix + std::string(NameOf(kind.custom_op));
      codes.push_back(fb::CreateOperatorCodeDirect(
          builder_, static_cast<std::int8_t>(std::min(code, kLongCode)),
          kind.code == Code::kCustom ? name.c_str() : nullptr, kind.version, code));
    }
    const bool tflite = model_.format == FileFormat::kTflite;
    builder_.Finish(fb::CreateModelDirect(builder_, tflite ? kTfliteVersion : 0, &codes, &subgraphs,
                                          "Rondo", &buffers_, &metadata, &signatures),
                    tflite ? kTfliteIdentifier : kCircleIdentifier);
    const auto bytes = std::as_bytes(std::span(builder_.GetBufferPointer(), builder_.GetSize()));
    std::vector<std::byte> file(bytes.begin(), bytes.end());
    if (const Metadata* archive = FindMetadata(graph_, kArchiveEntry)) {
      AppendArchive(archive->data.view(), file);
    }
    return file;
  }

 private:
  struct Kind {
    Code code;
    OpCode custom_op;
    int version;

    bool operator==(const Kind& other) const = default;
  };

  std::uint32_t WriteBuffer(const Bytes& data) {
    data_bytes_ = SaturatingAdd(data_bytes_, data.size());
    if (data.size() == 0 || data_bytes_ > kMaxDataBytes) return 0;
    builder_.ForceVectorAlignment(data.size(), 1, kDataAlignment);
    const auto bytes =
        builder_.CreateVector(reinterpret_cast<const std::uint8_t*>(data.data()), data.size());
    buffers_.push_back(fb::CreateBuffer(builder_, bytes));
    return static_cast<std::uint32_t>(buffers_.size()) - 1;
  }

  // Equal constants never share a buffer: onert-micro trains in place.
  Offset<fb::Tensor> WriteTensor(TensorId id) {
    const Tensor& tensor = model_.tensors[id];
    if (tensor.is_constant() && buffer_of_[id] == 0) {
      buffer_of_[id] = WriteBuffer(tensor.data);
      if (tensor.quantization && tensor.quantization->input_rounding != InputRounding::kExact) {
        input_roundings_.resize(buffers_.size());
        input_roundings_[buffer_of_[id]] =
            static_cast<std::byte>(tensor.quantization->input_rounding);
      }
    }
    const Int32s shape(tensor.shape.begin(), tensor.shape.end());
    Int32s dynamic_shape = shape;
    for (int axis = 0; axis < tensor.shape.rank(); ++axis) {
      if (tensor.is_dynamic(axis)) dynamic_shape[axis] = -1;
    }
    Offset<fb::Quantization> quantization;
    if (const Quantization* codes = tensor.quantization.get()) {
      const std::vector<std::int64_t> zeros(codes->zero_points.begin(), codes->zero_points.end());
      quantization = fb::CreateQuantizationDirect(builder_, &codes->scales, &zeros, 0, codes->axis);
    }
    const int type = Contains(model_.handles, id)   ? kResourceType
                     : Contains(model_.complex, id) ? kComplexType
                                                    : FileTypeOf(tensor.type);
    return fb::CreateTensorDirect(builder_, &shape, static_cast<std::int8_t>(type), buffer_of_[id],
                                  tensor.name.c_str(), quantization,
                                  Contains(model_.cell_states, id), 0,
                                  tensor.dynamic_axes != 0 ? &dynamic_shape : nullptr, true);
  }

  Offset<fb::AnyTable> WriteOptions(const FileOperator& op) {
    using flatbuffers::FieldIndexToOffset;
    FieldCollector fields;
    Options options = op.options;
    VisitBuiltinOptions(op.code, options, fields);
    Offset<flatbuffers::Vector<int>> axes;
    Offset<flatbuffers::String> name;
    if (op.code == Code::kSqueeze) axes = builder_.CreateVector(op.squeezed_axes);
    if (op.code == Code::kVarHandle) name = builder_.CreateString(op.variable_name);
    if (fields.values().empty() && axes.IsNull() && name.IsNull()) return {};

    const flatbuffers::uoffset_t start = builder_.StartTable();
    builder_.AddOffset(FieldIndexToOffset(0), axes);
    builder_.AddOffset(FieldIndexToOffset(1), name);
    flatbuffers::voffset_t id = 0;
    for (const auto& field : fields.values()) {
      const flatbuffers::voffset_t slot = FieldIndexToOffset(id++);
      if (field.bytes == 1) {
        builder_.AddElement<std::uint8_t>(slot, field.value, field.fallback);
      } else {
        builder_.AddElement<std::int32_t>(slot, field.value, field.fallback);
      }
    }
    return {builder_.EndTable(start)};
  }

  Offset<fb::Operator> WriteOperator(const FileOperator& op, int version) {
    const Kind kind{op.code, op.custom_op, version};
    const auto index =
        static_cast<std::uint32_t>(std::find(kinds_.begin(), kinds_.end(), kind) - kinds_.begin());
    if (index == kinds_.size()) kinds_.push_back(kind);
    const Int32s inputs = ToInt32s(op.inputs);
    const Int32s outputs = ToInt32s(op.outputs);
    const Int32s intermediates = ToInt32s(op.intermediates);
    if (op.code == Code::kCustom) {
      const std::vector<std::uint8_t> options = EncodeCustomOptions(op);
      return fb::CreateOperatorDirect(builder_, index, &inputs, &outputs, 0, 0, &options);
    }
    const Offset<fb::AnyTable> options = WriteOptions(op);
    return fb::CreateOperatorDirect(
        builder_, index, &inputs, &outputs,
        options.IsNull() ? 0 : FindBuiltin(static_cast<int>(op.code))->options_kind, options,
        nullptr, intermediates.empty() ? nullptr : &intermediates);
  }

  // Leaves the subgraph's tensors numbered as in the file.
  Offset<fb::Subgraph> WriteSubgraph(FileSubgraph& subgraph, int index) {
    std::vector<int> versions;
    for (const FileOperator& op : subgraph.operators) {
      versions.push_back(VersionOf(op, model_.tensors));
    }
    std::vector<int> local(model_.tensors.size(), -1);
    std::vector<Offset<fb::Tensor>> tensors;
    VisitTensors(subgraph, [&](TensorId& id) {
      if (local[id] < 0) {
        local[id] = static_cast<int>(tensors.size());
        tensors.push_back(WriteTensor(id));
      }
      id = local[id];
    });
    std::vector<Offset<fb::Operator>> operators;
    for (const FileOperator& op : subgraph.operators) {
      operators.push_back(WriteOperator(op, versions[operators.size()]));
    }
    const std::string name = index == 0 ? "main" : Format("subgraph_%d", index);
    const Int32s inputs = ToInt32s(subgraph.inputs);
    const Int32s outputs = ToInt32s(subgraph.outputs);
    return fb::CreateSubgraphDirect(builder_, &tensors, &inputs, &outputs, &operators,
                                    name.c_str());
  }

  // Sorted by key, as TensorFlow writes them: apps may count on that order.
  Offset<flatbuffers::Vector<Offset<fb::SignaturePort>>> WritePorts(
      const std::vector<Port>& ports, const std::vector<TensorId>& tensors) {
    std::vector<Keyed> keys;
    for (std::size_t i = 0; i < ports.size(); ++i) {
      if (!ports[i].signature_name.empty()) keys.emplace_back(ports[i].signature_name, tensors[i]);
    }
    std::sort(keys.begin(), keys.end());
    std::vector<Offset<fb::SignaturePort>> entries;
    for (const auto& [key, tensor] : keys) {
      entries.push_back(fb::CreateSignaturePortDirect(builder_, key.c_str(), tensor));
    }
    return builder_.CreateVector(entries);
  }

  Result<std::vector<Offset<fb::Metadata>>> WriteMetadata() {
    std::vector<Offset<fb::Metadata>> entries;
    for (const Metadata& entry : graph_.file.metadata) {
      if (entry.name.starts_with(kInternalPrefix)) continue;
      Bytes data = entry.data;
      if (entry.name == kTrainingEntry && FindMetadata(graph_, kTrainableEntry) != nullptr) {
        RONDO_ASSIGN(const std::optional<TrainingMetadata> training, ReadTrainingMetadata(graph_));
        data = EncodeTraining(*training, ListTrainableOperators(model_.subgraphs[0]));
      }
      entries.push_back(fb::CreateMetadataDirect(builder_, entry.name.c_str(), WriteBuffer(data)));
    }
    if (model_.format == FileFormat::kCircle && !input_roundings_.empty()) {
      input_roundings_.insert(input_roundings_.begin(), kHybridVersion);
      const std::uint32_t buffer = WriteBuffer(Bytes::Own(std::move(input_roundings_)));
      entries.push_back(fb::CreateMetadataDirect(builder_, kHybridEntry, buffer));
    }
    return entries;
  }

  const Graph& graph_;
  FileModel& model_;
  flatbuffers::FlatBufferBuilder builder_;
  std::vector<Offset<fb::Buffer>> buffers_;
  std::vector<std::uint32_t> buffer_of_;
  std::vector<std::byte> input_roundings_;  // By buffer.
  std::vector<Kind> kinds_;
  std::size_t data_bytes_ = 0;
};

// Translating a node relies on its operands and their shapes.
Status RefuseUnchecked(Graph& graph) {
  RONDO_TRY(CheckUntakenArms(graph, Float32Ops()));
  for (const Block& block : graph.blocks) {
    for (const Node& node : block.nodes) {
      if (!IsUnchecked(graph, node)) continue;
      return Unsupported(
          "%s cannot be saved: it is in a subgraph that fails or never runs at all the sizes tried",
          DescribeNode(graph.tensors, node, Float32Ops()).c_str());
    }
  }
  return {};
}

Result<std::vector<std::byte>> Write(Graph graph, FileFormat format) {
  if constexpr (kHasBranches || kHasLoops) RONDO_TRY(RefuseUnchecked(graph));
  SplitActivations(graph);
  RONDO_ASSIGN(FileModel model, Translate(graph, format));
  MergeIndexConstants(model);
  MakeNamesUnique(model);
  return Serializer(graph, model).Run();
}

}  // namespace
}  // namespace circle

Result<std::vector<std::byte>> WriteCircle(const Graph& graph) {
  return circle::Write(graph, FileFormat::kCircle);
}

Result<std::vector<std::byte>> WriteTflite(const Graph& graph) {
  return circle::Write(graph, FileFormat::kTflite);
}

}  // namespace rondo
