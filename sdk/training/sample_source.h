// Reads the samples of a DataSet, having checked them against what the trainer expects.

#ifndef RONDO_SDK_TRAINING_SAMPLE_SOURCE_H_
#define RONDO_SDK_TRAINING_SAMPLE_SOURCE_H_

#include "rondo/data_set.h"
#include "sdk/training/training_graph.h"

namespace rondo {

class SampleSource {
 public:
  // Checks all that can be known without reading. Call it before Read.
  static Status Check(const DataSet& data, const TrainingGraph& training);
  // Where the sample lies in the caller's arrays or reader, by which errors know it.
  static std::size_t Locate(const DataSet& data, std::size_t index);
  // `index` is from Locate, and `sample` has a buffer for each input and each target.
  static Status Read(const DataSet& data, const TrainingGraph& training, std::size_t index,
                     Sample& sample);

 private:
  static std::span<const ConstBuffer> InputsOf(const DataSet& data);
  static std::span<const ConstBuffer> TargetsOf(const DataSet& data);
};

}  // namespace rondo

#endif  // RONDO_SDK_TRAINING_SAMPLE_SOURCE_H_
