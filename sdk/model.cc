#include "rondo/model.h"

#include <algorithm>

#include "base/heap_guard.h"
#include "base/shape_math.h"
#include "engine/analysis.h"
#include "loaders/circle/reader.h"
#include "ops/registry.h"
#include "passes/canonical/compact.h"
#include "passes/canonical/file_tensors.h"
#include "passes/canonical/master_weights.h"
#include "passes/canonical/narrow_weights.h"
#include "passes/canonical/parameters.h"
#include "sdk/model_access.h"

namespace rondo {

TensorInfo InfoOf(const std::string& name, const Tensor& tensor) {
  TensorInfo info{name, tensor.type, tensor.shape, tensor.dynamic_axes};
  if (tensor.quantization != nullptr && tensor.quantization->scales.size() == 1) {
    info.scale = tensor.quantization->scales[0];
    info.zero_point = tensor.quantization->zero_points[0];
  }
  return info;
}

Model ModelAccess::Wrap(Graph graph, InferencePass optimize) {
  auto impl = std::make_unique<Model::Impl>();
  for (int i = 0; i < graph.input_count(); ++i) {
    impl->inputs.push_back(
        InfoOf(graph.file.inputs[i].name, graph.tensors[graph.main().inputs[i]]));
  }
  for (int i = 0; i < std::ssize(graph.variables); ++i) {
    if (!graph.IsOptionalInput(i)) continue;
    impl->optional_inputs.push_back(InfoOf(
        graph.variables[i].name, graph.tensors[graph.main().inputs[graph.input_count() + i]]));
  }
  for (int i = 0; i < graph.output_count(); ++i) {
    impl->outputs.push_back(
        InfoOf(graph.file.outputs[i].name, graph.tensors[graph.main().outputs[i]]));
  }
  for (const Parameter& parameter : graph.parameters)
    impl->parameters.push_back(InfoOf(parameter.name, graph.tensors[parameter.tensor]));
  impl->graph = std::move(graph);
  impl->optimize = optimize;
  return Model(std::move(impl));
}

Result<Model> FinishModel(Graph graph, InferencePass optimize) {
  // A build that only runs models has no use for a tidy graph, or for parameters.
  constexpr bool kChangesModels = RONDO_TRAINING != 0 || RONDO_CONVERSION != 0;
  if constexpr (kChangesModels) Compact(graph);
  // Inferring folds constants, which for narrow weights would take the memory of float ones.
  std::optional<Graph> narrow = WithNarrowWeights(graph);
  RONDO_TRY(InferShapes(narrow ? *narrow : graph, Float32Ops()));
  if (narrow) graph.tensors = std::move(narrow->tensors);
  if constexpr (kChangesModels) RONDO_TRY(FindParameters(graph));
  return ModelAccess::Wrap(std::move(graph), optimize);
}

Status CheckInputShapes(const Graph& graph, std::span<const Shape> shapes) {
  if (!shapes.empty() && std::ssize(shapes) != graph.input_count()) {
    return InvalidArgument("got shapes for %d inputs, but the model has %d",
                           static_cast<int>(shapes.size()), graph.input_count());
  }
  for (std::size_t i = 0; i < shapes.size(); ++i) {
    const Tensor& input = graph.tensors[graph.main().inputs[i]];
    Shape expected = input.shape;
    bool fits = shapes[i].rank() == expected.rank();
    for (int axis = 0; axis < expected.rank(); ++axis) {
      if (input.is_dynamic(axis)) expected[axis] = -1;
      fits = fits &&
             (input.is_dynamic(axis) ? shapes[i][axis] > 0 : shapes[i][axis] == expected[axis]);
    }
    if (!fits) {
      return InvalidArgument("input '%s' has shape %s, but the model takes %s",
                             graph.file.inputs[i].name.c_str(), shapes[i].ToString().c_str(),
                             expected.ToString().c_str());
    }
    RONDO_TRY(CheckShape(shapes[i]));
  }
  return {};
}

Status CheckBuffer(const ConstBuffer& buffer, const char* role, const TensorInfo& info,
                   std::size_t count) {
  const char* name = info.name.c_str();
  if (buffer.type != info.type)
    return InvalidArgument("%s '%s' is %s, expected %s", role, name, NameOf(buffer.type),
                           NameOf(info.type));
  if (buffer.size != SaturatingMultiply(count, info.shape.size())) {
    return InvalidArgument("%s '%s' has %lu elements, expected %lu of shape %s", role, name,
                           static_cast<unsigned long>(buffer.size),
                           static_cast<unsigned long>(count), info.shape.ToString().c_str());
  }
  if (buffer.size > 0 && (buffer.data == nullptr ||
                          reinterpret_cast<std::uintptr_t>(buffer.data) % SizeOf(info.type) != 0)) {
    return InvalidArgument("%s '%s' is null or not aligned for %s", role, name, NameOf(info.type));
  }
  return {};
}

Result<int> FindParameter(std::span<const TensorInfo> parameters, std::string_view name,
                          std::size_t size) {
  for (int i = 0; i < std::ssize(parameters); ++i) {
    if (parameters[i].name != name) continue;
    if (size == parameters[i].shape.size()) return i;
    return InvalidArgument("parameter '%s' has shape %s, but the buffer has %lu elements",
                           parameters[i].name.c_str(), parameters[i].shape.ToString().c_str(),
                           static_cast<unsigned long>(size));
  }
  return InvalidArgument("'%s' is not among the %d parameters", std::string(name).c_str(),
                         static_cast<int>(parameters.size()));
}

Result<Model> Model::LoadFused(std::span<const std::byte> file) {
  return HeapGuard().Run([&]() -> Result<Model> {
    RONDO_ASSIGN(Graph graph, ReadCircle(Bytes(file)));
    RONDO_ASSIGN(Model model, FinishModel(std::move(graph), nullptr));
    if constexpr (RONDO_TRAINING) ModelAccess::ImplOfNew(model).files.emplace_back(file);
    return model;
  });
}

std::span<const TensorInfo> Model::inputs() const { return impl_->inputs; }

std::span<const TensorInfo> Model::optional_inputs() const { return impl_->optional_inputs; }

std::span<const TensorInfo> Model::outputs() const { return impl_->outputs; }

std::span<const TensorInfo> Model::parameters() const { return impl_->parameters; }

Status Model::ReadParameter(std::string_view name, std::span<float> values) const {
#if RONDO_CONVERSION
  if (const std::optional<Tensor> view = FindView(impl_->graph, impl_->former.get(), name)) {
    const TensorInfo info = InfoOf(view->name, *view);
    RONDO_TRY(FindParameter({&info, 1}, info.name, values.size()).status());
    return ReadView(impl_->graph, *view, values);
  }
#endif
  RONDO_ASSIGN(const int index, FindParameter(parameters(), name, values.size()));
  RONDO_ASSIGN(const Tensor wide,
               Widened(impl_->graph.tensors[impl_->graph.parameters[index].tensor]));
  std::copy_n(wide.values<float>().data(), values.size(), values.data());
  return {};
}

}  // namespace rondo
