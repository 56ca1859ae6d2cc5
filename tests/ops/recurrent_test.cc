#include <algorithm>
#include <cmath>

#include "kernels/activation.h"
#include "tests/kernels/each_target.h"
#include "tests/support/checks.h"

namespace rondo::testing {
namespace {

namespace in = RecurrentInput;
using Kind = ActivationKind;
using Values = std::vector<double>;

// One use of the op. Its batch, steps, features and units all differ, and fill no vector evenly.
struct Variant {
  OpCode op = OpCode::kGru;
  RecurrentAttributes attributes;
  int steps = 5;
  int batch = 3;
  int features = 2;
  int units = 11;
  unsigned present = ~0U;  // A bit per optional input.
  unsigned constant = 0;   // A bit per input that is part of the model, beside the weights.
  unsigned outputs = 7;    // A bit per output that is read.
  bool one_initial_row = false;
  bool weights_are_inputs = false;
  DType lengths_type = DType::kInt32;
};

constexpr unsigned kUnmasked = ~(1U << in::kMask | 1U << in::kLengths);

// The equations of ops/attributes.h, one row and one number at a time.
class Reference {
 public:
  Reference(const Variant& variant, const std::vector<Values>& operands)
      : v_(variant), a_(variant.attributes), operands_(operands) {}

  // The sequence, the state and the cell state.
  std::vector<Values> Run() const {
    std::vector<Values> results = {Values(v_.steps * v_.batch * v_.units), {}, {}};
    for (int row = 0; row < v_.batch; ++row) {
      Values h(v_.units), s(v_.units), shown(v_.units);
      for (int j = 0; j < v_.units; ++j) {
        h[j] = At(in::kInitialState, v_.one_initial_row ? j : row * v_.units + j);
        s[j] = At(in::kInitialCell, v_.one_initial_row ? j : row * v_.units + j);
      }
      for (int step = 0; step < v_.steps; ++step) {
        const int t = a_.reverse ? v_.steps - 1 - step : step;
        const int position = a_.batch_first ? row * v_.steps + t : t * v_.batch + row;
        if (At(in::kMask, position, 1) != 0 && t < At(in::kLengths, row, v_.steps)) {
          shown = h = Step(&operands_[in::kX][position * v_.features], h, s);
        } else if (a_.masked_output == MaskedOutput::kZero) {
          shown.assign(v_.units, 0);
        }
        std::copy(shown.begin(), shown.end(), results[0].begin() + position * v_.units);
      }
      results[1].insert(results[1].end(), h.begin(), h.end());
      results[2].insert(results[2].end(), s.begin(), s.end());
    }
    return results;
  }

 private:
  double At(int input, int index, double absent = 0) const {
    return operands_[input].empty() ? absent : operands_[input][index];
  }
  static double Clip(double x, double limit) {
    return limit > 0 ? std::clamp(x, -limit, limit) : x;
  }
  static double Apply(const Activation& f, double x, double clip) {
    x = Clip(x, clip);
    kernels::Activate(f, &x, &x, 1);
    return x;
  }
  Values Affine(int weights, int bias, const double* x, int width) const {
    Values y(GateCount(v_.op) * v_.units);
    for (int i = 0; i < std::ssize(y); ++i) {
      y[i] = At(bias, i);
      for (int k = 0; k < width; ++k) y[i] += operands_[weights][i * width + k] * x[k];
    }
    return y;
  }

  Values Step(const double* x, const Values& h, Values& s) const {
    const int n = v_.units;
    const Values wx = Affine(in::kInputWeights, in::kInputBias, x, v_.features);
    const Values uh = Affine(in::kRecurrentWeights, in::kRecurrentBias, h.data(), n);
    const auto gate = [&](int i, double extra) {
      return Apply(a_.gate, wx[i] + uh[i] + extra, a_.clip);
    };
    const auto candidate = [&](double argument) { return Apply(a_.candidate, argument, a_.clip); };
    Values next(n), reset_h(n);
    for (int j = 0; j < n && v_.op == OpCode::kGru; ++j) reset_h[j] = gate(n + j, 0) * h[j];
    const Values u_reset_h = Affine(in::kRecurrentWeights, in::kRecurrentBias, reset_h.data(), n);
    for (int j = 0; j < n; ++j) {
      if (v_.op == OpCode::kRnn) {
        next[j] = candidate(wx[j] + uh[j]);
      } else if (v_.op == OpCode::kGru) {
        const double z = gate(j, 0);
        const double from_state =
            a_.reset_after ? gate(n + j, 0) * uh[2 * n + j] : u_reset_h[2 * n + j];
        next[j] = z * h[j] + (1 - z) * candidate(wx[2 * n + j] + from_state);
      } else {
        double i = gate(j, At(in::kPeepholes, j) * s[j]);
        double f = gate(n + j, At(in::kPeepholes, n + j) * s[j]);
        if (a_.coupling == GateCoupling::kForgetFromInput) f = 1 - i;
        if (a_.coupling == GateCoupling::kInputFromForget) i = 1 - f;
        s[j] = Clip(f * s[j] + i * candidate(wx[2 * n + j] + uh[2 * n + j]), a_.cell_clip);
        next[j] = gate(3 * n + j, At(in::kPeepholes, 2 * n + j) * s[j]) * Apply(a_.output, s[j], 0);
      }
    }
    return next;
  }

  const Variant& v_;
  const RecurrentAttributes& a_;
  const std::vector<Values>& operands_;
};

// A graph of one node, with random operands.
struct Layer {
  explicit Layer(const Variant& v, std::uint64_t seed = 1) : variant(v), operands(in::kCount) {
    const int gates = GateCount(v.op) * v.units;
    const Shape grid = v.attributes.batch_first ? Shape{v.batch, v.steps} : Shape{v.steps, v.batch};
    const Shape state = {v.one_initial_row ? 1 : v.batch, v.units};
    const Shape shapes[] = {{grid[0], grid[1], v.features},
                            {gates, v.features},
                            {gates, v.units},
                            {gates},
                            {gates},
                            state,
                            grid,
                            {v.batch},
                            state,
                            {3 * v.units}};
    Random random(seed);
    TestGraph g(seed);
    std::vector<TensorId> ids(v.op == OpCode::kLstm ? in::kCount : in::kInitialCell, kNone);
    for (int i = 0; i < std::ssize(ids); ++i) {
      if (i >= in::kInputBias && (v.present >> i & 1) == 0) continue;
      const bool weights =
          (i >= in::kInputWeights && i <= in::kRecurrentBias) || i == in::kPeepholes;
      const float size = i == in::kRecurrentWeights ? 1.5F / std::sqrt(1.0F * v.units) : 1;
      Tensor tensor = RandomTensor(random, shapes[i], -size, size);
      if (i == in::kMask || i == in::kLengths) tensor = RandomLimits(random, i, shapes[i]);
      if ((v.constant >> i & 1) == 0 && (!weights || v.weights_are_inputs)) {
        ids[i] = g.Input(tensor.shape, tensor.type);
        inputs.push_back(tensor);
      } else if (tensor.type == DType::kFloat32) {
        ids[i] = g.Weights(tensor.shape, -size, size);
        tensor = g.graph().tensors[ids[i]];
      } else {
        ids[i] = g.Constant(tensor);
      }
      operands[i] = ValuesOf(tensor);
    }
    const std::vector<TensorId> all = g.Ops(v.op, ids, v.op == OpCode::kLstm ? 3 : 2, v.attributes);
    std::vector<TensorId> read;
    for (int i = 0; i < std::ssize(all); ++i) {
      if ((v.outputs >> i & 1) != 0) read.push_back(all[i]);
    }
    graph = g.Finish(read);
  }

  // A mask, or lengths.
  Tensor RandomLimits(Random& random, int input, const Shape& shape) const {
    std::vector<std::int64_t> lengths(shape.size());
    for (std::int64_t& length : lengths)
      length = std::min<std::int64_t>(1 + random.Below(variant.steps + 1), variant.steps);
    if (input == in::kLengths && variant.lengths_type == DType::kInt64)
      return MakeConstant(shape, lengths);
    if (input == in::kLengths)
      return MakeConstant(shape, std::vector<int>(lengths.begin(), lengths.end()));
    std::vector<std::byte> mask(shape.size());
    for (std::byte& taken : mask) taken = static_cast<std::byte>(random.Below(3));
    return MakeConstant(DType::kBool, shape, Bytes::Own(mask));
  }

  void ExpectReferenceValues() const {
    const std::vector<Values> expected = Reference(variant, operands).Run();
    ForEachTarget([&] {
      const auto outputs = RunGraph(graph, inputs);
      ASSERT_OK(outputs);
      int index = 0;
      for (const Tensor& output : *outputs) {
        while ((variant.outputs >> index & 1) == 0) ++index;
        ExpectValues(output, output.shape, expected[index++], 1e-5);
      }
    });
  }

  Variant variant;
  std::vector<Values> operands;
  std::vector<Tensor> inputs;
  Graph graph;
};

// Every option at random, around each of the four kinds of cell in turn.
Variant RandomVariant(int seed) {
  constexpr Activation kActivations[] = {{Kind::kSigmoid},
                                         {Kind::kTanh},
                                         {Kind::kHardSigmoid, 0.2F, 0.5F},
                                         {Kind::kRelu},
                                         {Kind::kLinear},
                                         {Kind::kClamp, -1, 0.5F},
                                         {Kind::kAffine, 0.3F, 0.1F},
                                         {Kind::kLeakyRelu, -0.2F},
                                         {Kind::kScaledTanh, 0.8F, 2},
                                         {Kind::kElu, 0.7F},
                                         {Kind::kSoftsign},
                                         {Kind::kSoftplus}};
  constexpr OpCode kOps[] = {OpCode::kGru, OpCode::kGru, OpCode::kLstm, OpCode::kRnn};
  Random random(seed);
  const auto one_in = [&](int count) { return random.Below(count) == 0; };
  Variant v = {.op = kOps[seed % 4], .attributes = {.reset_after = seed % 4 == 0}};
  RecurrentAttributes& a = v.attributes;
  if (one_in(3)) a.gate = {Kind::kHardSigmoid, 0.2F, 0.5F};
  if (one_in(2)) a.candidate = kActivations[random.Below(std::size(kActivations))];
  if (one_in(2)) a.output = kActivations[random.Below(std::size(kActivations))];
  a.clip = one_in(4) ? 0.9F : 0;
  a.cell_clip = one_in(3) ? 0.6F : 0;
  a.batch_first = one_in(2);
  a.reverse = one_in(2);
  a.masked_output = static_cast<MaskedOutput>(random.Below(2));
  a.coupling = static_cast<GateCoupling>(random.Below(3));
  v.batch = one_in(2) ? 1 : 3;
  v.units = one_in(2) ? 11 : 4;
  // The input bias keeps a first step's arguments off the activations' corners.
  v.present = random.Below(1 << in::kCount) | 1 << in::kInputBias;
  v.constant = one_in(2) ? random.Below(1 << in::kCount) & ~1U : 0;
  v.outputs = 1 + random.Below(v.op == OpCode::kLstm ? 7 : 3);
  v.one_initial_row = one_in(3);
  v.weights_are_inputs = one_in(6);
  v.lengths_type = one_in(2) ? DType::kInt32 : DType::kInt64;
  return v;
}

constexpr MemoryPolicy kPolicies[] = {{true, 0}, {false, 2}, {true, 1}, {false, 0}, {true, 3}};

TEST(RecurrentTest, EveryVariantFollowsTheEquations) {
  for (int seed = 0; seed < 120; ++seed) {
    SCOPED_TRACE(seed);
    const Layer layer(RandomVariant(seed), seed);
    layer.ExpectReferenceValues();
    ExpectBatchEqualsSingles(layer.graph, layer.inputs, kPolicies[seed % 5]);
  }
}

TEST(RecurrentTest, EveryVariantHasSoundGradientsUnderEveryPolicy) {
  for (int seed = 0; seed < 120; ++seed) {
    SCOPED_TRACE(seed);
    const Layer layer(RandomVariant(seed), seed);
    ExpectSoundGradients(layer.graph, layer.inputs, kPolicies[seed % 5]);
  }
}

TEST(RecurrentTest, EveryTargetHasSoundGradients) {
  // On each target, some of these widths end in a block that overlaps itself.
  for (int seed = 0; seed < 12; ++seed) {
    SCOPED_TRACE(seed);
    Variant variant = RandomVariant(seed);
    variant.steps = variant.batch = 2;
    variant.units = std::array{19, 35, 10}[seed / 4];
    variant.present = kUnmasked;
    const Layer layer(variant, seed);
    ForEachTarget([&] { ExpectSoundGradients(layer.graph, layer.inputs); });
  }
}

// A single step of one row takes a short cut, and goes through the weights in two orders by turns.
TEST(RecurrentTest, OneStepFollowsTheEquationsAtEveryWidth) {
  int seed = 0;
  for (const int units : {1, 3, 4, 7, 8, 9, 12, 16, 17, 20, 24, 25, 32, 33, 40, 41, 49, 65, 81}) {
    for (int cell = 0; cell < 4; ++cell, ++seed) {
      SCOPED_TRACE(seed);
      Variant variant = RandomVariant(seed);
      variant.steps = variant.batch = 1;
      variant.units = units;
      variant.present &= kUnmasked;
      const Layer layer(variant, seed);
      layer.ExpectReferenceValues();
      ExpectBatchEqualsSingles(layer.graph, layer.inputs);
    }
  }
}

TEST(RecurrentTest, ABatchOfSixtyEqualsItsRowsTakenAlone) {
  for (const bool batch_first : {false, true}) {
    Layer({.attributes = {.batch_first = batch_first}, .steps = 6, .batch = 60})
        .ExpectReferenceValues();
  }
}

TEST(RecurrentTest, WorkCutIntoSlicesChunksAndPanelsStaysRight) {
  const Layer wide({.steps = 3, .batch = 1, .features = 17, .units = 107, .present = kUnmasked});
  wide.ExpectReferenceValues();
  const Layer tall({.attributes = {.batch_first = true, .reverse = true},
                    .steps = 37,
                    .batch = 9,
                    .units = 3,
                    .present = ~(1U << in::kLengths)});
  tall.ExpectReferenceValues();
  for (const MemoryPolicy policy : {MemoryPolicy{}, MemoryPolicy{true, 10}}) {
    ExpectSoundGradients(tall.graph, tall.inputs, policy);
  }
}

TEST(RecurrentTest, NoStepsLeaveTheInitialState) {
  Layer({.op = OpCode::kLstm, .steps = 0, .present = kUnmasked, .outputs = 6})
      .ExpectReferenceValues();
}

TEST(RecurrentTest, MaskedStepsMayHoldAnything) {
  TestGraph g;
  const TensorId x = g.Input({1, 3, 1});
  const TensorId padded =
      g.Op(OpCode::kAdd, {x, g.Constant(MakeConstant<float>({3, 1}, {0, 0, NAN}))});
  const std::vector<TensorId> outputs =
      g.Ops(OpCode::kGru,
            {padded, g.Weights({6, 1}), g.Weights({6, 2}), kNone, kNone, kNone, kNone, g.Ints({2})},
            2, RecurrentAttributes{.batch_first = true});
  ExpectSoundGradients(g.Finish(outputs));
}

TEST(RecurrentTest, GradientsReachThroughStackedLayersAtSixtySteps) {
  TestGraph g;
  TensorId y = g.Op(OpCode::kDense, {g.Input({1, 60, 3}), g.Weights({4, 3}), g.Weights({4})});
  for (int layer = 0; layer < 2; ++layer) {
    // A large bias on z carries the first steps, and so the initial state, to the end.
    y = g.Ops(OpCode::kGru,
              {y, g.Weights({12, 4}), g.Weights({12, 4}), g.Weights({12}, 2, 3), g.Weights({12}),
               g.Weights({1, 4})},
              2, RecurrentAttributes{.batch_first = true})[layer];
  }
  const Graph graph = g.Finish({g.Op(OpCode::kDense, {y, g.Weights({2, 4}), g.Weights({2})})});
  ExpectSoundGradients(graph);
  ExpectSoundGradients(graph, {}, {.pack_weights = false, .stretch = 7});
}

TEST(RecurrentTest, NamesWhatIsMalformed) {
  const auto run = [](const std::vector<Shape>& shapes) {
    TestGraph g;
    std::vector<TensorId> ids;
    for (const Shape& shape : shapes) ids.push_back(shape.rank() > 0 ? g.Input(shape) : kNone);
    return RunGraph(g.Finish({g.Op(OpCode::kGru, ids)}));
  };
  const Shape x = {5, 3, 4}, w = {6, 4}, u = {6, 2}, none;
  EXPECT_ERROR(run({x, w}), "input 2 is missing");
  EXPECT_ERROR(run({{5, 4}, w, u}), "expected steps, a batch and features");
  EXPECT_ERROR(run({x, w, {12}}), "expected [3 * units,units]");
  EXPECT_ERROR(run({x, {6, 3}, u}), "expected [6,4]");
  EXPECT_ERROR(run({x, w, u, none, none, {2, 2}}), "expected [3,2]");
  EXPECT_ERROR(run({x, w, u, none, none, none, {5, 3}}), "expected bool");
  EXPECT_ERROR(run({x, w, u, none, none, none, none, none, {3, 2}}), "only an LSTM");
}

}  // namespace
}  // namespace rondo::testing
