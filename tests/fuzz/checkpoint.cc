// Restores a checkpoint of the run that tests/data/frozen/v1.checkpoint and v2.checkpoint are from,
// and goes on.

#include <algorithm>
#include <cstring>
#include <vector>

#include "base/error.h"
#include "sdk/training/checkpoint_format.h"
#include "tests/fuzz/stored.h"
#include "tests/fuzz/targets.h"

namespace rondo::fuzz {
namespace {

using checkpoint::Header;

Trainer MakeTrainer(const RateSchedule& schedule, bool keep_best) {
  return ExpectValue(Trainer::Prepare(Classifier(), {.loss = Loss::kCrossEntropy,
                                                     .learning_rate = 0.01F,
                                                     .batch_size = 4,
                                                     .trainable = "dense_0,*/input_bias",
                                                     .schedule = schedule,
                                                     .keep_best = keep_best}),
                     "it trains");
}

std::vector<std::byte> CheckpointOf(const Trainer& trainer) {
  std::vector<std::byte> bytes(trainer.checkpoint_bytes());
  if (!trainer.SaveCheckpoint(bytes).ok()) bytes.clear();
  return bytes;
}

std::span<std::byte> PlaceIn(std::span<std::byte> bytes) {
  const auto place = *checkpoint::Records(bytes.subspan(sizeof(Header))).Find("run");
  return bytes.subspan(place.data() - bytes.data(), place.size());
}

// Goes on to the end of an epoch, and takes a checkpoint there.
Status Resume(Trainer& trainer, std::span<std::byte> bytes) {
  RepairChecksum(bytes, checkpoint::ReadAs<Header>(bytes).bytes);
  RONDO_TRY(trainer.RestoreCheckpoint(bytes));
  constexpr std::size_t kSamples = 12;
  const std::vector<float> x(kSamples * trainer.inputs()[0].shape.size(), 0.5F);
  const std::vector<float> y(kSamples * trainer.targets()[0].shape.size(), 0.25F);
  const DataSet data(kSamples, x, y);
  struct : FitObserver {
    bool OnEpoch(const Progress& /*progress*/) override { return false; }
  } one_epoch;
  RONDO_TRY(trainer
                .Fit(data, {.epochs = INT32_MAX,
                            .seed = 5,
                            .validation = trainer.progress().validation ? &data : nullptr,
                            .observer = &one_epoch})
                .status());
  (void)CheckpointOf(trainer);
  return {};
}

}  // namespace

Status TryCheckpoint(const Bytes& file) {
  std::vector<std::byte> bytes(file.view().begin(), file.view().end());
  static Trainer plain = MakeTrainer({}, false);
  RONDO_TRY(Resume(plain, bytes));
  RONDO_TRY(plain.RestoreCheckpoint(bytes));
  std::vector<std::byte> restored = CheckpointOf(plain);
  if (restored.empty()) return {};

  // The same place in a run whose settings make more use of it.
  static Trainer scheduled = MakeTrainer({.decay = Decay::kCosine, .warmup_steps = 2}, true);
  static const std::vector<std::byte> start = CheckpointOf(scheduled);
  std::vector<std::byte> other = start;
  std::memcpy(PlaceIn(other).data(), PlaceIn(restored).data(), sizeof(checkpoint::Place));
  (void)Resume(scheduled, other);
  return {};
}

}  // namespace rondo::fuzz
