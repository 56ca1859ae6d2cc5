// From the files that the user names to what a runner or a trainer takes.

#ifndef RONDO_CLI_DATA_H_
#define RONDO_CLI_DATA_H_

#include <string>
#include <vector>

#include "loaders/npy/array.h"
#include "rondo/model.h"
#include "rondo/trainer.h"

namespace rondo::cli {

// The flags that say how to read data files.
std::vector<std::string> DataFlags();

// One file per input of the model, separated by commas. Each array has its input's type and rank.
Result<std::vector<Array>> ReadInputs(const Model& model, const std::string& paths);

// Samples with their targets, from files that have the sample first.
class Examples {
 public:
  // `x` names one file per input, and `y` one per output from the first, where an empty name skips
  // an output. `lengths` is empty, or names a file with each sample's number of steps.
  static Result<Examples> Read(const Model& model, const std::string& x, const std::string& y,
                               const std::string& lengths);

  // Sets what follows from the data: the sample shapes, variable lengths, and any loss left open.
  Status Configure(const Model& model, TrainerOptions& options) const;

  // Converts and checks the data for the trainer. The result refers to this object.
  Result<DataSet> For(const Trainer& trainer);

 private:
  struct File {
    std::string path;
    Array array;
  };

  std::size_t size_ = 0;
  std::vector<File> inputs_;
  std::vector<File> targets_;
  std::vector<int> target_outputs_;
  std::vector<std::int32_t> lengths_;
  std::vector<ConstBuffer> buffers_;
};

}  // namespace rondo::cli

#endif  // RONDO_CLI_DATA_H_
