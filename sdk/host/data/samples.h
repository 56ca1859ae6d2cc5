// A data file seen as samples of one shape.

#ifndef RONDO_SDK_HOST_DATA_SAMPLES_H_
#define RONDO_SDK_HOST_DATA_SAMPLES_H_

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "sdk/host/data/data_file.h"
#include "sdk/host/data/sample_spec.h"

namespace rondo {

// Where the windows of a log start. They are `stride` rows apart within each series.
struct Windows {
  struct Series {
    std::size_t first_window;
    std::size_t first_row;
  };
  std::size_t FirstRow(std::size_t window) const;

  std::size_t stride = 0;
  std::vector<Series> series;
};

// A log or a sound has an instant's channels side by side, and some models take [channels,steps].
struct ChannelsFirst {
  // If the shape ends so. One that ends in [channels,channels] is taken to be as in the file.
  static ChannelsFirst In(const Shape& shape, std::size_t channels);
  // Where the file has this element of a sample.
  std::size_t PlaceOf(std::size_t element) const {
    const std::size_t within = element % (channels * steps);
    return element - within + within % steps * channels + within / steps;
  }
  explicit operator bool() const { return channels > 1 && steps > 1; }

  std::size_t channels = 1;
  std::size_t steps = 1;
};

// Nothing is copied or converted until it is read, so windows may overlap at no cost.
struct Samples {
  // The index of a sample's first element in the file's values.
  std::size_t Offset(std::size_t sample) const;
  // Fills `out` with the samples' elements, as if they lay back to back, from element `first` on.
  // For a quantised input, reals become its codes, as by QUANTIZE, and integers are codes already.
  Status Read(std::size_t first, const TensorInfo& input, std::span<std::byte> out) const;

  DataFile file;
  Shape shape;  // Of one sample.
  std::size_t size = 0;
  // For a log, which has one step per row. Otherwise `steps` is 0, and samples lie back to back.
  std::size_t steps = 0;
  Windows windows;
  ChannelsFirst channels_first;
  bool quantizes = false;
  bool shared = false;  // The file has one sample, which stands for any.
};

// Whether an input takes reals in place of its codes, in training and evaluation.
bool TakesReals(const TensorInfo& input);

// Reads a file per input. The options that choose columns are for the first, and a later table with
// the same names is read in its order. `same_as` is empty, or has the names to expect of each. With
// `labelled`, a folder gets its labels.
Result<std::vector<DataFile>> ReadInputFiles(const Model& model, std::span<const std::string> paths,
                                             CsvOptions options, const Reading& reading, bool reals,
                                             std::span<const ColumnNames> same_as = {},
                                             bool labelled = false);

// Finds the samples of an input. Those of a log are not known until CutWindows.
Result<Samples> FindSamples(DataFile file, const SampleSpec& spec, const Reading& reading);

// Cuts a log into windows, which start afresh wherever `labels` changes and after each pause.
// `labels` is empty, or has as many rows as the log.
Status CutWindows(Samples& log, const StoredArray& labels, const Reading& reading);

}  // namespace rondo

#endif  // RONDO_SDK_HOST_DATA_SAMPLES_H_
