#include "sdk/host/data/call_samples.h"

#include <algorithm>
#include <cmath>
#include <optional>

#include "base/error.h"
#include "base/shape_math.h"
#include "sdk/host/data/sounds.h"
#include "sdk/training/loss_graph.h"

namespace rondo {
namespace {

// The shape of the calls in an array that has `leading` axes in front of them.
std::optional<Shape> CallInArray(const DataFile& file, std::size_t leading,
                                 const SampleSpec& call) {
  const std::span<const std::int64_t> dims = file.values.shape();
  if (file.format != DataFormat::kNpy || dims.size() < leading) return std::nullopt;
  if (std::optional<Shape> shape = FitShape(dims.subspan(leading), call.allowed)) return shape;
  // Axes of 1 may be missing or extra, but such an axis is never taken for that of the calls.
  const Result<Shape> rest = MakeShape(dims.subspan(leading));
  if (!rest.ok() || (leading == 2 && dims[1] == 1)) return std::nullopt;
  if (WithoutOnes(*rest) == WithoutOnes(call.usual)) return call.usual;
  return rest->rank() > 0 && (*rest)[0] == 1 ? FitShape(dims.subspan(leading + 1), call.allowed)
                                             : std::nullopt;
}

// The shape of a call, if each row of a table or an array is one.
std::optional<Shape> CallInRow(const DataFile& file, const SampleSpec& call,
                               const Reading& reading) {
  if (file.format != DataFormat::kCsv) return CallInArray(file, 1, call);
  const std::size_t columns = file.values.shape()[1];
  if (columns == call.usual.size()) return call.usual;
  const auto open = static_cast<int>(std::find(call.allowed.begin(), call.allowed.end(), -1) -
                                     call.allowed.begin());
  if (open == call.usual.rank() || reading.options.input_shape_given) return std::nullopt;
  Shape shape = call.usual;
  shape[open] = static_cast<int>(columns / WithoutAxis(shape, open).size());
  return shape.size() == columns ? std::optional(shape) : std::nullopt;
}

Status SetCalls(Samples& samples, std::int64_t calls, const Shape& call) {
  std::vector<std::int64_t> dims(call.begin(), call.end());
  dims.insert(dims.begin(), calls);
  RONDO_ASSIGN(samples.shape, MakeShape(dims));
  return {};
}

Status FindFirstCalls(Samples& samples, const SampleSpec& call, const Reading& reading) {
  const DataFile& file = samples.file;
  const std::vector<std::int64_t>& dims = file.values.shape();
  const auto size = static_cast<std::int64_t>(call.usual.size());
  if (const std::optional<Shape> shape = CallInArray(file, 2, call))
    return SetCalls(samples, dims[1], *shape);
  const std::optional<Shape> row = CallInRow(file, call, reading);
  if (row && reading.calls > 0) {
    samples.steps = reading.calls;
    return SetCalls(samples, reading.calls, *row);
  }
  if (!row && file.format == DataFormat::kCsv && dims[1] % size == 0)
    return SetCalls(samples, dims[1] / size, call.usual);
  if (file.format == DataFormat::kRaw && reading.calls > 0 && dims[0] % (size * reading.calls) == 0)
    return SetCalls(samples, reading.calls, call.usual);
  return InvalidArgument(
      "the data has shape %s, but with `state` it is [samples, calls, ...], and a call of the "
      "model takes %s%s",
      DimsToString(dims).c_str(), call.allowed.ToString().c_str(),
      row || file.format == DataFormat::kRaw
          ? "; `calls` cuts consecutive calls into samples of so many"
          : "; if that holds a batch, declare its axis in `signature`");
}

Status FindFurtherCalls(Samples& samples, const SampleSpec& call, const Reading& reading,
                        const Samples& first) {
  const DataFile& file = samples.file;
  const std::vector<std::int64_t>& dims = file.values.shape();
  const int calls = first.shape[0];
  if (const std::optional<Shape> shape = CallInArray(file, 2, call); shape && dims[1] == calls)
    return SetCalls(samples, calls, *shape);
  if (file.values.size() == call.usual.size()) {
    samples.shared = true;
    return {};
  }
  const std::optional<Shape> row = CallInRow(file, call, reading);
  if (row && first.steps > 0 && file.values.rows() == first.file.values.rows()) {
    samples.steps = first.steps;
    return SetCalls(samples, calls, *row);
  }
  if (row) {
    samples.shape = *row;
    return {};
  }
  if (file.format != DataFormat::kNpy &&
      file.values.size() == first.size * calls * call.usual.size())
    return SetCalls(samples, calls, call.usual);
  return InvalidArgument(
      "the data has shape %s, but the samples of %s have %d calls, and this input takes %s for "
      "each call, for each sample or for all",
      DimsToString(dims).c_str(), first.file.path.c_str(), calls, call.allowed.ToString().c_str());
}

// Whether the values are whole numbers that name classes, and not rows of `columns` that are all
// one-hot.
Result<bool> AreClassIndices(const StoredArray& values, int columns) {
  bool indices = true;
  bool one_hot = true;
  double row_sum = 0;
  RONDO_TRY(values.ForEachPart(
      [&](const Elements& part) {
        for (std::size_t i = part.first, end = part.end(); i < end; ++i) {
          indices &= part[i] == std::trunc(part[i]) && part[i] >= -1 && part[i] < columns;
          row_sum = (i % columns == 0 ? 0 : row_sum) + part[i];
          one_hot &= part[i] >= 0 && ((i + 1) % columns != 0 || row_sum == 1);
        }
        return Status();
      },
      columns));
  return indices && !one_hot;
}

// The size of a sample's target, unless there are none, or one for each row of a log.
std::optional<std::size_t> TargetSize(const DataFile& targets, const Samples& input) {
  const std::size_t rows = targets.values.rows();
  if (rows == 0 || (input.steps > 0 && rows == input.file.values.rows())) return std::nullopt;
  return targets.values.size() / (input.steps > 0 ? rows : input.size);
}

}  // namespace

bool HoldsCalls(const DataFile& file, const SampleSpec& call) {
  const std::span<const std::int64_t> dims = file.values.shape();
  return file.format == DataFormat::kNpy && dims.size() >= 2 && dims[1] > 1 &&
         FitShape(dims.subspan(2), call.allowed);
}

Result<Samples> FindCallSamples(DataFile file, const SampleSpec& call, const Reading& reading,
                                const Samples* first) {
  if (file.values.size() == 0 || call.usual.size() == 0)
    return InvalidArgument("%s: there are no samples", file.path.c_str());
  if (reading.stream && !file.gaps.empty())
    return file.RefuseGap(file.gaps[0], "inside a stream, and passing over it would shift time");
  Samples samples{std::move(file), call.usual};
  RONDO_TRY(WithContext(first == nullptr ? FindFirstCalls(samples, call, reading)
                                         : FindFurtherCalls(samples, call, reading, *first),
                        "%s", samples.file.path.c_str()));
  samples.size = samples.file.values.size() / samples.shape.size();
  samples.channels_first = ChannelsFirstOfSound(samples.file, call.usual);
  return samples;
}

Result<bool> TargetsLastCall(const DataFile& targets, const Samples& input, const Shape& output,
                             Loss loss) {
  const std::optional<std::size_t> per_sample = TargetSize(targets, input);
  if (output[0] == 1 || !per_sample) return false;
  const Shape last = WithoutAxis(output, 0);
  const int columns = last.rank() > 0 ? last.back() : 1;
  const auto fits = [&](const Shape& shape) {
    return *per_sample == shape.size() || *per_sample * columns == shape.size();
  };
  if (fits(last) != fits(output)) return fits(last);
  if (!fits(last)) {
    return InvalidArgument(
        "%s has shape %s, but %s has %s of %d calls; a target is %s for every call or %s for the "
        "last, or class indices without the last axis",
        targets.path.c_str(), DimsToString(targets.values.shape()).c_str(), input.file.path.c_str(),
        CountOf(input.size, "sample").c_str(), output[0], output.ToString().c_str(),
        last.ToString().c_str());
  }
  // There are as many calls as columns: a class for each call, or a row for the last.
  if (loss != Loss::kAuto && loss != Loss::kSparseCrossEntropy && loss != Loss::kCrossEntropy)
    return true;
  RONDO_ASSIGN(const bool indices, AreClassIndices(targets.values, columns));
  return !indices;
}

bool GraphTakesLastCall(const DataFile& targets, const Samples& input, const Shape& output,
                        const LossGraph& graph) {
  const std::optional<Shape> for_all = TargetShapeFor(graph, output);
  const std::optional<Shape> for_last = TargetShapeFor(graph, WithoutAxis(output, 0));
  if (!for_all || !for_last) return for_last.has_value();
  const std::optional<std::size_t> per_sample = TargetSize(targets, input);
  return per_sample != for_all->size() && per_sample == for_last->size();
}

}  // namespace rondo
