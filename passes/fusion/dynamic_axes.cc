#include "passes/fusion/dynamic_axes.h"

#include <algorithm>

#include "engine/analysis.h"
#include "engine/trials.h"
#include "ops/op_code.h"
#include "ops/registry.h"
#include "passes/fusion/fuse.h"
#include "passes/fusion/merge_activations.h"

namespace rondo {
namespace {

void FixLoneGuesses(Graph& graph, const Trials& trials) {
  for (int i = 0; i < graph.input_count(); ++i) {
    const TensorId id = graph.main().inputs[i];
    std::uint8_t& guessed = graph.file.inputs[i].unsettled_axes;
    const unsigned lone = guessed & ~trials.example[id].dynamic_axes;
    graph.tensors[id].dynamic_axes &= ~lone;
    guessed &= ~lone;
  }
}

// The first node that counts the axes of a tensor whose rank varies, or null.
const Node* FindRankReader(const Graph& graph, const Trials& trials) {
  const auto varies = [&](TensorId id) { return id != kNone && trials.rank_varies[id]; };
  for (const Block& block : graph.blocks) {
    for (const Node& node : block.nodes) {
      if (KindOf(node.op) != OpKind::kElementwise &&
          std::any_of(node.inputs.begin(), node.inputs.end(), varies))
        return &node;
    }
  }
  return nullptr;
}

// Spelled out, a step also takes one sample beside the states of several, by broadcasting. The
// fused op refuses that, and nobody means it.
bool MayBroadcast(const Graph& graph, const Trials::Admitted& trial) {
  std::vector<int> with_one;  // The inputs that have a dynamic axis of that size.
  std::vector<int> with_more;
  for (int i = 0; i < std::ssize(trial.inputs); ++i) {
    for (int axis = 0; axis < trial.inputs[i].rank(); ++axis) {
      if (graph.tensors[graph.main().inputs[i]].is_dynamic(axis))
        (trial.inputs[i][axis] == 1 ? with_one : with_more).push_back(i);
    }
  }
  return !with_one.empty() && !with_more.empty() &&
         (with_one.front() != with_more.back() || with_one.back() != with_more.front());
}

bool GivesSameShapes(const Graph& fused, const Trials::Admitted& trial) {
  const Result<std::vector<Tensor>> tensors =
      TensorsAt(fused, Float32Ops(), trial.inputs, kTrialAllowance);
  if (!tensors.ok())
    return tensors.status().code() == StatusCode::kOutOfMemory || MayBroadcast(fused, trial);
  return std::equal(trial.outputs.begin(), trial.outputs.end(), fused.main().outputs.begin(),
                    [&](const Shape& shape, TensorId id) { return shape == (*tensors)[id].shape; });
}

}  // namespace

Result<bool> FuseForAllSizes(Graph& graph, bool fuse, fusion::Forms& forms) {
  RONDO_ASSIGN(const Trials trials, RunTrials(graph, Float32Ops()));
  FixLoneGuesses(graph, trials);
  if (const Node* node = FindRankReader(graph, trials)) {
    graph.file.assumes_ranks = graph.file.format == FileFormat::kOnnx;
    graph.notes.push_back("nothing is fused: the rank of what " +
                          DescribeNode(graph.tensors, *node, Float32Ops()) +
                          " reads changes with a dynamic axis");
    return false;
  }
  if (!fuse) return false;

  NoteShapes(graph, trials);
  Graph fused = graph;
  RONDO_TRY(Fuse(fused, forms));
  MergeActivations(fused);
  for (std::size_t i = 1; i < trials.admitted.size(); ++i) {
    if (GivesSameShapes(fused, trials.admitted[i])) continue;
    graph.notes.push_back("nothing is fused: that would not hold for an input of shape " +
                          trials.admitted[i].inputs[0].ToString());
    return false;
  }
  graph = std::move(fused);
  return true;
}

}  // namespace rondo
