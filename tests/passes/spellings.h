// The ways in which exporters spell a recurrent layer, as one builder with many switches.

#ifndef RONDO_TESTS_PASSES_SPELLINGS_H_
#define RONDO_TESTS_PASSES_SPELLINGS_H_

#include <string>
#include <vector>

#include "tests/support/checks.h"

namespace rondo::testing {

struct Spelling {
  enum Form { kLoop, kListLoop, kUnrolled, kFoldedFirstStep, kHoisted };
  enum Product { kDenseOp, kMatMulOp, kPerGate, kJoined };
  enum Biases { kBoth, kNoBiases, kInputOnly, kAfterSum, kOneMissing };
  enum Blend { kKeras, kPyTorch, kFromState, kTimesMinusOne, kExpanded, kSwapped };
  enum Function { kSigmoid, kTanhOp, kReluOp, kRelu6Op, kLinear, kHard2, kHard3, kHardMinMax };
  // Each makes something that is not the layer.
  enum Flaw {
    kFlawless,
    kResetScalesInput,
    kBlendOfTwoGates,
    kScaledProduct,
    kOtherResetFunction,
    kOneTripShort,
    kRowsOutOfOrder,
    kGateIsRead,
  };

  std::string name;
  OpCode op = OpCode::kGru;
  Form form = kLoop;
  Product product = kDenseOp;
  Biases biases = kBoth;
  Blend blend = kKeras;
  Function gate = kSigmoid;
  Function candidate = kTanhOp;
  Flaw flaw = kFlawless;
  bool reset_after = true;
  bool rotate_gates = false;
  bool dropout = false;
  bool copy_weights = false;
  bool initial_state = false;
  bool backwards = false;
  bool sequence = false;
  bool masked = false;
  bool zero_masked_output = false;
  DType storage = DType::kFloat32;
  int steps = 3;
  int batch = 2;
  int features = 5;
  int units = 4;
  int dynamic_axes = 0;    // Of x [B,T,F].
  std::uint64_t seed = 7;  // Of the weights.
};

// The bound on random weights that keeps a sum over so many inputs about as large as each of them.
float WeightLimit(int inputs);

// Emits the layer over x [T,B,F], with a state [B,H] and a mask [T,B,1] that may be kNone. Returns
// the sequence [T,B,H] or else its last step, then the states.
std::vector<TensorId> SpellLayer(const Spelling& spelling, TestGraph& g, TensorId x, TensorId state,
                                 TensorId mask);

// Inputs: x [B,T,F], then any initial state [B,H], then any mask [B,T].
Graph Spell(const Spelling& spelling);

// What loading a model does with and without fusion.
Graph Unfused(Graph graph);
Graph Fused(Graph graph);

// The names of the main block's ops, with spaces between.
std::string OpsOf(const Graph& graph);
// "name[shape]" for each parameter, with spaces between.
std::string ParametersOf(const Graph& graph);
// The elements of all float32 parameters, in ascending order.
std::vector<float> SortedParameters(const Graph& graph);

}  // namespace rondo::testing

#endif  // RONDO_TESTS_PASSES_SPELLINGS_H_
