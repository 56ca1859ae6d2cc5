#include "passes/training/adapters.h"

#include <algorithm>
#include <cmath>

#include "base/random.h"
#include "ops/linear/low_rank.h"

namespace rondo {
namespace {

bool TakesAdapterAt(const Node& node, int input) {
  if (node.op == OpCode::kDense) return input == 1;
  return IsRecurrent(node.op) &&
         (input == RecurrentInput::kInputWeights || input == RecurrentInput::kRecurrentWeights);
}

class AdapterPlacer {
 public:
  explicit AdapterPlacer(Graph& graph)
      : graph_(graph),
        sources_(graph.tensors.size()),
        read_otherwise_(graph.tensors.size()),
        downs_(graph.tensors.size(), kNone) {
    for (TensorId id = 0; id < std::ssize(sources_); ++id) sources_[id] = id;
    Survey(0);
  }

  bool Suits(TensorId id, int rank) const {
    const Shape& shape = graph_.tensors[id].shape;
    return !read_otherwise_[id] && shape.rank() == 2 && std::min(shape[0], shape[1]) > rank;
  }

  // Rows of `down` have about the length that makes a step of `up` as large as one of the weights.
  void Freeze(const Parameter& weights, int rank, Random& random, std::vector<Parameter>& list) {
    graph_.tensors[weights.tensor].storage = Storage::kConstant;
    const int out = graph_.tensors[weights.tensor].shape[0];
    const int in = graph_.tensors[weights.tensor].shape[1];
    const auto add = [&](const char* suffix, const Shape& shape, float bound) {
      std::vector<float> values(shape.size());
      for (float& value : values) value = bound > 0 ? random.Uniform(-bound, bound) : 0;
      Tensor tensor = MakeConstant(shape, values);
      tensor.name = weights.name + suffix;
      tensor.storage = Storage::kTrainable;
      list.push_back({tensor.name, graph_.AddTensor(tensor), weights.layer});
    };
    downs_[weights.tensor] = static_cast<TensorId>(graph_.tensors.size());
    add("/down", {rank, in}, std::sqrt(3.0F / static_cast<float>(rank)));
    add("/up", {out, rank}, 0);
  }

  // Returns the adapters that the block reads.
  std::vector<TensorId> Attach(int block) {
    std::vector<TensorId> read;
    std::vector<Node> nodes;
    for (Node& node : graph_.blocks[block].nodes) {
      for (const int inner : node.blocks) {
        for (const TensorId id : Attach(inner)) {
          node.inputs.push_back(id);
          read.push_back(id);
        }
      }
      Node addition;
      for (const int input : {1, 2}) {
        if (!TakesAdapterAt(node, input) || downs_[sources_[node.inputs[input]]] == kNone) continue;
        node.inputs[input] = sources_[node.inputs[input]];
        const TensorId down = downs_[node.inputs[input]];
        read.insert(read.end(), {down, down + 1});
        if (node.op == OpCode::kDense) {
          const TensorId frozen = graph_.AddTensor(graph_.tensors[node.outputs[0]]);
          addition = {OpCode::kLowRank, {node.inputs[0], frozen, down, down + 1}, node.outputs};
          node.outputs = {frozen};
          continue;
        }
        const int first =
            input == RecurrentInput::kInputWeights ? kInputAdapter : kRecurrentAdapter;
        node.inputs.resize(first, kNone);
        node.inputs.insert(node.inputs.end(), {down, down + 1});
      }
      nodes.push_back(std::move(node));
      if (!addition.outputs.empty()) nodes.push_back(std::move(addition));
    }
    graph_.blocks[block].nodes = std::move(nodes);
    return read;
  }

 private:
  void Survey(int block) {
    for (const Node& node : graph_.blocks[block].nodes) {
      // Weights that the file has in a narrower type pass a cast that no longer does anything.
      if (node.op == OpCode::kCast && node.outputs[0] != kNone &&
          graph_.tensors[node.inputs[0]].type == graph_.tensors[node.outputs[0]].type) {
        sources_[node.outputs[0]] = sources_[node.inputs[0]];
        continue;
      }
      // What follows the inputs of a node's blocks is read within them.
      const std::size_t count =
          node.blocks.empty() ? node.inputs.size() : graph_.blocks[node.blocks[0]].inputs.size();
      for (int i = 0; i < static_cast<int>(count); ++i) {
        if (node.input(i) != kNone && !TakesAdapterAt(node, i))
          read_otherwise_[sources_[node.inputs[i]]] = true;
      }
      for (const int inner : node.blocks) Survey(inner);
    }
    for (const TensorId id : graph_.blocks[block].outputs) read_otherwise_[sources_[id]] = true;
  }

  Graph& graph_;
  // By tensor, of those that the graph had at first.
  std::vector<TensorId> sources_;
  std::vector<bool> read_otherwise_;
  std::vector<TensorId> downs_;  // Each is followed by its `up`.
};

}  // namespace

std::vector<Bytes> AddAdapters(Graph& graph, int rank, std::uint64_t seed) {
  AdapterPlacer placer(graph);
  Random random(seed);
  std::vector<Bytes> frozen;
  std::vector<Parameter> parameters;
  for (const Parameter& parameter : graph.parameters) {
    frozen.emplace_back();
    if (placer.Suits(parameter.tensor, rank)) {
      frozen.back() = graph.tensors[parameter.tensor].data;
      placer.Freeze(parameter, rank, random, parameters);
    } else {
      parameters.push_back(parameter);
    }
  }
  graph.parameters = std::move(parameters);
  placer.Attach(0);
  RemoveDeadNodes(graph);
  return frozen;
}

void MergeAdapter(std::span<const float> down, std::span<const float> up, int rank,
                  std::span<float> weights) {
  const std::size_t in = down.size() / rank;
  for (std::size_t i = 0; i < weights.size(); ++i) {
    double sum = weights[i];
    for (int k = 0; k < rank; ++k) sum += double{up[i / in * rank + k]} * down[k * in + i % in];
    weights[i] = static_cast<float>(sum);
  }
}

}  // namespace rondo
