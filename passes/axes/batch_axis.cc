#include "passes/axes/batch_axis.h"

#include <bit>

#include "engine/specialize.h"
#include "ops/registry.h"
#include "passes/axes/axis.h"
#include "passes/predicates.h"

namespace rondo {
namespace {

// For a node at which a trace ends. These ops may only lack a rule for what they do.
bool SurelyMixes(const Node& obstacle) {
  using enum OpCode;
  return !IsOneOf(obstacle.op, {kWhile, kIf, kDense, kMatMul, kGatherNd, kScatterNd, kSpaceToBatch,
                                kBatchToSpace});
}

}  // namespace

Result<Graph> SpecializeForTracing(const Graph& graph) {
  SpecializeOptions options{.unroll_loops = true};
  for (int i = 0; i < graph.input_count(); ++i) {
    const Tensor& input = graph.tensors[graph.main().inputs[i]];
    Shape& shape = options.input_shapes.emplace_back(input.shape);
    for (int axis = 0; axis < shape.rank(); ++axis) {
      if (input.is_dynamic(axis) && shape[axis] == 1) shape[axis] = 2;
    }
  }
  Result<Graph> example = Specialize(graph, Float32Ops(), std::move(options));
  if (example.ok()) return example;
  return Specialize(graph, Float32Ops());
}

int FindStepsAxis(const Graph& example, int input) {
  const Shape& shape = example.tensors[example.main().inputs[input]].shape;
  const auto follow = [&](int axis) {
    std::vector<int> axes(input + 1, -1);
    axes[input] = axis;
    return FollowAxis(example, axes, AxisKind::kBatch);
  };
  for (int axis = 0; axis < 2 && shape.rank() >= 2; ++axis) {
    if (shape[axis] < 2) continue;
    const AxisTrace trace = follow(axis);
    if (trace.obstacle.ok() || !trace.batching.empty()) continue;
    const bool other_is_apart = shape[1 - axis] == 1
                                    ? SurelyMixes(example.main().nodes[trace.first_obstacle])
                                    : follow(1 - axis).obstacle.ok();
    if (!trace.stepping.empty() || other_is_apart) return axis;
  }
  return -1;
}

int DeclaredBatchAxis(const Graph& graph, int input, int steps_axis) {
  const Tensor& tensor = graph.tensors[graph.main().inputs[input]];
  unsigned settled = tensor.dynamic_axes & ~graph.file.inputs[input].unsettled_axes;
  if (steps_axis >= 0) settled &= ~(1U << steps_axis);
  const bool leads_with_one = tensor.shape.rank() > 0 && tensor.shape[0] == 1 && steps_axis != 0;
  // A state [1,batch,units] has its batch after an axis of 1.
  if (leads_with_one && (input == 0 || settled == 0 || HasBatchOfOne(graph))) return 0;
  return settled != 0 ? std::countr_zero(settled) : -1;
}

bool HasBatchOfOne(const Graph& graph) {
  const Tensor& first = graph.tensors[graph.main().inputs[0]];
  return first.shape.rank() > 0 && first.shape[0] == 1 && !first.is_dynamic(0);
}

}  // namespace rondo
