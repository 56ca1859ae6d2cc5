// A recurrent cell as it was found in a graph, and the node that it becomes.

#ifndef RONDO_PASSES_FUSION_CELL_H_
#define RONDO_PASSES_FUSION_CELL_H_

#include <vector>

#include "passes/fusion/weights.h"

namespace rondo::fusion {

// Some rows and a run of columns of a stored [out,in] matrix, or of an [in,out] one if transposed.
struct Matrix {
  TensorId tensor = kNone;
  bool transposed = false;
  std::vector<int> rows;
  int first_column = 0;
  int columns = 0;
};

// One block of the fused op's operands. An absent bias has no tensor.
struct Gate {
  Matrix input_weights;
  Matrix recurrent_weights;
  Elements input_bias;
  Elements recurrent_bias;
};

struct Cell {
  OpCode op = {};
  RecurrentAttributes attributes;
  std::vector<Gate> gates;  // In the op's order.

  int units() const { return static_cast<int>(gates[0].input_weights.rows.size()); }
  int features() const { return gates[0].input_weights.columns; }
};

// These compare by value, since an exporter may copy the weights for each step.
bool IsSameMatrix(const Editor& editor, const Matrix& a, const Matrix& b);
bool IsSameCell(const Editor& editor, const Cell& a, const Cell& b);

// What a recurrent node reads beside its weights. All is time first, and kNone if absent.
struct RecurrentOperands {
  TensorId x = kNone;
  TensorId state = kNone;
  TensorId cell_state = kNone;
  TensorId mask = kNone;
  MaskedOutput masked_output = MaskedOutput::kZero;
};

// Emits the node and returns its outputs, indexed by RecurrentOutput.
std::vector<TensorId> EmitRecurrent(Editor& editor, WeightStore& store, const Cell& cell,
                                    const RecurrentOperands& operands);

}  // namespace rondo::fusion

#endif  // RONDO_PASSES_FUSION_CELL_H_
