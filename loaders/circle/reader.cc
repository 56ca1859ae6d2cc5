#include "loaders/circle/reader.h"

#include <algorithm>

#include "loaders/circle/metadata.h"
#include "loaders/circle/subgraph_reader.h"

namespace rondo {
namespace circle {
namespace {

constexpr std::size_t kIdentifierEnd = 8;
constexpr std::size_t kFileAlignment = 8;  // Of the widest scalar in a table.
constexpr std::uint32_t kNewestVersion = 3;
// Reading may allocate this many times the file's size, and this much more.
constexpr std::size_t kBudgetFactor = 32;
constexpr std::size_t kBaseBudget = std::size_t{16} << 20;

// These describe the graph as it was compiled, and would be false of the one that Rondo saves.
constexpr const char* kStaleMetadata[] = {"ONE_source_table",           "ONE_op_table",
                                          "ONE_execution_plan_table",   "OfflineMemoryAllocation",
                                          "model_control_dependencies", kHybridEntry};

bool HasIdentifier(std::span<const std::byte> file, const char* identifier) {
  return file.size() >= kIdentifierEnd && flatbuffers::BufferHasIdentifier(file.data(), identifier);
}

// "SVDF, FlexErfc", or nothing if every operator in use is known.
std::string ListUnknownOperators(const fb::Model& model) {
  std::vector<bool> used(Length(model.codes()));
  for (const fb::Subgraph* subgraph : *model.subgraphs()) {
    for (int i = 0; i < Length(subgraph->operators()); ++i) {
      const std::uint32_t index = subgraph->operators()->Get(i)->code_index();
      if (index < used.size()) used[index] = true;
    }
  }
  constexpr std::size_t kMaxName = 80;
  constexpr std::size_t kMaxList = 2000;
  std::string list;
  for (int i = 0; i < Length(model.codes()) && list.size() < kMaxList; ++i) {
    const fb::OperatorCode& code = *model.codes()->Get(i);
    if (!used[i] || IsKnown(code)) continue;
    if (!list.empty()) list += ", ";
    if (CodeOf(code) == static_cast<int>(Code::kCustom)) {
      list += "CUSTOM ";
      list += Text(code.custom_name()).substr(0, kMaxName);
    } else {
      list += NameOfUnreadBuiltin(CodeOf(code));
    }
  }
  return list;
}

using SignaturePorts = flatbuffers::Vector<flatbuffers::Offset<fb::SignaturePort>>;

Status ReadPorts(FileReader& reader, const Ints* indices, const SignaturePorts* keys,
                 std::vector<Port>& ports) {
  const fb::Subgraph& main = *reader.model.subgraphs()->Get(0);
  ports = std::vector<Port>(Length(indices));
  for (int i = 0; i < Length(indices); ++i) {
    ports[i].name = Text(main.tensors()->Get(indices->Get(i))->name());
    RONDO_TRY(reader.Spend(ports[i].name.size() + Length(keys)));
  }
  for (int k = 0; kFullReader && k < Length(keys); ++k) {
    const fb::SignaturePort& key = *keys->Get(k);
    int i = 0;
    while (i < Length(indices) && (static_cast<std::uint32_t>(indices->Get(i)) != key.tensor() ||
                                   !ports[i].signature_name.empty())) {
      ++i;
    }
    if (i == Length(indices)) return InvalidFile("the signature names no input or output");
    ports[i].signature_name = Text(key.name());
    RONDO_TRY(reader.Spend(ports[i].signature_name.size()));
  }
  return {};
}

Status ReadInputRoundings(FileReader& reader) {
  for (int i = 0; i < Length(reader.model.metadata()); ++i) {
    const fb::Metadata& entry = *reader.model.metadata()->Get(i);
    if (Text(entry.name()) != kHybridEntry) continue;
    RONDO_ASSIGN(const std::span<const std::byte> data, reader.BufferAt(entry.buffer()));
    if (data.empty() || data[0] != kHybridVersion)
      return Unsupported("its %s metadata is not of version 1", kHybridEntry);
    reader.input_roundings = data.subspan(1);
    for (const std::byte rounding : reader.input_roundings) {
      if (static_cast<InputRounding>(rounding) > InputRounding::kAsymmetric)
        return InvalidFile("its %s metadata is damaged", kHybridEntry);
    }
    break;
  }
  return {};
}

Status ReadFileInfo(FileReader& reader) {
  const fb::Model& model = reader.model;
  const fb::Subgraph& main = *model.subgraphs()->Get(0);
  FileInfo& info = reader.graph.file;
  const fb::Signature* signature = At(model.signatures(), 0);
  const bool is_signed = signature != nullptr;
  if (Length(model.signatures()) > 1 || (is_signed && signature->subgraph() != 0)) {
    return Unsupported("the model has several entry points; export it with one signature");
  }
  if (kFullReader && is_signed) info.signature_key = Text(signature->key());
  RONDO_TRY(
      ReadPorts(reader, main.inputs(), is_signed ? signature->inputs() : nullptr, info.inputs));
  RONDO_TRY(
      ReadPorts(reader, main.outputs(), is_signed ? signature->outputs() : nullptr, info.outputs));

  if (!kFullReader) return {};

  for (int i = 0; i < Length(model.metadata()); ++i) {
    const fb::Metadata& entry = *model.metadata()->Get(i);
    const std::string_view name = Text(entry.name());
    if (name.starts_with(kInternalPrefix)) return InvalidFile("a metadata name is reserved");
    if (std::count(std::begin(kStaleMetadata), std::end(kStaleMetadata), name) > 0) continue;
    RONDO_ASSIGN(const std::span<const std::byte> data, reader.BufferAt(entry.buffer()));
    RONDO_TRY(reader.Spend(sizeof(Metadata) + name.size() + data.size()));
    info.metadata.push_back({std::string(name), reader.file.Slice(data, 4)});
  }
  if (const auto archive = FindArchive(reader.file.view()); !archive.empty()) {
    info.metadata.push_back({kArchiveEntry, reader.file.Slice(archive, 1)});
  }
  return NameTrainableTensors(reader.graph, reader.operator_ends);
}

// State that nothing assigns to stays a constant, and state without an initial value is a mere
// alias.
Status AddVariables(FileReader& reader) {
  Graph& graph = reader.graph;
  for (const State& state : reader.states) {
    if (state.current == state.at_start && (!state.assigned || state.read_in_block)) continue;
    if (state.read_in_block) {
      return Unsupported("variable '%s' changes, and is used inside a loop or branch",
                         state.name.c_str());
    }
    if (state.at_start == kNone) continue;
    Tensor& input = graph.tensors[state.at_start];
    graph.variables.push_back({state.name, input});
    input.storage = Storage::kComputed;
    input.data = {};
    graph.main().inputs.push_back(state.at_start);
    graph.main().outputs.push_back(state.current);
  }
  return {};
}

}  // namespace
}  // namespace circle

bool IsCircleOrTflite(std::span<const std::byte> file) {
  return circle::HasIdentifier(file, circle::kCircleIdentifier) ||
         circle::HasIdentifier(file, circle::kTfliteIdentifier);
}

Result<Graph> ReadCircle(const Bytes& file) {
  if (file.size() == 0) return InvalidFile("the file is empty");
  if (file.size() < circle::kIdentifierEnd) return InvalidFile("the file is truncated");
  if (!IsCircleOrTflite(file.view())) {
    return InvalidFile("the file is not a Circle or TFLite model: it has neither's identifier");
  }
  const Bytes aligned = file.Slice(file.view(), circle::kFileAlignment);
  // Only buffers that are stored by position can lie beyond FlatBuffers' own limit.
  flatbuffers::Verifier verifier(
      reinterpret_cast<const std::uint8_t*>(aligned.data()),
      std::min<std::size_t>(aligned.size(), FLATBUFFERS_MAX_BUFFER_SIZE - 1));
  if (!verifier.VerifyBuffer<fb::Model>(nullptr)) {
    return InvalidFile("the file is truncated or damaged");
  }
  const fb::Model& model = *flatbuffers::GetRoot<fb::Model>(aligned.data());
  if (model.version() > circle::kNewestVersion) {
    return Unsupported("the file has schema version %u; expected at most 3",
                       static_cast<unsigned>(model.version()));
  }
  if (circle::Length(model.subgraphs()) == 0) return InvalidFile("the model has no subgraph");

  circle::FileReader reader{
      aligned, model, verifier,
      SaturatingAdd(SaturatingMultiply(file.size(), circle::kBudgetFactor), circle::kBaseBudget)};
  reader.constants = std::vector<circle::FileReader::Constant>(circle::Length(model.buffers()));
  const bool tflite = circle::HasIdentifier(file.view(), circle::kTfliteIdentifier);
  reader.graph.file.format = tflite ? FileFormat::kTflite : FileFormat::kCircle;
  if (circle::kFullReader) RONDO_TRY(circle::ReadInputRoundings(reader));
  Result<Block> main =
      circle::SubgraphReader(reader, nullptr, circle::SubgraphReader::Role::kMain).Read(0);
  if (!main.ok()) {
    if (!circle::kFullReader) return main.status();
    const std::string unknown = circle::ListUnknownOperators(model);
    return unknown.empty() ? main.status()
                           : Unsupported("unsupported operators: %s", unknown.c_str());
  }
  reader.graph.main() = *std::move(main);
  if (circle::kFullReader) RONDO_TRY(circle::AddVariables(reader));
  RONDO_TRY(circle::ReadFileInfo(reader));
  if (circle::kFullReader && reader.has_dead_nodes) RemoveDeadNodes(reader.graph);
  return std::move(reader.graph);
}

}  // namespace rondo
