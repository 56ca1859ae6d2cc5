// From the files that the user names to what a runner or a trainer takes.

#ifndef RONDO_CLI_DATA_H_
#define RONDO_CLI_DATA_H_

#include <string>
#include <vector>

#include "base/checksum.h"
#include "cli/data_samples.h"
#include "cli/data_targets.h"
#include "rondo/model.h"
#include "rondo/trainer.h"

namespace rondo::cli {

// The flags that say how to read data files.
std::vector<std::string> DataFlags();

// One file per input of the model, separated by commas. Each array has its input's type and rank.
Result<std::vector<Array>> ReadInputs(const Model& model, const std::string& paths);

// Samples with their targets, from files that have the sample first.
class Examples final : private SampleReader {
 public:
  // `x` names one file per input, and `y` one per output from the first, where an empty name skips
  // an output; or `y` is empty, for labels in a column of the first file. `lengths` is empty, or
  // names a file with each sample's number of steps.
  static Result<Examples> Read(const Model& model, const std::string& x, const std::string& y,
                               const std::string& lengths);

  // Sets what follows from the data: the sample shapes, variable lengths, and any loss left open.
  Status Configure(const Model& model, TrainerOptions& options);
  // In place of Configure, for validation data: takes the losses that suited the training data.
  void ConfigureLike(const Examples& other) { outputs_ = other.outputs_; }

  // From --classes.
  const std::vector<std::string>& classes() const { return classes_; }

  // Checks every sample for the trainer. The result refers to this object.
  Result<DataSet> For(const Trainer& trainer);
  // Set by For: a checksum of all targets, and of the inputs of up to a thousand samples.
  std::uint64_t id() const { return checksum_.value(); }

 private:
  // A sample's buffer, in the trainer's type.
  struct Slot {
    DType type;
    std::vector<std::byte> bytes;

    ConstBuffer buffer() const { return {type, bytes.data(), bytes.size() / SizeOf(type)}; }
  };

  Status ReadTargets(const Model& model, const std::string& y, CsvOptions options);
  Status AlignInputs(const Trainer& trainer);
  Status CheckValues();
  Status Read(std::size_t index, Sample& sample) override;

  std::vector<Samples> inputs_;
  std::vector<DataFile> target_files_;
  std::vector<int> target_outputs_;
  std::vector<std::string> classes_;
  Samples lengths_;                  // Of size 0 if the samples are all whole.
  std::vector<OutputSpec> outputs_;  // One per target file, set by Configure.

  // Set by For.
  Checksum checksum_;
  std::vector<Targets> targets_;
  std::vector<Slot> input_slots_;
  std::vector<Slot> target_slots_;
};

}  // namespace rondo::cli

#endif  // RONDO_CLI_DATA_H_
