#include "passes/stream/stream.h"

#include <algorithm>
#include <cstdlib>

#include "ops/movement/view.h"
#include "ops/registry.h"
#include "passes/axes/axis.h"
#include "passes/axes/batch_axis.h"
#include "passes/canonical/optional_inputs.h"
#include "passes/predicates.h"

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

// [n,1,features] may well be a batch of single steps, whatever mixes it, unless a recurrent op
// steps along n.
int StreamedAxis(const Graph& example, int input) {
  const Shape& shape = example.tensors[example.main().inputs[input]].shape;
  return shape.rank() > 1 && shape[1] == 1 ? FindTimeAxis(example, input)
                                           : FindStepsAxis(example, input);
}

Result<Cut> FindCut(const Graph& graph, const std::vector<Shape>& shapes) {
  Cut cut{std::vector<int>(shapes.size(), -1)};
  const bool traces = std::any_of(graph.main().inputs.begin(), graph.main().inputs.end(),
                                  [&](TensorId id) { return graph.tensors[id].dynamic_axes != 0; });
  Graph example;
  if (traces) {
    RONDO_ASSIGN(example, SpecializeForTracing(graph));
  }
  for (int i = 0; i < std::ssize(shapes); ++i) {
    const Tensor& input = graph.tensors[graph.main().inputs[i]];
    const auto misfit = [&] {
      return InvalidArgument(
          "input '%s' has shape %s, but the model takes %s, and only the steps of a stream may "
          "differ",
          input.name.c_str(), shapes[i].ToString().c_str(), input.shape.ToString().c_str());
    };
    if (shapes[i].rank() != input.shape.rank()) return misfit();
    const int batch_axis = DeclaredBatchAxis(graph, i, traces ? StreamedAxis(example, i) : -1);
    // One step with the time first, [1,batch,features], declares the wrong axis.
    const int cells_batch_axis = traces ? FindBatchAxis(example, i) : -1;
    for (int axis = 0; axis < input.shape.rank(); ++axis) {
      const int size = shapes[i][axis];
      const bool dynamic = input.is_dynamic(axis);
      const bool is_batch = axis == batch_axis || axis == cells_batch_axis;
      if (dynamic ? is_batch : size == input.shape[axis]) continue;
      // A dynamic window has no one size, so the proof takes any that is longer than a call.
      const int window = dynamic ? std::max({input.shape[axis], size + 1, 2}) : input.shape[axis];
      if (cut.axes[i] >= 0 || size < 1 || window < 2 ||
          (cut.steps > 0 && (size != cut.steps || window != cut.window)))
        return misfit();
      cut.axes[i] = axis;
      cut.steps = size;
      cut.window = window;
    }
  }
  return cut;
}

// The recurrent ops that whole windows stream along. In a model that takes one step, ops with more
// steps run along something else, such as frequency.
std::vector<int> WindowedOps(const Graph& graph) {
  const std::vector<Node>& nodes = graph.main().nodes;
  const bool one_step = std::any_of(nodes.begin(), nodes.end(), [&](const Node& node) {
    return IsRecurrent(node.op) && StepsOf(graph, node) == 1;
  });
  std::vector<int> found;
  for (int i = 0; i < std::ssize(nodes); ++i) {
    if (IsRecurrent(nodes[i].op) && (!one_step || StepsOf(graph, nodes[i]) == 1))
      found.push_back(i);
  }
  return found;
}

// Whether a recurrent op runs backwards: by its own attribute, or because the views and gathers
// that lead to it turn its steps round.
bool RunsBackwards(const Graph& graph, int index) {
  const std::vector<Node>& nodes = graph.main().nodes;
  const Node& recurrent = nodes[index];
  bool backwards = recurrent.attributes.as<RecurrentAttributes>().reverse;
  const int steps = StepsOf(graph, recurrent);
  TensorId x = recurrent.inputs[0];
  int stride = StridesOf(graph.tensors[x].shape)[TimeAxisOf(recurrent)];  // Of the steps in x.
  while (steps > 1 && --index >= 0) {
    const Node& node = nodes[index];
    const auto output = std::find(node.outputs.begin(), node.outputs.end(), x);
    if (output == node.outputs.end()) continue;
    const Shape& shape = graph.tensors[x].shape;
    const int axis = AxisHolding(shape, stride, steps);
    if (axis < 0) break;
    if (node.op == OpCode::kGather && graph.tensors[node.inputs[1]].is_constant()) {
      const Shape& table = graph.tensors[node.inputs[0]].shape;
      const std::vector<std::int64_t> rows = IntsOf(graph.tensors[node.inputs[1]]);
      // The indices take the place of axis `first`, as the output's axes [first, last].
      const int first = *ResolveAxis(node.attributes.as<GatherAttributes>().axis, table.rank());
      const int last = first + shape.rank() - table.rank();
      const bool of_steps = axis >= first && axis <= last;
      if (of_steps && !std::is_sorted(rows.begin(), rows.end())) return true;
      const int source = of_steps ? first : axis < first ? axis : axis - (last - first);
      stride = stride / StridesOf(shape)[axis] * StridesOf(table)[source];
      x = node.inputs[0];
      if (stride == 0) break;
      continue;
    }
    if (KindOf(node.op) != OpKind::kView) break;
    const View view = (*ViewsOf(NodeView(graph.tensors, node)))[output - node.outputs.begin()];
    x = node.inputs[0];
    if (view.is_contiguous()) continue;
    backwards ^= view.strides[axis] < 0;
    stride = stride / StridesOf(shape)[axis] * std::abs(view.strides[axis]);
    if (stride == 0) break;
  }
  return backwards;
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
// loop's do. With a variable or a second input of numbers, the state may well be in the caller's
// hands. A mask, lengths and tokens hold no state.
Status CheckFused(const Graph& graph) {
  if (!graph.variables.empty()) return {};
  for (std::size_t i = 1; i < graph.main().inputs.size(); ++i) {
    const DType type = graph.tensors[graph.main().inputs[i]].type;
    if (type != DType::kBool && !IsIndex(type)) return {};
  }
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

Status CarryStates(Graph& graph, const std::vector<int>& streamed) {
  for (const int index : streamed) {
    const Node& node = graph.main().nodes[index];
    if (IsFirstPiece(graph, node))
      return Refuse(graph, node, "is only the first part of its layer");
  }
  int count = 0;
  for (const int index : streamed) {
    Node& node = graph.main().nodes[index];
    if (RunsBackwards(graph, index)) return Refuse(graph, node, "runs backwards in time");
    RONDO_TRY(ContinueMaskedOutput(graph, node));
    const std::string name = Format("recurrent_%d/", count++);
    CarryState(graph, node, RecurrentInput::kInitialState, RecurrentOutput::kState, name + "state");
    if (node.op == OpCode::kLstm)
      CarryState(graph, node, RecurrentInput::kInitialCell, RecurrentOutput::kCell, name + "cell");
  }
  return {};
}

}  // namespace

Result<Graph> SpecializeStream(Graph graph, SpecializeOptions options) {
  UseDefaults(graph);
  RONDO_TRY(CheckFused(graph));
  for (int i = static_cast<int>(options.input_shapes.size()); i < graph.input_count(); ++i) {
    options.input_shapes.push_back(graph.tensors[graph.main().inputs[i]].shape);
  }
  options.carry_variables = true;
  const std::vector<Shape> call_shapes = options.input_shapes;
  RONDO_ASSIGN(const Cut cut, FindCut(graph, call_shapes));
  for (std::size_t i = 0; i < call_shapes.size(); ++i) {
    if (cut.axes[i] >= 0) options.input_shapes[i][cut.axes[i]] = cut.window;
  }
  RONDO_ASSIGN(Graph window, Specialize(graph, Float32Ops(), std::move(options)));
  if (cut.steps == 0) {
    RONDO_TRY(CarryStates(window, WindowedOps(window)));
    return window;
  }

  const AxisTrace trace = FollowAxis(window, cut.axes, AxisKind::kTime);
  RONDO_TRY(
      WithContext(trace.obstacle, "cannot stream %d of a window's steps at a time", cut.steps));
  if (trace.stepping.empty() && !WindowedOps(window).empty()) {
    return InvalidArgument("the call's shape differs from the model's on an axis that is not time");
  }
  for (const int index : trace.stepping) {
    const Node& node = window.main().nodes[index];
    if (node.input(RecurrentInput::kLengths) != kNone)
      return Refuse(window, node, "takes lengths for a whole window");
  }
  RONDO_TRY(CarryStates(window, trace.stepping));
  std::vector<Node> resized;
  Emitter emitter(window, resized);
  for (const Node& node : window.main().nodes) {
    if (!node.blocks.empty()) return Refuse(window, node, "has a subgraph");
    EmitResized(emitter, trace, node, node.input(0), cut.steps);
  }
  window.main().nodes = std::move(resized);
  return Specialize(
      window, Float32Ops(),
      {.input_shapes = call_shapes, .trainable = window.parameters, .carry_variables = true});
}

}  // namespace rondo
