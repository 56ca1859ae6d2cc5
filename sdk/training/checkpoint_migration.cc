// Checkpoints that are not laid out as this trainer's own would be: those of version 1, and those
// of the same file fused in another way.

#include <algorithm>
#include <map>

#include "base/error.h"
#include "engine/provenance.h"
#include "sdk/model_access.h"
#include "sdk/training/checkpoint_format.h"

namespace rondo::checkpoint {
namespace {

// Version 1 has this, then each of Run::arrays whole, then the streams' states.
struct HeaderOfVersion1 {
  std::array<char, 8> magic;
  std::uint32_t version;
  float latest_rate;
  std::uint64_t bytes;
  std::uint64_t model;      // ChecksumOfParameters
  std::uint64_t trainable;  // The checksum of the trainable parameters' names.
  std::uint64_t task;
  std::int64_t step;
  std::array<std::uint32_t, 16> settings;
  std::array<std::byte, sizeof(FitState)> fit;
};
static_assert(sizeof(HeaderOfVersion1) == 248);

std::uint64_t ChecksumOfParameters(const Graph& graph) {
  Checksum checksum;
  for (const Parameter& parameter : graph.parameters) {
    const Tensor& tensor = graph.tensors[parameter.tensor];
    checksum.Add(std::as_bytes(std::span(parameter.name)));
    AddName(checksum, tensor.shape.ToString());
    checksum.Add(tensor.data.view());
  }
  return checksum.value();
}

std::uint64_t ChecksumOfNames(std::span<const TensorInfo> parameters) {
  Checksum checksum;
  for (const TensorInfo& parameter : parameters) AddName(checksum, parameter.name);
  return checksum.value();
}

#if RONDO_CONVERSION
// An origin record has one of these for each run of elements, followed by the name of their tensor
// and a zero byte. An empty name repeats the one before.
struct OriginRun {
  std::int32_t count;
  std::int32_t first;
  std::int32_t stride;
};

// One weight: which element of the file it is, and where its values lie.
struct Weight {
  int tensor;
  std::int64_t index;
  const std::byte* values;
  std::size_t pitch;  // In bytes, from its value in one of Run::arrays to that in the next.

  auto key() const { return std::pair(tensor, index); }
};

class WeightMatcher {
 public:
  // `size` floats from `values` on.
  bool AddStored(ByteSpan origin, const std::byte* values, std::size_t size, std::size_t pitch) {
    return Add(stored_, origin, values, size, pitch);
  }

  // Fails unless the run has the very elements that were added, each of them once.
  Status CopyTo(const Run& run) {
    const auto* const start = reinterpret_cast<const std::byte*>(run.arrays[0]);
    std::vector<Weight> own;
    for (std::size_t i = 0; i < run.parameters.size(); ++i) {
      Add(own, std::as_bytes(std::span(run.identity.origins[i])),
          start + own.size() * sizeof(float), run.parameters[i].shape.size(), 0);
    }
    const auto same = [](const Weight& a, const Weight& b) { return a.key() == b.key(); };
    for (std::vector<Weight>* weights : {&own, &stored_}) {
      std::sort(weights->begin(), weights->end(),
                [](const Weight& a, const Weight& b) { return a.key() < b.key(); });
    }
    if (!std::equal(own.begin(), own.end(), stored_.begin(), stored_.end(), same) ||
        std::adjacent_find(own.begin(), own.end(), same) != own.end()) {
      return OtherParameters();
    }
    for (std::size_t i = 0; i < own.size(); ++i) {
      const std::size_t position = (own[i].values - start) / sizeof(float);
      for (std::size_t k = 0; k < run.array_count; ++k)
        run.arrays[k][position] =
            ReadAs<float>({stored_[i].values + k * stored_[i].pitch, sizeof(float)});
    }
    return {};
  }

 private:
  bool Add(std::vector<Weight>& weights, ByteSpan origin, const std::byte* values, std::size_t size,
           std::size_t pitch) {
    int tensor = 0;
    while (origin.size() > sizeof(OriginRun)) {
      const auto run = ReadAs<OriginRun>(origin);
      std::string_view name(reinterpret_cast<const char*>(origin.data()), origin.size());
      name.remove_prefix(sizeof(run));
      const std::size_t length = name.find('\0');
      if (length == name.npos || run.count < 0 || static_cast<std::size_t>(run.count) > size)
        return false;
      if (length > 0) {
        const int next = static_cast<int>(tensors_.size()) + 1;
        tensor = tensors_.try_emplace(std::string(name.substr(0, length)), next).first->second;
      }
      for (std::int64_t i = 0; i < run.count; ++i, values += sizeof(float))
        weights.push_back({tensor, run.first + i * run.stride, values, pitch});
      size -= run.count;
      origin = origin.subspan(sizeof(run) + length + 1);
    }
    return size == 0;
  }

  std::map<std::string, int> tensors_;
  std::vector<Weight> stored_;
};
#endif

}  // namespace

Status OpenVersion1(ByteSpan whole, Stored& stored) {
  if (whole.size() < sizeof(HeaderOfVersion1))
    return InvalidFile("the checkpoint is corrupt: it lacks a record");
  const auto header = ReadAs<HeaderOfVersion1>(whole);
  stored.task = header.task;
  stored.settings = whole.subspan(offsetof(HeaderOfVersion1, settings), sizeof(header.settings));
  stored.fit = whole.subspan(offsetof(HeaderOfVersion1, fit));
  stored.place = {header.step, header.latest_rate, 0, ReadAs<FitState>(stored.fit)};
  return {};
}

Status RestoreVersion1(const Stored& stored, const Run& run, Trainer& trainer) {
  const auto model = ReadAs<std::uint64_t>(stored.body);
  const auto names = ReadAs<std::uint64_t>(stored.body.subspan(sizeof(model)));
  const ByteSpan rest = stored.body.subspan(sizeof(HeaderOfVersion1) - sizeof(Header));
  const std::size_t pitch = run.weight_count * sizeof(float);
  const ByteSpan arrays = rest.first(std::min(rest.size(), pitch * run.array_count));
  // It has no histories, which come after the other states: its windows began with their padding.
  const ByteSpan streams = rest.subspan(arrays.size());
  const bool fits =
      streams.size() <= run.streams.size() && arrays.size() == pitch * run.array_count;
  // A run that saved over its own model left there the weights that it ended on.
  const bool its_result =
      fits && pitch > 0 &&
      std::memcmp(&arrays[run.saved_array() * pitch], run.arrays[0], pitch) == 0;
  if (!its_result && model != ChecksumOfParameters(ModelAccess::GraphOf(run.model)))
    return AnotherModel();
  RONDO_TRY(CheckSettings(stored, run));
  if (!fits || names != ChecksumOfNames(run.parameters)) return OtherParameters();
  for (std::size_t k = 0; k < run.array_count && pitch > 0; ++k)
    std::memcpy(run.arrays[k], &arrays[k * pitch], pitch);
  trainer.ResetState();
  std::copy(streams.begin(), streams.end(), run.streams.begin());
  return {};
}

#if RONDO_CONVERSION
// An element that is not from the file goes by the parameter's own name and its place there.
std::string EncodeOrigin(const std::string& name, const Tensor& parameter) {
  const Provenance unknown{{{nullptr, 0, static_cast<int>(parameter.shape.size())}}};
  std::string bytes;
  const std::string* previous = nullptr;
  for (const Provenance::Run& run : (parameter.provenance ? *parameter.provenance : unknown).runs) {
    const OriginRun numbers = run.tensor != nullptr ? OriginRun{run.count, run.first, run.stride}
                                                    : OriginRun{run.count, run.start, 1};
    const std::string* tensor = run.tensor != nullptr ? &run.tensor->name : &name;
    bytes.append(reinterpret_cast<const char*>(&numbers), sizeof(numbers));
    if (tensor != std::exchange(previous, tensor)) bytes += *tensor;
    bytes += '\0';
  }
  return bytes;
}

Status RestoreByOrigin(const Stored& stored, const Run& run) {
  WeightMatcher matcher;
  Records records(stored.body);
  Records origins(stored.body);
  while (const std::optional<Records::Record> record = records.Next()) {
    if (!record->name.starts_with(kParameterPrefix)) continue;
    const std::optional<ByteSpan> origin =
        origins.Find(kOriginPrefix, record->name.substr(kParameterPrefix.size()));
    const std::size_t size = record->bytes.size() / run.array_count / sizeof(float);
    if (!origin || !matcher.AddStored(*origin, record->bytes.data(), size, size * sizeof(float)))
      return OtherParameters();
  }
  return matcher.CopyTo(run);
}
#else
Status RestoreByOrigin(const Stored& /*stored*/, const Run& /*run*/) { return OtherParameters(); }
#endif

}  // namespace rondo::checkpoint
