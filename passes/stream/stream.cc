#include "passes/stream/stream.h"

#include <algorithm>

#include "ops/common/element.h"
#include "ops/graph/editor.h"
#include "ops/registry.h"
#include "ops/traits.h"
#include "passes/axes/axis.h"
#include "passes/axes/resize.h"
#include "passes/axes/series.h"
#include "passes/canonical/optional_inputs.h"
#include "passes/signature/signature.h"
#include "passes/stream/history.h"
#include "passes/stream/pace.h"
#include "passes/stream/plain_windows.h"
#include "passes/stream/single_steps.h"
#include "passes/stream/states.h"

namespace rondo {
namespace {

constexpr bool kHasWindows = IsBuilt("PAD") || IsBuilt("CONV_2D") || IsBuilt("DEPTHWISE_CONV_2D") ||
                             IsBuilt("AVERAGE_POOL_2D") || IsBuilt("MAX_POOL_2D");

// Which axis of each input is cut into calls, and its size in the window that they are cut from.
struct Cut {
  std::vector<int> axes;
  int steps = 0;  // In one call; 0 if calls are whole windows.
  int window = 0;
};

// A dynamic window has no one size, so the proof takes some calls' worth. It is well above the
// example's, which leaves several positions behind every convolution and stride. The number of
// calls is odd, so that a call does not pass for a half or a quarter of the window.
int DynamicWindow(int example, int steps) {
  constexpr int kMargin = 16;
  if (steps < 1 || steps > kMaxElements) return steps;
  return (((example + kMargin) / steps + 2) | 1) * steps;
}

Result<Cut> FindCut(const Graph& graph, const Signature& signature,
                    const std::vector<Shape>& shapes) {
  Cut cut{std::vector<int>(shapes.size(), -1)};
  for (int i = 0; i < std::ssize(shapes); ++i) {
    const Tensor& input = graph.tensors[graph.main().inputs[i]];
    const auto misfit = [&] {
      return InvalidArgument(
          "input '%s' has shape %s, but the model takes %s, and a stream may not differ on an axis "
          "that is not time",
          input.name.c_str(), shapes[i].ToString().c_str(), input.shape.ToString().c_str());
    };
    if (shapes[i].rank() != input.shape.rank()) return misfit();
    for (int axis = 0; axis < input.shape.rank(); ++axis) {
      const int size = shapes[i][axis];
      const bool dynamic = input.is_dynamic(axis);
      const bool is_time = axis == signature.inputs[i].time_axis;
      if (dynamic ? !is_time : size == input.shape[axis]) continue;
      const int window = dynamic ? DynamicWindow(input.shape[axis], size) : input.shape[axis];
      if (!is_time || size < 1 || window < 2 ||
          (cut.steps > 0 && (size != cut.steps || window != cut.window)))
        return misfit();
      cut.axes[i] = axis;
      cut.steps = size;
      cut.window = window;
    }
  }
  return cut;
}

// Whether a call is one frame, so that ops of more steps run along something else, such as
// frequency. An encoder along time with a head of one step looks the same, so there the user has to
// say.
Result<bool> TakesOneFrame(const Graph& graph, const Signature& signature,
                           const std::vector<int>& axes) {
  if (!TakesOneStep(graph)) return false;
  const SeriesTrace time = FollowSeries(graph, axes);
  if (time.stepping.empty()) return true;
  if (signature.declared.find(".time=") != std::string::npos) return false;
  return CannotStream(graph, graph.main().nodes[time.stepping[0]],
                      "may run along time or within a frame; declare the input's time axis in "
                      "`signature`, as in0.time=1 or in0.time=none");
}

bool Lists(const std::vector<int>& nodes, int index) {
  return std::find(nodes.begin(), nodes.end(), index) != nodes.end();
}

// The nodes whose state a stream of whole windows carries. In a model of one frame they are those
// of one step. Otherwise they are the scans along time, and the recurrent ops of several steps but
// for those that take time as their batch.
//
// Each call has to give what a longer window would, so nothing may need the steps of the call
// before, unless its result is `continued`. A file with state of its own has seen to that.
Result<std::vector<int>> FindStreamedOps(const Graph& graph, const std::vector<int>& axes,
                                         bool has_state, bool one_frame,
                                         const std::vector<bool>& continued) {
  const SeriesTrace time = FollowSeries(graph, axes, continued);
  if (kPicksSteps && !has_state) RONDO_TRY(RefuseUnrolledSteps(graph, time));
  const std::vector<Node>& nodes = graph.main().nodes;
  std::vector<int> streamed;
  std::vector<TensorId> continuous = graph.main().outputs;
  for (int i = 0; i < std::ssize(nodes); ++i) {
    const Node& node = nodes[i];
    if (!TakesSteps(node.op) || one_frame != (StepsOf(graph, node) == 1) || Lists(time.batching, i))
      continue;
    if (IsScan(node.op) && !one_frame) {
      if (!Lists(time.stepping, i)) continue;
      const auto scan = node.attributes.as<ScanAttributes>();
      for (int k = scan.carried; k < scan.carried + scan.scanned && !has_state; ++k) {
        if (time.AxisIn(graph, node.inputs[k]) != 0)
          return CannotStream(graph, node, "scans rows that would start anew in each call");
      }
    }
    streamed.push_back(i);
    if (!IsScan(node.op)) continuous.push_back(node.inputs[RecurrentInput::kX]);
    if (time.RunsBackwards(node)) return CannotStream(graph, node, "runs backwards in time");
  }
  for (const TensorId id : continuous) {
    if (const int index = time.of[id].broken_by; index >= 0 && !has_state) {
      return CannotStream(graph, nodes[index],
                          "reads across the steps, and would lose those of the call before");
    }
  }
  return streamed;
}

// No trace can tell an axis of one step from the other axes of size 1. So a file of one step gets
// no history, and must not pad such an axis as a causal layer does.
Status RefusePaddedStep(const Graph& graph) {
  for (const Node& node : graph.main().nodes) {
    const bool slides = IsConvolution(node.op) || TraitsOf(node.op).family == Family::kPool;
    if (!slides && node.op != OpCode::kPad) continue;
    const NodeView view(graph.tensors, node);
    const Shape& x = view.input(0).shape;
    for (int axis = 0; axis < x.rank(); ++axis) {
      if (x[axis] != 1) continue;
      const Result<AxisMap> map = AxisRuleOf(node.op)(view, {0, axis, StridesOf(x)[axis]});
      if (!map.ok() || !map->reach || map->reach->pad_before <= 0) continue;
      if (map->reach->pad_after == 0 || (slides && map->reach->stops > 1)) {
        return CannotStream(graph, node,
                            "pads a single step in place of those before it; a file of several "
                            "steps would stream");
      }
    }
  }
  return {};
}

Result<Graph> SpecializeAgain(const Graph& graph, std::vector<Shape> shapes = {}) {
  return Specialize(
      graph, Float32Ops(),
      {.input_shapes = std::move(shapes), .trainable = graph.parameters, .carry_variables = true});
}

// A stream whose calls are whole windows. It may also sum each window up, as a mean over time does.
Result<Graph> StreamWindows(Graph graph, const Signature& signature, bool has_state) {
  std::vector<int> axes;
  bool has_steps = false;
  bool has_one_step = false;
  for (const PortSignature& input : signature.inputs) {
    const Shape& shape = graph.tensors[graph.main().inputs[axes.size()]].shape;
    const int steps = input.time_axis >= 0 ? shape[input.time_axis] : 0;
    axes.push_back(steps > 1 ? input.time_axis : -1);
    has_steps |= steps > 1;
    has_one_step |= steps == 1;
  }
  if (kHasWindows && has_one_step && !has_steps && !has_state) RONDO_TRY(RefusePaddedStep(graph));

  RONDO_ASSIGN(const bool one_frame, TakesOneFrame(graph, signature, axes));
  Status uneven;
  if (kKeepsHistories && has_steps && !has_state && !one_frame) {
    const AxisTrace trace = FollowAxis(graph, axes, AxisKind::kStream);
    const Result<std::vector<Pace>> paces = FindPaces(graph, trace, 0);
    uneven = paces.status();
    std::vector<bool> continued;
    for (const auto& window : trace.windows) continued.push_back(window.has_value());
    if (paces.ok() && std::count(continued.begin(), continued.end(), true) > 0) {
      RONDO_ASSIGN(const std::vector<int> streamed,
                   FindStreamedOps(graph, axes, false, false, continued));
      RONDO_TRY(CarryStates(graph, signature, streamed));
      RONDO_TRY(CarryHistories(graph, trace, *paces));
      return SpecializeAgain(graph);
    }
  }
  // Layers that only lead to such a summary may treat each window on its own.
  const Result<std::vector<int>> streamed = FindStreamedOps(graph, axes, has_state, one_frame, {});
  if (!streamed.ok()) return uneven.ok() ? streamed.status() : uneven;
  RONDO_TRY(CarryStates(graph, signature, *streamed));
  return graph;
}

// Rewrites a window for calls of another number of steps.
Status CutWindow(Graph& graph, const Signature& signature, const Cut& cut) {
  const AxisTrace trace =
      FollowAxis(graph, cut.axes, kKeepsHistories ? AxisKind::kStream : AxisKind::kTime);
  RONDO_TRY(
      WithContext(trace.obstacle, "cannot stream %d of a window's steps at a time", cut.steps));
  for (const Node& node : graph.main().nodes) {
    if (!node.blocks.empty() && !IsScan(node.op))
      return CannotStream(graph, node, "has a subgraph");
  }
  for (const int index : trace.stepping) {
    const Node& node = graph.main().nodes[index];
    if (IsScan(node.op) ? node.attributes.as<ScanAttributes>().reverse
                        : node.attributes.as<RecurrentAttributes>().reverse)
      return CannotStream(graph, node, "runs backwards in time");
    if (!IsScan(node.op) && node.input(RecurrentInput::kLengths) != kNone)
      return CannotStream(graph, node, "takes lengths for a whole window");
  }
  if (kKeepsHistories) {
    RONDO_ASSIGN(const std::vector<Pace> paces, FindPaces(graph, trace, cut.steps));
    RONDO_TRY(CarryStates(graph, signature, trace.stepping));
    return CarryHistories(graph, trace, paces);
  }
  RONDO_TRY(CarryStates(graph, signature, trace.stepping));
  Editor editor(graph);
  for (const Node& node : graph.main().nodes) {
    const int axis = node.inputs.empty() ? -1 : trace.AxisIn(graph, node.inputs[0]);
    if (axis < 0) continue;
    const int others = graph.tensors[node.inputs[0]].shape[axis] / cut.window;
    EmitResized(editor.EmitAt(node), trace, node, node.inputs[0],
                SaturateToInt(std::int64_t{others} * cut.steps));
  }
  editor.Commit();
  return {};
}

// Refuses a loop, or without any recurrent op or scan, weights that several nodes apply as an
// unrolled loop's do.
Status CheckFused(const Graph& graph) {
  const std::vector<Node>& nodes = graph.main().nodes;
  const bool has_recurrent =
      std::any_of(nodes.begin(), nodes.end(), [](const Node& node) { return TakesSteps(node.op); });
  std::vector<bool> applied(graph.tensors.size());
  for (const Node& node : nodes) {
    const bool product = IsMatrixProduct(node.op) || node.op == OpCode::kConv;
    if (node.op == OpCode::kWhile || (product && applied[node.inputs[1]] && !has_recurrent)) {
      return CannotStream(graph, node,
                          "is not fused into a recurrent op, so its state cannot be carried");
    }
    if (product) applied[node.inputs[1]] = graph.tensors[node.inputs[1]].is_constant();
  }
  return {};
}

}  // namespace

Status RefuseStateInputs(const Graph& graph) {
  RONDO_ASSIGN(const Signature signature, SignatureOf(graph));
  for (std::size_t i = 0; i < signature.inputs.size(); ++i) {
    if (!signature.inputs[i].is_state) continue;
    return Unsupported(
        "cannot stream: input '%s' is the model's state; to carry it over, set `state` to auto",
        graph.file.inputs[i].name.c_str());
  }
  return {};
}

Result<Graph> SpecializeStream(Graph graph, SpecializeOptions options) {
  UseDefaults(graph);
  RONDO_ASSIGN(const Signature signature, SignatureOf(graph));
  const bool has_state = !graph.variables.empty() ||
                         std::any_of(signature.inputs.begin(), signature.inputs.end(),
                                     [](const PortSignature& input) { return input.is_state; });
  if (!has_state) RONDO_TRY(CheckFused(graph));
  for (int i = static_cast<int>(options.input_shapes.size()); i < graph.input_count(); ++i) {
    options.input_shapes.push_back(graph.tensors[graph.main().inputs[i]].shape);
  }
  options.carry_variables = true;
  const std::vector<Shape> call_shapes = options.input_shapes;
  RONDO_ASSIGN(const Cut cut, FindCut(graph, signature, call_shapes));
  for (std::size_t i = 0; i < call_shapes.size(); ++i) {
    if (cut.axes[i] >= 0) options.input_shapes[i][cut.axes[i]] = cut.window;
  }
  RONDO_ASSIGN(Graph window, Specialize(graph, Float32Ops(), std::move(options)));
  if (kKeepsHistories && (cut.steps > 0 || !has_state)) {
    std::vector<int> axes;
    for (const PortSignature& input : signature.inputs) axes.push_back(input.time_axis);
    if (RestoreDilations(window)) {
      RONDO_ASSIGN(window, SpecializeAgain(window));
    }
    if (SpellOutGathers(window, axes)) {
      RONDO_ASSIGN(window, SpecializeAgain(window));
    }
  }
  if (cut.steps == 0) return StreamWindows(std::move(window), signature, has_state);
  RONDO_TRY(CutWindow(window, signature, cut));
  return SpecializeAgain(window, call_shapes);
}

}  // namespace rondo
