// Checkpoints of version 2: a header, named records and a checksum.

#include "sdk/training/checkpoint.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "base/error.h"
#include "optim/clipping.h"
#include "sdk/model_access.h"
#include "sdk/training/checkpoint_format.h"
#include "sdk/training/losses.h"
#include "sdk/training/model_identity.h"
#include "sdk/training/teacher.h"

namespace rondo {
namespace checkpoint {
namespace {

static_assert(std::endian::native == std::endian::little);

// These two are 0 for none, as the checksum of nothing is.
std::uint32_t IdOfClassWeights(const TrainerOptions& options) {
  Checksum checksum;
  checksum.Add(std::as_bytes(std::span(options.class_weights)));
  return static_cast<std::uint32_t>(checksum.value());
}

std::uint32_t IdOfLossGraphs(const TrainerOptions& options) {
  Checksum checksum;
  for (const LossGraph& graph : options.loss_graphs)
    checksum.Add(BytesOf(LossGraphAccess::ImplOf(graph).id));
  return static_cast<std::uint32_t>(checksum.value());
}

// Trainer::Impl is private, so this takes it as a template argument.
template <class Impl>
Run RunOf(Impl& impl) {
  impl.identity.Resolve(impl.training.model);
  const TrainerOptions& options = impl.options;
  const auto number = [](auto value) { return static_cast<std::uint32_t>(value); };
  const auto bits = [](float value) { return std::bit_cast<std::uint32_t>(value); };
  Run run{impl.identity,
          impl.training.model,
          options,
          impl.parameters,
          {number(impl.training.outputs[0].loss),
           number(options.optimizer),
           bits(options.rate()),
           number(options.batch_size),
           bits(options.momentum),
           bits(impl.config.weight_decay),
           bits(options.clip_norm),
           bits(options.beta1),
           bits(options.beta2),
           bits(options.epsilon),
           number(options.sum_over_batch),
           number(options.schedule.decay),
           number(options.schedule.warmup_steps),
           bits(options.schedule.final_fraction),
           number(options.stream),
           number(options.keep_best),
           bits(options.label_smoothing),
           IdOfClassWeights(options),
           IdOfLossGraphs(options),
           number(options.rank),
           bits(options.dropout),
           options.dropout > 0 || options.rank > 0 ? number(options.seed ^ options.seed >> 32) : 0,
           options.teacher ? TeacherAccess::ImplOf(*options.teacher).id : 0},
          {impl.step, impl.latest_rate, /*finished=*/0, impl.fit},
          {impl.weights().data()},
          1,
          impl.weights().size(),
          impl.stream_states()};
  for (int i = 0; i < optim::StateCount(impl.config); ++i)
    run.arrays[run.array_count++] = impl.optimizer_state().data() + i * run.weight_count;
  if (options.keep_best) run.arrays[run.array_count++] = impl.best_weights().data();
  return run;
}

// Passes pieces to a sink until one fails. Without a sink it only counts them.
class PieceWriter {
 public:
  explicit PieceWriter(ByteSink* sink) : sink_(sink) {}

  void Write(ByteSpan bytes) {
    size_ += bytes.size();
    if (sink_ == nullptr || bytes.empty() || !status_.ok()) return;
    checksum_.Add(bytes);
    status_ = sink_->Write(bytes);
  }
  void StartRecord(std::string_view prefix, const char* name, std::uint64_t size) {
    Write(std::as_bytes(std::span(prefix)));
    Write(std::as_bytes(std::span(name, std::strlen(name) + 1)));
    Write(BytesOf(size));
  }
  void WriteRecord(std::string_view prefix, const char* name, ByteSpan bytes) {
    StartRecord(prefix, name, bytes.size());
    Write(bytes);
  }

  void WriteRun(const Run& run, std::size_t whole_size) {
    Write(BytesOf(Header{.bytes = whole_size}));
    WriteRecord({}, "model", BytesOf(run.identity.ids));
    WriteRecord({}, "task", BytesOf(run.identity.task));
    WriteRecord({}, "settings", BytesOf(run.settings));
    WriteRecord({}, "run", BytesOf(run.place));
    WriteRecord({}, "streams", run.streams);
    std::size_t first = 0;
    for (std::size_t i = 0; i < run.parameters.size(); ++i) {
      const char* name = run.parameters[i].name.c_str();
      const std::size_t size = run.parameters[i].shape.size();
      StartRecord(kParameterPrefix, name, std::uint64_t{size} * run.array_count * sizeof(float));
      for (std::size_t k = 0; k < run.array_count; ++k)
        Write(std::as_bytes(std::span(run.arrays[k] + first, size)));
      first += size;
      if (i < run.identity.origins.size())
        WriteRecord(kOriginPrefix, name, std::as_bytes(std::span(run.identity.origins[i])));
    }
    Write(BytesOf(checksum_.value()));
  }

  std::size_t size() const { return size_; }
  const Status& status() const { return status_; }

 private:
  ByteSink* sink_;
  Checksum checksum_;
  std::size_t size_ = 0;
  Status status_;
};

std::uint64_t ChecksumOf(ByteSpan bytes) {
  Checksum checksum;
  checksum.Add(bytes);
  return checksum.value();
}

Status OpenVersion2(Stored& stored) {
  Records records(stored.body);
  const auto find = [&](const char* name) { return records.Find(name).value_or(ByteSpan()); };
  const ByteSpan ids = find("model");
  stored.task = ReadAs<std::uint64_t>(find("task"));
  stored.settings = find("settings");
  const ByteSpan place = find("run");
  if (ids.size() < sizeof(RunIdentity::Ids) || place.size() < sizeof(Place))
    return InvalidFile("the checkpoint is corrupt: it lacks a record");
  stored.place = ReadAs<Place>(place);
  stored.fit = place.subspan(offsetof(Place, fit));
  return {};
}

Result<Stored> Open(ByteSpan bytes) {
  if (!StartsLikeCheckpoint(bytes))
    return InvalidFile(bytes.empty() ? "the checkpoint is empty" : "not a Rondo checkpoint");
  const auto header = ReadAs<Header>(bytes);
  if (header.version < 1 || header.version > Header().version) {
    return Unsupported("the checkpoint has version %lu, but this release reads versions 1 and 2",
                       static_cast<unsigned long>(header.version));
  }
  if (header.bytes < sizeof(header) + sizeof(std::uint64_t) || header.bytes > bytes.size()) {
    return InvalidFile("the checkpoint is truncated or corrupt: it ends after %lu bytes",
                       static_cast<unsigned long>(bytes.size()));
  }
  const ByteSpan covered = bytes.first(header.bytes - sizeof(std::uint64_t));
  if (ReadAs<std::uint64_t>(bytes.subspan(covered.size())) != ChecksumOf(covered))
    return InvalidFile("the checkpoint is corrupt: its checksum does not match");

  Stored stored{header.version, covered.subspan(sizeof(header))};
  RONDO_TRY(header.version == 1 ? OpenVersion1(covered, stored) : OpenVersion2(stored));
  constexpr std::int64_t kMaxSteps = std::int64_t{1} << 60;
  const FitState& fit = stored.place.fit;
  if (stored.place.step > kMaxSteps || fit.first_step < 0 || fit.first_step > stored.place.step ||
      fit.skipped < 0 || fit.skipped > kMaxSteps || fit.best_epoch < 0 ||
      fit.epoch < fit.best_epoch || fit.position >= std::max<std::uint64_t>(fit.data_size, 1)) {
    return InvalidFile("the checkpoint is corrupt: its place in the run is impossible");
  }
  return stored;
}

// Whether the checkpoint has a record of the right size for each parameter, and no others. With
// `as_saved`, the run's weights must also be those that the checkpoint's run would have saved.
bool HasParametersOf(const Stored& stored, const Run& run, bool as_saved) {
  std::size_t count = 0;
  Records records(stored.body);
  while (const std::optional<Records::Record> record = records.Next())
    count += record->name.starts_with(kParameterPrefix) ? 1 : 0;
  const float* own = run.arrays[0];
  for (const TensorInfo& parameter : run.parameters) {
    const std::optional<ByteSpan> bytes = records.Find(kParameterPrefix, parameter.name);
    const std::size_t size = parameter.shape.size() * sizeof(float);
    if (!bytes || bytes->size() != size * run.array_count ||
        (as_saved && std::memcmp(bytes->data() + run.saved_array() * size, own, size) != 0)) {
      return false;
    }
    own += parameter.shape.size();
  }
  return count == run.parameters.size();
}

Status RestoreVersion2(const Stored& stored, const Run& run) {
  Records records(stored.body);
  const auto ids = ReadAs<RunIdentity::Ids>(*records.Find("model"));
  const RunIdentity::Ids& own = run.identity.ids;
  const bool same_file = own.file != 0 && own.file == ids.file;
  const bool its_result = own.file != 0 && own.file == ids.saved_file;
  if (!same_file && !its_result && own.graph != ids.graph) return AnotherModel();
  RONDO_TRY(CheckSettings(stored, run));
  const ByteSpan streams = records.Find("streams").value_or(ByteSpan());
  if (streams.size() != run.streams.size()) return AnotherModel();

  // One name may stand for other elements in another fusing, and a file's tensor may have another
  // layout once saved. The values show that neither is so.
  const bool same_start = own.start == ids.start;
  if ((same_start || its_result) &&
      HasParametersOf(stored, run, !same_start && run.identity.has_views)) {
    std::size_t first = 0;
    for (const TensorInfo& parameter : run.parameters) {
      const std::byte* values = records.Find(kParameterPrefix, parameter.name)->data();
      const std::size_t size = parameter.shape.size() * sizeof(float);
      for (std::size_t k = 0; k < run.array_count && size > 0; ++k)
        std::memcpy(run.arrays[k] + first, values + k * size, size);
      first += parameter.shape.size();
    }
  } else {
    RONDO_TRY(same_file ? RestoreByOrigin(stored, run) : OtherParameters());
  }
  std::copy(streams.begin(), streams.end(), run.streams.begin());
  return {};
}

// Sets the number that lies at `field`, and the checksum with it.
template <class T>
void Amend(std::span<std::byte> bytes, const std::byte* field, T value) {
  std::memcpy(bytes.data() + (field - bytes.data()), &value, sizeof(value));
  const auto covered =
      static_cast<std::size_t>(ReadAs<Header>(bytes).bytes - sizeof(std::uint64_t));
  const std::uint64_t sum = ChecksumOf(bytes.first(covered));
  std::memcpy(bytes.data() + covered, &sum, sizeof(sum));
}

class SpanSink final : public ByteSink {
 public:
  explicit SpanSink(std::byte* start) : next_(start) {}
  Status Write(std::span<const std::byte> bytes) override {
    next_ = std::copy(bytes.begin(), bytes.end(), next_);
    return {};
  }

 private:
  std::byte* next_;
};

}  // namespace

std::optional<Records::Record> Records::Next() {
  const auto length =
      static_cast<std::size_t>(std::find(rest_.begin(), rest_.end(), std::byte{0}) - rest_.begin());
  const std::size_t start = length + 1 + sizeof(std::uint64_t);
  if (start > rest_.size()) return std::nullopt;
  const auto size = ReadAs<std::uint64_t>(rest_.subspan(length + 1));
  if (size > rest_.size() - start) return std::nullopt;
  const Record record{{reinterpret_cast<const char*>(rest_.data()), length},
                      rest_.subspan(start, static_cast<std::size_t>(size))};
  rest_ = rest_.subspan(start + record.bytes.size());
  return record;
}

std::optional<ByteSpan> Records::Find(std::string_view prefix, std::string_view name) {
  for (int lap = 0; lap < 2; ++lap, rest_ = all_) {
    while (const std::optional<Record> record = Next()) {
      if (record->name.size() == prefix.size() + name.size() && record->name.starts_with(prefix) &&
          record->name.ends_with(name)) {
        return record->bytes;
      }
    }
  }
  return std::nullopt;
}

Status AnotherModel() { return InvalidArgument("the checkpoint belongs to another model"); }

Status OtherParameters() {
  return InvalidArgument("the checkpoint was made with other trainable parameters");
}

Status CheckSettings(const Stored& stored, const Run& run) {
  const auto settings = ReadAs<Settings>(stored.settings);
  for (std::size_t i = 0; i < settings.size(); ++i) {
    if (settings[i] != run.settings[i])
      return InvalidArgument("the checkpoint was made with another setting of: %s",
                             kSettingNames[i]);
  }
  for (std::size_t i = sizeof(settings); i < stored.settings.size(); ++i) {
    if (stored.settings[i] != std::byte{0})
      return Unsupported("the checkpoint was made with a setting that this release lacks");
  }
  if (stored.task != run.identity.task)
    return InvalidArgument("the checkpoint was made with other sample shapes, lengths or losses");
  return {};
}

}  // namespace checkpoint

const RunIdentity::Ids& RunIdentity::Resolve(const Model& model) {
  if (!scratch.empty()) {
    ids.file = FileIdOf(files);
    ids.graph = GraphIdOf(ModelAccess::GraphOf(model), scratch);
    scratch.clear();
  }
  return ids;
}

RunIdentity IdentifyRun(const Model& model, const TrainingGraph& training) {
  const Graph& graph = ModelAccess::GraphOf(training.model);
  RunIdentity identity{
      .files = ModelAccess::ImplOf(model).files,
      .scratch = std::vector<std::uint64_t>(graph.tensors.size() + graph.blocks.size())};
  for (const Parameter& parameter : training.graph.parameters) {
    const Tensor& tensor = training.graph.tensors[parameter.tensor];
    Checksum start;
    checkpoint::AddName(start, parameter.name);
    start.Add(tensor.data.view());
    identity.ids.start += start.value();
    if constexpr (RONDO_CONVERSION)
      identity.origins.push_back(checkpoint::EncodeOrigin(parameter.name, tensor));
  }
  Checksum task;
  for (const TensorInfo& input : training.inputs) checkpoint::AddName(task, input.shape.ToString());
  for (const LossOutput& output : training.outputs) {
    const Shape numbers = {output.model_output, static_cast<int>(output.loss), training.max_length};
    checkpoint::AddName(task, numbers.ToString());
  }
  if (!training.calls_id.empty()) checkpoint::AddName(task, training.calls_id);
  identity.task = task.value();
  identity.has_views = !training.trainable.weights.empty();
  identity.former = ModelAccess::ImplOf(model).former;
  return identity;
}

bool StartsLikeCheckpoint(std::span<const std::byte> bytes) {
  constexpr auto kMagic = checkpoint::Header().magic;
  return bytes.size() >= kMagic.size() &&
         std::memcmp(bytes.data(), kMagic.data(), kMagic.size()) == 0;
}

Result<CheckpointSummary> SummarizeCheckpoint(std::span<const std::byte> bytes) {
  RONDO_ASSIGN(const checkpoint::Stored stored, checkpoint::Open(bytes));
  return CheckpointSummary{static_cast<int>(stored.version), stored.place.fit.data_id,
                           stored.place.finished != 0};
}

Status NoteSavedFile(std::span<std::byte> bytes, std::span<const std::byte> model_file) {
  RONDO_ASSIGN(const checkpoint::Stored stored, checkpoint::Open(bytes));
  if (stored.version == 1) return {};
  checkpoint::Records records(stored.body);
  checkpoint::Amend(bytes, records.Find("model")->data() + offsetof(RunIdentity::Ids, saved_file),
                    checkpoint::ChecksumOf(model_file));
  return {};
}

Status MarkRunFinished(std::span<std::byte> bytes) {
  RONDO_ASSIGN(const checkpoint::Stored stored, checkpoint::Open(bytes));
  if (stored.version == 1) return {};
  checkpoint::Records records(stored.body);
  checkpoint::Amend(bytes, records.Find("run")->data() + offsetof(checkpoint::Place, finished),
                    std::uint32_t{1});
  return {};
}

Status SetDataId(std::span<std::byte> bytes, std::uint64_t data_id) {
  RONDO_ASSIGN(const checkpoint::Stored stored, checkpoint::Open(bytes));
  checkpoint::Amend(bytes, stored.fit.data() + offsetof(FitState, data_id), data_id);
  return {};
}

std::size_t Trainer::checkpoint_bytes() const {
  checkpoint::PieceWriter counter(nullptr);
  counter.WriteRun(checkpoint::RunOf(*impl_), 0);
  return counter.size();
}

Status Trainer::SaveCheckpoint(std::span<std::byte> bytes) const {
  if (bytes.size() < checkpoint_bytes()) {
    return InvalidArgument("the buffer has %lu bytes, but the checkpoint takes %lu",
                           static_cast<unsigned long>(bytes.size()),
                           static_cast<unsigned long>(checkpoint_bytes()));
  }
  checkpoint::SpanSink sink(bytes.data());
  return SaveCheckpoint(sink);
}

Status Trainer::SaveCheckpoint(ByteSink& sink) const {
  if (impl_->held_samples > 0)
    return InvalidArgument("gradients are held: call Update before taking a checkpoint");
  if (!std::isfinite(optim::GlobalNorm(impl_->weights())))
    return {StatusCode::kNotFinite, "the weights have overflowed; lower the learning rate"};
  checkpoint::PieceWriter writer(&sink);
  writer.WriteRun(checkpoint::RunOf(*impl_), checkpoint_bytes());
  return writer.status();
}

Status Trainer::RestoreCheckpoint(std::span<const std::byte> bytes) {
  RONDO_ASSIGN(const checkpoint::Stored stored, checkpoint::Open(bytes));
  const checkpoint::Run run = checkpoint::RunOf(*impl_);
  const Status status = stored.version == 1 ? RestoreVersion1(stored, run, *this)
                                            : checkpoint::RestoreVersion2(stored, run);
#if RONDO_CONVERSION
  // The run may have begun when fewer of the layers fused. Fusing can tie weights that it kept
  // apart, so it goes on as it began.
  const RunIdentity& identity = impl_->identity;
  if (!status.ok() && identity.former != nullptr && !identity.files.empty()) {
    TrainerOptions options = impl_->options;
    options.arena = {};
    Result<Trainer> former =
        Prepare(ModelAccess::Wrap(*identity.former, ModelAccess::PassOf(run.model)), options);
    if (!former.ok()) return status;
    former->impl_->identity.files = identity.files;
    const Status second = former->RestoreCheckpoint(bytes);
    if (!second.ok()) return stored.version == 1 ? second : status;
    former->impl_->replaced = std::move(impl_);
    impl_ = std::move(former->impl_);
    return {};
  }
#endif
  RONDO_TRY(status);
  impl_->step = stored.place.step;
  impl_->latest_rate = stored.place.latest_rate;
  impl_->fit = stored.place.fit;
  impl_->DropGradients();
  impl_->runner.WeightsChanged();
  return {};
}

}  // namespace rondo
