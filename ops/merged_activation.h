// The activations that a quantised layer applies to its result by table, in place of nodes of their
// own. They are a last, constant input of the layer, whose quantisation is that of the result
// before them. Files know nothing of this form.

#ifndef RONDO_OPS_MERGED_ACTIVATION_H_
#define RONDO_OPS_MERGED_ACTIVATION_H_

#include <optional>

#include "ops/traits.h"

namespace rondo {

inline constexpr OpCode kNoOp = OpCode::kCount;

// An op of one input and one output, with its attribute.
struct UnaryFunction {
  OpCode op = kNoOp;
  float parameter = 0;  // LEAKY_RELU's slope, or 1 for the approximate GELU.
};

// function(clamp(result)). Either may be absent.
struct MergedActivation {
  OpCode clamp = kNoOp;  // One that keeps the scale: what a file calls a fused activation.
  UnaryFunction function;
};

// Nothing unless the node is a function of one real number.
std::optional<UnaryFunction> UnaryFunctionOf(const NodeView& node);

// Nothing if the op's activation input is absent, or is something else.
std::optional<MergedActivation> MergedActivationOf(const NodeView& node);
// `result` is the layer's own output.
Tensor MakeMergedActivation(const MergedActivation& activation, const Tensor& result);

// The node without its merged activations, and then a node for each of them.
std::vector<Node> SpellActivations(Graph& graph, const Node& layer);
// Makes every merged activation a node again. Shapes stay inferred.
void SplitActivations(Graph& graph);

}  // namespace rondo

#endif  // RONDO_OPS_MERGED_ACTIVATION_H_
