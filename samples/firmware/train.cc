// Trains every weight of the model with Adam. The trainer fits its plan to the arena.

#include "assets.h"
#include "report.h"
#include "rondo/trainer.h"

namespace {

constexpr int kEpochs = 6;
constexpr int kBatch = 8;

alignas(64) std::byte arena[76 << 10];

}  // namespace

void Main() {
  const auto model = rondo::Model::LoadFused(ModelFile());
  if (!model.ok()) Fail(model.status().message());
  auto trainer = rondo::Trainer::Prepare(
      *model, {.learning_rate = 0.01F, .batch_size = kBatch, .arena = arena});
  if (!trainer.ok()) Fail(trainer.status().message());

  const rondo::DataSet data(kSamples, kRecordings.motion, kRecordings.labels);
  for (int epoch = 0; epoch < kEpochs; ++epoch) {
    float total = 0;
    for (int first = 0; first < kSamples; first += kBatch) {
      const auto metrics = trainer->Step(data.Slice(first, kBatch));
      if (!metrics.ok()) Fail(metrics.status().message());
      total += metrics->loss * kBatch;
    }
    Report("loss", total / kSamples);
  }
}
