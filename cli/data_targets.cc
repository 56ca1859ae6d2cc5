#include "cli/data_targets.h"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <cstring>

#include "base/error.h"
#include "base/shape_math.h"
#include "cli/text.h"

namespace rondo::cli {
namespace {

std::size_t Rows(const DataFile& file) {
  return file.values.shape.empty() ? 1 : file.values.shape[0];
}

bool IsZeroOrOne(const Array& values) {
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (values[i] != 0 && values[i] != 1) return false;
  }
  return true;
}

// The place of the 1 in a one-hot row, or -1.
int HotColumn(const Array& values, std::size_t first, int columns) {
  int hot = -1;
  for (int column = 0; column < columns; ++column) {
    const double value = values[first + column];
    if (value == 0) continue;
    if (value != 1 || hot >= 0) return -1;
    hot = column;
  }
  return hot;
}

bool IsOneHot(const Array& values, int columns) {
  for (std::size_t first = 0; first < values.size(); first += columns) {
    if (HotColumn(values, first, columns) < 0) return false;
  }
  return true;
}

// The file as samples that go with the input's, in the shape that the file gives them.
Result<Samples> Align(DataFile file, const Samples& input, const OutputSpec& output) {
  std::vector<std::int64_t> dims = file.values.shape;
  Samples samples{.size = input.size};
  if (LabelsEachRow(file, input)) {
    samples.steps = LabelsEachStep(file, input, output) ? input.steps : 1;
    samples.starts = input.starts;
    dims[0] = static_cast<std::int64_t>(samples.steps);
  } else if (file.format == DataFormat::kRaw && Rows(file) % input.size == 0) {
    dims[0] /= static_cast<std::int64_t>(input.size);
  } else if (!dims.empty() && Rows(file) == input.size) {
    dims[0] = 1;
  } else if (input.size != 1 || file.format != DataFormat::kNpy) {
    std::string rows = input.steps == 0 ? "" : Format(", cut from %zu rows", Rows(input.file));
    if (file.format == DataFormat::kCsv && Rows(file) == input.size + 1)
      rows += "; if the first row is a header, give --header=true";
    return InvalidArgument(
        "%s has %s, but %s has %s%s", file.path.c_str(),
        Counted(Rows(file), file.format == DataFormat::kRaw ? "value" : "target").c_str(),
        input.file.path.c_str(), Counted(input.size, "sample").c_str(), rows.c_str());
  }
  std::erase(dims, 1);
  RONDO_ASSIGN(samples.shape, MakeShape(dims));
  samples.file = std::move(file);
  return samples;
}

template <class T>
void Store(std::span<std::byte> out, std::size_t index, T value) {
  std::memcpy(out.data() + index * sizeof(T), &value, sizeof(T));
}

}  // namespace

bool LabelsEachRow(const DataFile& targets, const Samples& input) {
  return input.steps > 0 && !targets.values.shape.empty() && Rows(targets) == Rows(input.file);
}

bool LabelsEachStep(const DataFile& targets, const Samples& input, const OutputSpec& output) {
  return LabelsEachRow(targets, input) && output.shape.rank() > (output.has_classes() ? 1 : 0) &&
         static_cast<std::size_t>(output.shape[0]) == input.steps;
}

Loss ChooseLoss(const DataFile& targets, const Samples& input, const OutputSpec& natural) {
  const Array& values = targets.values;
  const bool by_row = LabelsEachRow(targets, input);
  const std::size_t per_sample =
      by_row ? values.size() / Rows(targets) *
                   (LabelsEachStep(targets, input, natural) ? input.steps : 1)
             : values.size() /
                   (input.steps > 0 ? std::max<std::size_t>(Rows(targets), 1) : input.size);
  const int columns = natural.shape.rank() > 0 ? natural.shape.back() : 1;
  if (columns > 1 && per_sample * columns == natural.shape.size()) return Loss::kSparseCrossEntropy;
  if (natural.loss == Loss::kBinaryCrossEntropy) return natural.loss;
  if (natural.has_classes()) return Loss::kCrossEntropy;
  if (per_sample != natural.shape.size() || values.size() % columns != 0) return Loss::kMse;
  if (columns > 1 && !by_row && IsOneHot(values, columns)) return Loss::kCrossEntropy;
  // Text has no types, so there whole numbers count as integers.
  const bool integers = !IsReal(values.type) || targets.format == DataFormat::kCsv;
  return integers && IsZeroOrOne(values) ? Loss::kBinaryCrossEntropy : Loss::kMse;
}

Result<Targets> Targets::Match(DataFile file, const Samples& input, const OutputSpec& output,
                               const std::vector<std::string>& classes) {
  RONDO_ASSIGN(Samples samples, Align(std::move(file), input, output));
  const auto has_shape = [&](const Shape& shape) {
    return samples.file.format == DataFormat::kNpy ? samples.shape == WithoutOnes(shape)
                                                   : samples.shape.size() == shape.size();
  };
  const Shape indices =
      output.has_classes() ? WithoutAxis(output.shape, output.shape.rank() - 1) : output.shape;
  const bool indexed = output.has_classes() && has_shape(indices);
  if (!indexed && !has_shape(output.shape)) {
    const std::string or_indices =
        output.has_classes() ? Format(", or %s for class indices", indices.ToString().c_str()) : "";
    return InvalidArgument(
        "%s: the file has shape %s, so a sample's target has shape %s; expected %s%s",
        samples.file.path.c_str(), DimsToString(samples.file.values.shape).c_str(),
        samples.shape.ToString().c_str(), output.shape.ToString().c_str(), or_indices.c_str());
  }
  const int class_count = output.has_classes() ? output.shape.back()
                          : output.loss == Loss::kBinaryCrossEntropy
                              ? std::max<int>(output.shape.rank() > 0 ? output.shape.back() : 1, 2)
                              : 0;
  if (!classes.empty() && std::ssize(classes) != class_count) {
    return InvalidArgument("--classes has %zu names, but the model has %d classes", classes.size(),
                           class_count);
  }
  RONDO_ASSIGN(ClassIndex index,
               ClassIndex::Create(samples.file.looked_up ? std::vector<std::string>() : classes));
  return Targets(std::move(samples), output, std::move(index), indexed);
}

Result<double> Targets::LookUp(std::size_t index) const {
  const double label = samples_.file.values[index];
  if (!classes_.has_numbers()) return label;
  if (const std::optional<int> found = classes_.Find(Format("%.17g", label)))
    return static_cast<double>(*found);
  return samples_.Refuse(index, "is not one of --classes");
}

Result<int> Targets::ClassAt(std::size_t index) const {
  const Array& values = samples_.file.values;
  const int count = output_.shape.back();
  if (!indexed_) {
    if (const int hot = HotColumn(values, index, count); hot >= 0) return hot;
    return samples_.Refuse(
        index, "starts a row that is not one-hot; --loss=cross_entropy takes probabilities");
  }
  RONDO_ASSIGN(const double label, LookUp(index));
  if (label >= 0 && label < count && label == std::trunc(label)) return static_cast<int>(label);
  return samples_.Refuse(index, Format("is not a class from 0 to %d", count - 1));
}

Status Targets::Read(std::size_t sample, int steps, std::span<std::byte> out) const {
  std::fill(out.begin(), out.end(), std::byte{0});
  const std::size_t first = samples_.Offset(sample);
  std::size_t count = output_.shape.size();
  if (steps > 0) count = std::min(count, count / output_.shape[0] * steps);

  if (indexed_ || output_.loss == Loss::kSparseCrossEntropy) {
    const std::size_t columns = output_.shape.back();
    for (std::size_t row = 0; row < count / columns; ++row) {
      RONDO_ASSIGN(const int label, ClassAt(first + (indexed_ ? row : row * columns)));
      if (output_.loss == Loss::kSparseCrossEntropy) {
        Store<std::int32_t>(out, row, label);
      } else {
        Store(out, row * columns + label, 1.0F);
      }
    }
    return {};
  }
  double row_sum = 0;
  const bool probabilities =
      output_.loss == Loss::kCrossEntropy || output_.loss == Loss::kBinaryCrossEntropy;
  // One probability stands for two classes, and so its target may be a label.
  const bool two_classes = output_.loss == Loss::kBinaryCrossEntropy &&
                           (output_.shape.rank() == 0 || output_.shape.back() == 1);
  for (std::size_t i = 0; i < count; ++i) {
    double value = samples_.file.values[first + i];
    if (two_classes) {
      RONDO_ASSIGN(value, LookUp(first + i));
    }
    if (!(std::abs(value) <= FLT_MAX)) return samples_.Refuse(first + i, "is not a finite float32");
    if (probabilities && (value < 0 || value > 1)) {
      return samples_.Refuse(first + i,
                             "is not a probability from 0 to 1, which the cross-entropy needs");
    }
    Store(out, i, static_cast<float>(value));
    if (output_.loss != Loss::kCrossEntropy) continue;
    const std::size_t columns = output_.shape.back();
    row_sum = (i % columns == 0 ? 0 : row_sum) + value;
    if ((i + 1) % columns == 0 && std::abs(row_sum - 1) > 0.05) {
      return samples_.Refuse(
          first + i + 1 - columns,
          Format("starts a row of probabilities that add up to %g, not 1", row_sum));
    }
  }
  return {};
}

}  // namespace rondo::cli
