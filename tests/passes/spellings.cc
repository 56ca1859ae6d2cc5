#include "tests/passes/spellings.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "engine/analysis.h"
#include "ops/registry.h"
#include "passes/canonical/compact.h"
#include "passes/canonical/parameters.h"
#include "passes/fusion/fuse.h"
#include "passes/fusion/normalize.h"

namespace rondo::testing {
namespace {

using enum OpCode;
using Ids = std::vector<TensorId>;

// Emits steps. A state of kNone is a zero that the exporter has folded away.
class StepWriter {
 public:
  StepWriter(const Spelling& spelling, Emitter& emit)
      : s_(spelling), emit_(emit), random_(spelling.seed) {}

  // All gates' projections of x, side by side.
  TensorId ProjectAll(TensorId x) { return Product("W", x, s_.features, gates(), HasBias("W", 0)); }

  // Returns the next state, then an LSTM's next cell state.
  Ids Step(TensorId x, TensorId projected, TensorId h, TensorId c) {
    x_ = x == kNone ? kNone : DropOut(x);
    xs_.clear();
    hs_.clear();
    if (s_.product != Spelling::kJoined) {
      xs_ = projected != kNone ? Cut(projected, gates()) : Project("W", x_, s_.features, gates());
      hs_ = Project("U", DropOut(h), s_.units, s_.reset_after ? gates() : gates() - 1);
    }
    if (s_.op == kRnn) return {Apply(s_.candidate, Sum(0, h))};
    if (s_.op == kGru) return {Gru(h)};
    const TensorId fresh = Mul(Apply(s_.gate, Sum(0, h)), Apply(s_.candidate, Sum(2, h)));
    c = Add(Mul(Apply(s_.gate, Sum(1, h)), c), fresh);
    return {Mul(Apply(s_.candidate, c), Apply(s_.gate, Sum(3, h))), c};
  }

  TensorId update_gate() const { return z_; }

 private:
  int gates() const { return GateCount(s_.op); }
  TensorId Add(TensorId a, TensorId b) {
    return a == kNone ? b : b == kNone ? a : emit_.Op(kAdd, {a, b});
  }
  TensorId Mul(TensorId a, TensorId b) {
    return a == kNone || b == kNone ? kNone : emit_.Op(kMul, {a, b});
  }
  TensorId Sub(TensorId a, TensorId b) { return emit_.Op(kSub, {a, b}); }
  TensorId Number(float value) { return emit_.Float(value); }

  TensorId DropOut(TensorId x) {
    if (!s_.dropout || x == kNone) return x;
    const TensorId ones = emit_.Op(kFill, {emit_.Op(kShape, {x}), Number(1)});
    return emit_.Op(kCast, {Mul(ones, x)}, TypeAttributes{DType::kFloat32});
  }

  TensorId Stored(const std::string& key, const Shape& shape) {
    if (!stored_.contains(key)) {
      const float size = shape.rank() == 2 ? WeightLimit(s_.features + s_.units) : 1;
      Tensor tensor = RandomTensor(random_, shape, -size, size);
      if (s_.storage != DType::kFloat32 && shape.rank() == 2) tensor = Narrow(shape);
      stored_[key] = emit_.Constant(tensor);
    }
    TensorId id = stored_[key];
    if (s_.copy_weights) id = emit_.Constant(emit_.graph().tensors[id]);
    return emit_.graph().tensors[id].type == DType::kFloat32 ? id : emit_.Op(kDequantize, {id});
  }

  Tensor Narrow(const Shape& shape) {
    std::vector<std::byte> bytes(shape.size() * SizeOf(s_.storage));
    // Without this bit, a float16 is below 1.
    for (std::byte& byte : bytes)
      byte = static_cast<std::byte>(random_.Uniform(0, 255)) & std::byte{0xbb};
    Tensor tensor = MakeConstant(s_.storage, shape, Bytes::Own(bytes));
    if (s_.storage != DType::kInt8) return tensor;
    Quantization rows{.zero_points = std::vector<int>(shape[0])};
    for (int row = 0; row < shape[0]; ++row) rows.scales.push_back(random_.Uniform(0.002, 0.008));
    tensor.quantization = std::make_shared<Quantization>(rows);
    return tensor;
  }

  bool HasBias(const std::string& side, int gate) const {
    if (s_.biases == Spelling::kOneMissing) return gate != 1;
    return s_.biases == Spelling::kBoth || (s_.biases == Spelling::kInputOnly && side != "U");
  }

  TensorId Product(const std::string& key, TensorId x, int width, int count, bool biased) {
    const int rows = count * s_.units;
    const TensorId bias = biased ? Stored(key + "b", {rows}) : kNone;
    if (x == kNone) return bias == kNone ? kNone : emit_.Constant(emit_.graph().tensors[bias]);
    if (s_.product == Spelling::kMatMulOp)
      return Add(bias, emit_.Op(kMatMul, {x, Stored(key, {width, rows})}));
    return emit_.Op(kDense, {x, Stored(key, {rows, width}), bias});
  }

  Ids Cut(TensorId all, int count) {
    if (all == kNone) return Ids(count, kNone);
    Ids parts = emit_.Ops(kSplit, {all}, count, AxisAttributes{-1});
    if (s_.rotate_gates) std::rotate(parts.begin(), parts.begin() + 1, parts.end());
    return parts;
  }

  Ids Project(const std::string& side, TensorId x, int width, int count) {
    if (s_.product != Spelling::kPerGate)
      return Cut(Product(side, x, width, count, HasBias(side, 0)), count);
    Ids parts;
    for (int gate = 0; gate < count; ++gate)
      parts.push_back(Product(side + std::to_string(gate), x, width, 1, HasBias(side, gate)));
    return parts;
  }

  TensorId Sum(int gate, TensorId h) {
    const std::string key = std::to_string(gate);
    if (s_.product == Spelling::kJoined) {
      const TensorId both = emit_.Op(kConcat, {x_, h}, AxisAttributes{1});
      return Product("J" + key, both, s_.features + s_.units, 1, HasBias("W", gate));
    }
    const TensorId recurrent =
        gate < std::ssize(hs_) ? hs_[gate] : Product("V", h, s_.units, 1, HasBias("U", gate));
    const bool scaled = s_.flaw == Spelling::kScaledProduct;
    const TensorId sum = Add(xs_[gate], scaled ? Mul(recurrent, Number(2)) : recurrent);
    return s_.biases == Spelling::kAfterSum ? Add(sum, Stored("b" + key, {s_.units})) : sum;
  }

  TensorId Apply(Spelling::Function function, TensorId x) {
    switch (function) {
      case Spelling::kSigmoid:
        return emit_.Op(kLogistic, {x});
      case Spelling::kTanhOp:
        return emit_.Op(kTanh, {x});
      case Spelling::kReluOp:
        return emit_.Op(kRelu, {x});
      case Spelling::kRelu6Op:
        return emit_.Op(kRelu6, {x});
      case Spelling::kHard2:
        return emit_.Op(kRelu,
                        {emit_.Op(kMinimum, {Add(Mul(x, Number(0.2)), Number(0.5)), Number(1)})});
      case Spelling::kHard3:
        return Mul(emit_.Op(kRelu6, {Add(x, Number(3))}), Number(1 / 6.0));
      case Spelling::kHardMinMax:
        x = emit_.Op(kMaximum, {Number(0), Add(Number(0.5), emit_.Op(kDiv, {x, Number(4)}))});
        return emit_.Op(kMinimum, {Number(1), x});
      default:
        return x;
    }
  }

  TensorId Gru(TensorId h) {
    const TensorId z = z_ = Apply(s_.gate, Sum(0, h));
    const TensorId r =
        Apply(s_.flaw == Spelling::kOtherResetFunction ? Spelling::kTanhOp : s_.gate, Sum(1, h));
    const TensorId n =
        Apply(s_.candidate, s_.flaw == Spelling::kResetScalesInput ? Add(Mul(r, xs_[2]), hs_[2])
                            : s_.reset_after                       ? Add(xs_[2], Mul(hs_[2], r))
                                                                   : Sum(2, Mul(r, h)));
    switch (s_.blend) {
      case Spelling::kPyTorch:
        return Add(Mul(Sub(h, n), z), n);
      case Spelling::kFromState:
        return Add(h, Mul(Sub(Number(1), z), Sub(n, h)));
      case Spelling::kTimesMinusOne:
        return Add(Mul(Add(Mul(z, Number(-1)), Number(1)), n), Mul(h, z));
      case Spelling::kExpanded:
        return Add(Add(n, emit_.Op(kNeg, {Mul(z, n)})), Mul(z, h));
      case Spelling::kSwapped:
        return Add(Mul(Sub(Number(1), z), h), Mul(z, n));
      default:
        return Add(Mul(z, h),
                   Mul(Sub(Number(1), s_.flaw == Spelling::kBlendOfTwoGates ? r : z), n));
    }
  }

  const Spelling& s_;
  Emitter& emit_;
  Random random_;
  std::map<std::string, TensorId> stored_;
  TensorId x_ = kNone;
  TensorId z_ = kNone;
  Ids xs_;
  Ids hs_;
};

// What is carried from step to step.
struct Carried {
  TensorId h;
  TensorId c;
  TensorId output;
};

Carried Advance(const Spelling& s, Emitter& emit, const Carried& old, const Ids& next,
                TensorId mask) {
  if (mask == kNone) return {next[0], next.back(), next[0]};
  const auto select = [&](TensorId taken, TensorId other) {
    return emit.Op(kSelect, {mask, taken, other == kNone ? emit.Float(0) : other});
  };
  return {select(next[0], old.h), select(next.back(), old.c),
          select(next[0], s.zero_masked_output ? kNone : old.output)};
}

// rows[:t], row, rows[t + 1:]
TensorId SpliceRow(Emitter& emit, TensorId rows, TensorId row, TensorId t, TensorId next) {
  const TensorId size = emit.Op(kConcat, {emit.Reshape(t, {1}), emit.Ints({-1, -1})});
  const TensorId begin = emit.Op(kConcat, {emit.Reshape(next, {1}), emit.Ints({0, 0})});
  return emit.Op(kConcat,
                 {emit.Op(kSlice, {rows, emit.Ints({0, 0, 0}), size}), emit.ExpandDims(row, 0),
                  emit.Op(kSlice, {rows, begin, emit.Ints({-1, -1, -1})})});
}

Ids SpellLoop(const Spelling& s, TestGraph& g, TensorId x, TensorId mask, Carried start) {
  const bool list = s.form == Spelling::kListLoop;
  const TensorId shape = g.Op(kShape, {x});
  const TensorId steps = g.Op(kGather, {shape, g.Int(0)});
  const TensorId dims = g.Op(kConcat, {g.Op(kGather, {shape, g.Ints({0, 1})}), g.Ints({s.units})});
  const TensorId rows =
      list ? g.Op(kListReserve, {g.Ints({-1, s.units}), steps}, TypeAttributes{DType::kFloat32})
           : g.Op(kFill, {dims, g.Float(0)});
  const TensorId trips = s.flaw == Spelling::kOneTripShort ? g.Op(kSub, {steps, g.Int(1)}) : steps;
  enum { kTrip, kTrips, kRows, kH, kC, kOutput, kX, kMask, kOne, kSlots };
  const Ids values = {g.Int(0),
                      trips,
                      rows,
                      start.h,
                      start.c,
                      start.output,
                      list ? g.Op(kListFromTensor, {x}) : x,
                      mask == kNone ? x : mask,
                      g.Int(1)};
  Block condition;
  Block body;
  for (int slot = 0; slot < kSlots; ++slot) {
    condition.inputs.push_back(g.graph().AddTensor());
    body.inputs.push_back(g.graph().AddTensor());
  }
  condition.outputs = {Emitter(g.graph(), condition.nodes)
                           .Op(kLess, {condition.inputs[kTrip], condition.inputs[kTrips]})};

  Emitter emit(g.graph(), body.nodes);
  const Ids& in = body.inputs;
  const TensorId t = in[kTrip];
  const TensorId next = emit.Op(kAdd, {t, list ? in[kOne] : emit.Int(1)});
  const TensorId index =
      s.flaw == Spelling::kRowsOutOfOrder ? emit.Op(kFloorDiv, {t, emit.Int(2)}) : t;
  StepWriter writer(s, emit);
  const Ids step =
      writer.Step(emit.Op(list ? kListGet : kGather, {in[kX], index}), kNone, in[kH], in[kC]);
  const Carried after = Advance(s, emit, {in[kH], in[kC], in[kOutput]}, step,
                                mask == kNone ? kNone : emit.Op(kGather, {in[kMask], t}));
  const TensorId row = s.flaw == Spelling::kGateIsRead ? writer.update_gate() : after.output;
  body.outputs = in;
  body.outputs[kTrip] = next;
  body.outputs[kRows] =
      list ? emit.Op(kListSet, {in[kRows], t, row}) : SpliceRow(emit, in[kRows], row, t, next);
  body.outputs[kH] = after.h;
  if (s.op == kLstm) body.outputs[kC] = after.c;
  if (s.masked) body.outputs[kOutput] = after.output;

  const int first_block = static_cast<int>(g.graph().blocks.size());
  Node loop{kWhile, values, {}, {}, {first_block, first_block + 1}};
  for (int slot = 0; slot < kSlots; ++slot)
    loop.outputs.push_back(g.graph().AddTensor({.name = "loop"}));
  g.graph().blocks.push_back(condition);
  g.graph().blocks.push_back(body);
  g.Add(loop);
  const Ids& out = loop.outputs;
  return {list ? g.Op(kListStack, {out[kRows]}) : out[kRows], out[kH], out[kC]};
}

Ids SpellUnrolled(const Spelling& s, TestGraph& g, TensorId x, TensorId mask, Carried carried) {
  StepWriter writer(s, g);
  const bool hoisted = s.form == Spelling::kHoisted;
  const Ids xs = g.Ops(kUnpack, {hoisted ? writer.ProjectAll(x) : x}, s.steps);
  const Ids masks = mask == kNone ? Ids(s.steps, kNone) : g.Ops(kUnpack, {mask}, s.steps);
  if (s.form == Spelling::kFoldedFirstStep) carried = {kNone, kNone, kNone};
  Ids rows;
  for (int t = 0; t < s.steps; ++t) {
    const Ids step =
        writer.Step(hoisted ? kNone : xs[t], hoisted ? xs[t] : kNone, carried.h, carried.c);
    carried = Advance(s, g, carried, step, masks[t]);
    rows.push_back(s.flaw == Spelling::kGateIsRead ? writer.update_gate() : carried.output);
  }
  return {g.Op(kPack, rows), carried.h, carried.c};
}

Graph Load(Graph graph, bool fuse) {
  EXPECT_OK(Normalize(graph));
  EXPECT_OK(GuessUnsettledAxes(graph, Float32Ops()));
  EXPECT_OK(InferShapes(graph, Float32Ops()));
  if (fuse) {
    EXPECT_OK(Fuse(graph));
  }
  Compact(graph);
  EXPECT_OK(InferShapes(graph, Float32Ops()));
  EXPECT_OK(FindParameters(graph));
  return graph;
}

}  // namespace

float WeightLimit(int inputs) { return 1.5F / std::sqrt(static_cast<float>(inputs)); }

Ids SpellLayer(const Spelling& s, TestGraph& g, TensorId x, TensorId state, TensorId mask) {
  const TensorId batch = g.Op(kGather, {g.Op(kShape, {x}), g.Int(1)});
  const TensorId zeros = g.Op(kFill, {g.Op(kPack, {batch, g.Int(s.units)}), g.Float(0)});
  if (state == kNone) state = zeros;
  const auto ordered = [&](TensorId id) {
    return s.backwards ? g.Op(kReverse, {id, g.Ints({0})}) : id;
  };
  if (mask != kNone) mask = ordered(mask);
  const auto spell = s.form <= Spelling::kListLoop ? SpellLoop : SpellUnrolled;
  Ids outputs = spell(s, g, ordered(x), mask, {state, state, zeros});
  if (s.op != kLstm) outputs.pop_back();
  outputs[0] = s.sequence ? ordered(outputs[0]) : g.Op(kGather, {outputs[0], g.Int(-1)});
  return outputs;
}

Graph Spell(const Spelling& s) {
  TestGraph g;
  const auto swapped = [&](TensorId id) { return g.Transpose(id, {1, 0, 2}); };
  const TensorId input = g.Input({s.batch, s.steps, s.features}, DType::kFloat32, s.dynamic_axes);
  const TensorId x = swapped(input);
  const TensorId state =
      s.initial_state ? g.Input({s.batch, s.units}, DType::kFloat32, s.dynamic_axes & 1) : kNone;
  const TensorId mask =
      s.masked ? swapped(g.ExpandDims(g.Input({s.batch, s.steps}, DType::kBool, s.dynamic_axes), 2))
               : kNone;
  Ids outputs = SpellLayer(s, g, x, state, mask);
  if (!s.sequence) return g.Finish({outputs[0]});
  outputs[0] = swapped(outputs[0]);
  return g.Finish(outputs);
}

Graph Unfused(Graph graph) { return Load(std::move(graph), false); }
Graph Fused(Graph graph) { return Load(std::move(graph), true); }

std::string OpsOf(const Graph& graph) {
  std::string text;
  for (const Node& node : graph.main().nodes)
    text += (text.empty() ? "" : " ") + std::string(NameOf(node.op));
  return text;
}

std::string ParametersOf(const Graph& graph) {
  std::string text;
  for (const Parameter& parameter : graph.parameters)
    text += (text.empty() ? "" : " ") + parameter.name +
            graph.tensors[parameter.tensor].shape.ToString();
  return text;
}

std::vector<float> SortedParameters(const Graph& graph) {
  std::vector<float> values;
  for (const Parameter& parameter : graph.parameters) {
    const Tensor& tensor = graph.tensors[parameter.tensor];
    if (tensor.type != DType::kFloat32) continue;
    for (const float value : tensor.values<float>()) values.push_back(value);
  }
  std::sort(values.begin(), values.end());
  return values;
}

}  // namespace rondo::testing
