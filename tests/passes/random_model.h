// Small whole models, drawn from a seed, with what must be true of each.

#ifndef RONDO_TESTS_PASSES_RANDOM_MODEL_H_
#define RONDO_TESTS_PASSES_RANDOM_MODEL_H_

#include <string>
#include <vector>

#include "ops/common/window.h"
#include "tests/support/test_graph.h"

namespace rondo::testing {

// Where a tensor has its steps: axis 0, axis 1 or kNone. The samples are on the first other axis.
using TimeAxis = int;
constexpr int BatchAxis(TimeAxis time) { return time == 0 ? 1 : 0; }

// Integer inputs, which are tokens and lengths, are below this.
inline constexpr int kIntegerLimit = 6;

struct RandomModel {
  Graph graph;  // As a loader leaves it. No layer mixes samples.
  std::vector<TimeAxis> inputs;
  std::vector<TimeAxis> outputs;           // kNone too if its steps are not those of the inputs.
  std::vector<TimeAxis> streamed_outputs;  // Likewise, but those may have been strided.
  int batch = 1;
  int steps = 1;
  int stride = 1;  // Of a causal model: it divides the steps of a call.
  bool dynamic_batch = false;
  bool dynamic_steps = false;

  int spelled_layers = 0;        // Recurrent ones in plain ops, which must fuse.
  int recurrent_layers = 0;      // Those, and the ones that are an op already.
  int odd_layers = 0;            // Other cells, which must become a SCAN.
  bool all_are_read = true;      // No cut can have dropped one of them, or some of its steps.
  bool all_fuse = true;          // There are no other recurrent layers.
  bool norms_fuse = true;        // None that is spelled out can have an element twice in its input.
  bool keeps_parameters = true;  // Fusion neither ties copies of a parameter nor adds one.
  bool causal = true;            // Its layers look at other steps only as a stream can.
  bool decodes = false;          // A vector is repeated into steps of its own.
  bool takes_state = false;      // An initial state is an input.
};

// It has only what a file of that format can. A `batch` other than 0 gives the same layers and
// weights for that many samples. With `looks_back` it has more steps, and causal convolutions,
// pools, shifts and totals between its layers, in the forms of any format.
RandomModel MakeRandomModel(int seed, FileFormat format, int batch = 0, bool looks_back = false);

// The state of MakeRandomModel. Each layer takes a value and returns the next.
class ModelDrawer {
 public:
  ModelDrawer(int seed, FileFormat format, int batch, bool looks_back);
  RandomModel Draw() &&;

 private:
  // [T,B,width], [B,T,width] or [B,width]
  struct Value {
    TensorId id = kNone;
    TimeAxis time = kNone;
    int width = 0;
    int steps = 0;     // Of the example.
    int timeline = 0;  // Sequences with the same one have the same steps. The inputs' is 0,
                       // and one that does not come from theirs is negative.

    int rank() const { return time == kNone ? 2 : 3; }
    Value With(TensorId other, int other_width) const {
      return {other, time, other_width, steps, timeline};
    }
    Value With(TensorId other) const { return With(other, width); }
  };
  // The sequence, and the last state.
  struct Recurrence {
    Value sequence;
    Value state;
  };

  int Below(int count) { return static_cast<int>(random_.Below(count)); }
  bool OneIn(int count) { return Below(count) == 0; }
  template <class T>
  T OneOf(std::initializer_list<T> choices) {
    return choices.begin()[Below(static_cast<int>(choices.size()))];
  }
  int Width() { return OneOf({1, 2, 3, 3, 4, 5, 9, 17}); }
  TensorId Weights(const Shape& shape, int inputs);
  TensorId BiasOrNone(int width) { return OneIn(4) ? kNone : g_.Weights({width}); }
  TensorId Input(TimeAxis time, int width, DType type);
  void Output(const Value& value);
  Value InLayout(const Value& x, TimeAxis time);
  TensorId Regroup(TensorId id, const Value& like, const std::vector<int>& features);

  Value Layer(const Value& x);
  Value Dense(const Value& x, int width);
  Value Convolution(const Value& x);
  Value Norm(const Value& x);
  Value Pointwise(const Value& x);
  Value Rearrangement(const Value& x);
  Value Concatenation(const Value& x, const Value& other);
  Value Join(const Value& x);
  Value Reduction(const Value& x);
  Value Repetition(const Value& x);

  // In random_causal.cc.
  Value LookBack(const Value& x);
  Value PadBefore(const Value& x, int count);
  Value CutLast(const Value& x, int count);
  Value Slide(const Value& x, OpCode op, const WindowAxis& steps);

  // In random_recurrent.cc.
  Value Recurrent(const Value& x);
  Recurrence AsOp(const Value& x, OpCode op, int units, bool reverse);
  Recurrence AsSpelled(const Value& x, OpCode op, int units, bool reverse);
  Recurrence AsOddCell(const Value& x, OpCode op, int units, bool reverse);
  TensorId InitialState(int units);
  TensorId Mask(const Value& x);
  void LowerMarkedLayers();

  FileFormat format_;
  bool looks_back_;
  Random random_;
  TestGraph g_;
  RandomModel model_;
  std::vector<Value> earlier_;
  std::vector<TensorId> outputs_;
  Value mask_;
  int timelines_ = 0;
  bool joined_ = false;
  bool repeated_ = false;
};

// One line per node.
std::string Listing(const Graph& graph);

}  // namespace rondo::testing

#endif  // RONDO_TESTS_PASSES_RANDOM_MODEL_H_
