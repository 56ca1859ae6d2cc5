#include "passes/stream/single_steps.h"

#include "ops/common/element.h"
#include "ops/movement/view.h"
#include "ops/traits.h"
#include "passes/stream/pace.h"

namespace rondo {
namespace {

// Bits for the picked steps that a tensor was made from.
enum : std::uint8_t { kFirstStep = 1, kSecondStep = 2, kBothSteps = 3 };

// The one step of its input's series that this output is, or -1.
int PickedStep(const Graph& graph, const SeriesTrace& time, const Node& node, int output) {
  const int axis = node.inputs.empty() ? -1 : time.AxisIn(graph, node.inputs[0]);
  if (axis < 0 || time.of[node.outputs[output]].size > 0) return -1;
  const Series& series = time.of[node.inputs[0]];
  const NodeView view(graph.tensors, node);
  if (KindOf(node.op) == OpKind::kView)
    return (*ViewsOf(view))[output].offset / series.stride % series.size;
  if (node.op != OpCode::kGather || !view.input(1).is_constant() || view.input(1).shape.size() != 1)
    return -1;
  return static_cast<int>((IntsOf(view.input(1))[0] + series.size) % series.size);
}

}  // namespace

Status RefuseUnrolledSteps(const Graph& graph, const SeriesTrace& time) {
  std::vector<std::uint8_t> made_from(graph.tensors.size());
  const auto steps_of = [&](TensorId id) { return id == kNone ? 0 : made_from[id]; };
  for (const Node& node : graph.main().nodes) {
    int steps = 0;
    bool differ = false;
    for (const TensorId id : node.inputs) {
      differ |= steps != 0 && steps_of(id) != 0 && steps_of(id) != steps;
      steps |= steps_of(id);
    }
    const bool joins_in_order = OnlyMoves(KindOf(node.op)) && steps_of(node.input(0)) == kFirstStep;
    // The trace has lost the joined steps, so these would get neither a state nor a history.
    const bool slides = IsConvolution(node.op) || TraitsOf(node.op).family == Family::kPool;
    if ((differ && !joins_in_order) || (steps != 0 && IsScan(node.op)) ||
        (steps == kBothSteps && slides)) {
      return CannotStream(graph, node,
                          "reads steps that the file spells out one by one, and would lose those "
                          "of the call before; export the cell as a loop, or for one step");
    }
    for (int i = 0; i < std::ssize(node.outputs); ++i) {
      if (node.outputs[i] == kNone) continue;
      const int picked = PickedStep(graph, time, node, i);
      made_from[node.outputs[i]] = picked == 0 ? kFirstStep : picked == 1 ? kSecondStep : steps;
    }
  }
  return {};
}

}  // namespace rondo
