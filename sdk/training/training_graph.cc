#include "sdk/training/training_graph.h"

#include "base/built_ops.h"
#include "ops/emitter.h"
#include "ops/linear/low_rank.h"
#include "ops/registry.h"
#include "passes/canonical/narrow_weights.h"
#include "passes/signature/signature.h"
#include "passes/state/variables.h"
#include "passes/stream/stream.h"
#include "passes/training/adapters.h"
#include "passes/training/dropout.h"
#include "passes/training/lengths.h"
#include "passes/training/logits.h"
#include "sdk/model_access.h"
#include "sdk/training/across_calls.h"
#include "sdk/training/losses.h"
#include "sdk/training/sample_layout.h"
#include "sdk/training/teacher.h"
#include "sdk/training/trainable.h"

namespace rondo {
namespace {

Result<Loss> ResolveLoss(const Graph& graph, int output, const TrainerOptions& options) {
  const bool listed = output > 0 && output <= std::ssize(options.further_losses);
  const Loss loss = output == 0 ? options.loss
                    : listed    ? options.further_losses[output - 1]
                                : Loss::kIgnored;
  if (loss > Loss::kGraph)
    return InvalidArgument("there is no loss number %d", static_cast<int>(loss));
  if (loss != Loss::kAuto) return loss;
  const std::optional<OpCode> activation = FinalActivation(graph, graph.main().outputs[output]);
  if (!activation) return Loss::kMse;
  return activation == OpCode::kSoftmax ? Loss::kSparseCrossEntropy : Loss::kBinaryCrossEntropy;
}

// The float32 tensor that the loss takes.
Result<TensorId> ValuesForLoss(Graph& graph, TensorId id, Loss loss, bool custom_logits) {
  if (IsCrossEntropy(loss) || loss == Loss::kCtc || (loss == Loss::kCustom && custom_logits)) {
    RONDO_ASSIGN(id, LogitsOf(graph, id));
  }
  const Tensor tensor = graph.tensors[id];
  if (tensor.type == DType::kFloat32) return id;
  if (tensor.quantization == nullptr && tensor.type != DType::kFloat16 &&
      tensor.type != DType::kBFloat16) {
    return Unsupported("it is %s, but a loss needs real numbers", NameOf(tensor.type));
  }
  // No gradient passes a rounding to 16 bits, so training takes the values before it.
  for (const Node& node : graph.main().nodes) {
    if (IsBuilt("CAST") && !graph.parameters.empty() && node.op == OpCode::kCast &&
        node.outputs[0] == id && graph.tensors[node.inputs[0]].type == DType::kFloat32)
      return node.inputs[0];
  }
  const TensorId real = graph.AddTensor({.name = tensor.name, .shape = tensor.shape});
  graph.main().nodes.push_back({OpCode::kDequantize, {id}, {real}});
  return real;
}

// The passes for streams and lengths take a tenth of a firmware's flash, and emit VIEW nodes.
constexpr bool kHasSequences = IsBuilt("VIEW");

// What the transforms work on.
struct Draft {
  const TrainerOptions& options;
  TrainingGraph training;
  Graph canonical;
  AcrossCalls calls;
  Signature signature;
  TensorId dropout_key = kNone;
};

// Makes the training graph: that of one call, or of one window of a stream.
Status SpecializeForSamples(Draft& draft) {
  auto& [options, training, canonical, calls, signature, dropout_key] = draft;
  const bool stream = kHasSequences && options.stream;
  RONDO_ASSIGN(calls, AcrossCalls::Start(canonical, options, training.model));
  training.calls_id = calls.id();
  if (std::optional<Graph> narrow = WithNarrowWeights(canonical)) canonical = *std::move(narrow);

  RONDO_ASSIGN(signature, SignatureOf(canonical, /*pair_states=*/kHasSequences || kHasScans));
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
  return {};
}

// Replaces the graph's outputs by what the losses take.
Status ChooseOutputs(Draft& draft) {
  Graph& graph = draft.training.graph;
  const auto given = static_cast<int>(draft.options.further_losses.size()) + 1;
  if (given > graph.output_count()) {
    return InvalidArgument("got %d losses, but the model has %d outputs", given,
                           graph.output_count());
  }
  std::vector<TensorId> outputs;
  for (int i = 0; i < graph.output_count(); ++i) {
    RONDO_ASSIGN(const Loss loss, ResolveLoss(graph, i, draft.options));
    if (loss == Loss::kIgnored) continue;
    const std::string& name = draft.canonical.file.outputs[i].name;
    const Result<TensorId> id =
        ValuesForLoss(graph, graph.main().outputs[i], loss, draft.options.custom_logits);
    RONDO_TRY(WithContext(id.status(), "output '%s'", name.c_str()));
    outputs.push_back(*id);
    draft.training.outputs.push_back({i, loss, name});
  }
  if (outputs.empty()) return InvalidArgument("no output has a loss");
  outputs.insert(outputs.end(), graph.main().outputs.begin() + graph.output_count(),
                 graph.main().outputs.end());
  graph.main().outputs = std::move(outputs);
  RemoveDeadNodes(graph);
  return {};
}

// Puts the samples first, and takes each through all of its calls.
Status ArrangeSamples(Draft& draft) {
  TrainingGraph& training = draft.training;
  std::vector<int> model_outputs;
  for (const LossOutput& output : training.outputs) model_outputs.push_back(output.model_output);
  RONDO_ASSIGN(std::vector<Shape> shapes,
               PutSamplesFirst(training.graph, draft.signature, model_outputs));
  RONDO_TRY(draft.calls.Wrap(training.graph, model_outputs, shapes));
  for (std::size_t i = 0; i < shapes.size(); ++i) {
    LossOutput& output = training.outputs[i];
    const Shape& shape = output.shape = shapes[i];
    if (shape.size() == 0) return Unsupported("output '%s' is empty", output.name.c_str());
    output.columns = HasClassAxis(output.loss) && shape.rank() > 0 ? shape.back() : 1;
    output.rows = static_cast<int>(shape.size()) / output.columns;
    if (HasClassAxis(output.loss) && output.columns < 2) {
      return InvalidArgument(
          "output '%s' has one class, whose cross-entropy is always 0; use the binary "
          "cross-entropy",
          output.name.c_str());
    }
  }
  return {};
}

Status TakeLengths(Draft& draft) {
  auto& [options, training, canonical, calls, signature, dropout_key] = draft;
  if (!kHasSequences || !options.variable_lengths) return {};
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

Status TakeDropout(Draft& draft) {
  if (draft.options.dropout == 0 || draft.training.graph.parameters.empty()) return {};
  if constexpr (!IsBuilt("DROPOUT")) return Unsupported("`dropout` needs DROPOUT among RONDO_OPS");
  draft.dropout_key = AddDropout(draft.training.graph, draft.options.dropout);
  draft.training.has_dropout = draft.dropout_key != kNone;
  return {};
}

Status TakeAdapters(Draft& draft) {
  if (draft.options.rank == 0) return {};
  if constexpr (!kHasAdapters) return Unsupported("`rank` needs LOW_RANK among RONDO_OPS");
  draft.training.adapted =
      AddAdapters(draft.training.graph, draft.options.rank, draft.options.seed);
  return {};
}

Status TakeLosses(Draft& draft) {
  Graph& graph = draft.training.graph;
  const TensorId values = graph.main().outputs[0];
  RONDO_TRY(AddLosses(draft.training, draft.options));
  if (IsBuilt("DROPOUT") && draft.training.has_dropout)
    graph.main().inputs.insert(graph.main().inputs.begin() + graph.input_count(),
                               draft.dropout_key);
  if (!draft.options.teacher) return {};
  return TeacherAccess::ImplOf(*draft.options.teacher).add(draft.training, draft.options, values);
}

// With nothing to train, the graph is a runner's with the losses at its end.
Status OptimizeIfFrozen(Draft& draft) {
  const InferencePass optimize = ModelAccess::PassOf(draft.training.model);
  Graph& graph = draft.training.graph;
  return optimize != nullptr && graph.parameters.empty() ? optimize(graph) : Status();
}

constexpr Status (*kTransforms[])(Draft& draft) = {
    SpecializeForSamples, ChooseOutputs, ArrangeSamples, TakeLengths,
    TakeDropout,          TakeAdapters,  TakeLosses,     OptimizeIfFrozen};

}  // namespace

Result<TrainingGraph> BuildTrainingGraph(const Model& model, const TrainerOptions& options) {
  if (!kHasSequences && (options.stream || options.variable_lengths))
    return Unsupported("`stream` and `variable_lengths` need VIEW among RONDO_OPS");
  RONDO_ASSIGN(Trainable selected,
               SelectTrainable(model, options.trainable, options.add_biases, options.freeze));
  Draft draft{options,
              {std::move(selected.model), std::move(selected.constants)},
              std::move(selected.graph)};
  for (const auto transform : kTransforms) RONDO_TRY(transform(draft));
  return std::move(draft.training);
}

std::vector<float> MergedWeights(const TrainingGraph& training, std::span<const TensorInfo> infos,
                                 std::span<const float> weights) {
  const TensorInfo* info = infos.data();
  const auto take = [&] {
    const std::span<const float> values = weights.first(info++->shape.size());
    weights = weights.subspan(values.size());
    return values;
  };
  std::vector<float> merged;
  for (const Bytes& frozen : training.adapted) {
    const std::span<const float> values =
        frozen.size() == 0 ? take()
                           : std::span(reinterpret_cast<const float*>(frozen.data()),
                                       frozen.size() / sizeof(float));
    merged.insert(merged.end(), values.begin(), values.end());
    if (frozen.size() == 0) continue;
    const int rank = info->shape[0];
    const std::span<const float> down = take();
    MergeAdapter(down, take(), rank, std::span(merged).last(values.size()));
  }
  return merged;
}

}  // namespace rondo
