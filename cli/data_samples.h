// A data file seen as samples of one shape.

#ifndef RONDO_CLI_DATA_SAMPLES_H_
#define RONDO_CLI_DATA_SAMPLES_H_

#include <cstddef>
#include <string>
#include <vector>

#include "cli/data_file.h"

namespace rondo::cli {

// Nothing is copied or converted until a sample is read, so windows may overlap at no cost and a
// mapped file may be larger than memory.
struct Samples {
  DataFile file;
  Shape shape;  // Of one sample.
  std::size_t size = 0;
  // For a log, which has one step per row. Otherwise `steps` is 0, and samples lie back to back.
  std::size_t steps = 0;
  std::vector<std::size_t> starts;  // Each sample's first row.

  // The index of a sample's first element in the file's values.
  std::size_t Offset(std::size_t sample) const;
  // Fills `out` with a sample in this type. Errors name the file and the position.
  Status Read(std::size_t sample, DType type, std::span<std::byte> out) const;
  // "<path>: the value 7 at [3,0] <reason>"
  Status Refuse(std::size_t index, const std::string& reason) const;
};

// What a model takes as one sample of an input.
struct SampleSpec {
  Shape allowed;  // -1 on the axes that take any size.
  Shape usual;

  // The axis along which a log's rows go: the first that is not always 1. -1 if there is none.
  int time_axis() const;
  // Whether the file is a log for a model that does not say how many steps it takes.
  bool LeavesStepsOpen(const DataFile& file) const;
};

// Finds the samples of an input. Those of a log are not known until CutWindows.
Result<Samples> FindSamples(DataFile file, const SampleSpec& spec);

// Cuts a log into windows --stride rows apart, none of which spans two of `labels`, if any.
Status CutWindows(Samples& log, const Array& labels);

Shape WithoutOnes(const Shape& shape);

}  // namespace rondo::cli

#endif  // RONDO_CLI_DATA_SAMPLES_H_
