#include "passes/training/dropout.h"

#include <algorithm>
#include <utility>

#include "engine/op.h"
#include "ops/elementwise/dropout.h"
#include "ops/traits.h"

namespace rondo {
namespace {

class DropoutPlacer {
 public:
  DropoutPlacer(Graph& graph, float rate)
      : graph_(graph),
        rate_(rate),
        key_(graph.AddTensor({.name = "dropout", .type = DType::kInt32, .shape = {1}})),
        origins_(graph.tensors.size(), kWeights) {
    for (const TensorId id : graph.main().inputs) origins_[id] = kData;
  }

  TensorId Run() {
    Visit(0);
    return count_ > 0 ? key_ : kNone;
  }

 private:
  // The latest of these that a tensor depends on.
  enum Origin : std::uint8_t { kWeights, kData, kLayer };

  Origin OriginOf(const std::vector<TensorId>& ids) const {
    Origin origin = kWeights;
    for (const TensorId id : ids) origin = std::max(origin, id != kNone ? origins_[id] : kWeights);
    return origin;
  }

  bool IsLayer(const Node& node) const {
    return (IsMatrixProduct(node.op) || IsConvolution(node.op) || IsRecurrent(node.op)) &&
           origins_[node.inputs[0]] != kWeights && origins_[node.inputs[1]] == kWeights;
  }

  // Returns the origin of the results of a node that has blocks.
  Origin VisitBlocks(Node& node) {
    const int before = count_;
    const int carried = node.op == OpCode::kScan ? node.attributes.as<ScanAttributes>().carried : 0;
    Origin origin = kData;
    for (const int index : node.blocks) {
      const std::vector<TensorId>& inputs = graph_.blocks[index].inputs;
      for (int i = 0; i < std::ssize(inputs); ++i)
        origins_[inputs[i]] = i < carried ? kData : std::max(kData, OriginOf({node.input(i)}));
      Visit(index);
      origin = std::max(origin, OriginOf(graph_.blocks[index].outputs));
    }
    if (count_ > before) node.inputs.push_back(key_);
    return origin;
  }

  void Visit(int block) {
    std::vector<Node> nodes;
    for (Node& node : graph_.blocks[block].nodes) {
      Origin origin = IsLayer(node) ? kLayer : OriginOf(node.inputs);
      // No gradient passes a loop, so it stays as it is.
      if (!node.blocks.empty() && node.op != OpCode::kWhile) origin = VisitBlocks(node);
      if (IsLayer(node) && origins_[node.inputs[0]] == kLayer &&
          graph_.tensors[node.inputs[0]].type == DType::kFloat32) {
        const TensorId thinned = graph_.AddTensor(graph_.tensors[node.inputs[0]]);
        nodes.push_back({OpCode::kDropout,
                         {std::exchange(node.inputs[0], thinned), key_},
                         {thinned},
                         DropoutAttributes{rate_, count_++}});
      }
      for (const TensorId id : node.outputs) {
        if (id != kNone) origins_[id] = origin;
      }
      nodes.push_back(std::move(node));
    }
    graph_.blocks[block].nodes = std::move(nodes);
  }

  Graph& graph_;
  float rate_;
  TensorId key_;
  std::vector<Origin> origins_;  // By tensor, of those that the graph had at first.
  int count_ = 0;
};

}  // namespace

TensorId AddDropout(Graph& graph, float rate) { return DropoutPlacer(graph, rate).Run(); }

}  // namespace rondo
