// The shape that a model wants its samples in, and how a log's rows and columns lie in it.

#ifndef RONDO_SDK_HOST_DATA_SAMPLE_SPEC_H_
#define RONDO_SDK_HOST_DATA_SAMPLE_SPEC_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "sdk/host/data/data_file.h"

namespace rondo {

// An array is taken for a log only on request: it may be one sample, or of the wrong shape.
bool IsTable(const DataFile& file, const Reading& reading);

// What a model takes as one sample of an input.
struct SampleSpec {
  // With `steps_last`, if the model takes [channels,steps] and the file has a column for each
  // channel. For a table, only the signature can tell that from [steps,features].
  SampleSpec Facing(const DataFile& file, const Reading& reading) const;
  // With as many steps as the log has rows.
  Result<SampleSpec> Spanning(const DataFile& log) const;
  // The axis along which a log's rows go: the first that is not always 1, unless `steps_last`. -1
  // if there is none.
  int time_axis() const;
  std::size_t step_size() const;  // In elements.
  // Whether neither the model nor the user has set the steps. Those in `usual` are then a guess.
  bool TakesAnySteps(const Reading& reading) const;
  // Whether the file is a log for a model that does not say how many steps it takes.
  bool LeavesStepsOpen(const DataFile& file, const Reading& reading) const;

  Shape allowed;  // -1 on the axes that take any size.
  Shape usual;
  int batch_axis = -1;  // Of the input, which the shapes above lack. -1 if it has none.
  int samples_per_call = 1;
  bool time_is_last = false;  // By the signature.
  bool steps_last = false;
};

// The shape with these sizes, if it is one that `allowed` admits.
std::optional<Shape> FitShape(std::span<const std::int64_t> dims, const Shape& allowed);

// One per input.
Result<std::vector<SampleSpec>> SampleSpecsOf(const Model& model);

}  // namespace rondo

#endif  // RONDO_SDK_HOST_DATA_SAMPLE_SPEC_H_
