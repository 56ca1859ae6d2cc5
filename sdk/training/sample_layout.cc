#include "sdk/training/sample_layout.h"

#include <algorithm>

#include "base/built_ops.h"
#include "base/error.h"
#include "ops/graph/editor.h"

namespace rondo {
namespace {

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

Status LacksTheBatch(const char* side, const std::string& name, int samples) {
  return Unsupported(
      "%s '%s' has no axis for the model's batch of %d; `signature` declares the batch", side,
      name.c_str(), samples);
}

Status LacksTranspose() {
  return Unsupported("a batch on a later axis needs TRANSPOSE among RONDO_OPS");
}

}  // namespace

std::vector<Shape> SampleShapes(const Graph& graph, const Signature& signature, bool mark_dynamic) {
  std::vector<Shape> shapes;
  for (int i = 0; i < graph.input_count(); ++i) {
    const Tensor& input = graph.tensors[graph.main().inputs[i]];
    Shape shape = input.shape;
    for (int axis = 0; axis < shape.rank(); ++axis) {
      if (mark_dynamic && input.is_dynamic(axis)) shape[axis] = -1;
    }
    shapes.push_back(WithoutAxis(shape, signature.inputs[i].batch_axis));
  }
  return shapes;
}

Result<std::vector<Shape>> CallShapes(const Graph& graph, const Signature& signature,
                                      std::span<const Shape> sample_shapes) {
  if (graph.input_count() == 0) return Unsupported("the model has no input to take samples");
  std::vector<Shape> shapes = SampleShapes(graph, signature);
  if (!sample_shapes.empty() && sample_shapes.size() != shapes.size()) {
    return InvalidArgument("got sample shapes for %d inputs, but the model has %d",
                           static_cast<int>(sample_shapes.size()), graph.input_count());
  }
  for (std::size_t i = 0; i < shapes.size(); ++i) {
    const std::string& name = graph.file.inputs[i].name;
    if (!sample_shapes.empty()) {
      if (sample_shapes[i].rank() != shapes[i].rank()) {
        return InvalidArgument("a sample of input '%s' has shape %s, but the model takes %s",
                               name.c_str(), sample_shapes[i].ToString().c_str(),
                               SampleShapes(graph, signature, true)[i].ToString().c_str());
      }
      shapes[i] = sample_shapes[i];
    }
    if (const int axis = signature.inputs[i].batch_axis; axis >= 0) {
      shapes[i] = WithAxis(shapes[i], axis, signature.samples_per_call);
    } else if (signature.samples_per_call > 1) {
      return LacksTheBatch("input", name, signature.samples_per_call);
    }
  }
  return shapes;
}

Result<CallSequence> SplitIntoCalls(const Graph& graph, const Signature& signature, int calls,
                                    std::vector<Shape>& sample_shapes) {
  const std::vector<Shape> own = SampleShapes(graph, signature, /*mark_dynamic=*/true);
  CallSequence sequence{calls, signature.samples_per_call, std::vector<bool>(own.size())};
  const auto is_full = [](const Shape& shape) { return shape.rank() == Shape::kMaxRank; };
  if (std::any_of(own.begin(), own.end(), is_full))
    return Unsupported("an input of rank %d leaves no axis for the calls", Shape::kMaxRank);
  for (std::size_t i = 0; i < std::min(own.size(), sample_shapes.size()); ++i) {
    Shape& shape = sample_shapes[i];
    sequence.held[i] = i > 0 && shape.rank() == own[i].rank();
    if (sequence.held[i]) continue;
    const bool has_calls = shape.rank() == own[i].rank() + 1;
    if (has_calls && sequence.calls == 0) sequence.calls = shape[0];
    if (!has_calls || shape[0] != sequence.calls) {
      return InvalidArgument("a sample of input '%s' has shape %s, expected %scalls of %s",
                             graph.file.inputs[i].name.c_str(), shape.ToString().c_str(),
                             sequence.calls == 0 ? "" : Format("%d ", sequence.calls).c_str(),
                             own[i].ToString().c_str());
    }
    shape = WithoutAxis(shape, 0);
  }
  if (sequence.calls >= 1) return sequence;
  return InvalidArgument("`state` needs samples of 1 call or more, from the data or from `calls`");
}

Result<std::vector<Shape>> PutSamplesFirst(Graph& graph, const Signature& signature,
                                           std::span<const int> model_outputs) {
  const int samples = signature.samples_per_call;
  std::vector<Shape> shapes;
  if (samples == 1) {
    for (int i = 0; i < graph.output_count(); ++i) {
      const Shape& shape = graph.tensors[graph.main().outputs[i]].shape;
      const int* unit = std::find(shape.begin(), shape.end(), 1);
      shapes.push_back(
          WithoutAxis(shape, unit == shape.end() ? -1 : static_cast<int>(unit - shape.begin())));
    }
    return shapes;
  }

  Editor editor(graph);
  for (int i = 0; i < graph.input_count(); ++i) {
    const int axis = signature.inputs[i].batch_axis;
    if (axis == 0) continue;
    if (!IsBuilt("TRANSPOSE")) return LacksTranspose();
    const TensorId original = graph.main().inputs[i];
    const TensorId input = graph.main().inputs[i] = AddSamplesFirst(graph, original, axis);
    editor.Add({OpCode::kTranspose,
                {input, editor.Ints(Moving(graph.tensors[input].shape.rank(), 0, axis))},
                {original}});
  }
  for (int i = 0; i < graph.output_count(); ++i) {
    const TensorId original = graph.main().outputs[i];
    const Shape shape = graph.tensors[original].shape;
    const int axis = signature.outputs[model_outputs[i]].batch_axis;
    if (axis < 0 || axis >= shape.rank() || shape[axis] != samples)
      return LacksTheBatch("output", graph.tensors[original].name, samples);
    shapes.push_back(WithoutAxis(shape, axis));
    if (axis == 0) continue;
    if (!IsBuilt("TRANSPOSE")) return LacksTranspose();
    const TensorId output = graph.main().outputs[i] = AddSamplesFirst(graph, original, axis);
    editor.Add(
        {OpCode::kTranspose, {original, editor.Ints(Moving(shape.rank(), axis, 0))}, {output}});
  }
  editor.Commit();
  return shapes;
}

}  // namespace rondo
