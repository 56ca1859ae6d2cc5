#include "passes/canonical/compact.h"

#include <utility>

namespace rondo {
namespace {

// Keeps the items whose entry in `index` is not kNone, and sets that entry to their new position.
template <class T>
void KeepMarked(std::vector<T>& items, std::vector<int>& index) {
  int count = 0;
  for (int i = 0; i < std::ssize(items); ++i) {
    if (index[i] == kNone) continue;
    if (count != i) items[count] = std::move(items[i]);
    index[i] = count++;
  }
  items.erase(items.begin() + count, items.end());
}

void RemoveDeadBlocks(Graph& graph) {
  std::vector<int> index(graph.blocks.size(), kNone);
  std::vector<int> reached = {0};
  index[0] = 0;
  for (std::size_t i = 0; i < reached.size(); ++i) {
    for (const Node& node : graph.blocks[reached[i]].nodes) {
      for (const int block : node.blocks) {
        if (std::exchange(index[block], 0) == kNone) reached.push_back(block);
      }
    }
  }
  KeepMarked(graph.blocks, index);
  for (Block& block : graph.blocks) {
    for (Node& node : block.nodes) {
      for (int& child : node.blocks) child = index[child];
    }
  }
}

// Applies `index` to every id of the graph, after marking them in it if `mark`.
void MapTensorIds(Graph& graph, std::vector<int>& index, bool mark) {
  const auto map = [&](std::vector<TensorId>& ids) {
    for (TensorId& id : ids) {
      if (id == kNone) continue;
      if (mark) index[id] = id;
      id = index[id];
    }
  };
  for (Block& block : graph.blocks) {
    map(block.inputs);
    map(block.outputs);
    for (Node& node : block.nodes) {
      map(node.inputs);
      map(node.outputs);
    }
  }
}

}  // namespace

void Compact(Graph& graph) {
  RemoveDeadNodes(graph);
  RemoveDeadBlocks(graph);

  std::vector<int> index(graph.tensors.size(), kNone);
  MapTensorIds(graph, index, /*mark=*/true);
  KeepMarked(graph.tensors, index);
  MapTensorIds(graph, index, /*mark=*/false);
  for (Parameter& parameter : graph.parameters) parameter.tensor = index[parameter.tensor];
  std::erase_if(graph.parameters,
                [](const Parameter& parameter) { return parameter.tensor == kNone; });
}

}  // namespace rondo
