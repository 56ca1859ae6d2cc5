#include "passes/running/denormals.h"

#include <algorithm>
#include <cmath>

#include "base/float_mode.h"
#include "ops/common/element.h"
#include "ops/traits.h"

namespace rondo {
namespace {

constexpr float kDrowning = 0x1p-100F;  // Adding this much rounds a denormal away.
constexpr float kMagnifying = 0x1p32F;  // Three such factors bring one to 2^-30.

// Whether the tensor is a stored float32 with a magnitude for which `test` holds. Of one that
// trains, the starting values stand for all.
template <class Test>
bool HasValue(const Tensor& tensor, Test test) {
  if (tensor.storage == Storage::kComputed || tensor.type != DType::kFloat32) return false;
  const std::span<const float> values = tensor.values<float>();
  return std::any_of(values.begin(), values.end(), [&](float x) { return test(std::abs(x)); });
}

Tiny TinyErrorIn(const Graph& graph, const Node& node) {
  using enum OpCode;
  const auto at_least = [&](int index, float least) {
    if (node.input(index) == kNone) return false;
    const Tensor& tensor = graph.tensors[node.inputs[index]];
    return tensor.storage != Storage::kComputed && tensor.type == DType::kFloat32 &&
           !HasValue(tensor, [&](float size) { return size < least; });
  };
  const auto is_huge = [&](TensorId id) {
    return id != kNone &&
           HasValue(graph.tensors[id], [](float size) { return size > kMagnifying; });
  };
  const auto scales = [&] { return std::any_of(node.inputs.begin(), node.inputs.end(), is_huge); };
  const auto is_real = [&](TensorId id) {
    return id != kNone && IsFloating(graph.tensors[id].type);
  };
  if (OnlyMoves(KindOf(node.op)) || std::none_of(node.inputs.begin(), node.inputs.end(), is_real))
    return Tiny::kPasses;
  // What these ops make of it depends on their constants.
  if (IsMatrixProduct(node.op) || IsConvolution(node.op))
    return scales() ? Tiny::kMagnifies : at_least(2, kDrowning) ? Tiny::kDrowns : Tiny::kPasses;
  switch (node.op) {
    case kAdd:
    case kSub:
      return at_least(0, kDrowning) || at_least(1, kDrowning) ? Tiny::kDrowns : Tiny::kPasses;
    case kMul:
    case kPrelu:
      return scales() ? Tiny::kMagnifies : Tiny::kPasses;
    case kDiv:
      return at_least(1, 1 / kMagnifying) ? Tiny::kPasses : Tiny::kMagnifies;
    case kInstanceNorm:
    case kLayerNorm:
      return node.attributes.as<NormAttributes>().epsilon < 1 / kMagnifying / kMagnifying
                 ? Tiny::kMagnifies
                 : Tiny::kPasses;
    case kCast:
      return graph.tensors[node.outputs[0]].type == DType::kBool ? Tiny::kMagnifies : Tiny::kPasses;
    default:
      return TraitsOf(node.op).tiny;
  }
}

// Walks from the ops that magnify towards the inputs.
class DenormalSearch {
 public:
  explicit DenormalSearch(const Graph& graph)
      : graph_(graph), matters_(graph.tensors.size()), flushable_(graph.tensors.size(), true) {}

  std::vector<bool> Run() && {
    // A loop's values go round, so a find in its body takes another walk.
    do {
      again_ = false;
      Walk(graph_.main());
    } while (again_);
    return std::move(flushable_);
  }

 private:
  bool AnyMatters(const std::vector<TensorId>& ids) const {
    return std::any_of(ids.begin(), ids.end(),
                       [&](TensorId id) { return id != kNone && matters_[id]; });
  }

  // Returns whether that is news.
  bool Mark(const std::vector<TensorId>& ids) {
    bool news = false;
    for (const TensorId id : ids) {
      if (id == kNone || matters_[id] || !IsFloating(graph_.tensors[id].type)) continue;
      matters_[id] = news = true;
    }
    return news;
  }

  void WalkBlocksOf(const Node& node) {
    bool matters = AnyMatters(node.outputs);
    for (const int index : node.blocks) {
      Walk(graph_.blocks[index]);
      matters |= AnyMatters(graph_.blocks[index].inputs);
    }
    if (!matters) return;
    Mark(node.inputs);
    for (const int index : node.blocks) again_ |= Mark(graph_.blocks[index].outputs);
  }

  void Walk(const Block& block) {
    for (auto node = block.nodes.rbegin(); node != block.nodes.rend(); ++node) {
      if (!node->blocks.empty()) {
        WalkBlocksOf(*node);
        continue;
      }
      const Tiny tiny = TinyErrorIn(graph_, *node);
      if (tiny == Tiny::kDrowns || (tiny != Tiny::kMagnifies && !AnyMatters(node->outputs)))
        continue;
      for (const TensorId id : node->outputs) {
        if (id != kNone) flushable_[id] = false;
      }
      if (tiny != Tiny::kVanishes) Mark(node->inputs);
    }
  }

  const Graph& graph_;
  std::vector<bool> matters_;  // Whether the tensor's denormals do.
  std::vector<bool> flushable_;
  bool again_ = false;
};

}  // namespace

std::vector<bool> FindFlushable(const Graph& graph) {
  if (!FloatMode::kCanFlush) return {};
  return DenormalSearch(graph).Run();
}

}  // namespace rondo
