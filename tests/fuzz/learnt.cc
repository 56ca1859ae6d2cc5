// Applies what was learnt elsewhere: an adapter or a fleet's update. Each goes
// to the model that its frozen file in tests/data/frozen is for.

#include <algorithm>
#include <cmath>
#include <vector>

#include "base/error.h"
#include "rondo/adapt.h"
#include "rondo/update.h"
#include "tests/fuzz/stored.h"
#include "tests/fuzz/targets.h"

namespace rondo::fuzz {
namespace {

std::vector<float> WeightsOf(const Trainer& trainer) {
  std::vector<float> weights(WeightCount(trainer));
  Expect(ReadWeights(trainer, weights).ok(), "the weights can be read");
  return weights;
}

}  // namespace

Status TryAdapter(const Bytes& file) {
  return ExpectUsable(ApplyAdapter(Classifier(), WithSoundChecksum(file)));
}

Status TryUpdate(const Bytes& file) {
  constexpr const char* kBias = "dense_0/bias";
  static Trainer trainer = ExpectValue(
      Trainer::Prepare(
          ExpectValue(LoadModel(RONDO_SOURCE_DIR "/bench/workloads/tiny.tflite"), "it loads"),
          {.trainable = kBias}),
      "it trains");
  static const std::vector<float> base = WeightsOf(trainer);
  std::vector<std::byte> bytes(file.view().begin(), file.view().end());
  RepairChecksum(bytes, bytes.size());

  Status status;
  for (const float clip_norm : {0.5F, 0.0F}) {
    status = ApplyUpdate(trainer, bytes, clip_norm).status();
    const std::vector<float> weights = WeightsOf(trainer);
    Expect(status.ok() || weights == base, "a refused update changes nothing");
    double squares = 0;
    for (std::size_t i = 0; i < base.size(); ++i) squares += std::pow(weights[i] - base[i], 2);
    Expect(clip_norm > 0 ? std::sqrt(squares) < 1.001 * clip_norm : std::isfinite(squares),
           "a change is finite, and within its norm");
    Expect(trainer.WriteParameter(kBias, base).ok(), "the weights can be put back");
  }
  return status;
}

}  // namespace rondo::fuzz
