#include "sdk/training/adapt_setup.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/shape_math.h"
#include "ops/traits.h"
#include "passes/canonical/master_weights.h"
#include "sdk/model_access.h"
#include "sdk/training/options.h"

namespace rondo {
namespace {

// Adam moves each weight by about its rate, so that is a share of the weights' mean size.
constexpr float kClassifierRate = 0.025F;
constexpr float kOtherRate = 0.01F;
// An adapter starts from nothing, and has fewer ways to get anywhere.
constexpr float kAdapterBoost = 2;
// Once a classifier's gradient is shorter than about this, its steps shrink with it. Adam would
// otherwise go on moving a model that has its examples right.
constexpr float kSettledGradient = 0.2F;
// A last layer that reads fewer units has none to spare, and gets less.
constexpr float kAdaptDropout = 0.4F;
constexpr int kUnitsForDropout = 32;

// What says what a sample is, what may change and in what memory.
TrainerOptions TaskPartOf(const TrainerOptions& given) {
  return {.loss = given.loss,
          .trainable = given.trainable,
          .add_biases = given.add_biases,
          .further_losses = given.further_losses,
          .sample_shapes = given.sample_shapes,
          .variable_lengths = given.variable_lengths,
          .state = given.state,
          .calls = given.calls,
          .last_call_outputs = given.last_call_outputs,
          .memory_budget = given.memory_budget,
          .arena = given.arena,
          .workers = given.workers,
          .freeze = given.freeze,
          .max_labels = given.max_labels,
          .loss_graphs = given.loss_graphs,
          .rank = given.rank};
}

// Of the layers' matrices and filters, or 0 without any.
Result<float> MeanWeightSize(const Graph& graph) {
  double sum = 0;
  std::size_t count = 0;
  for (const Parameter& parameter : graph.parameters) {
    if (WithoutOnes(graph.tensors[parameter.tensor].shape).rank() < 2) continue;
    RONDO_ASSIGN(const Tensor wide, Widened(graph.tensors[parameter.tensor]));
    for (const float value : wide.values<float>()) sum += std::abs(value);
    count += wide.shape.size();
  }
  return count > 0 ? static_cast<float>(sum / static_cast<double>(count)) : 0;
}

float DropoutFor(const Model& model) {
  int units = kUnitsForDropout;
  for (const TensorInfo& parameter : model.parameters()) {
    if (parameter.shape.rank() == 2) units = std::min(parameter.shape[1], kUnitsForDropout);
  }
  return kAdaptDropout * static_cast<float>(units) / kUnitsForDropout;
}

// Whether the first input picks rows of a table, before any layer has seen it.
bool HoldsSymbols(const Graph& graph) {
  std::vector<bool> derived(graph.tensors.size());
  derived[graph.main().inputs[0]] = true;
  const auto is_derived = [&](TensorId id) { return id != kNone && derived[id]; };
  for (const Node& node : graph.main().nodes) {
    if (node.op == OpCode::kGather && is_derived(node.input(1))) return true;
    if (KindOf(node.op) != OpKind::kElementwise && !OnlyMoves(KindOf(node.op))) continue;
    for (const TensorId id : node.outputs) {
      if (id != kNone)
        derived[id] = std::any_of(node.inputs.begin(), node.inputs.end(), is_derived);
    }
  }
  return false;
}

Result<adapt::Series> SeriesOf(const TrainingGraph& training, bool over_calls) {
  using Series = adapt::Series;
  const TensorInfo& input = training.inputs[0];
  Series series{.kind = Series::kSymbols, .element_bytes = static_cast<int>(SizeOf(input.type))};
  if (!HoldsSymbols(ModelAccess::GraphOf(training.model))) {
    if (input.type == DType::kFloat32) series.kind = Series::kFloat32;
    if (input.type == DType::kInt8) series.kind = Series::kInt8;
    if (input.type == DType::kUInt8) series.kind = Series::kUInt8;
    if (input.type == DType::kInt16) series.kind = Series::kInt16;
  }
  RONDO_ASSIGN(const Signature signature, training.model.signature());
  const PortSignature& port = signature.inputs[0];
  const bool follows_batch = port.batch_axis >= 0 && port.batch_axis < port.time_axis;
  const int time = over_calls ? 0 : port.time_axis - (follows_batch ? 1 : 0);
  if (time >= 0 && time < input.shape.rank()) {
    series.outer = Product(input.shape, 0, time);
    series.steps = input.shape[time];
  }
  series.inner = static_cast<int>(input.shape.size()) / std::max(series.outer * series.steps, 1);
  return series;
}

// A sigmoid for each of several labels makes no one choice among classes.
adapt::Labels LabelsOf(const TrainingGraph& training) {
  const LossOutput& output = training.outputs[0];
  if (training.outputs.size() > 1) return adapt::Labels::kNone;
  if (output.loss == Loss::kSparseCrossEntropy) return adapt::Labels::kIndices;
  if (output.loss == Loss::kCrossEntropy) return adapt::Labels::kRows;
  const bool is_single = output.shape.rank() == 0 || output.shape.back() == 1;
  return output.loss == Loss::kBinaryCrossEntropy && is_single ? adapt::Labels::kBinary
                                                               : adapt::Labels::kNone;
}

// The last layer is the last with a row for each class.
void FindNewRows(const Graph& graph, adapt::Task& task) {
  const int classes = task.classes;
  const auto has_rows = [&](const Parameter& parameter) {
    const Shape shape = WithoutOnes(graph.tensors[parameter.tensor].shape);
    return shape.rank() > 0 && shape[0] == classes && !parameter.name.ends_with("/down");
  };
  const auto last = std::find_if(graph.parameters.rbegin(), graph.parameters.rend(), has_rows);
  if (last == graph.parameters.rend()) return;
  std::uint32_t end = 0;
  std::size_t found = 0;
  for (const Parameter& parameter : graph.parameters) {
    const auto size = static_cast<std::uint32_t>(graph.tensors[parameter.tensor].shape.size());
    end += size;
    if (parameter.layer != last->layer || found == task.new_rows.size()) continue;
    const std::uint32_t count = has_rows(parameter) ? size / classes * task.new_classes : size;
    task.new_rows[found++] = {end - count, count};
  }
}

}  // namespace

Result<AdaptSetup> SetUpAdaptation(const Model& model, const AdaptOptions& given) {
  if (given.trainer.stream)
    return Unsupported("adapting takes the examples in any order, so they cannot be a `stream`");
  TrainerOptions options = TaskPartOf(given.trainer);
  RONDO_TRY(CheckOptions(options));
  RONDO_ASSIGN(TrainingGraph training, BuildTrainingGraph(model, options));
  if (training.graph.parameters.empty()) return InvalidArgument("no parameter is trainable");
  if (training.inputs.empty()) return Unsupported("the model has no input to take examples");
  if (training.targets.size() < training.outputs.size())
    return Unsupported("adapting judges by the examples' targets, so it takes no custom loss");
  std::size_t weights = 0;
  for (const Parameter& parameter : training.graph.parameters)
    weights += training.graph.tensors[parameter.tensor].shape.size();

  adapt::Task task{.labels = LabelsOf(training), .new_classes = given.new_classes};
  if (given.new_classes > 0 && (!task.classifies() || task.labels == adapt::Labels::kBinary))
    return InvalidArgument("`new_classes` needs a classifier, with one cross-entropy over classes");
  RONDO_ASSIGN(const float size, MeanWeightSize(ModelAccess::GraphOf(model)));
  const float rate = size * (task.classifies() ? kClassifierRate : kOtherRate);
  options.learning_rate =
      (size > 0 ? std::clamp(rate, 1e-4F, 3e-2F) : 1e-3F) * (options.rank > 0 ? kAdapterBoost : 1);
  options.batch_size = adapt::kBatch;
  options.schedule.decay = Decay::kLinear;
  options.seed = given.seed;
  RONDO_ASSIGN(task.series, SeriesOf(training, !options.state.empty()));
  if (task.classifies()) {
    const LossOutput& output = training.outputs[0];
    task.rows = output.rows;
    task.rows_per_step = output.rows_per_step;
    task.classes = ClassCount(output.loss, output.columns);
    if (task.new_classes > 0) FindNewRows(training.graph, task);
    options.loss = Loss::kCustom;
    options.custom_logits = true;
    options.dropout = DropoutFor(model);
    options.epsilon = kSettledGradient / std::sqrt(static_cast<float>(weights));
  }
  training.graph = {};
  return AdaptSetup{model, std::move(options), task, std::move(training)};
}

}  // namespace rondo
