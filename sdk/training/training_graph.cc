#include "sdk/training/training_graph.h"

#include "base/built_ops.h"
#include "ops/emitter.h"
#include "ops/registry.h"
#include "passes/canonical/narrow_weights.h"
#include "passes/signature/signature.h"
#include "passes/state/variables.h"
#include "passes/stream/stream.h"
#include "passes/training/lengths.h"
#include "passes/training/logits.h"
#include "sdk/model_access.h"
#include "sdk/training/across_calls.h"
#include "sdk/training/sample_layout.h"
#include "sdk/training/trainable.h"

namespace rondo {
namespace {

Result<Loss> ResolveLoss(const Graph& graph, int output, const TrainerOptions& options) {
  const bool listed = output > 0 && output <= std::ssize(options.further_losses);
  const Loss loss = output == 0 ? options.loss
                    : listed    ? options.further_losses[output - 1]
                                : Loss::kIgnored;
  if (loss > Loss::kMae)
    return InvalidArgument("there is no loss number %d", static_cast<int>(loss));
  if (loss != Loss::kAuto) return loss;
  const std::optional<OpCode> activation = FinalActivation(graph, graph.main().outputs[output]);
  if (!activation) return Loss::kMse;
  return activation == OpCode::kSoftmax ? Loss::kSparseCrossEntropy : Loss::kBinaryCrossEntropy;
}

// The float32 tensor that the loss takes.
Result<TensorId> LossInput(Graph& graph, TensorId id, Loss loss) {
  if (loss == Loss::kSparseCrossEntropy || loss == Loss::kCrossEntropy ||
      loss == Loss::kBinaryCrossEntropy) {
    RONDO_ASSIGN(id, LogitsOf(graph, id));
  }
  const Tensor tensor = graph.tensors[id];
  if (tensor.type == DType::kFloat32) return id;
  if (tensor.quantization == nullptr && tensor.type != DType::kFloat16 &&
      tensor.type != DType::kBFloat16) {
    return Unsupported("it is %s, but a loss needs real numbers", NameOf(tensor.type));
  }
  const TensorId real = graph.AddTensor({.name = tensor.name, .shape = tensor.shape});
  graph.main().nodes.push_back({OpCode::kDequantize, {id}, {real}});
  return real;
}

// Replaces the graph's outputs by what the losses take.
Status ChooseOutputs(TrainingGraph& training, const TrainerOptions& options,
                     const Signature& signature, const AcrossCalls& calls) {
  Graph& graph = training.graph;
  if (std::ssize(options.further_losses) >= graph.output_count()) {
    return InvalidArgument("got %d losses, but the model has %d outputs",
                           static_cast<int>(options.further_losses.size()) + 1,
                           graph.output_count());
  }
  std::vector<TensorId> outputs;
  std::vector<int> model_outputs;
  for (int i = 0; i < graph.output_count(); ++i) {
    RONDO_ASSIGN(const Loss loss, ResolveLoss(graph, i, options));
    if (loss == Loss::kIgnored) continue;
    const Result<TensorId> id = LossInput(graph, graph.main().outputs[i], loss);
    RONDO_TRY(WithContext(id.status(), "output '%s'", graph.file.outputs[i].name.c_str()));
    outputs.push_back(*id);
    model_outputs.push_back(i);
    training.outputs.push_back({i, loss});
  }
  if (outputs.empty()) return InvalidArgument("no output has a loss");
  outputs.insert(outputs.end(), graph.main().outputs.begin() + graph.output_count(),
                 graph.main().outputs.end());
  graph.main().outputs = std::move(outputs);
  RemoveDeadNodes(graph);

  RONDO_ASSIGN(std::vector<Shape> shapes, PutSamplesFirst(graph, signature, model_outputs));
  RONDO_TRY(calls.Wrap(graph, model_outputs, shapes));
  for (std::size_t i = 0; i < shapes.size(); ++i) {
    LossOutput& output = training.outputs[i];
    TensorInfo target{graph.file.outputs[output.model_output].name, DType::kFloat32, shapes[i]};
    if (target.shape.size() == 0) return Unsupported("output '%s' is empty", target.name.c_str());
    const bool has_classes =
        output.loss == Loss::kSparseCrossEntropy || output.loss == Loss::kCrossEntropy;
    output.columns = has_classes && target.shape.rank() > 0 ? target.shape.back() : 1;
    output.rows = static_cast<int>(target.shape.size()) / output.columns;
    if (has_classes && output.columns < 2) {
      return InvalidArgument(
          "output '%s' has one class, whose cross-entropy is always 0; use the binary "
          "cross-entropy",
          target.name.c_str());
    }
    if (output.loss == Loss::kCustom) continue;
    if (output.loss == Loss::kSparseCrossEntropy) {
      target.type = DType::kInt32;
      target.shape = WithoutAxis(target.shape, target.shape.rank() - 1);
    }
    output.target = static_cast<int>(training.targets.size());
    training.targets.push_back(std::move(target));
  }
  return {};
}

Status TakeLengths(TrainingGraph& training, const Signature& signature, const AcrossCalls& calls) {
  if (calls.count() > 0) {
    training.max_length = calls.count();
    for (LossOutput& output : training.outputs)
      output.rows_per_step =
          calls.IsLastOnly(output.model_output) ? 0 : output.rows / calls.count();
    return {};
  }
  std::vector<int> time_axes;
  for (const PortSignature& input : signature.inputs) {
    // A fixed batch has been moved to the front.
    const bool passed = signature.samples_per_call > 1 && input.time_axis >= 0 &&
                        input.time_axis < input.batch_axis;
    time_axes.push_back(input.time_axis + (passed ? 1 : 0));
  }
  RONDO_ASSIGN(const LengthsInfo info,
               AddLengths(training.graph, training.samples_per_call, time_axes));
  training.max_length = info.steps;
  for (std::size_t i = 0; i < training.outputs.size(); ++i) {
    LossOutput& output = training.outputs[i];
    if (info.step_sizes[i] % output.columns != 0)
      return Unsupported("the classes of output %d are its steps", output.model_output);
    output.rows_per_step = info.step_sizes[i] / output.columns;
  }
  return {};
}

}  // namespace

Result<TrainingGraph> BuildTrainingGraph(const Model& model, const TrainerOptions& options) {
  // The passes for these take a tenth of a firmware's flash, and emit VIEW nodes.
  constexpr bool kHasSequences = IsBuilt("VIEW");
  if (!kHasSequences && (options.stream || options.variable_lengths))
    return Unsupported("`stream` and `variable_lengths` need VIEW among RONDO_OPS");
  const bool stream = kHasSequences && options.stream;
  RONDO_ASSIGN(Trainable selected, SelectTrainable(model, options.trainable, options.add_biases));
  TrainingGraph training{std::move(selected.model), std::move(selected.constants)};
  Graph& canonical = selected.graph;
  RONDO_ASSIGN(const AcrossCalls calls, AcrossCalls::Start(canonical, options, model));
  training.calls_id = calls.id();
  if (std::optional<Graph> narrow = WithNarrowWeights(canonical)) canonical = *std::move(narrow);

  RONDO_ASSIGN(const Signature signature, SignatureOf(canonical));
  training.samples_per_call = signature.samples_per_call;
  RONDO_ASSIGN(std::vector<Shape> shapes, CallShapes(canonical, signature, calls.call_samples()));
  RONDO_TRY(stream && calls.count() == 0 ? RefuseStateInputs(canonical)
                                         : CheckInputShapes(canonical, shapes));
  for (std::size_t i = 0; i < shapes.size(); ++i) {
    TensorInfo& input = training.inputs.emplace_back(
        InfoOf(canonical.file.inputs[i].name, canonical.tensors[canonical.main().inputs[i]]));
    input.shape = calls.WithCalls(i, WithoutAxis(shapes[i], signature.inputs[i].batch_axis));
    input.dynamic_axes = 0;
  }

  SpecializeOptions specialize{std::move(shapes), training.trainable.parameters, false,
                               /*unroll_loops=*/!training.trainable.parameters.empty()};
  RONDO_ASSIGN(training.graph,
               kHasScans && calls.count() > 0 ? SpecializeCarrying(canonical, std::move(specialize))
               : stream                       ? SpecializeStream(canonical, std::move(specialize))
                        : Specialize(canonical, Float32Ops(), std::move(specialize)));
  if (stream && training.graph.variables.empty()) {
    return Unsupported("cannot train on a stream: the model has no state of its own to carry");
  }
  training.graph.file.outputs = std::move(canonical.file.outputs);
  RONDO_TRY(ChooseOutputs(training, options, signature, calls));
  if (kHasSequences && options.variable_lengths) RONDO_TRY(TakeLengths(training, signature, calls));
  return training;
}

}  // namespace rondo
