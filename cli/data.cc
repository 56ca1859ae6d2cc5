#include "cli/data.h"

#include <algorithm>

#include "base/error.h"
#include "base/shape_math.h"
#include "cli/text.h"
#include "loaders/npy/npy.h"
#include "sdk/host/files.h"
#include "sdk/model_access.h"
#include "sdk/training/sample_layout.h"

namespace rondo::cli {
namespace {

Result<Array> InFile(Result<Array> array, const std::string& path) {
  if (!array.ok()) return WithContext(array.status(), "%s", path.c_str());
  return array;
}

Result<Array> ReadArray(const std::string& path) {
  RONDO_ASSIGN(const Bytes file, MapFile(path));
  return InFile(ReadNpy(file), path);
}

Result<std::vector<std::string>> InputPaths(const Model& model, const std::string& list) {
  std::vector<std::string> paths = Split(list, ',');
  if (paths.size() == model.inputs().size()) return paths;
  return InvalidArgument("got %zu input files, but the model has %zu inputs", paths.size(),
                         model.inputs().size());
}

Result<Shape> SampleShape(const Array& array) {
  return MakeShape(std::span(array.shape).subspan(1));
}

Shape WithoutOnes(const Shape& shape) {
  Shape result;
  for (const int dim : shape) {
    if (dim != 1) result.push_back(dim);
  }
  return result;
}

bool IsOneHot(const Array& labels, std::size_t columns) {
  for (std::size_t row = 0; row < labels.size(); row += columns) {
    double sum = 0;
    for (std::size_t i = row; i < row + columns; ++i) {
      if (labels[i] != 0 && labels[i] != 1) return false;
      sum += labels[i];
    }
    if (sum != 1) return false;
  }
  return true;
}

// `natural` is what the model's ending suggests, and `output` its shape for one sample.
Loss LossFor(Loss natural, const Shape& output, const Array& labels, std::size_t samples) {
  const std::size_t columns = output.rank() > 0 ? output.back() : 1;
  if (natural == Loss::kBinaryCrossEntropy) return natural;
  if (columns > 1 && labels.size() * columns == samples * output.size())
    return Loss::kSparseCrossEntropy;
  if (natural == Loss::kSparseCrossEntropy) return Loss::kCrossEntropy;
  if (labels.size() != samples * output.size()) return Loss::kMse;
  if (columns > 1 && IsOneHot(labels, columns)) return Loss::kCrossEntropy;
  return IsReal(labels.type) ? Loss::kMse : Loss::kBinaryCrossEntropy;
}

}  // namespace

std::vector<std::string> DataFlags() { return {}; }

Result<std::vector<Array>> ReadInputs(const Model& model, const std::string& paths) {
  RONDO_ASSIGN(const std::vector<std::string> list, InputPaths(model, paths));
  std::vector<Array> arrays;
  for (std::size_t i = 0; i < list.size(); ++i) {
    RONDO_ASSIGN(const Array array, ReadArray(list[i]));
    RONDO_ASSIGN(arrays.emplace_back(),
                 InFile(ConvertArray(array, model.inputs()[i].type), list[i]));
  }
  return arrays;
}

Result<Examples> Examples::Read(const Model& model, const std::string& x, const std::string& y,
                                const std::string& lengths) {
  Examples examples;
  const auto read = [&](const std::string& path) -> Result<File> {
    RONDO_ASSIGN(Array array, ReadArray(path));
    const std::size_t size = array.shape.empty() ? 0 : array.shape[0];
    if (size == 0) return InvalidArgument("%s: has no samples", path.c_str());
    if (examples.size_ != 0 && size != examples.size_) {
      return InvalidArgument("%s: has %zu samples, but %s has %zu", path.c_str(), size,
                             examples.inputs_[0].path.c_str(), examples.size_);
    }
    examples.size_ = size;
    return File{path, std::move(array)};
  };
  RONDO_ASSIGN(const std::vector<std::string> inputs, InputPaths(model, x));
  for (const std::string& path : inputs) {
    RONDO_ASSIGN(File file, read(path));
    examples.inputs_.push_back(std::move(file));
  }
  const std::vector<std::string> targets = Split(y, ',');
  for (int i = 0; i < std::ssize(targets); ++i) {
    if (targets[i].empty()) continue;
    RONDO_ASSIGN(examples.targets_.emplace_back(), read(targets[i]));
    examples.target_outputs_.push_back(i);
  }
  if (examples.targets_.empty() || targets.size() > model.outputs().size()) {
    return InvalidArgument("got %zu target files, but the model has %zu outputs",
                           examples.targets_.size(), model.outputs().size());
  }
  if (!lengths.empty()) {
    RONDO_ASSIGN(const File file, read(lengths));
    examples.lengths_.resize(file.array.size());
    RONDO_TRY(WithContext(ConvertElements(file.array, 0, DType::kInt32,
                                          std::as_writable_bytes(std::span(examples.lengths_))),
                          "%s", lengths.c_str()));
  }
  return examples;
}

Status Examples::Configure(const Model& model, TrainerOptions& options) const {
  const Graph& graph = ModelAccess::GraphOf(model);
  RONDO_ASSIGN(const SampleLayout layout, FindSampleLayout(graph));
  const std::vector<Shape> expected = layout.SampleShapes(graph, /*mark_dynamic=*/true);
  options.sample_shapes.clear();
  for (std::size_t i = 0; i < inputs_.size(); ++i) {
    RONDO_ASSIGN(const Shape shape, SampleShape(inputs_[i].array));
    const bool fits = std::equal(
        shape.begin(), shape.end(), expected[i].begin(), expected[i].end(),
        [&](int dim, int wanted) { return dim == wanted || wanted < 0 || options.stream; });
    if (!fits && WithoutOnes(shape) != WithoutOnes(expected[i])) {
      return InvalidArgument("%s: a sample has shape %s, but the model takes %s",
                             inputs_[i].path.c_str(), shape.ToString().c_str(),
                             expected[i].ToString().c_str());
    }
    options.sample_shapes.push_back(fits ? shape : expected[i]);
  }
  options.variable_lengths = !lengths_.empty();

  std::vector<Loss> given = options.further_losses;
  given.insert(given.begin(), options.loss);
  if (given.size() == 1) given.resize(targets_.size(), options.loss);
  if (given.size() != targets_.size())
    return InvalidArgument("got %zu losses for %zu target files", given.size(), targets_.size());
  const auto loss_of = [](TrainerOptions& chosen, int output) -> Loss& {
    return output == 0 ? chosen.loss : chosen.further_losses[output - 1];
  };
  options.loss = Loss::kIgnored;
  options.further_losses.assign(target_outputs_.back(), Loss::kIgnored);
  const TrainerOptions probe{.loss = Loss::kIgnored,
                             .batch_size = layout.samples_per_call,
                             .trainable = "none",
                             .further_losses = options.further_losses,
                             .sample_shapes = options.sample_shapes,
                             .stream = options.stream};
  for (std::size_t i = 0; i < targets_.size(); ++i) {
    if (given[i] == Loss::kAuto) {
      TrainerOptions alone = probe;
      loss_of(alone, target_outputs_[i]) = Loss::kAuto;
      RONDO_ASSIGN(const Trainer natural, Trainer::Prepare(model, alone));
      Shape output = natural.targets()[0].shape;
      if (natural.loss() == Loss::kSparseCrossEntropy) output.push_back(natural.class_count());
      given[i] = LossFor(natural.loss(), output, targets_[i].array, size_);
    }
    loss_of(options, target_outputs_[i]) = given[i];
  }
  return {};
}

Result<DataSet> Examples::For(const Trainer& trainer) {
  buffers_.clear();
  const auto take = [&](std::vector<File>& files, std::span<const TensorInfo> infos) -> Status {
    for (std::size_t i = 0; i < files.size(); ++i) {
      RONDO_ASSIGN(const Shape shape, SampleShape(files[i].array));
      if (WithoutOnes(shape) != WithoutOnes(infos[i].shape)) {
        return InvalidArgument("%s: a sample has shape %s, expected %s", files[i].path.c_str(),
                               shape.ToString().c_str(), infos[i].shape.ToString().c_str());
      }
      RONDO_ASSIGN(files[i].array,
                   InFile(ConvertArray(files[i].array, infos[i].type), files[i].path));
      buffers_.emplace_back(infos[i].type, files[i].array.data.data(), files[i].array.size());
    }
    return {};
  };
  RONDO_TRY(take(inputs_, trainer.inputs()));
  RONDO_TRY(take(targets_, trainer.targets()));
  const std::span<const ConstBuffer> buffers(buffers_);
  return DataSet(size_, buffers.first(inputs_.size()), buffers.subspan(inputs_.size()), lengths_);
}

}  // namespace rondo::cli
