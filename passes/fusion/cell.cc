#include "passes/fusion/cell.h"

#include <algorithm>
#include <cstring>

namespace rondo::fusion {
namespace {

Elements ElementsOf(const Editor& editor, const Matrix& matrix) {
  const int length = editor.fact(matrix.tensor).shape.back();
  Elements elements{matrix.tensor};
  elements.indices.reserve(matrix.rows.size() * matrix.columns);
  for (const int row : matrix.rows) {
    for (int column = matrix.first_column; column < matrix.first_column + matrix.columns; ++column)
      elements.indices.push_back(matrix.transposed ? column * length + row : row * length + column);
  }
  return elements;
}

bool HaveSameValues(const Editor& editor, const Elements& a, const Elements& b) {
  if (a.tensor == kNone || b.tensor == kNone) return a.tensor == b.tensor;
  const std::span<const float> first = editor.fact(a.tensor).values<float>();
  const std::span<const float> second = editor.fact(b.tensor).values<float>();
  return std::equal(a.indices.begin(), a.indices.end(), b.indices.begin(), b.indices.end(),
                    [&](int i, int j) { return first[i] == second[j]; });
}

TensorId AssembleWeights(Editor& editor, WeightStore& store, const Cell& cell,
                         Matrix Gate::*member) {
  std::vector<Piece> pieces;
  for (const Gate& gate : cell.gates) pieces.push_back(ElementsOf(editor, gate.*member));
  return store.Assemble(pieces,
                        {GateCount(cell.op) * cell.units(), (cell.gates[0].*member).columns});
}

// A converter drops a gate's bias if it is all zeros, and the op has one bias for all gates.
TensorId AssembleBias(WeightStore& store, const Cell& cell, Elements Gate::*member) {
  std::vector<Piece> pieces;
  bool present = false;
  for (const Gate& gate : cell.gates) {
    present |= (gate.*member).tensor != kNone;
    pieces.push_back(gate.*member);
    pieces.back().indices.resize(cell.units());
  }
  return present ? store.Assemble(pieces, {GateCount(cell.op) * cell.units()}) : kNone;
}

}  // namespace

bool IsSameMatrix(const Editor& editor, const Matrix& a, const Matrix& b) {
  if (a.columns != b.columns || a.rows.size() != b.rows.size()) return false;
  const Tensor& first = editor.fact(a.tensor);
  const Tensor& second = editor.fact(b.tensor);
  if (a.transposed == b.transposed && a.rows == b.rows && a.first_column == b.first_column &&
      first.shape == second.shape &&
      (a.tensor == b.tensor ||
       std::memcmp(first.data.data(), second.data.data(), first.byte_size()) == 0)) {
    return true;
  }
  return HaveSameValues(editor, ElementsOf(editor, a), ElementsOf(editor, b));
}

bool IsSameCell(const Editor& editor, const Cell& a, const Cell& b) {
  return a.op == b.op && a.attributes == b.attributes &&
         std::equal(a.gates.begin(), a.gates.end(), b.gates.begin(),
                    [&](const Gate& p, const Gate& q) {
                      return HaveSameValues(editor, p.input_bias, q.input_bias) &&
                             HaveSameValues(editor, p.recurrent_bias, q.recurrent_bias) &&
                             IsSameMatrix(editor, p.input_weights, q.input_weights) &&
                             IsSameMatrix(editor, p.recurrent_weights, q.recurrent_weights);
                    });
}

std::vector<TensorId> EmitRecurrent(Editor& editor, WeightStore& store, const Cell& cell,
                                    const RecurrentOperands& operands) {
  std::vector<TensorId> inputs(RecurrentInput::kCount, kNone);
  inputs[RecurrentInput::kX] = operands.x;
  inputs[RecurrentInput::kInputWeights] =
      AssembleWeights(editor, store, cell, &Gate::input_weights);
  inputs[RecurrentInput::kRecurrentWeights] =
      AssembleWeights(editor, store, cell, &Gate::recurrent_weights);
  inputs[RecurrentInput::kInputBias] = AssembleBias(store, cell, &Gate::input_bias);
  inputs[RecurrentInput::kRecurrentBias] = AssembleBias(store, cell, &Gate::recurrent_bias);
  inputs[RecurrentInput::kInitialState] = operands.state;
  inputs[RecurrentInput::kMask] = operands.mask;
  inputs[RecurrentInput::kInitialCell] = operands.cell_state;
  while (inputs.back() == kNone) inputs.pop_back();

  RecurrentAttributes attributes = cell.attributes;
  attributes.masked_output = operands.masked_output;
  const int count = cell.op == OpCode::kLstm ? RecurrentOutput::kCount : RecurrentOutput::kCell;
  const std::vector<TensorId> outputs = editor.Ops(cell.op, inputs, count, attributes);

  Layout sequence = editor.layout(operands.x);
  sequence.shape[2] = cell.units();
  for (const TensorId id : outputs)
    editor.Describe(id, {WithoutAxis(sequence.shape, 0), sequence.dynamic_axes >> 1});
  editor.Describe(outputs[RecurrentOutput::kSequence], sequence);
  return outputs;
}

}  // namespace rondo::fusion
