// The samples of a C caller, as a DataSet.

#ifndef RONDO_SDK_C_CALLER_DATA_H_
#define RONDO_SDK_C_CALLER_DATA_H_

#include <algorithm>

#include "sdk/c/trainer.h"

namespace rondo::c {

// A rondo_data for the length of one call.
class CallerData final : public SampleReader, public CustomLoss {
 public:
  // Both spans have room for each input and then each target.
  CallerData(std::size_t inputs, std::span<ConstBuffer> buffers,
             std::span<rondo_const_buffer> read_buffers)
      : inputs_(buffers.first(inputs)),
        targets_(buffers.subspan(inputs)),
        read_buffers_(read_buffers) {}
  // `buffers` is one of the trainer's.
  CallerData(rondo_trainer& trainer, std::span<ConstBuffer> buffers)
      : CallerData(trainer.trainer.inputs().size(), buffers, trainer.read_buffers) {}

  // The data set refers to this object.
  Result<DataSet> Open(const rondo_data* data) {
    RONDO_REQUIRE(data);
    RONDO_ASSIGN(given_, ReadGrowing("rondo_data", data));
    RONDO_ASSIGN(const DataSet all, given_.read != nullptr ? FromReader() : FromBuffers());
    const std::size_t weights = given_.weights != nullptr ? given_.samples : 0;
    RONDO_TRY(CheckArray("weights", given_.weights, weights));
    return (given_.shuffled ? all.Shuffled(given_.seed) : all)
        .Weighted({given_.weights, weights})
        .Slice(given_.first, given_.count != 0 ? given_.count : given_.samples);
  }

  CustomLoss* custom_loss() { return given_.custom_loss != nullptr ? this : nullptr; }

 private:
  Result<DataSet> FromReader() {
    if (given_.input_count != 0 || given_.target_count != 0 || given_.lengths != nullptr)
      return InvalidArgument("the data has both buffers and a read function");
    return DataSet(given_.samples, *this);
  }

  Result<DataSet> FromBuffers() {
    RONDO_TRY(ReadBuffers("input", given_.inputs, given_.input_count, inputs_));
    RONDO_TRY(ReadBuffers("target", given_.targets, given_.target_count, targets_));
    const std::size_t lengths = given_.lengths != nullptr ? given_.samples : 0;
    RONDO_TRY(CheckArray("lengths", given_.lengths, lengths));
    return DataSet(given_.samples, inputs_, targets_, {given_.lengths, lengths});
  }

  Status Read(std::size_t index, Sample& sample) override {
    std::fill(read_buffers_.begin(), read_buffers_.end(), rondo_const_buffer());
    rondo_const_buffer* const inputs = read_buffers_.data();
    rondo_const_buffer* const targets = inputs + inputs_.size();
    RONDO_TRY(
        FromCallback("read", given_.read(given_.context, index, inputs, targets, &sample.length)));
    RONDO_TRY(ReadBuffers("input", inputs, inputs_.size(), sample.inputs));
    return ReadBuffers("target", targets, targets_.size(), sample.targets);
  }

  float Compute(std::size_t sample, int output, std::span<const float> values,
                std::span<float> gradient) override {
    return given_.custom_loss(given_.context, sample, output, values.data(), gradient.data(),
                              values.size());
  }

  rondo_data given_ = {};
  std::span<ConstBuffer> inputs_;
  std::span<ConstBuffer> targets_;
  std::span<rondo_const_buffer> read_buffers_;
};

}  // namespace rondo::c

#endif  // RONDO_SDK_C_CALLER_DATA_H_
