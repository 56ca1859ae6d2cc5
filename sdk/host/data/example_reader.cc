#include "sdk/host/data/example_reader.h"

#include <algorithm>
#include <bit>
#include <cfloat>
#include <cmath>

#include "base/error.h"
#include "base/shape_math.h"
#include "ops/common/element.h"
#include "ops/op_code.h"
#include "passes/training/logits.h"
#include "sdk/host/data/call_samples.h"
#include "sdk/host/data/sounds.h"
#include "sdk/model_access.h"
#include "sdk/training/training_graph.h"

namespace rondo {
namespace {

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

// Whether the model keeps all of its state itself, so that there is nothing to pair.
bool KeepsItsState(const Model& model) {
  const Result<Signature> signature = model.signature();
  return ModelAccess::GraphOf(model).HasState() && signature.ok() &&
         std::none_of(signature->inputs.begin(), signature->inputs.end(),
                      [](const PortSignature& input) { return input.is_state; });
}

}  // namespace

Status ExampleReader::Open(const Model& model, const std::vector<std::string>& x,
                           const std::vector<std::string>& y, const std::string& lengths,
                           const Reading& reading, const ExampleReader* training) {
  CsvOptions options = reading.TableOptions();
  const bool labels_in_x = y.empty() || (y == x && !options.label_column.empty());
  options.class_count = SoftmaxClasses(model, 0);
  if (!labels_in_x) options.label_column.clear();
  std::vector<ColumnNames> same_as;
  if (training != nullptr) {
    for (const Samples& input : training->inputs_) same_as.push_back(input.file.names);
    outputs_ = training->outputs_;
    validates_ = true;
  }
  RONDO_ASSIGN(std::vector<DataFile> files,
               ReadInputFiles(model, x, options, reading, /*reals=*/true, same_as, labels_in_x));
  if (files[0].is_folder && !labels_in_x) {
    return InvalidArgument(
        "%s: a folder's labels are its sub-folders, so it takes no file of targets",
        files[0].path.c_str());
  }
  if (training != nullptr) RONDO_TRY(CheckRatesAgree(files[0], training->inputs_[0].file));
  RONDO_ASSIGN(std::vector<SampleSpec> specs, SampleSpecsOf(model));
  if (labels_in_x && files[0].labels.shape().empty()) {
    return InvalidArgument(
        "%s: there are no targets; name their file in `%s`, or their column in `label_column`",
        files[0].path.c_str(), training == nullptr ? "y" : "validation_y");
  }
  has_calls_ = training != nullptr
                   ? training->has_calls_
                   : reading.state || (HoldsCalls(files[0], specs[0]) && KeepsItsState(model));
  input_infos_.assign(model.inputs().begin(), model.inputs().end());
  for (std::size_t i = 0; i < files.size(); ++i) {
    SampleSpec& spec = specs[i];
    // The windows of a stream may have any length, which the trainer checks.
    if (reading.stream && !has_calls_ && std::ssize(files[i].values.shape()) > spec.usual.rank() &&
        files[i].format == DataFormat::kNpy) {
      for (int axis = 0; axis < spec.allowed.rank(); ++axis) spec.allowed[axis] = -1;
    }
    const bool quantizes = TakesReals(input_infos_[i]) && IsFloating(files[i].values.type());
    RONDO_ASSIGN(Samples samples, has_calls_ ? FindCallSamples(std::move(files[i]), spec, reading,
                                                               i == 0 ? nullptr : inputs_.data())
                                             : FindSamples(std::move(files[i]), spec, reading));
    inputs_.push_back(std::move(samples));
    inputs_[i].quantizes = quantizes;
  }
  if (labels_in_x) {
    const DataFile& table = inputs_[0].file;
    target_files_.push_back({table.path, table.format, table.labels, {}, /*looked_up=*/true});
    target_outputs_.push_back(0);
  } else {
    RONDO_TRY(OpenTargets(model, y, reading, training));
  }
  if (training != nullptr && target_outputs_ != training->target_outputs_)
    return InvalidArgument("`validation_y` must have targets for the same outputs as `y`");
  if (lengths.empty()) return {};
  RONDO_ASSIGN(lengths_, OpenNumbers(lengths, reading));
  return {};
}

// A file of one number for each sample.
Result<Samples> ExampleReader::OpenNumbers(const std::string& path, const Reading& reading) const {
  RONDO_ASSIGN(DataFile file, ReadDataFile(path, {.header = reading.options.header}, reading));
  RONDO_TRY(CheckGapsAgree(inputs_[0].file, file));
  return FindSamples(std::move(file), {}, {reading.options, false, reading.notes});
}

Status ExampleReader::OpenWeights(const std::string& path, const Reading& reading) {
  if (path.empty()) return {};
  RONDO_ASSIGN(weights_, OpenNumbers(path, reading));
  return {};
}

// The options that concern labels are for the first file.
Status ExampleReader::OpenTargets(const Model& model, const std::vector<std::string>& y,
                                  const Reading& reading, const ExampleReader* training) {
  CsvOptions options = reading.TableOptions();
  options.columns.clear();
  options.holds_targets = true;
  options.order = inputs_[0].file.names.values;
  for (int i = 0; i < std::ssize(y); ++i) {
    if (y[i].empty()) continue;
    options.class_count = SoftmaxClasses(model, i);
    const std::size_t place = target_files_.size();
    if (training != nullptr && place < training->target_files_.size())
      options.same_as = training->target_files_[place].names;
    RONDO_ASSIGN(DataFile file, ReadDataFile(y[i], options, reading));
    file.looked_up = !file.labels.shape().empty();
    if (file.looked_up) file.values = file.labels;
    RONDO_TRY(CheckGapsAgree(inputs_[0].file, file));
    RONDO_TRY(FitTargetSound(file, inputs_[0].file));
    for (Samples& input : inputs_) SharePauses(input.file, file);
    target_files_.push_back(std::move(file));
    target_outputs_.push_back(i);
    options.label_column.clear();
    options.classes.clear();
  }
  if (target_files_.empty() || y.size() > model.outputs().size()) {
    return InvalidArgument("got %s, but the model has %s",
                           CountOf(target_files_.size(), "target file").c_str(),
                           CountOf(model.outputs().size(), "output").c_str());
  }
  return {};
}

Status ExampleReader::Configure(const Model& model, const Reading& reading,
                                TrainerOptions& options) {
  if (has_calls_ && options.state.empty()) options.state = "auto";
  options.last_call_outputs.clear();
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
                             .stream = options.stream,
                             .state = options.state,
                             .calls = options.calls};
  for (std::size_t i = 0; i < target_files_.size(); ++i) {
    if (given[i] == Loss::kIgnored || given[i] == Loss::kCustom)
      return InvalidArgument("%s: its loss takes no targets", target_files_[i].path.c_str());
    TrainerOptions alone = probe;
    const bool has_graph = given[i] == Loss::kGraph;
    loss_of(alone, target_outputs_[i]) = has_graph ? Loss::kMse : given[i];
    RONDO_ASSIGN(const TrainingGraph graph, BuildTrainingGraph(model, alone));
    OutputSpec output{graph.outputs[0].loss, graph.outputs[0].shape};
    if (has_graph && !options.loss_graphs.empty()) {
      const auto before =
          std::count(given.begin(), given.begin() + static_cast<int>(i), Loss::kGraph);
      alone.loss_graphs = {options.loss_graphs[before % std::ssize(options.loss_graphs)]};
      output.last_call = has_calls_ && GraphTakesLastCall(target_files_[i], inputs_[0],
                                                          output.shape, alone.loss_graphs[0]);
    } else if (has_calls_ && !has_graph && given[i] != Loss::kCtc) {
      RONDO_ASSIGN(output.last_call,
                   TargetsLastCall(target_files_[i], inputs_[0], output.shape, given[i]));
    }
    if (output.last_call) {
      output.shape = WithoutAxis(output.shape, 0);
      options.last_call_outputs.push_back(target_outputs_[i]);
    }
    if (has_graph) {
      loss_of(alone, target_outputs_[i]) = output.loss = Loss::kGraph;
      alone.last_call_outputs = options.last_call_outputs;
      RONDO_ASSIGN(const TrainingGraph with_loss, BuildTrainingGraph(model, alone));
      output.shape = with_loss.targets[0].shape;
      output.graph_type = with_loss.targets[0].type;
    }
    if (given[i] == Loss::kAuto) {
      const bool named = i == 0 && !reading.options.classes.empty();
      RONDO_ASSIGN(output.loss, ChooseLoss(target_files_[i], inputs_[0], output, named));
    }
    loss_of(options, target_outputs_[i]) = output.loss;
    outputs_.push_back(output);
  }
  return {};
}

Status ExampleReader::AlignInputs(const Reading& reading, const TrainerOptions& options) {
  // Values that are predicted step by step change all the time, and end no window.
  const bool regression = outputs_[0].is_regression();
  const bool by_step = (regression || has_calls_ || target_files_[0].sound) &&
                       LabelsEachStep(target_files_[0], inputs_[0], outputs_[0]);
  for (std::size_t i = 0; i < inputs_.size(); ++i) {
    Samples& input = inputs_[i];
    const char* path = input.file.path.c_str();
    if (input.steps > 0) {
      const bool labelled = !by_step && LabelsEachRow(target_files_[0], input);
      RONDO_TRY(CutWindows(input, labelled ? target_files_[0].values : StoredArray(), reading));
    }
    if (has_calls_ && i == 0 && input.shape[0] != options.sample_shapes[0][0]) {
      return InvalidArgument(
          "%s: a sample has %s, but a training sample has %d; pad both to one number of calls, "
          "and give each sample's own in `lengths` and `validation_lengths`",
          path, CountOf(input.shape[0], "call").c_str(), options.sample_shapes[0][0]);
    }
    if (WithoutOnes(input.shape) != WithoutOnes(options.sample_shapes[i])) {
      return InvalidArgument("%s: a sample has shape %s, expected %s", path,
                             input.shape.ToString().c_str(),
                             options.sample_shapes[i].ToString().c_str());
    }
    if (!input.shared && input.size != size()) {
      return InvalidArgument("%s has %zu samples, but %s has %zu", path, input.size,
                             inputs_[0].file.path.c_str(), size());
    }
  }
  for (const Samples* numbers : {&lengths_, &weights_}) {
    if (numbers->file.path.empty() || numbers->size == size()) continue;
    return InvalidArgument("%s has %zu %s, but %s has %zu samples", numbers->file.path.c_str(),
                           numbers->size, numbers == &lengths_ ? "lengths" : "weights",
                           inputs_[0].file.path.c_str(), size());
  }
  return {};
}

// Whatever its name, a column that repeats the class of every row is no feature.
Status ExampleReader::RefuseLabelsAmongFeatures() const {
  constexpr std::size_t kFewestRows = 20;  // In fewer, a flag may match by chance.
  const DataFile& table = inputs_[0].file;
  const std::size_t rows = table.values.rows();
  const std::size_t columns = table.values.size() / rows;
  if (table.format != DataFormat::kCsv || outputs_[0].is_regression() || rows < kFewestRows ||
      columns < 2 || target_files_[0].values.size() != rows)
    return {};
  RONDO_ASSIGN(const Elements values, table.values.Read(0, rows * columns));
  RONDO_ASSIGN(const Elements labels, target_files_[0].values.Read(0, rows));
  for (std::size_t column = 0; column < columns; ++column) {
    std::size_t row = 0;
    bool varies = false;
    for (; row < rows && values[row * columns + column] == labels[row]; ++row)
      varies |= labels[row] != labels[0];
    if (row < rows || !varies) continue;
    return InvalidArgument(
        "%s: feature %zu equals the label in every row; set `columns` to those that the model "
        "takes",
        table.path.c_str(), column + 1);
  }
  return {};
}

Status ExampleReader::Check(const Reading& reading, const TrainerOptions& options,
                            DataDigest& digest) {
  RONDO_TRY(AlignInputs(reading, options));
  if (reading.options.columns.empty()) RONDO_TRY(RefuseLabelsAmongFeatures());
  for (std::size_t i = 0; i < target_files_.size(); ++i) {
    RONDO_ASSIGN(Targets targets,
                 Targets::Match(target_files_[i], inputs_[0], outputs_[i],
                                i == 0 ? reading.options.classes : std::vector<std::string>()));
    target_slots_.emplace_back(targets.size() * SizeOf(targets.type()));
    targets_.push_back(std::move(targets));
    censuses_.emplace_back(outputs_[i]);
  }
  for (std::size_t i = 0; i < inputs_.size(); ++i) {
    RONDO_TRY(inputs_[i].file.CheckNumbers(/*allow_infinity=*/false));
    input_slots_.emplace_back(inputs_[i].shape.size() * SizeOf(input_infos_[i].type));
  }

  std::vector<ConstBuffer> inputs(input_slots_.size());
  std::vector<ConstBuffer> targets(target_slots_.size());
  Sample sample{inputs, targets};
  digest.Add(size());
  bool any_weight = false;
  for (std::size_t i = 0; i < size(); ++i) {
    RONDO_TRY(Read(i, sample));
    for (const std::vector<std::byte>& slot : input_slots_) digest.Add(slot);
    for (const std::vector<std::byte>& slot : target_slots_) digest.Add(slot);
    digest.Add(sample.length);
    if (weights_.size > 0) digest.Add(std::bit_cast<std::uint32_t>(sample.weight));
    any_weight |= sample.weight > 0;
    for (std::size_t k = 0; k < censuses_.size(); ++k)
      censuses_[k].Add(target_slots_[k], StepsThatCount(k, sample));
  }
  if (weights_.size > 0 && !any_weight)
    return InvalidArgument("%s: every weight is 0", weights_.file.path.c_str());
  for (std::size_t i = 0; i < censuses_.size(); ++i) {
    const bool settled = validates_ || !reading.options.classes.empty();
    RONDO_TRY(censuses_[i].Check(target_files_[i].path, settled, reading.notes));
  }
  return {};
}

Result<std::vector<float>> ExampleReader::BalancedWeights() const {
  if (censuses_[0].counts().empty())
    return InvalidArgument("balanced `class_weights` need a cross-entropy as `loss`");
  return WeightsFromCounts(censuses_[0].counts());
}

int ExampleReader::max_labels() const {
  std::size_t most = 0;
  for (std::size_t i = 0; i < targets_.size(); ++i) {
    if (outputs_[i].loss == Loss::kCtc) most = std::max(most, targets_[i].size());
  }
  return static_cast<int>(most);
}

void ExampleReader::PadLabels(int size) {
  for (std::size_t i = 0; i < targets_.size(); ++i) {
    targets_[i].PadLabels(size);
    target_slots_[i].resize(targets_[i].size() * SizeOf(targets_[i].type()));
  }
}

Result<float> ExampleReader::WeightOf(std::size_t index) const {
  RONDO_ASSIGN(const Elements part, weights_.file.values.Read(index, 1));
  if (part[index] >= 0 && part[index] <= FLT_MAX) return static_cast<float>(part[index]);
  return weights_.file.Refuse(part, index, "is not a weight, which is finite and not negative");
}

int ExampleReader::StepsThatCount(std::size_t target, const Sample& sample) const {
  const OutputSpec& output = outputs_[target];
  const bool padded = lengths_.size > 0 && !output.last_call && output.loss != Loss::kGraph &&
                      inputs_[0].shape.rank() > 0 && (has_calls_ || output.shape.rank() > 1) &&
                      output.shape[0] == inputs_[0].shape[0];
  return padded ? sample.length : 0;
}

// The trainer knows which axis is time, and checks again.
Result<int> ExampleReader::LengthOf(std::size_t index) const {
  const Shape& shape = inputs_[0].shape;
  const int longest = shape.rank() == 0 ? 1 : *std::max_element(shape.begin(), shape.end());
  RONDO_ASSIGN(const Elements part, lengths_.file.values.Read(index, 1));
  const double length = part[index];
  if (length >= 1 && length <= longest && length == std::trunc(length))
    return static_cast<int>(length);
  return lengths_.file.Refuse(part, index, Format("is not a length from 1 to %d", longest));
}

Status ExampleReader::Read(std::size_t index, Sample& sample) {
  if (lengths_.size > 0) {
    RONDO_ASSIGN(sample.length, LengthOf(index));
  }
  if (weights_.size > 0) {
    RONDO_ASSIGN(sample.weight, WeightOf(index));
  }
  for (std::size_t i = 0; i < inputs_.size(); ++i) {
    const std::size_t count = inputs_[i].shape.size();
    RONDO_TRY(inputs_[i].Read(index * count, input_infos_[i], input_slots_[i]));
    sample.inputs[i] = {input_infos_[i].type, input_slots_[i].data(), count};
  }
  for (std::size_t i = 0; i < targets_.size(); ++i) {
    RONDO_TRY(targets_[i].Read(index, StepsThatCount(i, sample), target_slots_[i]));
    sample.targets[i] = {targets_[i].type(), target_slots_[i].data(), targets_[i].size()};
  }
  return {};
}

}  // namespace rondo
