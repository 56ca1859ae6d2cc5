// What has trained, as a file of its own. docs/adapt.md has the format.

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "optim/clipping.h"
#include "passes/canonical/master_weights.h"
#include "passes/training/adapters.h"
#include "rondo/adapt.h"
#include "sdk/model_access.h"
#include "sdk/training/checkpoint_format.h"
#include "sdk/training/trainable.h"

namespace rondo {
namespace {

using checkpoint::BytesOf;
using checkpoint::ByteSpan;
using checkpoint::ReadAs;

// The records of a checkpoint follow, and then the checksum of all that comes before it.
struct AdapterHeader {
  std::array<char, 8> magic = {'R', 'O', 'N', 'D', 'O', 'A', 'D', 'P'};
  std::uint32_t version = 1;
  std::uint32_t rank = 0;
  std::uint64_t bytes = 0;  // Of the whole.
  std::uint64_t model = 0;  // IdOfWeights, after the next two were applied.
  std::uint32_t new_classes = 0;
  std::uint32_t add_biases = 0;
};
static_assert(sizeof(AdapterHeader) == 40);

// Of the layers' names and values, which no conversion to another format changes.
Result<std::uint64_t> IdOfWeights(const Graph& graph) {
  std::uint64_t id = 0;
  for (const Parameter& parameter : graph.parameters) {
    RONDO_ASSIGN(const Tensor wide, Widened(graph.tensors[parameter.tensor]));
    Checksum checksum;
    checkpoint::AddName(checksum, parameter.name);
    checksum.Add(wide.data.view());
    id += checksum.value();
  }
  return id;
}

std::uint64_t ChecksumOfAdapter(ByteSpan bytes) {
  Checksum checksum;
  checksum.Add(bytes);
  return checksum.value();
}

// Returns its records.
Result<ByteSpan> OpenAdapter(ByteSpan bytes) {
  const auto header = ReadAs<AdapterHeader>(bytes);
  if (bytes.size() < header.magic.size() || header.magic != AdapterHeader().magic)
    return InvalidFile("not a Rondo adapter");
  if (bytes.size() >= sizeof(header) && header.version != AdapterHeader().version) {
    return Unsupported("the adapter has version %lu, but this release reads version 1",
                       static_cast<unsigned long>(header.version));
  }
  if (header.bytes < sizeof(header) + sizeof(std::uint64_t) || header.bytes > bytes.size()) {
    return InvalidFile("the adapter is truncated or corrupt: it ends after %lu bytes",
                       static_cast<unsigned long>(bytes.size()));
  }
  const ByteSpan covered =
      bytes.first(static_cast<std::size_t>(header.bytes) - sizeof(std::uint64_t));
  if (ReadAs<std::uint64_t>(bytes.subspan(covered.size())) != ChecksumOfAdapter(covered))
    return InvalidFile("the adapter is corrupt: its checksum does not match");
  return covered.subspan(sizeof(header));
}

// Appends the parameter's new values, if the adapter has any. Returns how many records that took.
Result<int> ReadAdapted(checkpoint::Records& records, std::uint32_t rank, const std::string& name,
                        const Tensor& shipped, std::vector<float>& values) {
  const auto floats = [&](const char* suffix, std::uint64_t count) {
    const ByteSpan bytes = records.Find(name, suffix).value_or(ByteSpan());
    std::vector<float> read(bytes.size() == count * sizeof(float) ? bytes.size() / sizeof(float)
                                                                  : 0);
    std::copy_n(bytes.data(), read.size() * sizeof(float),
                reinterpret_cast<std::byte*>(read.data()));
    return read;
  };
  const Shape& shape = shipped.shape;
  if (const std::vector<float> whole = floats("", shape.size()); !whole.empty()) {
    values.insert(values.end(), whole.begin(), whole.end());
    return 1;
  }
  if (shape.rank() != 2) return 0;
  const std::vector<float> down = floats("/down", std::uint64_t{rank} * shape[1]);
  const std::vector<float> up = floats("/up", std::uint64_t{rank} * shape[0]);
  if (down.empty() || up.empty()) return 0;
  RONDO_ASSIGN(const Tensor wide, Widened(shipped));
  values.insert(values.end(), wide.values<float>().begin(), wide.values<float>().end());
  MergeAdapter(down, up, static_cast<int>(rank), std::span(values).last(shape.size()));
  return 2;
}

}  // namespace

Result<std::vector<std::byte>> Trainer::SaveAdapter() const {
  const Graph& graph = ModelAccess::GraphOf(model());
  const TrainedConstants& trainable = impl_->training.trainable;
  for (const Parameter& parameter : trainable.parameters) {
    const auto is_it = [&](const Parameter& own) { return own.name == parameter.name; };
    if (trainable.weights.empty() &&
        std::any_of(graph.parameters.begin(), graph.parameters.end(), is_it))
      continue;
    return Unsupported("an adapter holds whole parameters of layers, so name those in `trainable`");
  }
  if (!std::isfinite(optim::GlobalNorm(impl_->weights())))
    return Status(StatusCode::kNotFinite, "the weights have overflowed; lower the learning rate");

  std::vector<std::byte> bytes(sizeof(AdapterHeader));
  const auto append = [&](ByteSpan more) { bytes.insert(bytes.end(), more.begin(), more.end()); };
  const float* values = impl_->weights().data();
  for (const TensorInfo& parameter : parameters()) {
    const ByteSpan record = std::as_bytes(std::span(values, parameter.shape.size()));
    append(std::as_bytes(std::span(parameter.name.c_str(), parameter.name.size() + 1)));
    append(BytesOf(std::uint64_t{record.size()}));
    append(record);
    values += parameter.shape.size();
  }
  AdapterHeader header{.rank = static_cast<std::uint32_t>(options().rank),
                       .bytes = bytes.size() + sizeof(std::uint64_t),
                       .new_classes = static_cast<std::uint32_t>(impl_->new_classes),
                       .add_biases = options().add_biases ? 1U : 0U};
  RONDO_ASSIGN(header.model, IdOfWeights(graph));
  std::memcpy(bytes.data(), &header, sizeof(header));
  append(BytesOf(ChecksumOfAdapter(bytes)));
  return bytes;
}

Result<Model> ApplyAdapter(const Model& shipped, std::span<const std::byte> adapter) {
  RONDO_ASSIGN(const ByteSpan body, OpenAdapter(adapter));
  const auto header = ReadAs<AdapterHeader>(adapter);
  const Status another =
      InvalidArgument("the adapter belongs to another model, or to this one with other weights");
  const Result<Model> grown = WithNewClasses(shipped, static_cast<int>(header.new_classes));
  if (!grown.ok()) return another;
  RONDO_ASSIGN(const Trainable base, SelectTrainable(*grown, "none", header.add_biases != 0));
  RONDO_ASSIGN(const std::uint64_t id, IdOfWeights(base.graph));
  if (id != header.model) return another;

  checkpoint::Records records(body);
  int unread = 0;
  while (records.Next()) ++unread;
  TrainedConstants changed;
  std::vector<float> values;
  for (const Parameter& parameter : base.graph.parameters) {
    RONDO_ASSIGN(const int taken, ReadAdapted(records, header.rank, parameter.name,
                                              base.graph.tensors[parameter.tensor], values));
    if (taken > 0) changed.holders.push_back(parameter);
    unread -= taken;
  }
  if (unread != 0 || !std::isfinite(optim::GlobalNorm(values)))
    return InvalidFile("the adapter is corrupt: it has a record that fits no weights");
  RONDO_ASSIGN(Graph graph, WithWeights(base.model, changed, values, /*keep_update=*/false));
  return ModelAccess::Wrap(std::move(graph), ModelAccess::PassOf(shipped));
}

}  // namespace rondo
