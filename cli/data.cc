#include "cli/data.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/shape_math.h"
#include "cli/flags.h"
#include "cli/text.h"
#include "ops/common/element.h"
#include "ops/op_code.h"
#include "passes/training/logits.h"
#include "sdk/model_access.h"
#include "sdk/training/sample_layout.h"
#include "sdk/training/training_graph.h"

namespace rondo::cli {
namespace {

// Infinity can be meant in a single run, as a mask, but never in training.
Status CheckNumbers(const Samples& samples, bool allow_infinity) {
  const Array& values = samples.file.values;
  for (std::size_t i = 0, size = values.size(); i < size; ++i) {
    const double value = values[i];
    if (std::isnan(value) || (std::isinf(value) && !allow_infinity))
      return samples.Refuse(i, "is not a finite number");
  }
  return {};
}

// Real values become the input's codes, as by QUANTIZE. Integers are codes already.
Status QuantizeReals(DataFile& file, const TensorInfo& input) {
  if (!IsFloating(file.values.type)) return {};
  RONDO_TRY(CheckNumbers({file}, /*allow_infinity=*/false));
  std::vector<std::byte> codes(file.values.size() * SizeOf(input.type));
  for (std::size_t i = 0; i < file.values.size(); ++i) {
    StoreReal(codes.data(), input.type, static_cast<std::ptrdiff_t>(i),
              std::round(file.values[i] / input.scale) + input.zero_point);
  }
  file.values = {input.type, file.values.shape, Bytes::Own(std::move(codes))};
  return {};
}

// The flags that choose columns are for the first input. With `reals`, a quantised input takes real
// values too, and a table is read as such.
Result<std::vector<DataFile>> ReadInputFiles(const Model& model, const std::string& list,
                                             CsvOptions options, bool reals = false) {
  const std::vector<std::string> paths = SplitPaths(list);
  if (paths.size() != model.inputs().size()) {
    std::vector<std::string> names;
    for (const TensorInfo& input : model.inputs()) names.push_back(input.name);
    return InvalidArgument("got %s, but the model has %s: %s",
                           Counted(paths.size(), "input file").c_str(),
                           Counted(names.size(), "input").c_str(), QuotedList(names).c_str());
  }
  std::vector<DataFile> files;
  for (std::size_t i = 0; i < paths.size(); ++i) {
    const TensorInfo& input = model.inputs()[i];
    const bool quantizes = reals && input.scale > 0 && SizeOf(input.type) <= 2;
    options.type = quantizes ? DType::kFloat32 : input.type;
    RONDO_ASSIGN(files.emplace_back(), ReadDataFile(paths[i], options));
    if (quantizes) RONDO_TRY(QuantizeReals(files.back(), input));
    options.columns.clear();
    options.label_column.clear();
  }
  return files;
}

SampleSpec SpecOf(const Graph& graph, const SampleLayout& layout, std::size_t input) {
  return {layout.SampleShapes(graph, /*mark_dynamic=*/true)[input],
          layout.SampleShapes(graph)[input]};
}

// Of an output that ends in softmax, so that a table can refuse a label by its line. Otherwise 0.
int SoftmaxClasses(const Model& model, std::size_t output) {
  const Graph& graph = ModelAccess::GraphOf(model);
  if (output >= model.outputs().size() ||
      FinalActivation(graph, graph.main().outputs[output]) != OpCode::kSoftmax)
    return 0;
  const TensorInfo& info = model.outputs()[output];
  const int last = info.shape.rank() - 1;
  return last >= 0 && info.shape[last] > 1 && ((info.dynamic_axes >> last) & 1) == 0
             ? info.shape[last]
             : 0;
}

// The samples as a runner takes them: calls stacked along the leading dimension.
Result<Array> Stack(const Samples& samples, const TensorInfo& info, int batch_axis,
                    int samples_per_call) {
  const Shape call = batch_axis < 0 ? samples.shape : WithAxis(samples.shape, batch_axis, 1);
  const bool leading_is_open = (info.dynamic_axes & 1) != 0 && !FLAGS_stream;
  if (samples.size > 1 && batch_axis != 0 && (samples_per_call > 1 || leading_is_open)) {
    return InvalidArgument(
        "%s: its %zu samples come first, but input '%s' has its batch elsewhere; give a .npy file "
        "in the model's layout, %s",
        samples.file.path.c_str(), samples.size, info.name.c_str(), info.shape.ToString().c_str());
  }
  std::vector<std::int64_t> dims(call.begin(), call.end());
  if (dims.empty()) dims.push_back(1);
  dims[0] *= static_cast<std::int64_t>(samples.size);
  if (samples.steps == 0 && samples.file.values.type == info.type)
    return Array{info.type, dims, samples.file.values.data};

  const std::size_t sample_bytes = samples.shape.size() * SizeOf(info.type);
  std::vector<std::byte> bytes(samples.size * sample_bytes);
  for (std::size_t i = 0; i < samples.size; ++i) {
    RONDO_TRY(samples.Read(i, info.type, std::span(bytes).subspan(i * sample_bytes, sample_bytes)));
  }
  return Array{info.type, dims, Bytes::Own(std::move(bytes))};
}

Result<Array> ToCalls(const Model& model, std::size_t input, DataFile file) {
  const TensorInfo& info = model.inputs()[input];
  RONDO_TRY(CheckNumbers({file}, /*allow_infinity=*/true));
  if (file.format == DataFormat::kNpy &&
      (std::ssize(file.values.shape) == info.shape.rank() || info.shape.rank() == 0)) {
    Result<Array> array = ConvertArray(file.values, info.type);
    RONDO_TRY(WithContext(array.status(), "%s", file.path.c_str()));
    return array;
  }
  const Graph& graph = ModelAccess::GraphOf(model);
  RONDO_ASSIGN(const SampleLayout layout, FindSampleLayout(graph));
  SampleSpec spec = SpecOf(graph, layout, input);
  // Left to itself, a log is one long sample, or with --stream, a step per call.
  if (spec.LeavesStepsOpen(file)) {
    RONDO_ASSIGN(const Shape log, MakeShape(file.values.shape));
    spec.usual[spec.time_axis()] = log[0];
    spec.allowed = spec.usual;
  }
  RONDO_ASSIGN(Samples samples, FindSamples(std::move(file), spec));
  if (samples.steps > 0) {
    if (FLAGS_stream) samples.steps = samples.shape[spec.time_axis()] = 1;
    RONDO_TRY(CutWindows(samples, samples.file.labels));
  }
  return Stack(samples, info, layout.batch_axes[input], layout.samples_per_call);
}

}  // namespace

std::vector<std::string> DataFlags() {
  return {"columns", "label_column", "stride", "classes", "header", "decimal"};
}

Result<std::vector<Array>> ReadInputs(const Model& model, const std::string& paths) {
  RONDO_ASSIGN(const CsvOptions options, CsvOptionsFromFlags());
  RONDO_ASSIGN(std::vector<DataFile> files, ReadInputFiles(model, paths, options));
  std::vector<Array> arrays;
  for (std::size_t i = 0; i < files.size(); ++i) {
    RONDO_ASSIGN(arrays.emplace_back(), ToCalls(model, i, std::move(files[i])));
  }
  return arrays;
}

Result<Examples> Examples::Read(const Model& model, const std::string& x, const std::string& y,
                                const std::string& lengths) {
  RONDO_ASSIGN(const CsvOptions options, CsvOptionsFromFlags());
  const bool labels_in_x = y.empty() || (y == x && !options.label_column.empty());
  CsvOptions for_inputs = options;
  for_inputs.class_count = SoftmaxClasses(model, 0);
  if (!labels_in_x) for_inputs.label_column.clear();
  RONDO_ASSIGN(std::vector<DataFile> files, ReadInputFiles(model, x, for_inputs, /*reals=*/true));

  Examples examples;
  examples.classes_ = options.classes;
  const Graph& graph = ModelAccess::GraphOf(model);
  RONDO_ASSIGN(const SampleLayout layout, FindSampleLayout(graph));
  if (labels_in_x && files[0].labels.shape.empty()) {
    return InvalidArgument(
        "%s: there are no targets; name their file with --%s, or their column with --label_column",
        files[0].path.c_str(), x == FLAGS_x ? "y" : "validation_y");
  }
  for (std::size_t i = 0; i < files.size(); ++i) {
    SampleSpec spec = SpecOf(graph, layout, i);
    // The windows of a stream may have any length, which the trainer checks.
    if (FLAGS_stream && std::ssize(files[i].values.shape) > spec.usual.rank() &&
        files[i].format == DataFormat::kNpy) {
      for (int axis = 0; axis < spec.allowed.rank(); ++axis) spec.allowed[axis] = -1;
    }
    RONDO_ASSIGN(examples.inputs_.emplace_back(), FindSamples(std::move(files[i]), spec));
  }
  if (labels_in_x) {
    const DataFile& table = examples.inputs_[0].file;
    examples.target_files_.push_back(
        {table.path, table.format, table.labels, {}, /*looked_up=*/true});
    examples.target_outputs_.push_back(0);
  } else {
    RONDO_TRY(examples.ReadTargets(model, y, options));
  }
  if (!lengths.empty()) {
    RONDO_ASSIGN(DataFile file, ReadDataFile(lengths, {.header = options.header}));
    RONDO_ASSIGN(examples.lengths_, FindSamples(std::move(file), {}));
  }
  return examples;
}

// The flags that concern labels are for the first file.
Status Examples::ReadTargets(const Model& model, const std::string& y, CsvOptions options) {
  const std::vector<std::string> paths = SplitPaths(y);
  options.columns.clear();
  options.lone_column_is_label = true;
  for (int i = 0; i < std::ssize(paths); ++i) {
    if (paths[i].empty()) continue;
    options.class_count = SoftmaxClasses(model, i);
    RONDO_ASSIGN(DataFile file, ReadDataFile(paths[i], options));
    file.looked_up = !file.labels.shape.empty();
    if (file.looked_up) file.values = std::move(file.labels);
    target_files_.push_back(std::move(file));
    target_outputs_.push_back(i);
    options.label_column.clear();
    options.classes.clear();
  }
  if (target_files_.empty() || paths.size() > model.outputs().size()) {
    return InvalidArgument("got %s, but the model has %s",
                           Counted(target_files_.size(), "target file").c_str(),
                           Counted(model.outputs().size(), "output").c_str());
  }
  return {};
}

Status Examples::Configure(const Model& model, TrainerOptions& options) {
  options.sample_shapes.clear();
  for (const Samples& input : inputs_) options.sample_shapes.push_back(input.shape);
  options.variable_lengths = lengths_.size > 0;

  std::vector<Loss> given = options.further_losses;
  given.insert(given.begin(), options.loss);
  if (given.size() == 1) given.resize(target_files_.size(), options.loss);
  if (given.size() != target_files_.size())
    return InvalidArgument("got %zu losses for %zu target files", given.size(),
                           target_files_.size());
  const auto loss_of = [](TrainerOptions& chosen, int output) -> Loss& {
    return output == 0 ? chosen.loss : chosen.further_losses[output - 1];
  };
  options.loss = Loss::kIgnored;
  options.further_losses.assign(target_outputs_.back(), Loss::kIgnored);

  // The graph for one output alone tells its shape and the loss that its ending suggests.
  const TrainerOptions probe{.loss = Loss::kIgnored,
                             .trainable = "none",
                             .further_losses = options.further_losses,
                             .sample_shapes = options.sample_shapes,
                             .stream = options.stream};
  outputs_.clear();
  for (std::size_t i = 0; i < target_files_.size(); ++i) {
    TrainerOptions alone = probe;
    loss_of(alone, target_outputs_[i]) = given[i];
    RONDO_ASSIGN(const TrainingGraph graph, BuildTrainingGraph(model, alone));
    OutputSpec output{graph.outputs[0].loss, graph.targets[0].shape};
    if (output.loss == Loss::kSparseCrossEntropy) output.shape.push_back(graph.outputs[0].columns);
    if (given[i] == Loss::kAuto) output.loss = ChooseLoss(target_files_[i], inputs_[0], output);
    loss_of(options, target_outputs_[i]) = output.loss;
    outputs_.push_back(output);
  }
  return {};
}

// Cuts any logs into windows, and checks that all inputs have the trainer's shapes and one count.
Status Examples::AlignInputs(const Trainer& trainer) {
  // Values that are predicted step by step change all the time, and end no window.
  const bool regression = outputs_[0].loss == Loss::kMse || outputs_[0].loss == Loss::kMae;
  const bool by_step = regression && LabelsEachStep(target_files_[0], inputs_[0], outputs_[0]);
  for (std::size_t i = 0; i < inputs_.size(); ++i) {
    Samples& input = inputs_[i];
    const char* path = input.file.path.c_str();
    if (input.steps > 0) {
      RONDO_TRY(CutWindows(input, !by_step && LabelsEachRow(target_files_[0], input)
                                      ? target_files_[0].values
                                      : Array{}));
    }
    if (WithoutOnes(input.shape) != WithoutOnes(trainer.inputs()[i].shape)) {
      return InvalidArgument("%s: a sample has shape %s, expected %s", path,
                             input.shape.ToString().c_str(),
                             trainer.inputs()[i].shape.ToString().c_str());
    }
    if (input.size != inputs_[0].size) {
      return InvalidArgument("%s has %zu samples, but %s has %zu", path, input.size,
                             inputs_[0].file.path.c_str(), inputs_[0].size);
    }
  }
  return {};
}

Status Examples::CheckValues() {
  const Samples& first = inputs_[0];
  if (lengths_.size != 0 && lengths_.size != first.size) {
    return InvalidArgument("%s has %zu lengths, but %s has %zu samples", lengths_.file.path.c_str(),
                           lengths_.size, first.file.path.c_str(), first.size);
  }
  // The trainer knows which axis is time, and checks again.
  const int longest =
      first.shape.rank() == 0 ? 1 : *std::max_element(first.shape.begin(), first.shape.end());
  for (std::size_t i = 0; i < lengths_.size; ++i) {
    const double length = lengths_.file.values[i];
    if (!(length >= 1 && length <= longest && length == std::trunc(length)))
      return lengths_.Refuse(i, Format("is not a length from 1 to %d", longest));
  }
  for (const Samples& input : inputs_) RONDO_TRY(CheckNumbers(input, /*allow_infinity=*/false));

  std::vector<ConstBuffer> inputs(input_slots_.size());
  std::vector<ConstBuffer> targets(target_slots_.size());
  Sample sample{inputs, targets};
  const auto add = [&](std::span<const ConstBuffer> buffers) {
    for (const ConstBuffer& buffer : buffers)
      checksum_.Add(
          {static_cast<const std::byte*>(buffer.data), buffer.size * SizeOf(buffer.type)});
  };
  for (std::size_t i = 0; i < first.size; ++i) {
    RONDO_TRY(Read(i, sample));
    add(targets);
    if (i % (first.size / 1000 + 1) == 0) add(inputs);
  }
  return {};
}

Result<DataSet> Examples::For(const Trainer& trainer) {
  if (target_files_.size() != outputs_.size()) {
    return InvalidArgument("got %zu target files, expected %zu", target_files_.size(),
                           outputs_.size());
  }
  RONDO_TRY(AlignInputs(trainer));
  targets_.clear();
  for (std::size_t i = 0; i < target_files_.size(); ++i) {
    RONDO_ASSIGN(Targets targets, Targets::Match(target_files_[i], inputs_[0], outputs_[i],
                                                 i == 0 ? classes_ : std::vector<std::string>()));
    targets_.push_back(std::move(targets));
  }
  const auto slots_for = [](std::span<const TensorInfo> infos) {
    std::vector<Slot> slots;
    for (const TensorInfo& info : infos)
      slots.push_back({info.type, std::vector<std::byte>(info.shape.size() * SizeOf(info.type))});
    return slots;
  };
  input_slots_ = slots_for(trainer.inputs());
  target_slots_ = slots_for(trainer.targets());
  RONDO_TRY(CheckValues());
  return DataSet(inputs_[0].size, static_cast<SampleReader&>(*this));
}

Status Examples::Read(std::size_t index, Sample& sample) {
  if (lengths_.size > 0) sample.length = static_cast<int>(lengths_.file.values[index]);
  for (std::size_t i = 0; i < inputs_.size(); ++i) {
    RONDO_TRY(inputs_[i].Read(index, input_slots_[i].type, input_slots_[i].bytes));
    sample.inputs[i] = input_slots_[i].buffer();
  }
  for (std::size_t i = 0; i < targets_.size(); ++i) {
    const bool padded = lengths_.size > 0 && inputs_[0].shape.rank() > 0 &&
                        outputs_[i].shape.rank() > 1 && outputs_[i].shape[0] == inputs_[0].shape[0];
    RONDO_TRY(targets_[i].Read(index, padded ? sample.length : 0, target_slots_[i].bytes));
    sample.targets[i] = target_slots_[i].buffer();
  }
  return {};
}

}  // namespace rondo::cli
