#include "sdk/training/losses.h"

#include <algorithm>

#include "base/built_ops.h"
#include "ops/loss/losses.h"
#include "sdk/training/labels.h"

namespace rondo {
namespace {

Result<TensorId> AddBuiltInLoss(TrainingGraph& training, const TrainerOptions& options,
                                const LossOutput& output, TensorId values) {
  Graph& graph = training.graph;
  Node node{OpCode::kLoss, {values, kNone, kNone}};
  LossAttributes loss{.samples = training.samples_per_call, .columns = output.columns};
  TensorInfo target{output.name, DType::kFloat32, output.shape};
  if (output.loss == Loss::kCtc) {
    if constexpr (!IsBuilt("CTC_LOSS")) return Unsupported("CTC needs CTC_LOSS among RONDO_OPS");
    if (output.shape.rank() < 2 || WithoutOnes(output.shape).rank() > 2) {
      return InvalidArgument("a sample of it has shape %s, but CTC takes [steps,classes]",
                             output.shape.ToString().c_str());
    }
    if (options.max_labels < 0) return InvalidArgument("`max_labels` must not be negative");
    node.op = OpCode::kCtcLoss;
    target.type = DType::kInt32;
    target.shape = {options.max_labels > 0 ? options.max_labels : output.rows};
    RONDO_TRY(CheckShape(WithAxis(target.shape, 0, loss.samples)));
  } else {
    loss.kind = KindOfLoss(output.loss);
  }
  if (output.loss == Loss::kSparseCrossEntropy) {
    target.type = DType::kInt32;
    target.shape = WithoutAxis(output.shape, output.shape.rank() - 1);
  }
  node.inputs[LossInput::kTargets] = AddTarget(training, std::move(target));
  if (output.rows_per_step > 0) {
    node.inputs[LossInput::kLengths] = graph.main().inputs[training.inputs.size()];
    loss.rows_per_step = output.rows_per_step;
  }
  if (IsCrossEntropy(output.loss)) loss.smoothing = options.label_smoothing;
  if (&output == training.outputs.data() && !options.class_weights.empty()) {
    const auto count = static_cast<int>(options.class_weights.size());
    node.inputs.push_back(graph.AddTensor(MakeConstant({count}, options.class_weights)));
  }
  node.attributes = loss;
  const TensorId losses = graph.AddTensor({.name = output.name, .shape = {loss.samples}});
  node.outputs = {losses};
  graph.main().nodes.push_back(std::move(node));
  return losses;
}

Status CheckLossOptions(const TrainingGraph& training, const TrainerOptions& options) {
  bool any_cross_entropy = false;
  bool any_graph = false;
  for (const LossOutput& output : training.outputs) {
    any_cross_entropy |= IsCrossEntropy(output.loss);
    any_graph |= output.loss == Loss::kGraph;
  }
  if (any_graph == options.loss_graphs.empty())
    return InvalidArgument("`loss_graphs` and such a `loss` go together");
  const LossOutput& first = training.outputs[0];
  const int classes = ClassCount(first.loss, first.columns);
  const auto weights = static_cast<int>(options.class_weights.size());
  if ((options.label_smoothing > 0 && !any_cross_entropy) || (weights > 0 && classes == 0))
    return InvalidArgument("`class_weights` and `label_smoothing` need a cross-entropy as `loss`");
  if (weights == 0 || weights == classes) return {};
  return InvalidArgument("`class_weights` has %d weights, but output '%s' has %d classes", weights,
                         first.name.c_str(), classes);
}

}  // namespace

TensorId AddTarget(TrainingGraph& training, TensorInfo target) {
  Graph& graph = training.graph;
  const int size = training.samples_per_call * static_cast<int>(target.shape.size());
  const TensorId id = graph.AddTensor({.name = target.name, .type = target.type, .shape = {size}});
  graph.main().inputs.insert(graph.main().inputs.begin() + graph.input_count(), id);
  training.targets.push_back(std::move(target));
  return id;
}

Status AddLosses(TrainingGraph& training, const TrainerOptions& options) {
  RONDO_TRY(CheckLossOptions(training, options));
  Graph& graph = training.graph;
  if (training.has_logits()) {
    const TensorId logits = graph.main().outputs[0];
    graph.main().outputs.insert(graph.main().outputs.begin() + graph.output_count(), logits);
  }
  for (std::size_t i = 0; i < training.outputs.size(); ++i) {
    LossOutput& output = training.outputs[i];
    if (output.loss == Loss::kCustom) continue;
    output.target = static_cast<int>(training.targets.size());
    const TensorId values = graph.main().outputs[i];
    const std::vector<LossGraph>& graphs = options.loss_graphs;
    const Result<TensorId> losses =
        output.loss == Loss::kGraph
            ? LossGraphAccess::ImplOf(graphs[0]).add(graphs, training, output, values)
            : AddBuiltInLoss(training, options, output, values);
    RONDO_TRY(WithContext(losses.status(), "output '%s'", output.name.c_str()));
    graph.main().outputs[i] = *losses;
  }
  return {};
}

}  // namespace rondo
