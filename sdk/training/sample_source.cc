#include "sdk/training/sample_source.h"

#include <algorithm>
#include <cfloat>

#include "base/error.h"
#include "base/permutation.h"
#include "sdk/model_access.h"

namespace rondo {
namespace {

Status CheckBuffers(std::span<const ConstBuffer> buffers, const char* role,
                    std::span<const TensorInfo> infos, std::size_t samples) {
  if (buffers.size() != infos.size()) {
    return InvalidArgument("the data has %d %ss, expected %d", static_cast<int>(buffers.size()),
                           role, static_cast<int>(infos.size()));
  }
  for (std::size_t i = 0; i < infos.size(); ++i)
    RONDO_TRY(CheckBuffer(buffers[i], role, infos[i], samples));
  return {};
}

Status Miscounted(std::size_t count, const char* what, std::size_t samples) {
  return InvalidArgument("the data has %lu %s for %lu samples", static_cast<unsigned long>(count),
                         what, static_cast<unsigned long>(samples));
}

void PointAt(std::size_t index, std::span<const ConstBuffer> arrays,
             std::span<const TensorInfo> infos, std::span<ConstBuffer> buffers) {
  for (std::size_t i = 0; i < arrays.size(); ++i) {
    const std::size_t size = infos[i].shape.size();
    buffers[i] = {
        arrays[i].type,
        static_cast<const std::byte*>(arrays[i].data) + index * size * SizeOf(arrays[i].type),
        size};
  }
}

}  // namespace

std::span<const ConstBuffer> SampleSource::InputsOf(const DataSet& data) {
  return data.inputs_.empty() ? std::span<const ConstBuffer>(data.pair_, 1) : data.inputs_;
}

std::span<const ConstBuffer> SampleSource::TargetsOf(const DataSet& data) {
  if (!data.inputs_.empty()) return data.targets_;
  return {data.pair_ + 1, data.pair_[1].size > 0 ? 1U : 0U};
}

Status SampleSource::Check(const DataSet& data, const TrainingGraph& training) {
  if (data.size_ == 0) return InvalidArgument("the data has no samples");
  if (!data.weights_.empty() && data.weights_.size() != data.total_)
    return Miscounted(data.weights_.size(), "weights", data.total_);
  if (data.reader_ != nullptr) return {};
  RONDO_TRY(CheckBuffers(InputsOf(data), "input", training.inputs, data.total_));
  RONDO_TRY(CheckBuffers(TargetsOf(data), "target", training.targets, data.total_));
  if (training.max_length == 0 && !data.lengths_.empty())
    return InvalidArgument("the data has lengths, but variable_lengths is not set");
  if (training.max_length > 0 && data.lengths_.size() != data.total_)
    return Miscounted(data.lengths_.size(), "lengths", data.total_);
  return {};
}

std::size_t SampleSource::Locate(const DataSet& data, std::size_t index) {
  index += data.first_;
  return data.order_ ? Permutation(data.total_, *data.order_)[index] : index;
}

Status SampleSource::Read(const DataSet& data, const TrainingGraph& training, std::size_t index,
                          Sample& sample) {
  sample.weight = data.weights_.empty() ? 1 : data.weights_[index];
  if (data.reader_ != nullptr) {
    std::fill(sample.inputs.begin(), sample.inputs.end(), ConstBuffer());
    std::fill(sample.targets.begin(), sample.targets.end(), ConstBuffer());
    Sample lent = {sample.inputs, sample.targets};
    RONDO_TRY(data.reader_->Read(index, lent));
    RONDO_TRY(CheckBuffers(sample.inputs, "input", training.inputs, 1));
    RONDO_TRY(CheckBuffers(sample.targets, "target", training.targets, 1));
    sample.length = lent.length;
    sample.weight *= lent.weight;
  } else {
    PointAt(index, InputsOf(data), training.inputs, sample.inputs);
    PointAt(index, TargetsOf(data), training.targets, sample.targets);
    if (training.max_length > 0) sample.length = data.lengths_[index];
  }
  if (!(sample.weight >= 0 && sample.weight <= FLT_MAX))
    return InvalidArgument("its weight must be finite and not negative");
  if (training.max_length > 0 && (sample.length < 1 || sample.length > training.max_length)) {
    return InvalidArgument("its length is %d, expected 1 to %d", sample.length,
                           training.max_length);
  }
  return {};
}

}  // namespace rondo
