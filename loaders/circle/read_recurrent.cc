// The builtin GRU, LSTM and RNN operators, onto the one recurrent op.

#include <cstring>

#include "engine/provenance.h"
#include "loaders/circle/subgraph_reader.h"

namespace rondo::circle {
namespace {

// Where the bidirectional operators have their operands.
constexpr int kBackwardRnn = 4;  // Added to the forward direction's.
constexpr int kRnnSecondInput = 9;
constexpr int kBackwardLstm = 17;
constexpr int kLstmStates = 35;
constexpr int kLstmSecondInput = 39;

}  // namespace

struct SubgraphReader::Direction {
  int shift;  // Of its weights, from their place in the one-directional operator.
  int state;  // The operand that holds its state. An LSTM's cell follows.
  RecurrentAttributes attributes;
};

// `order` gives the operands W, U, b, c and the initial state. The input is time first.
Status SubgraphReader::ReadGru(const std::array<int, 5>& order, bool keeps_time_axis) {
  if (options_.activation != 0 && options_.activation != kFusedTanh) {
    return Unsupported("the GRU has a fused activation, on which runtimes disagree");
  }
  Node gru{OpCode::kGru, {node_.input(0)}};
  for (const int operand : order) gru.inputs.push_back(node_.input(operand));
  if (DeclaredRank(order[0]) != 2 || DeclaredRank(order[1]) != 2) {
    return InvalidFile("the GRU's weights are not matrices");
  }
  // ONE's test recipe has the two matrices the other way round, which shows unless F equals H.
  const auto is_recurrent = [this](int operand) {
    const Ints& shape = *Declared(operand)->shape();
    return shape.Get(0) == std::int64_t{3} * shape.Get(1);
  };
  if (is_recurrent(order[0]) && !is_recurrent(order[1])) {
    std::swap(gru.inputs[RecurrentInput::kInputWeights],
              gru.inputs[RecurrentInput::kRecurrentWeights]);
    std::swap(gru.inputs[RecurrentInput::kInputBias], gru.inputs[RecurrentInput::kRecurrentBias]);
  }
  if (DeclaredRank(0) == 3 && DeclaredRank(order[4]) == 2 &&
      Declared(0)->shape()->Get(1) != Declared(order[4])->shape()->Get(0)) {
    return InvalidFile("the GRU's input is not [steps, batch, features] with its state's batch");
  }

  const TensorId output = node_.outputs[0];
  const bool expands = keeps_time_axis && !options_.returns_sequence;
  const TensorId result = expands ? file_.graph.AddTensor(tensor(output)) : output;
  gru.outputs = {kNone, kNone};
  gru.outputs[options_.returns_sequence ? RecurrentOutput::kSequence : RecurrentOutput::kState] =
      result;
  emit_.Add(std::move(gru));
  if (expands) emit_.Add({OpCode::kExpandDims, {result}, {output}, AxisAttributes{0}});
  return {};
}

Status SubgraphReader::ReadCells(Code code) {
  const bool lstm = node_.op == OpCode::kLstm;
  Direction forward{0, lstm ? int{LstmOperand::kState} : 4,
                    node_.attributes.as<RecurrentAttributes>()};
  forward.attributes.candidate = kCellActivations[options_.activation];
  if (lstm) forward.attributes.output = forward.attributes.candidate;
  const TensorId x = node_.input(0);
  const TensorId output = node_.outputs[0];
  const auto like_output = [&] { return file_.graph.AddTensor(tensor(output)); };
  if (tensor(output).type == DType::kFloat32) {
    for (const TensorId id : node_.inputs) NoteHybridWeights(code, id);
  }

  if (code == Code::kSequenceLstm || code == Code::kSequenceRnn) {
    return ReadDirection(forward, x, output);
  }
  if (code == Code::kLstm || code == Code::kRnn) {
    const TensorId sequence = like_output();
    RONDO_TRY(ReadDirection(forward, emit_.ExpandDims(x, 0), sequence));
    emit_.Add({OpCode::kSqueeze, {sequence, emit_.Ints({0})}, {output}});
    return {};
  }

  // A second input, if it has no weights of its own, is what the backward direction reads.
  const int second = lstm ? kLstmSecondInput : kRnnSecondInput;
  for (int i = second + 1; i < std::ssize(node_.inputs); ++i) {
    if (node_.inputs[i] != kNone && tensor(node_.inputs[i]).shape.size() > 0) {
      return Unsupported("the bidirectional layer has auxiliary weights");
    }
  }
  const TensorId other = node_.input(second);
  const bool has_other =
      other != kNone && !(tensor(other).is_constant() && tensor(other).shape.size() == 0);
  if (lstm) forward.state = kLstmStates;
  Direction backward{lstm ? kBackwardLstm : kBackwardRnn, forward.state + (lstm ? 2 : kBackwardRnn),
                     forward.attributes};
  backward.attributes.reverse = true;
  const bool merges = options_.merges_directions;
  const TensorId first = merges ? like_output() : output;
  const TensorId last = merges ? like_output() : node_.output(1);
  RONDO_TRY(ReadDirection(forward, x, first));
  RONDO_TRY(ReadDirection(backward, has_other ? other : x, last));
  if (merges) emit_.Add({OpCode::kConcat, {first, last}, {output}, AxisAttributes{-1}});
  return {};
}

Status SubgraphReader::ReadDirection(const Direction& direction, TensorId x, TensorId sequence) {
  const bool lstm = node_.op == OpCode::kLstm;
  const bool real = tensor(node_.outputs[0]).type == DType::kFloat32;
  const int shift = direction.shift;
  RecurrentAttributes attributes = direction.attributes;
  Node cell{node_.op, std::vector<TensorId>(RecurrentInput::kCount, kNone), {sequence}};
  cell.inputs[RecurrentInput::kX] = x;

  struct Group {
    int input, lstm_operand, rnn_operand;
  };
  for (const Group group : {Group{RecurrentInput::kInputWeights, LstmOperand::kInputWeights, 1},
                            {RecurrentInput::kRecurrentWeights, LstmOperand::kRecurrentWeights, 2},
                            {RecurrentInput::kInputBias, LstmOperand::kBiases, 3}}) {
    const int first = shift + (lstm ? group.lstm_operand : group.rnn_operand);
    RONDO_ASSIGN(cell.inputs[group.input], JoinGates(first, GateCount(node_.op), real));
  }
  if (lstm) {
    if (node_.input(shift + LstmOperand::kProjection) != kNone ||
        (direction.state == LstmOperand::kState &&
         node_.input(LstmOperand::kLayerNorm + 1) != kNone)) {
      return Unsupported("the LSTM has a projection or layer normalisation");
    }
    RONDO_ASSIGN(cell.inputs[RecurrentInput::kPeepholes],
                 JoinGates(shift + LstmOperand::kPeepholes, 3, real));
    if (node_.input(shift + LstmOperand::kInputWeights) == kNone) {
      attributes.coupling = GateCoupling::kInputFromForget;
    }
  }

  for (int i = 0; i < (lstm ? 2 : 1); ++i) {
    const TensorId initial = node_.input(direction.state + i);
    if (initial == kNone) return InvalidFile("it has no state");
    cell.inputs[i == 0 ? RecurrentInput::kInitialState : RecurrentInput::kInitialCell] = initial;
    Slot& slot = slots_[operator_->inputs()->Get(direction.state + i)];
    TensorId final = kNone;
    if (slot.state >= 0) {
      final = file_.graph.AddTensor({.name = tensor(node_.outputs[0]).name,
                                     .type = tensor(initial).type,
                                     .quantization = tensor(initial).quantization});
      file_.states[slot.state].current = slot.id = final;
    }
    cell.outputs.push_back(final);
  }
  if (!real && Length(operator_->intermediates()) == kLstmIntermediates &&
      cell.outputs[RecurrentOutput::kState] != kNone) {
    const fb::Tensor* hidden =
        At(subgraph_->tensors(), operator_->intermediates()->Get(kLstmIntermediates - 1));
    if (hidden == nullptr) return InvalidFile("its intermediate tensor does not exist");
    RONDO_ASSIGN(const Tensor declared, file_.Declare(*hidden));
    tensor(cell.outputs[RecurrentOutput::kState]).quantization = declared.quantization;
  }
  cell.attributes = attributes;
  emit_.Add(std::move(cell));
  return {};
}

// Stacks the operands of `count` gates. An absent input gate gets rows of zeros, and quantised
// gates keep their scales as one per row.
Result<TensorId> SubgraphReader::JoinGates(int first, int count, bool real) {
  std::vector<TensorId> gates(count);
  bool constant = true;
  for (int i = count - 1; i >= 0; --i) {
    TensorId& gate = gates[i] = node_.input(first + i);
    if (gate == kNone && i == count - 1) return kNone;
    if (gate == kNone && i > 0) return InvalidFile("it lacks operand %d", first + i);
    if (gate == kNone) continue;
    // Float16 files widen each gate on its own: join the narrow constants instead.
    RONDO_TRY(file_.Spend(block_.nodes.size()));
    for (const Node& node : block_.nodes) {
      if (real && node.op == OpCode::kDequantize && node.output(0) == gate &&
          node.input(0) != kNone && tensor(node.inputs[0]).is_constant()) {
        gate = node.inputs[0];
      }
    }
    constant &= tensor(gate).is_constant();
  }
  const auto widened = [&](TensorId id) {
    const bool narrow = real && id != kNone && tensor(id).type != DType::kFloat32;
    return narrow ? emit_.Op(OpCode::kDequantize, {id}) : id;
  };
  if (count == 1) return widened(gates[0]);
  if (!constant) {
    for (TensorId& gate : gates) gate = widened(gate);
    if (gates[0] == kNone) gates[0] = gates[1];  // Its rows are never used.
    return emit_.Op(OpCode::kConcat, gates, AxisAttributes{0});
  }

  Tensor joined = tensor(gates.back());
  const Shape shape = joined.shape;
  const std::size_t gate_bytes = joined.byte_size();
  if (shape.rank() == 0 || gate_bytes == 0) return InvalidFile("its weights are empty");
  RONDO_TRY(file_.Spend(SaturatingMultiply(gate_bytes + std::size_t{8} * shape[0], count)));
  std::vector<std::byte> bytes(gate_bytes * count);
  Quantization rows;
  for (int i = 0; i < count; ++i) {
    const Tensor& gate = tensor(gates[i] == kNone ? gates[1] : gates[i]);
    const Quantization* codes = gate.quantization.get();
    if (gate.shape != shape || gate.type != joined.type ||
        (codes == nullptr) != (joined.quantization == nullptr) ||
        (codes != nullptr && codes->axis != 0)) {
      return InvalidFile("its gates differ in shape or type");
    }
    if (gates[i] != kNone) std::memcpy(&bytes[i * gate_bytes], gate.data.data(), gate_bytes);
    if (codes != nullptr) rows.input_rounding = codes->input_rounding;
    for (int row = 0; codes != nullptr && row < shape[0]; ++row) {
      rows.scales.push_back(codes->scales[row % codes->scales.size()]);
      rows.zero_points.push_back(codes->zero_points[row % codes->scales.size()]);
    }
  }
  if constexpr (RONDO_CONVERSION) {
    Provenance provenance;
    for (const TensorId id : gates) {
      if (id != kNone) Identify(tensor(id), tensor(id).name);
      for (int i = 0; i < static_cast<int>(shape.size()); ++i)
        provenance.Append(id == kNone ? FileElement() : FileElementAt(tensor(id), i));
    }
    joined.provenance = std::make_shared<Provenance>(std::move(provenance));
  }
  joined.shape[0] *= count;
  RONDO_TRY(CheckShape(joined.shape));
  joined.data = Bytes::Own(std::move(bytes));
  if (joined.quantization)
    joined.quantization = std::make_shared<const Quantization>(std::move(rows));
  return widened(emit_.Constant(std::move(joined)));
}

}  // namespace rondo::circle
