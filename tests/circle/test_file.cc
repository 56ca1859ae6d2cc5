#include "tests/circle/test_file.h"

#include <algorithm>

#include "circle_generated.h"
#include "engine/analysis.h"
#include "loaders/circle/builtins.h"
#include "loaders/circle/reader.h"
#include "loaders/circle/write/writer.h"
#include "ops/registry.h"
#include "passes/canonical/compact.h"
#include "passes/canonical/parameters.h"
#include "passes/fusion/fuse.h"
#include "passes/fusion/normalize.h"

namespace rondo::testing {
namespace {

using flatbuffers::Offset;

Offset<fb::AnyTable> BuildOptions(flatbuffers::FlatBufferBuilder& builder,
                                  const std::vector<TestFile::Field>& fields) {
  const flatbuffers::uoffset_t start = builder.StartTable();
  for (const TestFile::Field& field : fields) {
    const flatbuffers::voffset_t slot = flatbuffers::FieldIndexToOffset(field.id);
    if (field.bytes == 1) {
      builder.AddElement<std::uint8_t>(slot, field.value);
    } else {
      builder.AddElement<std::int32_t>(slot, field.value);
    }
  }
  return {builder.EndTable(start)};
}

}  // namespace

int TestFile::Subgraph::Add(Tensor tensor) {
  tensors.push_back(std::move(tensor));
  return static_cast<int>(tensors.size()) - 1;
}

int TestFile::Subgraph::Input(const Shape& shape, DType type) {
  return inputs.emplace_back(Add({.type = type, .shape = shape}));
}

int TestFile::Subgraph::Output(const Shape& shape, DType type) {
  return outputs.emplace_back(Add({.type = type, .shape = shape}));
}

int TestFile::Subgraph::State(const Shape& shape) {
  return states.emplace_back(Add({.shape = shape}));
}

Bytes TestFile::Build() const {
  flatbuffers::FlatBufferBuilder builder;
  std::vector<Offset<fb::Buffer>> buffers = {fb::CreateBuffer(builder)};
  const auto add_buffer = [&](const Bytes& data) -> std::uint32_t {
    if (data.size() == 0) return 0;
    const auto* bytes = reinterpret_cast<const std::uint8_t*>(data.data());
    buffers.push_back(fb::CreateBuffer(builder, builder.CreateVector(bytes, data.size())));
    return buffers.size() - 1;
  };
  std::vector<Offset<fb::OperatorCode>> codes;
  std::vector<Offset<fb::Subgraph>> built;
  for (const Subgraph& subgraph : subgraphs) {
    std::vector<Offset<fb::Tensor>> tensors;
    for (const Tensor& tensor : subgraph.tensors) {
      const std::vector<int> shape(tensor.shape.begin(), tensor.shape.end());
      const bool is_state =
          std::count(subgraph.states.begin(), subgraph.states.end(), std::ssize(tensors)) > 0;
      const auto quantization =
          tensor.quantization ? fb::CreateQuantizationDirect(builder, &tensor.quantization->scales)
                              : 0;
      tensors.push_back(fb::CreateTensorDirect(
          builder, &shape, static_cast<std::int8_t>(circle::FileTypeOf(tensor.type)),
          add_buffer(tensor.data), tensor.name.c_str(), quantization, is_state));
    }
    std::vector<Offset<fb::Operator>> operators;
    for (const Operator& op : subgraph.operators) {
      operators.push_back(fb::CreateOperatorDirect(builder, codes.size(), &op.inputs, &op.outputs,
                                                   op.options_kind,
                                                   BuildOptions(builder, op.options)));
      // The long field only where the short one cannot hold the code, as in old files.
      codes.push_back(fb::CreateOperatorCodeDirect(
          builder, static_cast<std::int8_t>(std::min(op.code, 127)), op.custom_name.c_str(),
          op.version, op.code >= 127 ? op.code : 0));
    }
    built.push_back(fb::CreateSubgraphDirect(builder, &tensors, &subgraph.inputs, &subgraph.outputs,
                                             &operators));
  }
  std::vector<Offset<fb::Metadata>> entries;
  for (const Metadata& entry : metadata) {
    entries.push_back(
        fb::CreateMetadataDirect(builder, entry.name.c_str(), add_buffer(entry.data)));
  }
  builder.Finish(fb::CreateModelDirect(builder, 0, &codes, &built, "", &buffers, &entries), "CIR0");
  return Bytes::Copy(std::as_bytes(std::span(builder.GetBufferPointer(), builder.GetSize())));
}

Result<Graph> TestFile::Read() const { return ReadCircle(Build()); }

Result<Graph> Load(const Bytes& file, bool fuse) {
  RONDO_ASSIGN(Graph graph, ReadCircle(file));
  RONDO_TRY(Normalize(graph));
  if (fuse) RONDO_TRY(Fuse(graph));
  Compact(graph);
  RONDO_TRY(InferShapes(graph, Float32Ops()));
  RONDO_TRY(FindParameters(graph));
  return graph;
}

Result<Bytes> Save(Graph graph) {
  RONDO_TRY(InferShapes(graph, Float32Ops()));
  RONDO_ASSIGN(std::vector<std::byte> file, WriteCircle(graph));
  return Bytes::Own(std::move(file));
}

std::vector<int> OperatorCodes(const Bytes& file) {
  const fb::Model& model = *flatbuffers::GetRoot<fb::Model>(file.data());
  std::vector<int> codes;
  for (const fb::Operator* op : *model.subgraphs()->Get(0)->operators()) {
    codes.push_back(model.codes()->Get(op->code_index())->code());
  }
  return codes;
}

}  // namespace rondo::testing
