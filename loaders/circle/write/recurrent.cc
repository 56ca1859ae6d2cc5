// The recurrent op as a builtin operator, in the few forms that other runtimes compute rightly.

#include <algorithm>

#include "loaders/circle/write/model.h"
#include "loaders/circle/write/writer.h"

namespace rondo {
namespace circle {
namespace {

namespace In = RecurrentInput;
namespace Out = RecurrentOutput;

constexpr int kGateInputs[] = {In::kInputWeights, In::kRecurrentWeights, In::kInputBias,
                               In::kPeepholes};

// The constant that `id` is or widens, if nothing else reads it.
TensorId StoredWeights(const Graph& graph, const Links& links, TensorId id) {
  if (links.use_count(id) != 1) return kNone;
  if (const Node* widening = links.writer(id, OpCode::kDequantize)) id = widening->inputs[0];
  return graph.tensors[id].is_constant() && links.use_count(id) == 1 ? id : kNone;
}

// Rows [first, first + count) of a constant's quantisation, as one pair if they are all alike.
Quantization RowsOf(const Quantization& all, int first, int count) {
  if (all.scales.size() == 1) return all;
  Quantization rows{{all.scales.begin() + first, all.scales.begin() + first + count},
                    {all.zero_points.begin() + first, all.zero_points.begin() + first + count},
                    0,
                    all.input_rounding};
  const bool alike =
      std::count(rows.scales.begin(), rows.scales.end(), rows.scales[0]) == count &&
      std::count(rows.zero_points.begin(), rows.zero_points.end(), rows.zero_points[0]) == count;
  return alike ? Quantization{{rows.scales[0]}, {rows.zero_points[0]}, 0, all.input_rounding}
               : rows;
}

// Whether the node alone takes a variable from `input` to `output`, starting from a real zero.
bool KeepsVariable(const Graph& graph, const Links& links, TensorId input, TensorId output,
                   const Shape& shape) {
  for (int i = 0; i < std::ssize(graph.variables); ++i) {
    if (graph.main().inputs[graph.input_count() + i] != input) continue;
    const Tensor& initial = graph.variables[i].initial;
    const bool offset = initial.quantization && SizeOf(initial.type) == 1;
    const auto zero = static_cast<std::byte>(offset ? initial.quantization->zero_points[0] : 0);
    const std::span<const std::byte> bytes = initial.data.view();
    return graph.main().outputs[graph.output_count() + i] == output && initial.shape == shape &&
           links.use_count(input) == 1 &&
           std::count(bytes.begin(), bytes.end(), zero) == std::ssize(bytes);
  }
  return false;
}

int CellActivationOf(const Activation& activation) {
  const auto* found =
      std::find(std::begin(kCellActivations), std::end(kCellActivations), activation);
  return found == std::end(kCellActivations) ? -1 : static_cast<int>(found - kCellActivations);
}

int GatesIn(const Node& node, int input) {
  return input == In::kPeepholes ? 3 : GateCount(node.op);
}

bool HasBuiltinWeights(const Graph& graph, const Links& links, const Node& node, int input) {
  if (node.input(input) == kNone) return input == In::kPeepholes;
  const TensorId stored = StoredWeights(graph, links, node.inputs[input]);
  if (stored == kNone || graph.tensors[stored].shape.size() == 0) return false;
  const Quantization* codes = graph.tensors[stored].quantization.get();
  if (codes == nullptr) return true;
  if (codes->axis != 0) return false;
  // The integer kernel has one scale per gate.
  const int rows = graph.tensors[stored].shape[0] / GatesIn(node, input);
  for (int gate = 0; stored == node.inputs[input] && gate < GatesIn(node, input); ++gate) {
    if (RowsOf(*codes, gate * rows, rows).scales.size() != 1) return false;
  }
  return true;
}

}  // namespace

// onert-micro ignores every option, takes one sample, and returns the last state as [1,1,H].
bool SubgraphWriter::WriteGru(const Node& node) {
  auto cell = node.attributes.as<RecurrentAttributes>();
  const bool batch_first = std::exchange(cell.batch_first, false);
  cell.masked_output = {};
  cell.output = RecurrentAttributes().output;
  const Tensor x = tensor(node.inputs[In::kX]);
  const TensorId state = node.output(Out::kState);
  if (shared_.model.format != FileFormat::kCircle || cell != RecurrentAttributes() ||
      node.output(Out::kSequence) != kNone || state == kNone || x.type != DType::kFloat32 ||
      x.dynamic_axes != 0 || x.shape[batch_first ? 0 : 1] != 1 || x.shape.size() == 0) {
    return false;
  }
  for (int i = In::kInputWeights; i < std::ssize(node.inputs); ++i) {
    const TensorId id = node.inputs[i];
    if (id == kNone) continue;
    if (i > In::kInitialState || !tensor(id).is_constant() || tensor(id).type != DType::kFloat32) {
      return false;
    }
  }

  TensorId sequence = node.inputs[In::kX];
  if (batch_first) {
    // The -1 lets a stream feed fewer steps.
    sequence = AddLike(sequence, {x.shape[1], 1, x.shape[2]});
    Emit({Code::kReshape, {node.inputs[In::kX], Ints({-1, 1, x.shape[2]})}, {sequence}});
  }
  const int units = tensor(state).shape[1];
  TensorId initial = node.input(In::kInitialState);
  if (initial == kNone) initial = Add(MakeConstant({1, units}, std::vector<float>(units)));
  const TensorId output = AddLike(state, {1, 1, units});
  Emit({Code::kGru,
        {sequence, node.inputs[In::kInputWeights], node.input(In::kInputBias),
         node.inputs[In::kRecurrentWeights], node.input(In::kRecurrentBias), initial},
        {output}});
  Emit({Code::kReshape, {output, Ints({1, units})}, {state}});
  return true;
}

bool SubgraphWriter::WriteCell(const Node& node) {
  if (!IsBuiltinCell(shared_.graph, shared_.links, node)) return false;
  const auto cell = node.attributes.as<RecurrentAttributes>();
  const bool lstm = node.op == OpCode::kLstm;
  const TensorId state = node.outputs[Out::kState];
  const Tensor x = tensor(node.inputs[In::kX]);
  TensorId sequence = node.outputs[Out::kSequence];
  if (sequence == kNone) {
    sequence = AddLike(state, {x.shape[0], x.shape[1], tensor(state).shape[1]}, x.dynamic_axes);
  }
  FileOperator op{lstm ? Code::kSequenceLstm : Code::kSequenceRnn,
                  {node.inputs[In::kX]},
                  {sequence},
                  {node.attributes, CellActivationOf(cell.candidate)}};
  shared_.model.cell_states.push_back(node.inputs[In::kInitialState]);
  if (lstm) {
    constexpr int kOperands[] = {LstmOperand::kInputWeights, LstmOperand::kRecurrentWeights,
                                 LstmOperand::kBiases, LstmOperand::kPeepholes};
    op.inputs.resize(LstmOperand::kCount, kNone);
    for (int i = 0; i < std::ssize(kOperands); ++i) {
      SplitGates(node.input(kGateInputs[i]), GatesIn(node, kGateInputs[i]),
                 &op.inputs[kOperands[i]]);
      if (cell.coupling == GateCoupling::kInputFromForget) op.inputs[kOperands[i]] = kNone;
    }
    op.inputs[LstmOperand::kState] = node.inputs[In::kInitialState];
    op.inputs[LstmOperand::kCell] = node.inputs[In::kInitialCell];
    shared_.model.cell_states.push_back(node.inputs[In::kInitialCell]);
    // TFLite Micro computes tanh whatever the activation, but refuses the older, shorter form.
    if (for_tflite() && cell.candidate != RecurrentAttributes().candidate)
      op.inputs.resize(LstmOperand::kLayerNorm);
    // Without layer normalisation, only the last one's scale is used.
    for (int i = 0; x.type != DType::kFloat32 && i < kLstmIntermediates; ++i) {
      op.intermediates.push_back(AddLike(state, {0}));
    }
  } else {
    for (const int input :
         {In::kInputWeights, In::kRecurrentWeights, In::kInputBias, In::kInitialState}) {
      op.inputs.push_back(node.inputs[input]);
    }
  }
  Emit(std::move(op));

  if (shared_.links.use_count(state) > 1) {
    const int time = cell.batch_first ? 0b010 : 0b001;
    const int others = 0b111 & ~time;
    const TensorId begin = Ints(cell.batch_first ? std::vector{0, -1, 0} : std::vector{-1, 0, 0});
    Emit({Code::kStridedSlice,
          {sequence, begin, Ints({0, 0, 0}), Ints({1, 1, 1})},
          {state},
          {StridedSliceAttributes{
              .begin_mask = others, .end_mask = others, .shrink_axis_mask = time}}});
  }
  return true;
}

void SubgraphWriter::SplitGates(TensorId joined, int count, TensorId* gates) {
  if (joined == kNone) return;
  const TensorId stored = StoredWeights(shared_.graph, shared_.links, joined);
  const Tensor all = tensor(stored);
  for (int i = 0; i < count; ++i) {
    Tensor gate = all;
    const int rows = gate.shape[0] /= count;
    gate.data = all.data.Slice(all.data.view().subspan(i * gate.byte_size(), gate.byte_size()), 1);
    if (all.quantization) {
      gate.quantization =
          std::make_shared<const Quantization>(RowsOf(*all.quantization, i * rows, rows));
    }
    const Shape shape = gate.shape;
    gates[i] = Add(std::move(gate));
    if (stored == joined) continue;
    const TensorId wide = AddLike(joined, shape);
    Emit({Code::kDequantize, {gates[i]}, {wide}});
    gates[i] = wide;
  }
}

}  // namespace circle

bool IsBuiltinCell(const Graph& graph, const Links& links, const Node& node) {
  namespace In = RecurrentInput;
  namespace Out = RecurrentOutput;
  if (node.op != OpCode::kLstm && node.op != OpCode::kRnn) return false;
  const auto cell = node.attributes.as<RecurrentAttributes>();
  const TensorId state = node.output(Out::kState);
  if (cell.reverse || cell.clip > 0 || circle::CellActivationOf(cell.candidate) < 0 ||
      state == kNone || node.input(In::kRecurrentBias) != kNone || node.input(In::kMask) != kNone ||
      node.input(In::kLengths) != kNone) {
    return false;
  }
  const Shape& shape = graph.tensors[state].shape;
  if (!circle::KeepsVariable(graph, links, node.input(In::kInitialState), state, shape))
    return false;
  for (const int input : circle::kGateInputs) {
    if (!circle::HasBuiltinWeights(graph, links, node, input)) return false;
  }
  if (node.op == OpCode::kRnn) return true;
  const TensorId last_cell = node.output(Out::kCell);
  // Without an activation, LiteRT's LSTM reads stale memory in place of the cell state.
  return cell.candidate != Activation() && cell.gate == RecurrentAttributes().gate &&
         cell.output == cell.candidate && cell.coupling != GateCoupling::kForgetFromInput &&
         circle::KeepsVariable(graph, links, node.input(In::kInitialCell), last_cell, shape) &&
         links.use_count(last_cell) == 1;
}

}  // namespace rondo
