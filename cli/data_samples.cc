#include "cli/data_samples.h"

#include <algorithm>
#include <cstdio>
#include <optional>
#include <utility>

#include "base/error.h"
#include "base/shape_math.h"
#include "cli/flags.h"
#include "cli/text.h"

DEFINE_int32(stride, 0, "Rows between the windows cut from a log (default: a window's length)");

namespace rondo::cli {
namespace {

// The elements of one step.
std::size_t StepSize(const SampleSpec& spec) {
  return Product(spec.usual, spec.time_axis() + 1, spec.usual.rank());
}

// An array is taken for a log only on request: it may be one sample, or of the wrong shape.
bool IsTable(const DataFile& file) {
  return file.format == DataFormat::kCsv || (file.values.shape.size() == 2 && IsSet("stride"));
}

std::optional<Shape> Fit(std::span<const std::int64_t> dims, const Shape& allowed) {
  const Result<Shape> shape = MakeShape(dims);
  const auto fits = [](int dim, int wanted) { return dim == wanted || wanted < 0; };
  if (!shape.ok() ||
      !std::equal(shape->begin(), shape->end(), allowed.begin(), allowed.end(), fits))
    return std::nullopt;
  return *shape;
}

Status FindInArray(Samples& samples, const SampleSpec& spec) {
  const std::span<const std::int64_t> dims = samples.file.values.shape;
  std::optional<Shape> shape = dims.empty() ? std::nullopt : Fit(dims.subspan(1), spec.allowed);
  if (!shape) shape = Fit(dims, spec.allowed);  // One sample, without its batch dimension.
  if (!shape && !dims.empty()) {
    const Result<Shape> rest = MakeShape(dims.subspan(1));
    if (rest.ok() && WithoutOnes(*rest) == WithoutOnes(spec.usual)) shape = spec.usual;
  }
  if (!shape) {
    const bool like_log = dims.size() == 2 && std::cmp_equal(dims[1], StepSize(spec));
    return InvalidArgument("the array has shape %s, but the model takes samples of shape %s%s",
                           DimsToString(dims).c_str(), spec.allowed.ToString().c_str(),
                           like_log ? "; --stride cuts a log into windows" : "");
  }
  samples.shape = *shape;
  return {};
}

Status FindInTable(Samples& samples, const SampleSpec& spec) {
  const std::size_t columns = samples.file.values.shape[1];
  const int time = spec.time_axis();
  if (columns == spec.usual.size()) return {};
  if (columns == StepSize(spec)) {
    samples.steps = spec.usual[time];
    return {};
  }
  if (time >= 0 && spec.allowed[time] < 0 && columns % StepSize(spec) == 0) {
    samples.shape[time] = static_cast<int>(columns / StepSize(spec));
    return {};
  }
  const std::string per_step = StepSize(spec) == spec.usual.size()
                                   ? ""
                                   : Format(", or %zu for a step per row", StepSize(spec));
  return InvalidArgument(
      "there are %zu columns of values, but the model's samples have shape %s: that is %zu columns "
      "for a sample per row%s; "
      "--columns and --label_column choose among them",
      columns, spec.usual.ToString().c_str(), spec.usual.size(), per_step.c_str());
}

Status Find(Samples& samples, const SampleSpec& spec) {
  const std::size_t values = samples.file.values.size();
  if (values == 0) return InvalidArgument("there are no samples");
  if (spec.usual.size() == 0) return InvalidArgument("the model's input is empty");
  if (spec.LeavesStepsOpen(samples.file)) {
    return InvalidArgument(
        "this is a log, and the model takes any number of steps; give the size of a window with "
        "--input_shape");
  }
  if (IsTable(samples.file)) {
    RONDO_TRY(FindInTable(samples, spec));
  } else if (samples.file.format == DataFormat::kNpy) {
    RONDO_TRY(FindInArray(samples, spec));
  } else if (values % spec.usual.size() != 0) {
    return InvalidArgument("its %zu float32 values are not a whole number of samples of shape %s",
                           values, spec.usual.ToString().c_str());
  }
  samples.size = values / samples.shape.size();
  return {};
}

// Rows between windows are not left over if the stride asks to skip them.
void NoteLeftOver(const Samples& log, std::size_t stride) {
  const std::size_t rows = log.file.values.shape[0];
  std::size_t used = 0;
  for (std::size_t i = 0; i < log.size; ++i)
    used += std::min(std::max(log.steps, stride),
                     (i + 1 < log.size ? log.starts[i + 1] : rows) - log.starts[i]);
  if (used == rows) return;
  std::fprintf(stderr, "note: %s: cut into %s of %zu rows, with %s left over\n",
               Printable(log.file.path).c_str(), Counted(log.size, "window").c_str(), log.steps,
               Counted(rows - used, "row").c_str());
}

}  // namespace

std::size_t Samples::Offset(std::size_t sample) const {
  return steps == 0 ? sample * shape.size() : starts[sample] * (shape.size() / steps);
}

Status Samples::Read(std::size_t sample, DType type, std::span<std::byte> out) const {
  return WithContext(ConvertElements(file.values, Offset(sample), type, out), "%s",
                     file.path.c_str());
}

Status Samples::Refuse(std::size_t index, const std::string& reason) const {
  std::string position = "at " + PositionOf(file.values.shape, index);
  if (file.format == DataFormat::kCsv) {
    position = Format("in data row %zu", index / (file.values.size() / file.values.shape[0]) + 1);
  }
  return InvalidArgument("%s: the value %g %s %s", file.path.c_str(), file.values[index],
                         position.c_str(), reason.c_str());
}

int SampleSpec::time_axis() const {
  const int* found = std::find_if(allowed.begin(), allowed.end(), [](int dim) { return dim != 1; });
  return found == allowed.end() ? -1 : static_cast<int>(found - allowed.begin());
}

bool SampleSpec::LeavesStepsOpen(const DataFile& file) const {
  const int time = time_axis();
  return time >= 0 && allowed[time] < 0 && usual[time] == 1 && !IsSet("input_shape") &&
         !FLAGS_stream && IsTable(file) && std::cmp_equal(file.values.shape[1], StepSize(*this));
}

Result<Samples> FindSamples(DataFile file, const SampleSpec& spec) {
  Samples samples{std::move(file), spec.usual};
  RONDO_TRY(WithContext(Find(samples, spec), "%s", samples.file.path.c_str()));
  return samples;
}

Status CutWindows(Samples& log, const Array& labels) {
  if (IsSet("stride") && FLAGS_stride < 1) return InvalidArgument("--stride must be 1 or more");
  const std::size_t stride = IsSet("stride") ? FLAGS_stride : log.steps;
  if (FLAGS_stream && stride != log.steps)
    return InvalidArgument("a stream takes each row once, so --stride does not go with --stream");
  const std::size_t rows = log.file.values.shape[0];
  log.starts = WindowStarts(rows, labels, log.steps, stride);
  log.size = log.starts.size();
  if (log.size > 0) {
    NoteLeftOver(log, stride);
    return {};
  }
  return InvalidArgument("%s: the model's window is %zu steps, but %s", log.file.path.c_str(),
                         log.steps,
                         rows < log.steps ? Format("there are only %zu rows", rows).c_str()
                                          : "no label lasts for so many rows");
}

Shape WithoutOnes(const Shape& shape) {
  Shape result;
  for (const int dim : shape) {
    if (dim != 1) result.push_back(dim);
  }
  return result;
}

}  // namespace rondo::cli
