// The files of one data set, read sample by sample for a trainer.

#ifndef RONDO_SDK_HOST_DATA_EXAMPLE_READER_H_
#define RONDO_SDK_HOST_DATA_EXAMPLE_READER_H_

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <string>
#include <vector>

#include "base/random.h"
#include "sdk/host/data/label_census.h"
#include "sdk/host/data/targets.h"

namespace rondo {

// Checkpoints store the result, so it must never change. A CRC would take ten times as long.
class DataDigest {
 public:
  void Add(std::uint64_t word) { value_ = Random(value_ ^ word).Next(); }
  void Add(std::span<const std::byte> bytes) {
    std::uint64_t word = 0;
    for (; bytes.size() >= sizeof(word); bytes = bytes.subspan(sizeof(word))) {
      std::memcpy(&word, bytes.data(), sizeof(word));
      Add(word);
    }
    for (const std::byte byte : bytes) Add(std::to_integer<std::uint64_t>(byte));
  }
  std::uint64_t value() const { return value_; }

 private:
  std::uint64_t value_ = 0;
};

// The files of the training data, or those of the validation data. Open comes first, then for the
// former Configure, and then Check.
class ExampleReader final : public SampleReader {
 public:
  // `training` is null, or the reader whose columns and losses this one must share.
  Status Open(const Model& model, const std::vector<std::string>& x,
              const std::vector<std::string>& y, const std::string& lengths, const Reading& reading,
              const ExampleReader* training);
  // Comes after Open. An empty path leaves every weight at 1.
  Status OpenWeights(const std::string& path, const Reading& reading);
  // Sets what follows from the data.
  Status Configure(const Model& model, const Reading& reading, TrainerOptions& options);
  // Cuts any logs into windows, matches the targets, and reads every sample.
  Status Check(const Reading& reading, const TrainerOptions& options, DataDigest& digest);

  // These three come after Check. The first is for the first file of targets.
  Result<std::vector<float>> BalancedWeights() const;
  // The size of the largest target for CTC, or 0; and the means to give all of them a larger one.
  int max_labels() const;
  void PadLabels(int size);

  std::size_t size() const { return inputs_[0].size; }
  Status Read(std::size_t index, Sample& sample) override;

 private:
  Status OpenTargets(const Model& model, const std::vector<std::string>& y, const Reading& reading,
                     const ExampleReader* training);
  Status AlignInputs(const Reading& reading, const TrainerOptions& options);
  Status RefuseLabelsAmongFeatures() const;
  Result<Samples> OpenNumbers(const std::string& path, const Reading& reading) const;
  Result<int> LengthOf(std::size_t index) const;
  Result<float> WeightOf(std::size_t index) const;
  // How many steps of a sample's target count, or 0 for all.
  int StepsThatCount(std::size_t target, const Sample& sample) const;

  std::vector<Samples> inputs_;
  std::vector<TensorInfo> input_infos_;
  bool has_calls_ = false;  // Whether a sample is many calls, with the state carried between them.
  Samples lengths_;         // Of size 0 if the samples are all whole.
  Samples weights_;         // Of size 0 if there are none.
  // These have one entry per file of targets.
  std::vector<DataFile> target_files_;
  std::vector<int> target_outputs_;
  std::vector<OutputSpec> outputs_;
  std::vector<Targets> targets_;
  std::vector<LabelCensus> censuses_;
  bool validates_ = false;
  // The sample in hand.
  std::vector<std::vector<std::byte>> input_slots_;
  std::vector<std::vector<std::byte>> target_slots_;
};

}  // namespace rondo

#endif  // RONDO_SDK_HOST_DATA_EXAMPLE_READER_H_
