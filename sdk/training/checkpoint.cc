// The checkpoint format, which docs/training.md describes: a header, four arrays and a checksum.

#include "sdk/training/checkpoint.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>

#include "base/checksum.h"
#include "base/error.h"
#include "optim/clipping.h"
#include "sdk/training/options.h"
#include "sdk/training/trainer_impl.h"

namespace rondo {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::array<char, 8> kMagic = {'R', 'O', 'N', 'D', 'O', 'C', 'K', 'P'};
constexpr std::uint32_t kVersion = 1;

// What a run must share with the one it continues. Each is an integer or the bits of a float.
constexpr const char* kSettingNames[] = {
    "loss",     "optimizer",      "learning rate", "batch size",
    "momentum", "weight decay",   "clipping norm", "beta1",
    "beta2",    "epsilon",        "reduction",     "decay",
    "warm-up",  "final fraction", "streaming",     "keeping of the best weights"};
using Settings = std::array<std::uint32_t, std::size(kSettingNames)>;

struct Header {
  std::array<char, 8> magic = kMagic;
  std::uint32_t version = kVersion;
  float latest_rate = 0;
  std::uint64_t bytes = 0;      // Of the whole checkpoint.
  std::uint64_t model = 0;      // FingerprintOf
  std::uint64_t trainable = 0;  // The checksum of the trainable parameters' names.
  std::uint64_t task = 0;       // That of the samples' shapes, and of which output has which loss.
  std::int64_t step = 0;
  Settings settings = {};
  FitState fit;
};
static_assert(sizeof(Header) == 248 && sizeof(FitState) == 128);

template <class T>
std::span<const std::byte> BytesOf(const T& value) {
  return std::as_bytes(std::span(&value, 1));
}

void AddName(Checksum& checksum, const std::string& name) {
  checksum.Add(std::as_bytes(std::span(name.c_str(), name.size() + 1)));
}

// Trainer::Impl is private, so these take it as a template argument.
template <class Impl>
std::array<std::span<std::byte>, 4> ArraysOf(const Impl& impl) {
  return {std::as_writable_bytes(impl.weights()), std::as_writable_bytes(impl.optimizer_state()),
          std::as_writable_bytes(impl.best_weights()), impl.stream_states()};
}

template <class Impl>
Header HeaderOf(const Impl& impl) {
  const TrainerOptions& options = impl.options;
  const auto number = [](auto value) { return static_cast<std::uint32_t>(value); };
  const auto bits = [](float value) { return std::bit_cast<std::uint32_t>(value); };
  Header header{.latest_rate = impl.latest_rate,
                .bytes = sizeof(Header) + sizeof(std::uint64_t),
                .model = impl.fingerprint,
                .step = impl.step,
                .fit = impl.fit};
  header.settings = {number(impl.training.outputs[0].loss),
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
                     number(options.keep_best)};
  for (const auto array : ArraysOf(impl)) header.bytes += array.size();
  Checksum names;
  for (const TensorInfo& parameter : impl.parameters) AddName(names, parameter.name);
  header.trainable = names.value();
  Checksum task;
  for (const TensorInfo& input : impl.training.inputs) AddName(task, input.shape.ToString());
  for (const LossOutput& output : impl.training.outputs)
    AddName(task,
            Shape{output.model_output, static_cast<int>(output.loss), impl.training.max_length}
                .ToString());
  header.task = task.value();
  return header;
}

// The header of a checkpoint that is whole.
Result<Header> ReadHeader(std::span<const std::byte> bytes) {
  Header header;
  if (!StartsLikeCheckpoint(bytes))
    return InvalidFile(bytes.empty() ? "the checkpoint is empty" : "not a Rondo checkpoint");
  std::memcpy(static_cast<void*>(&header), bytes.data(), std::min(bytes.size(), sizeof(header)));
  if (header.version != kVersion) {
    return Unsupported("the checkpoint has version %lu, but this release reads version %d",
                       static_cast<unsigned long>(header.version), int{kVersion});
  }
  std::uint64_t stored = 0;
  if (header.bytes < sizeof(header) + sizeof(stored) || header.bytes > bytes.size()) {
    return InvalidFile("the checkpoint is truncated or corrupt: it ends after %lu bytes",
                       static_cast<unsigned long>(bytes.size()));
  }
  const std::size_t covered = header.bytes - sizeof(stored);
  Checksum checksum;
  checksum.Add(bytes.first(covered));
  std::memcpy(&stored, bytes.data() + covered, sizeof(stored));
  if (stored != checksum.value())
    return InvalidFile("the checkpoint is corrupt: its checksum does not match");

  constexpr std::int64_t kMaxSteps = std::int64_t{1} << 60;
  const FitState& fit = header.fit;
  if (header.step > kMaxSteps || fit.first_step < 0 || fit.first_step > header.step ||
      fit.skipped < 0 || fit.skipped > kMaxSteps || fit.best_epoch < 0 ||
      fit.epoch < fit.best_epoch || fit.position >= std::max<std::uint64_t>(fit.data_size, 1)) {
    return InvalidFile("the checkpoint is corrupt: its place in the run is impossible");
  }
  return header;
}

Status CheckBelongs(const Header& found, const Header& own) {
  if (found.model != own.model) return InvalidArgument("the checkpoint belongs to another model");
  if (found.trainable != own.trainable)
    return InvalidArgument("the checkpoint was made with other trainable parameters");
  for (std::size_t i = 0; i < own.settings.size(); ++i) {
    if (found.settings[i] != own.settings[i])
      return InvalidArgument("the checkpoint was made with another setting of: %s",
                             kSettingNames[i]);
  }
  if (found.task != own.task || found.bytes != own.bytes)
    return InvalidArgument("the checkpoint was made with other sample shapes, lengths or losses");
  return {};
}

std::vector<std::byte> WithHeader(std::span<const std::byte> bytes, const Header& header) {
  std::vector<std::byte> result(bytes.data(), bytes.data() + header.bytes);
  std::memcpy(result.data(), &header, sizeof(Header));
  Checksum checksum;
  const std::size_t covered = result.size() - sizeof(std::uint64_t);
  checksum.Add(std::span(result).first(covered));
  const std::uint64_t sum = checksum.value();
  std::memcpy(result.data() + covered, &sum, sizeof(sum));
  return result;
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

std::uint64_t FingerprintOf(const Graph& graph) {
  Checksum checksum;
  for (const Parameter& parameter : graph.parameters) {
    const Tensor& tensor = graph.tensors[parameter.tensor];
    AddName(checksum, parameter.name + tensor.shape.ToString());
    checksum.Add(tensor.data.view());
  }
  return checksum.value();
}

bool StartsLikeCheckpoint(std::span<const std::byte> bytes) {
  return bytes.size() >= kMagic.size() &&
         std::memcmp(bytes.data(), kMagic.data(), kMagic.size()) == 0;
}

std::optional<std::vector<std::byte>> AsOfFinishedRun(std::span<const std::byte> bytes) {
  Result<Header> header = ReadHeader(bytes);
  if (!header.ok()) return std::nullopt;
  header->fit.finished = 1;
  return WithHeader(bytes, *header);
}

bool IsOfFinishedRun(std::span<const std::byte> bytes) {
  const Result<Header> header = ReadHeader(bytes);
  return header.ok() && header->fit.finished != 0;
}

std::optional<std::vector<std::byte>> AdoptCheckpoint(const Trainer& trainer,
                                                      const TrainerOptions& options,
                                                      std::span<const std::byte> bytes) {
  std::vector<std::byte> own(trainer.checkpoint_bytes());
  Result<Header> header = ReadHeader(bytes);
  if (!header.ok() || header->bytes != own.size() || !trainer.SaveCheckpoint(own).ok())
    return std::nullopt;
  std::size_t weight_bytes = 0;
  for (const TensorInfo& parameter : trainer.parameters())
    weight_bytes += parameter.shape.size() * sizeof(float);
  const std::size_t arrays_before =
      options.keep_best ? 1 + optim::StateCount(OptimizerConfig(options)) : 0;
  const std::byte* const saved = bytes.data() + sizeof(Header) + arrays_before * weight_bytes;
  if (std::memcmp(saved, own.data() + sizeof(Header), weight_bytes) != 0) return std::nullopt;

  header->model = ReadHeader(own)->model;
  return WithHeader(bytes, *header);
}

std::size_t Trainer::checkpoint_bytes() const {
  return static_cast<std::size_t>(HeaderOf(*impl_).bytes);
}

Status Trainer::SaveCheckpoint(std::span<std::byte> bytes) const {
  if (bytes.size() < checkpoint_bytes()) {
    return InvalidArgument("the buffer has %lu bytes, but the checkpoint takes %lu",
                           static_cast<unsigned long>(bytes.size()),
                           static_cast<unsigned long>(checkpoint_bytes()));
  }
  SpanSink sink(bytes.data());
  return SaveCheckpoint(sink);
}

Status Trainer::SaveCheckpoint(ByteSink& sink) const {
  if (impl_->held_samples > 0)
    return InvalidArgument("gradients are held: call Update before taking a checkpoint");
  if (!std::isfinite(optim::GlobalNorm(impl_->weights())))
    return {StatusCode::kNotFinite, "the weights have overflowed; lower the learning rate"};
  Checksum checksum;
  const auto write = [&](std::span<const std::byte> bytes) {
    checksum.Add(bytes);
    return bytes.empty() ? Status() : sink.Write(bytes);
  };
  RONDO_TRY(write(BytesOf(HeaderOf(*impl_))));
  for (const auto array : ArraysOf(*impl_)) RONDO_TRY(write(array));
  return sink.Write(BytesOf(checksum.value()));
}

Status Trainer::RestoreCheckpoint(std::span<const std::byte> bytes) {
  RONDO_ASSIGN(const Header header, ReadHeader(bytes));
  RONDO_TRY(CheckBelongs(header, HeaderOf(*impl_)));
  const std::byte* next = bytes.data() + sizeof(header);
  for (const auto array : ArraysOf(*impl_)) {
    std::copy_n(next, array.size(), array.data());
    next += array.size();
  }
  impl_->step = header.step;
  impl_->latest_rate = header.latest_rate;
  impl_->fit = header.fit;
  impl_->fit.finished = 0;
  impl_->DropGradients();
  impl_->runner.WeightsChanged();
  return {};
}

}  // namespace rondo
