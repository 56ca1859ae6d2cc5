#include "sdk/host/training/version1_data_id.h"

#include <vector>

#include "base/checksum.h"
#include "base/error.h"
#include "sdk/training/sample_source.h"

namespace rondo {
namespace {

Result<std::uint64_t> SampledChecksum(const DataSet& data, const TrainingGraph& training) {
  RONDO_TRY(SampleSource::Check(data, training));
  std::vector<ConstBuffer> inputs(training.inputs.size());
  std::vector<ConstBuffer> targets(training.targets.size());
  Sample sample{inputs, targets};
  Checksum checksum;
  const auto add = [&](const std::vector<ConstBuffer>& buffers) {
    for (const ConstBuffer& buffer : buffers)
      checksum.Add({static_cast<const std::byte*>(buffer.data), buffer.size * SizeOf(buffer.type)});
  };
  for (std::size_t i = 0; i < data.size(); ++i) {
    RONDO_TRY(SampleSource::Read(data, training, SampleSource::Locate(data, i), sample));
    add(targets);
    if (i % (data.size() / 1000 + 1) == 0) add(inputs);
  }
  return checksum.value();
}

}  // namespace

Result<std::uint64_t> Version1DataId(const Trainer& trainer, const DataSet& data,
                                     const FitOptions& fit, bool split) {
  RONDO_ASSIGN(const TrainingGraph training,
               BuildTrainingGraph(trainer.model(), trainer.options()));
  RONDO_ASSIGN(const std::uint64_t id, SampledChecksum(data, training));
  if (split || fit.validation == nullptr) return split ? id + fit.seed : id;
  RONDO_ASSIGN(const std::uint64_t validation_id, SampledChecksum(*fit.validation, training));
  return id + 3 * validation_id;
}

}  // namespace rondo
