#include "sdk/host/data/samples.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>

#include "base/error.h"
#include "base/shape_math.h"
#include "loaders/csv/cell.h"
#include "ops/common/element.h"
#include "sdk/host/data/folders.h"
#include "sdk/host/data/missing_values.h"
#include "sdk/host/data/sounds.h"

namespace rondo {
namespace {

constexpr char kInsideSeries[] = "inside a series, and passing over it would shift time";

Status FindInArray(Samples& samples, const SampleSpec& spec) {
  const std::span<const std::int64_t> dims = samples.file.values.shape();
  std::optional<Shape> shape =
      dims.empty() ? std::nullopt : FitShape(dims.subspan(1), spec.allowed);
  if (!shape) shape = FitShape(dims, spec.allowed);  // One sample, without its batch dimension.
  if (!shape && !dims.empty()) {
    const Result<Shape> rest = MakeShape(dims.subspan(1));
    if (rest.ok() && WithoutOnes(*rest) == WithoutOnes(spec.usual)) shape = spec.usual;
  }
  if (!shape) {
    const bool like_log = dims.size() == 2 && std::cmp_equal(dims[1], spec.step_size());
    return InvalidArgument("the array has shape %s, but the model takes samples of shape %s%s",
                           DimsToString(dims).c_str(), spec.allowed.ToString().c_str(),
                           like_log ? "; `stride` cuts a log into windows" : "");
  }
  samples.shape = *shape;
  return {};
}

Status FindInTable(Samples& samples, const SampleSpec& spec) {
  const std::size_t columns = samples.file.values.shape()[1];
  const int time = spec.time_axis();
  if (columns == spec.usual.size()) return {};
  const std::vector<std::string>& left_out = samples.file.left_out;
  std::string without;
  for (std::size_t i = 0; i < std::min<std::size_t>(left_out.size(), 4); ++i)
    without += (i == 0 ? " without " : ", ") + left_out[i];
  if (columns == spec.step_size()) {
    if (columns + left_out.size() >= spec.usual.size()) {
      return InvalidArgument("each row may be a whole sample, or%s a step; set `columns`",
                             without.c_str());
    }
    samples.steps = spec.usual[time];
    if (spec.steps_last) samples.channels_first = {columns, samples.steps};
    return {};
  }
  if (time >= 0 && spec.allowed[time] < 0 && columns % spec.step_size() == 0) {
    samples.shape[time] = static_cast<int>(columns / spec.step_size());
    return {};
  }
  const std::string per_step = spec.step_size() == spec.usual.size()
                                   ? ""
                                   : Format(", or %zu for a step per row", spec.step_size());
  return InvalidArgument(
      "there are %zu columns of values%s, but the model's samples have shape %s: that is %zu "
      "columns for a sample per row%s; `columns` and `label_column` choose among them",
      columns, without.c_str(), spec.usual.ToString().c_str(), spec.usual.size(), per_step.c_str());
}

Status FindInFile(Samples& samples, const SampleSpec& spec, const Reading& reading) {
  const std::size_t values = samples.file.values.size();
  if (values == 0) return InvalidArgument("there are no samples");
  if (spec.usual.size() == 0) return InvalidArgument("the model's input is empty");
  if (spec.LeavesStepsOpen(samples.file, reading)) {
    return InvalidArgument(
        "this is a log, and the model takes any number of steps; give the size of a window with "
        "`input_shape`");
  }
  if (IsTable(samples.file, reading)) {
    RONDO_TRY(FindInTable(samples, spec));
  } else if (samples.file.format == DataFormat::kNpy) {
    RONDO_TRY(FindInArray(samples, spec));
    samples.channels_first = ChannelsFirstOfSound(samples.file, samples.shape);
  } else if (values % spec.usual.size() != 0) {
    return InvalidArgument("its %zu float32 values are not a whole number of samples of shape %s",
                           values, spec.usual.ToString().c_str());
  }
  samples.size = values / samples.shape.size();
  return {};
}

// The first row after `begin` that has another label, or `rows` if there is none.
Result<std::size_t> EndOfLabel(const StoredArray& labels, std::size_t begin, std::size_t rows) {
  const std::size_t width = labels.size() / rows;
  if (width == 0) return rows;
  RONDO_ASSIGN(const Elements first, labels.Read(begin * width, width));
  const std::vector<std::byte> label(first.bytes.begin(), first.bytes.end());
  for (std::size_t row = begin + 1; row < rows; ++row) {
    RONDO_ASSIGN(const Elements next, labels.Read(row * width, width));
    if (!std::equal(label.begin(), label.end(), next.bytes.begin())) return row;
  }
  return rows;
}

// `count` elements that are `apart`. If they do not adjoin, `picked` holds them.
Result<Elements> ReadEvery(const StoredArray& values, std::size_t first, std::size_t apart,
                           std::size_t count, std::vector<std::byte>& picked) {
  RONDO_ASSIGN(Elements part, values.Read(first, (count - 1) * apart + 1));
  if (apart == 1) return part;
  const std::size_t width = SizeOf(part.type);
  picked.resize(count * width);
  for (std::size_t i = 0; i < count; ++i)
    std::copy_n(&part.bytes[i * apart * width], width, &picked[i * width]);
  part.bytes = picked;
  return part;
}

void StoreCodes(const Elements& reals, const TensorInfo& input, std::span<std::byte> out) {
  for (std::size_t i = reals.first, end = reals.end(); i < end; ++i) {
    StoreReal(out.data(), input.type, static_cast<std::ptrdiff_t>(i - reals.first),
              std::round(reals[i] / input.scale) + input.zero_point);
  }
}

Result<DataFile> ReadInputFile(const Model& model, std::size_t input, const std::string& path,
                               const CsvOptions& options, const Reading& reading, bool labelled) {
  if (IsFolder(path, reading)) {
    if (model.inputs().size() > 1)
      return InvalidArgument("%s: a folder is for a model with one input", path.c_str());
    RONDO_ASSIGN(const std::vector<SampleSpec> specs, SampleSpecsOf(model));
    return ReadFolder(path, specs[input], options, reading, labelled);
  }
  RONDO_ASSIGN(DataFile file, ReadDataFile(path, options, reading));
  if (!file.sound) return file;
  RONDO_ASSIGN(const std::vector<SampleSpec> specs, SampleSpecsOf(model));
  RONDO_TRY(FitSound(file, specs[input].Facing(file, reading), reading));
  return file;
}

}  // namespace

std::size_t Windows::FirstRow(std::size_t window) const {
  const Series& found = std::partition_point(series.begin(), series.end(), [&](const Series& one) {
    return one.first_window <= window;
  })[-1];
  return found.first_row + (window - found.first_window) * stride;
}

ChannelsFirst ChannelsFirst::In(const Shape& shape, std::size_t channels) {
  const Shape dims = WithoutOnes(shape);
  if (dims.rank() < 2 || std::cmp_not_equal(dims[dims.rank() - 2], channels) ||
      std::cmp_equal(dims.back(), channels))
    return {};
  return {channels, static_cast<std::size_t>(dims.back())};
}

std::size_t Samples::Offset(std::size_t sample) const {
  if (shared) return 0;
  return steps == 0 ? sample * shape.size() : windows.FirstRow(sample) * (shape.size() / steps);
}

Status Samples::Read(std::size_t first, const TensorInfo& input, std::span<std::byte> out) const {
  constexpr std::size_t kMostAtOnce = 1 << 16;
  const std::size_t width = SizeOf(input.type);
  const std::size_t per_sample = shape.size();
  if (file.poll) RONDO_TRY(file.poll());
  std::vector<std::byte> picked;
  while (!out.empty()) {
    const std::size_t within = first % per_sample;
    const std::size_t adjoining = channels_first
                                      ? channels_first.steps - within % channels_first.steps
                                  : steps == 0 && !shared ? kMostAtOnce
                                                          : per_sample - within;
    const std::size_t count = std::min(out.size() / width, adjoining);
    RONDO_ASSIGN(const Elements part,
                 ReadEvery(file.values, Offset(first / per_sample) + channels_first.PlaceOf(within),
                           channels_first ? channels_first.channels : 1, count, picked));
    if (quantizes) {
      StoreCodes(part, input, out);
    } else {
      RONDO_TRY(WithContext(ConvertElements(part, input.type, out.first(count * width)), "%s",
                            file.path.c_str()));
    }
    first += count;
    out = out.subspan(count * width);
  }
  return {};
}

bool TakesReals(const TensorInfo& input) { return input.scale > 0 && SizeOf(input.type) <= 2; }

Result<std::vector<DataFile>> ReadInputFiles(const Model& model, std::span<const std::string> paths,
                                             CsvOptions options, const Reading& reading, bool reals,
                                             std::span<const ColumnNames> same_as, bool labelled) {
  if (paths.size() != model.inputs().size()) {
    std::vector<std::string> names;
    for (const TensorInfo& input : model.inputs()) names.push_back(input.name);
    const Result<Signature> signature = model.signature();
    const bool has_state =
        signature.ok() &&
        std::any_of(signature->inputs.begin(), signature->inputs.end(),
                    [](const PortSignature& input) { return input.state_partner >= 0; });
    return InvalidArgument("got %s, but the model has %s: %s%s",
                           CountOf(paths.size(), "input file").c_str(),
                           CountOf(names.size(), "input").c_str(), QuotedList(names).c_str(),
                           has_state ? "; with `state` set to auto, its state needs no file" : "");
  }
  std::vector<DataFile> files;
  for (std::size_t i = 0; i < paths.size(); ++i) {
    const TensorInfo& input = model.inputs()[i];
    options.type = reals && TakesReals(input) ? DType::kFloat32 : input.type;
    if (!same_as.empty()) options.same_as = same_as[i];
    options.quantized = input.scale > 0;
    options.allow_missing = MayFillIn(model, i);
    RONDO_ASSIGN(files.emplace_back(),
                 ReadInputFile(model, i, paths[i], options, reading, labelled));
    RONDO_TRY(CheckRatesAgree(files[i], files[0]));
    RONDO_TRY(CheckGapsAgree(files[0], files[i]));
    options.columns.clear();
    options.label_column.clear();
    options.order = files[0].names.values;
    SharePauses(files[0], files[i]);
  }
  for (DataFile& file : files) SharePauses(files[0], file);
  return files;
}

Result<Samples> FindSamples(DataFile file, const SampleSpec& spec, const Reading& reading) {
  if (reading.stream && !file.gaps.empty()) return file.RefuseGap(file.gaps[0], kInsideSeries);
  Samples samples{std::move(file), spec.usual};
  RONDO_TRY(WithContext(FindInFile(samples, spec.Facing(samples.file, reading), reading), "%s",
                        samples.file.path.c_str()));
  return samples;
}

Status CutWindows(Samples& log, const StoredArray& labels, const Reading& reading) {
  if (reading.options.stride.value_or(1) < 1) return InvalidArgument("`stride` must be 1 or more");
  const std::size_t stride = reading.options.stride.value_or(static_cast<int>(log.steps));
  if (reading.stream && stride != log.steps)
    return InvalidArgument("a stream takes each row once, so `stride` does not go with `stream`");
  const char* path = log.file.path.c_str();
  if (log.file.pauses.newest_first) {
    return InvalidArgument(
        "%s: its times run backwards; sort the rows, with the oldest first, or if they count down, "
        "set `max_gap` to inf",
        path);
  }
  if (std::isfinite(reading.options.max_gap.value_or(INFINITY)) && !log.file.pauses.has_times) {
    reading.notes.push_back(Format(
        "%s: `max_gap` does nothing, as no column is known to hold times; name one 'time'", path));
  }
  const std::vector<std::size_t>& pauses = log.file.pauses.rows;
  const std::size_t rows = log.file.values.rows();
  log.windows = {stride};
  log.size = 0;
  std::size_t left_over = 0;  // Not counting the rows that the stride asks to skip.
  auto gap = log.file.gaps.begin();
  for (std::size_t begin = 0, end = 0, label_end = 0; begin < rows; begin = end) {
    if (begin == label_end) {
      RONDO_ASSIGN(label_end, EndOfLabel(labels, begin, rows));
    }
    const auto pause = std::upper_bound(pauses.begin(), pauses.end(), begin);
    end = pause == pauses.end() ? label_end : std::min(*pause, label_end);
    // An empty row between two series is in no window.
    if (gap != log.file.gaps.end() && gap->row == begin) ++gap;
    if (gap != log.file.gaps.end() && gap->row < end)
      return log.file.RefuseGap(*gap, kInsideSeries);
    std::size_t used = 0;
    if (end - begin >= log.steps) {
      const std::size_t further = (end - begin - log.steps) / stride;
      log.windows.series.push_back({log.size, begin});
      log.size += further + 1;
      used = std::min(further * stride + std::max(log.steps, stride), end - begin);
    }
    left_over += end - begin - used;
  }
  const std::string paused = pauses.empty()
                                 ? ""
                                 : Format(
                                       "its times have %s, the first before data row %zu; "
                                       "`max_gap` sets what counts as one",
                                       CountOf(pauses.size(), "gap").c_str(), pauses[0] + 1);
  if (log.size == 0) {
    return InvalidArgument("%s: the model's window is %zu steps, but %s", path, log.steps,
                           rows < log.steps ? Format("there are only %zu rows", rows).c_str()
                           : pauses.empty() ? "no label lasts for so many rows"
                                            : ("no series is so long: " + paused).c_str());
  }
  if (!pauses.empty()) reading.notes.push_back(log.file.path + ": " + paused);
  if (left_over > 0) {
    reading.notes.push_back(Format("%s: cut into %s of %zu rows, with %s left over", path,
                                   CountOf(log.size, "window").c_str(), log.steps,
                                   CountOf(left_over, "row").c_str()));
  }
  return {};
}

}  // namespace rondo
