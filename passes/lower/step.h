// One step of a recurrent cell, spelled in plain ops.

#ifndef RONDO_PASSES_LOWER_STEP_H_
#define RONDO_PASSES_LOWER_STEP_H_

#include <array>
#include <utility>
#include <vector>

#include "ops/graph/editor.h"

namespace rondo {

// What passes from step to step. kNone stands for zeros, and no work is emitted for those.
struct StepState {
  TensorId h = kNone;
  TensorId cell = kNone;
  TensorId output = kNone;  // The last row of the sequence.
};

class StepEmitter {
 public:
  // Takes the weights from `node`, and emits whatever cuts them up once, for all steps. As
  // convolutions, values are 4-D with the features last; otherwise they are matrices.
  StepEmitter(const Editor& editor, Emitter& emit, const Node& node, int features, int units,
              bool as_convolutions);

  // `mask` is kNone, or bool with a last axis of 1.
  StepState Step(TensorId x, TensorId mask, const StepState& before);

 private:
  // The weights and bias of `gates` consecutive gates, which one product computes.
  struct Projection {
    int gates;
    TensorId weights;
    TensorId bias;
    TensorId bias_alone;  // Shaped like a value, for an input of zeros.
  };
  using Ids = std::vector<TensorId>;

  Projection Cut(const Node& node, int weights, int bias, int first_gate, int gates, int columns);
  // One tensor per gate.
  Ids Project(const std::vector<Projection>& projections, TensorId x);
  StepState Gru(const Ids& from_x, TensorId h);
  StepState Lstm(const Ids& from_x, const StepState& before);

  TensorId Activate(const Activation& activation, TensorId x);
  TensorId Gate(TensorId x) { return Activate(cell_.gate, Clip(x, cell_.clip)); }
  TensorId Candidate(TensorId x) { return Activate(cell_.candidate, Clip(x, cell_.clip)); }
  TensorId Clip(TensorId x, float limit);
  TensorId Clamp(TensorId x, float low, float high);
  TensorId OneMinus(TensorId x);
  TensorId Add(TensorId a, TensorId b);
  TensorId Mul(TensorId a, TensorId b);
  TensorId Select(TensorId mask, TensorId taken, TensorId otherwise);
  TensorId Scalar(float value);

  const Editor& editor_;
  Emitter& emit_;
  OpCode op_;
  RecurrentAttributes cell_;
  int units_;
  bool as_convolutions_;
  std::vector<Projection> of_x_;
  std::vector<Projection> of_h_;
  std::vector<Projection> of_reset_h_;  // The candidate of a GRU that resets before its product.
  std::array<TensorId, 3> peepholes_ = {};
  std::vector<std::pair<float, TensorId>> scalars_;
};

}  // namespace rondo

#endif  // RONDO_PASSES_LOWER_STEP_H_
