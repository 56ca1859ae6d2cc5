#include "passes/stream/stream.h"

#include <algorithm>

#include "ops/graph/editor.h"
#include "ops/registry.h"
#include "ops/traits.h"
#include "passes/axes/axis.h"
#include "passes/axes/series.h"
#include "passes/canonical/optional_inputs.h"
#include "passes/predicates.h"
#include "passes/signature/signature.h"

namespace rondo {
namespace {

Status Refuse(const Graph& graph, const Node& node, const char* reason) {
  return Unsupported("cannot stream: %s %s",
                     DescribeNode(graph.tensors, node, Float32Ops()).c_str(), reason);
}

// Whether a state input is absent or a constant.
bool StartsAfresh(const Graph& graph, const Node& node, int input = RecurrentInput::kInitialState) {
  return node.input(input) == kNone || graph.tensors[node.inputs[input]].is_constant();
}

// Which axis of each input is cut into calls, and its size in the window that they are cut from.
struct Cut {
  std::vector<int> axes;
  int steps = 0;  // In one call; 0 if calls are whole windows.
  int window = 0;
};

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
      // A dynamic window has no one size, so the proof takes any that is longer than a call.
      const int window = dynamic ? std::max({input.shape[axis], size + 1, 2}) : input.shape[axis];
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

// The recurrent ops that a stream of whole windows goes through: in a model of one step those of
// one step, and otherwise all but those that take the steps as their batch.
//
// Each call has to give what a longer window would, so nothing may need the steps of the call
// before. A file with state of its own has seen to that.
Result<std::vector<int>> FindStreamedOps(const Graph& graph, const Signature& signature,
                                         bool has_state) {
  std::vector<int> axes;
  for (const PortSignature& input : signature.inputs) axes.push_back(input.time_axis);
  const SeriesTrace time = FollowSeries(graph, axes);
  const std::vector<Node>& nodes = graph.main().nodes;
  const bool one_step = std::any_of(nodes.begin(), nodes.end(), [&](const Node& node) {
    return IsRecurrent(node.op) && StepsOf(graph, node) == 1;
  });
  std::vector<int> streamed;
  std::vector<TensorId> continuous = graph.main().outputs;
  for (int i = 0; i < std::ssize(nodes); ++i) {
    if (!IsRecurrent(nodes[i].op) || (one_step && StepsOf(graph, nodes[i]) > 1) ||
        std::count(time.batching.begin(), time.batching.end(), i) > 0)
      continue;
    streamed.push_back(i);
    continuous.push_back(nodes[i].inputs[RecurrentInput::kX]);
    if (time.RunsBackwards(nodes[i])) return Refuse(graph, nodes[i], "runs backwards in time");
  }
  for (const TensorId id : continuous) {
    if (const int index = time.of[id].broken_by; index >= 0 && !has_state) {
      return Refuse(graph, nodes[index],
                    "reads across the steps, and would lose those of the call before");
    }
  }
  return streamed;
}

// Makes a variable of one state, unless it is computed, or comes from the caller or a variable.
void CarryState(Graph& graph, Node& node, int input, int output, const std::string& name) {
  if (!StartsAfresh(graph, node, input)) return;
  const TensorId given = node.input(input);
  const Shape shape = {BatchOf(graph, node),
                       graph.tensors[node.inputs[RecurrentInput::kRecurrentWeights]].shape[1]};
  // The state has the type of the outputs, which for an integer GRU are codes whose zero is 0.
  const TensorId model = node.output(output) != kNone ? node.outputs[output]
                         : given != kNone
                             ? given
                             : *std::max_element(node.outputs.begin(), node.outputs.end());
  const Tensor state = {.name = name,
                        .type = graph.tensors[model].type,
                        .shape = shape,
                        .quantization = graph.tensors[model].quantization};
  std::vector<std::byte> bytes(state.byte_size());
  if (given != kNone) {
    const std::span<const std::byte> values = graph.tensors[given].data.view();
    for (std::size_t i = 0; i < bytes.size(); ++i) bytes[i] = values[i % values.size()];
  }
  Tensor initial = MakeConstant(state.type, shape, Bytes::Own(std::move(bytes)));
  initial.quantization = state.quantization;
  node.inputs.resize(RecurrentInput::kCount, kNone);
  node.outputs.resize(std::max<std::size_t>(node.outputs.size(), output + 1), kNone);
  node.inputs[input] = graph.AddTensor(state);
  if (node.outputs[output] == kNone) node.outputs[output] = graph.AddTensor(state);
  graph.main().inputs.push_back(node.inputs[input]);
  graph.main().outputs.push_back(node.outputs[output]);
  graph.variables.push_back({name, std::move(initial)});
}

// A masked step at the start of a call repeats an output of the call before. That is the carried
// state, provided that the state starts from zeros as the output does.
Status ContinueMaskedOutput(const Graph& graph, Node& node) {
  auto attributes = node.attributes.as<RecurrentAttributes>();
  const bool masked =
      node.input(RecurrentInput::kMask) != kNone || node.input(RecurrentInput::kLengths) != kNone;
  if (!masked || attributes.masked_output != MaskedOutput::kPrevious ||
      node.output(RecurrentOutput::kSequence) == kNone)
    return {};
  if (const TensorId given = node.input(RecurrentInput::kInitialState); given != kNone) {
    if (!graph.tensors[given].is_constant()) return {};
    if (!IsAllZero(graph.tensors[given]))
      return Refuse(graph, node, "is masked and starts from a state that is not zero");
  }
  attributes.masked_output = MaskedOutput::kState;
  node.attributes = attributes;
  return {};
}

// Refuses a loop, or without any recurrent op, weights that several nodes apply as an unrolled
// loop's do.
Status CheckFused(const Graph& graph) {
  const std::vector<Node>& nodes = graph.main().nodes;
  const bool has_recurrent = std::any_of(nodes.begin(), nodes.end(),
                                         [](const Node& node) { return IsRecurrent(node.op); });
  std::vector<bool> applied(graph.tensors.size());
  for (const Node& node : nodes) {
    const bool product = IsMatrixProduct(node.op) || node.op == OpCode::kConv;
    if (node.op == OpCode::kWhile || (product && applied[node.inputs[1]] && !has_recurrent)) {
      return Refuse(graph, node,
                    "is not fused into a recurrent op, so its state cannot be carried");
    }
    if (product) applied[node.inputs[1]] = graph.tensors[node.inputs[1]].is_constant();
  }
  return {};
}

// Whether the op starts from a constant, and another with its weights from a computed state, as
// when a decoder's steps became several nodes. Its own final state is then not the layer's.
bool IsFirstPiece(const Graph& graph, const Node& node) {
  constexpr int kWeights = RecurrentInput::kRecurrentWeights;
  return StartsAfresh(graph, node) &&
         std::any_of(graph.main().nodes.begin(), graph.main().nodes.end(), [&](const Node& other) {
           return other.op == node.op && other.inputs[kWeights] == node.inputs[kWeights] &&
                  !StartsAfresh(graph, other);
         });
}

// By tensor: whether it has anything of what the caller or the stream hands from call to call.
std::vector<bool> FindCarried(const Graph& graph, const Signature& signature) {
  std::vector<bool> carried(graph.tensors.size());
  for (std::size_t i = 0; i < graph.main().inputs.size(); ++i)
    carried[graph.main().inputs[i]] = i >= signature.inputs.size() || signature.inputs[i].is_state;
  for (const Node& node : graph.main().nodes) {
    const bool passes_on = IsRecurrent(node.op) ||
                           std::any_of(node.inputs.begin(), node.inputs.end(),
                                       [&](TensorId id) { return id != kNone && carried[id]; });
    for (const TensorId id : node.outputs) {
      if (id != kNone) carried[id] = passes_on;
    }
  }
  return carried;
}

Status CarryStates(Graph& graph, const Signature& signature, const std::vector<int>& streamed) {
  const std::vector<bool> carried = FindCarried(graph, signature);
  for (const int index : streamed) {
    const Node& node = graph.main().nodes[index];
    if (IsFirstPiece(graph, node))
      return Refuse(graph, node, "is only the first part of its layer");
    for (const int state : {RecurrentInput::kInitialState, RecurrentInput::kInitialCell}) {
      if (!StartsAfresh(graph, node, state) && !carried[node.inputs[state]])
        return Refuse(graph, node, "computes its first state anew in each call");
    }
  }
  int count = 0;
  for (const int index : streamed) {
    Node& node = graph.main().nodes[index];
    RONDO_TRY(ContinueMaskedOutput(graph, node));
    const std::string name = Format("recurrent_%d/", count++);
    CarryState(graph, node, RecurrentInput::kInitialState, RecurrentOutput::kState, name + "state");
    if (node.op == OpCode::kLstm)
      CarryState(graph, node, RecurrentInput::kInitialCell, RecurrentOutput::kCell, name + "cell");
  }
  return {};
}

}  // namespace

Status RefuseStateInputs(const Graph& graph) {
  RONDO_ASSIGN(const Signature signature, SignatureOf(graph));
  for (std::size_t i = 0; i < signature.inputs.size(); ++i) {
    if (!signature.inputs[i].is_state) continue;
    return Unsupported(
        "cannot stream: input '%s' is the model's state, which only its caller can carry over",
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
  if (cut.steps == 0) {
    RONDO_ASSIGN(const std::vector<int> streamed, FindStreamedOps(window, signature, has_state));
    RONDO_TRY(CarryStates(window, signature, streamed));
    return window;
  }

  const AxisTrace trace = FollowAxis(window, cut.axes, AxisKind::kTime);
  RONDO_TRY(
      WithContext(trace.obstacle, "cannot stream %d of a window's steps at a time", cut.steps));
  for (const int index : trace.stepping) {
    const Node& node = window.main().nodes[index];
    if (node.input(RecurrentInput::kLengths) != kNone)
      return Refuse(window, node, "takes lengths for a whole window");
    if (node.attributes.as<RecurrentAttributes>().reverse)
      return Refuse(window, node, "runs backwards in time");
  }
  RONDO_TRY(CarryStates(window, signature, trace.stepping));
  Editor editor(window);
  for (const Node& node : window.main().nodes) {
    if (!node.blocks.empty()) return Refuse(window, node, "has a subgraph");
    EmitResized(editor.EmitAt(node), trace, node, node.input(0), cut.steps);
  }
  editor.Commit();
  return Specialize(
      window, Float32Ops(),
      {.input_shapes = call_shapes, .trainable = window.parameters, .carry_variables = true});
}

}  // namespace rondo
