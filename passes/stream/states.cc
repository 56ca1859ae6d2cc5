#include "passes/stream/states.h"

#include <algorithm>

#include "passes/axes/axis.h"
#include "passes/predicates.h"
#include "passes/stream/pace.h"

namespace rondo {
namespace {

// Whether a state input is absent or a constant.
bool StartsAfresh(const Graph& graph, const Node& node, int input = RecurrentInput::kInitialState) {
  return node.input(input) == kNone || graph.tensors[node.inputs[input]].is_constant();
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
      return CannotStream(graph, node, "is masked and starts from a state that is not zero");
  }
  attributes.masked_output = MaskedOutput::kState;
  node.attributes = attributes;
  return {};
}

// Likewise for the values that a scan carries.
void CarryValues(Graph& graph, Node& scan, const std::string& prefix) {
  for (int i = 0; i < scan.attributes.as<ScanAttributes>().carried; ++i) {
    if (!StartsAfresh(graph, scan, i)) continue;
    Tensor initial = graph.tensors[scan.inputs[i]];
    const Tensor state = {.name = prefix + (i == 0 ? "state" : Format("state_%d", i)),
                          .type = initial.type,
                          .shape = initial.shape,
                          .quantization = initial.quantization};
    scan.inputs[i] = graph.AddTensor(state);
    if (scan.outputs[i] == kNone) scan.outputs[i] = graph.AddTensor(state);
    graph.main().inputs.push_back(scan.inputs[i]);
    graph.main().outputs.push_back(scan.outputs[i]);
    graph.variables.push_back({state.name, std::move(initial)});
  }
}

bool IsStateInput(const Node& node, int input) {
  if (IsScan(node.op)) return input < node.attributes.as<ScanAttributes>().carried;
  return input == RecurrentInput::kInitialState || input == RecurrentInput::kInitialCell;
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
    const bool passes_on =
        TakesSteps(node.op) || std::any_of(node.inputs.begin(), node.inputs.end(),
                                           [&](TensorId id) { return id != kNone && carried[id]; });
    for (const TensorId id : node.outputs) {
      if (id != kNone) carried[id] = passes_on;
    }
  }
  return carried;
}

}  // namespace

Status CarryStates(Graph& graph, const Signature& signature, const std::vector<int>& streamed) {
  const std::vector<bool> carried = FindCarried(graph, signature);
  for (const int index : streamed) {
    const Node& node = graph.main().nodes[index];
    if (IsRecurrent(node.op) && IsFirstPiece(graph, node))
      return CannotStream(graph, node, "is only the first part of its layer");
    for (int i = 0; i < std::ssize(node.inputs); ++i) {
      if (IsStateInput(node, i) && !StartsAfresh(graph, node, i) && !carried[node.inputs[i]])
        return CannotStream(graph, node, "computes its first state anew in each call");
    }
  }
  int count = 0;
  for (const int index : streamed) {
    Node& node = graph.main().nodes[index];
    const std::string name = Format("recurrent_%d/", count++);
    if (IsScan(node.op)) {
      CarryValues(graph, node, name);
      continue;
    }
    RONDO_TRY(ContinueMaskedOutput(graph, node));
    CarryState(graph, node, RecurrentInput::kInitialState, RecurrentOutput::kState, name + "state");
    if (node.op == OpCode::kLstm)
      CarryState(graph, node, RecurrentInput::kInitialCell, RecurrentOutput::kCell, name + "cell");
  }
  return {};
}

}  // namespace rondo
