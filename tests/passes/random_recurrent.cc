// The recurrent layers of random models: as ops, as lowered ops, and as exporters spell them.

#include "engine/analysis.h"
#include "ops/registry.h"
#include "passes/fusion/normalize.h"
#include "passes/lower/lower.h"
#include "tests/passes/odd_cells.h"
#include "tests/passes/random_model.h"
#include "tests/passes/spellings.h"

namespace rondo::testing {
namespace {

// An op whose outputs have one of these names is lowered in that way. In the order of Lowering.
constexpr const char* kLoweringMarks[] = {"as_loop", "as_chain", "as_convolutions"};

template <Lowering lowering>
bool IsUnmarked(const Graph& graph, const Node& node) {
  const TensorId output = *std::max_element(node.outputs.begin(), node.outputs.end());
  return graph.tensors[output].name != kLoweringMarks[static_cast<int>(lowering)];
}

}  // namespace

using enum OpCode;

ModelDrawer::Value ModelDrawer::Recurrent(const Value& x) {
  const OpCode op = OneOf({kGru, kGru, kLstm, kRnn});
  const int units = OneIn(4) ? x.width : Width();
  const auto direction = OneOf({&ModelDrawer::AsOp, &ModelDrawer::AsOp, &ModelDrawer::AsSpelled,
                                &ModelDrawer::AsSpelled, &ModelDrawer::AsOddCell});
  const bool both_ways = OneIn(6);
  const bool reverse = !both_ways && OneIn(6);
  const bool sequence = !OneIn(3);
  model_.causal &= !both_ways && !reverse;
  const Recurrence first = (this->*direction)(x, op, units, reverse);
  if (sequence) {
    if (OneIn(6)) Output(first.state);
    if (OneIn(3)) earlier_.push_back(first.state);
  }
  const Value y = sequence ? first.sequence : first.state;
  if (!both_ways) return y;
  const Recurrence second = (this->*direction)(x, op, units, true);
  const TensorId other = sequence ? InLayout(second.sequence, y.time).id : second.state.id;
  if (OneIn(3)) return y.With(g_.Op(kAdd, {y.id, other}));
  return Concatenation(y, y.With(other));
}

// [B,H]: none, an input, or made from an earlier layer's result, as an encoder's is.
TensorId ModelDrawer::InitialState(int units) {
  if (!OneIn(3)) return kNone;
  for (const Value& value : earlier_) {
    if (value.time != kNone) continue;
    model_.causal = false;
    return value.width == units ? value.id : Dense(value, units).id;
  }
  model_.takes_state = true;
  return Input(kNone, units, DType::kFloat32);
}

// None, or a bool for each of x's steps: an input, or a test of the first input.
TensorId ModelDrawer::Mask(const Value& x) {
  if (x.timeline != 0 || !OneIn(3)) return kNone;
  if (mask_.id == kNone) {
    mask_ = earlier_[0];
    const bool is_input = OneIn(2) || mask_.id != g_.graph().main().inputs[0];
    mask_.id = is_input
                   ? Input(mask_.time, 0, DType::kBool)
                   : g_.Op(kGreater, {g_.Op(kGather, {mask_.id, g_.Int(0)}, GatherAttributes{2}),
                                      g_.Float(-0.4F)});
  }
  return mask_.time == x.time ? mask_.id : g_.Transpose(mask_.id, {1, 0});
}

ModelDrawer::Recurrence ModelDrawer::AsOp(const Value& x, OpCode op, int units, bool reverse) {
  namespace In = RecurrentInput;
  using Kind = ActivationKind;
  RecurrentAttributes cell{.batch_first = x.time == 1, .reverse = reverse};
  if (OneIn(4)) cell.gate = {Kind::kHardSigmoid, 0.2F, 0.5F};
  if (OneIn(3)) {
    cell.candidate = OneOf<Activation>({{Kind::kRelu},
                                        {Kind::kLinear},
                                        {Kind::kElu, 1},
                                        {Kind::kLeakyRelu, 0.2F},
                                        {Kind::kSoftsign}});
  }
  if (OneIn(8)) cell.clip = 0.9F;
  cell.reset_after = op != kGru || !OneIn(3);
  cell.update_admits = op == kGru && (x.width + units) % 4 == 0;
  if (OneIn(2)) cell.masked_output = MaskedOutput::kPrevious;

  const int rows = GateCount(op) * units;
  std::vector<TensorId> inputs = {x.id, Weights({rows, x.width}, x.width + units),
                                  Weights({rows, units}, x.width + units), BiasOrNone(rows),
                                  BiasOrNone(rows)};
  inputs.resize(In::kCount, kNone);
  const bool stored_state = OneIn(6);
  const auto state = [&] { return stored_state ? g_.Weights({1, units}) : InitialState(units); };
  inputs[In::kInitialState] = state();
  inputs[In::kMask] = Mask(x);
  if (x.timeline == 0 && OneIn(10)) {
    inputs[In::kLengths] = Input(kNone, 0, DType::kInt32);
    model_.causal = false;
  }
  // A stream cannot tell whether the state is an earlier output, or still the one it began with.
  model_.causal &=
      !stored_state || inputs[In::kMask] == kNone || cell.masked_output == MaskedOutput::kZero;
  if (op == kLstm) {
    inputs[In::kInitialCell] = state();
    if (OneIn(8)) inputs[In::kPeepholes] = g_.Weights({3 * units});
    if (OneIn(8)) cell.cell_clip = 0.7F;
    if (OneIn(8)) cell.coupling = GateCoupling::kForgetFromInput;
  }

  const int form = model_.dynamic_steps ? OneOf({kNone, 0}) : OneOf({kNone, kNone, 0, 0, 1, 1, 2});
  const bool matches = cell.candidate.kind != Kind::kSoftsign && inputs[In::kPeepholes] == kNone &&
                       cell.coupling == GateCoupling::kIndependent;
  const bool fuses = matches && (form == 0 || (form == 1 && x.steps > 1));
  model_.spelled_layers += fuses ? 1 : 0;
  model_.recurrent_layers += fuses || form == kNone ? 1 : 0;
  model_.all_fuse &= fuses || form == kNone;
  g_.set_name(form == kNone ? "as_op" : kLoweringMarks[form]);
  const std::vector<TensorId> outputs = g_.Ops(op, inputs, op == kLstm ? 3 : 2, cell);
  g_.set_name("after_op");
  const Value last = {outputs[RecurrentOutput::kState], kNone, units};
  if (op == kLstm && OneIn(6)) Output(last.With(outputs[RecurrentOutput::kCell]));
  return {x.With(outputs[RecurrentOutput::kSequence], units), last};
}

ModelDrawer::Recurrence ModelDrawer::AsSpelled(const Value& x, OpCode op, int units, bool reverse) {
  using S = Spelling;
  const Value rows = InLayout(x, 0);
  const TensorId state = InitialState(units);
  const TensorId mask = Mask(rows);
  S s = {.op = op,
         .form = static_cast<S::Form>(Below(model_.dynamic_steps ? 2 : 5)),
         .product = static_cast<S::Product>(Below(4)),
         .biases = static_cast<S::Biases>(Below(5)),
         .blend = static_cast<S::Blend>(Below(5)),
         .gate = OneOf({S::kSigmoid, S::kSigmoid, S::kHard2, S::kHard3, S::kHardMinMax}),
         .candidate = OneOf({S::kTanhOp, S::kTanhOp, S::kReluOp, S::kRelu6Op, S::kLinear}),
         .reset_after = op != kGru || !OneIn(3),
         .rotate_gates = op != kRnn && OneIn(3),
         .dropout = OneIn(6),
         .copy_weights = OneIn(6),
         .backwards = reverse,
         .sequence = true,
         .masked = mask != kNone,
         .zero_masked_output = OneIn(2),
         .storage = OneIn(6) ? OneOf({DType::kFloat16, DType::kInt8}) : DType::kFloat32,
         .steps = x.steps,
         .features = x.width,
         .units = units,
         .seed = random_.Next()};
  if (op == kGru && OneIn(10)) {
    s.flaw = OneOf({S::kBlendOfTwoGates, S::kScaledProduct, S::kOtherResetFunction});
    if (s.product == S::kJoined) s.product = S::kDenseOp;
  }
  if (s.form == S::kFoldedFirstStep && state != kNone) s.form = S::kUnrolled;
  if (s.form == S::kFoldedFirstStep) s.blend = S::kKeras;
  if (s.seed % 4 == 0) s.blend = S::kSwapped;
  if (s.product == S::kJoined && s.form > S::kUnrolled) s.product = S::kDenseOp;
  if (s.product == S::kJoined && op == kGru) s.reset_after = false;
  // Without an activation, these steps would be plain dense layers.
  if (op == kRnn && s.candidate == S::kLinear &&
      (s.product == S::kJoined || s.form == S::kFoldedFirstStep))
    s.candidate = S::kTanhOp;

  const bool is_loop = s.form <= S::kListLoop;
  const bool fuses =
      s.flaw == S::kFlawless && (is_loop || s.steps > (s.form == S::kFoldedFirstStep ? 2 : 1));
  model_.spelled_layers += fuses ? 1 : 0;
  model_.recurrent_layers += fuses ? 1 : 0;
  model_.all_fuse &= fuses;
  const bool lacks_a_bias =
      s.biases == S::kOneMissing || (s.biases == S::kAfterSum && op == kGru && s.reset_after);
  if (lacks_a_bias) s.candidate = S::kTanhOp;  // Or a step on zeros is right at a corner.
  model_.keeps_parameters &=
      !lacks_a_bias && s.form != S::kFoldedFirstStep && (is_loop || !s.copy_weights);
  const std::vector<TensorId> outputs =
      SpellLayer(s, g_, rows.id, state, mask == kNone ? kNone : g_.ExpandDims(mask, 2));
  const Value sequence = rows.With(outputs[RecurrentOutput::kSequence], units);
  return {OneIn(4) ? sequence : InLayout(sequence, x.time),
          {outputs[RecurrentOutput::kState], kNone, units}};
}

ModelDrawer::Recurrence ModelDrawer::AsOddCell(const Value& x, OpCode /*op*/, int units,
                                               bool reverse) {
  const Value rows = InLayout(x, 0);
  const TensorId state = InitialState(units);
  const TensorId mask = Mask(rows);
  OddLayer layer = {.cell = static_cast<OddLayer::Cell>(Below(OddLayer::kCellCount)),
                    .form = static_cast<OddLayer::Form>(
                        Below(model_.dynamic_steps ? OddLayer::kUnrolled : OddLayer::kFormCount)),
                    .backwards = reverse,
                    .steps = x.steps,
                    .features = x.width,
                    .units = units};
  // Exporters fold only what has a fixed shape, and ONNX has no such slice.
  if (layer.form == OddLayer::kFoldedZeroes && model_.dynamic_batch)
    layer.form = OddLayer::kUnrolled;
  if (layer.form == OddLayer::kSlicingLoop && format_ == FileFormat::kOnnx)
    layer.form = OddLayer::kLoop;
  const bool raised = layer.is_loop() || x.steps > 3;
  model_.odd_layers += raised ? 1 : 0;
  model_.all_fuse &= raised;
  const std::vector<TensorId> outputs =
      SpellOddLayer(layer, g_, rows.id, state, mask == kNone ? kNone : g_.ExpandDims(mask, 2));
  return {InLayout(rows.With(outputs[0], units), x.time), {outputs[1], kNone, units}};
}

void ModelDrawer::LowerMarkedLayers() {
  Graph& graph = model_.graph;
  RemoveDeadNodes(graph);
  ASSERT_OK(Normalize(graph));
  ASSERT_OK(InferShapes(graph, Float32Ops()));
  ASSERT_OK(LowerRecurrent(graph, Lowering::kLoop, IsUnmarked<Lowering::kLoop>));
  ASSERT_OK(LowerRecurrent(graph, Lowering::kUnrolled, IsUnmarked<Lowering::kUnrolled>));
  ASSERT_OK(LowerRecurrent(graph, Lowering::kConv, IsUnmarked<Lowering::kConv>));
}

}  // namespace rondo::testing
