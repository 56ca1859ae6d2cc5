#include "passes/fusion/step.h"

#include <algorithm>

#include "ops/traits.h"

namespace rondo::fusion {
namespace {

// Where each gate has one bias and its side changes nothing, that is the input's.
void SettleSingleBiases(Cell& cell) {
  const bool scaled = cell.op == OpCode::kGru && cell.attributes.reset_after &&
                      cell.gates.back().recurrent_bias.tensor != kNone;
  const bool doubled = std::any_of(cell.gates.begin(), cell.gates.end(), [](const Gate& gate) {
    return gate.input_bias.tensor != kNone && gate.recurrent_bias.tensor != kNone;
  });
  if (scaled || doubled) return;
  for (Gate& gate : cell.gates) {
    if (gate.input_bias.tensor == kNone) std::swap(gate.input_bias, gate.recurrent_bias);
  }
}

// A cheap test that spares the algebra nearly all nodes of a model.
std::vector<bool> FindMixes(const Editor& editor) {
  std::vector<bool> mixes(editor.facts().size());
  std::vector<const Node*> products(mixes.size());
  for (const int block : editor.blocks()) {
    for (const Node& node : editor.nodes(block)) {
      const Node* product = nullptr;
      bool mixed = false;
      if (IsMatrixProduct(node.op)) {
        product = &node;
        const Node* join = editor.writer(node.inputs[0]);
        if (join != nullptr && KindOf(join->op) == OpKind::kView)
          join = editor.writer(join->inputs[0]);
        mixed = join != nullptr && join->op == OpCode::kConcat;
      } else if (KindOf(node.op) <= OpKind::kMove) {
        for (const TensorId id : node.inputs) {
          if (id == kNone || products[id] == nullptr) continue;
          mixed = mixed || mixes[id] || (product != nullptr && product != products[id]);
          product = products[id];
        }
      }
      for (const TensorId id : node.outputs) {
        if (id == kNone) continue;
        products[id] = product;
        mixes[id] = mixed;
      }
    }
  }
  return mixes;
}

}  // namespace

bool Step::IsNextState(TensorId id) const {
  return masking ? std::count(masking->held.begin(), masking->held.end(), id) > 0 : id == output;
}

StepMatcher::StepMatcher(const Editor& editor, Tracer& tracer, Forms& forms)
    : editor_(editor),
      tracer_(tracer),
      forms_(forms),
      algebra_(editor, tracer, forms, Algebra::Subject::kCells),
      mixes_(FindMixes(editor)) {}

std::nullopt_t StepMatcher::Miss(const char* reason) {
  near_miss_ = reason;
  return std::nullopt;
}

TensorId StepMatcher::WholeSource(const Elements& elements) {
  if (elements.tensor == kNone) return kNone;
  const Elements source = algebra_.Source(elements);
  return tracer_.IsWhole(source) ? source.tensor : kNone;
}

TensorId StepMatcher::WholeSource(TensorId id) {
  return IsTraceable(editor_.fact(id)) ? WholeSource(tracer_.Whole(id)) : id;
}

bool StepMatcher::IsZero(const Operand& state) {
  return state.source.tensor == kNone || tracer_.Uniform(state.source.tensor) == 0.0;
}

std::optional<Step> StepMatcher::StartStep(OpCode op, TensorId output) const {
  const Tensor& fact = editor_.fact(output);
  const int rank = fact.shape.rank();
  if (fact.type != DType::kFloat32 || rank == 0 || !IsTraceable(fact) ||
      fact.is_dynamic(rank - 1)) {
    return std::nullopt;
  }
  Step step{.cell = {op}, .output = output};
  step.frame.push_back(Product(fact.shape, 0, rank - 1), fact.dynamic_axes != 0);
  step.frame.push_back(fact.shape.back(), false);
  return step;
}

std::vector<Step> StepMatcher::Match(TensorId output) {
  near_miss_ = nullptr;
  const Node* node = editor_.writer(output);
  if (!mixes_[output] || KindOf(node->op) != OpKind::kElementwise) return {};
  std::optional<Step> rnn = StartStep(OpCode::kRnn, output);
  if (!rnn || WholeSource(output) != output) return {};
  AffineReader reader(editor_, algebra_, rnn->frame.shape[1]);
  const Polynomial value = algebra_.Open(tracer_.Whole(output));

  std::vector<Step> steps;
  if (std::optional<Step> gru = MatchGru(output, value, reader)) steps.push_back(*std::move(gru));
  if (steps.empty()) steps = MatchLstm(output, reader);
  if (steps.empty()) {
    if (const std::optional<Activated> activated = reader.ReadActivation(value)) {
      rnn->cell.attributes.candidate = activated->activation;
      rnn->cell.attributes.clip = activated->clip;
      steps = MatchSums(*rnn, {activated->argument}, reader);
    }
  }
  for (Step& step : steps) {
    SettleSingleBiases(step.cell);
    FindMasking(step);
  }
  return steps;
}

// Which projection reads `source`, or kNone. A decoder may take one tensor as both its first x and
// its first state, and exporters write the product with x first.
int StepMatcher::IndexOf(const Affine& affine, const Elements& source) {
  int found = kNone;
  for (int i = static_cast<int>(affine.projections.size()) - 1; i >= 0; --i) {
    const Projection& projection = affine.projections[i];
    if (projection.source != source) continue;
    if (found == kNone || (projection.node > affine.projections[found].node && forms_.AdmitLater()))
      found = i;
  }
  return found;
}

// Takes the projection at `state_index` as the recurrent one, and checks that the other reads x.
bool StepMatcher::AddGate(Step& step, const Affine& affine, int state_index) {
  if (affine.projections.size() != 2 || state_index == kNone || affine.biases.size() > 2)
    return false;
  const Projection& recurrent = affine.projections[state_index];
  const Projection& input = affine.projections[1 - state_index];
  if (step.x.source.tensor == kNone) step.x = {input.operand, input.source};
  if (input.source != step.x.source || recurrent.weights.columns != step.frame.shape[1])
    return false;
  if (step.state.read.tensor == kNone) step.state = {recurrent.operand, recurrent.source};

  Gate& gate = step.cell.gates.emplace_back(Gate{input.weights, recurrent.weights});
  const auto is_recurrent = [&](const Affine::Bias& bias) {
    return bias.product == recurrent.atom && bias.product != input.atom;
  };
  const std::vector<Affine::Bias>& biases = affine.biases;
  const bool swapped = (!biases.empty() && is_recurrent(biases[0])) ||
                       (biases.size() == 2 && biases[1].product == input.atom);
  for (int i = 0; i < std::ssize(biases); ++i)
    ((i == 0) != swapped ? gate.input_bias : gate.recurrent_bias) = biases[i].elements;
  for (const Projection& projection : affine.projections)
    step.products.push_back(algebra_.atom(projection.atom).elements.tensor);
  return true;
}

// h' is linear in z: the old state at one end of z's range, and the candidate at the other.
std::optional<Step> StepMatcher::MatchGru(TensorId output, const Polynomial& value,
                                          AffineReader& reader) {
  if (value.terms().size() < 3) return std::nullopt;
  for (const AtomId update : value.atoms()) {
    if (algebra_.atom(update).kind != AtomKind::kActivation) continue;
    Polynomial closed;
    Polynomial slope;
    value.Separate(update, closed, slope);
    const Polynomial open = closed + slope;
    for (const bool admits : {false, true}) {
      const Atom* state = algebra_.AsAtom(admits ? closed : open, AtomKind::kValue);
      if (state == nullptr) continue;
      Step step = *StartStep(OpCode::kGru, output);
      step.cell.attributes.update_admits = admits;
      step.state.source = state->elements;
      std::optional<Step> found =
          MatchGruGates(std::move(step), update, admits ? open : closed, reader);
      if (found && (!admits || forms_.AdmitLater())) return found;
    }
  }
  return std::nullopt;
}

std::optional<Step> StepMatcher::MatchGruGates(Step step, AtomId update,
                                               const Polynomial& candidate, AffineReader& reader) {
  RecurrentAttributes& attributes = step.cell.attributes;
  const Elements state = step.state.source;
  const auto add_gate = [&](AtomId atom) {
    const std::optional<Activated> gate = reader.ReadActivation(Polynomial::Of(atom));
    if (!gate || (atom != update && gate->Under(attributes.clip) != attributes.gate)) return false;
    if (atom == update) {
      attributes.gate = gate->activation;
      attributes.clip = gate->clip;
    }
    std::optional<Affine> affine = reader.ReadAffine(gate->argument);
    if (affine) reader.SplitJoinedOperand(affine->projections);
    return affine && AddGate(step, *affine, IndexOf(*affine, state));
  };
  if (!add_gate(update)) return std::nullopt;
  const std::optional<Activated> activated = reader.ReadActivation(candidate);
  const std::optional<Activation> named =
      activated ? activated->Under(attributes.clip) : std::nullopt;
  if (!named) return Miss("the candidate's activation is not one that a GRU has");
  attributes.candidate = *named;

  AtomId reset = kNone;
  for (const AtomId atom : activated->argument.atoms()) {
    if (algebra_.atom(atom).kind == AtomKind::kActivation) reset = atom;
  }
  attributes.reset_after = reset != kNone;
  Polynomial plain;
  Polynomial scaled;
  activated->argument.Separate(reset, plain, scaled);
  std::optional<Affine> affine = reader.ReadAffine(plain);
  const std::optional<Affine> recurrent = reader.ReadAffine(scaled);
  if (!affine || !recurrent) return Miss("the candidate is not a sum of products and biases");

  int state_index = kNone;
  if (attributes.reset_after) {
    if (affine->projections.size() != 1 || recurrent->projections.size() != 1 ||
        recurrent->projections[0].source != state) {
      return Miss("the reset gate does not scale the state's term alone");
    }
    if (affine->biases.size() > 1 || recurrent->biases.size() > 1)
      return Miss("the candidate has more biases than a GRU");
    for (Affine::Bias& bias : affine->biases) bias.product = affine->projections[0].atom;
    for (const Affine::Bias& bias : recurrent->biases)
      affine->biases.push_back({bias.elements, recurrent->projections[0].atom});
    affine->projections.push_back(recurrent->projections[0]);
    state_index = 1;
  } else {
    reader.SplitJoinedOperand(affine->projections);
    for (int i = 0; i < std::ssize(affine->projections); ++i) {
      const Polynomial operand = algebra_.Open(affine->projections[i].source);
      for (const AtomId atom : operand.atoms()) {
        if (algebra_.atom(atom).kind != AtomKind::kActivation) continue;
        operand.Separate(atom, plain, scaled);
        const Atom* factor = algebra_.AsAtom(scaled, AtomKind::kValue);
        if (!plain.is_zero() || factor == nullptr || factor->elements != state) continue;
        reset = atom;
        state_index = i;
      }
    }
    if (reset == kNone) return Miss("the candidate has no reset gate");
  }
  if (reset == update || !add_gate(reset))
    return Miss("the reset gate is not a second gate like the update gate");
  if (!AddGate(step, *affine, state_index))
    return Miss("the candidate does not read the same input as the gates");
  return step;
}

// Gates that each sum a projection of x and one of the state, whichever those are.
std::vector<Step> StepMatcher::MatchSums(const Step& start, const std::vector<Polynomial>& sums,
                                         AffineReader& reader) {
  std::vector<Affine> affines;
  for (const Polynomial& sum : sums) {
    std::optional<Affine> affine = reader.ReadAffine(sum);
    if (affine) reader.SplitJoinedOperand(affine->projections);
    if (!affine || affine->projections.size() != 2) return {};
    affines.push_back(*std::move(affine));
  }
  std::vector<Step> steps;
  for (const int index : {1, 0}) {
    Step step = start;
    const Elements& state = affines[0].projections[index].source;
    const auto add = [&](const Affine& affine) {
      return AddGate(step, affine, IndexOf(affine, state));
    };
    if (std::all_of(affines.begin(), affines.end(), add)) steps.push_back(std::move(step));
  }
  return steps;
}

}  // namespace rondo::fusion
