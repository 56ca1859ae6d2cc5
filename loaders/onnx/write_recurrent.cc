// A recurrent node as a GRU, LSTM or RNN of one direction, in layout 0: onnxruntime has no other.

#include <algorithm>

#include "loaders/onnx/cell.h"
#include "loaders/onnx/node_writer.h"
#include "loaders/onnx/write_quantized.h"
#include "loaders/onnx/writer.h"

namespace rondo {
namespace onnx {
namespace {

using enum OpCode;
namespace in = RecurrentInput;

std::vector<Activation> ActivationsOf(const Node& node) {
  const auto cell = node.attributes.as<RecurrentAttributes>();
  if (node.op == kRnn) return {cell.candidate};
  if (node.op == kGru) return {cell.gate, cell.candidate};
  return {cell.gate, cell.candidate, cell.output};
}

std::vector<Attribute> AttributesOf(const Node& node, int units) {
  const auto cell = node.attributes.as<RecurrentAttributes>();
  std::vector<Attribute> attributes = {IntAttribute("hidden_size", units)};
  if (cell.reverse) attributes.push_back(StringAttribute("direction", "reverse"));
  if (cell.clip > 0) attributes.push_back(FloatAttribute("clip", cell.clip));
  if (node.op == kGru && cell.reset_after)
    attributes.push_back(IntAttribute("linear_before_reset", 1));
  if (cell.coupling == GateCoupling::kForgetFromInput)
    attributes.push_back(IntAttribute("input_forget", 1));
  if (ActivationsOf(node) == ActivationsOf({node.op})) return attributes;

  std::vector<std::string> names;
  std::vector<float> alphas;
  std::vector<float> betas;
  for (Activation activation : ActivationsOf(node)) {
    if (activation.kind == ActivationKind::kLinear) activation = {ActivationKind::kAffine, 1, 0};
    for (const CellActivation& known : kCellActivations) {
      if (known.kind != activation.kind) continue;
      names.emplace_back(known.name);
      if (known.alpha) alphas.push_back(activation.alpha);
      if (known.beta) betas.push_back(activation.beta);
    }
  }
  attributes.push_back(StringsAttribute("activations", names));
  if (!alphas.empty()) attributes.push_back(FloatsAttribute("activation_alpha", alphas));
  if (!betas.empty()) attributes.push_back(FloatsAttribute("activation_beta", betas));
  return attributes;
}

// Both biases as one vector. An absent one is computed, so that it is still absent when read back.
Value Biases(NodeWriter& w, Value input, Value recurrent, int rows) {
  if (input.absent() && recurrent.absent()) return {};
  for (Value* bias : {&input, &recurrent}) {
    if (bias->absent()) *bias = w.Fill(NodeWriter::Longs({rows}), MakeConstant<float>({}, {0}));
  }
  return w.Join(input, recurrent);
}

// Whether the node zeroes the final state of empty sequences, which ONNX's cells do themselves.
bool ZeroesEmptySequences(const NodeWriter& w, const Node& node) {
  const auto made_by = [&](TensorId id, OpCode op) {
    const Node* producer = w.Producer(id);
    return producer != nullptr && producer->op == op ? producer : nullptr;
  };
  const auto is_zero = [&](TensorId id) {
    const std::span<const std::byte> bytes = w.tensor(id).data.view();
    return w.tensor(id).is_constant() && w.tensor(id).shape.rank() == 0 &&
           std::count(bytes.begin(), bytes.end(), std::byte{0}) == std::ssize(bytes);
  };
  const Node* cell = node.op == kSelect ? w.Producer(node.inputs[1]) : nullptr;
  if (cell == nullptr || !IsRecurrent(cell->op) || cell->outputs[0] == node.inputs[1]) return false;
  const Node* column = made_by(node.inputs[0], kExpandDims);
  const Node* test = column == nullptr ? nullptr : made_by(column->inputs[0], kGreater);
  return test != nullptr && column->attributes.as<AxisAttributes>().axis == 1 &&
         test->inputs[0] == cell->input(in::kLengths) && is_zero(test->inputs[1]) &&
         is_zero(node.inputs[2]);
}

}  // namespace

Values WriteRecurrent(NodeWriter& w, const Node& node) {
  if (ZeroesEmptySequences(w, node)) return {w.Get(node.inputs[1])};
  if (!IsRecurrent(node.op)) return {};
  if (!FitsOnnxCell(node)) Refuse(Unsupported("ONNX has no such cell; lower it first"));
  const bool batch_first = node.attributes.as<RecurrentAttributes>().batch_first;
  const bool lstm = node.op == kLstm;
  const int units = w.tensor(node.inputs[in::kRecurrentWeights]).shape[1];
  const AxisMap layout = batch_first ? AxisMap{1, 0, 2} : IdentityMap(3);
  const Value x = w.Rearrange(w.Get(node.inputs[in::kX]), 3, layout);

  const auto one_direction = [&](const Value& value, int rank) {
    return w.Rearrange(value, rank, UnsqueezeMap(rank, {0}));
  };
  const auto gates = [&](int input) {
    const Value value = w.Get(node.input(input));
    return lstm ? w.TakeRows(value, Invert({kLstmGates.begin(), kLstmGates.end()}), units) : value;
  };
  // A state that the whole batch shares is repeated for each sample.
  const auto state = [&](int input) {
    const TensorId id = node.input(input);
    if (id == kNone) return Value();
    const Tensor& sequence = w.tensor(node.inputs[in::kX]);
    const int batch = batch_first ? 0 : 1;
    const bool shared = w.tensor(id).shape[0] == 1 && !w.tensor(id).is_dynamic(0) &&
                        (sequence.shape[batch] != 1 || sequence.is_dynamic(batch));
    const Value value = one_direction(w.Get(id), 2);
    if (!shared) return value;
    const Value samples = w.Op("Shape", {x}, {IntAttribute("start", 1), IntAttribute("end", 2)});
    return w.Op("Expand", {value, w.Join(samples, NodeWriter::Longs({units}))});
  };
  Value lengths = w.Get(node.input(in::kLengths));
  if (!lengths.absent() && w.tensor(node.input(in::kLengths)).type != DType::kInt32) {
    lengths = w.Cast(lengths, DType::kInt32);
  }
  const Value biases =
      Biases(w, gates(in::kInputBias), gates(in::kRecurrentBias), GateCount(node.op) * units);
  const Value peepholes = w.TakeRows(w.Get(node.input(in::kPeepholes)),
                                     Invert({kLstmPeepholes.begin(), kLstmPeepholes.end()}), units);
  const bool coded = IsIntegerLstm(w, node, x);
  const auto matrix = [&](int input) { return coded ? Value() : one_direction(gates(input), 2); };
  const Values inputs = {x,
                         matrix(in::kInputWeights),
                         matrix(in::kRecurrentWeights),
                         one_direction(biases, 1),
                         lengths,
                         state(in::kInitialState),
                         state(in::kInitialCell),
                         one_direction(peepholes, 1)};

  std::vector<bool> wanted;
  for (const TensorId id : node.outputs) wanted.push_back(id != kNone);
  const char* op_type = lstm ? "LSTM" : node.op == kGru ? "GRU" : "RNN";
  if (coded) op_type = "com.microsoft.DynamicQuantizeLSTM";
  Values outputs = w.Ops(op_type, coded ? IntegerLstmInputs(w, node, inputs) : inputs, wanted,
                         AttributesOf(node, units));
  outputs[0] = w.Rearrange(outputs[0], 4, Compose({0, 2, 3}, layout));
  for (std::size_t i = 1; i < outputs.size(); ++i) outputs[i] = w.Rearrange(outputs[i], 3, {1, 2});
  return outputs;
}

}  // namespace onnx

bool FitsOnnxCell(const Node& node) {
  const auto cell = node.attributes.as<RecurrentAttributes>();
  const std::vector<Activation> activations = onnx::ActivationsOf(node);
  const auto is_known = [&](const Activation& activation) {
    using enum ActivationKind;
    const ActivationKind kind = activation.kind;
    // onnxruntime's RNN has three functions only.
    return node.op == OpCode::kRnn ? kind == kTanh || kind == kRelu || kind == kSigmoid
                                   : kind != kClamp;
  };
  const bool repeats = node.input(RecurrentInput::kLengths) != kNone &&
                       cell.masked_output == MaskedOutput::kPrevious;
  return node.input(RecurrentInput::kMask) == kNone && !repeats && cell.cell_clip == 0 &&
         cell.coupling != GateCoupling::kInputFromForget && !cell.update_admits &&
         std::all_of(activations.begin(), activations.end(), is_known);
}

}  // namespace rondo
