// A loss that is a model of its own, copied into the training graph once for each sample of a call.

#include "sdk/training/loss_graph.h"

#include <algorithm>

#include "engine/specialize.h"
#include "ops/emitter.h"
#include "ops/registry.h"
#include "sdk/model_access.h"
#include "sdk/training/losses.h"
#include "sdk/training/model_identity.h"
#include "sdk/training/splice.h"

namespace rondo {
namespace {

bool IsDynamicAxis(const TensorInfo& info, int axis) {
  return ((info.dynamic_axes >> axis) & 1) != 0;
}

std::string DeclaredShape(const TensorInfo& info) {
  std::string text;
  for (int axis = 0; axis < info.shape.rank(); ++axis) {
    text += axis == 0 ? "" : ",";
    text += IsDynamicAxis(info, axis) ? "?" : Format("%d", info.shape[axis]);
  }
  return "[" + text + "]";
}

// The shape in which the loss takes a sample: the same but for axes of 1.
std::optional<Shape> FitSample(const TensorInfo& input, const Shape& sample) {
  const auto admits = [&](const Shape& shape) {
    if (shape.rank() != input.shape.rank()) return false;
    for (int axis = 0; axis < shape.rank(); ++axis) {
      if (!IsDynamicAxis(input, axis) && shape[axis] != input.shape[axis]) return false;
    }
    return true;
  };
  if (admits(sample)) return sample;
  for (int axis = 0; axis <= sample.rank() && sample.rank() < Shape::kMaxRank; ++axis) {
    if (admits(WithAxis(sample, axis, 1))) return WithAxis(sample, axis, 1);
  }
  Shape sizes = WithoutOnes(sample);
  Shape shape = input.shape;
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    if (shape[axis] == 1 && !IsDynamicAxis(input, axis)) continue;
    shape[axis] = sizes.rank() > 0 ? sizes.back() : 1;
    sizes = WithoutAxis(sizes, sizes.rank() - 1);
  }
  return sizes.rank() == 0 && admits(shape) ? std::optional(shape) : std::nullopt;
}

// A dynamic axis of the target has the size of the output's axis of the same name, or else of the
// one in the same place.
Shape TargetShape(const Model& loss, const Shape& output) {
  const std::vector<Port>& ports = ModelAccess::GraphOf(loss).file.inputs;
  const std::vector<std::string>& names = ports[0].dim_names;
  Shape shape = loss.inputs()[1].shape;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (!IsDynamicAxis(loss.inputs()[1], axis)) continue;
    const std::string name = ports[1].dim_names.empty() ? "" : ports[1].dim_names[axis];
    const auto namesake = std::find(names.begin(), names.end(), name);
    const int source =
        name.empty() || namesake == names.end() ? axis : static_cast<int>(namesake - names.begin());
    if (source < output.rank()) shape[axis] = output[source];
  }
  return shape;
}

// With no parameters, so that its constants never train.
Result<Graph> SpecializeLoss(const Model& loss, const std::vector<Shape>& shapes) {
  const SpecializeOptions options{.input_shapes = shapes, .unroll_loops = true};
  Result<Graph> graph = Specialize(ModelAccess::GraphOf(loss), Float32Ops(), options);
  const ModelSource* source = ModelAccess::SourceOf(loss);
  if (graph.ok() || source == nullptr) return graph;
  const Result<Model> reloaded = source->LoadAt(shapes);
  if (!reloaded.ok()) return graph;
  return Specialize(ModelAccess::GraphOf(*reloaded), Float32Ops(), options);
}

// So that a node which fails in a run is not taken for one of the model's.
void NameAfterFile(Graph& part, const Model& loss) {
  const std::vector<std::string>& paths = ModelAccess::GraphOf(loss).file.paths;
  const std::string prefix = (paths.empty() ? "loss graph" : paths[0]) + ": ";
  for (Tensor& tensor : part.tensors) {
    if (!tensor.name.empty()) tensor.name.insert(0, prefix);
  }
}

// The part of each sample, of a tensor that holds them back to back.
std::vector<TensorId> SplitSamples(Graph& graph, TensorId id, int samples) {
  if (samples == 1) return {id};
  Emitter emit(graph, graph.main().nodes);
  const Tensor whole = graph.tensors[id];
  const int size = static_cast<int>(whole.shape.size()) / samples;
  Tensor tensor{.name = whole.name, .type = whole.type, .shape = {samples, size}};
  const TensorId rows = graph.AddTensor(tensor);
  emit.Add({OpCode::kReshape, {id, emit.Ints({samples, size})}, {rows}});
  tensor.shape = {size};
  std::vector<TensorId> parts(samples);
  for (TensorId& part : parts) part = graph.AddTensor(tensor);
  emit.Add({OpCode::kUnpack, {rows}, parts, AxisAttributes{0}});
  return parts;
}

// `output` is one of the training graph's own.
Result<const Model*> GraphFor(std::span<const LossGraph> graphs, const TrainingGraph& training,
                              const LossOutput& output) {
  const auto has_graph = [](const LossOutput& other) { return other.loss == Loss::kGraph; };
  const auto all = std::count_if(training.outputs.begin(), training.outputs.end(), has_graph);
  if (graphs.size() != 1 && std::ssize(graphs) != all) {
    return InvalidArgument("got %d `loss_graphs` for %d outputs with such a loss",
                           static_cast<int>(graphs.size()), static_cast<int>(all));
  }
  const auto before = std::count_if(training.outputs.data(), &output, has_graph);
  return &LossGraphAccess::ImplOf(graphs[before % std::ssize(graphs)]).model;
}

Result<TensorId> AddLossGraph(std::span<const LossGraph> graphs, TrainingGraph& training,
                              const LossOutput& output, TensorId values) {
  RONDO_ASSIGN(const Model* const chosen, GraphFor(graphs, training, output));
  const Model& loss = *chosen;
  if (output.rows_per_step > 0) {
    return Unsupported(
        "its loss graph would count the steps past a sample's length; in place of `lengths`, let "
        "the loss mask them by their targets");
  }
  const std::optional<Shape> shape = FitSample(loss.inputs()[0], output.shape);
  if (!shape) {
    return InvalidArgument("a sample of it has shape %s, but input '%s' of its loss graph takes %s",
                           output.shape.ToString().c_str(), loss.inputs()[0].name.c_str(),
                           DeclaredShape(loss.inputs()[0]).c_str());
  }
  Shape target = TargetShape(loss, *shape);
  Result<Graph> part = SpecializeLoss(loss, {*shape, target});
  RONDO_TRY(WithContext(part.status(), "its loss graph, on an output of %s and a target of %s",
                        shape->ToString().c_str(), target.ToString().c_str()));
  NameAfterFile(*part, loss);
  const Tensor& result = part->tensors[part->main().outputs[0]];
  if (result.shape.size() != 1) {
    return InvalidArgument("its loss graph gives %s for a sample of %s, expected one value",
                           result.shape.ToString().c_str(), shape->ToString().c_str());
  }

  if (target.size() == output.shape.size() && WithoutOnes(target) == WithoutOnes(output.shape)) {
    target = output.shape;
  } else if (target.rank() > 0 && target[0] == 1) {
    target = WithoutAxis(target, 0);
  }
  Graph& graph = training.graph;
  const int samples = training.samples_per_call;
  const TensorId all_targets = AddTarget(training, {output.name, loss.inputs()[1].type, target});
  const std::vector<TensorId> outputs = SplitSamples(graph, values, samples);
  const std::vector<TensorId> targets = SplitSamples(graph, all_targets, samples);
  std::vector<TensorId> losses(samples);
  for (int i = 0; i < samples; ++i) losses[i] = Splice(graph, *part, {outputs[i], targets[i]});
  if (samples == 1) return losses[0];
  const TensorId all =
      graph.AddTensor({.name = output.name, .shape = WithAxis(result.shape, 0, samples)});
  graph.main().nodes.push_back({OpCode::kPack, std::move(losses), {all}, AxisAttributes{0}});
  return all;
}

}  // namespace

std::optional<Shape> TargetShapeFor(const LossGraph& graph, const Shape& output) {
  const Model& loss = LossGraphAccess::ImplOf(graph).model;
  const std::optional<Shape> shape = FitSample(loss.inputs()[0], output);
  return shape ? std::optional(TargetShape(loss, *shape)) : std::nullopt;
}

Result<LossGraph> LossGraph::From(const Model& model) {
  if (model.inputs().size() != 2 || model.outputs().size() != 1) {
    return InvalidArgument(
        "a loss graph takes an output and its target, and gives one value; this one has %d inputs "
        "and %d outputs",
        static_cast<int>(model.inputs().size()), static_cast<int>(model.outputs().size()));
  }
  for (const TensorInfo& port : {model.inputs()[0], model.outputs()[0]}) {
    if (port.type == DType::kFloat32) continue;
    return InvalidArgument(
        "'%s' of the loss graph is %s, but its first input and its result must be float32",
        port.name.c_str(), NameOf(port.type));
  }
  return LossGraph(std::make_shared<const Impl>(Impl{AddLossGraph, model, IdOfModel(model)}));
}

}  // namespace rondo
