// Compact updates of version 1: a header, blocks of changes and a checksum.

#include "rondo/update.h"

#include <algorithm>
#include <bit>
#include <cfloat>
#include <cmath>

#include "base/error.h"
#include "sdk/training/checkpoint_format.h"

namespace rondo {
namespace {

using checkpoint::BytesOf;
using checkpoint::ByteSpan;
using checkpoint::ReadAs;

struct UpdateHeader {
  std::array<char, 8> magic = {'R', 'O', 'N', 'D', 'O', 'U', 'P', 'D'};
  std::uint32_t version = 1;
  std::uint32_t bits = 32;  // Of a change: 32 or 8.
  std::uint64_t count = 0;
  std::uint64_t file = 0;  // These two are as in a checkpoint, and one must match.
  std::uint64_t graph = 0;
  std::uint64_t names = 0;  // Of the parameters, in their order.
  std::uint64_t base = 0;   // Of the weights that it is a change of.
};
static_assert(sizeof(UpdateHeader) == 56);

// In 8 bits, a block is a scale and then a code from -127 to 127 for each change. The scale is the
// upper half of a float, so its product with a code is exact: a fused multiply-add cannot round the
// new weight in another way.
constexpr std::size_t kUpdateBlock = 64;
using UpdateScale = std::uint16_t;

// A smaller change is taken for 0. Its sum with a weight could be denormal, which not all cores
// keep.
constexpr float kLeastChange = 0x1p-80F;

std::uint64_t BytesOfUpdate(std::uint64_t count, std::uint32_t bits) {
  const std::uint64_t blocks = (count + kUpdateBlock - 1) / kUpdateBlock;
  return sizeof(UpdateHeader) + count * (bits / 8) +
         (bits == 8 ? blocks * sizeof(UpdateScale) : 0) + sizeof(std::uint64_t);
}

std::uint64_t ChecksumOfUpdate(ByteSpan bytes) {
  Checksum checksum;
  checksum.Add(bytes);
  return checksum.value();
}

UpdateHeader HeaderFor(const Trainer& trainer, std::span<const float> base) {
  auto& impl = TrainerAccess::ImplOf(trainer);
  const RunIdentity::Ids& ids = impl.identity.Resolve(impl.training.model);
  Checksum names;
  for (const TensorInfo& parameter : trainer.parameters()) {
    checkpoint::AddName(names, parameter.name);
    names.Add(BytesOf(std::uint64_t{parameter.shape.size()}));
  }
  return {.count = base.size(),
          .file = ids.file,
          .graph = ids.graph,
          .names = names.value(),
          .base = ChecksumOfUpdate(std::as_bytes(base))};
}

Status CheckWeightCount(const Trainer& trainer, std::size_t count) {
  if (count == WeightCount(trainer)) return {};
  return InvalidArgument("got %lu weights, but the trainer has %lu",
                         static_cast<unsigned long>(count),
                         static_cast<unsigned long>(WeightCount(trainer)));
}

struct ClippedChange {
  float norm;
  float factor;
};

// `change(i)` is element i.
template <class Change>
Result<ClippedChange> MeasureChange(std::size_t count, float clip_norm, Change change) {
  if (!(clip_norm >= 0)) return InvalidArgument("`clip_norm` must not be negative");
  double squares = 0;
  for (std::size_t i = 0; i < count; ++i) {
    const double value = change(i);
    squares += value * value;
  }
  const double norm = std::sqrt(squares);
  // Half the range leaves room for rounding a scale up.
  if (!(norm < FLT_MAX / 2)) return Status(StatusCode::kNotFinite, "the update is not finite");
  return ClippedChange{static_cast<float>(norm), clip_norm > 0 && norm > clip_norm
                                                     ? static_cast<float>(clip_norm / norm)
                                                     : 1};
}

// Overwrites the front of `out`, and returns that.
ByteSpan EncodeInEightBits(std::span<const float> changes, std::span<std::byte> out) {
  float largest = 0;
  for (const float change : changes) largest = std::max(largest, std::abs(change));
  const auto scale =
      static_cast<UpdateScale>((std::bit_cast<std::uint32_t>(largest / 127) + 0xffff) >> 16);
  const auto step = std::bit_cast<float>(std::uint32_t{scale} << 16);
  std::memcpy(out.data(), &scale, sizeof(scale));
  for (std::size_t i = 0; i < changes.size(); ++i)
    out[sizeof(scale) + i] =
        static_cast<std::byte>(scale == 0 ? 0 : std::lround(changes[i] / step));
  return out.first(sizeof(scale) + changes.size());
}

float ChangeAt(ByteSpan body, std::uint32_t bits, std::size_t index) {
  if (bits == 32) return ReadAs<float>(body.subspan(index * sizeof(float)));
  const ByteSpan block = body.subspan(index / kUpdateBlock * (sizeof(UpdateScale) + kUpdateBlock));
  return std::bit_cast<float>(std::uint32_t{ReadAs<UpdateScale>(block)} << 16) *
         static_cast<float>(
             static_cast<std::int8_t>(block[sizeof(UpdateScale) + index % kUpdateBlock]));
}

Result<UpdateHeader> OpenUpdate(ByteSpan bytes) {
  const auto header = ReadAs<UpdateHeader>(bytes);
  if (bytes.empty() || header.magic != UpdateHeader().magic)
    return InvalidFile(bytes.empty() ? "the update is empty" : "not a Rondo update");
  if (bytes.size() >= sizeof(header) && header.version != UpdateHeader().version) {
    return Unsupported("the update has version %lu, but this release reads version 1",
                       static_cast<unsigned long>(header.version));
  }
  if ((header.bits != 8 && header.bits != 32) || header.count > bytes.size() ||
      BytesOfUpdate(header.count, header.bits) > bytes.size()) {
    return InvalidFile("the update is truncated or corrupt: it ends after %lu bytes",
                       static_cast<unsigned long>(bytes.size()));
  }
  const auto covered =
      static_cast<std::size_t>(BytesOfUpdate(header.count, header.bits) - sizeof(std::uint64_t));
  if (ReadAs<std::uint64_t>(bytes.subspan(covered)) != ChecksumOfUpdate(bytes.first(covered)))
    return InvalidFile("the update is corrupt: its checksum does not match");
  return header;
}

}  // namespace

std::size_t WeightCount(const Trainer& trainer) {
  return TrainerAccess::ImplOf(trainer).weights().size();
}

Status ReadWeights(const Trainer& trainer, std::span<float> weights) {
  RONDO_TRY(CheckWeightCount(trainer, weights.size()));
  std::copy_n(TrainerAccess::ImplOf(trainer).weights().data(), weights.size(), weights.data());
  return {};
}

std::size_t UpdateBytes(const Trainer& trainer, const UpdateOptions& options) {
  return static_cast<std::size_t>(
      BytesOfUpdate(WeightCount(trainer), options.type == DType::kInt8 ? 8 : 32));
}

Result<float> WriteUpdate(const Trainer& trainer, std::span<const float> base, ByteSink& sink,
                          const UpdateOptions& options) {
  if (options.type != DType::kFloat32 && options.type != DType::kInt8)
    return InvalidArgument("an update is of float32 or int8, and of no other type");
  RONDO_TRY(CheckWeightCount(trainer, base.size()));
  const std::span<const float> weights = TrainerAccess::ImplOf(trainer).weights();
  const auto change = [&](std::size_t i) { return weights[i] - base[i]; };
  RONDO_ASSIGN(const ClippedChange clipped, MeasureChange(base.size(), options.clip_norm, change));

  Checksum checksum;
  const auto write = [&](ByteSpan bytes) {
    checksum.Add(bytes);
    return sink.Write(bytes);
  };
  UpdateHeader header = HeaderFor(trainer, base);
  header.bits = options.type == DType::kInt8 ? 8 : 32;
  RONDO_TRY(write(BytesOf(header)));
  for (std::size_t first = 0; first < base.size(); first += kUpdateBlock) {
    float block[kUpdateBlock];
    std::byte codes[sizeof(UpdateScale) + kUpdateBlock];
    const std::span<float> changes(block, std::min(kUpdateBlock, base.size() - first));
    for (std::size_t i = 0; i < changes.size(); ++i) {
      changes[i] = clipped.factor * change(first + i);
      if (std::abs(changes[i]) < kLeastChange) changes[i] = 0;
    }
    RONDO_TRY(write(header.bits == 8 ? EncodeInEightBits(changes, codes) : std::as_bytes(changes)));
  }
  RONDO_TRY(sink.Write(BytesOf(checksum.value())));
  return clipped.norm;
}

Result<float> ApplyUpdate(Trainer& trainer, std::span<const std::byte> update, float clip_norm) {
  RONDO_ASSIGN(const UpdateHeader header, OpenUpdate(update));
  auto& impl = TrainerAccess::ImplOf(trainer);
  const std::span<float> weights = impl.weights();
  const UpdateHeader own = HeaderFor(trainer, weights);
  if (header.graph != own.graph && (own.file == 0 || header.file != own.file))
    return InvalidArgument("the update belongs to another model");
  if (header.count != own.count || header.names != own.names)
    return InvalidArgument("the update was made with other trainable parameters, or another rank");
  if (header.base != own.base) {
    return InvalidArgument(
        "the update is a change of other weights than the trainer has: it is of another round, or "
        "has been applied already");
  }

  const ByteSpan body = update.subspan(sizeof(header));
  const auto change = [&](std::size_t i) { return ChangeAt(body, header.bits, i); };
  RONDO_ASSIGN(const ClippedChange clipped, MeasureChange(weights.size(), clip_norm, change));
  // A weight that does not change keeps its bits, whether it is denormal or a negative zero.
  const auto changed = [&](std::size_t i) {
    const float by = clipped.factor * change(i);
    return by == 0 ? weights[i] : weights[i] + by;
  };
  for (std::size_t i = 0; i < weights.size(); ++i) {
    if (!std::isfinite(changed(i)))
      return Status(StatusCode::kNotFinite, "the update would leave a weight that is not finite");
  }
  for (std::size_t i = 0; i < weights.size(); ++i) weights[i] = changed(i);
  impl.runner.WeightsChanged();
  return clipped.norm;
}

}  // namespace rondo
