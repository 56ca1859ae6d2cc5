// Loading with the passes. It is apart from model.cc so that LoadFused links none of them.

#include "engine/analysis.h"
#include "loaders/circle/reader.h"
#include "ops/registry.h"
#include "passes/canonical/optional_inputs.h"
#include "passes/fusion/dynamic_axes.h"
#include "passes/fusion/normalize.h"
#include "passes/inference/inference.h"
#include "passes/running/work_limits.h"
#include "sdk/model_access.h"

namespace rondo {

Result<Model> ModelFromLoaded(Graph graph, const LoadOptions& options) {
  RONDO_TRY(CheckInputShapes(graph, options.input_shapes));
  for (std::size_t i = 0; i < options.input_shapes.size(); ++i)
    graph.tensors[graph.main().inputs[i]].shape = options.input_shapes[i];
#if RONDO_CONVERSION
  RONDO_TRY(Normalize(graph));
  if (options.input_shapes.empty()) RONDO_TRY(GuessUnsettledAxes(graph, Float32Ops()));
  RONDO_TRY(CheckDeclaredWork(graph, Float32Ops()));
  RONDO_ASSIGN(const bool fused, FuseForAllSizes(graph, options.fuse));
  return FinishModel(std::move(graph), fused ? OptimizeForInference : nullptr);
#else
  return FinishModel(std::move(graph), nullptr);
#endif
}

Result<Model> Model::WithOptionalInputs(int count) const {
  if (count < 0 || count > std::ssize(optional_inputs())) {
    return InvalidArgument("cannot feed %d optional inputs: the model has %d", count,
                           static_cast<int>(optional_inputs().size()));
  }
  Graph graph = impl_->graph;
  RequireOptionalInputs(graph, count);
  return FinishModel(std::move(graph), impl_->optimize);
}

Result<Model> Model::Load(std::span<const std::byte> file, const LoadOptions& options) {
  RONDO_ASSIGN(Graph graph, ReadCircle(Bytes(file)));
  return ModelFromLoaded(std::move(graph), options);
}

}  // namespace rondo
