#include "sdk/training/sample_layout.h"

#include <algorithm>

#include "passes/axes/axis.h"
#include "passes/axes/batch_axis.h"

namespace rondo {
namespace {

int FirstUnitAxis(const Shape& shape) {
  const int* found = std::find(shape.begin(), shape.end(), 1);
  return found != shape.end() ? static_cast<int>(found - shape.begin()) : -1;
}

// The batch of the first recurrent op, or else the dimension beside the steps, or else the leading
// one if all inputs and outputs share it, or else 1.
int FixedBatch(const Graph& graph, int steps_axis) {
  for (const Node& node : graph.main().nodes) {
    if (IsRecurrent(node.op)) return BatchOf(graph, node);
  }
  const Tensor& input = graph.tensors[graph.main().inputs[0]];
  const Shape& first = input.shape;
  if (first.rank() < 2) return 1;
  if (steps_axis == 0) return first[1];
  const auto all_lead_alike = [&](const std::vector<TensorId>& ids) {
    return std::all_of(ids.begin(), ids.end(), [&](TensorId id) {
      return graph.tensors[id].shape.rank() > 0 && graph.tensors[id].shape[0] == first[0];
    });
  };
  // A matrix of reals may be one sample, whose features are on axis 1.
  const bool has_sequences = (steps_axis == 1 || first[1] == 1) &&
                             (first.rank() > 2 || IsIndex(input.type)) &&
                             FollowAxis(graph, {0}, AxisKind::kBatch).obstacle.ok();
  const bool shared = all_lead_alike(graph.main().inputs) &&
                      (has_sequences || all_lead_alike(graph.main().outputs));
  return shared ? first[0] : 1;
}

// The permutation that moves an axis to another place.
std::vector<int> Moving(int rank, int from, int to) {
  std::vector<int> permutation;
  for (int axis = 0; axis < rank; ++axis) {
    if (axis != from) permutation.push_back(axis);
  }
  permutation.insert(permutation.begin() + to, from);
  return permutation;
}

TensorId AddSamplesFirst(Graph& graph, TensorId id, int axis) {
  Tensor tensor = graph.tensors[id];
  tensor.shape = WithAxis(WithoutAxis(tensor.shape, axis), 0, tensor.shape[axis]);
  return graph.AddTensor(std::move(tensor));
}

}  // namespace

std::vector<Shape> SampleLayout::SampleShapes(const Graph& graph, bool mark_dynamic) const {
  std::vector<Shape> shapes;
  for (int i = 0; i < graph.input_count(); ++i) {
    const Tensor& input = graph.tensors[graph.main().inputs[i]];
    Shape shape = input.shape;
    for (int axis = 0; axis < shape.rank(); ++axis) {
      if (mark_dynamic && input.is_dynamic(axis)) shape[axis] = -1;
    }
    shapes.push_back(WithoutAxis(shape, batch_axes[i]));
  }
  return shapes;
}

Result<std::vector<Shape>> SampleLayout::CallShapes(const Graph& graph,
                                                    std::span<const Shape> sample_shapes) const {
  std::vector<Shape> shapes = SampleShapes(graph);
  if (!sample_shapes.empty() && sample_shapes.size() != shapes.size()) {
    return InvalidArgument("got sample shapes for %d inputs, but the model has %d",
                           static_cast<int>(sample_shapes.size()), graph.input_count());
  }
  for (std::size_t i = 0; i < shapes.size(); ++i) {
    if (!sample_shapes.empty()) {
      if (sample_shapes[i].rank() != shapes[i].rank()) {
        return InvalidArgument("a sample of input '%s' has shape %s, but the model takes %s",
                               graph.file.inputs[i].name.c_str(),
                               sample_shapes[i].ToString().c_str(),
                               SampleShapes(graph, true)[i].ToString().c_str());
      }
      shapes[i] = sample_shapes[i];
    }
    if (batch_axes[i] >= 0) shapes[i] = WithAxis(shapes[i], batch_axes[i], samples_per_call);
  }
  return shapes;
}

Result<SampleLayout> FindSampleLayout(const Graph& graph) {
  if (graph.input_count() == 0) return Unsupported("the model has no input to take samples");
  SampleLayout layout;
  Graph example;
  const bool traces = !HasBatchOfOne(graph);
  if (traces) {
    RONDO_ASSIGN(example, SpecializeForTracing(graph));
  }
  std::vector<int> steps_axes(graph.input_count(), -1);
  for (int i = 0; i < graph.input_count() && traces; ++i) steps_axes[i] = FindStepsAxis(example, i);
  if (DeclaredBatchAxis(graph, 0, steps_axes[0]) < 0)
    layout.samples_per_call = std::max(FixedBatch(example, steps_axes[0]), 1);
  // A recurrent op's batch need not be the samples: it may be the bands of one.
  const auto fixed_axis = [&](int input) {
    const Shape& shape = graph.tensors[graph.main().inputs[input]].shape;
    int axis = FindBatchAxis(example, input);
    if (axis < 0) axis = steps_axes[input] == 0 ? 1 : 0;
    return axis < shape.rank() && shape[axis] == layout.samples_per_call ? axis : -1;
  };
  if (layout.samples_per_call > 1 && fixed_axis(0) < 0) layout.samples_per_call = 1;

  for (int i = 0; i < graph.input_count(); ++i) {
    const Tensor& input = graph.tensors[graph.main().inputs[i]];
    if (layout.samples_per_call > 1) {
      layout.batch_axes.push_back(fixed_axis(i));
      if (layout.batch_axes[i] >= 0) continue;
      return Unsupported("input '%s' has no axis for the model's batch of %d",
                         graph.file.inputs[i].name.c_str(), layout.samples_per_call);
    }
    int axis = DeclaredBatchAxis(graph, i, steps_axes[i]);
    if (axis < 0) axis = steps_axes[i] == 0 && input.shape[1] == 1 ? 1 : FirstUnitAxis(input.shape);
    layout.batch_axes.push_back(axis);
  }
  if (layout.samples_per_call > 1) {
    const AxisTrace trace = FollowAxis(example, layout.batch_axes, AxisKind::kBatch);
    for (const TensorId id : example.main().outputs)
      layout.output_axes.push_back(trace.AxisIn(example, id));
  }
  return layout;
}

Result<std::vector<Shape>> PutSamplesFirst(Graph& graph, const SampleLayout& layout,
                                           std::span<const int> model_outputs) {
  std::vector<Shape> shapes;
  if (layout.samples_per_call == 1) {
    for (int i = 0; i < graph.output_count(); ++i) {
      const Shape& shape = graph.tensors[graph.main().outputs[i]].shape;
      shapes.push_back(WithoutAxis(shape, FirstUnitAxis(shape)));
    }
    return shapes;
  }

  std::vector<Node> nodes;
  Emitter emitter(graph, nodes);
  for (int i = 0; i < graph.input_count(); ++i) {
    const int axis = layout.batch_axes[i];
    if (axis == 0) continue;
    const TensorId original = graph.main().inputs[i];
    const TensorId input = graph.main().inputs[i] = AddSamplesFirst(graph, original, axis);
    emitter.Add({OpCode::kTranspose,
                 {input, emitter.Ints(Moving(graph.tensors[input].shape.rank(), 0, axis))},
                 {original}});
  }
  nodes.insert(nodes.end(), graph.main().nodes.begin(), graph.main().nodes.end());
  for (int i = 0; i < graph.output_count(); ++i) {
    const TensorId original = graph.main().outputs[i];
    const Shape shape = graph.tensors[original].shape;
    int axis = layout.output_axes[model_outputs[i]];
    // Where the trace ends early, at an op that it has no rule for, the size has to tell.
    if (axis < 0)
      axis = static_cast<int>(std::find(shape.begin(), shape.end(), layout.samples_per_call) -
                              shape.begin());
    if (axis == shape.rank() || shape[axis] != layout.samples_per_call) {
      return Unsupported("output '%s' has no axis for the model's batch of %d",
                         graph.tensors[original].name.c_str(), layout.samples_per_call);
    }
    shapes.push_back(WithoutAxis(shape, axis));
    if (axis == 0) continue;
    const TensorId output = graph.main().outputs[i] = AddSamplesFirst(graph, original, axis);
    emitter.Add(
        {OpCode::kTranspose, {original, emitter.Ints(Moving(shape.rank(), axis, 0))}, {output}});
  }
  graph.main().nodes = std::move(nodes);
  return shapes;
}

}  // namespace rondo
