#include "sdk/host/data/targets.h"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <cstring>
#include <utility>

#include "base/error.h"
#include "base/shape_math.h"
#include "ops/common/element.h"
#include "ops/loss/losses.h"
#include "sdk/host/data/sounds.h"
#include "sdk/training/labels.h"

namespace rondo {
namespace {

// The place of the 1 in a one-hot row, or -1.
int HotColumn(const Elements& values, std::size_t first, int columns) {
  int hot = -1;
  for (int column = 0; column < columns; ++column) {
    const double value = values[first + column];
    if (value == 0) continue;
    if (value != 1 || hot >= 0) return -1;
    hot = column;
  }
  return hot;
}

bool IsUnlabelledRow(const Elements& values, std::size_t first, std::size_t columns) {
  for (std::size_t column = 0; column < columns; ++column) {
    if (values[first + column] != kUnlabelled) return false;
  }
  return true;
}

// What holds for all of a file's values, in rows of some length.
struct TargetForm {
  bool zero_or_one = true;
  bool one_hot = true;
};

Result<TargetForm> FormOf(const StoredArray& values, int columns) {
  TargetForm form;
  const auto visit = [&](const Elements& part) {
    for (std::size_t i = part.first, end = part.end(); i < end && form.zero_or_one; ++i) {
      form.zero_or_one = part[i] == 0 || part[i] == 1;
      if (i % columns == 0 && HotColumn(part, i, columns) < 0) form.one_hot = false;
    }
    return Status();
  };
  RONDO_TRY(values.ForEachPart(visit, columns));
  form.one_hot &= form.zero_or_one;
  return form;
}

// The file as samples that go with the input's, in the shape that the file gives them.
Result<Samples> AlignTargets(DataFile file, const Samples& input, const OutputSpec& output) {
  std::vector<std::int64_t> dims = file.values.shape();
  Samples samples{.size = input.size};
  if (LabelsEachRow(file, input)) {
    samples.steps = LabelsEachStep(file, input, output) ? input.steps : 1;
    samples.windows = input.windows;
    dims[0] = static_cast<std::int64_t>(samples.steps);
  } else if (file.format == DataFormat::kRaw && file.values.rows() % input.size == 0) {
    dims[0] /= static_cast<std::int64_t>(input.size);
  } else if (!dims.empty() && file.values.rows() == input.size) {
    dims[0] = 1;
  } else if (input.size != 1 || file.format != DataFormat::kNpy) {
    std::string rows =
        input.steps == 0 ? "" : Format(", cut from %zu rows", input.file.values.rows());
    if (file.format == DataFormat::kCsv && file.values.rows() == input.size + 1)
      rows += "; if the first row is a header, set `header` to true";
    if (!file.gaps.empty()) rows += Format("; line %zu of the targets is empty", file.gaps[0].line);
    for (const DataFile* table : {&std::as_const(file), &input.file}) {
      if (!table->skipped.empty())
        rows += "; skipped in " + table->path + " as titles or units: line " + table->skipped;
    }
    return InvalidArgument(
        "%s has %s, but %s has %s%s", file.path.c_str(),
        CountOf(file.values.rows(), file.format == DataFormat::kRaw ? "value" : "target").c_str(),
        input.file.path.c_str(), CountOf(input.size, "sample").c_str(), rows.c_str());
  }
  std::erase(dims, 1);
  RONDO_ASSIGN(samples.shape, MakeShape(dims));
  samples.file = std::move(file);
  return samples;
}

template <class T>
void StoreTarget(std::span<std::byte> out, std::size_t index, T value) {
  std::memcpy(out.data() + index * sizeof(T), &value, sizeof(T));
}

}  // namespace

bool LabelsEachRow(const DataFile& targets, const Samples& input) {
  return input.steps > 0 && !targets.values.shape().empty() &&
         targets.values.rows() == input.file.values.rows();
}

bool LabelsEachStep(const DataFile& targets, const Samples& input, const OutputSpec& output) {
  if (targets.sound) return LabelsEachRow(targets, input);
  return LabelsEachRow(targets, input) && output.shape.rank() > (output.has_classes() ? 1 : 0) &&
         static_cast<std::size_t>(output.shape[0]) == input.steps;
}

Result<Loss> ChooseLoss(const DataFile& targets, const Samples& input, const OutputSpec& natural,
                        bool named_classes) {
  const StoredArray& values = targets.values;
  const bool by_row = LabelsEachRow(targets, input);
  const std::size_t per_sample =
      by_row ? values.size() / targets.values.rows() *
                   (LabelsEachStep(targets, input, natural) ? input.steps : 1)
             : values.size() /
                   (input.steps > 0 ? std::max<std::size_t>(targets.values.rows(), 1) : input.size);
  const int columns = natural.shape.rank() > 0 ? natural.shape.back() : 1;
  if (columns > 1 && per_sample * columns == natural.shape.size()) return Loss::kSparseCrossEntropy;
  if (natural.loss == Loss::kBinaryCrossEntropy) return natural.loss;
  if (natural.has_classes()) return Loss::kCrossEntropy;
  if (per_sample != natural.shape.size() || values.size() % columns != 0) return Loss::kMse;
  RONDO_ASSIGN(const TargetForm form, FormOf(values, columns));
  if (columns > 1 && !by_row && form.one_hot) return Loss::kCrossEntropy;
  if (!form.zero_or_one) return Loss::kMse;
  if (named_classes || values.type() == DType::kBool) return Loss::kBinaryCrossEntropy;
  // An array of floats holds amounts. Integers and text do not tell.
  if (IsFloating(values.type()) && targets.format != DataFormat::kCsv) return Loss::kMse;
  return InvalidArgument(
      "%s: the targets are all 0 or 1, and the model ends in no sigmoid, so it may give amounts or "
      "logits; set `loss` to mse for amounts, or to binary_cross_entropy for logits",
      targets.path.c_str());
}

Result<Targets> Targets::Match(DataFile file, const Samples& input, const OutputSpec& output,
                               const std::vector<std::string>& classes) {
  RONDO_ASSIGN(Samples samples, AlignTargets(std::move(file), input, output));
  samples.channels_first = ChannelsFirstOfSound(samples.file, output.shape);
  const auto has_shape = [&](const Shape& shape) {
    return samples.file.format == DataFormat::kNpy ? samples.shape == WithoutOnes(shape)
                                                   : samples.shape.size() == shape.size();
  };
  const Shape indices =
      output.has_classes() ? WithoutAxis(output.shape, output.shape.rank() - 1) : output.shape;
  const bool is_ctc = output.loss == Loss::kCtc;
  const bool indexed = is_ctc || (output.has_classes() && has_shape(indices));
  if (is_ctc && (samples.shape.rank() > 1 || samples.shape.size() == 0)) {
    return InvalidArgument(
        "%s: the file has shape %s, but for an output of %s, CTC takes [samples,labels], padded "
        "with -1",
        samples.file.path.c_str(), DimsToString(samples.file.values.shape()).c_str(),
        output.shape.ToString().c_str());
  }
  if (!indexed && !has_shape(output.shape)) {
    const std::string or_indices =
        output.has_classes() ? Format(", or %s for class indices", indices.ToString().c_str())
        : output.loss == Loss::kGraph ? ", which the loss graph takes"
                                      : "";
    return InvalidArgument(
        "%s: the file has shape %s, so a sample's target has shape %s; expected %s%s",
        samples.file.path.c_str(), DimsToString(samples.file.values.shape()).c_str(),
        samples.shape.ToString().c_str(), output.shape.ToString().c_str(), or_indices.c_str());
  }
  const int class_count = HasClassAxis(output.loss) ? output.shape.back()
                          : output.loss == Loss::kBinaryCrossEntropy
                              ? std::max<int>(output.shape.rank() > 0 ? output.shape.back() : 1, 2)
                              : 0;
  if (!classes.empty() && std::ssize(classes) != class_count) {
    return InvalidArgument("`classes` has %zu names, but the model has %d classes", classes.size(),
                           class_count);
  }
  RONDO_ASSIGN(ClassIndex index,
               ClassIndex::Create(samples.file.looked_up ? std::vector<std::string>() : classes));
  return Targets(std::move(samples), output, std::move(index), indexed);
}

DType Targets::type() const {
  if (output_.loss == Loss::kGraph) return output_.graph_type;
  const bool indices = output_.loss == Loss::kSparseCrossEntropy || output_.loss == Loss::kCtc;
  return indices ? DType::kInt32 : DType::kFloat32;
}

std::size_t Targets::size() const {
  if (output_.loss == Loss::kCtc) return std::max(samples_.shape.size(), padded_labels_);
  return output_.shape.size() /
         (output_.loss == Loss::kSparseCrossEntropy ? output_.shape.back() : 1);
}

Result<double> Targets::LookUp(const Elements& part, std::size_t index) const {
  const double label = part[index];
  if (!classes_.has_numbers()) return label;
  if (const std::optional<int> found = classes_.Find(Format("%.17g", label)))
    return static_cast<double>(*found);
  if (label == kUnlabelled) return label;
  return samples_.file.Refuse(part, index, "is not one of `classes`");
}

Result<int> Targets::ClassAt(const Elements& part, std::size_t index) const {
  const int count = output_.shape.back();
  if (!indexed_) {
    if (const int hot = HotColumn(part, index, count); hot >= 0) return hot;
    if (IsUnlabelledRow(part, index, count)) return kUnlabelled;
    return samples_.file.Refuse(
        part, index,
        "starts a row that is not one-hot; as `loss`, cross_entropy takes probabilities");
  }
  RONDO_ASSIGN(const double label, LookUp(part, index));
  if (label >= kUnlabelled && label < count && label == std::trunc(label))
    return static_cast<int>(label);
  return samples_.file.Refuse(
      part, index,
      Format("is not a class from 0 to %d; `classes` can give the labels their order", count - 1));
}

Status Targets::ReadCtcLabels(const Elements& part, std::size_t sample, int steps,
                              std::span<std::byte> out) const {
  const std::span labels(reinterpret_cast<std::int32_t*>(out.data()), size());
  std::fill(labels.begin(), labels.end(), kUnlabelled);
  for (std::size_t i = 0; i < samples_.shape.size(); ++i) {
    RONDO_ASSIGN(labels[i], ClassAt(part, samples_.Offset(sample) + i));
  }
  const int classes = output_.shape.back();
  if (steps == 0) steps = static_cast<int>(output_.shape.size()) / classes;
  return WithContext(CheckCtcLabels(labels, steps, classes), "%s: sample %zu",
                     samples_.file.path.c_str(), sample);
}

Status Targets::Read(std::size_t sample, int steps, std::span<std::byte> out) const {
  std::fill(out.begin(), out.end(), std::byte{0});
  const std::size_t first = samples_.Offset(sample);
  RONDO_ASSIGN(const Elements part, samples_.file.values.Read(first, samples_.shape.size()));
  if (output_.loss == Loss::kCtc) return ReadCtcLabels(part, sample, steps, out);
  if (output_.loss == Loss::kGraph && type() != DType::kFloat32)
    return WithContext(ConvertElements(part, type(), out), "%s", samples_.file.path.c_str());
  std::size_t count = output_.shape.size();
  if (steps > 0) count = std::min(count, count / output_.shape[0] * steps);
  const std::size_t columns = output_.has_classes() ? output_.shape.back() : 1;

  if (indexed_ || output_.loss == Loss::kSparseCrossEntropy) {
    for (std::size_t row = 0; row < count / columns; ++row) {
      RONDO_ASSIGN(const int label, ClassAt(part, first + (indexed_ ? row : row * columns)));
      if (output_.loss == Loss::kSparseCrossEntropy) {
        StoreTarget<std::int32_t>(out, row, label);
      } else if (label == kUnlabelled) {
        StoreTarget<float>(out, row * columns, kUnlabelled);
      } else {
        StoreTarget(out, row * columns + label, 1.0F);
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
    if (output_.has_classes() && i % columns == 0 && IsUnlabelledRow(part, first + i, columns)) {
      StoreTarget<float>(out, i, kUnlabelled);
      i += columns - 1;
      continue;
    }
    double value = part[first + samples_.channels_first.PlaceOf(i)];
    if (two_classes) {
      RONDO_ASSIGN(value, LookUp(part, first + i));
    }
    if (!(std::abs(value) <= FLT_MAX))
      return samples_.file.Refuse(part, first + i, "is not a finite float32");
    const bool unlabelled = value == kUnlabelled && !output_.has_classes();
    if (probabilities && (value < 0 || value > 1) && !unlabelled) {
      return samples_.file.Refuse(
          part, first + i, "is not a probability from 0 to 1, which the cross-entropy needs");
    }
    StoreTarget(out, i, static_cast<float>(value));
    if (output_.loss != Loss::kCrossEntropy) continue;
    row_sum = (i % columns == 0 ? 0 : row_sum) + value;
    if ((i + 1) % columns == 0 && std::abs(row_sum - 1) > 0.05) {
      return samples_.file.Refuse(
          part, first + i + 1 - columns,
          Format("starts a row of probabilities that add up to %g, not 1", row_sum));
    }
  }
  return {};
}

}  // namespace rondo
