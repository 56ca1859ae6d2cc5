#include "engine/analysis.h"

#include <algorithm>

#include "base/built_ops.h"
#include "engine/trials.h"

namespace rondo {

std::vector<int> CountReaders(const Graph& graph) {
  std::vector<int> readers(graph.tensors.size());
  for (const Block& block : graph.blocks) {
    for (const TensorId id : block.outputs) ++readers[id];
    for (const Node& node : block.nodes) {
      for (const TensorId id : node.inputs) {
        if (id != kNone) ++readers[id];
      }
    }
  }
  return readers;
}

Result<Facts> Analyze(const Graph& graph, OpSet ops) {
  RONDO_ASSIGN(Trials trials, RunTrials(graph, ops));
  if (trials.admitted.size() == 1)
    return Facts{std::move(trials.example), std::move(trials.varies)};
  RONDO_ASSIGN(std::vector<Tensor> tensors, TensorsAt(graph, ops, trials.distinct));
  for (std::size_t id = 0; id < tensors.size(); ++id) {
    Tensor& tensor = tensors[id];
    const Tensor& example = trials.example[id];
    tensor.dynamic_axes =
        trials.rank_varies[id] ? (1U << tensor.shape.rank()) - 1 : example.dynamic_axes;
    // The trials left large values unfolded.
    const auto data = tensor.data.view();
    if (data.data() != example.data.data() &&
        !std::equal(data.begin(), data.end(), example.data.view().begin(),
                    example.data.view().end()))
      trials.varies[id] = true;
  }
  return Facts{std::move(tensors), std::move(trials.varies)};
}

Status InferShapes(Graph& graph, OpSet ops) {
  // A runner specialises for its own shapes, so a build that only runs models tries no others.
  if constexpr (RONDO_CONVERSION || RONDO_TRAINING) {
    RONDO_ASSIGN(const Trials trials, RunTrials(graph, ops));
    NoteShapes(graph, trials);
  } else {
    RONDO_ASSIGN(std::vector<Tensor> example, TensorsAt(graph, ops, {}));
    NoteShapes(graph, {.example = std::move(example)});
  }
  return {};
}

void NoteShapes(Graph& graph, const Trials& trials) {
  std::vector<bool> stated(graph.tensors.size());
  for (const TensorId id : graph.main().inputs) stated[id] = true;
  for (std::size_t id = 0; id < stated.size(); ++id) {
    Tensor& tensor = graph.tensors[id];
    if (stated[id] || tensor.is_constant()) continue;
    tensor.type = trials.example[id].type;
    tensor.shape = trials.example[id].shape;
    tensor.quantization = trials.example[id].quantization;
    tensor.dynamic_axes = trials.example[id].dynamic_axes;
    if (kHasBranches || kHasLoops) tensor.unchecked = trials.example[id].unchecked;
  }
}

bool IsUnchecked(const Graph& graph, const Node& node) {
  return std::any_of(node.outputs.begin(), node.outputs.end(),
                     [&](TensorId id) { return id != kNone && graph.tensors[id].unchecked; });
}

Status CheckUntakenArms(Graph& graph, OpSet ops) {
  const auto has_unchecked = [&](const Block& block) {
    return std::any_of(block.nodes.begin(), block.nodes.end(),
                       [&](const Node& node) { return IsUnchecked(graph, node); });
  };
  if (std::none_of(graph.blocks.begin(), graph.blocks.end(), has_unchecked)) return {};
  RONDO_ASSIGN(const Trials trials, RunTrials(graph, ops, Arms::kAll));
  NoteShapes(graph, trials);
  return {};
}

Status GuessUnsettledAxes(Graph& graph, OpSet ops) {
  const auto dynamic = [&](TensorId id) { return graph.tensors[id].dynamic_axes != 0; };
  if (std::none_of(graph.main().inputs.begin(), graph.main().inputs.end(), dynamic)) return {};
  Status status = TensorsAt(graph, ops, {}).status();
  if (status.ok()) return {};
  for (const int guess : kGuessedSizes) {
    std::vector<Shape> shapes;
    for (int i = 0; i < graph.input_count(); ++i) {
      const Tensor& input = graph.tensors[graph.main().inputs[i]];
      Shape& shape = shapes.emplace_back(input.shape);
      for (int axis = 0; axis < shape.rank(); ++axis) {
        // TFLite stores 1 for a dynamic length, which may be shorter than a filter.
        const bool placeholder = axis > 0 && input.is_dynamic(axis) && shape[axis] == 1;
        if (placeholder || ((graph.file.inputs[i].unsettled_axes >> axis) & 1) != 0)
          shape[axis] = guess;
      }
    }
    if (!TensorsAt(graph, ops, shapes).ok()) continue;
    for (int i = 0; i < graph.input_count(); ++i)
      graph.tensors[graph.main().inputs[i]].shape = shapes[i];
    return {};
  }
  return status;
}

}  // namespace rondo
